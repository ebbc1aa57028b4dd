"""Element-by-element operations, which broadcast across a batch exactly as they did within one row."""

import ast
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from hotloop.recording.events import Shape
from hotloop.rewrites.vectoriser import text
from hotloop.rewrites.vectoriser.builder import Builder
from hotloop.rewrites.vectoriser.values import NUMBER, Batch, Each, Form, Item, Library, Same, is_float, varies

_RANKED: tuple[Library, ...] = ("python", "numpy", "tensorflow", "torch")
_FOLDED: dict[type[ast.AST], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.FloorDiv: operator.floordiv,
}  # fmt: skip


def combine(
    b: Builder, operands: Sequence[Item], write: Callable[[list[str], Library], str], library: Library = "python",
    dtype: str = "", masks: int = 0,
) -> Batch:  # fmt: skip
    """Apply an element-wise operation. `dtype` is the result's, and the first `masks` operands are conditions."""
    forms = [b.form(operand) for operand in operands]
    own = max([library, *(form.library for form in forms[masks:])], key=_RANKED.index)
    held_in = [operand.library for operand in operands if isinstance(operand, Batch)]
    library = (
        own
        if own != "python" and all(held == own or own != "numpy" for held in held_in)
        else max(["numpy", own, *held_in], key=_RANKED.index)
    )
    if own == "numpy" and any(form.library == "numpy" and form.shape for form in forms):
        library = "numpy"
    shape = _broadcast(b, [form.shape for form in forms])
    common = _common_dtype(forms[masks:], library)
    device = next((form.device for form in forms if form.device), "")

    batches: dict[int, Batch] = {}
    for index, (operand, form) in enumerate(zip(operands, forms, strict=True)):
        if varies(operand):
            yields = index >= masks and _yields(form, common, forms, library)
            batches[index] = b.batch(operand, library, common * yields, device)
    held, wanted = _layout(forms, batches, shape)
    codes = [
        b.arranged(batches[index], wanted[index]) if index in batches else _same(b, operand, library, common)
        for index, operand in enumerate(operands)
    ]
    graph = any(form.graph for form in forms) and not b.no_grad and dtype != "bool"
    return Batch(write(codes, library), Form(own, shape, dtype or common, graph, device), held, library, b.rows)


def _same(b: Builder, operand: Item, library: Library, dtype: str) -> str:
    same = b.each(operand)
    form = b.form(operand)
    if library == "torch" and form.library != "torch" and form.shape:
        return text.call(f"{b.module('torch')}.as_tensor", same.code, f"dtype={b.dtype('torch', dtype)}")
    return same.code


def _broadcast(b: Builder, shapes: list[Shape]) -> Shape:
    columns = [set(sizes) - {1} for sizes in zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1)]
    if any(len(sizes) > 1 for sizes in columns):
        raise b.decline(f"the shapes {' and '.join(str(list(shape)) for shape in shapes)} do not broadcast")
    return tuple(max(sizes, default=1) for sizes in reversed(columns))


def _common_dtype(forms: list[Form], library: Library) -> str:
    """As the libraries do it: arrays outrank single values, which outrank Python's numbers."""
    arrays = [form for form in forms if form.library != "python" and (form.library == library or form.shape)]
    for candidates in ([form for form in arrays if form.shape], arrays, forms):
        if floats := [form.dtype for form in candidates if is_float(form.dtype)]:
            return max(floats)
    dtypes = {form.dtype for form in forms}
    return dtypes.pop() if len(dtypes) == 1 else ""


def _yields(form: Form, common: str, forms: list[Form], library: Library) -> bool:
    """Whether the batch must be cast to get the type that its rows would have taken by themselves."""
    if not is_float(common) or form.dtype == common:
        return False
    return (
        form.library != library
        or library == "tensorflow"
        or ((is_float(form.dtype) or not form.dtype) and not form.shape)
    )


def _layout(forms: list[Form], batches: dict[int, Batch], shape: Shape) -> tuple[Shape, dict[int, Shape]]:
    """The axes to hold the result in, and those that each batched operand needs for that."""
    fixed = [form.shape for index, form in enumerate(forms) if index not in batches and form.shape]
    layouts = {(forms[index].shape, batch.held) for index, batch in batches.items()}
    if not fixed and len(layouts) == 1:
        held = layouts.pop()[1]
        return held, dict.fromkeys(batches, held)
    if fixed:  # those line up from the right, so only a leading axis can go
        axes = list(range(int(shape[0] == 1), len(shape)))
    else:
        axes = [axis for axis, size in enumerate(shape) if size != 1]
    padded = {index: (1,) * (len(shape) - len(forms[index].shape)) + forms[index].shape for index in batches}
    wanted = {index: tuple(sizes[axis] for axis in axes) for index, sizes in padded.items()}
    return tuple(shape[axis] for axis in axes), wanted


