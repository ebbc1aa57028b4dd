"""Run the two sides in turn, as A B B A A B, so that a drifting machine slows both alike."""

import dataclasses
import math
import os
import shlex
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple, Protocol

from hotloop.analysis.profile import Profile
from hotloop.compare.comparison import Comparison
from hotloop.compare.side import Side
from hotloop.errors import HotloopError, UsageError
from hotloop.launch.job import Job
from hotloop.launch.progress import Watcher
from hotloop.launch.record import record
from hotloop.recording import files
from hotloop.recording.model import Recording
from hotloop.verify.noise import Ratio

_ROUNDS_FOR_A_CLOSE_CALL = 3
_PRECISE = 1.05


class Listener(Watcher, Protocol):
    def doing(self, activity: str) -> None: ...


class Entry(NamedTuple):
    """A side as the user named it."""

    name: str
    source: Job | Path


def entry_for(name: str, settings: Job) -> Entry:
    """Read a side's name, which is a recording, a script, or a script or `-m MODULE` with its arguments."""
    if os.path.exists(name):
        if files.is_recording(Path(name)):
            return Entry(name, Path(name).absolute())
        words = [name]
    else:
        try:
            words = shlex.split(name.replace("\\", "\\\\") if os.name == "nt" else name)
        except ValueError as error:
            raise UsageError(f"Cannot split {name} into a script and its arguments: {error}.") from None
    is_module = words[:1] == ["-m"]
    if is_module:
        del words[0]
    if not words:
        raise UsageError(f'"{name}" names nothing to run. Give a script, a notebook, "-m MODULE" or a recording.')
    script, *arguments = words
    job = dataclasses.replace(settings, script=script, arguments=tuple(arguments), is_module=is_module)
    job.check()
    return Entry(name, job)


def compare(a: Entry, b: Entry, listener: Listener, most_rounds: int, threshold: float = 1.0) -> Comparison:
    """Run the sides in rounds, until the ratio is clearly on one side of the `threshold` or is known closely."""
    entries = {"A": a, "B": b}
    sides = {label: _opened(name, path) for label, (name, path) in entries.items() if isinstance(path, Path)}
    jobs = {label: job for label, (_, job) in entries.items() if isinstance(job, Job)}
    if not jobs:
        return Comparison(sides["A"], sides["B"])
    with tempfile.TemporaryDirectory(prefix="hotloop-compare-") as scratch:
        for label, job in jobs.items():
            jobs[label] = dataclasses.replace(job, replies=replies_for(label, Path(scratch)))
        for number in range(1, most_rounds + 1):
            for label in jobs if number % 2 else reversed(jobs):
                name = entries[label].name
                listener.doing(f"Round {number}: running {label}, {name}")
                if label in sides:
                    _run_again(sides[label], jobs[label], listener)
                else:
                    recording, folder = record(jobs[label], listener)
                    sides[label] = Side(name, folder, [_checked(name, recording)])
            if number > 1 and _is_settled(Comparison(sides["A"], sides["B"]).ratio, number, threshold):
                break
    return Comparison(sides["A"], sides["B"])


def replies_for(label: str, scratch: Path) -> Path:
    """Return the file of a side's answers to `input()`. A person can answer each side, but the first empties a pipe."""
    return scratch / (label if os.isatty(0) else "piped")


def _is_settled(ratio: Ratio, rounds: int, threshold: float) -> bool:
    if abs(math.log(ratio.value / threshold)) > 2 * math.log(ratio.doubt):
        return True
    are_alike = threshold == 1 and ratio.doubt <= _PRECISE
    return rounds >= _ROUNDS_FOR_A_CLOSE_CALL and (are_alike or ratio.differs_from(threshold))


def _opened(name: str, path: Path) -> Side:
    profile = Profile(files.load(path))
    if not (profile.span.steps or profile.span.updates or profile.steps_per_second):
        raise UsageError(f"{name} holds no steps and no updates. `hotloop report` shows why.")
    return Side(name, path if path.is_dir() else path.parent, [profile])


def _run_again(side: Side, job: Job, listener: Listener) -> None:
    """Add a run that is only timed. It borrows the detail of the side's first run."""
    recording, folder = record(dataclasses.replace(job, detail="never"), listener)
    shutil.rmtree(folder, ignore_errors=True)
    recording.second_run = [side.first.detail.log]
    side.runs.append(_checked(side.name, recording))


def _checked(name: str, recording: Recording) -> Profile:
    profile = Profile(recording)
    if profile.outcome.ended == "interrupted":
        raise HotloopError("Interrupted. The finished first runs are in .hotloop/, and can be compared as recordings.")
    if recording.crash:
        raise HotloopError(f"{name} crashed ({recording.crash}). Mend that first; `hotloop profile` shows its output.")
    if profile.outcome.reason == "wait":
        raise HotloopError(f"{name} had not begun to learn when the wait ran out. Raise --wait.")
    if not (profile.steps_per_second or profile.updates_per_second):
        raise HotloopError(f"No steps or updates were seen in {name}. `hotloop profile` says what to try.")
    return profile
