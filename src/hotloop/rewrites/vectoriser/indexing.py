"""Read and write parts of a row: `q[action]` becomes `q[rows, actions]`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from hotloop.recording.events import Shape
from hotloop.rewrites.vectoriser import text
from hotloop.rewrites.vectoriser.builder import Builder
from hotloop.rewrites.vectoriser.values import Batch, Each, Form, Item, Same, core_of, is_float, varies


@dataclass(frozen=True)
class Span:
    """A slice."""

    code: str
    bounds: slice | None  # if they are known, and the same for every row


Index = Item | Span
_WHOLE = Span(":", slice(None))


@dataclass(frozen=True)
class _Place:
    parts: list[str]  # one for each axis that the batch holds after the first
    shape: Shape
    held: Shape
    by_row: bool  # some index differs from row to row


def _locate(b: Builder, batch: Batch, indices: Sequence[Index]) -> _Place:
    sizes, parts, shape, held, by_row = list(batch.form.shape), [], [], [], False
    codes = [index.code if isinstance(index, Same) else "" for index in indices]
    is_new = [code == "None" or code.endswith(".newaxis") for code in codes]
    spare = [_WHOLE] * (len(sizes) - len(indices) + sum(is_new) + codes.count("..."))
    at = codes.index("...") if "..." in codes else len(codes)
    indices, is_new = (
        [*indices[:at], *spare, *indices[at + 1 :]],
        [*is_new[:at], *[False] * len(spare), *is_new[at + 1 :]],
    )
    if len(indices) - sum(is_new) != len(sizes):
        raise b.decline("this has more indices than the row has axes")
    for index, new in zip(indices, is_new, strict=True):
        size = 1 if new else sizes.pop(0)
        if new or isinstance(index, Span):
            bounds = index.bounds if isinstance(index, Span) else _WHOLE.bounds
            if bounds is None:
                raise b.decline("this slice differs from row to row")
            shape.append(len(range(size)[bounds]))
            if size != 1 and isinstance(index, Span):
                parts.append(index.code)
                held.append(shape[-1])
            continue
        form = b.form(index)
        if form.core or form.dtype == "bool" or is_float(form.dtype) or (form.shape and 1 in shape):
            raise b.decline("this index is not a single whole number")
        shape += form.shape
        if size != 1:
            by_row |= varies(index)
            parts.append(_positions(b, index, batch))
    remaining = iter(parts)
    parts = ["0" if size == 1 else next(remaining) for size in batch.held]
    return _Place(parts, tuple(shape), tuple(held), by_row)


def _positions(b: Builder, index: Item, into: Batch) -> str:
    if isinstance(index, Same) and not b.form(index).shape:
        return index.code
    if isinstance(index, Each) and not b.form(index).shape and b.form(index).library in ("python", "numpy"):
        return b.temporary(b.listed(index), *text.plurals(b.subject(index.code)))
    keeps_library = isinstance(index, Batch) and index.library == "numpy"
    return b.arranged(b.batch(index, None if keeps_library else into.library), ())


def _subscript(b: Builder, batch: Batch, place: _Place, rows: str) -> str:
    """`rows` picks rows of the batch, and is empty for all of them."""
    every = text.call(f"{b.module(batch.library)}.arange", b.rows.count) if place.by_row and not rows else ":"
    parts = [rows or every, *place.parts]
    while len(parts) > 1 and parts[-1] == ":":
        parts.pop()
    return f"{text.atom(batch.code)}[{', '.join(parts)}]"


def _rows_within(b: Builder, batch: Batch) -> str:
    if b.rows is batch.rows:
        return ""
    if b.rows.parent is batch.rows:
        return b.rows.name
    if batch.rows is b.all_rows:
        return b.rows.indices
    raise b.decline("the branches here are nested too deeply")


def load(b: Builder, batch: Batch, indices: Sequence[Index]) -> Batch:
    place = _locate(b, batch, indices)
    if all(part == ":" or size == 1 for part, size in zip(place.parts, batch.held, strict=True)):
        return replace(batch, form=replace(batch.form, shape=place.shape), mean="")
    if place.by_row:
        batch = replace(batch, code=b.temporary(batch.code, "outputs", "more_outputs", reuse=False))
    if batch.library != "tensorflow":
        code = _subscript(b, batch, place, _rows_within(b, batch))
    elif not place.by_row:
        code = _subscript(b, replace(batch, code=b.arranged(batch, batch.held)), place, "")
    elif len(batch.form.core) == 1:
        positions = next(part for part, size in zip(place.parts, batch.held, strict=True) if size != 1)
        rows = b.arranged(batch, batch.form.core)
        code = text.call(f"{b.module('tensorflow')}.gather", rows, positions, "batch_dims=1")
    else:
        raise b.decline("this index into a TensorFlow tensor has no batched form here")
    if batch.form.library != "torch" and not place.shape:  # NumPy copies a single number out, and torch does not
        is_copy = place.by_row or b.rows is not batch.rows or batch.library == "tensorflow"
        return replace(b.result(code, batch, (), place.held), shadows=None if is_copy else batch.memory)
    view = b.view(code, batch, place.shape, place.held)
    return replace(view, memory=object(), shadows=batch.memory) if place.by_row else view


def store(b: Builder, batch: Batch, indices: Sequence[Index], value: Item) -> None:
    b.may_fail()
    if batch.shadows or batch.library == "tensorflow":
        raise b.decline("this writes into memory that something else shares, such as a stored transition")
    place = _locate(b, batch, indices)
    form = b.form(value)
    if form.core and form.core != core_of(place.shape):
        raise b.decline("this value is spread over several axes of the row")
    if varies(value):
        is_loose = batch.library == "numpy" and (isinstance(value, Batch) or form.shape)  # NumPy casts by itself
        rows = b.batch(value, batch.library, "" if is_loose else batch.form.dtype, batch.form.device)
        code = b.arranged(rows, place.held if form.core else (1,) * len(place.held))
    else:
        code = b.each(value).code
    b.emit(f"{_subscript(b, batch, place, _rows_within(b, batch))} = {code}")
    b.forget(batch.code.partition("[")[0])


def rows_of(b: Builder, array: Same, index: Item, fits: bool) -> Batch:
    """`array[index]` for an array from outside the loop. It `fits` if it is known to have one entry for each row."""
    whole = b.form(array)
    extra = b.form(index).shape
    if core_of(extra) or not whole.shape:
        raise b.decline("this index is not a single whole number")
    device = f"{text.atom(array.code)}.device" if whole.library == "torch" and b.script.chooses_devices else ""
    form = Form(whole.library, extra + whole.shape[1:], whole.dtype, whole.graph, device)
    batch = Batch(array.code, form, whole.shape[1:], whole.library, b.all_rows, memory=array.code)
    if whole.graph:
        b.differentiable.add(array.code)
    if isinstance(index, Each) and index.offset is not None:
        if index.offset == "0" and fits:
            return batch
        start = "" if index.offset == "0" else index.offset
        return replace(batch, code=f"{text.atom(array.code)}[{start}:{text.plus(b.all_rows.count, index.offset)}]")
    b.may_fail()
    positions = (
        b.listed(index)
        if isinstance(index, Each) and not extra and b.form(index).library != "torch"
        else _positions(b, index, batch)
    )
    positions = (
        text.call("list", positions) if positions in set(b.columns) - b.lists else positions
    )  # a tuple would mean several axes
    if whole.library == "tensorflow":
        code = text.call(f"{b.module('tensorflow')}.gather", array.code, positions)
    else:
        code = f"{text.atom(array.code)}[{positions}]"
    return replace(batch, code=code, rows=b.rows, memory=object(), shadows=array.code)
