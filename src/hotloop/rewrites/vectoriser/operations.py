"""The batched form of each library function and method that the vectoriser knows."""

import ast
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from hotloop.recording.events import Shape
from hotloop.rewrites.vectoriser import arithmetic, indexing, text
from hotloop.rewrites.vectoriser.builder import Builder
from hotloop.rewrites.vectoriser.values import (
    NUMBER,
    Batch,
    Constant,
    Distribution,
    Each,
    Form,
    Group,
    Item,
    Library,
    Same,
    core_of,
    is_float,
    varies,
)  # fmt: skip

_CASTS = {
    "float": "float32", "double": "float64", "long": "int64", "int": "int32", "bool": "bool", "half": "float16",
    "FloatTensor": "float32", "Tensor": "float32", "DoubleTensor": "float64", "LongTensor": "int64",
    "IntTensor": "int32", "BoolTensor": "bool", "ByteTensor": "uint8",
    **{name: name for name in ("float16", "float32", "float64", "int32", "int64", "uint8")},
}  # fmt: skip


@dataclass(frozen=True)
class Call:
    name: str
    library: Library  # whose function it is; for a method, the receiver's
    callee: str  # as the user wrote it, and empty for a method
    arguments: list[Item]  # a method's receiver comes first
    keywords: dict[str, Item]

    def get(self, position: int, *names: str) -> Item | None:
        by_name = next((self.keywords[name] for name in names if name in self.keywords), None)
        return self.arguments[position] if position < len(self.arguments) else by_name

    def takes_only(self, b: Builder, count: int, *names: str) -> None:
        if len(self.arguments) > count or not set(self.keywords) <= set(names):
            raise b.decline(f"`{self.name}` has no batched form with these arguments")

    def written(self, b: Builder, *first: str) -> str:
        """The same call, on other first arguments. The rest must be the same for every row."""
        rest = [*self.arguments[len(first) :], *self.keywords.values()]
        if any(map(varies, rest)):
            raise b.decline(f"an option of `{self.name}` differs from row to row")
        labels = [""] * (len(self.arguments) - len(first)) + [f"{name}=" for name in self.keywords]
        codes = [*first, *(label + b.each(item).code for label, item in zip(labels, rest, strict=True))]
        return text.call(self.callee, *codes) if self.callee else text.method(codes[0], self.name, *codes[1:])


Operation = Callable[[Builder, Call], Item]
OPERATIONS: dict[str, Operation] = {}


def operation(names: str) -> Callable[[Operation], Operation]:
    def register(function: Operation) -> Operation:
        OPERATIONS.update(dict.fromkeys(names.split(), function))
        return function

    return register


def constant(item: Item | None) -> Constant:
    if isinstance(item, Group):
        members = tuple(map(constant, item.items))
        return None if None in members else members
    return item.constant if isinstance(item, Same) else None


def _subject(b: Builder, call: Call) -> Batch:
    """The first argument, as an array of the library that the call belongs to."""
    if call.library == "python":
        return b.batch(call.arguments[0])
    form = b.form(call.arguments[0])
    default = "float32" if call.library == "tensorflow" and form.library == "python" else ""
    batch = b.batch(call.arguments[0], call.library, default)
    return replace(batch, form=replace(batch.form, library=call.library))


def _axis(b: Builder, given: Item | None, rank: int) -> int | None:
    if given is None or (isinstance(given, Same) and given.code == "None"):
        return None
    number = constant(given)
    if not isinstance(number, float) or not -rank <= number < rank:
        raise b.decline("the axis here is not a known number")
    return int(number) % rank


def _with(batch: Batch, dtype: str | None = None, graph: bool | None = None, device: str | None = None) -> Batch:
    form = batch.form
    dtype = form.dtype if dtype is None else dtype
    graph = (form.graph if graph is None else graph) and (is_float(dtype) or not dtype)
    return replace(batch, form=Form(form.library, form.shape, dtype, graph, form.device if device is None else device))


def _in_shape(batch: Batch, shape: Shape) -> Batch:
    return replace(batch, form=replace(batch.form, shape=shape), mean="")


