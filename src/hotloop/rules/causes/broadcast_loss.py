"""A column `[N, 1]` meets a flat `[N]` on the way to a loss, and makes `[N, N]`.

Every prediction is then compared with every target, so the network learns the batch's mean. The time grows with the
square of the batch. Only the built-in losses warn of it.

```python
# Wrong and slow
loss = ((critic(states) - returns) ** 2).mean()

# Right
loss = ((critic(states).squeeze(-1) - returns) ** 2).mean()
```

Not reported: pairwise losses, as in quantile regression, which add the axis on purpose.
"""

import ast
import math
from collections.abc import Iterator

from hotloop.analysis import libraries
from hotloop.analysis.phases import Slice
from hotloop.analysis.profile import Profile
from hotloop.recording import events
from hotloop.rules.rule import Diagnosis, rule, wasted
from hotloop.source import flow
from hotloop.source.program import Statement

_SYMBOLS: dict[str, type[ast.operator]] = {
    "sub": ast.Sub,
    "add": ast.Add,
    "mul": ast.Mult,
    "div": ast.Div,
    "rsub": ast.Sub,
}
_TENSORFLOW_NAMES = {"Sub": "sub", "AddV2": "add", "Mul": "mul", "RealDiv": "div", "SquaredDifference": "sub"}


@rule("fault", "Make the shapes match, with `.squeeze(-1)` on the column. This changes what is learned.")
def find(profile: Profile) -> Iterator[Diagnosis]:
    batches = {call.rows for call in profile.detail.network_calls}
    sites: dict[Statement, events.Operator] = {}
    for row in profile.detail.operators:
        line = profile.site_of(row)
        if (
            line
            and not row.stage
            and _broadcasts(profile, row)
            and row.output[0] in batches
            and profile.phase_of(row) == "forward"
        ):
            sites[line] = max(row, sites.get(line, row), key=lambda row: row.output)
    if not sites:
        return
    line = min(sites, key=lambda line: line.index)
    rows = sites[line].output[0]
    squares = {
        row.output for row in profile.detail.operators if profile.site_of(row) in sites and _broadcasts(profile, row)
    }
    symbol = _SYMBOLS.get(_TENSORFLOW_NAMES.get(sites[line].name, sites[line].name), ast.MatMult)
    candidates = [part for part in line.parts if isinstance(part, ast.BinOp) and isinstance(part.op, symbol)]
    yield Diagnosis(
        line,
        f"[{rows}, 1] meets [{rows}] and makes [{rows}, {rows}], so each value is compared with every target",
        _waste(profile, set(sites), squares),
        node=candidates[0] if len(candidates) == 1 else None,
        also=list(sites),
    )


def _broadcasts(profile: Profile, row: events.Operator) -> bool:
    if len(row.output) != 2 or row.output[0] != row.output[1] or row.output[0] < 2:
        return False
    column, flat = (row.output[0], 1), (row.output[0],)
    if row.name == "expand" and row.shapes == (flat,):  # how a built-in loss does it
        return any(
            other.node == row.node and other.name == "expand" and other.shapes == (column,)
            for other in profile.detail.operators
        )
    return set(row.shapes) == {column, flat}


def _waste(profile: Profile, sites: set[Statement], squares: set[events.Shape]) -> dict[Slice, float]:
    """The lines that touch the square, and the backward pass, less what their other operators take."""
    tainted = flow.downstream(sites)
    square = [row for row in profile.operators_in(tainted) if squares.intersection((*row.shapes, row.output))]
    lines = {line for row in square if (line := profile.site_of(row))}
    forward = [row for row in profile.operators_in(lines) if row.stage != "backward"]
    own = sum(row.seconds for row in square if row.stage != "backward") / (sum(row.seconds for row in forward) or 1.0)
    small = max(map(math.prod, squares)) < 20_000  # the operators' fixed cost stays
    outside_network = [
        part for part in profile.slices_in(lines) if not part.probe and not libraries.runs_network(part.stack)
    ]
    if small:
        return wasted(outside_network, own / 4) | wasted(
            profile.slices_of("backward"), profile.backward_share_of(square) / 4
        )
    return wasted(outside_network, 0.99) | wasted(profile.slices_of("backward"), profile.backward_share_of(square))
