"""Parse the user's files into statements that know where they stand and what they read and write."""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from hotloop.source import cells, syntax
from hotloop.source.parsing import tree_of

_DEEPEST_TREE = 200  # each `elif`, and each term of a sum, is a level
_MUTATORS = {"append", "appendleft", "extend", "add", "insert", "put", "push", "update"}


@dataclass(eq=False)
class Scope:
    """A function's body, or a file's top level."""

    name: str
    node: ast.AST
    owner: str | None  # the class, for a method
    statements: list["Statement"] = field(default_factory=list)

    @cached_property
    def parameters(self) -> list[str]:
        if not isinstance(self.node, syntax.FUNCTIONS):
            return []
        arguments = self.node.args
        return [
            arg.arg for arg in (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs) if arg.arg != "self"
        ]


@dataclass(eq=False)
class Statement:
    """A simple statement, or the header of a compound one."""

    file: str
    node: ast.stmt
    scope: Scope
    parent: "Statement | None"
    block: list[ast.stmt]
    index: int  # its place in the scope's statements
    imports: Mapping[str, str]

    @property
    def line(self) -> int:
        return self.node.lineno

    @cached_property
    def end_line(self) -> int:
        if next(syntax.blocks_of(self.node), None) is None:
            return self.last_line
        return max([self.line, *(getattr(part, "end_lineno", 0) for part in self.parts)])

    @property
    def last_line(self) -> int:
        """The end of the blocks under it as well."""
        return self.node.end_lineno or self.line

    @cached_property
    def parts(self) -> list[ast.AST]:
        return [part for top in syntax.header_of(self.node) for part in ast.walk(top)]

    @cached_property
    def calls(self) -> list[ast.Call]:
        return [part for part in self.parts if isinstance(part, ast.Call)]

    @cached_property
    def called_names(self) -> set[str]:
        return set(map(syntax.called_name, self.calls))

    @cached_property
    def reads(self) -> set[str]:
        own = {syntax.base_path(self.node.target)} if isinstance(self.node, ast.AugAssign) else set()
        return {path for top in syntax.header_of(self.node) for path in syntax.paths_in(top) | own if path}

    @cached_property
    def assigns(self) -> set[str]:
        """Paths that get a new value."""
        local = {
            id(name) for part in self.parts if isinstance(part, ast.comprehension) for name in ast.walk(part.target)
        }
        stored = [part for part in self._stored if id(part) not in local]
        return {path for part in stored if (path := syntax.path_of(part))}

    @cached_property
    def mutates(self) -> set[str]:
        """Paths whose value changes in place."""
        changed: list[ast.AST] = [part for part in self._stored if not syntax.path_of(part)]
        for call in self.calls:
            name = syntax.called_name(call)
            if isinstance(call.func, ast.Attribute) and (name in _MUTATORS or name.endswith("_")):
                changed.append(call.func.value)
        return {path for part in changed if (path := syntax.base_path(part))}

    @property
    def _stored(self) -> list[ast.AST]:
        stored = [part for part in self.parts if isinstance(getattr(part, "ctx", None), ast.Store)]
        return [part for part in stored if not isinstance(part, ast.Tuple | ast.List | ast.Starred)]

    @cached_property
    def ancestors(self) -> list["Statement"]:
        """The compound statements around it, innermost first."""
        return [self.parent, *self.parent.ancestors] if self.parent else []

    @property
    def is_loop(self) -> bool:
        return isinstance(self.node, syntax.LOOPS)

    @property
    def loops(self) -> list["Statement"]:
        return [ancestor for ancestor in self.ancestors if ancestor.is_loop]

    @cached_property
    def body(self) -> list["Statement"]:
        """Itself and every statement under it."""
        return [other for other in self.scope.statements[self.index :] if other is self or self in other.ancestors]

    def full_name(self, call: ast.Call) -> str:
        """`time.sleep` for `sleep(1)`, `numpy.stack` for `np.stack(x)`: the callee with imports resolved."""
        first, dot, rest = (syntax.path_of(call.func) or f"?.{syntax.called_name(call)}").partition(".")
        return self.imports.get(first, first) + dot + rest

    @cached_property
    def full_names(self) -> set[str]:
        return {self.full_name(call) for call in self.calls}


class Program:
    def __init__(self, sources: Mapping[str, str]) -> None:
        self.lines = {file: text.split("\n") for file, text in sources.items()}
        self.scopes: list[Scope] = []
        self._at: dict[tuple[str, int], Statement] = {}
        for file, text in sources.items():
            # One in a newer grammar than ours, or nested too deeply, is still timed, and goes unexplained.
            if (tree := tree_of(text)) and _depth(tree) <= _DEEPEST_TREE:
                self._add_scope(file, Scope("<module>", tree, None), _imports(tree))

    @property
    def statements(self) -> Iterator[Statement]:
        return (statement for scope in self.scopes for statement in scope.statements)

    def at(self, file: str, line: int) -> Statement | None:
        return self._at.get((file, line))

    def text(self, file: str, line: int) -> str:
        lines = self.lines.get(file, [])
        return lines[line - 1] if 0 < line <= len(lines) else ""

    def spot(self, file: str, line: int) -> cells.Spot:
        """The line as its author counts it, which in a notebook is from the top of its cell."""
        return cells.spot(file, self.lines.get(file, []), line)

    def callees(self, call: ast.Call) -> list[Scope]:
        """The user's functions that a call may mean, going by name."""
        return [scope for scope in self.scopes if scope.name == syntax.called_name(call)]

    def _add_scope(self, file: str, scope: Scope, imports: Mapping[str, str]) -> None:
        def add(block: list[ast.stmt], parent: Statement | None, owner: str | None) -> None:
            for node in block:
                if isinstance(node, syntax.FUNCTIONS):
                    self._add_scope(file, Scope(node.name, node, owner), imports)
                    continue
                statement = Statement(file, node, scope, parent, block, len(scope.statements), imports)
                scope.statements.append(statement)
                for line in range(statement.line, statement.end_line + 1):
                    self._at[file, line] = statement
                for inner in syntax.blocks_of(node):
                    add(inner, statement, node.name if isinstance(node, ast.ClassDef) else owner)

        self.scopes.append(scope)
        add(next(syntax.blocks_of(scope.node), []), None, None)


def _depth(tree: ast.AST) -> int:
    depth, level = 0, [tree]
    while level:
        depth, level = depth + 1, [child for node in level for child in ast.iter_child_nodes(node)]
    return depth


def _imports(tree: ast.Module) -> dict[str, str]:
    names = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names.update({alias.asname: alias.name for alias in node.names if alias.asname})
        elif isinstance(node, ast.ImportFrom):
            names.update({alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names})
    return names
