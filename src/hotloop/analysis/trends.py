"""Early against late: whether the run slowed, when, and which lines came to cost more.

Costs are taken per step, per update and per episode, and count as rising only if all three rise. So longer episodes,
or a change in how often the agent learns, are no slowdown. Nor is acting, which gets dearer as exploration decays.
"""

import statistics
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from hotloop.analysis.phases import Slice, seconds_of
from hotloop.analysis.tables import blamed_frame
from hotloop.analysis.timeline import Span

_LONG_SECONDS = 60.0  # from here on, the report says whether the whole job slowed
_PARTS, _PARTS_WHEN_LONG = 6, 12
_END_PARTS = 2  # this many at each end stand for early and late
_FEWEST_CYCLES_IN_A_PART = 2
_FEWEST_EPISODES = 5
_SMALLEST_RISE = 1.25
_NOISE = 1.1  # a part's cost may differ this much from the next one's by chance
_SMALLEST_SHARE = 0.05  # of the late time
_FEWEST_SAMPLED_SECONDS = 0.1
_SMALLEST_STEADY_SHARE = 0.03
_CROWDED_SHARE = 0.3  # of the time, spent waiting for a core

Place = tuple[str, int]


@dataclass(frozen=True)
class RisingCost:
    """A line whose cost per step climbs as the run goes on."""

    file: str
    line: int
    first: float  # seconds per step, early and late in the measured span
    last: float
    seconds_per_step_squared: float  # how much each further step adds to that


@dataclass(frozen=True)
class SpeedChange:
    """The speed of a long run at its start and at its end."""

    first: float  # in steps per second
    last: float
    slowed_from: float | None  # seconds since the launch, or None if the job's own work did not get slower
    lost_cpu: bool  # it is slower, and only because it got less of a core


@dataclass(frozen=True)
class Trend:
    """What changed between the start and the end of the measured span."""

    rising: list[RisingCost]  # the steepest first
    speed: SpeedChange | None  # only for a long run


@dataclass(frozen=True)
class _Part:
    """A run of whole cycles. Its costs leave out the time that the process waited for a core."""

    span: Span
    lines: dict[Place | None, float]  # seconds, with all acting and all time outside the user's lines under None
    acting_seconds: float

    @property
    def units(self) -> float:
        return self.span.steps or self.span.updates

    @property
    def seconds(self) -> float:
        return sum(self.lines.values())


def trend_of(span: Span, slices_of: Callable[[Span], list[Slice]]) -> Trend:
    """Cut the span into parts of whole cycles, and compare the first parts with the last."""
    is_long = span.seconds >= _LONG_SECONDS
    pieces = span.split(_PARTS_WHEN_LONG if is_long else _PARTS)
    enough_cycles = not span.updates or span.total("cycles") >= _FEWEST_CYCLES_IN_A_PART * len(pieces)
    if len(pieces) <= 2 * _END_PARTS or not enough_cycles or not all(p.steps or p.updates for p in pieces):
        return Trend([], None)
    parts = [_part(piece, slices_of(piece)) for piece in pieces]
    rising = _rising_costs(parts, is_long)
    return Trend(rising, _speed_change(parts, has_rising_line=bool(rising)) if is_long else None)


def _part(span: Span, slices: list[Slice]) -> _Part:
    running = 1 - span.queued_share
    lines: dict[Place | None, float] = defaultdict(float)
    for part in slices:
        frame = blamed_frame(part.stack) if part.phase != "act" else None
        lines[(frame.file, frame.line) if frame else None] += part.seconds * running
    return _Part(span, lines, running * seconds_of(part for part in slices if part.phase == "act"))


def _rising_costs(parts: list[_Part], is_long: bool) -> list[RisingCost]:
    """Return the lines that climb, and that climb against the steady rest too, so that the machine's noise cancels."""
    places = {place for part in parts for place in part.lines if place}
    costs = {place: [part.lines.get(place, 0.0) for part in parts] for place in places}
    climbing = {place: seconds for place, seconds in costs.items() if _climbs_by_every_measure(parts, seconds)}
    steady = [part.seconds - sum(part.lines.get(place, 0.0) for place in climbing) for part in parts]
    if min(rest / (part.seconds or 1.0) for rest, part in zip(steady, parts, strict=True)) < _SMALLEST_STEADY_SHARE:
        return []

    units = [part.units for part in parts]
    steps_between = sum(units) - (_early(units) + _late(units)) * _END_PARTS / 2
    rising = []
    for (file, line), seconds in climbing.items():
        is_large = _late(seconds) >= max(_FEWEST_SAMPLED_SECONDS, _SMALLEST_SHARE * _late([p.seconds for p in parts]))
        ran_throughout = is_long or all(seconds)
        if is_large and ran_throughout and _climbs(_ratios(seconds, steady)):
            per_step = _ratios(seconds, units)
            first, last = _early(per_step), _late(per_step)
            rising.append(RisingCost(file, line, first, last, (last - first) / steps_between))
    return sorted(rising, key=lambda cost: cost.first - cost.last)


def _speed_change(parts: list[_Part], has_rising_line: bool) -> SpeedChange:
    """A line that is known to climb lets a smaller fall in speed count.

    On crowded cores only such a line counts, since the other programs also slow the time in which the job does run.
    """
    speeds = [part.units / part.span.seconds for part in parts]
    first, last = _early(speeds), _late(speeds)
    work = [part.seconds - part.acting_seconds for part in parts]
    is_slower = first > _SMALLEST_RISE * last
    is_explained = has_rising_line and first > _NOISE * last
    is_crowded = _late([part.span.queued_share for part in parts]) >= _CROWDED_SHARE
    if not is_explained and (is_crowded or not (is_slower and _climbs_by_every_measure(parts, work))):
        shares = [1 - part.span.queued_share for part in parts]
        return SpeedChange(first, last, None, is_slower and _early(shares) > _SMALLEST_RISE * _late(shares))
    costs = _ratios(work, [part.units for part in parts])
    last_quick = max(index for index, cost in enumerate(costs) if cost <= _NOISE * _early(costs))
    return SpeedChange(first, last, parts[last_quick].span.end, False)


def _climbs_by_every_measure(parts: list[_Part], seconds: list[float]) -> bool:
    if not _climbs(_ratios(seconds, [part.units for part in parts])):
        return False
    for counter, fewest in (("updates", 1), ("resets", _FEWEST_EPISODES)):
        counts = [part.span.total(counter) for part in parts]
        if min(counts) >= fewest:
            each = _ratios(seconds, counts)
            if _late(each) <= _SMALLEST_RISE * _early(each):
                return False
    return True


def _climbs(series: list[float]) -> bool:
    """Say whether every late value is clearly above every early one, with the middle somewhere between them."""
    early, middle, late = series[:_END_PARTS], series[_END_PARTS:-_END_PARTS], series[-_END_PARTS:]
    is_between = _early(series) / _NOISE <= statistics.fmean(middle) <= _late(series) * _NOISE
    return is_between and min(late) > _NOISE * max(early) and _late(series) > _SMALLEST_RISE * _early(series)


def _ratios(amounts: list[float], counts: list[float]) -> list[float]:
    return [amount / count for amount, count in zip(amounts, counts, strict=True)]


def _early(series: list[float]) -> float:
    return statistics.fmean(series[:_END_PARTS])


def _late(series: list[float]) -> float:
    return statistics.fmean(series[-_END_PARTS:])
