"""PyTorch takes much longer over the update or the acting than their arithmetic needs.

Each tensor operator costs several microseconds to call, whatever its size. A small network's update is hundreds of
operators that each do less work than that. On a GPU the same overhead leaves the device idle between launches.
On some CPUs, PyTorch's matrix products also run well below the hardware's rate. `hotloop.capture` records the operators
once, and replays them as one native call with matrix kernels of its own.

```python
# Slow
def update(batch):
    loss = loss_of(batch)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

# Fast
@hotloop.capture
def update(batch):
    ...
```

The estimate is the time of the tensor work, less its arithmetic at this machine's matrix rate and a small cost for each
operator and call. It counts only the time that the other findings leave.

Not reported: a loop that still calls a network for each row, since `per-sample-forward` or `per-sample-update` comes
first; the updates and the acting of a framework; a function that is captured already; the updates of an
optimizer that capture does not know; an agent that keeps the graph of each action's log-probability for its update.
"""

import math
from collections.abc import Iterator

from hotloop import text
from hotloop.analysis.phases import seconds_of
from hotloop.analysis.profile import Profile
from hotloop.recording.events import Operator, OptimizerBuilt
from hotloop.rules import evidence, loops
from hotloop.rules.rule import Breadth, Diagnosis, all_but, rule, wasted
from hotloop.source.program import Statement

CAPTURED_OPTIMIZERS = ("Adam", "AdamW", "RAdam", "RMSprop", "SGD")

_TENSOR_PHASES = ("act", "forward", "backward", "optimizer", "gpu-wait")
_SHARE_IN_PRODUCTS, _SHARE_IN_CONVOLUTIONS = 0.9, 0.3  # of the matrix rate: what a replay's kernels reach
_FLOPS_PER_ELEMENT = 15  # what an element of an operator's result costs, once the loops are fused
_SECONDS_PER_OPERATOR = 0.15e-6
_OPERATORS_PER_CALL = 6  # the cost of checking that the recording holds, and of converting the arguments and results
_MOST_OVERHEAD_PER_OPERATOR = 8e-6  # any more is spent inside a kernel
_MATRIX_PRODUCTS = {f"aten::{name}" for name in ("linear", "matmul", "mm", "addmm", "bmm", "baddbmm")}
_LONG_PRODUCT_SECONDS = 100e-6  # a shorter one is slow for the cost of calling it
_LARGE_SHARE = 0.3  # of the tensor work's time
_LARGE_ACTING_SHARE = 0.3  # of all the time
_LEAST_OVERHEAD = 0.3  # of the tensor work's time


@rule("dispatch-overhead", "time", "Put the tensor work in a `@hotloop.capture` function.", breadth=Breadth.RESIDUAL)
def find(profile: Profile) -> Iterator[Diagnosis]:
    """Count the tensor work that the user's own code does. Where a framework makes the update, that is the acting."""
    if loops.sample_loops(profile) or _learns_through_its_acting(profile):
        return
    optimizers = {built.name for built in profile.log.all(OptimizerBuilt)}
    can_step = not optimizers or not optimizers.isdisjoint(CAPTURED_OPTIMIZERS)
    backward_passes = _own_backward_passes(profile) if can_step else []
    phases = _TENSOR_PHASES if backward_passes else ("act",)
    operators = [
        row
        for row in profile.detail.operators
        if profile.phase_of(row) in phases and not profile.libraries.is_in_framework(profile.detail.log.stack(row.node))
    ]
    sites = {site for row in operators for site in profile.statements_of(row)[-1:]}
    slices = [
        part
        for part in profile.slices_of(*phases)
        if part.statements and (part.statements[-1] in sites or part.phase in ("backward", "optimizer"))
        if not any(map(evidence.is_captured, part.statements)) and not profile.libraries.is_in_framework(part.stack)
    ]
    if not backward_passes and (profile.gpu.name or profile.share_of(slices) < _LARGE_ACTING_SHARE):
        return
    seconds = seconds_of(slices)
    needed = _replay_seconds(profile, operators, seconds)
    if needed is None or needed > (1 - _LEAST_OVERHEAD) * seconds:
        return
    line = backward_passes[0] if backward_passes else evidence.by_statement(profile, slices)[0][0]
    yield Diagnosis(
        line,
        _gpu_evidence(profile) if profile.gpu.name else _cpu_evidence(profile, operators, seconds, needed),
        all_but(wasted(slices), needed),
        node=evidence.call_named(line, "backward"),
        also=backward_passes,
    )


