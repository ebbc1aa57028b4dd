"""A `torch.distributions` object checks its arguments on every step.

The checks are several small operators and a synchronisation, which is more than drawing one action costs.

```python
# Slow
policy = Categorical(logits=logits)

# Fast
policy = Categorical(logits=logits, validate_args=False)
```

The checks are what turns a NaN into an error, so put them back while you debug.

Not reported: one distribution for each batch.
"""

import re
from collections.abc import Iterator

from hotloop.analysis import libraries
from hotloop.analysis.profile import Profile
from hotloop.rules import evidence
from hotloop.rules.rule import Diagnosis, rule, wasted

_CHECKS = r"torch/distributions/(constraints\.py:|distribution\.py:(__init__|_validate_sample)$)"
_BUILDS = re.compile(r"^torch\.distributions\.(\w+\.)?[A-Z]\w+$")


@rule("time", "Pass `validate_args=False`.")
def find(profile: Profile) -> Iterator[Diagnosis]:
    checking = [part for part in profile.slices_of("act") if libraries.has_frame(part.stack, _CHECKS)]
    checking = [part for part in checking if not libraries.has_frame(part.stack, "stable_baselines3/")]
    groups = evidence.by_statement(profile, checking)
    if groups:
        building = [
            line
            for part in checking
            for scope in {statement.scope for statement in part.statements[-1:]}
            for line in scope.statements
            if any(_BUILDS.search(name) for name in line.full_names)
        ]
        sampled = {statement for part in checking for statement in part.statements[-1:]}
        line = max(building, key=sampled.__contains__, default=groups[0][0])
        yield Diagnosis(
            line,
            f"the checks take {evidence.cost_per_unit(profile, checking)}",
            wasted(checking, 0.9),
            node=evidence.call_in(line, lambda call: _BUILDS.search(line.full_name(call))),
        )
