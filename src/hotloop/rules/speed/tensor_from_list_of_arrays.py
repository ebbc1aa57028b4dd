"""A tensor is built from a list or tuple of NumPy arrays.

torch then reads the arrays one number at a time, through Python. NumPy joins them by copying whole blocks.

```python
# Slow
states = torch.FloatTensor(states)

# Fast
states = torch.from_numpy(np.array(states, dtype=np.float32))
```

Keep the dtype: `FloatTensor` converts to float32, and `from_numpy` does not.

Not reported: lists of plain numbers.
"""

import ast
import math
import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from hotloop import text
from hotloop.analysis.phases import Slice
from hotloop.analysis.profile import Profile
from hotloop.recording.events import Operator
from hotloop.rules import evidence
from hotloop.rules.rule import Diagnosis, all_but, rule, wasted
from hotloop.source import syntax
from hotloop.source.program import Statement

_CONSTRUCTOR = re.compile(r"^(as_)?tensor$|Tensor$")
_STACK_SECONDS_PER_ARRAY = 2e-7
_NEARBY_LINES = 5


class _Site(NamedTuple):
    line: Statement
    call: ast.Call
    slices: list[Slice]
    operator: Operator  # the one that makes the line's largest tensor


@rule(
    "tensor-from-list-of-arrays",
    "time",
    "Join the arrays in NumPy first: `torch.from_numpy(np.array(items, dtype=...))`.",
)
def find(profile: Profile) -> Iterator[Diagnosis]:
    """Report the tensor constructors that were seen to be given a sequence of arrays."""
    sites = []
    for line, slices in evidence.by_statement(profile, profile.slices):
        call = evidence.call_in(line, partial(_builds_from_arrays, profile, line))
        built = [row for row in profile.operators_in([line]) if row.name == "lift_fresh" and len(row.output) > 1]
        if call and built:
            sites.append(_Site(line, call, slices, max(built, key=lambda row: math.prod(row.output))))
    if sites:
        line, call, _, built_here = sites[0]
        slices = [part for site in sites for part in site.slices]
        arrays = sum(site.operator.calls * site.operator.output[0] for site in sites)
        yield Diagnosis(
            line,
            f"{text.plural(built_here.output[0], 'array')} become {text.shape(built_here.output)} "
            f"one number at a time, which takes {evidence.cost_per_unit(profile, slices)}",
            all_but(wasted(slices, 0.97), arrays * _STACK_SECONDS_PER_ARRAY),
            node=call,
            region=[site.line for site in sites if abs(site.line.line - line.line) <= _NEARBY_LINES],
            also=[site.line for site in sites],
        )


def _builds_from_arrays(profile: Profile, line: Statement, call: ast.Call) -> bool:
    if not call.args or not _CONSTRUCTOR.search(syntax.called_name(call)):
        return False
    argument = call.args[0]
    while isinstance(argument, ast.Call) and syntax.called_name(argument) in ("list", "tuple") and argument.args:
        argument = argument.args[0]
    if given := profile.value(line, argument):
        return given.type in ("list", "tuple", "deque") and evidence.holds_arrays(given)
    if isinstance(argument, ast.Call):
        return False
    # A comprehension, a display or a field: go by what it is made from.
    parts = [value for path in syntax.paths_in(argument) if (value := profile.values(line).get(path))]
    if isinstance(argument, ast.Subscript | ast.Attribute):
        return any(value.type != "array" and evidence.holds_arrays(value) for value in parts)
    return isinstance(argument, ast.List | ast.Tuple | ast.ListComp) and any(map(evidence.holds_arrays, parts))
