"""Run through a loop's body once, with every variable standing for all the rows, and write the batched code."""

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from hotloop.recording.events import Value
from hotloop.rewrites.tools.draft import Draft
from hotloop.rewrites.vectoriser import arithmetic, branches, expressions, fresh, indexing, iteration, shaping, text
from hotloop.rewrites.vectoriser.builder import Builder
from hotloop.rewrites.vectoriser.lines import Line
from hotloop.rewrites.vectoriser.loop import Loop
from hotloop.rewrites.vectoriser.script import Script
from hotloop.rewrites.vectoriser.values import (
    NUMBER,
    Batch,
    Distribution,
    Each,
    Group,
    Item,
    Lost,
    Same,
    codes_of,
    form_of,
)

_NO_GRADIENTS = ("torch.no_grad", "torch.inference_mode")


@dataclass
class Frame:
    """The loop's body, or that of a function which it calls."""

    script: Script
    assigned: set[str]
    body: list[ast.stmt]
    variables: dict[str, Item | Lost] = field(default_factory=dict)
    merged: set[str] = field(default_factory=set)


class Translator:
    """Handles assignments, branches and `no_grad`. A subclass decides what becomes of everything else."""

    def __init__(self, loop: Loop, draft: Draft) -> None:
        self.loop = loop
        self.b = Builder(loop.script, loop.statement, draft)
        self.frame = self.outermost = Frame(loop.script, set(loop.variables), loop.body)
        self._frames = [self.frame]
        self.length: float | None = None  # how many rows the recorded run had
        self.changed = loop.changed
        self.filled: set[str] = set()  # those of them that the batched code fills itself, row by row
        self.totals: set[str] = set()  # names that only add up over the rows
        self.kept: list[Item] = []  # values that code after the body still needs
        self._invented: dict[str, str] = {}

    @property
    def script(self) -> Script:
        return self.frame.script

    @property
    def depth(self) -> int:
        return len(self._frames) - 1

    def may_batch(self, network: Value) -> bool:
        return True

    def value(self, node: ast.expr) -> Item:
        return expressions.evaluate(self, node)

    def condition(self, node: ast.expr) -> Item:
        return expressions.condition(self, node)

    def ran(self, node: ast.expr | ast.stmt) -> bool:
        statement = self.script.statement_at(node.lineno)
        return statement is not None and self.script.profile.runs(statement) > 0

    # Variables

    def invent(self, hint: str) -> str:
        """A variable of our own, which cannot meet one of the user's."""
        name = f"_value_{len(self._invented)}_"
        self._invented[name] = hint
        return name

    def hints(self, name: str) -> list[str]:
        name = self._invented.get(name, name)
        return [name, *[f"new_{name}"] * (self.b.rows is not self.b.all_rows), *text.plurals(name)]

    def holders(self, memory: object) -> list[str]:
        """The variables that share this memory."""
        return [
            name
            for frame in self._frames
            for name, item in frame.variables.items()
            if isinstance(item, Batch) and item.memory == memory
        ]

    def is_held(self, code: str) -> bool:
        items = [*self.kept, *(item for frame in self._frames for item in frame.variables.values())]
        return any(text.mentions(held, code) for item in items for held in codes_of(item))

    def define(self, name: str, item: Item, line: int) -> None:
        b = self.b
        if isinstance(item, Same | Each) and item.form is None and (seen := self.script.seen_after(line, name)):
            item = replace(item, form=form_of(seen), seen=seen)
        if isinstance(item, Same | Each) and name in self._written_into(line):
            item = fresh.own_array(b, item)
        if isinstance(item, Each) and item.code.endswith("]") and not self.depth and name != "_":
            b.subjects.setdefault(item.code, self._invented.get(name, name))
        if isinstance(item, Batch | Distribution) and not text.is_path(item.code):
            placeholder = b.placeholder(*self.hints(name))
            b.assign(placeholder, item.code, passing=self.depth > 0 or name in self._invented)
            item = replace(item, code=placeholder)
        elif isinstance(item, Batch):
            b.adopt(item.code, self.hints(name))
        if isinstance(item, Group):
            item = replace(item, items=tuple(self.held(member) for member in item.items))
        self.frame.variables[name] = item

    def held(self, item: Item, *hints: str) -> Item:
        """The value as it is now, whatever runs later."""
        if isinstance(item, Batch):
            return replace(item, code=self.b.temporary(item.code, *hints or ["values"], reuse=False))
        return replace(item, items=tuple(map(self.held, item.items))) if isinstance(item, Group) else item

    def writes_into_result_of(self, call: ast.Call) -> bool:
        """Whether the call's value is given a name that a later line changes in place."""
        statement = self.script.statement_at(call.lineno)
        is_named = statement is not None and getattr(statement.node, "value", None) is call
        return is_named and statement is not None and bool(statement.assigns & self._written_into(call.lineno))

    def _written_into(self, line: int) -> frozenset[str]:
        return frozenset(shaping.changes(*(node for node in self.frame.body if (node.end_lineno or 0) > line)))

    def bind(self, target: ast.expr, item: Item) -> None:
        b = self.b
        if isinstance(target, ast.Name):
            self.define(target.id, item, getattr(target, "lineno", b.place[1]))
        elif isinstance(target, ast.Subscript):
            base, indices = expressions.place(self, target)
            self.store(base, indices, item)
        elif isinstance(target, ast.Tuple | ast.List):
            for part, member in zip(target.elts, self._unpacked(item, target.elts), strict=True):
                self.bind(part, member)
        else:
            raise b.decline(f"`{ast.unparse(target)}` is set for each row")

    def _unpacked(self, item: Item, targets: list[ast.expr]) -> list[Item]:
        if isinstance(item, Each):
            return iteration.unpacked(self, item, targets)
        if isinstance(item, Group) and len(item.items) == len(targets):
            return list(item.items)
        if isinstance(item, Batch) and item.form.shape[:1] == (len(targets),):
            whole = self.b.named(item)
            return [indexing.load(self.b, whole, [Same(str(at), NUMBER)]) for at in range(len(targets))]
        raise self.b.decline("this value cannot be unpacked for all the rows at once")

    def store(self, base: Item, indices: list[indexing.Index], item: Item) -> None:
        b = self.b
        if not isinstance(base, Batch) or not self._is_in_place(base):
            raise b.decline("this writes into something that is not one array with a row for each pass")
        if base.memory in b.lent or any(isinstance(k, Batch) and k.shadows == base.memory for k in self.kept):
            raise b.decline("this changes an array that an earlier line kept a view of")
        indexing.store(b, base, indices, item)
        for frame in self._frames:
            for name, other in frame.variables.items():
                if isinstance(other, Batch) and other.shadows == base.memory:
                    frame.variables[name] = Lost(f"`{name}` is a view of an array that has changed since")

    def _is_in_place(self, base: Batch) -> bool:
        return base.memory in self.filled if isinstance(base.memory, str) else bool(self.holders(base.memory))

    # Statements

    def run(self, block: list[ast.stmt], later: set[str]) -> None:
        """`later` holds the names that the code after this block may read."""
        for index, node in enumerate(block):
            self.locate(node)
            trailing = self._comments_above(node)
            start = len(self.b.block)
            self.statement(node, shaping.needed_before(block[index + 1 :], later))
            if trailing and len(self.b.block) > start and not isinstance(node, ast.If):
                self.b.block[-1].comment = trailing
            elif trailing:
                self.b.block.insert(start, Line("", comment=trailing))

    def locate(self, node: ast.stmt) -> None:
        self.b.place = (self.script.file, node.lineno)

    def _comments_above(self, node: ast.stmt) -> str:
        """Write out the comments and the blank line above a statement, and return the one at its end."""
        if self.depth or shaping.is_made_up(node):
            return ""
        lines, first = self.script.lines, node.lineno
        while not lines[first - 2].strip() or lines[first - 2].lstrip().startswith("#"):
            first -= 1
        for line in lines[first - 1 : node.lineno - 1]:
            if line.strip() or (self.b.block and self.b.block[-1].code and not self.b.on_trust):
                self.b.block.append(Line("", comment=line.strip()))
        last = node.lineno if isinstance(node, ast.If | ast.With | ast.For) else node.end_lineno or 0
        return "  ".join(self.script.comments[at] for at in range(node.lineno, last + 1) if at in self.script.comments)

    def statement(self, node: ast.stmt, later: set[str]) -> None:
        match node:
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.IfExp() as value):
                self.frame.merged.add(name)
                self.define(name, branches.either(self, value, self._invented.get(name, name)), node.lineno)
            case ast.Assign():
                item = self.value(node.value)
                item = self.held(item) if len(node.targets) > 1 else item
                for target in node.targets:
                    self.bind(target, item)
            case ast.AnnAssign(value=ast.expr() as value):
                self.bind(node.target, self.value(value))
            case ast.AugAssign():
                self._update(node)
            case ast.If():
                branches.run(self, node, later)
            case ast.With() if opening := self.no_grad_in(node):
                with self.without_gradients(self.b.each(self.value(opening)).code + "()"):
                    self.run(node.body, later)
            case ast.Pass() | ast.Expr(value=ast.Constant()):
                pass
            case ast.Expr():
                self.value(node.value)
            case _:
                keyword = ast.unparse(ast.fix_missing_locations(node)).split()[0].rstrip(":")
                raise self.b.decline(f"`{keyword}` has no batched form")

    def _update(self, node: ast.AugAssign) -> None:
        """`x += y` makes a new number, and changes an array in place."""
        b, target = self.b, node.target
        if isinstance(target, ast.Subscript):
            base, indices = expressions.place(self, target)
            old = indexing.load(b, base, indices) if isinstance(base, Batch) else base
            self.store(base, indices, arithmetic.binary(b, old, node.op, self.value(node.value)))
            return
        if not isinstance(target, ast.Name):
            raise b.decline(f"`{ast.unparse(target)}` carries over from one row to the next")
        old = self.value(ast.copy_location(ast.Name(target.id, ast.Load()), target))
        new = arithmetic.binary(b, old, node.op, self.value(node.value))
        form = b.form(old)
        is_number = (form.library != "torch" and not form.shape) or form.library == "tensorflow"
        is_new = isinstance(old, Same) and not text.is_path(old.code)
        is_unshared = (
            isinstance(old, Batch)
            and not old.shadows
            and not isinstance(old.memory, str)
            and self.holders(old.memory) == [target.id]
            and not any(isinstance(kept, Batch) and kept.memory == old.memory for kept in self.kept)
        )
        if is_number or is_new or is_unshared:
            self.define(target.id, new, node.lineno)
        else:
            if isinstance(old, Batch) and isinstance(old.memory, str) and old.memory not in self.changed:
                self.filled.add(old.memory)
            self.store(old, [], new)

    # Contexts

    def no_grad_in(self, node: ast.stmt) -> ast.expr | None:
        """The `torch.no_grad` of a `with torch.no_grad():`."""
        match node:
            case ast.With(items=[ast.withitem(context_expr=ast.Call(func=function, args=[], keywords=[]))]):
                return function if self.script.full_name(function) in _NO_GRADIENTS else None
        return None

    @contextmanager
    def without_gradients(self, opening: str) -> Iterator[None]:
        before, self.b.no_grad = self.b.no_grad, True
        try:
            with self.b.indented(f"with {opening}:", always_runs=True):
                yield
        finally:
            self.b.no_grad = before

    @contextmanager
    def inside(self, script: Script, assigned: set[str], body: list[ast.stmt]) -> Iterator[None]:
        outer, place = self.frame, self.b.place
        self.frame = Frame(script, assigned, body)
        self._frames.append(self.frame)
        try:
            yield
        finally:
            self._frames.pop()
            self.frame, self.b.place = outer, place

    @contextmanager
    def undone_if_declined(self) -> Iterator[None]:
        frame, variables, kept = self.frame, dict(self.frame.variables), list(self.kept)
        with self.b.undone_if_declined():
            try:
                yield
            except Exception:
                frame.variables, self.kept = variables, kept
                raise