def is_plain(*items: Item) -> bool:
    """Whether Python can do the work row by row as fast as a library could stack the rows."""
    if not any(map(varies, items)):
        return all(isinstance(item, Same) for item in items)
    return all(
        isinstance(item, Same | Each)
        and (
            item.form is None or item.form.library == "python" or (item.form.library == "numpy" and not item.form.shape)
        )
        for item in items
    )


def plain(code: str, form: Form | None) -> Same | Each:
    return Each(code, form) if text.ROW in code else Same(code, form)


def binary(b: Builder, left: Item, sign: ast.operator, right: Item) -> Item:
    if isinstance(sign, ast.Div | ast.FloorDiv | ast.Mod) and varies(right):
        b.may_fail()
    if is_plain(left, right):
        return _plain_binary(b, b.each(left), sign, b.each(right))
    if isinstance(sign, ast.MatMult):
        return dot(b, left, right)
    if isinstance(sign, ast.Pow) and not (isinstance(right, Same) and right.code.isdigit()):
        b.may_fail()
    if not isinstance(sign, ast.BitAnd | ast.BitOr | ast.BitXor):
        left, right = _countable(b, left, right), _countable(b, right, left)
    result = combine(b, [left, right], lambda codes, _: text.binary(codes[0], sign, codes[1]))
    is_fraction = isinstance(sign, ast.Div) or any(
        isinstance(side, Same) and _is_fraction(side) for side in (left, right)
    )
    if (
        is_fraction
        and not is_float(result.form.dtype)
        and all(b.form(side).dtype or isinstance(side, Same) for side in (left, right))
    ):
        return replace(result, form=replace(result.form, dtype="float64" if result.library == "numpy" else "float32"))
    return result


def _is_fraction(same: Same) -> bool:
    return bool(same.seen and same.seen.name == "float") or ("." in same.code and same.code[0].isdigit())


def _countable(b: Builder, item: Item, partner: Item) -> Item:
    """Python adds and subtracts its booleans, and arrays of them do not."""
    if isinstance(item, Batch) and item.form.library == "python" and item.form.dtype == "bool":
        own = partner.form.dtype if isinstance(partner, Batch) and partner.library == item.library else ""
        return b.batch(item, dtype=own if is_float(own) else "int64")
    return item


def _plain_binary(b: Builder, left: Same | Each, sign: ast.operator, right: Same | Each) -> Item:
    code = text.binary(left.code, sign, right.code)
    form = None
    if left.form and right.form and not any(f.library == "python" and f.shape for f in (left.form, right.form)):
        form = max(left.form, right.form, key=lambda form: _RANKED.index(form.library))
        form = replace(form, shape=_broadcast(b, [left.form.shape, right.form.shape]))
        form = NUMBER if form.library == "numpy" and not form.shape and not is_float(form.dtype) else form
    if isinstance(left, Same) and isinstance(right, Same):
        known = (
            type(sign) in _FOLDED and type(left.constant) is type(right.constant) and left.constant and right.constant
        )
        foldable = known and (isinstance(left.constant, float) or isinstance(sign, ast.Add))
        return Same(code, form, constant=_FOLDED[type(sign)](left.constant, right.constant) if foldable else None)
    for index, shift in ((left, right), (right, left)):
        if isinstance(sign, ast.Add) and isinstance(index, Each) and index.offset and shift.code.isdigit():
            return Each(code, form, offset=text.plus(index.offset, shift.code))
    return Each(code, form)


def dot(b: Builder, left: Item, right: Item) -> Batch:
    if len(b.form(left).shape) != 1 or b.form(left).shape != b.form(right).shape:
        raise b.decline("this matrix product has no batched form here")
    product = combine(b, [left, right], lambda codes, _: text.binary(codes[0], ast.Mult(), codes[1]))
    return reduced(b, product, "sum", None)


def compare(b: Builder, left: Item, sign: ast.cmpop, right: Item) -> Item:
    by_identity = isinstance(sign, ast.Is | ast.IsNot | ast.In | ast.NotIn) or any(
        isinstance(side, Same) and side.code == "None" for side in (left, right)
    )
    if by_identity or is_plain(left, right):
        sides = [b.each(left), b.each(right)]
        is_flag = by_identity or all(side.form and not side.form.shape for side in sides)
        return plain(text.binary(sides[0].code, sign, sides[1].code), NUMBER if is_flag else None)
    return combine(b, [left, right], lambda codes, _: text.binary(codes[0], sign, codes[1]), dtype="bool")


