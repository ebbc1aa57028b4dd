"""What gets bigger, or dearer, as the run goes on."""

import itertools
import statistics
from collections import defaultdict
from dataclasses import dataclass

from hotloop.analysis.collections import Collection, collections_of
from hotloop.analysis.detail import Detail
from hotloop.analysis.tables import blamed_frame
from hotloop.analysis.timeline import Span
from hotloop.recording.events import Usage
from hotloop.recording.model import Log
from hotloop.source.program import Program

_FEWEST_READINGS = 6
_PARTS = 3  # a trend must hold across this many parts of the span
_FEWEST_CYCLES = 10 * _PARTS
_SMALLEST_RISE = 1.25
_SMALLEST_SHARE = 0.05
_FEWEST_SAMPLED_SECONDS = 0.25


@dataclass(frozen=True)
class RisingCost:
    file: str
    line: int
    first: float  # seconds per step, early and late in the measured span
    last: float


@dataclass(frozen=True)
class Growth:
    memory_bytes: int
    bytes_per_step: float | None
    collections: list[Collection]
    rising: list[RisingCost]

    @property
    def replays(self) -> list[Collection]:
        """Largest first."""
        replays = [found for found in self.collections if found.is_replay]
        return sorted(replays, key=lambda replay: -replay.bytes_at_capacity)


def growth_of(log: Log, launcher: Log, span: Span, program: Program, detail: Detail) -> Growth:
    readings = [usage for usage in launcher.all(Usage) if usage.memory_bytes and usage.time <= span.end + 0.5]
    return Growth(
        memory_bytes=max((usage.memory_bytes for usage in readings), default=0),
        bytes_per_step=_memory_slope([usage for usage in readings if usage.time >= span.start], span),
        collections=collections_of(log, program, detail),
        rising=_rising_costs(log, span),
    )


def _memory_slope(readings: list[Usage], span: Span) -> float | None:
    """A median of slopes, since a large batch comes and goes."""
    pace = span.rate("steps") or span.rate("updates")
    if len(readings) < _FEWEST_READINGS or not pace or span.total("cycles") in (1, 2):
        return None
    pairs = zip(readings, readings[len(readings) // 2 :], strict=False)
    return statistics.median((b.memory_bytes - a.memory_bytes) / ((b.time - a.time) or 1) for a, b in pairs) / pace


def _rising_costs(log: Log, span: Span) -> list[RisingCost]:
    """Lines whose cost per step climbs, and climbs against the rest of the script, so that noise cancels."""
    ends = [span.start + span.seconds * index / _PARTS for index in range(1, _PARTS)]
    groups = itertools.groupby(span.ticks, lambda tick: sum(tick.time > end for end in ends))
    parts = [Span(list(ticks)) for _, ticks in groups]
    if span.total("cycles") < _FEWEST_CYCLES or len(parts) < _PARTS or not all(p.steps and p.seconds for p in parts):
        return []
    sampled: dict[tuple[str, int], list[float]] = defaultdict(lambda: [0.0] * len(parts))
    for index, part in enumerate(parts):
        for node, _, weight in (sample for tick in part.ticks for sample in tick.samples):
            if frame := blamed_frame(log.stack(node)):
                sampled[frame.file, frame.line][index] += weight

    rising = []
    for (file, line), seconds in sampled.items():
        shares = [min(0.99, cost / part.seconds) for cost, part in zip(seconds, parts, strict=True)]
        odds = [share / (1 - share) for share in shares]
        per_step = [cost / part.steps for cost, part in zip(seconds, parts, strict=True)]
        climbs = odds == sorted(odds) and all(series[-1] > _SMALLEST_RISE * series[0] for series in (odds, per_step))
        if climbs and shares[-1] >= _SMALLEST_SHARE and seconds[0] > _FEWEST_SAMPLED_SECONDS:
            rising.append(RisingCost(file, line, per_step[0], per_step[-1]))
    return sorted(rising, key=lambda cost: cost.first - cost.last)
