"""Changes of shape. Adding or dropping an axis of size 1 needs no code at all."""

import math

from hotloop.rewrites.vectoriser import arithmetic, text
from hotloop.rewrites.vectoriser.builder import Builder
from hotloop.rewrites.vectoriser.operations.table import Call, axis_of, constant, in_shape, operation, subject_of
from hotloop.rewrites.vectoriser.values import Group, Item, Same, core_of


@operation("unsqueeze expand_dims")
def _unsqueeze(b: Builder, call: Call) -> Item:
    batch = subject_of(b, call)
    shape = batch.form.shape
    axis = axis_of(b, call.get(1, "dim", "axis"), len(shape) + 1) or 0
    return in_shape(batch, (*shape[:axis], 1, *shape[axis:]))


@operation("atleast_1d atleast_2d")
def _at_least(b: Builder, call: Call) -> Item:
    call.takes_only(b, 1)
    batch = subject_of(b, call)
    return in_shape(batch, (1,) * (int(call.name[-2]) - len(batch.form.shape)) + batch.form.shape)


@operation("squeeze")
def _squeeze(b: Builder, call: Call) -> Item:
    batch = subject_of(b, call)
    shape = batch.form.shape
    axis = axis_of(b, call.get(1, "dim", "axis"), max(1, len(shape)))
    return in_shape(batch, tuple(size for at, size in enumerate(shape) if size != 1 or axis not in (None, at)))


@operation("reshape view flatten ravel")
def _reshape(b: Builder, call: Call) -> Item:
    batch = subject_of(b, call)
    total = math.prod(batch.form.shape)
    if call.name in ("flatten", "ravel"):
        call.takes_only(b, 1)
        given: list[Item] = [Same("-1", constant=-1.0)]
    else:
        call.takes_only(b, len(call.arguments), "shape", "newshape")
        given = [*call.arguments[1:], *call.keywords.values()]
        given = list(given[0].items) if len(given) == 1 and isinstance(given[0], Group) else given
    sizes, codes = [], []
    for item in given:
        number = constant(item)
        if number is None or not isinstance(item, Same):
            raise b.decline("the new shape is not known")
        numbers = number if isinstance(number, tuple) else (number,)
        sizes += [int(size) for size in numbers if isinstance(size, float)]
        codes.append(f"*{text.atom(item.code)}" if isinstance(number, tuple) else item.code)
    shape = tuple(total // -math.prod(sizes) if size == -1 else size for size in sizes)
    if math.prod(shape) != total:
        raise b.decline("the new shape does not fit the row")
    if core_of(shape) == batch.form.core:
        return in_shape(batch, shape)
    drop = int(codes[0] == "1")
    code = b.arranged(batch, batch.held)
    return b.view(
        arithmetic.reshaped(b, code, batch.library, [b.rows.count, *codes[drop:]]), batch, shape, shape[drop:]
    )


@operation("permute transpose")
def _permute(b: Builder, call: Call) -> Item:
    call.takes_only(b, len(call.arguments), "axes", "perm", "dims")
    batch = subject_of(b, call)
    shape = batch.form.shape
    given = [constant(item) for item in (*call.arguments[1:], *call.keywords.values())]
    numbers = given[0] if len(given) == 1 and isinstance(given[0], tuple) else given
    order = [int(number) % len(shape) for number in numbers if isinstance(number, float)]
    if (call.library, call.name, len(order)) == ("torch", "transpose", 2):
        order = [{order[0]: order[1], order[1]: order[0]}.get(axis, axis) for axis in range(len(shape))]
    if sorted(order) != list(range(len(shape))) or batch.library == "tensorflow":
        raise b.decline("the order of the axes is not known")
    after, drop = tuple(shape[axis] for axis in order), int(shape[0] == 1 and order[0] == 0)
    axes = ["0", *(str(axis + 1 - drop) for axis in order[drop:])]
    code = text.method(b.arranged(batch, shape[drop:]), "permute" if batch.library == "torch" else "transpose", *axes)
    return b.view(code, batch, after, after[drop:])
