"""A column `[N, 1]` meets a flat `[N]` on the way to a loss, and makes `[N, N]`.

Every prediction is then compared with every target, so the network learns the batch's mean. The time grows with the
square of the batch. Only the built-in losses warn of it.

```python
# Wrong and slow
loss = ((critic(states) - returns) ** 2).mean()

# Right
loss = ((critic(states).squeeze(-1) - returns) ** 2).mean()
```

Not reported: pairwise losses, as in quantile regression, which add the axis on purpose; terms that are
only added up and averaged, since the mean is then the same.
"""

import ast
import math
from collections import defaultdict
from collections.abc import Iterator

from hotloop.analysis.phases import Slice
from hotloop.analysis.profile import Profile
from hotloop.recording import events
from hotloop.rules import evidence
from hotloop.rules.rule import Diagnosis, rule, wasted
from hotloop.source import flow
from hotloop.source.program import Statement

_SYMBOLS: dict[str, type[ast.operator]] = {
    **dict.fromkeys(("sub", "rsub", "Sub", "SquaredDifference"), ast.Sub),
    **dict.fromkeys(("add", "AddV2"), ast.Add),
    **dict.fromkeys(("mul", "Mul"), ast.Mult),
    **dict.fromkeys(("div", "RealDiv"), ast.Div),
}
_SUMS = ("add", "sub", "rsub", "neg")
_FEWEST_QUANTILES = 5
_SMALL_SQUARE = 20_000  # elements; below this, most of an operator's time is its fixed cost, which stays


@rule(
    "broadcast-loss", "fault", "Make the shapes match, with `.squeeze(-1)` on the column. This changes what is learned."
)
def find(profile: Profile) -> Iterator[Diagnosis]:
    sites: dict[Statement, list[events.Operator]] = defaultdict(list)
    for row in profile.detail.operators:
        if _broadcasts(profile, row) and profile.phase_of(row) == "forward" and (line := profile.site_of(row)):
            sites[line].append(row)
    sites = {line: rows for line, rows in sites.items() if not _is_only_averaged(profile, line, rows[0].output)}
    if not sites:
        yield from _in_numpy(profile)
        return
    line = min(sites, key=lambda line: line.index)
    largest = max(sites[line], key=lambda row: row.output)
    rows, symbol = largest.output[0], _SYMBOLS.get(largest.name)
    suspects = [part for part in line.parts if isinstance(part, ast.BinOp) and type(part.op) is symbol]
    yield Diagnosis(
        line,
        _evidence(rows),
        _waste(profile, set(sites), {row.output for found in sites.values() for row in found}),
        node=suspects[0] if len(suspects) == 1 else None,
        also=list(sites),
    )


def _evidence(rows: int) -> str:
    return f"[{rows}, 1] meets [{rows}] and makes [{rows}, {rows}], so each value is compared with every target"


def _in_numpy(profile: Profile) -> Iterator[Diagnosis]:
    """NumPy's operators are not recorded, but the shapes of the arrays that each line names are."""
    batches = {call.rows for call in profile.detail.network_calls if call.rows > 1}
    for statement in profile.program.statements if profile.log.updates else ():
        for part in statement.parts:
            if not isinstance(part, ast.BinOp) or type(part.op) not in _SYMBOLS.values():
                continue
            shapes = {_shape_of(profile, statement, side) for side in (part.left, part.right)}
            rows = next((size for size in batches if shapes == {(size, 1), (size,)}), None)
            if rows and _reaches_an_update(profile, statement):
                yield Diagnosis(statement, _evidence(rows), node=part)
                return


def _shape_of(profile: Profile, statement: Statement, node: ast.expr) -> events.Shape | None:
    """Return the shape of a named array or number, or of arithmetic on such, and None for anything else."""
    if isinstance(node, ast.BinOp) and type(node.op) in _SYMBOLS.values():
        left, right = (_shape_of(profile, statement, side) for side in (node.left, node.right))
        if left == ():
            return right
        return left if right in ((), left) else None
    if profile.number(statement, node) is not None:
        return ()
    value = profile.value(statement, node)
    return value.shape if value and value.type == "array" else None


def _reaches_an_update(profile: Profile, statement: Statement) -> bool:
    later = flow.downstream([statement])
    return any(profile.marks.has(other, "learn") or isinstance(other.node, ast.Return) for other in later)


def _broadcasts(profile: Profile, row: events.Operator) -> bool:
    if row.stage or len(row.output) != 2 or not 1 < row.output[0] == row.output[1]:
        return False
    size = row.output[0]
    if row.name == "expand" and row.shapes == ((size,),):  # a built-in loss expands each side by itself
        beside = (other for other in profile.detail.operators if other.node == row.node and other.name == "expand")
        return any(other.shapes == ((size, 1),) for other in beside)
    return row.name in _SYMBOLS and set(row.shapes) == {(size, 1), (size,)} and not _counts_quantiles(profile, size)


def _is_only_averaged(profile: Profile, line: Statement, square: events.Shape) -> bool:
    """The mean of `a[i] + b[j]` over all pairs is that of `a[i] + b[i]`, so the loss and its gradient are right."""
    later = [row for row in profile.operators_in(flow.downstream([line])) if not row.stage]
    on_square = [row for row in later if square in (*row.shapes, row.output)]
    means = [row for row in on_square if row.name == "mean" and not row.output]
    return bool(means) and all(row.name in _SUMS or row in means for row in on_square)


def _counts_quantiles(profile: Profile, size: int) -> bool:
    """Whether a network gives this many values for each action, which makes it an axis of its own."""
    networks = [[layer.weights for layer in net.layers if layer.weights] for net in profile.detail.networks.values()]
    widths = [weights[-1][0] for weights in networks if len(weights) > 1]
    return size >= _FEWEST_QUANTILES and any(width > size and width % size == 0 for width in widths)


def _waste(profile: Profile, sites: set[Statement], squares: set[events.Shape]) -> dict[Slice, float]:
    """The lines that touch the square, outside the networks, and their part of the backward pass."""
    later = profile.operators_in(flow.downstream(sites))
    on_square = [row for row in later if squares.intersection((*row.shapes, row.output))]
    lines = {line for row in on_square if (line := profile.site_of(row))}
    forward = evidence.outside_networks(profile, lines)
    won = 0.2 if max(map(math.prod, squares)) < _SMALL_SQUARE else 1.0
    return wasted(forward, 0.995 * won) | wasted(
        profile.slices_of("backward"), won * profile.backward_share_of(on_square)
    )
