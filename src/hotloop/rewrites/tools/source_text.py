"""Read the user's text by the positions of its syntax nodes, and learn its indentation and quotes."""

import ast
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from hotloop.rewrites import lookup
from hotloop.rewrites.rewrite import Position
from hotloop.source.program import Program, Statement

INDENT = "    "  # one level of the new lines that a draft is given
# An operator next to one of these cannot split it, so it needs no brackets.
ATOMS = (ast.Name, ast.Attribute, ast.Call, ast.Subscript, ast.List, ast.ListComp)
Node = ast.stmt | ast.expr | ast.keyword | ast.alias | ast.arg


def start_of(node: Node) -> Position:
    return node.lineno, node.col_offset


def end_of(node: Node) -> Position:
    return node.end_lineno or node.lineno, node.end_col_offset or 0


def top_line_of(node: ast.stmt) -> int:
    """Return the line of a statement's first decorator, or else its own."""
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


class SourceText:
    """Reads the text of the user's files. The statement that each method takes says which file is meant."""

    def __init__(self, program: Program) -> None:
        self.program = program

    def between(self, at: Statement, start: Position, end: Position) -> str:
        """Return the text between two positions."""
        lines = [line.encode() for line in self.program.lines[at.file][start[0] - 1 : end[0]]]
        lines[-1] = lines[-1][: end[1]]
        lines[0] = lines[0][start[1] :]
        return b"\n".join(lines).decode()

    def text(self, at: Statement, node: Node) -> str:
        """Return a node as the user wrote it, or on one line if it takes several, so that it can go anywhere."""
        return self.between(at, start_of(node), end_of(node)) if node.lineno == node.end_lineno else ast.unparse(node)

    def atom(self, at: Statement, node: ast.expr) -> str:
        """Return a node's text, in brackets if an operator next to it could split it."""
        return self.text(at, node) if isinstance(node, (*ATOMS, ast.Constant)) else f"({self.text(at, node)})"

    def indent(self, at: Statement, line: int | None = None) -> str:
        """Return the indentation of the statement, or of another line of its file."""
        text = self.program.text(at.file, line or at.line)
        return text[: len(text) - len(text.lstrip())]

    def level(self, at: Statement) -> str:
        """Return one level of the file's indentation."""
        tops = (node for node in lookup.module_of(self.program, at).body if getattr(node, "body", None))
        return next(filter(None, (self.indent(at, vars(node)["body"][0].lineno) for node in tops)), INDENT)

    def quoted(self, at: Statement, words: str) -> str:
        """Return a string literal, in the quotes that the file uses most."""
        strings = [
            self.between(at, start_of(node), end_of(node))
            for node in ast.walk(lookup.module_of(self.program, at))
            if isinstance(node, ast.Constant) and isinstance(node.value, str)
        ]
        marks = Counter(text[:1] for text in strings if text[:3] not in ('"""', "'''"))
        mark = "'" if marks["'"] > marks['"'] else '"'
        return mark + words + mark

    def first_line(self, at: Statement, node: ast.stmt) -> int:
        """Return where a statement starts, counting its decorators and the comments just above it."""
        line = top_line_of(node)
        above = [
            end_of(other)[0] for other in ast.walk(lookup.module_of(self.program, at)) if isinstance(other, ast.stmt)
        ]
        floor = max((end for end in above if end < line), default=0)
        while line - 1 > floor and self.program.text(at.file, line - 1).lstrip().startswith("#"):
            line -= 1
        return line

    def lines_above(self, at: Statement, line: int) -> list[str]:
        """Return the comments and blank lines between a line and the code above it, without their indentation."""
        above = (text.strip() for text in reversed(self.program.lines[at.file][: line - 1]))
        return list(itertools.takewhile(lambda text: text[:1] in ("", "#"), above))[::-1]

    def lines_of(self, run: Sequence[Statement]) -> list[str]:
        """Return the lines of neighbouring statements, with their comments, ready to be written somewhere else."""
        first = run[0]
        self._require_own_lines(run)
        if self._lines_in_strings(run):
            raise lookup.declined(first, "moving these lines would change a string that runs over several of them")
        numbers = range(self.first_line(first, first.node), run[-1].last_line + 1)
        lines = [self.program.text(first.file, number).removeprefix(self.indent(first)) for number in numbers]
        return [relevel(line, self.level(first), INDENT) for line in lines]

    def has_own_lines(self, run: Sequence[Statement]) -> bool:
        """Return whether these neighbouring statements share their lines with no other."""
        first, last = run[0], run[-1]
        before = self.between(first, (first.line, 0), start_of(first.node))
        after = self.between(last, end_of(last.node), self._line_end(last, last.last_line))
        is_elif = self.program.text(first.file, first.line).lstrip().startswith("elif")
        return not before.strip() and not after.partition("#")[0].strip(" \t\r;") and not is_elif

    def _require_own_lines(self, run: Sequence[Statement]) -> None:
        if not self.has_own_lines(run):
            raise lookup.declined(run[0], "this statement shares its line with another")

    def _line_end(self, at: Statement, line: int) -> Position:
        return line, len(self.program.text(at.file, line).encode())

    def _written(self, at: Statement, lines: Iterable[str], indent: str) -> str:
        level = self.level(at)
        return "".join(f"{indent}{relevel(line, INDENT, level)}\n" if line.strip() else "\n" for line in lines)

    def _lines_in_strings(self, run: Sequence[Statement]) -> set[int]:
        """Return the lines that start inside a string, where any indentation is part of its text."""
        strings = [
            part
            for statement in run
            for part in ast.walk(statement.node)
            if isinstance(part, ast.Constant | ast.JoinedStr)
            and re.search(r"\"\"\"|'''|\\\n", self.between(statement, start_of(part), end_of(part)))
        ]
        return {line for part in strings for line in range(part.lineno + 1, end_of(part)[0] + 1)}


def indented(lines: Iterable[str]) -> list[str]:
    """Move new lines one level in. A draft writes them out in the file's own indentation."""
    return [INDENT + line if line else "" for line in lines]


def relevel(line: str, old: str, new: str) -> str:
    """Replace each `old` level of a line's indentation by a `new` one."""
    return new + relevel(line[len(old) :], old, new) if line.startswith(old) else line
