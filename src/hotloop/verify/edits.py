"""Find the statements that only one of two versions has, and what each version's run did with them."""

import ast
import difflib
import warnings
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from hotloop.source import syntax
from hotloop.source.program import Program, Scope, Statement
from hotloop.verify.messages import FileCoverage, Observation
from hotloop.verify.results import EditedLine
from hotloop.verify.script import Script

_NO_CODE = (ast.Pass, ast.Global, ast.Nonlocal)
_MAIN = "<main>"

ScopeKey = tuple[str, ...]


class Listing:
    """One version's statements, with the coverage of its run."""

    def __init__(self, script: Script, seen: Observation, is_new: bool) -> None:
        self.script = script
        self.seen = seen
        self.is_new = is_new
        self.sources = script.sources(seen.coverage)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            self.program = Program(self.sources)
        self.edited: list[Statement] = []  # those that the other version lacks
        self.own_scopes: set[Scope] = set()  # the functions that the other version lacks

    @cached_property
    def by_scope(self) -> dict[ScopeKey, list[Statement]]:
        """The statements of each scope, under a key that is the same in the other version."""
        found: dict[ScopeKey, list[Statement]] = {}
        for scope in self.program.scopes:
            key = (self.name_of(scope.file), *_path_to(scope))
            found.setdefault(key, []).extend([*_header_of(scope), *filter(_has_code, scope.statements)])
        return found

    @cached_property
    def statements(self) -> list[Statement]:
        return [statement for statements in self.by_scope.values() for statement in statements]

    def statement_with(self, comparison: str) -> Statement | None:
        """The first statement that makes a comparison with this text."""
        for statement in self.statements:
            if any(comparison in comparisons_in(part) for part in syntax.header_of(statement.node)):
                return statement
        return None

    def name_of(self, file: str) -> str:
        if file == self.script.main_file:
            return _MAIN
        path = Path(file)
        return path.relative_to(self.script.home).as_posix() if path.is_relative_to(self.script.home) else file

    def positions(self, statement: Statement) -> tuple[int, int] | None:
        """The first and the last position at which a statement ran to its end, or None if it never did."""
        lines = range(statement.line, statement.end_line + 1)
        failures = [*self.seen.forgiven, *filter(None, [self.seen.crash])]
        if any(failure.line in lines and Path(failure.file).resolve() == Path(statement.file) for failure in failures):
            return None
        parent = statement.parent
        if parent and parent.line == statement.line and self.outcomes(statement.file, parent.node) == {False}:
            return None  # the body of a one-line `if`
        ran = [self._coverage(statement.file).lines.get(line) for line in lines]
        spans = [span for span in ran if span]
        return (min(first for first, _ in spans), max(last for _, last in spans)) if spans else None

    def ran(self, statement: Statement) -> bool:
        return self.positions(statement) is not None

    def is_setup(self, statement: Statement) -> bool:
        """Whether it ran only before the first step."""
        return self.positions(statement) == (0, 0)

    def outcomes(self, file: str, choice: ast.stmt | ast.expr) -> set[bool]:
        """The ways that an `if` or a conditional expression went. Under `tf.function` none is seen."""
        outcomes = self._coverage(file).outcomes
        return {outcome for outcome in (False, True) if (choice.lineno, choice.col_offset, outcome) in outcomes}

    def is_dead(self, statement: Statement) -> bool:
        """Whether it is in a function that nothing names, and that no library could know to call."""
        scope = statement.scope
        if scope.parent is None or scope.decorators or self.program.mentions(scope.name):
            return False
        owner = self.program.classes.get(scope.owner or "")
        if owner and not self.program.mentions(scope.owner or ""):
            return True
        has_bases = bool(owner and isinstance(owner.node, ast.ClassDef) and owner.node.bases)
        is_named_in_text = any(f'"{scope.name}"' in text or f"'{scope.name}'" in text for text in self.sources.values())
        return not (has_bases or is_named_in_text or scope.name.startswith("__"))

    def line_for(self, statement: Statement, why: str = "") -> EditedLine:
        code = self.program.text(statement.file, statement.line).strip()
        return EditedLine(statement.file, self.program.spot(statement.file, statement.line), code, self.is_new, why)

    def _coverage(self, file: str) -> FileCoverage:
        return self.seen.coverage.get(file) or FileCoverage()


