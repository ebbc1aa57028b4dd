"""Which names a piece of code reads, binds and changes, and which of them later code still needs."""

import ast

from hotloop.source import flow, syntax
from hotloop.source.program import Program, Statement


def reads(*nodes: ast.AST) -> set[str]:
    """The names that these nodes read, other than their own comprehensions' variables."""
    names: set[str] = set()
    for node in nodes:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            names.add(node.target.id)
        inner = reads(*ast.iter_child_nodes(node))
        if isinstance(node, syntax.COMPREHENSIONS):
            inner = (inner - syntax.names_bound_by(node)) | reads(node.generators[0].iter)
        names |= inner
    return names


def writes(*nodes: ast.AST) -> set[str]:
    """The names that these nodes bind."""
    names: set[str] = set()
    for node in nodes:
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif not isinstance(node, syntax.COMPREHENSIONS):
            names |= writes(*ast.iter_child_nodes(node))
    return names


def changes(*nodes: ast.AST) -> set[str]:
    """The paths that these nodes write into. Binding a plain name does not count."""
    parts = [part for node in nodes for part in ast.walk(node)]
    unused_results = [part.value for part in parts if isinstance(part, ast.Expr)]
    paths = set()
    for part in parts:
        if isinstance(part, ast.Attribute | ast.Subscript) and not isinstance(part.ctx, ast.Load):
            paths.add(syntax.base_path(part))
        elif isinstance(part, ast.Call) and isinstance(part.func, ast.Attribute):
            is_sum = part.func.attr == "add" and part not in unused_results  # a tensor's `add`, and not a set's
            if syntax.changes_in_place(part.func.attr) and not is_sum:
                paths.add(syntax.base_path(part.func.value))
    return {path for path in paths if path}


def needed_before(block: list[ast.stmt], later: set[str]) -> set[str]:
    """The names whose present values this block may read, given those that the code after it may read."""
    needed = set(later)
    for node in reversed(block):
        if isinstance(node, ast.If):
            needed = needed_before(node.body, needed) | needed_before(node.orelse, needed) | reads(node.test)
        elif isinstance(node, ast.For):
            needed |= (needed_before(node.body, set()) - writes(node.target)) | reads(node.iter, *node.orelse)
        elif isinstance(node, ast.With):
            needed = needed_before(node.body, needed) | reads(*node.items)
        elif isinstance(node, ast.Assign):
            needed = (needed - writes(node)) | reads(node)
        else:
            needed |= reads(node)
    return needed


def readers(program: Program, source: Statement, name: str) -> list[Statement]:
    """The other statements that may read what a statement, or a whole loop, left in a name."""
    inside = set(source.body) if source.is_loop else {source}
    home = source.scope.home_of(name)
    nearby = [
        statement
        for statement in source.scope.statements
        if statement not in inside and _reads(statement, name) and not inside.isdisjoint(_writers(statement, name))
    ]
    elsewhere = [
        statement
        for scope in program.scopes
        if scope is not source.scope and scope.home_of(name) is home
        for statement in scope.statements
        if _reads(statement, name)
    ]
    return nearby + elsewhere


def _reads(statement: Statement, name: str) -> bool:
    if name not in statement.reads:
        return False
    mentions = [part for part in statement.parts if isinstance(part, ast.Name) and part.id == name]
    return not mentions or not all(map(statement.binder_of, mentions))


def _writers(statement: Statement, name: str) -> list[Statement]:
    """Return the name's definitions, without those that a whole `if` or `with` statement is sure to replace."""
    found = flow.definitions(statement, name)
    for earlier in reversed(statement.scope.statements[: statement.index]):
        always_runs = earlier not in statement.ancestors and statement.always_follows(earlier)
        if always_runs and isinstance(earlier.node, ast.If | ast.With) and name in always_assigned([earlier.node]):
            is_in_every_loop = set(earlier.loops) >= set(statement.loops)
            later = [writer for writer in found if earlier.index <= writer.index]
            return [writer for writer in later if writer.index < statement.index or not is_in_every_loop]
    return found


def always_assigned(block: list[ast.stmt]) -> set[str]:
    """Return the names that have been given a new value whenever this block runs to its end."""
    names: set[str] = set()
    for node in block:
        if isinstance(node, ast.If):
            names |= always_assigned(node.body) & always_assigned(node.orelse)
        elif isinstance(node, ast.With):
            names |= always_assigned(node.body)
        elif isinstance(node, ast.Assign) or (isinstance(node, ast.AnnAssign) and node.value):
            names |= writes(*syntax.targets_of(node))
    return names


def bound_before(statement: Statement) -> set[str]:
    """Return the names of its own scope that are sure to have a value when a statement starts."""
    names = {"self", *statement.scope.parameters}
    for outer in (statement, *statement.ancestors):
        names |= always_assigned(outer.block[: outer.block.index(outer.node)])
        if outer.parent and isinstance(outer.parent.node, ast.For) and outer.block is outer.parent.node.body:
            names |= writes(outer.parent.node.target)
    return names
