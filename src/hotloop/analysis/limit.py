"""The hardware's limit: the speed if only the environment's steps and the networks' arithmetic took any time."""

import math
from collections import defaultdict
from dataclasses import dataclass

from hotloop.analysis.libraries import purpose_of_calls
from hotloop.analysis.phases import Slice
from hotloop.analysis.profile import Profile
from hotloop.recording.events import MatrixRate, Operator, Tick

_FLOPS_WORTH_SHARING = 2e8  # per update; below this, more threads buy nothing
_FEWEST_STEPS = 20
_TRAINING_PASSES = 3  # a backward pass is two forward passes' worth of arithmetic
_LARGE_FLOPS, _LARGE_ELEMENTS = 1e7, 1e5  # a smaller operator is mostly overhead, which a GPU keeps
_TYPICAL_GPU_FLOPS = 5e12  # what a mid-range card sustains in float32
_LAUNCH_SECONDS, _ROUND_TRIP_SECONDS = 5e-6, 15e-6  # beyond what the same call costs on a CPU


@dataclass(frozen=True)
class Limit:
    units_per_second: float
    flops_per_unit: float  # a unit is a step, or an update where there are no steps
    env_seconds: float
    flops_per_second: float


def limit_of(profile: Profile) -> Limit | None:
    """None for a run on a GPU, whose rate is not measured, and for one whose arithmetic could not be seen."""
    rate = profile.recording.launcher.last(MatrixRate)
    flops = needed_flops(profile)
    hidden = profile.span.updates > 0 and not flops
    if not rate or profile.gpu.name or hidden or profile.timeline.basis in ("no-loop", "warm-up") or profile.others:
        return None
    cores = profile.launch.cores if flops / (profile.span.updates or 1) > _FLOPS_WORTH_SHARING else 1
    flops_per_second, env_seconds = rate.flops_per_core * max(1, cores), _best_step_seconds(profile)
    seconds = env_seconds + flops / profile.units / flops_per_second
    if seconds <= 0 or 1 / seconds < profile.units / (profile.span.seconds or 1.0):
        return None
    return Limit(1 / seconds, flops / profile.units, env_seconds, flops_per_second)


def needed_flops(profile: Profile) -> float:
    """The arithmetic that the learning rule needs over the span.

    A network that is not being trained counts once for each batch, and never with a backward pass.
    """
    detail = profile.detail
    forward: dict[int, float] = defaultdict(float)  # by stack
    for operator in detail.operators:
        if operator.stage != "backward":
            forward[operator.node] += operator.flops
    total = 0.0
    frozen: dict[int, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    for call in detail.network_calls:
        if call.network not in detail.networks or not call.calls * call.rows:  # as for a mask that selects nothing
            continue
        flops = call.calls * call.rows * detail.networks[call.network].flops_per_row
        learns = call.trained or call.method in ("fit", "train_on_batch")
        if not flops:
            stack = detail.log.stack(call.node)
            inside = sum(
                amount for node, amount in forward.items() if amount and detail.log.stack(node)[: len(stack)] == stack
            )
            flops = (
                inside
                * call.calls
                * call.rows
                / sum(c.calls * c.rows for c in detail.network_calls if c.node == call.node)
            )
        if learns:
            total += _TRAINING_PASSES * flops
        elif profile.phase_of(call) == "act":
            total += flops
        else:
            frozen[call.network][call.node] += flops
    return total + sum(max(sites.values()) for sites in frozen.values())


def _best_step_seconds(profile: Profile) -> float:
    """The environment at its quickest, which is usually in the warm-up, when nothing else churns the caches."""
    if not profile.span.steps:
        return 0.0
    waits = [part for part in profile.slices if part.probe == "env" and (part.phase != "env" or _sleeps(part))]
    inside = profile.span.probe_seconds().get("env", 0.0)
    costs = [max(0.0, inside - sum(part.seconds for part in waits)) / profile.span.steps]
    steps = seconds = 0.0
    for tick in (tick for tick in profile.log.all(Tick) if not tick.rested):
        steps, seconds = steps + tick.steps, seconds + tick.probes.get("env", 0.0)
        if steps >= _FEWEST_STEPS:
            costs.append(seconds / steps)
            steps = seconds = 0.0
    return max(0.0, min(costs))


def _sleeps(part: Slice) -> bool:
    return bool(part.statements) and purpose_of_calls(part.statements[-1]) == "sleep"


def gpu_speedup(profile: Profile) -> float | None:
    """For a run on the CPU: a rough guess at what a GPU would give the script as it stands."""
    rate = profile.recording.launcher.last(MatrixRate)
    flops = sum(operator.flops for operator in profile.detail.operators) or needed_flops(profile)
    if not rate or not flops or profile.gpu.name or not profile.span.seconds:
        return None
    traffic = profile.gpu.total
    networks = sum(part.seconds for part in profile.slices_of("act", "forward", "backward", "update"))
    in_kernels = sum(row.seconds for row in profile.detail.operators if _is_large(row))
    on_cpu = min(networks, max(in_kernels, 2 * flops / rate.flops_per_core))  # kernels reach half of the matrix rate
    overhead = traffic.launches * _LAUNCH_SECONDS + (traffic.transfers + traffic.syncs) * _ROUND_TRIP_SECONDS
    return profile.span.seconds / (profile.span.seconds - on_cpu + flops / _TYPICAL_GPU_FLOPS + overhead)


def _is_large(operator: Operator) -> bool:
    elements = max(map(math.prod, (*operator.shapes, operator.output)))
    return "launch" in operator.roles and (operator.flops > _LARGE_FLOPS * operator.calls or elements > _LARGE_ELEMENTS)
