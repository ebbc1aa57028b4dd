"""Put a loop's body into the few forms that the translator knows. The user's own nodes are never changed."""

import ast
from collections.abc import Callable

from hotloop.rewrites.vectoriser.script import names_under
from hotloop.source import syntax

NewName = Callable[[str], str]
_MUTATORS = {"append", "appendleft", "extend", "insert", "pop", "popleft", "remove", "clear", "update", "fill", "sort"}


def without_jumps(block: list[ast.stmt], jumps: tuple[type[ast.stmt], ...] = (ast.Continue,)) -> list[ast.stmt]:
    """`if done: continue` and what follows it become an `if` and its `else`."""
    for index, node in enumerate(block):
        if isinstance(node, jumps):
            return block[:index]
        if isinstance(node, ast.If) and _jumps(node, jumps):
            rest = block[index + 1 :]
            arms = (without_jumps([*arm, *rest], jumps) for arm in (node.body, node.orelse))
            return [*block[:index], ast.copy_location(ast.If(node.test, *arms), node)]
    return block


def _jumps(node: ast.stmt, jumps: tuple[type[ast.stmt], ...]) -> bool:
    inner = (*node.body, *node.orelse) if isinstance(node, ast.If) else ()
    return isinstance(node, jumps) or any(_jumps(other, jumps) for other in inner)


def with_shared_endings(block: list[ast.stmt], new_name: NewName) -> list[ast.stmt]:
    """Where both arms of an `if` end by filling the same place, they name the value and the place is filled after."""
    shaped: list[ast.stmt] = []
    for node in block:
        if isinstance(node, ast.With):
            body = with_shared_endings(node.body, new_name)
            shaped.append(node if body == node.body else ast.copy_location(ast.With(node.items, body), node))
        elif isinstance(node, ast.If):
            shaped += _split_endings(node, new_name)
        else:
            shaped.append(node)
    return shaped


def _split_endings(node: ast.If, new_name: NewName) -> list[ast.stmt]:
    arms = [with_shared_endings(arm, new_name) for arm in (node.body, node.orelse)]
    endings: list[ast.stmt] = []
    ends = [len(arm) for arm in arms]
    while all(ends) and (place := _place(arms[0][ends[0] - 1])) and place == _place(arms[1][ends[1] - 1]):
        ends = [end - 1 for end in ends]
        last = [arm[end] for arm, end in zip(arms, ends, strict=True)]
        if ast.dump(last[0]) == ast.dump(last[1]):
            endings.insert(0, last[1])
            for arm, end in zip(arms, ends, strict=True):
                del arm[end]
            continue
        if any(_reads_what_it_fills(ending) for ending in (*endings, *last)) and endings:
            break
        name = new_name(_subject(last[0]))
        for arm, end, ending in zip(arms, ends, last, strict=True):
            arm[end] = ast.copy_location(ast.Assign([ast.Name(name, ast.Store())], _filling(ending)), ending)
        endings.insert(0, _refilled(last[1], ast.copy_location(ast.Name(name, ast.Load()), last[1])))
        if isinstance(last[0], ast.Assign):
            break  # what comes before may read the array that is written
    if arms == [node.body, node.orelse]:
        return [node]
    return [ast.copy_location(ast.If(node.test, *arms), node), *endings]


def appended(node: ast.stmt) -> tuple[ast.expr, ast.expr] | None:
    """The list and the value of `values.append(value)`."""
    call = node.value if isinstance(node, ast.Expr) else None
    if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute) and call.func.attr == "append":
        return (call.func.value, call.args[0]) if len(call.args) == 1 and syntax.path_of(call.func.value) else None
    return None


def appending(name: str, value: ast.expr) -> ast.stmt:
    call = ast.Call(ast.Attribute(ast.Name(name, ast.Load()), "append", ast.Load()), [value], [])
    return _made_up(ast.Expr(call), value)


def assigning(name: str, value: ast.expr) -> ast.stmt:
    return _made_up(ast.Assign([ast.Name(name, ast.Store())], value), value)


def is_made_up(node: ast.stmt) -> bool:
    """It has a line, for evidence, and no text or comments of its own."""
    return node.col_offset < 0


def _made_up(node: ast.stmt, at: ast.stmt | ast.expr) -> ast.stmt:
    ast.fix_missing_locations(ast.copy_location(node, at))
    node.col_offset = -1
    return node


def _place(node: ast.stmt) -> str:
    if found := appended(node):
        return f"{ast.unparse(found[0])}.append"
    is_store = isinstance(node, ast.Assign) and len(node.targets) == 1 and isinstance(node.targets[0], ast.Subscript)
    return ast.unparse(node.targets[0]) if isinstance(node, ast.Assign) and is_store else ""


def _filling(node: ast.stmt) -> ast.expr:
    found = appended(node)
    value: ast.expr = found[1] if found else vars(node)["value"]
    return value


def _reads_what_it_fills(node: ast.stmt) -> bool:
    return isinstance(node, ast.Assign) and syntax.base_path(node.targets[0]) in names_under(node.value)


def _subject(node: ast.stmt) -> str:
    found = appended(node)
    return f"new_{syntax.last_name(syntax.path_of(found[0]) or '')}" if found else "new_values"


def _refilled(node: ast.stmt, value: ast.expr) -> ast.stmt:
    if isinstance(node, ast.Assign):
        return _made_up(ast.Assign(node.targets, value), node)
    return _made_up(ast.Expr(ast.Call(vars(node)["value"].func, [value], [])), node)


def reads(*nodes: ast.AST) -> set[str]:
    """The names that these nodes read, short of their own comprehensions' variables."""
    names: set[str] = set()
    for node in nodes:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            names.add(node.target.id)
        inner = reads(*ast.iter_child_nodes(node))
        if isinstance(node, syntax.COMPREHENSIONS):
            inner = inner - writes(*(part.target for part in node.generators)) | reads(node.generators[0].iter)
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
    """The paths that these nodes write into, short of binding a name."""
    paths = set()
    for part in (part for node in nodes for part in ast.walk(node)):
        if isinstance(part, ast.Attribute | ast.Subscript) and not isinstance(part.ctx, ast.Load):
            paths.add(syntax.base_path(part))
        elif isinstance(part, ast.Call) and isinstance(part.func, ast.Attribute) and _mutates(part.func.attr):
            paths.add(syntax.base_path(part.func.value))
    return {path for path in paths if path}


def _mutates(method: str) -> bool:
    return method in _MUTATORS or method.endswith("_")


def needed_before(block: list[ast.stmt], later: set[str]) -> set[str]:
    """The names whose present values this block, or the code after it, may read."""
    needed = set(later)
    for node in reversed(block):
        if isinstance(node, ast.If):
            needed = needed_before(node.body, needed) | needed_before(node.orelse, needed) | reads(node.test)
        elif isinstance(node, ast.For):
            needed |= needed_before(node.body, set()) - writes(node.target) | reads(node.iter)
        elif isinstance(node, ast.With):
            needed = needed_before(node.body, needed) | reads(*node.items)
        else:
            needed = needed - (writes(node) if isinstance(node, ast.Assign) else set()) | reads(node)
    return needed
