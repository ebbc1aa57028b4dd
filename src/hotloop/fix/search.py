"""Profile, mend the costliest cause, check it, and go round again, since one cause hides the next."""

import ast
import contextlib
import math
import time
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Protocol

from hotloop import text
from hotloop.analysis.profile import Profile
from hotloop.errors import HotloopError
from hotloop.fix.evaluation import Evaluation, Evaluator
from hotloop.fix.proposals import proposals_for
from hotloop.fix.results import Cause, Fix, FixResult, Left
from hotloop.fix.version import BadEdit, Version, overlap
from hotloop.launch.interpreter import can_capture
from hotloop.launch.job import Job
from hotloop.recording.model import Recording
from hotloop.rewrites.registry import module_for
from hotloop.rewrites.rewrite import Declined, Edit, Proposal
from hotloop.rules.attribution import findings_of
from hotloop.rules.rule import Breadth, Finding
from hotloop.verify.runner import TrialRunner, obstacle_in
from hotloop.verify.script import Script
from hotloop.verify.trial import TrialFailed
from hotloop.verify.verification import ProgressListener

CAPTURE_RULE = "dispatch-overhead"

_MOST_ROUNDS = 10
_WORTH_TRYING = 0.025  # of the time
_GAIN_THAT_DATES_A_PROFILE = 3.0
_GAIN_FOR_A_SECOND_TRY = 1.5  # a gain that was lost in the noise may stand out once the rest is faster
_LARGE_SHARE = 0.2  # of the time
_WAITS_AFTER_A_FIX = 2  # times as long as the original's whole profile


class FixListener(ProgressListener, Protocol):
    """Also hears of each fix as it is kept or dropped."""

    def decided(self, fix: Fix) -> None: ...


@dataclass(frozen=True)
class _Setback:
    fix: Fix
    gain: float  # the script's, when it was tried


