"""Try the fixes for all that one profile shows, with their edits stacked on the text that it saw.

Safe fixes are timed one by one, and those that gain are then checked together. If that check does not find them the
same, the round is made again with a check for each, which finds the one at fault.
"""

import ast
import contextlib
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

from hotloop import text
from hotloop.analysis.profile import Profile
from hotloop.fix.evaluation import Evaluation, Evaluator
from hotloop.fix.proposals import proposals_for
from hotloop.fix.results import Cause, Fix, FixResult, Left
from hotloop.fix.version import BadEdit, Version, overlap
from hotloop.launch.interpreter import can_capture
from hotloop.launch.job import Job
from hotloop.rewrites.registry import module_for
from hotloop.rewrites.rewrite import Declined, Edit, Proposal
from hotloop.rules.attribution import Findings
from hotloop.rules.rule import Breadth, Finding, seconds_in
from hotloop.verify.verification import ProgressListener

CAPTURE_RULE = "dispatch-overhead"

_OPENS_THE_WAY_TO_CAPTURE = "per-element-tensor-ops"  # a loop that looks at each element cannot be captured
_WORTH_TRYING = 0.04  # of the time
_GAIN_THAT_DATES_A_PROFILE = 3.0  # after this speed-up its shares are out of date, so the round ends
_GAIN_FOR_A_SECOND_TRY = 1.5  # a gain that was lost in the noise may stand out once the rest is faster
_LARGE_SHARE = 0.2  # of the time


class FixListener(ProgressListener, Protocol):
    """Also hears of each fix as it is kept or dropped."""

    def decided(self, fix: Fix) -> None: ...


class _Setback(NamedTuple):
    fix: Fix
    gain: float  # the script's, when it was tried


class _Adopted(NamedTuple):
    finding: Finding
    proposal: Proposal
    fix: Fix
    version: Version


@dataclass
class SearchState:
    """What lasts from one round to the next."""

    job: Job
    unsafe: bool
    evaluator: Evaluator
    listener: FixListener
    result: FixResult
    seconds_per_run: float = 0.0  # of the latest profile; a timing or a check takes about as long
    setbacks: dict[tuple[object, ...], _Setback] = field(default_factory=dict)
    versions_seen: list[dict[str, bytes]] = field(default_factory=lambda: [{}])

    def announce(self, activity: str, runs_left: int) -> None:
        left = text.duration(5 * max(1, round(runs_left * self.seconds_per_run / 5)))
        self.listener.doing(f"{activity} (about {left} left, unless more turns up)")


