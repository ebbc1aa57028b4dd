"""Find the edited code that a proof never ran. Two runs that agree say nothing about a branch that neither took."""

import ast
import os
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

from hotloop.fix.answers import Ran
from hotloop.fix.version import Version
from hotloop.source import syntax
from hotloop.source.program import Program, Statement

_NO_CODE = (ast.Pass, ast.Global, ast.Nonlocal, ast.Try, ast.ClassDef)
_OUTPUT_CALLS = {"print", "render", "close", "flush", "savefig", "sleep", "tick", "monotonic", "perf_counter", "time"}
_OUTPUT_MODULES = ("matplotlib.", "logging.", "pygame.", "atexit.")


@dataclass(frozen=True)
class Unreached:
    file: str
    code: str
    in_original: bool

    def __str__(self) -> str:
        return f"the check never reached `{self.code}` in the {'original' if self.in_original else 'rewrite'}"


class _Side:
    def __init__(self, version: Version, file: str, coverage: Mapping[str, Ran]) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            self.program = Program({file: version.text(file) if file in version.contents else ""})
        self.statements = [statement for statement in self.program.statements if _has_code(statement)]
        self.signatures = Counter(map(_signature, self.statements))
        self._ran = coverage.get(os.path.realpath(file), Ran())

    def runs(self, statement: Statement) -> int:
        return max(self._ran.lines.get(line, 0) for line in range(statement.line, statement.end_line + 1))

    def reached(self, statement: Statement) -> bool:
        shares_a_line = statement.parent is not None and statement.parent.line == statement.line
        return self.runs(statement) > 0 and (not shares_a_line or self.evaluated(statement.node))

    def evaluated(self, node: ast.expr | ast.stmt) -> bool:
        """Before Python 3.11, and under `tf.function`, there are no columns, and the line stands for its parts."""
        start, end = (node.lineno, node.col_offset), (node.end_lineno or 0, node.end_col_offset or 0)
        nearby = [spot for spot in self._ran.spots if spot[0] <= end[0] and start[0] <= spot[1]]
        return not nearby or any(start <= (spot[0], spot[2]) and (spot[1], spot[3]) <= end for spot in nearby)


def unreached(
    old: Version, new: Version, old_coverage: Mapping[str, Ran], new_coverage: Mapping[str, Ran]
) -> list[Unreached]:
    found = []
    for file in new.contents:
        if new.contents[file] != old.contents.get(file, new.originals[file]):
            before, after = _Side(old.including([file]), file, old_coverage), _Side(new, file, new_coverage)
            found += [Unreached(file, code, True) for code in _removed_unseen(before, after)]
            found += [Unreached(file, code, False) for code in _added_unseen(before, after)]
    return found


def _removed_unseen(before: _Side, after: _Side) -> Iterator[str]:
    surviving = {ast.dump(part) for statement in after.statements for part in statement.parts if _is_choice(part)}
    old, new = (Counter((s.scope.name, _signature(s)) for s in side.statements) for side in (before, after))
    for statement in before.statements:
        if before.signatures[_signature(statement)] <= after.signatures[_signature(statement)]:
            continue
        if old[statement.scope.name, _signature(statement)] <= new[statement.scope.name, _signature(statement)]:
            continue  # the one that went is its twin in another function
        if _only_outputs(statement):
            continue
        if not before.reached(statement):
            yield _code(statement)
        elif _was_always_true(before, statement) and _text(statement) not in map(_text, after.statements):
            yield f"{_code(statement)} (being false)"
        else:
            yield from _arms_not_taken(before, statement, surviving)


def _added_unseen(before: _Side, after: _Side) -> Iterator[str]:
    known = {ast.dump(part) for statement in before.statements for part in statement.parts if _is_choice(part)}
    known |= {ast.dump(part) for statement in after.statements for part in statement.parts if _is_switch(part, after)}
    seen = {_text(statement) for side in (before, after) for statement in side.statements if side.reached(statement)}
    called = {statement.scope.name for statement in after.statements if after.reached(statement)}
    for statement in after.statements:
        if after.signatures[_signature(statement)] <= before.signatures[_signature(statement)]:
            continue
        if after.reached(statement):
            yield from () if _only_outputs(statement) else _arms_not_taken(after, statement, known)
        elif not (_text(statement) in seen or _only_outputs(statement) or _only_calls(statement, called)):
            yield _code(statement)


def _arms_not_taken(side: _Side, statement: Statement, on_both_sides: set[str]) -> Iterator[str]:
    modes = [part.value for part in statement.parts if isinstance(part, ast.keyword) and part.arg == "render_mode"]
    for part in statement.parts:
        if isinstance(part, ast.IfExp) and part not in modes and ast.dump(part) not in on_both_sides:
            yield from (ast.unparse(arm) for arm in (part.body, part.orelse) if not side.evaluated(arm))


def _was_always_true(side: _Side, statement: Statement) -> bool:
    """An `if` with no `else` has a second branch all the same."""
    node = statement.node
    if not isinstance(node, ast.If) or node.orelse or len(statement.body) < 2:
        return False
    first = statement.body[1]
    countable = first.line > statement.end_line and first.line == first.last_line and len(first.calls) < 4
    countable &= not any(isinstance(part, ast.comprehension | ast.Lambda) for part in first.parts)
    return countable and side.runs(first) == side.runs(statement)


def _is_choice(node: ast.AST) -> bool:
    return isinstance(node, ast.IfExp)


def _is_switch(node: ast.AST, side: _Side) -> bool:
    """`x if WATCH else None`: a setting at the top of the file decides, so the other arm cannot run as it stands."""
    if not isinstance(node, ast.IfExp) or not isinstance(node.test, ast.Name):
        return False
    setters = [statement for statement in side.statements if node.test.id in statement.assigns]
    return len(setters) == 1 and isinstance(setters[0].scope.node, ast.Module) and not setters[0].reads


def _has_code(statement: Statement) -> bool:
    node = statement.node
    bare_annotation = isinstance(node, ast.AnnAssign) and node.value is None
    docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return not (isinstance(node, _NO_CODE) or bare_annotation or docstring)


def _only_outputs(statement: Statement) -> bool:
    """Printing, drawing and waiting cannot change what is learned, and making them rare is a fix's whole point."""
    node = statement.node
    if isinstance(node, ast.If):
        return len(statement.body) > 1 and all(map(_only_outputs, statement.body[1:]))
    if isinstance(node, ast.Assign) and set(map(syntax.last_name, statement.assigns)) == {"render_mode"}:
        return True
    if not isinstance(node, ast.Expr | ast.Assign) or not isinstance(node.value, ast.Call):
        return False
    outputs = syntax.called_name(node.value) in _OUTPUT_CALLS
    return outputs or statement.full_name(node.value).startswith(_OUTPUT_MODULES)


def _only_calls(statement: Statement, functions: set[str]) -> bool:
    node = statement.node
    return (
        isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) and syntax.called_name(node.value) in functions
    )


def _text(statement: Statement) -> tuple[str, ...]:
    return (type(statement.node).__name__, *map(ast.dump, syntax.header_of(statement.node)))


def _signature(statement: Statement) -> tuple[object, ...]:
    """A statement under another condition is another statement, even if its own text is the same."""
    chain = [statement, *statement.ancestors]
    conditions = [
        (_text(outer), inner.block is outer.node.body)
        for inner, outer in pairwise(chain)
        if isinstance(outer.node, ast.If)
    ]
    return (_text(statement), *conditions)


def _code(statement: Statement) -> str:
    return ast.unparse(statement.node).partition("\n")[0][:100]
