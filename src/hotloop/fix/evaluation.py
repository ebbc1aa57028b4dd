"""Check and time a candidate against the best version so far."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hotloop.fix.version import Version
from hotloop.launch.job import Job
from hotloop.rewrites.rewrite import Doubt, Proposal
from hotloop.verify.check import Checker
from hotloop.verify.results import Check
from hotloop.verify.runner import TrialRunner
from hotloop.verify.script import Script
from hotloop.verify.timer import TimedScript, time_in_turns
from hotloop.verify.timing import Timing
from hotloop.verify.trial import TrialFailed


@dataclass(frozen=True)
class Evaluation:
    """What was found out about a candidate. It is to be kept if there is no `objection`."""

    check: Check | None = None  # only a safe one is held against the best version
    timing: Timing | None = None
    objection: str = ""


class _Best(NamedTuple):
    script: Script
    gain: float = 1.0  # over the original
    keeps_updates: bool = True


class _PastCheck(NamedTuple):
    candidate: Script
    must_run: tuple[Doubt, ...]
    check: Check


class Evaluator:
    """Holds the best version so far, which at first is the original.

    While `defers_checks` is set, safe candidates are only timed. `check_deferred` then checks all that were adopted.
    """

    def __init__(self, runner: TrialRunner, job: Job) -> None:
        self.unrepeatable = ""  # how two runs of one version were seen to differ
        self.defers_checks = False
        self.starts_ahead = False  # the processes to be timed start up while a check runs
        self._runner = runner
        self._original = Script(job)
        self._best = self._checked = _Best(self._original)
        self._checker = Checker(runner, self._original)
        self._checks: list[_PastCheck] = []  # those that this checker has made

    @property
    def gain(self) -> float:
        return self._best.gain

    def evaluate(self, version: Version, proposal: Proposal, must_be_faster: bool) -> Evaluation:
        """A safe candidate must do the same as the best version, and an unsafe one must run to its end."""
        candidate, check, is_safe = Script(self._original.job, version.changed), None, proposal.safety == "safe"
        before, after = TimedScript(self._runner, self._best.script), TimedScript(self._runner, candidate)
        with contextlib.closing(before), contextlib.closing(after):
            if self.starts_ahead:
                before.start()
                after.start()
            if not is_safe:
                if objection := self._checker.objection_to_running(candidate):
                    return Evaluation(objection=objection)
            elif self.defers_checks:
                if self.starts_ahead:
                    self._checker.prepare()
            elif (check := self._check(candidate, proposal.must_run)).verdict != "same":
                verdict = "is not the same" if check.verdict == "different" else "could not be checked"
                return Evaluation(check, objection=f"it {verdict}: {check.reason}")
            try:
                timing = time_in_turns(before, after, same_updates=is_safe, threshold=1.0 if must_be_faster else None)
            except TrialFailed as failure:
                return Evaluation(check, objection=f"the script {failure}")
        return Evaluation(check, timing, "no gain beyond the noise" if must_be_faster and not timing.is_faster else "")

    def adopt(self, version: Version, proposal: Proposal, timing: Timing) -> None:
        """Make a candidate the best version."""
        keeps_updates = self._best.keeps_updates and proposal.safety == "safe"
        self._best = _Best(Script(self._original.job, version.changed), self.gain * timing.gain, keeps_updates)
        if not self.defers_checks:
            self._trust_the_best()

    def check_deferred(self, must_run: Sequence[Doubt]) -> Check:
        """Check the best version against the last that was checked, and go back to that one unless it is the same."""
        check = self._check(self._best.script, must_run)
        if check.verdict == "same":
            self._trust_the_best()
        else:
            self._best = self._checked
        return check

    def time_overall(self) -> Timing:
        sides = TimedScript(self._runner, self._original), TimedScript(self._runner, self._best.script)
        return time_in_turns(*sides, same_updates=self._best.keeps_updates, threshold=None)

    def _trust_the_best(self) -> None:
        self._checked = self._best
        self._checker.close()
        self._checker, self._checks = Checker(self._runner, self._best.script), []

    def _check(self, candidate: Script, must_run: Sequence[Doubt]) -> Check:
        """No candidate is run twice against one version, as the only fix of a failed joint check would be."""
        for earlier in self._checks:
            if (earlier.candidate, earlier.must_run) == (candidate, tuple(must_run)):
                return earlier.check
        if self.unrepeatable:
            return Check("unknown", self.unrepeatable, is_repeatable=False)
        check = self._checker.check(candidate, is_argued=True, must_run=must_run)
        self._checks.append(_PastCheck(candidate, tuple(must_run), check))
        if not check.is_repeatable:
            self.unrepeatable = check.reason
        return check
