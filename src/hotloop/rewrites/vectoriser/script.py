"""One of the user's files: its text, its imports, its names, and what the run saw on its lines."""

import ast
import builtins
import copy
import io
import re
import tokenize
from functools import cached_property

from hotloop.analysis.profile import Profile
from hotloop.recording.events import Value
from hotloop.rewrites.vectoriser import text
from hotloop.source import flow, syntax
from hotloop.source.program import Scope, Statement


class Script:
    def __init__(self, profile: Profile, file: str) -> None:
        self.profile, self.file = profile, file
        self.lines = [line.rstrip("\r") for line in profile.program.lines[file]]
        self.scopes = [scope for scope in profile.program.scopes if _file_of(scope) == file]
        self.top = next(scope for scope in self.scopes if isinstance(scope.node, ast.Module))

    def statement_at(self, line: int) -> Statement | None:
        return self.profile.program.at(self.file, line)

    # Text

    def source(self, node: ast.expr) -> str:
        """An expression on one line, with its literals spelled as the user spelled them."""
        return ast.unparse(_Spelling(self.lines).visit(copy.deepcopy(node)))

    @cached_property
    def comments(self) -> dict[int, str]:
        tokens = tokenize.generate_tokens(io.StringIO("\n".join(self.lines) + "\n").readline)
        return {token.start[0]: token.string.rstrip() for token in tokens if token.type == tokenize.COMMENT}

    # Names

    @cached_property
    def imports(self) -> dict[str, str]:
        """What each name that the top level imports stands for."""
        names = {}
        for statement in self.top.statements:
            node = statement.node
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                if isinstance(node, ast.ImportFrom):
                    names[alias.asname or alias.name] = f"{node.module}.{alias.name}"
                else:
                    root = alias.name.partition(".")[0]
                    names[alias.asname or root] = alias.name if alias.asname else root
        return names

    def full_name(self, node: ast.expr) -> str:
        """`numpy.amax` for `np.amax`, and nothing for what is not imported."""
        first, dot, rest = (syntax.path_of(node) or "").partition(".")
        return self.imports[first] + dot + rest if first in self.imports else ""

    @cached_property
    def _words(self) -> set[str]:
        return names_under(self.top.node)

    def names_in(self, scope: Scope) -> set[str]:
        """The names that new code in this scope must not take."""
        used = self._words if scope is self.top else names_under(scope.node)
        return used | set(self.imports) | set(dir(builtins)) | {"np", "tf", "torch"}

    def readers(self, loop: Statement, name: str) -> list[Statement]:
        """The statements outside a loop that may read what it left in a name."""
        inside = set(loop.body) if loop.is_loop else {loop}
        nearby = [
            statement
            for statement in loop.scope.statements
            if statement not in inside
            and name in _free_reads(statement)
            and not inside.isdisjoint(_writers(statement, name))
        ]
        nested = set(ast.walk(loop.scope.node))
        is_shared = any(
            isinstance(s.node, ast.Global | ast.Nonlocal) and name in s.node.names for s in loop.scope.statements
        )
        return nearby + [
            statement
            for scope in self.scopes
            if scope is not loop.scope and (is_shared or (scope.node in nested and name not in locals_of(scope)))
            for statement in scope.statements
            if name in _free_reads(statement)
        ]

    # Evidence

    def seen(self, line: int, path: str) -> Value | None:
        statement = self.statement_at(line)
        return self.profile.values(statement).get(path) if statement else None

    def seen_anywhere(self, line: int, path: str) -> Value | None:
        """The value of something that the loop does not change, even if this line never ran while it was watched."""
        here = self.statement_at(line)
        if here is None:
            return None
        root = re.split(r"\W", path)[0]
        is_global = here.scope is self.top or root not in locals_of(here.scope)
        scopes = [
            scope
            for scope in self.scopes
            if (root == "self" and scope.owner == here.scope.owner)
            or (is_global and (scope is self.top or root not in locals_of(scope)))
        ]
        nearest = sorted(here.scope.statements, key=lambda other: abs(other.index - here.index))
        others = [
            other
            for other in (*nearest, *(s for scope in scopes for s in scope.statements))
            if path not in other.assigns
        ]
        return next((value for other in others if (value := self.profile.values(other).get(path))), None)

    def seen_after(self, line: int, name: str) -> Value | None:
        """What a name held at its next use, once this line had set it."""
        here = self.statement_at(line)
        for later in here.scope.statements[here.index + 1 :] if here else ():
            if name in later.reads and flow.definitions(later, name)[-1:] == [here]:
                value = self.profile.values(later).get(name)
                if value and value.name != "builtins.NoneType":
                    return value
        return None

    @cached_property
    def chooses_devices(self) -> bool:
        everything = "\n".join(line for lines in self.profile.program.lines.values() for line in lines)
        return re.search(r"\.to\(|\.cuda\(|[(,]\s*device\s*=", everything) is not None

    def device(self, scope: Scope) -> str:
        """What the script calls its device, if this scope can see it."""
        found = []
        for other in self.scopes:
            for call in (call for statement in other.statements for call in statement.calls):
                given = [keyword.value for keyword in call.keywords if keyword.arg == "device"]
                for path in map(syntax.path_of, given + (call.args[:1] if syntax.called_name(call) == "to" else [])):
                    root = (path or "").partition(".")[0]
                    is_global = root not in locals_of(other) | locals_of(scope)
                    if (
                        path
                        and "dev" in path.lower()
                        and (is_global or (root == "self" and other.owner == scope.owner))
                    ):
                        found.append(path)
        return found[0] if len(set(found)) == 1 else ""


