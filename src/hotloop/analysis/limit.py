"""The hardware's limit: the speed if only the environment's steps and the networks' arithmetic took any time."""

import math
from collections import defaultdict
from dataclasses import dataclass

from hotloop.analysis.libraries import purpose_of_calls
from hotloop.analysis.phases import Slice, seconds_of
from hotloop.analysis.profile import Profile
from hotloop.recording.events import Operator, Tick

_FLOPS_WORTH_SHARING = 2e8  # per update; below this, more threads buy nothing
_FEWEST_STEPS = 20
_TRAINING_PASSES = 3  # a backward pass is two forward passes' worth of arithmetic
_LARGE_FLOPS, _LARGE_ELEMENTS = 1e7, 1e5  # a smaller operator is mostly overhead, which a GPU keeps
_TYPICAL_GPU_FLOPS = 5e12  # what a mid-range card sustains in float32
_LAUNCH_SECONDS, _ROUND_TRIP_SECONDS = 5e-6, 15e-6  # beyond what the same call costs on a CPU


@dataclass(frozen=True)
class Limit:
    """The speed at the hardware's limit, and the two costs that set it."""

    units_per_second: float
    flops_per_unit: float  # a unit is a step, or an update where there are no steps
    env_seconds: float
    flops_per_second: float


def limit_of(profile: Profile) -> Limit | None:
    """Return the limit, or None for a run on a GPU, in several processes, or whose arithmetic could not be seen."""
    flops = needed_flops(profile)
    flops_per_second = _flops_per_second(profile, flops)
    is_hidden = profile.span.updates > 0 and not flops
    is_measured = profile.timeline.basis not in ("no-loop", "warm-up", "stacks")
    if not flops_per_second or profile.gpu.name or is_hidden or not is_measured or profile.workers:
        return None
    env_seconds = _best_step_seconds(profile)
    seconds = env_seconds + flops / profile.units / flops_per_second
    if seconds <= 0 or 1 / seconds < profile.units / (profile.span.seconds or 1.0):
        return None
    return Limit(1 / seconds, flops / profile.units, env_seconds, flops_per_second)


def arithmetic_share(profile: Profile) -> float | None:
    """Return the share of the time that the networks' arithmetic needs at best, or None if it could not be counted."""
    if profile.gpu.name:
        return profile.gpu.busy_share
    flops = needed_flops(profile)
    flops_per_second = _flops_per_second(profile, flops)
    if not flops or not flops_per_second or not profile.span.seconds:
        return None
    return flops / flops_per_second / profile.span.seconds


def _flops_per_second(profile: Profile, flops: float) -> float | None:
    rate = profile.flops_per_core
    cores = profile.launch.cores if flops / (profile.span.updates or 1) > _FLOPS_WORTH_SHARING else 1
    return rate * max(1, cores) if rate else None


def needed_flops(profile: Profile) -> float:
    """Return the arithmetic that the learning rule needs over the span.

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
        if not flops:  # torch's come from the operators under the call, shared among the shapes called there
            stack = detail.log.stack(call.node)
            inside = sum(n for node, n in forward.items() if n and detail.log.stack(node)[: len(stack)] == stack)
            rows_here = sum(other.calls * other.rows for other in detail.network_calls if other.node == call.node)
            flops = inside * call.calls * call.rows / rows_here
        if call.trained or call.is_keras_update:
            total += _TRAINING_PASSES * flops
        elif profile.phase_of(call) == "act":
            total += flops
        else:
            frozen[call.network][call.node] += flops
    return total + sum(max(sites.values()) for sites in frozen.values())


def _best_step_seconds(profile: Profile) -> float:
    """Return the environment's quickest time, which is usually in the warm-up, when nothing churns the caches."""
    if not profile.span.steps:
        return 0.0
    waits = [part for part in profile.slices if part.probe == "env" and (part.phase != "env" or _sleeps(part))]
    inside = profile.span.probe_seconds().get("env", 0.0)
    evaluated = profile.evaluation.steps if profile.evaluation else 0
    costs = [max(0.0, inside - seconds_of(waits)) / (profile.span.steps + evaluated)]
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
    """Estimate roughly what a GPU would give a script that ran on the CPU, as it stands."""
    rate = profile.flops_per_core
    flops = sum(operator.flops for operator in profile.detail.operators) or needed_flops(profile)
    if not rate or not flops or profile.gpu.name or not profile.span.seconds:
        return None
    traffic = profile.gpu.total
    networks = seconds_of(profile.slices_of("act", "forward", "backward", "update"))
    in_kernels = sum(row.seconds for row in profile.detail.operators if _is_large(row))
    on_cpu = min(networks, max(in_kernels, 2 * flops / rate))  # kernels reach half of the matrix rate
    overhead = traffic.launches * _LAUNCH_SECONDS + (traffic.transfers + traffic.syncs) * _ROUND_TRIP_SECONDS
    return profile.span.seconds / (profile.span.seconds - on_cpu + flops / _TYPICAL_GPU_FLOPS + overhead)


def _is_large(operator: Operator) -> bool:
    elements = max(map(math.prod, (*operator.shapes, operator.output)))
    return "launch" in operator.roles and (operator.flops > _LARGE_FLOPS * operator.calls or elements > _LARGE_ELEMENTS)
