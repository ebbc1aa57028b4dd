"""What the script asks of a GPU, or would: launches, transfers and synchronisations, and the time they cost."""

import dataclasses
import statistics
from collections import defaultdict
from dataclasses import dataclass

from hotloop.analysis.detail import Detail
from hotloop.analysis.phases import Slice, seconds_of
from hotloop.analysis.timeline import Span
from hotloop.recording.events import Frame, GpuUsed, Operator, Usage
from hotloop.recording.model import Log, Stack

ROLES = ("launch", "transfer", "sync")


@dataclass(frozen=True)
class Traffic:
    """The counts of launches, transfers and synchronisations over the measured span."""

    launches: float = 0.0
    transfers: float = 0.0
    syncs: float = 0.0


@dataclass(frozen=True)
class Gpu:
    """The GPU that the script used, if any, and the traffic that it sent there or would send."""

    name: str | None  # None if the script ran on the CPU
    busy_share: float | None  # kernel time over wall time
    utilisation: float | None  # as nvidia-smi shows it, for all programs on the card
    total: Traffic
    lines: dict[tuple[str, int], Traffic]


def user_frame(stack: Stack) -> Frame | None:
    """Return the innermost frame that is the user's own."""
    return next((frame for frame in reversed(stack) if frame.is_users), None)


def roles_of(operator: Operator, on_gpu: bool) -> tuple[str, ...]:
    """Return an operator's roles. An optimizer keeps its step counts on the CPU, so reading them stalls no GPU."""
    return tuple(role for role in operator.roles if on_gpu or operator.stage != "optimizer" or role == "launch")


def gpu_of(log: Log, launcher: Log, span: Span, detail: Detail) -> Gpu:
    """Count launches, transfers and synchronisations by line, and read how busy the card was."""
    card = log.last(GpuUsed)
    counts: dict[tuple[str, int] | None, list[float]] = defaultdict(lambda: [0.0] * len(ROLES))
    for operator in detail.operators:
        frame = user_frame(detail.log.stack(operator.node))
        for role in set(roles_of(operator, card is not None)) & set(ROLES):
            counts[frame and (frame.file, frame.line)][ROLES.index(role)] += operator.calls
    total = Traffic(*map(sum, zip(*counts.values(), strict=True)))
    lines = {place: Traffic(*amounts) for place, amounts in counts.items() if place}
    if card is None:  # Apple's and other accelerators show only in where the weights are
        places = {network.device for network in detail.networks.values()} - {"", "cpu", "meta"}
        return Gpu(min(places, default=None), None, None, total, lines)

    usages = [usage for usage in launcher.all(Usage) if span.start < usage.time <= span.end]
    readings = [reading for usage in usages if (reading := _utilisation_of(card, usage)) is not None]
    busy = sum(timing.gpu_seconds for timing in detail.timings)
    busy_share = min(1.0, busy / span.seconds) if busy and span.seconds else None
    return Gpu(card.name, busy_share, statistics.fmean(readings) if readings else None, total, lines)


def _utilisation_of(card: GpuUsed, usage: Usage) -> float | None:
    """Return the reading of the script's own card. A card with no known UUID is matched only if it is the only one."""
    if not card.uuid and len(usage.gpu_utilisation) == 1:
        return next(iter(usage.gpu_utilisation.values()))
    return usage.gpu_utilisation.get(card.uuid)


def with_gpu_wait(slices: list[Slice], gpu: Gpu, detail: Detail) -> list[Slice]:
    """Move the time spent blocked on the GPU out of the lines that synchronise, which are not to blame for it."""
    waiting = sum(timing.wait_seconds for timing in detail.timings)

    def can_wait(part: Slice) -> bool:
        frame = user_frame(part.stack)
        traffic = gpu.lines.get((frame.file, frame.line)) if frame else None
        return traffic is not None and traffic.syncs + traffic.transfers > 0 and part.probe != "backward"

    blocked = seconds_of(filter(can_wait, slices))
    if not waiting or not blocked:
        return slices
    fraction = min(0.98, waiting / blocked)
    divided = []
    for part in slices:
        if can_wait(part):
            divided.append(dataclasses.replace(part, phase="gpu-wait", seconds=part.seconds * fraction))
            part = part.scaled(1 - fraction)
        divided.append(part)
    return divided
