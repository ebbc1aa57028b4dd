"""A slice is the time spent in one call stack. The slices of a span add up to its wall time."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from hotloop.analysis.timeline import Span
from hotloop.recording.events import NO_SAMPLER
from hotloop.recording.model import Stack
from hotloop.source.program import Statement

PHASES = (
    "env", "render", "preprocess", "act", "replay", "forward", "backward", "optimizer", "update",
    "gpu-wait", "logging", "checkpoint", "other",
)  # fmt: skip
NETWORK_PHASES = ("act", "forward", "backward", "optimizer", "update", "gpu-wait")
_NO_PROBE = ""
_UNKNOWN_NODE = -1


@dataclass(frozen=True, eq=False)
class Slice:
    """The time that was spent in one call stack, inside one probe or none."""

    stack: Stack
    statements: tuple[Statement, ...]  # the user's, outermost first
    probe: str
    phase: str
    seconds: float

    def scaled(self, factor: float) -> "Slice":
        return dataclasses.replace(self, seconds=self.seconds * factor)


def seconds_by_stack(span: Span) -> Iterator[tuple[int, str, float]]:
    """Yield each stack's node, probe and seconds.

    Each probe's exact total is shared among its samples, and the rest of the time among the other samples.
    """
    weights: dict[str, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    for tick in span.ticks:
        for node, probe, seconds in tick.samples if tick.sampler != NO_SAMPLER else ():
            weights[probe][node] += max(0.0, seconds)
    totals = {probe: max(0.0, seconds) for probe, seconds in span.probe_seconds().items()}
    thread_seconds = sum(tick.seconds * tick.threads for tick in span.ticks)
    totals[_NO_PROBE] = max(0.0, thread_seconds - sum(totals.values()))
    to_wall_time = span.seconds / (sum(totals.values()) or 1.0)

    for probe, total in totals.items():
        if not total:
            continue
        sampled = {node: weight for node, weight in weights[probe].items() if weight}
        if not sampled:  # too brief for a sample: the stacks that the probe itself noted get equal parts
            sampled = dict.fromkeys(weights[probe] or [_UNKNOWN_NODE], 1.0)
        scale = total * to_wall_time / sum(sampled.values())
        for node, weight in sampled.items():
            yield node, probe, weight * scale


def seconds_of(slices: Iterable[Slice]) -> float:
    return sum(part.seconds for part in slices)


def shares_of(slices: list[Slice]) -> dict[str, float]:
    """Return every phase's share of the time. They sum to 1."""
    total = seconds_of(slices)
    if not total:
        return {phase: float(phase == "other") for phase in PHASES}
    return {phase: seconds_of(part for part in slices if part.phase == phase) / total for phase in PHASES}