def _learns_through_its_acting(profile: Profile) -> bool:
    """A graph that lasts from the acting to the update cannot pass from one captured function to another."""
    return any(call.trained and profile.phase_of(call) == "act" for call in profile.detail.network_calls)


def _own_backward_passes(profile: Profile) -> list[Statement]:
    """Return the user's own PyTorch backward passes that ran outside a captured function, the costliest first."""
    plain = [part for part in profile.slices_of("backward") if not any(map(evidence.is_captured, part.statements))]
    return [line for line, _ in evidence.by_statement(profile, plain) if "backward" in line.called_names]


def _replay_seconds(profile: Profile, operators: list[Operator], plain_seconds: float) -> float | None:
    """Estimate what the operators would take once captured, or return None if that cannot be told."""
    per_operator = min(_MOST_OVERHEAD_PER_OPERATOR, plain_seconds / (sum(row.calls for row in operators) or 1))
    calls = (_acting_calls(profile) + profile.span.updates) * _OPERATORS_PER_CALL * per_operator
    if profile.gpu.name:
        busy = profile.gpu.busy_share
        return None if busy is None else busy * profile.span.seconds + calls
    rate = profile.flops_per_core
    if not rate or not operators:
        return None
    launched = [row for row in operators if "launch" in row.roles]
    matrices = sum(row.flops / _share_of_matrix_rate(row) for row in operators) / rate
    if any(row.flops and row.dtype not in ("", "float32") for row in operators):  # those products stay with PyTorch
        matrices = sum(row.seconds for row in operators if row.flops)
    per_element = _FLOPS_PER_ELEMENT / rate
    others = sum(row.calls * (_SECONDS_PER_OPERATOR + math.prod(row.output) * per_element) for row in launched)
    return matrices + others + calls


def _acting_calls(profile: Profile) -> float:
    """A step that explores at random calls no network."""
    steps = profile.span.total("step_calls")
    acting = [call.calls for call in profile.detail.network_calls if profile.phase_of(call) == "act"]
    return min(steps, sum(acting)) if acting else steps


def _share_of_matrix_rate(operator: Operator) -> float:
    return _SHARE_IN_CONVOLUTIONS if "convolution" in operator.name else _SHARE_IN_PRODUCTS


def _cpu_evidence(profile: Profile, operators: list[Operator], seconds: float, needed: float) -> str:
    count = evidence.per_unit(profile, sum(row.calls for row in operators), "operator")
    now, later = (text.duration(total / profile.units) for total in (seconds, needed))
    claim = f"{count} take {now}, where their arithmetic and one replay would take about {later}"
    products = [row for row in profile.detail.timings if row.name in _MATRIX_PRODUCTS]
    in_products = sum(row.seconds for row in products if row.seconds > row.calls * _LONG_PRODUCT_SECONDS)
    rate = profile.flops_per_core
    if rate is None or in_products < needed or in_products < _LARGE_SHARE * seconds:
        return claim
    reached = sum(row.flops for row in operators) / in_products
    return f"{claim}; the matrix products reach {reached / 1e9:.0f} of a core's {rate / 1e9:.0f} GFLOP/s"


def _gpu_evidence(profile: Profile) -> str:
    traffic = profile.gpu.total
    launches = text.plural(traffic.launches / profile.units, "kernel")
    waits = evidence.per_unit(profile, traffic.syncs + traffic.transfers, "time")
    return f"it launches {launches} and waits {waits}, and the GPU works {profile.gpu.busy_share or 0:.0%} of the time"
