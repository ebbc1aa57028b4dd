"""The result of `hotloop fix` as JSON. Its keys are documented in docs/fix.md, and are only ever added to."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hotloop.encoding import encoded
from hotloop.fix.results import Cause, Fix, FixResult
from hotloop.report.fix import words
from hotloop.report.verify.json import evidence_fields, timing_fields
from hotloop.verify.race import Race, final_return

FORMAT = 1


def to_json(result: FixResult, script: str, diff: str, written: Sequence[Path], seconds: float) -> bytes:
    document = {
        "format": FORMAT,
        "script": script,
        "verdict": words.verdict(result),
        "speedup": result.speedup,
        "estimated_speedup": result.estimate,
        "unit": result.unit,
        "timing": timing_fields(result.overall),
        "fixes": [_fix(fix) for fix in result.fixes],
        "left": [{**_cause(left.cause), "why": words.why_left(left), "mend": left.cause.mend} for left in result.left],
        "repeatable": not result.unrepeatable,
        "interrupted": result.interrupted,
        "learning": result.learning and _learning(result.learning),
        "diff": diff,
        "written": list(map(str, written)),
        "seconds": seconds,
        "notes": words.notes(result),
    }
    return encoded(document)


def _cause(cause: Cause) -> dict[str, Any]:
    fields = {name: getattr(cause, name) for name in ("rule", "kind", "file", "share", "evidence")}
    return {**fields, "line": cause.spot.line, "cell": cause.spot.cell}


def _fix(fix: Fix) -> dict[str, Any]:
    return {
        **_cause(fix.cause),
        "safety": fix.safety,
        "applied": fix.applied,
        "title": fix.title,
        "changes": fix.changes,
        "check": fix.check and fix.check.verdict,
        "proved": fix.evidence is not None,
        "proof": evidence_fields(fix.evidence),
        "speedup": fix.timing and fix.timing.gain,
        "timing": timing_fields(fix.timing),
        "why_not": fix.why_not or None,
    }


def _learning(race: Race) -> dict[str, Any]:
    before, after = (list(map(final_return, runs)) for runs in (race.first, race.second))
    return {"seconds": race.seconds, "before": before, "after": after}
