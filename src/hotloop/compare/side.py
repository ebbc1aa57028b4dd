"""One of the two things compared: its runs, and what each step costs on average over them."""

import statistics
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from hotloop.analysis.profile import Profile
from hotloop.analysis.timeline import Span
from hotloop.recording.events import Shape
from hotloop.rules.attribution import Findings, findings_of
from hotloop.rules.learning.unchecked import unchecked

Unit = Literal["step", "update"]
Place = tuple[str, int]
OperatorKey = tuple[str, tuple[Shape, ...]]

_PARTS = 6


@dataclass
class Side:
    name: str
    folder: Path  # of the first run
    runs: list[Profile]

    @property
    def first(self) -> Profile:
        """The run in which hotloop looked closely."""
        return self.runs[0]

    @cached_property
    def findings(self) -> Findings:
        return findings_of(self.first)

    @cached_property
    def unchecked(self) -> dict[str, str]:
        """The silent faults that the first run could not be checked for, each with the reason."""
        return unchecked(self.first)

    def costs(self, unit: Unit) -> list[float]:
        """Each run's seconds per unit."""
        return [1 / speed_of(run, unit) for run in self.runs]

    def cost(self, unit: Unit) -> float:
        return statistics.fmean(self.costs(unit))

    def costs_of_parts(self) -> list[float]:
        """The seconds per step, or update, in a few stretches of the first run, each of whole cycles."""
        counted = [(part.seconds, part.steps or part.updates) for part in _parts(self.first.span)]
        return [seconds / count for seconds, count in counted if seconds > 0 and count]

    def units(self, unit: Unit) -> float:
        """Return how many steps, or updates, the main process made in the first run's measured span."""
        span = self.first.span
        return (span.steps if unit == "step" else span.updates) or span.seconds * speed_of(self.first, unit)

    def phases(self, unit: Unit) -> dict[str, float]:
        weighted = list(zip(self.runs, self.costs(unit), strict=True))
        return {
            phase: statistics.fmean(run.shares[phase] * cost for run, cost in weighted) for phase in self.first.shares
        }

    def lines(self, unit: Unit) -> dict[Place, float]:
        seconds: dict[Place, float] = defaultdict(float)
        for run, cost in zip(self.runs, self.costs(unit), strict=True):
            for line in run.lines:
                seconds[line.file, line.line] += line.seconds / run.span.seconds * cost / len(self.runs)
        return dict(seconds)

    def operators(self, unit: Unit) -> dict[OperatorKey, float]:
        """Return each operator's seconds per unit, or nothing if the operators were not timed."""
        table = self.first.operators
        scale = self.cost(unit) / self.first.span.seconds
        rows = table.rows if table.source == "window" else []
        return {(row.name, row.shapes): max(row.seconds, row.gpu_seconds) * scale for row in rows}


def speed_of(run: Profile, unit: Unit) -> float:
    return run.steps_per_second if unit == "step" else run.updates_per_second


def _parts(span: Span) -> Iterator[Span]:
    """Cut the span at the ends of cycles, into at most `_PARTS` parts."""
    start = 0
    for index, tick in enumerate(span.ticks):
        start_time = span.ticks[start].time - span.ticks[start].seconds
        if tick.whole and tick.time - start_time >= span.seconds / _PARTS:
            yield Span(span.ticks[start : index + 1])
            start = index + 1
