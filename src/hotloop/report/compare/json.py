"""The result of `hotloop compare` as JSON. Its keys are documented in docs/compare.md, and are only ever added to."""

from typing import Any

from hotloop.compare.comparison import Comparison, Row
from hotloop.compare.side import Place, Side
from hotloop.compare.work import Work
from hotloop.encoding import encoded
from hotloop.report.compare import words

FORMAT = 1
_MOST_ROWS = 50


def to_json(comparison: Comparison) -> bytes:
    def amounts(row: Row[Any]) -> dict[str, float]:
        return {"a": row.a, "b": row.b, "share": comparison.share_of(row)}

    ratio, a, b = comparison.ratio, comparison.a, comparison.b
    document = {
        "format": FORMAT,
        "verdict": words.verdict(comparison),
        "unit": comparison.unit,
        "ratio": ratio.value,
        "low": ratio.low,
        "high": ratio.high,
        "different": ratio.differs_from(1),
        "extra_work_share": comparison.extra_work_share if ratio.differs_from(1) else None,
        "a": _side(comparison, a, comparison.work[0]),
        "b": _side(comparison, b, comparison.work[1]),
        "gained_faults": [fault.rule.name for fault in comparison.gained_faults],
        "phases": {row.key: amounts(row) for row in comparison.phases},
        "lines": [
            {"in_a": _place(a, row.key[0]), "in_b": _place(b, row.key[1]), **amounts(row)}
            for row in comparison.lines[:_MOST_ROWS]
        ],
        "operators": [
            {"name": row.key[0], "shapes": row.key[1], **amounts(row)} for row in comparison.operators[:_MOST_ROWS]
        ],
        "notes": list(words.notes(comparison)),
    }
    return encoded(document)


def _side(comparison: Comparison, side: Side, work: Work) -> dict[str, Any]:
    return {
        "name": side.name,
        "recording": str(side.folder),
        "seconds": side.cost(comparison.unit),
        "runs": side.costs(comparison.unit),
        "work": {name: getattr(work, name) for name in ("environment", "updates", "batch_size", "parameters", "flops")},
        "own_findings": [
            {"rule": found.rule.name, "kind": found.rule.kind, "share": found.share, "evidence": found.evidence}
            | (_place(side, (found.file, found.focus_line)) or {})
            for found in comparison.only_in(side)
        ],
    }


def _place(side: Side, place: Place | None) -> dict[str, Any] | None:
    if place is None:
        return None
    spot = side.first.program.spot(*place)
    return {"file": place[0], "line": spot.line, "cell": spot.cell, "source": side.first.program.text(*place).strip()}
