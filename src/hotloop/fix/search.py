"""Profile, mend what that shows, and go round again, since one cause hides the next."""

import contextlib
import math
import time
from collections.abc import Collection
from dataclasses import replace

from hotloop import machine
from hotloop.analysis.profile import Profile
from hotloop.errors import HotloopError
from hotloop.fix.evaluation import Evaluator
from hotloop.fix.results import Fix, FixResult, Left
from hotloop.fix.rounds import FixListener, Round, SearchState
from hotloop.fix.version import Version
from hotloop.launch.job import Job
from hotloop.recording.model import Recording
from hotloop.rules.attribution import findings_of
from hotloop.verify.runner import TrialRunner, obstacle_in
from hotloop.verify.script import Script
from hotloop.verify.trial import TrialFailed

_MOST_ROUNDS = 10
_WAITS_AFTER_A_FIX = 2  # times as long as the original's whole profile
_ROOM_TO_START_AHEAD = 6  # times the script's memory, since four copies may then be alive at once


class Search:
    """Finds the fixes for one job."""

    def __init__(
        self, runner: TrialRunner, job: Job, listener: FixListener, unsafe: bool, ignored: Collection[str] = ()
    ) -> None:
        self._runner = runner
        self._job = job
        self._evaluator = Evaluator(runner, job)
        self._listener = listener
        self._ignored = ignored
        self.result = FixResult(Version({}, {}))
        self.original: Recording | None = None  # of the first profile
        self._state = SearchState(job, unsafe, self._evaluator, listener, self.result)
        self._longest_wait = math.inf

    def run(self) -> FixResult:
        """After Ctrl-C, the result holds the fixes that had landed."""
        result = self.result
        try:
            self._search()
        except KeyboardInterrupt:
            result.interrupted = True
        return result

    def _search(self) -> None:
        result = self.result
        profile = self._profile()
        if obstacle := obstacle_in(profile):
            raise HotloopError(obstacle)
        self.original, result.unit = profile.recording, profile.unit
        self._runner.survey(profile)
        has_room = _ROOM_TO_START_AHEAD * profile.memory.peak_bytes < machine.memory_bytes()
        self._evaluator.starts_ahead = has_room and machine.cores() > 1 and not profile.gpu.name
        for _ in range(_MOST_ROUNDS):
            findings, base = findings_of(profile, self._ignored), result.version
            result.estimate = result.estimate or findings.speedup
            latest = Round(self._state, profile, findings)
            landed = latest.run()
            result.unrepeatable = self._evaluator.unrepeatable
            if not landed:
                break
            profile = self._profile()
            if crash := profile.recording.crash:
                self._take_back(base, landed, f"the script crashed later on: {crash}")
                return
        latest.preview_unsafe_fixes()
        timings = [fix.timing for fix in result.applied if fix.timing]
        if len(timings) == 1:
            result.overall = timings[0]
        elif timings and timings[0].rounds > 1:  # otherwise one cycle of the original is too long to sit through again
            self._state.announce("Timing the original against the result", runs_left=1)
            with contextlib.suppress(TrialFailed):
                result.overall = self._evaluator.time_overall()

    def _profile(self) -> Profile:
        version = self.result.version
        if version.changed:
            self._state.announce("Profiling again", runs_left=min(2, len(self.result.applied)))
        else:
            self._listener.doing("Profiling")
        job = replace(self._job, wait=min(self._job.wait, self._longest_wait))
        started = time.monotonic()
        profile = self._runner.profile(Script(job, version.changed), self._listener)
        self._state.seconds_per_run = time.monotonic() - started
        if not version.changed:  # a faster agent may learn so well that an episode never ends
            self._longest_wait = _WAITS_AFTER_A_FIX * self._state.seconds_per_run
        if profile.outcome.ended == "interrupted":
            raise KeyboardInterrupt
        self.result.version = version.including(profile.program.lines)
        return profile

    def _take_back(self, base: Version, fixes: list[Fix], why: str) -> None:
        result = self.result
        result.version = base
        result.fixes = [replace(fix, applied=False, why_not=why) if fix in fixes else fix for fix in result.fixes]
        result.left += [Left(fix.cause, why) for fix in fixes]
