"""The result of `hotloop verify` as JSON. Its keys are documented in docs/verify.md, and are only ever added to."""

import math
from typing import Any

from hotloop.encoding import encoded
from hotloop.report.verify import words
from hotloop.verify.results import Difference, EditedLine, Evidence
from hotloop.verify.timing import Timing
from hotloop.verify.verification import Verification

FORMAT = 1


def to_json(result: Verification) -> bytes:
    check, blame = result.check, result.blame
    return encoded(
        {
            "format": FORMAT,
            "verdict": check.verdict,
            "summary": words.verdict(result),
            "reason": check.reason or None,
            "old": result.old.job.script,
            "new": result.new.job.script,
            "speedup": result.timing and result.timing.gain,
            "unit": result.unit,
            "timing": timing_fields(result.timing),
            "checked": evidence_fields(check.evidence),
            "difference": _difference(check.difference),
            "blame": blame and {"certain": blame.is_certain, "edits": list(map(_edit, blame.lines))},
            "untested": list(map(_edit, check.untested)),
            "repeatable": check.is_repeatable,
            "notes": words.notes(result),
        }
    )


def timing_fields(timing: Timing | None) -> dict[str, Any] | None:
    if timing is None:
        return None
    return {
        "before": timing.before,
        "after": timing.after,
        "low": timing.low,
        "high": timing.high if math.isfinite(timing.high) else None,
        "rounds": timing.rounds,
        "pairs": timing.pairs,
        "rough": timing.is_rough,
        "updates_per_step_before": timing.updates_per_step[0],
        "updates_per_step_after": timing.updates_per_step[1],
    }


def evidence_fields(evidence: Evidence | None) -> dict[str, Any] | None:
    if evidence is None:
        return None
    names = ("steps", "updates", "forced_endings", "opened", "compared", "largest_loss_error", "files")
    return {name: getattr(evidence, name) for name in names}


def _difference(difference: Difference | None) -> dict[str, Any] | None:
    if difference is None:
        return None
    return {name: getattr(difference, name) for name in ("quantity", "step", "update", "after_opening")}


def _edit(line: EditedLine) -> dict[str, Any]:
    return {
        "file": line.file,
        "line": line.spot.line,
        "cell": line.spot.cell,
        "code": line.code,
        "version": "new" if line.is_new else "old",
        "why": line.why or None,
    }
