"""Run every rule, and share the time among their claims so that none of it is counted twice.

The largest claim is paid first, and each later one gets its fraction of what is left. That is also what happens in
practice: one cause hides the next.
"""

import ast
import dataclasses
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from hotloop.analysis.phases import Slice
from hotloop.analysis.profile import Profile
from hotloop.rules import all_rules
from hotloop.rules.rule import Breadth, Diagnosis, Finding, Rule, seconds_in
from hotloop.source.program import Statement

_MATTERS_NOW = 0.02  # of the time
_MATTERS_LATER = 0.08  # of the time that is left once the costlier findings are mended
_SMALLEST_REMAINDER = 0.001
_ROOT_CAUSE_BONUS = 1.15
_EXPLAINED_SHARE = 0.4  # a narrower rule that explains this much of a broad rule's claim replaces it
_LEARNING_PHASES = ("backward", "optimizer", "update")
_SILENCER = re.compile(r"#\s*hotloop:\s*ignore(?:\[([^\]]*)\]|(?![\w\[-]))")


@dataclass(frozen=True)
class Findings:
    """What the rules found in one run."""

    major: list[Finding]  # costliest first
    minor: list[Finding]  # seen, and too cheap to be worth mending
    silenced: int
    failed: list[str]  # rules that broke on this script, which must not cost the user the rest of the report
    unclaimed: dict[Slice, float]  # the share of the whole time that no major finding took from each slice

    @property
    def speedup(self) -> float:
        """The speed-up that mending the script should give. A crowded machine is no part of the script."""
        won = sum(finding.share for finding in self.major if finding.rule.breadth != Breadth.MACHINE)
        return 1 / max(_SMALLEST_REMAINDER, 1 - won)


class _Claim(NamedTuple):
    rule: Rule
    diagnosis: Diagnosis


def findings_of(profile: Profile, ignored: Collection[str] = ()) -> Findings:
    """Run the rules on each training process, and cost what they find against the whole job's time."""
    failed: list[str] = []
    claims = _merged(_claims(profile, failed))
    claims = [claim for claim in claims if not _is_explained(claim, claims)]
    pending = [claim for claim in claims if claim.rule.name not in ignored and not _is_silenced(profile, claim)]
    silenced = len(claims) - len(pending)

    processes = profile.processes
    left = {p: p.seconds / (one.span.seconds or 1.0) / len(processes) for one in processes for p in one.slices}
    remainder = 1.0
    major, minor = [], []
    while pending:
        claim = pending.pop(max(range(len(pending)), key=lambda index: _priority(pending[index], left)))
        share = min(_share(claim.diagnosis, left), remainder - _SMALLEST_REMAINDER)
        finding = _finding(profile, claim, share, remainder / (remainder - share))
        is_costly = share >= min(_MATTERS_NOW, _MATTERS_LATER * remainder)
        if claim.rule.kind == "time" and not (is_costly or finding.gpu_only or claim.diagnosis.certain_to_grow):
            minor.append(finding)
            continue
        major.append(finding)
        remainder -= share
        for part, fraction in claim.diagnosis.waste.items():
            left[part] *= 1 - fraction
    return Findings(_costliest_first(major), minor, silenced, list(dict.fromkeys(failed)), left)


def rules_for(profile: Profile) -> list[Rule]:
    """Return the rules that this recording has the evidence for."""
    if profile.timeline.basis == "no-loop":
        return []
    if profile.timeline.basis != "stacks":
        return list(all_rules().values())
    # A job that is not seen to learn may be running a demonstration, where drawing and waiting are wanted.
    learns = any(profile.shares[phase] for phase in _LEARNING_PHASES)
    return [rule for rule in all_rules().values() if rule.from_stacks and (learns or rule.breadth == Breadth.LINE)]


def _claims(profile: Profile, failed: list[str]) -> Iterator[_Claim]:
    for rule in rules_for(profile):
        # Memory is measured for the job as a whole, and learning is checked in the main process.
        for process in profile.processes if rule.kind == "time" else [profile]:
            try:
                yield from [_Claim(rule, diagnosis) for diagnosis in rule.find(process)]
            except Exception as error:
                failed.append(f"{rule.name} ({error!r})")


def _merged(claims: Iterator[_Claim]) -> list[_Claim]:
    """Join the claims that one rule makes at one statement, as it does when several processes run the same code."""
    merged: dict[tuple[str, Statement, str], _Claim] = {}
    for rule, diagnosis in claims:
        key = (rule.name, diagnosis.statement, diagnosis.mend)
        if key in merged:
            first = merged[key].diagnosis
            diagnosis = dataclasses.replace(first, waste={**first.waste, **diagnosis.waste})
        merged[key] = _Claim(rule, diagnosis)
    return list(merged.values())


