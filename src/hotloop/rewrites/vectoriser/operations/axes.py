"""Functions that work along one of a row's axes, which in a batch is one further on."""

from dataclasses import replace

from hotloop.rewrites.vectoriser import arithmetic, indexing, text
from hotloop.rewrites.vectoriser.builder import Builder
from hotloop.rewrites.vectoriser.operations.elementwise import extreme_of_two
from hotloop.rewrites.vectoriser.operations.table import (
    Call,
    axis_of,
    constant,
    in_shape,
    operation,
    retyped,
    subject_of,
)
from hotloop.rewrites.vectoriser.values import NUMBER, Batch, Form, Group, Item, Same, core_of, varies


@operation(
    "max amax min amin argmax argmin sum mean any all "
    "reduce_max reduce_min reduce_sum reduce_mean reduce_any reduce_all"
)
def _reduce(b: Builder, call: Call) -> Item:
    name = call.name.removeprefix("reduce_").replace("amax", "max").replace("amin", "min")
    second = call.get(1)
    of_two = call.library == "python" or (
        call.library == "torch" and second and (varies(second) or b.form(second) != NUMBER)
    )
    if name in ("max", "min") and second and of_two:
        return extreme_of_two(b, call)
    call.takes_only(
        b, 1 if call.library == "python" else 2 + (call.library == "torch"), "dim", "axis", "keepdim", "keepdims"
    )
    if call.library == "python" and arithmetic.is_plain(*call.arguments):
        raise b.decline(f"`{name}` takes one row at a time")
    batch = subject_of(b, call)
    if call.library == "python" and (not batch.form.shape or (name != "sum" and core_of(batch.form.shape[1:]))):
        raise b.decline(f"`{name}` compares whole arrays here")
    rank = len(batch.form.shape)
    axis = 0 if call.library == "python" else axis_of(b, call.get(1, "dim", "axis"), max(rank, 1))
    axis = 0 if axis is None and call.library == "tensorflow" and name.startswith("arg") else axis if rank else None
    keep = bool(constant(call.get(2, "keepdim", "keepdims")))
    if batch.library != "torch" or call.name not in ("max", "min") or axis is None:
        return arithmetic.reduced(b, batch, name, axis, keep)
    both = arithmetic.reduced(b, b.named(batch), f"{name}_", axis, keep)  # of equals, one gets the whole gradient
    values = replace(both, code=f"{both.code}.values")
    indices = retyped(replace(both, code=f"{both.code}.indices", memory=object()), "int64")
    return values if call.library == "python" else Group((values, indices), ("values", "indices"))


@operation("softmax log_softmax")
def _softmax(b: Builder, call: Call) -> Item:
    call.takes_only(b, 2, "dim", "axis")
    batch = subject_of(b, call)
    shape = batch.form.shape
    axis = axis_of(b, call.get(1, "dim", "axis"), len(shape))
    if axis is None:
        axis = 0 if call.library == "torch" and len(shape) == 3 else len(shape) - 1 if len(shape) < 4 else 1
    layout = tuple(size for at, size in enumerate(shape) if size != 1 or at == axis)
    option = f"{'dim' if call.library == 'torch' else 'axis'}={1 + len(core_of(shape[:axis]))}"
    code = b.arranged(batch, layout)
    code = text.call(call.callee, code, option) if call.callee else text.method(code, call.name, option)
    return b.result(code, batch, held=layout)


@operation("gather")
def _gather(b: Builder, call: Call) -> Item:
    index = call.get(2, "index")
    if call.library != "torch" or index is None or b.form(index).core:
        raise b.decline("this `gather` picks more than one entry")
    batch = subject_of(b, call)
    axis = axis_of(b, call.get(1, "dim"), len(batch.form.shape))
    position = in_shape(b.batch(index), ())
    indices = [position if at == axis else Same("0", NUMBER) for at in range(len(batch.form.shape))]
    return replace(in_shape(indexing.load(b, batch, indices), b.form(index).shape), shadows=None)


@operation("one_hot")
def _one_hot(b: Builder, call: Call) -> Item:
    size = constant(call.get(1, "num_classes", "depth"))
    if not isinstance(size, float) or size < 1:
        raise b.decline("the length of this one-hot vector is not known")
    batch = b.batch(call.arguments[0], call.library)
    code = call.written(b, b.arranged(batch, batch.held))
    form = Form(call.library, (*batch.form.shape, int(size)), "int64" if call.library == "torch" else "float32")
    return Batch(code, replace(form, device=batch.form.device), (*batch.held, int(size)), call.library, b.rows)


@operation("cat concat concatenate hstack")
def _join(b: Builder, call: Call) -> Item:
    call.takes_only(b, 2, "dim", "axis")
    pieces = call.arguments[0]
    if not isinstance(pieces, Group):
        raise b.decline(f"the pieces that `{call.name}` joins are not written out")
    shapes = [b.form(piece).shape for piece in pieces.items]
    if len(set(map(len, shapes))) > 1 or not shapes[0]:
        raise b.decline("these pieces differ in their number of axes")
    axis = (
        int(len(shapes[0]) > 1)
        if call.name == "hstack"
        else axis_of(b, call.get(1, "dim", "axis"), len(shapes[0])) or 0
    )
    drop = int(axis > 0 and shapes[0][0] == 1)
    batches = [b.batch(piece, call.library) for piece in pieces.items]
    codes = ", ".join(b.arranged(batch, shape[drop:]) for batch, shape in zip(batches, shapes, strict=True))
    function = {"torch": "cat", "numpy": "concatenate"}.get(call.library, "concat")
    option = f"{'dim' if call.library == 'torch' else 'axis'}={axis + 1 - drop}"
    shape = (*shapes[0][:axis], sum(shape[axis] for shape in shapes), *shapes[0][axis + 1 :])
    dtypes = {batch.form.dtype for batch in batches}
    result = b.result(
        text.call(f"{b.module(call.library)}.{function}", f"[{codes}]", option), batches[0], shape, shape[drop:]
    )
    result = replace(result, form=replace(result.form, library=call.library))
    return retyped(result, dtypes.pop() if len(dtypes) == 1 else "", any(batch.form.graph for batch in batches))
