"""Work out what an expression becomes for all the rows together."""

from __future__ import annotations

import ast
import builtins
from dataclasses import replace
from typing import TYPE_CHECKING

from hotloop.recording.events import Value
from hotloop.rewrites.vectoriser import arithmetic, branches, calls, indexing, iteration, operations, text
from hotloop.rewrites.vectoriser.indexing import Index, Span
from hotloop.rewrites.vectoriser.script import locals_of
from hotloop.rewrites.vectoriser.text import ROW
from hotloop.rewrites.vectoriser.values import (
    NUMBER,
    Batch,
    Distribution,
    Each,
    Group,
    Item,
    Lost,
    Same,
    constant_of,
    form_of,
    varies,
)
from hotloop.source import syntax

if TYPE_CHECKING:
    from hotloop.rewrites.vectoriser.translator import Translator

_LAYOUT = ("shape", "device", "dtype", "ndim")


def evaluate(t: Translator, node: ast.expr) -> Item:
    b = t.b
    match node:
        case ast.Constant(value=bool() | int() | float() as number):
            return Same(t.script.source(node), NUMBER, constant=float(number))
        case ast.Constant():
            return Same(t.script.source(node))
        case ast.Name() | ast.Attribute() | ast.Subscript():
            return _unchanged(t, node, _part(t, node))
        case ast.Tuple() | ast.List():
            return Group(tuple(map(t.value, node.elts)), is_list=isinstance(node, ast.List))
        case ast.BinOp():
            left, right = (_as_one(t, t.value(side)) for side in (node.left, node.right))
            return arithmetic.binary(b, left, node.op, right)
        case ast.UnaryOp(op=ast.Not()):
            return arithmetic.inverted(b, condition(t, node.operand))
        case ast.UnaryOp():
            return _unary(t, node.op, t.value(node.operand))
        case ast.Compare(ops=[sign], comparators=[other]):
            return arithmetic.compare(b, _as_one(t, t.value(node.left)), sign, _as_one(t, t.value(other)))
        case ast.BoolOp():
            return _logic(t, node, only_truth=False)
        case ast.IfExp():
            return branches.either(t, node)
        case ast.Call():
            return calls.evaluate(t, node)
    raise b.decline(f"`{ast.unparse(node)[:60]}` has no batched form")


def condition(t: Translator, node: ast.expr) -> Item:
    """An expression of which only the truth matters."""
    item = _logic(t, node, only_truth=True) if isinstance(node, ast.BoolOp) else t.value(node)
    if isinstance(item, Group | Distribution):
        raise t.b.decline("this condition is not a single value")
    return item


def _as_one(t: Translator, item: Item) -> Item:
    """A written-out tuple as an operand, such as `(1,)` in `(1,) + state.shape`."""
    if isinstance(item, Group) and not varies(item):
        return Same(t.b.each(item).code, constant=operations.constant(item))
    return t.b.each(item) if isinstance(item, Group) else item


def _unary(t: Translator, sign: ast.unaryop, operand: Item) -> Item:
    if isinstance(operand, Same):
        negative = -operand.constant if isinstance(sign, ast.USub) and isinstance(operand.constant, float) else None
        return Same(text.unary(sign, operand.code), operand.form, constant=negative)
    if isinstance(operand, Each) and arithmetic.is_plain(operand):
        return Each(text.unary(sign, operand.code), operand.form)
    batch = t.b.batch(operand)
    return t.b.result(text.unary(sign, t.b.arranged(batch, batch.held)), batch)


def _logic(t: Translator, node: ast.BoolOp, only_truth: bool) -> Item:
    b = t.b
    evaluate = (lambda part: condition(t, part)) if only_truth else t.value
    result = evaluate(node.values[0])
    for part in node.values[1:]:
        with b.trusting():
            other = evaluate(part)
            if isinstance(result, Same | Each) and isinstance(other, Same | Each):
                form = result.form if result.form == other.form else None
                result = arithmetic.plain(text.binary(result.code, node.op, other.code), form)
                continue
            if not only_truth and any(
                isinstance(side, Batch) and side.form.dtype != "bool" for side in (result, other)
            ):
                raise b.decline("`and` or `or` chooses between values here")
            known = next(side for side in (result, other) if isinstance(side, Batch))
            masks = [arithmetic.truth(b, side, known.library, known.form.device) for side in (result, other)]
        sign = ast.BitAnd() if isinstance(node.op, ast.And) else ast.BitOr()
        result = b.result(text.binary(masks[0].code, sign, masks[1].code), masks[0])
    return result


def _unchanged(t: Translator, node: ast.expr, item: Item) -> Item:
    """Refuse something that an earlier pass may have changed."""
    if isinstance(item, Same):
        is_data = text.is_path(item.code) and item.form is not None
        if is_data and syntax.last_name(item.code) in t.loop.changed_by_calls:
            raise t.b.decline(f"`{item.code}` is changed by a function that the loop calls")
        for path in t.changed:
            is_part = item.code.startswith((f"{path}[", f"{path}.")) and not item.code.endswith(_LAYOUT)
            if item.code == path or is_part:
                raise t.b.decline(f"`{path}` carries over from one row to the next")
    return item


