"""Run a small script in this process, hand its profile to a rewrite, and run the result.

Starting the recorder costs seconds for each script, so the lines, values and stacks are traced here instead, and a
comment marks the finding: `# here` for its line and `# also` for other places. test_recorded.py uses the real recorder.
"""

import ast
import contextlib
import importlib
import io
import random
import sys
import textwrap
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from hotloop.analysis.profile import Profile
from hotloop.fix.version import Version
from hotloop.recording import events
from hotloop.recording.model import FORMAT, Log, Recording
from hotloop.rewrites import registry
from hotloop.rewrites.rewrite import Declined
from hotloop.rules import rule_named
from hotloop.rules.rule import Diagnosis, Finding, wasted
from hotloop_recorder.detail.values import describe, values_on_line

_PROBES = {"step": "env", "reset": "env", "backward": "backward", "render": "render"}


class Trace:
    def __init__(self, file):
        self.file = file
        self.runs, self.values = Counter(), {}
        self.frames, self.nodes = {}, {}
        self.samples, self.calls, self.events = set(), Counter(), []

    def node(self, frame):
        if frame is None:
            return -1
        parent = self.node(frame.f_back)
        if frame.f_code.co_filename != self.file:
            return parent
        place = self.frames.setdefault(
            events.Frame(self.file, frame.f_code.co_name, frame.f_lineno, True), len(self.frames)
        )
        return self.nodes.setdefault((parent, place), len(self.nodes))

    def on_call(self, frame, *_):
        if frame.f_back and frame.f_back.f_code.co_filename == self.file:
            self.note(frame.f_code.co_name, frame.f_locals, frame.f_back)
        return self.on_line if frame.f_code.co_filename == self.file else None

    def note(self, name, names, caller):
        owner = names.get("self")
        if name in _PROBES:
            self.samples.add((self.node(caller), _PROBES[name], 1.0))
        elif name == "make" and names["kwargs"].get("render_mode") == "human":
            self.events.append(events.WindowOpened(node=self.node(caller)))
        elif name == "set_default_device":
            self.events.append(events.DefaultDevice(str(names["device"]), node=self.node(caller)))
        elif name == "_wrapped_call_impl" and list(owner.parameters()):
            self.events.append(events.Network(id(owner), type(owner).__name__, 1, "float32", "cpu", []))
            self.calls[self.node(caller), id(owner), tuple(names["args"][0].shape)] += 1

    def on_line(self, frame, event, _):
        if event == "line":
            self.runs[frame.f_lineno] += 1
            if self.runs[frame.f_lineno] <= 3:
                described = {path: describe(value) for path, value in values_on_line(frame).items()}
                self.values.setdefault(frame.f_lineno, {}).update(described)
            self.samples.add((self.node(frame), "", 1.0))
        return self.on_line

    def profile(self, text, extra, operators):
        lines = [
            events.LineRuns(self.file, line, runs, msgspec.convert(self.values[line], dict[str, events.Value]))
            for line, runs in self.runs.items()
        ]
        calls = [
            events.NetworkCall(node, network, "call", shape, "float32", shape[0] if len(shape) > 1 else 1, count)
            for (node, network, shape), count in self.calls.items()
        ]
        probes = {probe: 0.01 for _, probe, _ in self.samples if probe}
        tick = events.Tick(1.0, 1.0, 1.0, "steady", True, 1, "thread", list(self.samples), probes, 1, 1, 0, 0, 0, 1)
        log = [
            events.Process(1, True, "3"),
            events.Source(self.file, text),
            events.Stacks(list(self.frames), list(self.nodes)),
            tick,
            events.Window("lines", "step-step", 1, lines, list(operators), network_calls=calls),
        ]
        launch = events.Launch(FORMAT, "", self.file, [], False, "", 0.0, 1.0, False, 1, 0)
        return Profile(Recording(Log([launch]), [Log([*log, *self.events, *extra])]))


@dataclass
class Run:
    names: dict
    printed: str
    error: Exception | None

    def __getitem__(self, name):
        return self.names[name]


class Terminal(io.StringIO):
    def isatty(self):
        return True


def run(text, file="<script>", trace=None, at_terminal=False, catching=()):
    """Run a script. Every run starts from the same random state."""
    for node in ast.parse(text).body:  # importing under the tracer would be slow
        if isinstance(node, ast.Import | ast.ImportFrom):
            exec(ast.unparse(node), {})
    random.seed(0)
    np.random.seed(0)
    if "torch" in text:
        importlib.import_module("torch").manual_seed(0)
    names, outer = {"__name__": "__main__"}, sys.gettrace()
    error = None
    with contextlib.redirect_stdout(Terminal() if at_terminal else io.StringIO()) as output:
        sys.settrace(trace.on_call if trace else outer)
        try:
            exec(compile(text, file, "exec"), names)
        except SystemExit:
            pass
        except catching as caught:
            error = caught
        finally:
            sys.settrace(outer)
    return Run(names, output.getvalue(), error)


def edited_text(file, edits):
    """The text of a file on disk, with these edits applied."""
    return Version({}, {}).including([file]).edited(edits).text(file)


class Script:
    """A script, its run, and one finding in it. `node` is the text of what the rule would underline."""

    def __init__(self, rule, *parts, node=None, extra=(), operators=(), gain=10.0, runs=True):
        self.rule = rule
        self.text = "".join(textwrap.dedent(part).lstrip("\n") for part in parts)
        self.file = str(Path(f"script_{len(list(Path().glob('*.py')))}.py").resolve())
        Path(self.file).write_text(self.text, encoding="utf-8")
        trace = Trace(self.file)
        self.before = run(self.text, self.file, trace) if runs else None
        self.profile = trace.profile(self.text, extra, operators)
        (statement,), also = self.marked("# here"), self.marked("# also")
        underlined = next(part for part in statement.parts if ast.unparse(part) == node) if node else None
        waste = wasted(
            part for part in self.profile.slices if part.statements[-1:] in [(s,) for s in (statement, *also)]
        )
        diagnosis = Diagnosis(statement, "", waste, underlined, also=also)
        line = statement.line
        self.finding = Finding(
            rule_named(rule), diagnosis, self.file, line, line, line, (0, 0), [], "", "", 0.5, gain, None, False
        )

    def marked(self, mark):
        lines = enumerate(self.text.split("\n"), start=1)
        return [self.profile.program.at(self.file, number) for number, line in lines if mark in line]

    def proposals(self):
        return registry.module_for(self.finding.rule).propose(self.profile, self.finding)

    def fixed(self, choice=0):
        proposals = self.proposals()
        proposal = [next(proposals) for _ in range(choice + 1)][-1]
        return Fixed(proposal.safety, proposal.changes, edited_text(self.file, proposal.edits))

    def refusal(self):
        """The code of the line that stopped the rewrite, and the reason."""
        try:
            proposal = next(self.proposals())
        except Declined as declined:
            return f"{self.text.splitlines()[declined.line - 1].strip()}: {declined.why}"
        raise AssertionError(f"not declined:\n{edited_text(self.file, proposal.edits)}")


@dataclass
class Fixed:
    safety: str
    changes: str
    text: str

    def run(self, old="", new="", at_terminal=False):
        """Run it, with one piece of text swapped if the test plays a user who flips a switch."""
        assert old in self.text
        return run(self.text.replace(old, new) if old else self.text, at_terminal=at_terminal)
