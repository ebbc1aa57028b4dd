"""Parse the user's files into statements that know where they stand and what they read and write."""

import ast
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePath
from typing import NamedTuple

from hotloop.source import cells, imports, syntax
from hotloop.source.parsing import tree_of

_DEEPEST_TREE = 200  # each `elif`, and each term of a sum, is a level


@dataclass(eq=False)
class Scope:
    """A function's body, or a file's top level."""

    name: str
    node: ast.AST
    owner: str | None  # the class, for a method
    file: str
    parent: "Scope | None"  # the function or file in which it is defined
    statements: list["Statement"] = field(default_factory=list, repr=False)

    @cached_property
    def locals(self) -> set[str]:
        """Return the names that belong to this function: its parameters and what it assigns. The top level has none."""
        if not isinstance(self.node, syntax.FUNCTIONS):
            return set()
        nodes = [statement.node for statement in self.statements]
        shared = {name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
        assigned = {path for statement in self.statements for path in statement.assigns if path.isidentifier()}
        parameters = {part.arg for part in ast.walk(self.node.args) if isinstance(part, ast.arg)}
        return (assigned | parameters) - shared

    def home_of(self, name: str) -> "Scope":
        """Return the scope that a name belongs to when it is used here: this one, a function around it, or the top
        level.
        """
        return self if self.parent is None or name in self.locals else self.parent.home_of(name)

    @cached_property
    def decorators(self) -> set[str]:
        """Return the last names of its decorators, such as `no_grad` for `@torch.no_grad()`."""
        nodes = self.node.decorator_list if isinstance(self.node, syntax.FUNCTIONS) else []
        return {syntax.last_name(ast.unparse(node).partition("(")[0]) for node in nodes}

    @cached_property
    def parameters(self) -> list[str]:
        """Return the names of its parameters, without `self`, `*args` and `**kwargs`."""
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
    imports: Mapping[str, str]  # the full name of each name that its file imports

    def __repr__(self) -> str:
        return f"<Statement at {self.file}:{self.line}>"

    @property
    def line(self) -> int:
        return self.node.lineno

    @cached_property
    def end_line(self) -> int:
        """Return the last line of the statement itself, which for a compound one is the end of its header."""
        if next(syntax.blocks_of(self.node), None) is None:
            return self.last_line
        return max([self.line, *(getattr(part, "end_lineno", 0) for part in self.parts)])

    @property
    def last_line(self) -> int:
        """Return the end of the blocks under it as well."""
        return self.node.end_lineno or self.line

    @cached_property
    def parts(self) -> list[ast.AST]:
        """Return every node of the statement itself, each whole before its parts."""
        return [part for top in syntax.header_of(self.node) for part in ast.walk(top)]

    @cached_property
    def _parents(self) -> dict[ast.AST, ast.AST]:
        return {child: part for part in self.parts for child in ast.iter_child_nodes(part)}

    def parent_of(self, node: ast.AST) -> ast.AST:
        """Return the node directly around one of its parts. That is the statement's own node for an outermost part."""
        return self._parents.get(node, self.node)

    def parents_of(self, node: ast.AST) -> Iterator[ast.AST]:
        """Return the parts around one of its parts, innermost first."""
        while node in self._parents:
            node = self._parents[node]
            yield node

    @property
    def bare_call(self) -> ast.Call | None:
        """The call that is the whole statement, so that its result goes unused."""
        return self.node.value if isinstance(self.node, ast.Expr) and isinstance(self.node.value, ast.Call) else None

    def may_skip(self, node: ast.AST) -> bool:
        """Return whether the statement may run without evaluating one of its parts, such as `b` in `a or b`."""
        return any(isinstance(outer, syntax.CONDITIONALS) for outer in self.parents_of(node))

    def binder_of(self, name: ast.Name) -> ast.AST | None:
        """Return the comprehension or lambda of this statement whose own variable the name is, if there is one."""
        around = list(self.parents_of(name))
        for outer in around:
            is_read_first = isinstance(outer, syntax.COMPREHENSIONS) and outer.generators[0].iter in (name, *around)
            if name.id in syntax.names_bound_by(outer) and not is_read_first:
                return outer
        return None

    @cached_property
    def calls(self) -> list[ast.Call]:
        return [part for part in self.parts if isinstance(part, ast.Call)]

    @cached_property
    def called_names(self) -> set[str]:
        return set(map(syntax.called_name, self.calls))

    @cached_property
    def reads(self) -> set[str]:
        """Return the paths that it reads. A path is a name, an attribute such as `self.memory`, or `stats['loss']`."""
        own = {syntax.base_path(self.node.target)} if isinstance(self.node, ast.AugAssign) else set()
        return {path for top in syntax.header_of(self.node) for path in syntax.paths_in(top) | own if path}

    @cached_property
    def assigns(self) -> set[str]:
        """Return the paths that get a new value."""
        local = {
            id(name) for part in self.parts if isinstance(part, ast.comprehension) for name in ast.walk(part.target)
        }
        stored = [part for part in self._stored if id(part) not in local]
        return {path for part in stored if (path := syntax.path_of(part))}

    @cached_property
    def mutates(self) -> set[str]:
        """Return the paths whose value changes in place."""
        changed: list[ast.AST] = [part for part in self._stored if not syntax.path_of(part)]
        for call in self.calls:
            if isinstance(call.func, ast.Attribute) and syntax.changes_in_place(call.func.attr):
                changed.append(call.func.value)
        return {path for part in changed if (path := syntax.base_path(part))}

    @property
    def _stored(self) -> list[ast.AST]:
        stored = [part for part in self.parts if isinstance(getattr(part, "ctx", None), ast.Store)]
        return [part for part in stored if not isinstance(part, ast.Tuple | ast.List | ast.Starred)]

    @cached_property
    def ancestors(self) -> list["Statement"]:
        """Return the compound statements around it, innermost first."""
        return [self.parent, *self.parent.ancestors] if self.parent else []

    def always_follows(self, other: "Statement") -> bool:
        """Return whether the other comes earlier in this block or in one around it, and so has always run first."""
        return other.index < self.index and any(outer.block is other.block for outer in (self, *self.ancestors))

    @property
    def is_loop(self) -> bool:
        return isinstance(self.node, syntax.LOOPS)

    @property
    def loops(self) -> list["Statement"]:
        """Return the loops around it, innermost first."""
        return [ancestor for ancestor in self.ancestors if ancestor.is_loop]

    @cached_property
    def body(self) -> list["Statement"]:
        """Return the statement itself and every statement under it."""
        return [other for other in self.scope.statements[self.index :] if other is self or self in other.ancestors]

    def full_name(self, call: ast.Call) -> str:
        """Return the callee with imports resolved: `time.sleep` for `sleep(1)`, and `numpy.stack` for `np.stack(x)`."""
        first, dot, rest = (syntax.path_of(call.func) or f"?.{syntax.called_name(call)}").partition(".")
        return self.imports.get(first, first) + dot + rest

    def imported_name(self, node: ast.AST) -> str:
        """Return `numpy.amax` for `np.amax`, or an empty string if the name is not an import here."""
        first, dot, rest = (syntax.path_of(node) or "").partition(".")
        is_imported = first in self.imports and self.scope.home_of(first).parent is None
        return self.imports[first] + dot + rest if is_imported else ""

    @property
    def is_in_class(self) -> bool:
        """Return whether it stands directly in a class's body, where the names that it assigns are attributes."""
        return self.parent is not None and isinstance(self.parent.node, ast.ClassDef)

    @cached_property
    def full_names(self) -> set[str]:
        return {self.full_name(call) for call in self.calls}


class Place(NamedTuple):
    """An expression, with the statement that it is part of."""

    statement: Statement
    node: ast.expr


class Program:
    """All of the user's files, parsed."""

    def __init__(self, sources: Mapping[str, str]) -> None:
        self.lines = {file: text.split("\n") for file, text in sources.items()}
        self.scopes: list[Scope] = []
        self._at: dict[tuple[str, int], Statement] = {}
        for file, text in sources.items():
            # One in a newer grammar than ours, or nested too deeply, is still timed, and goes unexplained.
            if (tree := tree_of(text)) and _depth(tree) <= _DEEPEST_TREE:
                self._add_scope(file, Scope("<module>", tree, None, file, None), imports.bound_by(ast.walk(tree)))

    @property
    def statements(self) -> Iterator[Statement]:
        return (statement for scope in self.scopes for statement in scope.statements)

    def top_of(self, file: str) -> Scope:
        """Return the top level of a file that could be parsed."""
        return next(scope for scope in self.scopes if scope.file == file)

    def file_of(self, module: str) -> str | None:
        """Return the user's file that a module's name stands for, or None for a library or an unseen file."""
        last = module.rpartition(".")[2]
        paths = {scope.file: PurePath(scope.file) for scope in self.scopes if scope.parent is None}
        for file, path in paths.items():
            parts = path.parent.parts if path.stem == "__init__" else (*path.parent.parts, path.stem)
            if last and parts[-module.count(".") - 1 :] == tuple(module.split(".")):
                return file
        return None

    @cached_property
    def classes(self) -> dict[str, Statement]:
        """Return the user's classes, by name."""
        return {found.node.name: found for found in self.statements if isinstance(found.node, ast.ClassDef)}

    def mentions(self, name: str) -> list[Place]:
        """Return every place where a variable or an attribute of this name is read or written."""
        return self._mentions.get(name, [])

    @cached_property
    def _mentions(self) -> dict[str, list[Place]]:
        found = defaultdict(list)
        for statement in self.statements:
            for part in statement.parts:
                if isinstance(part, ast.Name | ast.Attribute):
                    found[part.id if isinstance(part, ast.Name) else part.attr].append(Place(statement, part))
        return found

    def calls_named(self, *names: str) -> list[tuple[Statement, ast.Call]]:
        """Return every call of a function or a method with one of these names, whether or not it ran."""
        places = [place for name in names for place in self.mentions(name)]
        around = [(statement, node, statement.parent_of(node)) for statement, node in places]
        return [
            (statement, call) for statement, node, call in around if isinstance(call, ast.Call) and call.func is node
        ]

    def at(self, file: str, line: int) -> Statement | None:
        """Return the statement on a line."""
        return self._at.get((file, line))

    def text(self, file: str, line: int) -> str:
        """Return the text of a line, which is empty if the file has no such line."""
        lines = self.lines.get(file, [])
        return lines[line - 1] if 0 < line <= len(lines) else ""

    def spot(self, file: str, line: int) -> cells.Spot:
        """Return the line as its author counts it, which in a notebook is from the top of its cell."""
        return cells.spot(file, self.lines.get(file, []), line)

    def callees(self, call: ast.Call) -> list[Scope]:
        """Return the user's functions that a call may mean, going by name."""
        return [scope for scope in self.scopes if scope.name == syntax.called_name(call)]

    def _add_scope(self, file: str, scope: Scope, imported: Mapping[str, str]) -> None:
        def add(block: list[ast.stmt], parent: Statement | None, owner: str | None) -> None:
            for node in block:
                if isinstance(node, syntax.FUNCTIONS):
                    self._add_scope(file, Scope(node.name, node, owner, file, scope), imported)
                    continue
                statement = Statement(file, node, scope, parent, block, len(scope.statements), imported)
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