# Element by element


@operation(
    "abs absolute fabs exp log log1p log2 sqrt square tanh sigmoid relu softplus neg negative sign floor ceil sin cos "
    "clamp clip clamp_min clamp_max clip_by_value nan_to_num logical_not isnan isfinite"
)
def _unary(b: Builder, call: Call) -> Item:
    if call.library == "python" and (call.callee != "abs" or arithmetic.is_plain(*call.arguments)):
        raise b.decline(f"`{call.callee}` takes one number at a time")
    if call.name.startswith(("log", "sqrt", "exp")):
        b.may_fail()
    batch = _subject(b, call)
    result = b.result(call.written(b, b.arranged(batch, batch.held)), batch)
    if call.name.startswith(("is", "logical")):
        return _with(result, "bool")
    return result if is_float(batch.form.dtype) else _with(result, "")


@operation("minimum maximum add sub subtract mul multiply div divide pow power logical_and logical_or")
def _pairwise(b: Builder, call: Call) -> Item:
    call.takes_only(b, 2)
    if call.library == "python" or call.name.startswith(("div", "pow")):
        b.may_fail()
    if call.library == "python":
        return arithmetic.binary(b, call.arguments[0], ast.Pow(), call.arguments[1])
    dtype = "bool" * call.name.startswith("logical")
    return arithmetic.combine(b, call.arguments, lambda codes, _: call.written(b, *codes), call.library, dtype)


def _extreme_of_two(b: Builder, call: Call) -> Item:
    call.takes_only(b, 2)
    if call.library == "python" and arithmetic.is_plain(*call.arguments):
        return arithmetic.plain(text.call(call.name, *(b.each(item).code for item in call.arguments)), NUMBER)
    if call.library == "python":  # it keeps the first of equals, and the gradient goes with it
        first, second = (b.named(b.batch(item)) if isinstance(item, Batch) else item for item in call.arguments)
        beats = arithmetic.compare(b, second, ast.Gt() if call.name == "max" else ast.Lt(), first)
        return arithmetic.chosen(b, beats, second, first)
    function = f"{b.module('torch')}.{call.name}imum"
    return arithmetic.combine(b, call.arguments, lambda codes, _: text.call(function, *codes), "torch")


@operation("where")
def _where(b: Builder, call: Call) -> Item:
    if len(call.arguments) != 3 or not call.callee:
        raise b.decline("`where` has no batched form with these arguments")
    return arithmetic.chosen(b, call.arguments[0], call.arguments[1], call.arguments[2], call.library)


@operation("dot inner matmul")
def _dot(b: Builder, call: Call) -> Item:
    call.takes_only(b, 2)
    return arithmetic.dot(b, call.arguments[0], call.arguments[1])


# Along an axis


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
        return _extreme_of_two(b, call)
    call.takes_only(
        b, 1 if call.library == "python" else 2 + (call.library == "torch"), "dim", "axis", "keepdim", "keepdims"
    )
    if call.library == "python" and arithmetic.is_plain(*call.arguments):
        raise b.decline(f"`{name}` takes one row at a time")
    batch = _subject(b, call)
    if call.library == "python" and (not batch.form.shape or (name != "sum" and core_of(batch.form.shape[1:]))):
        raise b.decline(f"`{name}` compares whole arrays here")
    rank = len(batch.form.shape)
    axis = 0 if call.library == "python" else _axis(b, call.get(1, "dim", "axis"), max(rank, 1))
    axis = 0 if axis is None and call.library == "tensorflow" and name.startswith("arg") else axis if rank else None
    keep = bool(constant(call.get(2, "keepdim", "keepdims")))
    if batch.library != "torch" or call.name not in ("max", "min") or axis is None:
        return arithmetic.reduced(b, batch, name, axis, keep)
    both = arithmetic.reduced(b, b.named(batch), f"{name}_", axis, keep)  # of equals, one gets the whole gradient
    values = replace(both, code=f"{both.code}.values")
    indices = _with(replace(both, code=f"{both.code}.indices", memory=object()), "int64")
    return values if call.library == "python" else Group((values, indices), ("values", "indices"))


