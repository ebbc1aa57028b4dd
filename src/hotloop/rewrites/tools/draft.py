"""Gather edits to the user's text, in each file's own indentation and quotes."""

import ast
import dataclasses
import itertools
import re
import textwrap
from collections.abc import Container, Iterable, Sequence
from enum import IntEnum

from hotloop.rewrites import lookup
from hotloop.rewrites.rewrite import Declined, Doubt, Edit, Position, Proposal, Safety
from hotloop.rewrites.tools.source_text import ATOMS, Node, SourceText, end_of, start_of
from hotloop.source import syntax
from hotloop.source.program import Program, Statement

_LONGEST_QUOTE = 70


class Order(IntEnum):
    """Of several edits at one position, which comes first."""

    AFTER_LINE = 0
    IMPORT = 1
    CONSTANT = 2
    DEFINITION = 3
    BEFORE_LINE = 4
    INDENT = 5
    INLINE = 6


_SHARED = (Order.IMPORT, Order.CONSTANT, Order.DEFINITION)


class Draft(SourceText):
    """Gathers the edits of one proposal. The statement that each method takes says which file is meant.

    New lines are written here with four spaces to a level, and come out in the file's own indentation.
    """

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.added: dict[tuple[str, str], str] = {}  # by file and purpose, the names that this draft brings in
        self._edits: list[tuple[Edit, Order]] = []

    def __bool__(self) -> bool:
        return bool(self._edits)

    def proposal(self, safety: Safety, title: str, changes: str = "") -> Proposal:
        """Return the edits so far. Those that touch become one, except additions that other proposals may share."""
        merged: list[Edit] = []
        can_join = False
        for edit, order in sorted(self._edits, key=lambda pair: (pair[0].file, pair[0].start, pair[0].end, pair[1])):
            last = merged[-1] if merged and merged[-1].file == edit.file else None
            if last and last.end > edit.start:
                raise Declined(edit.file, edit.start[0], "two parts of the rewrite would change the same text")
            if last and last.end == edit.start and can_join and order not in _SHARED:
                merged[-1] = Edit(last.file, last.start, edit.end, last.text + edit.text)
            else:
                merged.append(edit)
            can_join = order not in _SHARED
        return Proposal(tuple(map(self._anchored, merged)), safety, title, changes)

    def safe_unless(self, doubts: Iterable[Doubt], title: str, changes: str = "") -> Proposal:
        """Return a safe proposal if the check can settle every doubt, or else an unsafe one that names the first."""
        must_run: dict[Statement, Doubt] = {}
        for doubt in doubts:
            if not doubt.is_checkable:
                code = self.program.text(doubt.statement.file, doubt.statement.line).partition("  #")[0]
                quoted = textwrap.shorten(code, _LONGEST_QUOTE, placeholder=" ...")
                proposal = self.proposal("unsafe", title, f"{changes} `{quoted}` {doubt.why}.".strip())
                return dataclasses.replace(proposal, doubt=doubt)
            must_run.setdefault(doubt.statement, doubt)
        return dataclasses.replace(self.proposal("safe", title, changes), must_run=tuple(must_run.values()))

    def _anchored(self, edit: Edit) -> Edit:
        """Tie new indentation to its line, so that no other proposal's lines can come between the two."""
        line, column = edit.start
        if edit.start != edit.end or column or edit.text.endswith("\n"):
            return edit
        first = self.program.text(edit.file, line)[:1]
        return Edit(edit.file, edit.start, (line, len(first.encode())), edit.text + first)

    # Naming

    def added_names(self, at: Statement) -> set[str]:
        """Return the names that this draft brings into the file."""
        return {name for (file, _), name in self.added.items() if file == at.file}

    def taken_names(self, at: Statement) -> set[str]:
        """Return the names that the file, or this draft, already uses."""
        in_file = map(_name_in, ast.walk(lookup.module_of(self.program, at)))
        return self.added_names(at).union(filter(None, in_file))

    def reserve(self, at: Statement, name: str) -> None:
        """Keep the rest of this draft from choosing a name."""
        self.added[at.file, f"name {name}"] = name

    def fresh(self, at: Statement, *wishes: str) -> str:
        """Return the first of these names that the file does not use, or else the first with a number."""
        name = unused_name(wishes, self.taken_names(at))
        self.reserve(at, name)
        return name

    # Changing part of a statement

    def edit(self, at: Statement, start: Position, end: Position, text: str, order: Order = Order.INLINE) -> None:
        """Replace the text between two positions."""
        self._edits.append((Edit(at.file, start, end, text), order))

    def replace(self, at: Statement, node: Node, text: str) -> None:
        self.edit(at, start_of(node), end_of(node), text)

    def surround(self, at: Statement, node: Node, before: str, after: str) -> None:
        """Put text before and after a node, which can have edits of its own."""
        self.edit(at, start_of(node), start_of(node), before)
        self.edit(at, end_of(node), end_of(node), after)

    def follow(self, at: Statement, node: ast.expr, suffix: str) -> None:
        """Put `.detach()` or the like after an expression."""
        self.surround(at, node, *(("", suffix) if isinstance(node, ATOMS) else ("(", ")" + suffix)))

    def rename(self, at: Statement, node: ast.expr, name: str) -> None:
        """Change the last name of `a.b.c`."""
        line, column = end_of(node)
        old = node.attr if isinstance(node, ast.Attribute) else self.text(at, node)
        self.edit(at, (line, column - len(old.encode())), (line, column), name)

    def set_keyword(self, at: Statement, call: ast.Call, name: str, value: str) -> None:
        """Give a call's keyword argument this value, and add the argument if it is not there."""
        if given := syntax.keyword(call, name):
            self.replace(at, given.value, value)
            return
        line, column = end_of(call)
        arguments = _arguments(call)
        if not arguments:
            self.edit(at, (line, column - 1), (line, column - 1), f"{name}={value}")
            return
        last = max(arguments, key=end_of)
        if end_of(last) == end_of(call):  # a bare generator, whose brackets are the call's
            self.edit(at, start_of(last), start_of(last), "(")
            self.edit(at, end_of(last), end_of(last), f", {name}={value})")
            return
        rest = self.between(at, end_of(last), (line, column - 1))
        rest = re.sub(r"#.*", lambda comment: " " * len(comment[0]), rest)
        own_brackets = rest[: rest.rfind(")") + 1].split("\n")  # as in `lr=(0.1)`
        end_line = end_of(last)[0] + len(own_brackets) - 1
        end_column = len(own_brackets[-1]) + (end_of(last)[1] if len(own_brackets) == 1 else 0)
        if end_line < line and "," in rest:  # each argument has a line of its own
            self.insert(at, line, [f"{name}={value},"], self.indent(at, last.lineno))
        else:
            self.edit(at, (end_line, end_column), (end_line, end_column), f", {name}={value}")

    def keep_arguments(self, at: Statement, call: ast.Call, kept: Sequence[Node], extra: Iterable[str] = ()) -> None:
        """Drop the call's other arguments. A first one that stays is not touched, so it can have edits of its own."""
        texts = [*(self.text(at, node) for node in kept), *extra]
        keeps_first = bool(kept) and call.args[:1] == [kept[0]]
        if keeps_first and self.between(at, end_of(call.func), start_of(kept[0])) == "(":
            self.edit(at, end_of(kept[0]), end_of(call), ", ".join(["", *texts[1:]]) + ")")
        else:
            self.edit(at, end_of(call.func), end_of(call), f"({', '.join(texts)})")

    def drop_keyword(self, at: Statement, call: ast.Call, keyword: ast.keyword) -> None:
        earlier = [end_of(node) for node in _arguments(call) if end_of(node) <= start_of(keyword)]
        if not earlier or ")" in self.between(at, max(earlier), start_of(keyword)):
            raise lookup.declined(at, f"`{keyword.arg}` cannot be taken out of this call")
        self.edit(at, max(earlier), end_of(keyword), "")

    def add_parameter(self, at: Statement, function: ast.FunctionDef, parameter: str) -> None:
        """Add a parameter after the function's others, which must all be plain ones."""
        ends = [*map(end_of, function.args.args), *map(end_of, function.args.defaults)]
        line, column = max(ends, default=start_of(function))
        rest = re.split("[:#]|->", self.between(at, (line, column), self._line_end(at, line)))[0]
        if ends:  # skip a default's own brackets, and stop short of the signature's
            column += rest[: max(0, rest.rfind(")"))].rfind(")") + 1
        else:
            column += len(rest[: rest.index("(") + 1].encode())
        self.edit(at, (line, column), (line, column), f", {parameter}" if ends else parameter)

    # Changing whole lines

    def insert(
        self, at: Statement, line: int, lines: Iterable[str], indent: str, order: Order = Order.BEFORE_LINE
    ) -> None:
        """Add lines above a line of the file."""
        text = self._written(at, lines, indent)
        if line <= len(self.program.lines[at.file]):
            self.edit(at, (line, 0), (line, 0), text, order)
        else:  # the file ends without a newline
            end = self._line_end(at, line - 1)
            self.edit(at, end, end, "\n" + text.removesuffix("\n"), Order.INLINE)

    def before(self, statement: Statement, lines: Iterable[str]) -> None:
        """Add lines above a statement and its comments."""
        self._require_own_lines([statement])
        self.insert(statement, self.first_line(statement, statement.node), lines, self.indent(statement))

    def after(self, statement: Statement, lines: Iterable[str]) -> None:
        """Add lines below a statement and its blocks."""
        self._require_own_lines([statement])
        self.insert(statement, statement.last_line + 1, lines, self.indent(statement), Order.AFTER_LINE)

    def rewrite(self, run: Sequence[Statement], lines: Iterable[str], with_comments: bool = False) -> None:
        """Put new lines in the place of neighbouring statements."""
        first = run[0]
        self._require_own_lines(run)
        start = self.first_line(first, first.node) if with_comments else first.line
        text = self._written(first, lines, self.indent(first)).removesuffix("\n")
        self.edit(first, (start, 0), self._line_end(first, run[-1].last_line), text)

    def remove(self, statement: Statement) -> None:
        """Remove a statement, and leave `pass` where one is needed."""
        if len(statement.block) == 1 or not self.has_own_lines([statement]):
            self.replace(statement, statement.node, "pass")
        elif statement.last_line < len(self.program.lines[statement.file]):
            self.edit(statement, (statement.line, 0), (statement.last_line + 1, 0), "")
        else:
            self.rewrite([statement], [])

    def nest_all(self, statements: Iterable[Statement], header: str) -> None:
        """Put statements under a header, joining the block next door where it has the same one."""
        for run in lookup.runs_of(statements):
            first, block = run[0], run[0].block
            above = self._block_under(first, header, block[: block.index(first.node)][-1:])
            below = self._block_under(first, header, block[block.index(run[-1].node) + 1 :][:1])
            self.nest(run, None if above else header)
            if below and not above and self.first_line(first, below) == below.lineno:
                self.edit(first, (below.lineno, 0), (below.lineno + 1, 0), "")

    def _block_under(self, at: Statement, header: str, neighbours: list[ast.stmt]) -> ast.stmt | None:
        """Return the neighbour that has this very header and no `else`, if there is one."""
        for node in neighbours:
            if self.program.text(at.file, node.lineno).strip() == header and not getattr(node, "orelse", None):
                return node
        return None

    def nest(self, run: Sequence[Statement], header: str | None) -> None:
        """Move neighbouring statements one level in, under a header such as `if WATCH:`."""
        first, level = run[0], self.level(run[0])
        line, column = start_of(first.node)
        opening = self.between(first, (line, 0), (line, column))
        follows_colon = opening.rstrip().endswith(":") and first.parent is not None and first.parent.line == line
        if header and follows_colon and len(first.block) == 1:
            inner = self.indent(first) + level  # `if ready: draw()`
            self.edit(
                first, (line, len(opening.rstrip().encode())), (line, column), f"\n{inner}{header}\n{inner}{level}"
            )
            return
        self._require_own_lines(run)
        if header:
            self.insert(first, line, [header], self.indent(first))
        for number in set(range(line, run[-1].last_line + 1)) - self._lines_in_strings(run):
            if self.program.text(first.file, number).strip():
                self.edit(first, (number, 0), (number, 0), level, Order.INDENT)


def unused_name(wishes: Sequence[str], taken: Container[str]) -> str:
    """Return the first of these names that is free, or else the first with a number."""
    numbered = (f"{wishes[0]}_{number}" for number in itertools.count(2))
    return next(name for name in itertools.chain(wishes, numbered) if name not in taken)


def _arguments(call: ast.Call) -> list[Node]:
    return [*call.args, *call.keywords]


def _name_in(node: ast.AST) -> str | None:
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    if isinstance(node, ast.arg):
        return node.arg
    return node.id if isinstance(node, ast.Name) else getattr(node, "name", None)
