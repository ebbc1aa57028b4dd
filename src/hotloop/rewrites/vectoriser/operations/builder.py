"""Move a value between its representations: stack rows into an array, convert it, select rows, and unstack it."""

import ast
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from hotloop.recording.events import Shape
from hotloop.rewrites.rewrite import Declined
from hotloop.rewrites.tools.draft import Draft, unused_name
from hotloop.rewrites.vectoriser.codegen.emitter import Emitter
from hotloop.rewrites.vectoriser.frontend.loop import RowLoop
from hotloop.rewrites.vectoriser.ir import trees, values
from hotloop.rewrites.vectoriser.ir.trees import NONE, ROW, WHOLE_AXIS, ZERO, Code
from hotloop.rewrites.vectoriser.ir.values import (
    STORED,
    Batched,
    BatchedDistribution,
    Composite,
    Library,
    Memory,
    Operand,
    PerRow,
    RowSet,
    RowSpec,
    Unstacked,
)
from hotloop.rewrites.vectoriser.operations import spelling

_ARRAY_SUFFIX = re.compile(r"_(batch|array|tensor)$")


class BatchBuilder(Emitter):
    """An emitter that knows which rows the code at hand works on. Every batching rule writes through one."""

    def __init__(self, loop: RowLoop, draft: Draft) -> None:
        super().__init__(loop, draft)
        self.rows = self.all_rows = RowSet(ZERO, trees.list_of([]))  # until the loop's header has been read
        self.columns: dict[Code, str] = {}  # sequences with exactly one item for each row, and what to call an item
        self.known_lists: set[Code] = set()  # the columns that are lists, and so can index an array
        self.subjects: dict[Code, str] = {}  # what the user calls a part of a row, such as `batch[ROW][0]`
        self.borrowed: set[Memory] = set()  # memory that unstacked rows still read, so it must stay as it is
        self.is_speculative = False  # the code runs on rows that the loop kept from it, so it must not be able to fail
        self.needs_a_row = False  # the code would fail on an empty batch

    @property
    def has_all_rows(self) -> bool:
        return self.rows is self.all_rows

    @contextmanager
    def on_rows(self, rows: RowSet) -> Iterator[None]:
        outer, self.rows = self.rows, rows
        try:
            yield
        finally:
            self.rows = outer

    @contextmanager
    def speculating(self) -> Iterator[None]:
        before, self.is_speculative = self.is_speculative, True
        try:
            yield
        finally:
            self.is_speculative = before

    def forbid_speculation(self) -> None:
        """Called before emitting code that can fail or has an effect, and so must run on the loop's own rows only."""
        if self.is_speculative:
            raise self.decline("this runs for some rows only, inside a condition that cannot be split")

    @contextmanager
    def undone_if_declined(self) -> Iterator[None]:
        saved = dict(self.columns), self.needs_a_row
        try:
            with super().undone_if_declined():
                yield
        except Declined:
            self.columns, self.needs_a_row = saved
            raise

    def spec(self, value: Operand) -> RowSpec:
        """The type of one row of a value. The rewrite is declined if that is not known."""
        if isinstance(value, Composite):
            shapes = {self.spec(member).shape for member in value.members}
            if len(shapes) == 1:
                return RowSpec("python", (len(value.members), *shapes.pop()))
        elif not isinstance(value, BatchedDistribution) and value.spec:
            return value.spec
        raise self.decline("the run did not show this to be a number or an array of one shape")

    # Names

    def subject(self, code: Code) -> str:
        """Return what the user calls the thing that this code is made from, as a stem for a temporary's name."""
        if field := _field_of_row(code):
            return field
        if known := [name for part, name in self.subjects.items() if code.mentions(part)]:
            return known[-1]
        for part in code.parts:
            if part in self.columns:
                return self.columns[part]
            if part in self.hints:
                return _ARRAY_SUFFIX.sub("", self.hints[part][0])
            if isinstance(part.node, ast.Subscript) and Code(part.node.value).identifier.isidentifier():
                array = Code(part.node.value)
                return self.columns.get(array, array.identifier)
        return "input"

    def named(self, batch: Batched, *hints: str) -> Batched:
        """The batch under a name, so that using it twice computes it once."""
        subject = self.subject(batch.code)
        usual = (
            ["values", "outputs"] if self.is_differentiable(batch.code) else [f"{subject}_batch", f"{subject}_input"]
        )
        return replace(batch, code=self.computed(batch.code, *hints, *usual))

    # Python objects, one for each row

    def listed(self, code: Code) -> Code:
        """A sequence that holds the value of this code for each of the rows at hand."""
        if self.has_all_rows and (short := self.over_columns(code)):
            element, items, source = short
            return source if element in items else trees.comprehension(element, items, source)
        index = index_name(code)
        return trees.comprehension(code.substituted({ROW: index}), [index], self.rows.indices)

    def over_columns(self, code: Code) -> tuple[Code, list[Code], Code] | None:
        """The element, the variables and the source of a comprehension over columns, if the code needs no index."""
        columns = [column for column in self.columns if code.mentions(column.index(ROW))]
        items = [trees.name(self.columns[column]) for column in columns]
        element = code.substituted({column.index(ROW): item for column, item in zip(columns, items, strict=True)})
        names_clash = len(set(items)) < len(items) or any(map(code.mentions, items))
        if not columns or element.mentions(ROW) or names_clash:
            return None
        return element, items, columns[0] if len(columns) == 1 else trees.builtin("zip", *columns)

    def plain(self, value: Operand) -> Unstacked:
        """The rows' own objects, for code that has no batched form."""
        if isinstance(value, Unstacked):
            return value
        if isinstance(value, Composite):
            members = [self.plain(member).code for member in value.members]
            return values.unstacked(trees.list_of(members) if value.is_list else trees.tuple_of(members))
        if isinstance(value, BatchedDistribution) or value.rows is not self.all_rows:
            raise self.decline("this needs one row at a time, in the middle of batched code")
        self.borrowed.add(value.memory)
        with self.on_rows(self.all_rows):
            rows = self.computed(self.iterable(value), f"{self.subject(value.code)}_rows", reuse=False)
        return PerRow(rows.index(ROW), value.spec)

    def code(self, value: Operand) -> Code:
        """The code for one row's value."""
        return self.plain(value).code

    def iterable(self, value: Operand) -> Code:
        """Something to iterate over, which gives what each pass of the loop had."""
        if not isinstance(value, Batched):
            return self.listed(self.code(value))
        code = self.arranged(value, value.spec.shape)
        return spelling.to_list(code, value.library) if value.spec.library == "python" else code

    # One array for all the rows

    def batch(
        self, value: Operand, library: Library | None = None, dtype: str = "", device: Code | None = None
    ) -> Batched:
        """The rows at hand as one array, in this library, of this type and on this device if they are given."""
        if isinstance(value, Composite) and len(value.members) == 1:
            inner = self.batch(value.members[0], library, dtype, device)
            return inner.in_shape((1, *inner.spec.shape))
        if isinstance(value, Composite):
            value = replace(self.plain(value), spec=self.spec(value))
        if isinstance(value, Unstacked):
            value = self._stacked(value, library, dtype, device)
        if not isinstance(value, Batched):
            raise self.decline("a distribution is used as an array")
        return self._converted(value, library or value.library, dtype, device)

    def _stacked(self, value: Unstacked, library: Library | None, dtype: str, device: Code | None) -> Batched:
        spec = self.spec(value)
        if spec.shape or spec.library == "torch":
            self.forbid_speculation()  # a row that ends an episode may hold None
        if spec.library == "python" or spec.is_plain_number:
            batch = self._array_of_numbers(value, library or "numpy", dtype, device)
        else:
            batch = self._stack_of_arrays(value)
        self.needs_a_row |= self.has_all_rows
        subject = self.subject(value.code)
        kind = "array" if batch.library == "numpy" else "tensor"
        hints = (f"{subject}_batch", f"{subject}_{kind}", f"{subject}_rows")
        return replace(batch, code=self.computed(batch.code, *hints, has_graph=spec.has_graph), copy_of=STORED)

    def _sequence(self, value: Unstacked) -> Code:
        if isinstance(value, PerRow):
            return self.listed(value.code)
        return trees.binary(trees.list_of([value.code]), ast.Mult(), self.rows.count)

    def _array_of_numbers(self, value: Unstacked, library: Library, dtype: str, device: Code | None) -> Batched:
        spec = self.spec(value)
        spec = replace(spec, dtype=dtype or spec.dtype, device=device if library == "torch" else None)
        options = {"dtype": spelling.dtype(library, dtype) if dtype else None, "device": spec.device}
        module = trees.module(library)
        if isinstance(value, PerRow) or spec.shape or library == "tensorflow":
            code = module.method(spelling.CONSTRUCTORS[library], self._sequence(value), **options)
        elif value.code.constant == 0 and dtype:
            code = module.method("zeros", self.rows.count, **options)
        else:
            code = module.method("full", trees.tuple_of([self.rows.count]), value.code, **options)
        return Batched(code, spec, spec.shape, library, self.rows)

    def _stack_of_arrays(self, value: Unstacked) -> Batched:
        spec, file = self.spec(value), self.loop.file
        if spec.shape[:1] == (1,) and spec.library != "tensorflow":
            function, layout = spelling.JOINS[spec.library], spec.shape[1:]
        else:
            function, layout = spelling.STACKS[spec.library], spec.shape
        if spec.library == "torch" and file.chooses_devices and not spec.device:
            first_row = value.code.substituted({ROW: ZERO})
            spec = replace(spec, device=file.device(self.loop.statement.scope) or first_row.attribute("device"))
        code = trees.module(spec.library).method(function, self._sequence(value))
        return Batched(code, spec, layout, spec.library, self.rows)

    def _converted(self, batch: Batched, library: Library, dtype: str, device: Code | None) -> Batched:
        code = unchanged = self.arranged(batch, batch.layout)
        spec = batch.spec
        if batch.library != library:
            code = spelling.from_numpy(spelling.to_numpy(code, batch.library, spec), library)
            spec = replace(spec, has_graph=False, device=None)
        if dtype and dtype != spec.dtype:
            code, spec = spelling.cast(code, library, dtype), replace(spec, dtype=dtype)
        if device and library == "torch" and not spec.device:
            code, spec = code.method("to", device), replace(spec, device=device)
        if code == unchanged:
            return batch
        return replace(batch, code=code, spec=spec, library=library, rows=self.rows, mean=None)

    def array(self, batch: Batched) -> Code:
        """Code for the rows at hand, in the layout that the batch already has."""
        return self.arranged(batch, batch.layout)

    def arranged(self, batch: Batched, layout: Shape) -> Code:
        """Code for the rows at hand, each in this shape. Only axes of size 1 come and go."""
        code = self._selected(batch, self.rows)
        if values.squeezed(batch.layout) != values.squeezed(layout):
            raise self.decline(f"a row of shape {list(batch.spec.shape)} is used as {list(layout)}")
        if batch.layout == layout:
            return code
        *kept, last = indices = [WHOLE_AXIS, *_indices_between(batch.layout, layout)]
        if batch.library == "torch" and set(kept) == {WHOLE_AXIS}:
            return code.method("squeeze" if last == ZERO else "unsqueeze", len(kept))
        return code.index(*indices)

    def _selected(self, batch: Batched, rows: RowSet) -> Code:
        if rows is batch.rows:
            return batch.code
        if rows.parent is None or rows.selection is None:
            raise self.decline("a value is used outside the branch that computed it")
        code = self.without_row_limit(self._selected(batch, rows.parent))
        return spelling.take_rows(code, batch.library, rows.selection)

    def without_row_limit(self, code: Code) -> Code:
        """`array` for `array[:count]`, which is as good wherever rows are picked by their indices."""
        node = code.node
        is_limited = isinstance(node, ast.Subscript) and Code(node.slice) == trees.span(upper=self.all_rows.count)
        return Code(vars(node)["value"]) if is_limited else code

    # The results of operations

    def result(self, code: Code, like: Batched, shape: Shape | None = None, layout: Shape | None = None) -> Batched:
        """A new array that was computed from `like`, for the rows at hand."""
        has_graph = like.spec.has_graph and not self.no_grad
        spec = replace(like.spec, shape=like.spec.shape if shape is None else shape, has_graph=has_graph)
        return Batched(code, spec, like.layout if layout is None else layout, like.library, self.rows)

    def view(self, code: Code, of: Batched, shape: Shape | None = None, layout: Shape | None = None) -> Batched:
        """A result each of whose rows shared its memory with a row of `of` in the loop."""
        copy_of = of.copy_of or (None if of.rows is self.rows else of.memory)
        return replace(self.result(code, of, shape, layout), memory=of.memory, copy_of=copy_of)


def index_name(*codes: Code) -> Code:
    """A variable for a comprehension that hides no name in these expressions."""
    return trees.name(unused_name(("i", "j", "row"), {name for code in codes for name in code.names}))


def _field_of_row(code: Code) -> str:
    """`state` for code that holds `batch[ROW].state` or `batch[ROW]["state"]`."""
    methods = [part.node.func for part in code.parts if isinstance(part.node, ast.Call)]
    for part in code.parts:
        match part.node:
            case (
                ast.Attribute(value=ast.Subscript(slice=index), attr=str() as field)
                | ast.Subscript(value=ast.Subscript(slice=index), slice=ast.Constant(value=str() as field))
            ) if Code(index) == ROW and part.node not in methods and field.isidentifier():
                return field
    return ""


def _indices_between(present: Shape, wanted: Shape) -> list[Code]:
    """The indices that turn one shape into the other: 0 drops an axis of size 1, and None adds one."""
    indices, have, want = [], list(present), list(wanted)
    while have != want:
        if have[:1] == want[:1]:
            indices.append(WHOLE_AXIS)
            del have[0], want[0]
        elif have[:1] == [1]:
            indices.append(ZERO)
            del have[0]
        else:
            indices.append(NONE)
            del want[0]
    return indices