class Round:
    """The findings of one profile, and what becomes of each."""

    def __init__(self, state: SearchState, profile: Profile, findings: Findings) -> None:
        self._state, self._profile, self._findings = state, profile, findings
        self._result, self._evaluator = state.result, state.evaluator
        self._base, self._base_gain = state.result.version, state.evaluator.gain
        self._adopted: list[_Adopted] = []
        self._held_back: list[tuple[Finding, Proposal]] = []
        self._waiting: list[Finding] = []
        self._blocked_capture: Finding | None = None

    def run(self) -> list[Fix]:
        """Return the fixes that landed."""
        evaluator, already_applied = self._evaluator, len(self._result.applied)
        evaluator.defers_checks = not (self._state.unsafe or evaluator.unrepeatable)
        self._mend_all()
        if evaluator.defers_checks and self._adopted:
            self._state.announce(f"Checking {text.plural(len(self._adopted), 'rewrite')}", runs_left=2)
            check = evaluator.check_deferred([doubt for one in self._adopted for doubt in one.proposal.must_run])
            evaluator.defers_checks = False
            if check.verdict == "same":
                for one in self._adopted:
                    self._land(replace(one.fix, check=check), one.version)
            else:
                self._mend_all()
        return self._result.applied[already_applied:]

    def preview_unsafe_fixes(self) -> None:
        """Say what --unsafe would do, and measure the one that matters most."""
        costliest = max((finding.share for finding, _ in self._held_back), default=0.0)
        for finding, proposal in self._held_back:
            found = Evaluation()
            if finding.share == costliest >= _LARGE_SHARE:
                self._state.announce(f"Measuring what --unsafe would gain on {finding.rule.name}", runs_left=2)
                with contextlib.suppress(BadEdit):
                    version = self._base.edited([*self._stacked, *proposal.edits])
                    found = self._evaluator.evaluate(version, proposal, must_be_faster=finding.rule.kind == "time")
            fix = self._fix(finding, proposal, found)
            if not found.objection:
                fix = replace(fix, applied=False, why_not="needs --unsafe", needs_unsafe=True)
            self._result.fixes.append(fix)

    @property
    def _stacked(self) -> list[Edit]:
        return [edit for one in self._adopted for edit in one.proposal.edits]

    @property
    def _gain(self) -> float:
        return self._evaluator.gain / self._base_gain

    def _mend_all(self) -> None:
        self._adopted, self._held_back, self._result.left, self._blocked_capture = [], [], [], None
        findings = self._findings
        self._waiting = [one for one in (*findings.major, *findings.minor) if one.rule.breadth != Breadth.MACHINE]
        while self._waiting and self._gain <= _GAIN_THAT_DATES_A_PROFILE:
            finding = self._waiting.pop(0)
            if self._is_worth_trying(finding):
                self._mend(finding)
            elif finding in findings.major:
                why = "only a GPU would pay for it" if finding.gpu_only else "too small a gain to measure"
                self._result.left.append(Left(self._cause(finding), why))
        if self._blocked_capture and not self._adopted:
            self._mend(self._blocked_capture)

    def _is_worth_trying(self, finding: Finding) -> bool:
        is_urgent = finding.rule.kind != "time" or finding.diagnosis.certain_to_grow
        is_costly = finding.share * self._gain >= _WORTH_TRYING
        return (is_urgent or is_costly or self._opens_the_way(finding)) and not self._was_just_captured(finding)

    def _opens_the_way(self, finding: Finding) -> bool:
        return self._blocked_capture is not None and finding.rule.name == _OPENS_THE_WAY_TO_CAPTURE

    def _was_just_captured(self, finding: Finding) -> bool:
        """Capture removes most causes that lie in the same code. The next profile shows which are left."""
        captured = [one.finding.diagnosis.waste for one in self._adopted if one.finding.rule.name == CAPTURE_RULE]
        waste = finding.diagnosis.waste
        shared = {part: fraction for part, fraction in waste.items() if any(part in other for other in captured)}
        return bool(captured) and 2 * seconds_in(shared) >= seconds_in(waste)

    def _mend(self, finding: Finding) -> None:
        cause = self._cause(finding)
        left = Left(cause, "no rewrite fits this code" if module_for(finding.rule) else "it needs your judgement")
        if finding.rule.name == CAPTURE_RULE and not can_capture(self._state.job.python):
            self._result.left.append(Left(cause, _needs_capture(finding)))
            return
        tried = held_back = False
        for proposal in proposals_for(self._profile, finding):
            if finding.rule.name == CAPTURE_RULE and not (tried or self._blocked_capture or _is_whole(proposal)):
                self._blocked_capture = finding  # the other fixes come first, since they may clear the way
                return
            if isinstance(proposal, Declined):
                if not tried:
                    spot = self._base.original_spot(proposal.file, proposal.line)
                    left = Left(cause, proposal.why, (proposal.file, spot))
            elif proposal.safety == "unsafe" and not self._state.unsafe:
                if not held_back:
                    self._held_back.append((finding, proposal))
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
            self._result.left.append(left)

    def _try(self, finding: Finding, proposal: Proposal) -> Fix:
        cause, setbacks = self._cause(finding), self._state.setbacks
        statement = min(finding.diagnosis.region or [finding.diagnosis.statement], key=lambda line: line.line)
        choice = (proposal.title, len(proposal.edits))  # a second choice may be the first, in fewer places
        key = (cause.rule, cause.file, statement.scope.name, ast.dump(statement.node), choice)
        if earlier := setbacks.get(key):
            if not self._deserves_another_try(earlier, cause):
                return earlier.fix
            self._result.fixes.remove(setbacks.pop(key).fix)
        try:
            fix = self._evaluate(finding, proposal)
        except BadEdit as reason:
            fix = self._fix(finding, proposal, Evaluation(objection=str(reason)))
        if not fix.applied:
            setbacks[key] = _Setback(fix, self._evaluator.gain)
            self._record(fix)
        return fix

    def _evaluate(self, finding: Finding, proposal: Proposal) -> Fix:
        version = self._base.edited([*self._stacked, *proposal.edits])
        if version.changed in self._state.versions_seen:
            raise BadEdit("it changes nothing, or undoes an earlier fix")
        others = sum(self._is_worth_trying(other) and bool(module_for(other.rule)) for other in self._waiting)
        self._state.announce(f"Trying a fix for {finding.rule.name}", runs_left=3 + others)
        must_be_faster = finding.rule.kind == "time" and not self._opens_the_way(finding)
        found = self._evaluator.evaluate(version, proposal, must_be_faster)
        if found.timing and finding.rule.kind == "time" and found.timing.high < 1:
            found = replace(found, objection="it is slower")
        fix = self._fix(finding, proposal, found)
        if found.check and found.check.verdict == "unknown":
            return replace(fix, offered=Version(self._result.version.contents, version.contents))
        if fix.applied and found.timing:
            self._evaluator.adopt(version, proposal, found.timing)
            self._adopted.append(_Adopted(finding, proposal, fix, version))
            if not self._evaluator.defers_checks:
                self._land(fix, version)
        return fix

    def _land(self, fix: Fix, version: Version) -> None:
        self._result.version = version
        self._state.versions_seen.append(version.changed)
        self._record(fix)

    def _record(self, fix: Fix) -> None:
        self._result.fixes.append(fix)
        self._state.listener.decided(fix)

    def _deserves_another_try(self, setback: _Setback, cause: Cause) -> bool:
        timing = setback.fix.timing
        if timing is None:
            return False
        still_promising = timing.gain > 1 and cause.share >= _LARGE_SHARE
        return still_promising or self._evaluator.gain > setback.gain * _GAIN_FOR_A_SECOND_TRY

    def _fix(self, finding: Finding, proposal: Proposal, found: Evaluation) -> Fix:
        return Fix(
            self._cause(finding),
            proposal.safety,
            proposal.title,
            proposal.changes,
            applied=not found.objection,
            check=found.check,
            timing=found.timing,
            why_not=found.objection,
        )

    def _cause(self, finding: Finding) -> Cause:
        spot = self._base.original_spot(finding.file, finding.line)
        return Cause(
            finding.rule.name, finding.rule.kind, finding.file, spot, finding.evidence, finding.mend, finding.share
        )


def _is_whole(proposal: Proposal | Declined) -> bool:
    return isinstance(proposal, Proposal) and not proposal.is_partial


def _needs_capture(finding: Finding) -> str:
    return (
        f"capture should give about {text.figure(finding.gain)}×, but the script's environment lacks it, "
        'or a PyTorch that it supports. With that environment active, run `pip install ".[capture]"` '
        "in a clone of hotloop"
    )
