"""Drive `hotloop fix` and its check one step at a time, with no dependence on how fast anything runs."""

import contextlib
from pathlib import Path
from unittest import mock

from hotloop.fix import evaluation, rounds, search
from hotloop.fix.version import Version
from hotloop.launch.job import Job
from hotloop.launch.record import Unwatched
from hotloop.verify import reference
from hotloop.verify.check import Checker
from hotloop.verify.messages import Length
from hotloop.verify.runner import open_runner
from hotloop.verify.script import Script
from hotloop.verify.timing import Timing
from hotloop.verify.verification import survey


class Silent(Unwatched):
    def doing(self, activity): ...

    def decided(self, fix): ...


@contextlib.contextmanager
def counted_lengths(cycles=12):
    """Let a check's length be decided by its cycles alone, and never by the clock."""
    lengths = {"ORDINARY": Length(cycles, 1000.0), "THOROUGH": Length(3 * cycles, 1000.0)}
    with mock.patch.multiple(reference, **lengths):
        yield


def profile_of(script, *arguments, seconds=1.0):
    job = Job(str(script), arguments, seconds=seconds)
    with open_runner(job) as runner:
        return runner.profile(Script(job), Unwatched())


def rewritten(edits):
    """The files on disk with these edits applied. `.text(file)` gives one's new text."""
    edits = list(edits)
    return Version({}, {}).including(edit.file for edit in edits).edited(edits)


def check_edits(script, edits, *arguments, must_run=(), has_optimizer=None):
    """Check a rewrite's edits as `fix` does, and return the `Check`. Giving `has_optimizer` saves a run."""
    job = Job(str(script), arguments)
    with counted_lengths(), open_runner(job) as runner:
        if has_optimizer is None:
            survey(runner, Script(job), Unwatched())
        else:
            runner.has_optimizer = has_optimizer
        return Checker(runner, Script(job)).check(Script(job, rewritten(edits).changed), True, must_run)


def fix_untimed(script, *arguments, unsafe=False, ignored=(), seconds=0.5, write=False):
    """Run the real search, but try every finding however small, and count every rewrite as faster."""
    faster = Timing(1.0, 1.2, 1.1, 1.3, 1, (1.0, 1.0))
    job = Job(str(script), arguments, seconds=seconds)
    with (
        mock.patch.object(evaluation, "time_in_turns", lambda *_, **__: faster),
        mock.patch.object(evaluation, "TimedScript"),
        mock.patch.object(rounds, "_WORTH_TRYING", 0.0),
        counted_lengths(),
        open_runner(job) as runner,
    ):
        result = search.Search(runner, job, Silent(), unsafe, ignored).run()
    if write:
        for file, content in result.version.changed.items():
            Path(file).write_bytes(content)
    return result