def _is_explained(claim: _Claim, claims: list[_Claim]) -> bool:
    """Say whether narrower rules have already named this time or this memory, even ones that the user silenced."""
    if claim.rule.breadth >= Breadth.RESIDUAL:
        return False
    narrower = [other for other in claims if other.rule.breadth < claim.rule.breadth]
    if claim.rule.kind == "memory":
        named = sum(other.diagnosis.bytes or 0.0 for other in narrower if other.diagnosis.keeps_growing)
        return named > _EXPLAINED_SHARE * (claim.diagnosis.bytes or 0.0)
    wastes = [other.diagnosis.waste for other in narrower if not other.diagnosis.slows_everything]
    shared = {
        part: min(fraction, max((waste.get(part, 0.0) for waste in wastes), default=0.0))
        for part, fraction in claim.diagnosis.waste.items()
    }
    return seconds_in(shared) > _EXPLAINED_SHARE * seconds_in(claim.diagnosis.waste)


def _share(diagnosis: Diagnosis, left: dict[Slice, float]) -> float:
    return sum(left[part] * fraction for part, fraction in diagnosis.waste.items())


def _priority(claim: _Claim, left: dict[Slice, float]) -> tuple[int, float]:
    """Rank a claim by its size. Residual costs wait for all the others, and the machine's for the script's own."""
    turn = -claim.rule.breadth if claim.rule.breadth >= Breadth.RESIDUAL else 0
    return turn, _share(claim.diagnosis, left) * (_ROOT_CAUSE_BONUS if claim.diagnosis.is_root_cause else 1.0)


def _costliest_first(findings: list[Finding]) -> list[Finding]:
    """Sort the findings, and give each the gain that it brings after those that are now before it.

    A residual cost counts as mended last, wherever it stands. Capture would take a smaller cause in the same code with
    it, so that cause would gain nothing afterwards.
    """
    costed, remainder = [], 1.0
    for finding in sorted(findings, key=lambda finding: (finding.rule.breadth == Breadth.RESIDUAL, -finding.share)):
        costed.append(dataclasses.replace(finding, gain=remainder / (remainder - finding.share)))
        remainder -= finding.share
    return sorted(costed, key=lambda finding: -finding.share)


def _lines(diagnosis: Diagnosis) -> tuple[int, int]:
    statement = diagnosis.statement
    region = [statement, *(other for other in diagnosis.region if other.scope is statement.scope)]
    return min(other.line for other in region), max(other.end_line for other in region)


def _is_silenced(profile: Profile, claim: _Claim) -> bool:
    first, last = _lines(claim.diagnosis)
    for line in range(first, last + 1):
        match = _SILENCER.search(profile.program.text(claim.diagnosis.statement.file, line))
        if match and (match[1] is None or claim.rule.name in re.split(r"[\s,]+", match[1])):
            return True
    return False


def _finding(profile: Profile, claim: _Claim, share: float, gain: float) -> Finding:
    rule, diagnosis = claim
    statement = diagnosis.statement
    node = diagnosis.node or statement.node
    focus = getattr(node, "lineno", statement.line)
    first, last = _lines(diagnosis)
    others = dict.fromkeys((other.file, other.line) for other in diagnosis.also)
    also = [(file, line) for file, line in others if file != statement.file or not first <= line <= last]
    return Finding(
        rule=rule,
        diagnosis=diagnosis,
        file=statement.file,
        line=first,
        end_line=last,
        focus_line=focus,
        columns=_columns(node, profile.program.text(statement.file, focus)),
        also=also,
        evidence=diagnosis.evidence,
        mend=diagnosis.mend or rule.mend,
        share=share,
        gain=gain,
        bytes=diagnosis.bytes,
        gpu_only=diagnosis.would_stall_gpu and share < _MATTERS_NOW,
    )


def _columns(node: ast.AST, line: str) -> tuple[int, int]:
    """Return where the node lies on its first line, in characters. The parser counts UTF-8 bytes."""
    on_one_line = getattr(node, "end_lineno", None) == getattr(node, "lineno", 0)
    start = getattr(node, "col_offset", 0)
    end = getattr(node, "end_col_offset", None) if on_one_line else None
    encoded = line.rstrip().encode(errors="replace")
    return len(encoded[:start].decode(errors="ignore")), len(encoded[:end].decode(errors="ignore"))
