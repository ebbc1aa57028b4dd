"""Constructors, and changes of type, device, library or gradient."""

from dataclasses import replace

from hotloop.rewrites.vectoriser import text
from hotloop.rewrites.vectoriser.builder import Builder
from hotloop.rewrites.vectoriser.operations.table import Call, operation, retyped, subject_of
from hotloop.rewrites.vectoriser.values import NUMBER, Batch, Each, Form, Group, Item, Library, Same, is_float

_CASTS = {
    "float": "float32", "double": "float64", "long": "int64", "int": "int32", "bool": "bool", "half": "float16",
    "FloatTensor": "float32", "Tensor": "float32", "DoubleTensor": "float64", "LongTensor": "int64",
    "IntTensor": "int32", "BoolTensor": "bool", "ByteTensor": "uint8",
    **{name: name for name in ("float16", "float32", "float64", "int32", "int64", "uint8")},
}  # fmt: skip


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
    batch = subject_of(b, call)
    dtype = _CASTS.get(call.name) or _dtype_in(call.get(1, "dtype"), call.library) or ""
    code = call.written(b, b.arranged(batch, batch.held))
    return retyped(
        b.view(code, batch) if call.library == "torch" and dtype == batch.form.dtype else b.result(code, batch), dtype
    )


@operation("to cpu cuda contiguous detach stop_gradient clone copy deepcopy identity Variable")
def _pass_on(b: Builder, call: Call) -> Item:
    batch = subject_of(b, call)
    if batch.form.library == "python" or (call.name == "identity" and call.library != "tensorflow"):
        raise b.decline(f"`{call.name}` takes one row at a time here")
    code = call.written(b, b.arranged(batch, batch.held))
    if call.name in ("clone", "copy", "deepcopy", "identity"):
        return b.result(code, batch)
    view = b.view(code, batch)
    if call.name in ("detach", "stop_gradient", "Variable"):
        return retyped(view, graph="requires_grad" in call.keywords)
    if call.name in ("cpu", "cuda"):
        return retyped(view, device='"cuda"' * (call.name == "cuda"))
    for option in (*call.arguments[1:], *(item for name, item in call.keywords.items() if name != "non_blocking")):
        dtype = _dtype_in(option, "torch")
        is_dtype = dtype or (isinstance(option, Same) and "dtype" in option.code.lower())
        view = retyped(view, dtype or "") if is_dtype else retyped(view, device=b.each(option).code)
    return view


@operation("numpy tolist")
def _leave_the_library(b: Builder, call: Call) -> Item:
    batch = subject_of(b, call)
    if call.name == "tolist":  # the rows stay in an array, of Python's own precision
        array = b.batch(retyped(batch, graph=batch.library == "torch"), "numpy")
        kind = "float" if is_float(array.form.dtype) else "int"
        copy = b.result(text.method(b.arranged(array, array.held), "astype", kind), array)
        return replace(copy, form=Form("python", batch.form.shape, f"{kind}64"))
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
    is_size = call.name.endswith("Tensor") and not wrapped and form.library != "torch" and not form.shape
    if is_size or {"shape", "ndmin", "requires_grad"} & set(call.keywords):
        raise b.decline(f"`{call.name}` has no batched form with these arguments")
    given = call.get(1, "dtype")
    dtype = _CASTS.get(call.name) or (_dtype_in(given, call.library) or "" if given else None)
    device = b.each(call.keywords["device"]).code if "device" in call.keywords else ""
    wanted = Form(call.library, (1,) * wrapped + form.shape, dtype or "", device=device)
    if isinstance(subject, Each) and form.library == "python":
        if form.shape:
            b.may_fail()
        b.needs_a_row |= b.rows is b.all_rows
        return Batch(call.written(b, b.listed(subject)), wanted, form.shape, call.library, b.rows)

    batch = b.batch(subject)
    if dtype is None and form.library == "python" and is_float(batch.form.dtype):
        wanted = replace(wanted, dtype="float64" if call.library == "numpy" else "float32")
    shares = not wrapped and (call.name.startswith(("as", "from", "convert")) or call.name.endswith("Tensor"))
    if batch.library == "torch" == call.library:
        made = _tensor_from_tensor(b, batch, wanted, shares)
    else:
        batch = batch if batch.library == call.library else b.batch(batch, "numpy")
        code = b.arranged(batch, batch.held)
        is_stacked_already = (call.name, len(call.arguments), call.keywords) == ("array", 1, {}) and isinstance(
            subject, Each
        )
        code = code if is_stacked_already else call.written(b, code)
        made = b.view(code, batch) if shares or is_stacked_already else b.result(code, batch)
        made = b.batch(retyped(replace(made, library=call.library), dtype, False, device), dtype=wanted.dtype)
    return replace(made, form=replace(made.form, library=call.library, shape=wanted.shape), mean="")


def _tensor_from_tensor(b: Builder, batch: Batch, wanted: Form, shares: bool) -> Batch:
    """Unless it shares its argument's memory, a constructor copies, cuts the graph, and leaves a GPU."""
    code, form = b.arranged(batch, batch.held), batch.form
    if not shares and form.library == "torch" and (form.graph or not b.no_grad):
        code = text.method(code, "detach")
    if form.device and not wanted.device and (form.library == "python" or wanted.shape != form.shape):
        code, batch = text.method(code, "cpu"), retyped(batch, device="")
    if shares:
        made = b.view(code, batch)
    elif form.shape:
        made = b.result(text.method(code, "clone"), batch)
    else:
        made = replace(b.result(code, batch), shadows=batch.memory)
    return b.batch(retyped(made, graph=shares and form.graph), "torch", wanted.dtype, wanted.device)


@operation("zeros_like ones_like")
def _filled_like(b: Builder, call: Call) -> Item:
    call.takes_only(b, 1)
    batch = subject_of(b, call)
    return retyped(b.result(call.written(b, b.arranged(batch, batch.held)), batch), graph=False)
