"""A network is updated from another by copying all its weights out and loading them back, on every step.

Building state dictionaries, or NumPy copies, and reloading them costs several times what the blend itself does.

```python
# Slow
weights, new = target.state_dict(), policy.state_dict()
for key in weights:
    weights[key] = new[key] * tau + weights[key] * (1 - tau)
target.load_state_dict(weights)

# Fast
with torch.no_grad():
    for old, new in zip(target.parameters(), policy.parameters()):
        old.lerp_(new, tau)
```

If the network has buffers, such as batch norm's statistics, blend those too.

Not reported: an occasional hard copy.
"""

import ast
from collections.abc import Iterator

from hotloop.analysis.phases.roles import copies_weights
from hotloop.analysis.profile import Profile
from hotloop.rules import evidence
from hotloop.rules.rule import Diagnosis, rule, wasted
from hotloop.source import flow

_LOADERS = ("load_state_dict", "set_weights")
_OFTEN = 0.2  # copies per cycle
_BLEND_SHARE = 0.25  # of the copying form's time that blending in place takes


@rule("target-update-by-copy", "time", "Blend the target's weights in place.")
def find(profile: Profile) -> Iterator[Diagnosis]:
    """Report weights that are loaded in a good part of all cycles."""
    cycles = profile.span.total("cycles") or 1.0
    loads = [
        s
        for s in profile.program.statements
        if evidence.call_named(s, *_LOADERS) and profile.runs(s) >= _OFTEN * cycles
    ]
    if not loads:
        return
    feeding = flow.upstream(loads, lambda s: not copies_weights(s) or profile.marks.has(s, "learn"))
    region = [inner for s in feeding if profile.runs(s) for inner in s.body]
    slices = profile.slices_in(region)
    blends = any(isinstance(part, ast.Mult) for line in region for part in line.parts)
    yield Diagnosis(
        loads[0],
        f"all weights are copied out and reloaded {evidence.per_unit(profile, profile.runs(loads[0]), 'time')}, "
        f"which takes {evidence.cost_per_unit(profile, slices)}",
        wasted(slices, 1 - _BLEND_SHARE),
        node=evidence.call_named(loads[0], *_LOADERS),
        region=region,
        also=loads,
        mend="" if blends else "Copy the weights in place, with `copy_` or `assign` on each.",
    )
