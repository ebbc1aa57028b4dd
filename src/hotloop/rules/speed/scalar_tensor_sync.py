"""Single numbers are read out of tensors many times a step, by `if tensor`, `.item()` or `.cpu()`.

On a GPU each read waits for all the work that was queued before it, so the card and Python take turns to be idle. On a
CPU it costs a microsecond or two, and hotloop then reports the count as a cost that only a GPU would pay.

```python
# Slow
self.x = torch.tensor([x], device=device)
if self.x < 0:
    ...

# Fast
self.x = x
if self.x < 0:
    ...
```

Keep a game's state in plain numbers or NumPy. In an update, replace `if done[i]` with a mask.

Not reported: one read of the action on each step.
"""

from collections import defaultdict
from collections.abc import Iterator

from hotloop import text
from hotloop.analysis import libraries
from hotloop.analysis.gpu import roles_of
from hotloop.analysis.profile import Profile
from hotloop.rules import evidence
from hotloop.rules.loops import sample_loops
from hotloop.rules.rule import Diagnosis, rule, wasted
from hotloop.source.program import Scope, Statement

_MANY_PER_STEP = 12
_LINES_NAMED = 3
_WON = 0.85
_TENSOR_METHODS = libraries.LibraryCode("torch/_tensor.py", "torch/utils/_device.py")


@rule("scalar-tensor-sync", "time", "Keep game state in plain numbers, and use masks instead of an `if` on a tensor.")
def find(profile: Profile) -> Iterator[Diagnosis]:
    """Count the reads of a tensor's value that the user's own lines make in each step."""
    on_gpu = profile.gpu.name is not None
    batched = {statement for found in sample_loops(profile) for statement in found.loop.body}
    counts: dict[Statement, float] = defaultdict(float)
    for row in profile.detail.operators:
        stack = profile.detail.log.stack(row.node)
        own = bool(stack) and (stack[-1].is_users or stack[-1] in _TENSOR_METHODS)
        line = profile.site_of(row)
        if "sync" in roles_of(row, on_gpu) and own and line and batched.isdisjoint(profile.statements_of(row)):
            counts[line] += row.calls
    per_cycle = sum(counts.values()) / max(profile.watched_step_calls, profile.span.updates, 1)
    if per_cycle < _MANY_PER_STEP:
        return
    lines = sorted(counts, key=lambda line: -counts[line])
    busiest_of_function: dict[Scope, Statement] = {}
    for line in lines:
        busiest_of_function.setdefault(line.scope, line)
    places = list(dict.fromkeys([*busiest_of_function.values(), *lines]))[:_LINES_NAMED]
    named = ", ".join(
        f"{text.figure(counts[line] / profile.units)} at {profile.program.spot(line.file, line.line).words}"
        for line in places
    )
    busy = {line for line in lines if counts[line] >= 2 * profile.watched_units}
    on_lines = [part for part in profile.slices if profile.blame(part.stack) in busy and part.phase != "gpu-wait"]
    slices = [part for part in on_lines if not libraries.runs_network(part.stack)]
    yield Diagnosis(
        lines[0],
        f"{evidence.per_unit(profile, sum(counts.values()), 'read')} of a tensor's value: {named}",
        wasted(slices, _WON),
        also=places,
        would_stall_gpu=not on_gpu,
    )