@operation("softmax log_softmax")
def _softmax(b: Builder, call: Call) -> Item:
    call.takes_only(b, 2, "dim", "axis")
    batch = _subject(b, call)
    shape = batch.form.shape
    axis = _axis(b, call.get(1, "dim", "axis"), len(shape))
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
    batch = _subject(b, call)
    axis = _axis(b, call.get(1, "dim"), len(batch.form.shape))
    position = _in_shape(b.batch(index), ())
    indices = [position if at == axis else Same("0", NUMBER) for at in range(len(batch.form.shape))]
    return replace(_in_shape(indexing.load(b, batch, indices), b.form(index).shape), shadows=None)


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
        int(len(shapes[0]) > 1) if call.name == "hstack" else _axis(b, call.get(1, "dim", "axis"), len(shapes[0])) or 0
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
    return _with(result, dtypes.pop() if len(dtypes) == 1 else "", any(batch.form.graph for batch in batches))


# Shapes


@operation("unsqueeze expand_dims")
def _unsqueeze(b: Builder, call: Call) -> Item:
    batch = _subject(b, call)
    shape = batch.form.shape
    axis = _axis(b, call.get(1, "dim", "axis"), len(shape) + 1) or 0
    return _in_shape(batch, (*shape[:axis], 1, *shape[axis:]))


@operation("atleast_1d atleast_2d")
def _at_least(b: Builder, call: Call) -> Item:
    call.takes_only(b, 1)
    batch = _subject(b, call)
    return _in_shape(batch, (1,) * (int(call.name[-2]) - len(batch.form.shape)) + batch.form.shape)


@operation("squeeze")
def _squeeze(b: Builder, call: Call) -> Item:
    batch = _subject(b, call)
    shape = batch.form.shape
    axis = _axis(b, call.get(1, "dim", "axis"), max(1, len(shape)))
    return _in_shape(batch, tuple(size for at, size in enumerate(shape) if size != 1 or axis not in (None, at)))


@operation("reshape view flatten ravel")
def _reshape(b: Builder, call: Call) -> Item:
    batch = _subject(b, call)
    total = math.prod(batch.form.shape)
    if call.name in ("flatten", "ravel"):
        call.takes_only(b, 1)
        given: list[Item] = [Same("-1", constant=-1.0)]
    else:
        call.takes_only(b, 9, "shape", "newshape")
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
        return _in_shape(batch, shape)
    drop = int(codes[0] == "1")
    code = b.arranged(batch, batch.held)
    return b.view(
        arithmetic.reshaped(b, code, batch.library, [b.rows.count, *codes[drop:]]), batch, shape, shape[drop:]
    )


@operation("permute transpose")
def _permute(b: Builder, call: Call) -> Item:
    call.takes_only(b, 9, "axes", "perm", "dims")
    batch = _subject(b, call)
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


# Types, devices and gradients


def _dtype_in(item: Item | None, library: Library) -> str | None:
    if not isinstance(item, Same):
        return None
    name = item.code.strip("\"'").rpartition(".")[2]
    return {"float": "float64", "int": "int64"}.get(name, _CASTS.get(name)) if library == "numpy" else _CASTS.get(name)


@operation("item")
def _item(b: Builder, call: Call) -> Item:
    call.takes_only(b, 1)
    subject = call.arguments[0]
    if isinstance(subject, Each) and b.form(subject).library != "torch":
        return Each(text.method(subject.code, "item"), NUMBER)
    return _number(b, b.batch(subject))


def _number(b: Builder, batch: Batch) -> Batch:
    if batch.form.core:
        raise b.decline("this turns several values into one number")
    number = replace(batch.form, library="python", shape=(), graph=False)
    if batch.library == "numpy" or (batch.library == "torch" and not is_float(batch.form.dtype) and batch.form.dtype):
        return replace(batch, form=number, shadows=batch.memory, mean="")
    if batch.library == "tensorflow":
        return replace(b.batch(batch, "numpy"), form=number)
    code = b.arranged(batch, batch.held)
    code = code if b.no_grad and not batch.form.graph else text.method(code, "detach")
    return replace(b.result(code, batch), form=number, shadows=batch.memory)


