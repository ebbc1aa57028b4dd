"""Watch a small script with the recorder's own instruments, in this process; rewrite it; and run both versions.

The line of the loop to rewrite ends with `# loop`. A script leaves what it computed in `results`, and may read
`ENDINGS`: for each batch, which of its rows end an episode.
"""

import contextlib
import io
import itertools
import os
import random
import runpy
import sys
import textwrap
import time
import types
from pathlib import Path

import numpy as np
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from hotloop.analysis.profile import Profile
from hotloop.fix.version import Version
from hotloop.recording.events import Launch, Source
from hotloop.recording.model import FORMAT, Log, Recording
from hotloop.recording.spool import SpoolReader
from hotloop.rewrites import per_sample_forward
from hotloop.rewrites.rewrite import Declined
from hotloop.rules import rule_named
from hotloop.rules.rule import Diagnosis, Finding
from hotloop_recorder.detail.keras_networks import KerasNetworks
from hotloop_recorder.detail.torch_networks import TorchNetworks
from hotloop_recorder.detail.torch_operators import TorchOperators
from hotloop_recorder.detail.tracer import Tracer
from hotloop_recorder.recorder import Recorder
from hotloop_recorder.settings import Settings

SOME_END = [[0, 1, 0, 0, 1, 0]]
NONE_END = [[0, 0, 0, 0, 0, 0]]
EVERY_KIND = [[1, 0, 0, 1, 0, 0, 0], [0, 0, 0, 0, 0], [1, 1, 1], [0], [0, 0, 0, 1]]
_numbers = itertools.count()


class Case:
    def __init__(self, folder, source, rewrite=per_sample_forward, watched=SOME_END, others=None, operators=False):
        self.folder = Path(folder) / f"case{next(_numbers)}"
        self.files = {"train.py": textwrap.dedent(source), **(others or {})}
        self.script = _write(self.folder, self.files)
        self.profile = _watch(self.script, watched, operators)
        self.proposals, self.declined = [], None
        try:
            for proposal in rewrite.propose(self.profile, self._finding(rewrite)):
                self.proposals.append(proposal)
        except Declined as declined:
            self.declined = declined

    def _finding(self, rewrite):
        program = self.profile.program
        loops = [s for s in program.statements if program.text(s.file, s.line).endswith("# loop")]
        diagnosis = Diagnosis(loops[0], "", region=[inner for loop in loops for inner in loop.body])
        rule = rule_named(rewrite.__name__.rpartition(".")[2].replace("_", "-"))
        line = loops[0].line
        return Finding(rule, diagnosis, loops[0].file, line, line, line, (0, 0), [], "", "", 1.0, 1.0, None, False)

    @property
    def declined_line(self):
        return self.profile.program.text(self.declined.file, self.declined.line).strip()

    def texts(self, proposal):
        version = Version({}, {}).including(str(self.folder / name) for name in self.files).edited(proposal.edits)
        return {name: version.text(str(self.folder / name)) for name in self.files}

    def text(self, proposal):
        return "".join(self.texts(proposal).values())

    def run(self, proposal=None, endings=EVERY_KIND):
        script = _write(self.folder / f"fixed{next(_numbers)}", self.texts(proposal)) if proposal else self.script
        return _run(script, endings)

    def assert_equal(self, proposal, endings=EVERY_KIND):
        try:
            assert_close(self.run(proposal, endings), self.run(None, endings))
        except Exception as error:
            raise AssertionError(f"{''.join(self.files.values())}\nbecame\n\n{self.text(proposal)}") from error


def assert_close(found, expected):
    if isinstance(expected, list | tuple):
        assert len(found) == len(expected)
        for pair in zip(found, expected, strict=True):
            assert_close(*pair)
    elif expected is None or isinstance(expected, str):
        assert found == expected
    else:
        found, expected = (np.asarray(side.detach() if torch.is_tensor(side) else side) for side in (found, expected))
        assert found.shape == expected.shape
        np.testing.assert_allclose(found.astype(float), expected.astype(float), rtol=1e-4, atol=2e-6)


def _write(folder, files):
    folder.mkdir(parents=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder / "train.py"


def _run(script, endings):
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)
    sys.path.insert(0, str(script.parent))
    try:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            names = runpy.run_path(str(script), {"ENDINGS": endings})
    finally:
        sys.path.remove(str(script.parent))
        for module in script.parent.glob("*.py"):
            sys.modules.pop(module.stem, None)
    return [names["results"], printed.getvalue()]


def _watch(script, endings, operators):
    settings = Settings(str(script.parent), os.getpid(), time.time(), 1.0, False, False, None, None, True)
    recorder = Recorder(settings)
    networks = TorchNetworks(torch, recorder)
    recorder.instruments.call_watchers["forward"] = [networks.watch_call]
    instruments = [Tracer(recorder), networks]
    if operators:
        instruments.append(TorchOperators(torch, recorder, types.SimpleNamespace(is_on=lambda: False)))
    samples = set()

    def note_step(optimizer, *_):
        networks.after_step(optimizer)
        samples.add((recorder.stacks.node(sys._getframe()), "optimizer", 1.0))

    with contextlib.ExitStack() as cleanup:
        cleanup.enter_context(register_optimizer_step_post_hook(note_step))
        if "keras" in script.read_text():
            instruments.append(_watch_keras(recorder, cleanup))
        for instrument in instruments:
            assert instrument.open()
            cleanup.callback(instrument.pause)
        _run(script, endings)

    counts = {"steps": 1, "step_calls": 1, "updates": 1, "update_calls": 1, "cycles": 1, "resets": 0}
    times = {"time": 1.0, "seconds": 1.0, "cpu_seconds": 1.0, "whole": True, "threads": 1, "sampler": "thread"}
    for _ in range(2):  # the first tick with an update ends the warm-up
        recorder.write("tick", stage="steady", samples=list(samples), probes={}, **times, **counts)
    for instrument in instruments:
        instrument.mark("step-update")
        seen = instrument.results().get("step-update", {})
        recorder.write("window", instrument=type(instrument).__name__, stretch="step-update", count=1, **seen)
    reader = SpoolReader(script.parent)
    reader.read()
    launch = Launch(FORMAT, "", str(script), [], False, str(script.parent), 0.0, 1.0, False, 1, 0)
    own = [e for e in reader.logs[0].events if not isinstance(e, Source) or e.path.startswith(str(script.parent))]
    return Profile(Recording(Log([launch]), [Log(own)]))


def _watch_keras(recorder, cleanup):
    import keras

    networks = KerasNetworks(keras.Model, recorder)
    recorder.instruments.call_watchers["__call__"] = [networks.watch_call]
    for name in ("predict", "predict_on_batch", "fit", "train_on_batch"):
        original = getattr(keras.Model, name)

        def method(*args, _name=name, _original=original, **kwargs):
            tracing = sys.gettrace()
            sys.settrace(None)  # Keras is slow enough as it is
            try:
                return _original(*args, **kwargs)
            finally:
                networks.after_method(_name, args, kwargs)
                sys.settrace(tracing)

        setattr(keras.Model, name, method)
        cleanup.callback(delattr, keras.Model, name)
    return networks