def truth(b: Builder, item: Item, library: Library | None = None, device: str = "") -> Batch:
    """A condition as one boolean for each row."""
    if isinstance(item, Each) and not (item.form and item.form.library in ("torch", "tensorflow")):
        flag = item.code if item.form == NUMBER else text.call("bool", item.code)
        item = Each(flag, NUMBER)
    batch = b.batch(item, library, "bool", device)
    return b.result(b.arranged(batch, ()), replace(batch, form=replace(batch.form, library="python")), (), ())


def inverted(b: Builder, item: Item) -> Item:
    if isinstance(item, Same | Each):
        return plain(text.unary(ast.Not(), item.code), NUMBER)
    mask = truth(b, item)
    return b.result(mask.code[1:] if _is_inversion(mask.code) else text.unary(ast.Invert(), mask.code), mask)


def _is_inversion(code: str) -> bool:
    node = text.parse(code)
    return code[0] == "~" and isinstance(node, ast.UnaryOp)


def chosen(b: Builder, mask: Item, if_true: Item, if_false: Item, library: Library = "python") -> Batch:
    def write(codes: list[str], library: Library) -> str:
        return text.call(f"{b.module(library)}.where", *codes)

    return combine(b, [mask, if_true, if_false], write, library, masks=1)


def reduced(b: Builder, batch: Batch, name: str, axis: int | None, keep: bool = False, options: str = "") -> Batch:
    """A reduction over one of a row's axes, or over all of them."""
    shape, core = batch.form.shape, batch.form.core
    axes = range(len(shape)) if axis is None else [axis]
    after = tuple(1 if at in axes else size for at, size in enumerate(shape) if keep or at not in axes)
    dtype = "int64" if name.startswith("arg") else "bool" if name in ("any", "all") else batch.form.dtype
    dtype = "int64" if (name, dtype) == ("sum", "bool") else dtype
    if all(shape[at] == 1 for at in axes) and name in ("max", "min", "sum", "mean") and dtype == batch.form.dtype:
        return replace(batch, form=replace(batch.form, shape=after), shadows=batch.shadows or batch.memory)
    if axis is None:
        code, place, held = b.arranged(batch, core or (1,)), 1, ()
        code = flattened(b, code, batch.library) if len(core) > 1 else code
    else:
        layout = tuple(size for at, size in enumerate(shape) if size != 1 or at == axis)
        code, place = b.arranged(batch, layout), 1 + sum(size != 1 for size in shape[:axis])
        held = layout[: place - 1] + layout[place:]  # type: ignore[assignment]
    if batch.library == "torch":
        code = text.method(
            code, {"max": "amax", "min": "amin", "max_": "max", "min_": "min"}.get(name, name), f"dim={place}", options
        )
    elif batch.library == "numpy":
        code = text.method(code, name, f"axis={place}", options)
    else:
        function = name if name.startswith("arg") else f"math.reduce_{name}" if name == "std" else f"reduce_{name}"
        code = text.call(f"{b.module('tensorflow')}.{function}", code, f"axis={place}")
    result = b.result(code, batch, after, held)
    return replace(result, form=replace(result.form, dtype=dtype, graph=result.form.graph and is_float(dtype)))


def flattened(b: Builder, code: str, library: Library) -> str:
    if library == "torch":
        return text.method(code, "flatten", "1")
    return reshaped(b, code, library, [b.rows.count, "-1"])


def reshaped(b: Builder, code: str, library: Library, sizes: list[str]) -> str:
    if library == "tensorflow":
        return text.call(f"{b.module('tensorflow')}.reshape", code, f"[{', '.join(sizes)}]")
    return text.method(code, "reshape", *sizes)


def over_rows(b: Builder, batch: Batch, name: str) -> str:
    """The sum or the mean of the rows, in the shape of one row."""
    if name == "mean" and batch.mean:
        return batch.mean
    shape = batch.form.shape
    keeps = shape[:1] == (1,) and batch.held == shape[1:]
    code = b.arranged(batch, shape[keeps:])
    axis, keep = ("dim=0", "keepdim=True") if batch.library == "torch" else ("axis=0", "keepdims=True")
    options = [axis * bool(shape), keep * keeps]
    if batch.library == "tensorflow":
        code = text.call(f"{b.module('tensorflow')}.reduce_{name}", code, *options)
        return text.call("float", code) if batch.form.library == "python" else code
    code = text.method(code, name, *options)
    return text.method(code, "item") if batch.form.library == "python" else code