@operation("float double long int bool half astype type cast")
def _cast(b: Builder, call: Call) -> Item:
    if call.library == "python":
        call.takes_only(b, 1)
        subject = call.arguments[0]
        if isinstance(subject, Each) and not (subject.form and subject.form.library == "torch"):
            return Each(text.call(call.name, subject.code), NUMBER)
        number = _number(b, b.batch(subject))
        if call.name == "float" and is_float(number.form.dtype):
            return number
        return b.batch(number, dtype={"int": "int64", "float": "float32"}.get(call.name, "bool"))
    batch = _subject(b, call)
    dtype = _CASTS.get(call.name) or _dtype_in(call.get(1, "dtype"), call.library) or ""
    code = call.written(b, b.arranged(batch, batch.held))
    return _with(
        b.view(code, batch) if call.library == "torch" and dtype == batch.form.dtype else b.result(code, batch), dtype
    )


@operation("to cpu cuda contiguous detach stop_gradient clone copy deepcopy identity Variable")
def _pass_on(b: Builder, call: Call) -> Item:
    batch = _subject(b, call)
    if batch.form.library == "python" or (call.name == "identity" and call.library != "tensorflow"):
        raise b.decline(f"`{call.name}` takes one row at a time here")
    code = call.written(b, b.arranged(batch, batch.held))
    if call.name in ("clone", "copy", "deepcopy", "identity"):
        return b.result(code, batch)
    view = b.view(code, batch)
    if call.name in ("detach", "stop_gradient", "Variable"):
        return _with(view, graph="requires_grad" in call.keywords)
    if call.name in ("cpu", "cuda"):
        return _with(view, device='"cuda"' * (call.name == "cuda"))
    for option in (*call.arguments[1:], *(item for name, item in call.keywords.items() if name != "non_blocking")):
        dtype = _dtype_in(option, "torch")
        is_dtype = dtype or (isinstance(option, Same) and "dtype" in option.code.lower())
        view = _with(view, dtype or "") if is_dtype else _with(view, device=b.each(option).code)
    return view


@operation("numpy tolist")
def _leave_the_library(b: Builder, call: Call) -> Item:
    batch = _subject(b, call)
    if call.name == "tolist":
        array = b.batch(_with(batch, graph=batch.library == "torch"), "numpy")
        copy = b.result(
            text.method(b.arranged(array, array.held), "astype", "float" if is_float(array.form.dtype) else "int"),
            array,
        )
        return replace(
            copy, form=Form("python", batch.form.shape, "float64" if is_float(array.form.dtype) else "int64")
        )
    code = call.written(b, b.arranged(batch, batch.held))
    array = b.view(code, batch) if batch.library == "torch" else b.result(code, batch)
    return replace(array, library="numpy", form=Form("numpy", batch.form.shape, batch.form.dtype))


