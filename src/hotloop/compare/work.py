"""Separate "does more work" from "does the same work more slowly".

Work is what the learning rule asks for, however it is coded. A loss that broadcasts to a square adds none.
"""

import math
from dataclasses import dataclass

from hotloop.analysis.limit import needed_flops
from hotloop.analysis.profile import Profile
from hotloop.recording.events import Window

_SAME = 1.05  # counts from a short window are no more exact than this
_LEARNING = ("updates", "samples", "flops")
_MEASURES_OF_PHASE = {
    "preprocess": ("observation_size",),
    "act": ("acting",),
    "replay": ("updates", "samples"),
    "forward": _LEARNING,
    "backward": _LEARNING,
    "update": _LEARNING,
    "gpu-wait": _LEARNING,
    "optimizer": ("updates", "weights_updated"),
}


@dataclass(frozen=True)
class Work:
    """Per step, except for the sizes. None where it could not be seen."""

    environment: str | None
    observation_size: float | None
    updates: float | None
    batch_size: float | None  # rows that a trained network takes in an update
    parameters: float | None  # of the networks that are trained
    flops: float | None
    weights_updated: float | None
    acting: float | None  # parameters times the rows that pass through them, to choose actions

    @property
    def samples(self) -> float | None:
        return self.updates * self.batch_size if self.updates and self.batch_size else None


def work_of(profile: Profile, units: float) -> Work:
    detail, environment = profile.detail, profile.environment
    sizes = {number: network.parameters for number, network in detail.networks.items()}
    calls = [call for call in detail.network_calls if call.network in sizes]
    trained = [(call, call.calls if call.is_keras_update else call.trained) for call in calls]
    rows: dict[int, float] = {}
    for call, count in trained:
        if count:
            rows[call.network] = rows.get(call.network, 0.0) + count * call.rows
    updates = profile.span.updates or profile.updates_per_second * profile.span.seconds
    # Several networks may share an optimizer and a batch, or each have their own.
    passes = sum(count for _, count in trained)
    batch_size = sum(rows.values()) / min(passes, updates * len(rows)) if updates and rows else None
    # One that was not seen to learn is a target network, unless it is like no other: a short window may miss its turn.
    twins = [detail.networks[network].layers for network in rows]
    learning = [network for network in sizes if network in rows or detail.networks[network].layers not in twins]
    parameters = sum(sizes[network] for network in learning)
    acting = sum(call.calls * call.rows * sizes[call.network] for call in calls if profile.phase_of(call) == "act")
    flops = needed_flops(profile) / units
    complete = _saw_whole_cycle(profile)  # otherwise a network may have been missed
    return Work(
        environment=environment.name if environment else None,
        observation_size=math.prod(environment.observation_shape) if environment else None,
        updates=updates / units if updates or detail.runs else None,
        batch_size=batch_size,
        parameters=parameters if parameters and complete else None,
        flops=flops if flops and complete else None,
        weights_updated=updates * parameters / len(learning) / units if learning else None,
        acting=acting / units if calls and complete else None,
    )


def _saw_whole_cycle(profile: Profile) -> bool:
    """The detail windows give up on a very long cycle, and may then have seen only its learning."""
    seen = {window.stretch for window in profile.detail.log.all(Window) if window.lines}
    return all(kind in seen for kind, count in profile.span.stretches().items() if count > profile.span.steps / 2)


def extra_work(phase: str, lighter: Work, heavier: Work, seconds: float, more_seconds: float) -> float:
    """How much of the `more_seconds` the heavier side's extra work explains, at the price that the lighter pays.

    The lighter side spends `seconds` in the phase.
    """
    if phase == "env":
        return more_seconds if lighter.environment != heavier.environment else 0.0
    growth = max((_growth(lighter, heavier, measure) for measure in _MEASURES_OF_PHASE.get(phase, ())), default=1.0)
    if growth < _SAME:
        return 0.0
    return more_seconds if math.isinf(growth) else min(more_seconds, seconds * (growth - 1))


def _growth(lighter: Work, heavier: Work, measure: str) -> float:
    less, more = getattr(lighter, measure), getattr(heavier, measure)
    if less is None or not more:
        return 1.0
    return float(more / less) if less else math.inf