def _part(t: Translator, node: ast.expr) -> Item:
    """A name, or a part of something, even if the loop changes it."""
    if isinstance(node, ast.Name):
        return _name(t, node)
    if isinstance(node, ast.Attribute):
        return _attribute(t, node, _part(t, node.value))
    if isinstance(node, ast.Subscript):
        base, indices = place(t, node)
        return indexing.load(t.b, base, indices) if isinstance(base, Batch) and indices else base
    return t.value(node)


def _name(t: Translator, node: ast.Name) -> Item:
    frame, name = t.frame, node.id
    item = frame.variables.get(name)
    if isinstance(item, Lost):
        raise t.b.decline(item.why)
    seen = t.script.seen(node.lineno, name) if hasattr(node, "lineno") else None
    if isinstance(item, Each) and seen and seen.name != "builtins.NoneType" and item.offset is None:
        return _as_seen(t, item, seen)
    if isinstance(item, Batch) and (form := form_of(seen)) and form.core != item.form.core and name not in frame.merged:
        raise t.b.decline(f"`{name}` was seen with shape {list(form.shape)}, not {list(item.form.shape)} as expected")
    if item is not None:
        return item
    if name in frame.assigned:
        raise t.b.decline(f"`{name}` carries over from one row to the next")
    if frame is not t.outermost:
        return _outer_name(t, node)
    return _same(t, node, name)


def _as_seen(t: Translator, each: Each, seen: Value) -> Each:
    """The first row, which told us about this value, may have been one that ends an episode and holds less."""
    form = form_of(seen)
    if t.loop.comprehension and each.seen is not None and each.seen.name != "builtins.NoneType":
        return each  # the line also saw the variables around the comprehension, which may have the same names
    is_container = each.seen is not None and each.seen.type in ("list", "tuple")
    is_better = each.form is None or is_container or (form is not None and form.core and not each.form.core)
    return replace(each, form=form, seen=seen) if is_better else each


def _outer_name(t: Translator, node: ast.Name) -> Item:
    """A global that a helper reads, as the loop's own scope would have to spell it."""
    here, there, name = t.loop.script, t.script, node.id
    is_alike = here.file == there.file or (name in there.imports and here.imports.get(name) == there.imports[name])
    if (is_alike or hasattr(builtins, name)) and name not in locals_of(t.loop.statement.scope) | t.loop.variables:
        return _same(t, node, name)
    if there.imports.get(name) in ("numpy", "torch", "tensorflow", "torch.nn.functional"):
        return Same(t.b.module(there.imports[name]))
    raise t.b.decline(f"`{name}` is out of the loop's reach")


def _same(t: Translator, node: ast.expr, code: str, inherited: Value | None = None) -> Same:
    path = syntax.path_of(node)
    seen = (t.script.seen_anywhere(node.lineno, path) if path else None) or inherited
    never_ran = seen is None and path and not t.script.full_name(node) and not t.ran(node)
    return Same(code, NUMBER if never_ran else form_of(seen), seen, constant_of(seen))


def _attribute(t: Translator, node: ast.Attribute, base: Item) -> Item:
    b, name = t.b, node.attr
    if isinstance(base, Group) and name in base.fields:
        return base.items[base.fields.index(name)]
    if isinstance(base, Group | Distribution):
        raise b.decline(f"`.{name}` has no batched form")
    code = f"{text.atom(base.code)}.{name}"
    if name == "shape" and base.form:
        shape = base.form.shape
        return Same(code if isinstance(base, Same) else str(shape), constant=tuple(map(float, shape)))
    if name == "ndim" and base.form and not isinstance(base, Same):
        return Same(str(len(base.form.shape)), NUMBER, constant=float(len(base.form.shape)))
    if isinstance(base, Same):
        if name in ("data", "T") and base.form:
            return Same(code, replace(base.form, graph=False) if name == "data" else None)
        return _same(t, node, code)
    if base.form and base.form.library == "torch" and name == "data":
        return operations.OPERATIONS["detach"](b, operations.Call("detach", "torch", "", [base], {}))
    if isinstance(base, Batch):
        if name in ("device", "dtype"):
            return Same(f"{b.named(base).code}.{name}")
        raise b.decline(f"`.{name}` has no batched form")
    path = syntax.path_of(node)
    seen = t.script.seen_anywhere(node.lineno, path) if path else None
    if base.seen and name in base.seen.fields[: len(base.seen.items)] and form_of(seen) is None:
        seen = base.seen.items[base.seen.fields.index(name)]
    return Each(code, form_of(seen), seen)


