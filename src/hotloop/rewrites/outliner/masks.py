"""Give a fixed shape to work on the rows that a mask picks, such as the values of the states that are not final.

`values[mask] = f(rows)` becomes `values = torch.where(mask, f(padded), values)`, where `padded` has zeros in place of
the rows that are left out. That gives the same values only if `f` treats each row on its own.
"""

import ast
from dataclasses import dataclass, field

from hotloop.rewrites.outliner.capturable import is_mask, is_ragged
from hotloop.rewrites.outliner.kinds import NUMBERS, Kinds, ValueKind, is_reference
from hotloop.rewrites.rewrite import Declined
from hotloop.rewrites.vectoriser.safety import axes, modes
from hotloop.rewrites.vectoriser.safety.origins import TracedNetwork
from hotloop.source import flow, syntax
from hotloop.source.program import Place, Statement

_ALONG_LAST_AXIS = {"max", "min", "amax", "amin", "argmax", "sum", "mean", "squeeze", "unsqueeze", "gather"}
_ELEMENTWISE = {"detach", "to", "float", "cpu"}


@dataclass
class MaskedStore:
    """The parts of `values[mask] = value`."""

    values: ast.Name
    mask: ast.expr
    value: ast.expr
    extra_axes: int  # how many more axes the values have than the mask
    ragged: list[ast.expr] = field(default_factory=list)  # tensors that hold only the picked rows
    picks: list[ast.Subscript] = field(default_factory=list)  # each `tensor[mask]`


def masked_store(kinds: Kinds, statement: Statement, own: set[str]) -> MaskedStore | None:
    """Recognise a store through a mask that can be given a fixed shape. `own` holds the captured code's variables."""
    match statement.node:
        case ast.Assign(targets=[ast.Subscript(value=ast.Name() as values, slice=mask)], value=value):
            flags = mask.operand if isinstance(mask, ast.UnaryOp) else mask
        case _:
            return None
    seen_values, seen_mask = kinds.seen(statement, values), kinds.seen(statement, flags)
    if not seen_values or not seen_mask or not is_reference(flags) or not is_mask(kinds, statement, mask):
        return None
    if seen_mask.type != "tensor" or len(seen_mask.shape or ()) != 1 or not seen_values.shape:
        return None
    if values.id not in own or not _is_unshared(statement, values.id):
        return None
    store = MaskedStore(values, mask, value, len(seen_values.shape) - 1)
    if isinstance(value, ast.Constant):
        return store
    # With a gradient, a left-out row that is not finite would still put a NaN into it.
    is_exact = not kinds.has_graph(statement, value) and seen_values.dtype == "float32"
    return (
        store if is_exact and _is_rowwise(kinds, statement, value, store) and not own & _paths(store.ragged) else None
    )


def _paths(nodes: list[ast.expr]) -> set[str]:
    return {syntax.path_of(node) or "" for node in nodes}


def _is_unshared(statement: Statement, name: str) -> bool:
    """Tell whether the variable holds a new tensor that nothing has read yet, so that rebinding it is like a store."""
    sources = [source for source in flow.definitions(statement, name) if source is not statement]
    if len(sources) != 1 or sources[0].index > statement.index:
        return False
    value = getattr(sources[0].node, "value", None)
    is_new = any(isinstance(part, ast.Call) and part.args for part in ast.walk(value or ast.Pass()))
    is_view = isinstance(value, ast.Call) and syntax.is_call(value, "view", "reshape", "squeeze", "unsqueeze", "to")
    made = syntax.receiver(value) if isinstance(value, ast.Call) and is_view else value
    between = statement.scope.statements[sources[0].index + 1 : statement.index]
    return (
        is_new
        and isinstance(made, ast.Call | ast.Subscript | ast.Attribute)
        and not is_reference(made)
        and not any(name in other.reads for other in between)
    )


def _is_rowwise(kinds: Kinds, statement: Statement, node: ast.expr, store: MaskedStore) -> bool:
    """Tell whether each row of the result comes from the same row of the picked inputs, and note those inputs."""

    def rowwise(part: ast.expr) -> bool:
        return _is_rowwise(kinds, statement, part, store)

    def is_number(part: ast.expr) -> bool:
        return kinds.of(statement, part) in NUMBERS

    match node:
        case ast.Subscript() if ast.dump(node.slice) == ast.dump(store.mask) and is_reference(node.value):
            store.picks.append(node)
            return True
        case ast.Name() if is_ragged(kinds, statement, node):
            store.ragged.append(node)
            return True
        case (
            ast.Subscript(value=ast.Call() as pair, slice=ast.Constant())
            | ast.Attribute(value=ast.Call() as pair, attr="values" | "indices")
        ):
            return syntax.is_call(pair, "max", "min") and rowwise(pair)
        case ast.BinOp(op=ast.Add() | ast.Sub() | ast.Mult()):
            sides = [side for side in (node.left, node.right) if not is_number(side)]
            return bool(sides) and all(map(rowwise, sides))
        case ast.Call() if is_reference(node.func) and kinds.of(statement, node.func) is ValueKind.NETWORK:
            return not node.keywords and _keeps_rows_apart(kinds, statement, node) and all(map(rowwise, node.args))
        case ast.Call(func=ast.Attribute(value=tensor, attr=method)) if method in _ELEMENTWISE:
            return rowwise(tensor)
        case ast.Call(func=ast.Attribute(value=tensor, attr=method)) if method in _ALONG_LAST_AXIS:
            axis = syntax.argument(node, 0, "dim")
            is_within_row = axis is not None and ast.unparse(axis) in ("1", "-1")
            return is_within_row and rowwise(tensor) and all(map(rowwise, node.args[1:]))
    return False


def _keeps_rows_apart(kinds: Kinds, statement: Statement, call: ast.Call) -> bool:
    seen = kinds.seen(statement, call.func)
    if seen is None:
        return False
    network = TracedNetwork(kinds.profile, Place(statement, call.func), seen)
    try:
        modes.require_independent_rows(network, call)
    except Declined:
        return False
    return next(axes.reasons_to_mix_rows(network, has_batch_axis=True), None) is None