class Search:
    """Finds the fixes for one job. In each round it tries all that one profile shows."""

    def __init__(
        self, runner: TrialRunner, job: Job, listener: FixListener, unsafe: bool, ignored: Collection[str] = ()
    ) -> None:
        self._runner = runner
        self._job = job
        self._evaluator = Evaluator(runner, job)
        self._listener = listener
        self._unsafe = unsafe
        self._ignored = ignored
        self.result = FixResult(Version({}, {}))
        self.original: Recording | None = None  # of the first profile
        self._setbacks: dict[tuple[object, ...], _Setback] = {}
        self._longest_wait = math.inf
        self._versions_seen: list[dict[str, bytes]] = [{}]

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
        for _ in range(_MOST_ROUNDS):
            first_of_round = len(result.applied)
            landed = self._round(profile)
            result.unrepeatable = self._evaluator.unrepeatable
            if not landed:
                break
            profile = self._profile()
            if crash := profile.recording.crash:
                self._take_back(result.applied[first_of_round:], f"the script crashed later on: {crash}")
                return
        self._preview()
        timings = [fix.timing for fix in result.applied if fix.timing]
        if len(timings) == 1:
            result.overall = timings[0]
        elif timings and timings[0].rounds > 1:  # otherwise one cycle of the original is too long to sit through again
            self._listener.doing("Timing the original against the result")
            with contextlib.suppress(TrialFailed):
                result.overall = self._evaluator.time_overall()

    def _profile(self) -> Profile:
        version = self.result.version
        self._listener.doing("Profiling again" if version.changed else "Profiling")
        job = replace(self._job, wait=min(self._job.wait, self._longest_wait))
        started = time.monotonic()
        profile = self._runner.profile(Script(job, version.changed), self._listener)
        if not version.changed:  # a faster agent may learn so well that an episode never ends
            self._longest_wait = _WAITS_AFTER_A_FIX * (time.monotonic() - started)
        if profile.outcome.ended == "interrupted":
            raise KeyboardInterrupt
        self.result.version = version.including(profile.program.lines)
        return profile

    def _take_back(self, fixes: list[Fix], why: str) -> None:
        result = self.result
        result.version = self._base
        result.fixes = [replace(fix, applied=False, why_not=why) if fix in fixes else fix for fix in result.fixes]
        result.left += [Left(fix.cause, why) for fix in fixes]

    def _round(self, profile: Profile) -> bool:
        """Try all that one profile shows, with the edits stacked on the text that it saw. Says whether any landed."""
        self._base, self._base_gain = self.result.version, self._evaluator.gain
        self._stacked: list[Edit] = []
        self._held_back: list[tuple[Finding, Proposal]] = []
        self.result.left = []
        findings = findings_of(profile, self._ignored)
        for finding in [*findings.major, *findings.minor]:
            gain = self._evaluator.gain / self._base_gain
            if gain > _GAIN_THAT_DATES_A_PROFILE or self._has_just_captured():
                break
            if finding.rule.breadth == Breadth.MACHINE:
                continue
            urgent = finding.rule.kind != "time" or finding.diagnosis.certain_to_grow
            if urgent or finding.share * gain >= _WORTH_TRYING:
                self._mend(profile, finding)
            elif finding in findings.major:
                why = "only a GPU would pay for it" if finding.gpu_only else "too small a gain to measure"
                self.result.left.append(Left(self._cause(finding), why))
        return bool(self._stacked)

    def _has_just_captured(self) -> bool:
        """Capture removes most other causes along with its own, so the profile no longer holds."""
        return bool(self._stacked) and self.result.applied[-1].cause.rule == CAPTURE_RULE

    def _mend(self, profile: Profile, finding: Finding) -> None:
        cause = self._cause(finding)
        left = Left(cause, "no rewrite fits this code" if module_for(finding.rule) else "it needs your judgement")
        if finding.rule.name == CAPTURE_RULE and not can_capture(self._job.python):
            self.result.left.append(Left(cause, _needs_capture(finding)))
            return
        tried = held_back = False
        for proposal in proposals_for(profile, finding):
            if isinstance(proposal, Declined):
                if not tried:
                    left = Left(
                        cause, proposal.why, (proposal.file, self._base.original_spot(proposal.file, proposal.line))
                    )
            elif proposal.safety == "unsafe" and not self._unsafe:
                self._held_back += [] if held_back else [(finding, proposal)]
                held_back = True
            elif overlap(proposal.edits, self._stacked):
                return  # the next profile sees the new text
            else:
                fix = self._try(finding, proposal)
                if fix.applied:
                    return
                left, tried = Left(cause, fix.why_not), True
                if fix.timing and cause.share < _LARGE_SHARE:
                    break  # it worked, and a second choice would gain no more
        if not held_back:
            self.result.left.append(left)

    def _try(self, finding: Finding, proposal: Proposal) -> Fix:
        cause = self._cause(finding)
        statement = min(finding.diagnosis.region or [finding.diagnosis.statement], key=lambda line: line.line)
        choice = (proposal.title, len(proposal.edits))  # a second choice may be the first, in fewer places
        key = (cause.rule, cause.file, statement.scope.name, ast.dump(statement.node), choice)
        earlier = self._setbacks.get(key)
        if earlier and not self._deserves_another_try(earlier, cause):
            return earlier.fix
        described = (cause, proposal.safety, proposal.title, proposal.changes)
        try:
            version = self._base.edited([*self._stacked, *proposal.edits])
            if version.changed in self._versions_seen:
                raise BadEdit("it changes nothing, or undoes an earlier fix")
        except BadEdit as reason:
            fix = Fix(*described, applied=False, why_not=str(reason))
        else:
            self._listener.doing(f"Trying a fix for {cause.rule}")
            found = self._evaluator.evaluate(version, proposal, must_be_faster=cause.kind == "time")
            fix = Fix(*described, not found.objection, found.check, found.timing, found.objection)
            if found.check and found.check.verdict == "unknown":
                fix = replace(fix, offered=Version(self.result.version.contents, version.contents))
            if fix.applied:
                self._evaluator.adopt(version, found)
                self.result.version = version
                self._versions_seen.append(version.changed)
                self._stacked += proposal.edits
        if earlier:
            self.result.fixes.remove(self._setbacks.pop(key).fix)
        if not fix.applied:
            self._setbacks[key] = _Setback(fix, self._evaluator.gain)
        self.result.fixes.append(fix)
        self._listener.decided(fix)
        return fix

    def _deserves_another_try(self, setback: _Setback, cause: Cause) -> bool:
        timing = setback.fix.timing
        if timing is None:
            return False
        still_promising = timing.gain > 1 and cause.share >= _LARGE_SHARE
        return still_promising or self._evaluator.gain > setback.gain * _GAIN_FOR_A_SECOND_TRY

    def _preview(self) -> None:
        """Say what --unsafe would do, and measure the one that matters most."""
        costliest = max((finding.share for finding, _ in self._held_back), default=0.0)
        for finding, proposal in self._held_back:
            found = Evaluation()
            if finding.share == costliest >= _LARGE_SHARE:
                self._listener.doing(f"Measuring what --unsafe would gain on {finding.rule.name}")
                with contextlib.suppress(BadEdit):
                    version = self._base.edited([*self._stacked, *proposal.edits])
                    found = self._evaluator.evaluate(version, proposal, must_be_faster=finding.rule.kind == "time")
            described = (self._cause(finding), proposal.safety, proposal.title, proposal.changes)
            why_not = found.objection or "needs --unsafe"
            self.result.fixes.append(Fix(*described, False, None, found.timing, why_not, not found.objection))

    def _cause(self, finding: Finding) -> Cause:
        spot = self._base.original_spot(finding.file, finding.line)
        return Cause(
            finding.rule.name, finding.rule.kind, finding.file, spot, finding.evidence, finding.mend, finding.share
        )


def _needs_capture(finding: Finding) -> str:
    return (
        f"capture should give about {text.figure(finding.gain)}×, but the script's environment lacks it, "
        'or a PyTorch that it supports. With that environment active, run `pip install ".[capture]"` '
        "in a clone of hotloop"
    )