def place(t: Translator, node: ast.Subscript) -> tuple[Item, list[Index]]:
    """What is indexed, and the indices that are left to apply to its rows. `q[0][a]` counts as `q[0, a]`."""
    base, indices = place(t, node.value) if isinstance(node.value, ast.Subscript) else (_part(t, node.value), [])
    if any(isinstance(index, Span) or _is_new_axis(index) or t.b.form(index).shape for index in indices):
        base, indices = indexing.load(t.b, t.b.batch(base), indices), []
    parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    if isinstance(base, Same) and base.form and base.form.library != "python" and (rows := _rows(t, base, parts[0])):
        keeps_axis = [Span(":", slice(None))] if rows.form.shape != base.form.shape[1:] else []
        rest = [_index(t, part) for part in parts[1:]]
        return rows, [*keeps_axis, *rest] if rest else []
    given = [_index(t, part) for part in parts]
    is_array = isinstance(base, Each) and base.form and base.form.library != "python"
    if isinstance(base, Batch) or (is_array and not all(isinstance(i, Same | Span) and _is_text(i) for i in given)):
        return t.b.batch(base), [*indices, *given]
    return _element(t, node, base, given), []


def _is_new_axis(index: Index) -> bool:
    return isinstance(index, Same) and index.form is None


def _is_text(index: Index) -> bool:
    return isinstance(index, Same) and index.code[0] in "\"'"


def _rows(t: Translator, array: Same, first: ast.expr) -> Batch | None:
    """`array[i]` or `array[i:i + 1]`, if the first index differs from row to row."""
    is_slice = isinstance(first, ast.Slice)
    start = first.lower if isinstance(first, ast.Slice) else first
    index = t.value(start) if start else None
    if index is None or not varies(index):
        return None
    if isinstance(first, ast.Slice) and (
        first.step or not first.upper or not start or ast.unparse(first.upper) != f"{ast.unparse(start)} + 1"
    ):
        raise t.b.decline("this slice differs from row to row")
    is_own_row = isinstance(index, Each) and index.offset == "0"
    if array.code in t.changed and not (is_own_row and array.code in t.filled):
        raise t.b.decline(f"`{array.code}` carries over from one row to the next")
    rows = indexing.rows_of(t.b, array, index, iteration.fits(t, array))
    return replace(rows, form=replace(rows.form, shape=(1,) * is_slice + rows.form.shape))


def _index(t: Translator, node: ast.expr) -> Index:
    if not isinstance(node, ast.Slice):
        return t.value(node)
    bounds = [t.value(part) if part else Same("") for part in (node.lower, node.upper, node.step)]
    numbers = [operations.constant(bound) for bound in bounds]
    codes = [t.b.each(bound).code for bound in bounds]
    is_known = all(number is not None for code, number in zip(codes, numbers, strict=True) if code)
    limits = (int(number) if isinstance(number, float) else None for number in numbers)
    return Span(":".join(codes[: 3 if codes[2] else 2]), slice(*limits) if is_known else None)


def _element(t: Translator, node: ast.Subscript, base: Item, given: list[Index]) -> Item:
    """An item of a tuple, a list or a dictionary, or a part of an array that is the same for every row."""
    b, first = t.b, given[0]
    number = None if isinstance(first, Span) or len(given) > 1 else operations.constant(first)
    at = int(number) if isinstance(number, float) else None
    if isinstance(base, Group) and at is not None:
        return base.items[at]
    owner, bounds = b.each(base), first.bounds if isinstance(first, Span) else None
    code = f"{text.atom(owner.code)}[{', '.join(i.code if isinstance(i, Span) else b.each(i).code for i in given)}]"
    if isinstance(owner, Same) and isinstance(owner.constant, tuple) and (at is not None or bounds):
        part = owner.constant[bounds] if bounds else owner.constant[at or 0]
        code = str(int(part)) if isinstance(part, float) and owner.code.startswith("(") else code
        return Same(code, NUMBER if isinstance(part, float) else None, constant=part)
    seen = None
    if owner.seen and owner.seen.items and not isinstance(first, Span):
        is_field = (
            owner.seen.type == "tuple" and at is not None and -len(owner.seen.items) <= at < len(owner.seen.items)
        )
        seen = owner.seen.items[at or 0] if is_field or at is None or form_of(owner.seen) else None
    form = form_of(seen)
    if owner.form and owner.form.library != "python" and all(isinstance(i, Same) and i.form == NUMBER for i in given):
        form = replace(owner.form, shape=owner.form.shape[len(given) :])
    if ROW not in code:
        same = _same(t, node, code, seen)
        return replace(same, form=same.form or form)
    if isinstance(owner, Same):
        _unchanged(t, node, owner)
        if (
            isinstance(first, Each)
            and first.offset == "0"
            and iteration.fits(t, owner)
            and owner.seen
            and owner.seen.type != "dict"
        ):
            b.columns.setdefault(owner.code, _singular(owner.code, seen))
        elif not isinstance(first, Each) or first.offset is None:
            b.may_fail()
    if path := syntax.path_of(node):
        seen = t.script.seen_anywhere(node.lineno, path)
        form = form_of(seen)
    return Each(code, form, seen)


def _singular(code: str, item: Value | None) -> str:
    name = syntax.last_name(code) if text.is_path(code) else ""
    if len(name) > 3 and name.endswith("s") and not name.endswith("ss") and not hasattr(builtins, name[:-1]):
        return name[:-1]
    return (
        "item" if item is None else "flag" if "bool" in item.name else "transition" if item.type == "tuple" else "item"
    )