class Edits:
    """The two versions, each with the statements that the other lacks. Layout and comments do not count."""

    def __init__(self, old_script: Script, old_seen: Observation, new_script: Script, new_seen: Observation) -> None:
        self.old, self.new = Listing(old_script, old_seen, False), Listing(new_script, new_seen, True)
        blocks = [{text_of(statement) for statement in side.statements} for side in (self.old, self.new)]
        self._shared_texts = blocks[0] & blocks[1]
        for before, after in self._paired_scopes():
            old, new = ([self._signature(statement) for statement in side] for side in (before, after))
            for tag, start, end, new_start, new_end in difflib.SequenceMatcher(None, old, new, False).get_opcodes():
                if tag != "equal":
                    self.old.edited += before[start:end]
                    self.new.edited += after[new_start:new_end]
            if not before or not after:
                side = self.new if after else self.old
                side.own_scopes.update(statement.scope for statement in before + after if statement.scope.parent)

    @property
    def sides(self) -> tuple[tuple[Listing, Listing], tuple[Listing, Listing]]:
        """Each version with the other, the new one first."""
        return (self.new, self.old), (self.old, self.new)

    def unparsed_files(self) -> list[str]:
        """The edited files whose grammar is too new for us, or that are nested too deeply."""
        return [
            file
            for side, other in self.sides
            for file, text in side.sources.items()
            if text not in other.sources.values() and not any(scope.file == file for scope in side.program.scopes)
        ]

    def _paired_scopes(self) -> Iterator[tuple[list[Statement], list[Statement]]]:
        """Pair scopes by file and name, and those that are left by name alone, as when a file was renamed."""
        old, new = dict(self.old.by_scope), dict(self.new.by_scope)
        for key in [key for key in old if key in new]:
            yield old.pop(key), new.pop(key)
        for key, statements in old.items():
            moved = next((other for other in new if other[1:] == key[1:]), None)
            yield statements, new.pop(moved) if moved else []
        for statements in new.values():
            yield [], statements

    def _signature(self, statement: Statement) -> tuple[object, ...]:
        """A statement under another condition, loop or `with` is another statement, even if its text is the same.

        A block that only one version has is an edit in itself, so it matters here only if it decides what runs.
        """
        around: list[object] = []
        for inner, outer in pairwise([statement, *statement.ancestors]):
            is_in_body = inner.block is getattr(outer.node, "body", None)
            if outer.is_loop:
                around.append(("loop", is_in_body))
            elif isinstance(outer.node, ast.If) or text_of(outer) in self._shared_texts:
                around.append((text_of(outer), is_in_body))
        return (text_of(statement), *around)


def text_of(statement: Statement) -> tuple[str, ...]:
    """What identifies a statement, without the blocks under it."""
    node = statement.node
    parts = syntax.header_of(node)
    if isinstance(node, ast.ClassDef):
        parts = [*node.bases, *node.keywords, *node.decorator_list]
    elif isinstance(node, ast.Try):
        parts = [handler.type for handler in node.handlers if handler.type]
    elif isinstance(node, ast.AnnAssign) and node.value:
        return ("Assign", ast.dump(node.target), ast.dump(node.value))
    return (type(node).__name__, *map(ast.dump, parts))


def comparisons_in(tree: ast.AST | None) -> Iterator[str]:
    """Yield the text of each comparison, as the witness names it. To it, `if step % 10` is `step % 10 != 0`."""
    for node in ast.walk(tree) if tree else ():
        if isinstance(node, ast.Compare):
            yield ast.unparse(node)
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mod):
            yield f"{ast.unparse(node)} != 0"


def is_header(statement: Statement) -> bool:
    """Whether this stands for a function's decorators and default values."""
    return not statement.block


def _path_to(scope: Scope) -> list[str]:
    return [*_path_to(scope.parent), scope.owner or "", scope.name] if scope.parent else []


def _header_of(scope: Scope) -> Iterator[Statement]:
    """Express `@jit def f(a, b=3)` as the call `f(jit, b=3)`, so that an edit to it is an edit like any other."""
    node = scope.node
    if not isinstance(node, syntax.FUNCTIONS):
        return
    positional = [*node.args.posonlyargs, *node.args.args]
    defaults = [
        *zip(reversed(positional), reversed(node.args.defaults), strict=False),
        *zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True),
    ]
    keywords = [ast.keyword(parameter.arg, value) for parameter, value in defaults if value]
    if keywords or node.decorator_list:
        header = ast.Expr(ast.Call(ast.Name(node.name, ast.Load()), node.decorator_list, keywords))
        header.lineno = header.end_lineno = node.lineno
        header.col_offset = header.end_col_offset = node.col_offset
        imports = scope.statements[0].imports if scope.statements else {}
        yield Statement(scope.file, header, scope, None, [], 0, imports)


def _has_code(statement: Statement) -> bool:
    node = statement.node
    is_bare_annotation = isinstance(node, ast.AnnAssign) and node.value is None
    return not (isinstance(node, _NO_CODE) or is_bare_annotation or syntax.is_bare_literal(node))
