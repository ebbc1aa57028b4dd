"""Account for the difference in time per step: by phase, line, operator, work and finding."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

from hotloop.compare import noise
from hotloop.compare.matching import matched_lines
from hotloop.compare.side import OperatorKey, Place, Side, Unit, speed_of
from hotloop.compare.work import Work, extra_work, work_of
from hotloop.errors import HotloopError
from hotloop.rules.learning import gravest_first
from hotloop.rules.rule import Breadth, Finding
from hotloop.verify.noise import Ratio

K = TypeVar("K")


@dataclass(frozen=True)
class Row(Generic[K]):
    """Seconds per unit on each side."""

    key: K
    a: float
    b: float

    @property
    def difference(self) -> float:
        return self.b - self.a


class Comparison:
    def __init__(self, a: Side, b: Side) -> None:
        self.a, self.b = a, b
        self.unit = _common_unit(a, b)
        self.total = Row("total", a.cost(self.unit), b.cost(self.unit))
        self.slower, self.faster = (b, a) if self.total.difference > 0 else (a, b)

    @cached_property
    def ratio(self) -> Ratio:
        sides = (self.a, self.b)
        if all(len(side.runs) > 1 for side in sides):
            return noise.ratio_of_runs(self.a.costs(self.unit), self.b.costs(self.unit))
        a, b = (side.costs(self.unit) if len(side.runs) > 1 else side.costs_of_parts() for side in sides)
        return noise.ratio_of_parts(self.total.b / self.total.a, a, b)

    def share_of(self, row: Row[K]) -> float:
        """Return the row's share of the whole difference. It is negative for a row that goes the other way."""
        return row.difference / self.total.difference if self.total.difference else 0.0

    @cached_property
    def phases(self) -> list[Row[str]]:
        return self._rows(self.a.phases(self.unit), self.b.phases(self.unit))

    @cached_property
    def lines(self) -> list[Row[tuple[Place | None, Place | None]]]:
        a, b = (dict(sorted(side.lines(self.unit).items(), key=lambda pair: -pair[1])) for side in (self.a, self.b))
        forward = matched_lines(self.a.first.program, self.b.first.program, a, b)
        backward = {new: old for old, new in forward.items()}
        in_a: dict[tuple[Place | None, Place | None], float] = {(old, forward.get(old)): a[old] for old in a}
        return self._rows(in_a, {(backward.get(new), new): b[new] for new in b})

    @cached_property
    def operators(self) -> list[Row[OperatorKey]]:
        a, b = self.a.operators(self.unit), self.b.operators(self.unit)
        return self._rows(a, b) if a and b else []

    @cached_property
    def work(self) -> tuple[Work, Work]:
        return work_of(self.a.first, self.a.units(self.unit)), work_of(self.b.first, self.b.units(self.unit))

    @cached_property
    def extra_work_share(self) -> float:
        """The share of the difference that comes from the slower side doing more work. Waste is not work."""
        lighter, heavier = self.work if self.slower is self.b else self.work[::-1]
        wasted: dict[str, float] = defaultdict(float)
        for finding in self.only_in(self.slower):
            if finding.rule.breadth >= Breadth.RESIDUAL:
                continue  # an overhead on all work is part of its price
            for part, fraction in finding.diagnosis.waste.items():
                wasted[part.phase] += fraction * part.seconds / self.slower.first.span.seconds
        less, more = self.faster.phases(self.unit), self.slower.phases(self.unit)
        cost = self.slower.cost(self.unit)
        gaps = {phase: max(0.0, more[phase] - wasted[phase] * cost - less[phase]) for phase in more}
        seconds = sum(extra_work(phase, lighter, heavier, less[phase], gap) for phase, gap in gaps.items())
        return min(1.0, seconds / (abs(self.total.difference) or 1.0))

    def only_in(self, side: Side) -> list[Finding]:
        """Return the findings that matter on this side, of rules that looked at the other and found nothing."""
        other = self.b if side is self.a else self.a
        return [finding for finding in self._not_in(other, side) if finding.rule.name not in other.unchecked]

    @property
    def gained_faults(self) -> list[Finding]:
        """The silent faults that B has and A was shown not to have, the gravest first."""
        return gravest_first(self.only_in(self.b))

    @property
    def faults_in_doubt(self) -> list[Finding]:
        """The silent faults of B for which A could not be checked."""
        return [finding for finding in self._not_in(self.a, self.b) if finding.rule.name in self.a.unchecked]

    @staticmethod
    def _not_in(other: Side, side: Side) -> list[Finding]:
        seen = {finding.rule.name for finding in (*other.findings.major, *other.findings.minor)}
        of_the_script = [finding for finding in side.findings.major if finding.rule.breadth != Breadth.MACHINE]
        return [finding for finding in of_the_script if finding.rule.name not in seen]

    def _rows(self, a: Mapping[K, float], b: Mapping[K, float]) -> list[Row[K]]:
        rows = [Row(key, a.get(key, 0.0), b.get(key, 0.0)) for key in {**a, **b}]
        return sorted((row for row in rows if row.a or row.b), key=lambda row: -abs(row.difference))


def _common_unit(a: Side, b: Side) -> Unit:
    units: tuple[Unit, ...] = ("step", "update")
    for unit in units:
        if all(speed_of(run, unit) > 0 and run.span.seconds > 0 for side in (a, b) for run in side.runs):
            return unit
    raise HotloopError(
        f"{a.name} and {b.name} cannot be lined up, because hotloop saw neither steps in both nor updates in both. "
        "Name the environment's step with --step."
    )