def names_under(node: ast.AST) -> set[str]:
    named = (
        getattr(part, key, None)
        for part in ast.walk(node)
        if not isinstance(part, ast.keyword)
        for key in ("id", "arg", "name")
    )
    return {name for name in named if isinstance(name, str)}


def locals_of(scope: Scope) -> set[str]:
    """A function's own names. The top level has none."""
    if not isinstance(scope.node, syntax.FUNCTIONS):
        return set()
    shared = {name for s in scope.statements if isinstance(s.node, ast.Global | ast.Nonlocal) for name in s.node.names}
    assigned = {path for statement in scope.statements for path in statement.assigns if path.isidentifier()}
    return (assigned | {part.arg for part in ast.walk(scope.node.args) if isinstance(part, ast.arg)}) - shared


def _file_of(scope: Scope) -> str:
    return scope.statements[0].file if scope.statements else ""


def _writers(statement: Statement, name: str) -> list[Statement]:
    """Its definitions, short of those that an `if` and its `else` both replace."""
    found = flow.definitions(statement, name)
    blocks = [statement.block, *(ancestor.block for ancestor in statement.ancestors)]
    for earlier in reversed(statement.scope.statements[: statement.index]):
        always_runs = earlier not in statement.ancestors and any(earlier.block is block for block in blocks)
        if always_runs and isinstance(earlier.node, ast.If) and _always_assigns([earlier.node], name):
            shared = set(earlier.loops) >= set(statement.loops)
            return [s for s in found if earlier.index <= s.index and (s.index < statement.index or not shared)]
    return found


def _always_assigns(block: list[ast.stmt], name: str) -> bool:
    return any(
        (_always_assigns(node.body, name) and _always_assigns(node.orelse, name))
        if isinstance(node, ast.If)
        else isinstance(node, ast.Assign)
        and any(name in names_under(t) for t in node.targets if isinstance(t, ast.Name | ast.Tuple))
        for node in block
    )


def _free_reads(statement: Statement) -> set[str]:
    own = {name for part in statement.parts if isinstance(part, ast.comprehension) for name in names_under(part.target)}
    iterated = {
        name for part in statement.parts if isinstance(part, ast.comprehension) for name in names_under(part.iter)
    }
    return statement.reads - (own - iterated)


class _Spelling(ast.NodeTransformer):
    """Hides each literal in a name, which `ast.unparse` leaves alone."""

    def __init__(self, lines: list[str]) -> None:
        self._lines = lines

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        if getattr(node, "lineno", 0) != getattr(node, "end_lineno", None):
            return node
        return ast.Name(text.part(self._lines[node.lineno - 1], node))

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.expr:
        return node
