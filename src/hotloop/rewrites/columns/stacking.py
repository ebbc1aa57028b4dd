"""Find the columns of a batch that the script only stacks, and rewrite that stacking for an array that is ready."""

import ast
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from hotloop.recording.events import Value
from hotloop.rewrites import lookup
from hotloop.rewrites.columns.batches import Column
from hotloop.rewrites.tools import header
from hotloop.rewrites.tools.draft import Draft
from hotloop.rewrites.tools.source_text import end_of, start_of
from hotloop.source import origins, syntax, uses
from hotloop.source.program import Place, Program
from hotloop.source.uses import Use

_TAKES_ARRAY_ALIKE = {"numpy.array", "numpy.asarray", "numpy.float32"}
_TAKES_ARRAY_WITH_DTYPE = {"torch.tensor", "torch.as_tensor"}
_TYPED_TENSORS = {"torch.Tensor", "torch.FloatTensor"}
_INTEGER_DTYPES = ("int", "int64")


class Stacking(NamedTuple):
    """How a call that stacks a column is rewritten once the column is a ready array."""

    suffix: str | None = None  # the call gives way to its argument with this after it; None leaves the call as it is
    is_mapped: bool = False  # the call is `map(np.stack, columns)`, whose function becomes `np.asarray`


def rewrite_stacking(draft: Draft, columns: list[Column], fields: list[Value]) -> list[int]:
    """Rewrite the calls that stack columns, and return the fields that can therefore be stored as arrays.

    Any other field is kept as the stored objects themselves, which suits every use that the tuples did.
    """
    found: dict[Place, dict[int, Stacking | None]] = defaultdict(dict)
    plain = {column.field for column in columns if column.stays_plain}
    for column in columns:
        for use in [] if column.stays_plain else _uses_of(draft.program, column):
            stacking = _stacking_at(draft.program, use, fields[column.field])
            found[Place(use.statement, use.node)][column.field] = stacking
            if stacking is None and not _suits_a_tuple(use):
                raise lookup.declined(use.statement, "this may need a list, where it would get a tuple")

    # One call may serve several fields, as in `map(np.stack, columns)`. All of them become arrays, or none.
    count = -1
    while count != len(plain):
        count = len(plain)
        for by_field in found.values():
            ways = set(by_field.values())
            if None in ways or (ways != {Stacking()} and (len(ways) > 1 or not plain.isdisjoint(by_field))):
                plain.update(by_field)
    for place, by_field in found.items():
        if plain.isdisjoint(by_field) and (stacking := next(iter(by_field.values()))):
            _rewrite(draft, Use(*place), stacking)
    return sorted({field for by_field in found.values() for field in by_field} - plain)


def _uses_of(program: Program, column: Column) -> list[Use]:
    def first(use: Use) -> Iterable[Use] | None:
        is_filled = use.attribute == "append" and use.statement.loops and not use.nesting
        return [] if is_filled and _is_replaced_loop(column, use) else None

    return uses.follow(program, [column.start], first=first).uses


def _is_replaced_loop(column: Column, use: Use) -> bool:
    """Return whether this append is in the first loop after the column's empty list, which the rewrite replaces."""
    start = column.start.statement
    loops = [other for other in lookup.siblings(start) if other.is_loop and other.index > start.index]
    return isinstance(column.start.node, ast.List) and use.statement.parent in loops[:1]


def _suits_a_tuple(use: Use) -> bool:
    parent = use.parent
    if isinstance(parent, ast.Subscript):  # as an index, a list picks rows, and a tuple has an entry for each axis
        return parent.value is use.node and isinstance(parent.ctx, ast.Load)
    return not use.attribute and not isinstance(parent, ast.BinOp | ast.AugAssign)


def _stacking_at(program: Program, use: Use, field: Value) -> Stacking | None:
    """Return how to rewrite this use for a ready array, or None if it needs the stored objects."""
    call = use.passed_to
    if call is None or field.graph or isinstance(use.parent, ast.Starred | ast.keyword):
        return None
    if use.nesting:
        is_mapped = syntax.is_call(call, "map") and len(call.args) == 2 and len(use.nesting) == 1
        function = use.statement.imported_name(call.args[0]) if is_mapped and is_numpy(field) else ""
        if function == "numpy.stack":
            return Stacking(is_mapped=True)
        return Stacking() if function in _TAKES_ARRAY_ALIKE else None
    name = use.statement.imported_name(call.func)
    if call.args[0] is not use.node:
        return None
    stacking = _for_tensors(name, call, field) if field.type == "tensor" else _for_arrays(name, call, field)
    may_be_other_list = len(origins.origins_of(program, Place(use.statement, use.node))) > 1
    return None if may_be_other_list and stacking != Stacking() else stacking


def is_numpy(field: Value) -> bool:
    return field.type in ("array", "number") or field.name in ("numpy.bool", "numpy.bool_")


def _for_arrays(name: str, call: ast.Call, field: Value) -> Stacking | None:
    if not is_numpy(field):
        return None
    shape, has_options = field.shape or (), len(call.args) > 1 or bool(call.keywords)
    if name in _TAKES_ARRAY_ALIKE | _TYPED_TENSORS or (name == "torch.LongTensor" and field.name in _INTEGER_DTYPES):
        return Stacking()
    if name in _TAKES_ARRAY_WITH_DTYPE:  # torch makes float32 of Python's floats, and NumPy makes float64
        return Stacking() if syntax.keyword(call, "dtype") or field.type == "array" or field.name == "bool" else None
    if has_options:
        return None
    if name == "numpy.stack" or (name == "numpy.vstack" and len(shape) == 1):
        return Stacking("")
    if name == "numpy.vstack" and not shape:
        return Stacking("[:, None]")
    return Stacking("[:, 0]") if name in ("numpy.vstack", "numpy.concatenate") and shape[:1] == (1,) else None


def _for_tensors(name: str, call: ast.Call, field: Value) -> Stacking | None:
    options = [ast.unparse(node) for node in (*call.args[1:], *call.keywords)]
    if field.name != "torch" or options not in ([], ["0"], ["dim=0"]):
        return None
    if name == "torch.stack":
        return Stacking("")
    return Stacking("[:, 0]") if name == "torch.cat" and (field.shape or ())[:1] == (1,) else None


def _rewrite(draft: Draft, use: Use, stacking: Stacking) -> None:
    statement, call = use.statement, use.passed_to
    assert call is not None
    if stacking.is_mapped:
        draft.replace(statement, call.args[0], header.imported(draft, statement, "numpy.asarray"))
    elif stacking.suffix is not None:
        draft.edit(statement, start_of(call), start_of(use.node), "")
        draft.edit(statement, end_of(use.node), end_of(call), stacking.suffix)