@operation(
    "tensor as_tensor from_numpy Tensor FloatTensor DoubleTensor LongTensor IntTensor BoolTensor ByteTensor "
    "array asarray ascontiguousarray float32 float64 int64 constant convert_to_tensor"
)
def _construct(b: Builder, call: Call) -> Item:
    subject, wrapped = call.arguments[0], 0
    while isinstance(subject, Group) and len(subject.items) == 1:
        subject, wrapped = subject.items[0], wrapped + 1
    form = b.form(subject)
    given = call.get(1, "dtype")
    dtype = _CASTS.get(call.name) or (_dtype_in(given, call.library) or "" if given else None)
    device = b.each(call.keywords["device"]).code if "device" in call.keywords else ""
    if (
        "shape" in call.keywords
        or "ndmin" in call.keywords
        or (call.name.endswith("Tensor") and not wrapped and form.library != "torch" and not form.shape)
    ):
        raise b.decline(f"`{call.name}` is given a size here")
    shape = (1,) * wrapped + form.shape
    shares = not wrapped and (call.name.startswith(("as", "from", "convert")) or call.name.endswith("Tensor"))
    if isinstance(subject, Each) and (form.library == "python" or (form.library == "numpy" and not form.shape)):
        if form.shape:
            b.may_fail()
        b.needs_a_row |= b.rows is b.all_rows
        dtype = form.dtype * is_float(form.dtype) if dtype is None else dtype
        made = Form(call.library, shape, dtype, device=device)
        return Batch(call.written(b, b.listed(subject)), made, form.shape, call.library, b.rows)
    batch = b.batch(subject)
    if dtype is None and form.library == "python" and is_float(batch.form.dtype):
        dtype = "float64" if call.library == "numpy" else "float32"
    if batch.library == "torch" == call.library:
        code = b.arranged(batch, batch.held)
        if not shares and form.library == "torch":
            code = text.method(code, "detach") if batch.form.graph or not b.no_grad else code
        if batch.form.device and not device and (form.library == "python" or wrapped):
            code, batch = text.method(code, "cpu"), _with(batch, device="")
        if "requires_grad" in call.keywords:
            raise b.decline("this makes a new leaf of the graph for each row")
        if shares:
            made_here = b.view(code, batch)
        elif form.shape:
            made_here = b.result(text.method(code, "clone"), batch)
        else:
            made_here = replace(b.result(code, batch), shadows=batch.memory)
        result = b.batch(_with(made_here, graph=shares and batch.form.graph), "torch", dtype or "", device)
    else:
        batch = batch if batch.library == call.library else b.batch(batch, "numpy")
        code = b.arranged(batch, batch.held)
        is_new = (call.name, len(call.arguments), call.keywords) == ("array", 1, {}) and isinstance(subject, Each)
        code = code if is_new else call.written(b, code)
        result = b.view(code, batch) if shares or is_new else b.result(code, batch)
        said = given is not None or call.name in _CASTS
        result = _with(replace(result, library=call.library), dtype if said else None, False, device)
        result = b.batch(result, dtype=dtype or "")
    return replace(result, form=replace(result.form, library=call.library, shape=shape), mean="")


@operation("zeros_like ones_like")
def _filled_like(b: Builder, call: Call) -> Item:
    call.takes_only(b, 1)
    batch = _subject(b, call)
    return _with(b.result(call.written(b, b.arranged(batch, batch.held)), batch), graph=False)


# Distributions


@operation("Categorical Bernoulli Normal")
def _distribution(b: Builder, call: Call) -> Item:
    given = [("", item) for item in call.arguments]
    given += [(f"{name}=", item) for name, item in call.keywords.items() if name != "validate_args"]
    first = b.batch(given[0][1], "torch")
    shape = first.form.shape
    draw = shape[:-1] if call.name == "Categorical" else shape
    if call.library != "torch" or any(b.form(item).shape not in (shape, ()) for _, item in given):
        raise b.decline("this distribution's parameters differ in shape")
    layout = core_of(draw) + shape[len(draw) :]
    codes = [
        label + (b.arranged(b.batch(item, "torch"), layout) if varies(item) else b.each(item).code)
        for label, item in given
    ]
    codes += [f"{name}={b.each(item).code}" for name, item in call.keywords.items() if name == "validate_args"]
    return Distribution(text.call(call.callee, *codes), replace(first.form, shape=draw), b.rows)


@operation("log_prob entropy")
def _ask_distribution(b: Builder, call: Call) -> Item:
    distribution = call.arguments[0]
    if not isinstance(distribution, Distribution) or distribution.rows is not b.rows:
        raise b.decline(f"`{call.name}` is asked of one distribution at a time")
    form, codes = distribution.draw, []
    for drawn in call.arguments[1:]:
        codes.append(b.arranged(b.batch(drawn, "torch", device=form.device), form.core))
        form = replace(form, shape=max(form.shape, b.form(drawn).shape, key=len))
    return Batch(text.method(distribution.code, call.name, *codes), form, form.core, "torch", b.rows)
