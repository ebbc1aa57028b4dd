"""Put a loop's body into the few forms that the translator knows. The user's own nodes are never changed."""

import ast
from collections.abc import Callable

from hotloop.source import liveness, syntax

NewName = Callable[[str], str]
_NO_COLUMN = -1  # marks a statement that has a line, for evidence, but no text of its own


def without_jumps(block: list[ast.stmt], jumps: tuple[type[ast.stmt], ...] = (ast.Continue,)) -> list[ast.stmt]:
    """`if done: continue` and what follows it become an `if` and its `else`."""
    for index, node in enumerate(block):
        if isinstance(node, jumps):
            return block[:index]
        if isinstance(node, ast.If) and _may_jump(node, jumps):
            rest = block[index + 1 :]
            arms = (without_jumps([*arm, *rest], jumps) for arm in (node.body, node.orelse))
            return [*block[:index], ast.copy_location(ast.If(node.test, *arms), node)]
    return block


def _may_jump(node: ast.stmt, jumps: tuple[type[ast.stmt], ...]) -> bool:
    inner = (*node.body, *node.orelse) if isinstance(node, ast.If) else ()
    return isinstance(node, jumps) or any(_may_jump(other, jumps) for other in inner)


def returning_into(name: str, block: list[ast.stmt]) -> list[ast.stmt]:
    """A function's body, with each `return` as an assignment that nothing follows, and without its docstring."""
    result: list[ast.stmt] = []
    for index, node in enumerate(block):
        rest = block[index + 1 :]
        returns = any(isinstance(part, ast.Return) for part in ast.walk(node))
        if isinstance(node, ast.Return):
            return [*result, assigning(name, node.value)] if node.value else result
        if isinstance(node, ast.If) and returns:
            arms = (returning_into(name, [*arm, *rest]) for arm in (node.body, node.orelse))
            return [*result, ast.copy_location(ast.If(node.test, *arms), node)]
        if isinstance(node, ast.With) and returns and not rest:
            return [*result, ast.copy_location(ast.With(node.items, returning_into(name, node.body)), node)]
        if not does_nothing(node):
            result.append(node)
    return result


def does_nothing(node: ast.stmt) -> bool:
    """Tell whether it is `pass`, or a bare literal such as a docstring."""
    return isinstance(node, ast.Pass) or syntax.is_bare_literal(node)


def with_shared_endings(block: list[ast.stmt], new_name: NewName) -> list[ast.stmt]:
    """Where both arms of an `if` end by filling the same place, they name the value and the place is filled after."""
    result: list[ast.stmt] = []
    for node in block:
        if isinstance(node, ast.With):
            body = with_shared_endings(node.body, new_name)
            result.append(node if body == node.body else ast.copy_location(ast.With(node.items, body), node))
        elif isinstance(node, ast.If):
            result += _split_endings(node, new_name)
        else:
            result.append(node)
    return result


def _split_endings(node: ast.If, new_name: NewName) -> list[ast.stmt]:
    arms = [with_shared_endings(arm, new_name) for arm in (node.body, node.orelse)]
    endings: list[ast.stmt] = []
    for first, second in zip(reversed(range(len(arms[0]))), reversed(range(len(arms[1]))), strict=False):
        pair = arms[0][first], arms[1][second]
        if not _place_filled_by(pair[0]) or _place_filled_by(pair[0]) != _place_filled_by(pair[1]):
            break
        if ast.dump(pair[0]) == ast.dump(pair[1]):
            endings.insert(0, pair[1])
            del arms[0][first], arms[1][second]
            continue
        if endings and any(map(_reads_what_it_fills, (*endings, *pair))):
            break
        name = new_name(_hint_for(pair[0]))
        arms[0][first], arms[1][second] = (
            ast.copy_location(ast.Assign([ast.Name(name, ast.Store())], _filling(ending)), ending) for ending in pair
        )
        endings.insert(0, _refilled(pair[1], variable(name, pair[1])))
        if isinstance(pair[0], ast.Assign):
            break  # what comes before may read the array that is written
    if arms == [node.body, node.orelse]:
        return [node]
    return [ast.copy_location(ast.If(node.test, *arms), node), *endings]


def appended(node: ast.stmt) -> tuple[ast.expr, ast.expr] | None:
    """The list and the value of `values.append(value)`."""
    match node:
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=collection, attr="append"), args=[value])):
            return (collection, value) if syntax.path_of(collection) else None
    return None


def variable(name: str, at: ast.stmt | ast.expr) -> ast.Name:
    """A read of a name, as if it stood on that node's line."""
    return ast.copy_location(ast.Name(name, ast.Load()), at)


def appending(name: str, value: ast.expr) -> ast.stmt:
    """The statement `name.append(value)`."""
    call = ast.Call(ast.Attribute(ast.Name(name, ast.Load()), "append", ast.Load()), [value], [])
    return _synthetic(ast.Expr(call), value)


def assigning(name: str, value: ast.expr) -> ast.stmt:
    """The statement `name = value`."""
    return _synthetic(ast.Assign([ast.Name(name, ast.Store())], value), value)


def is_synthetic(node: ast.stmt) -> bool:
    """Tell whether this file made the statement, so that it has no text or comments of its own."""
    return node.col_offset == _NO_COLUMN


def _synthetic(node: ast.stmt, at: ast.stmt | ast.expr) -> ast.stmt:
    ast.fix_missing_locations(ast.copy_location(node, at))
    node.col_offset = _NO_COLUMN
    return node


def _place_filled_by(node: ast.stmt) -> str:
    """A key that is the same for two appends to one list, or two stores to one item. It is empty for the rest."""
    if found := appended(node):
        return ast.dump(found[0])
    match node:
        case ast.Assign(targets=[ast.Subscript() as target]):
            return ast.dump(target)
    return ""


def _filling(node: ast.stmt) -> ast.expr:
    if found := appended(node):
        return found[1]
    assert isinstance(node, ast.Assign)
    return node.value


def _reads_what_it_fills(node: ast.stmt) -> bool:
    if not isinstance(node, ast.Assign):
        return False
    return syntax.base_path(node.targets[0]) in liveness.reads(node.value) | syntax.paths_in(node.value)


def _hint_for(node: ast.stmt) -> str:
    found = appended(node)
    return f"new_{syntax.last_name(syntax.path_of(found[0]) or '')}" if found else "new_values"


def _refilled(node: ast.stmt, value: ast.expr) -> ast.stmt:
    if isinstance(node, ast.Assign):
        return _synthetic(ast.Assign(node.targets, value), node)
    assert isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)
    return _synthetic(ast.Expr(ast.Call(node.value.func, [value], [])), node)
