"""Answer small questions about syntax trees."""

import ast
from collections.abc import Iterator

COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
LOOPS = (ast.For, ast.AsyncFor, ast.While)
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
CONDITIONALS = (ast.IfExp, ast.BoolOp, ast.Lambda, *COMPREHENSIONS)  # a part of one of these may never be evaluated

ADDING_METHODS = frozenset({"append", "appendleft", "add", "insert", "put", "put_nowait", "push", "setdefault"})
MERGING_METHODS = frozenset({"extend", "extendleft", "update"})
_OTHER_MUTATORS = frozenset(
    {"pop", "popleft", "popitem", "remove", "discard", "clear", "fill", "sort", "reverse", "rotate"}
)


def changes_in_place(method: str) -> bool:
    """Return whether a method of this name changes its object, as `append` and torch's `add_` do."""
    is_torch_in_place = method.endswith("_") and not method.endswith("__")
    return is_torch_in_place or method in ADDING_METHODS | MERGING_METHODS | _OTHER_MUTATORS


def path_of(node: ast.AST) -> str | None:
    """Return `self.memory` or `stats['loss']` for such an expression, and None for any other."""
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Attribute) and (base := path_of(node.value)):
        return f"{base}.{node.attr}"
    if isinstance(node, ast.Subscript) and (base := path_of(node.value)):
        key = node.slice.value if isinstance(node.slice, ast.Constant) else None
        return f"{base}[{key!r}]" if isinstance(key, str) else None
    return None


def base_path(node: ast.AST) -> str | None:
    """Return the path at the root of an expression: `self.table` for `self.table[s].max()`."""
    while True:
        if isinstance(node, ast.Call):
            node = node.func.value if isinstance(node.func, ast.Attribute) else node.func
        elif path := path_of(node):
            return path
        elif isinstance(node, ast.Attribute | ast.Subscript | ast.Starred):
            node = node.value
        else:
            return None


def last_name(path: str) -> str:
    """Return `memory` for `agent.memory`, and `loss` for `stats['loss']`. That part is the same in every scope."""
    return path.replace("['", ".").replace("']", "").rpartition(".")[2]


def called_name(call: ast.Call) -> str:
    """Return the function's or method's own name."""
    return call.func.attr if isinstance(call.func, ast.Attribute) else getattr(call.func, "id", "")


def paths_in(node: ast.AST) -> set[str]:
    """Return every name and attribute path that an expression reads."""
    return {
        path
        for part in ast.walk(node)
        if isinstance(getattr(part, "ctx", None), ast.Load) and (path := path_of(part)) and path != "self"
    }


def header_of(statement: ast.stmt) -> list[ast.AST]:
    """Return a statement's own parts, without the blocks under it."""
    if isinstance(statement, (*FUNCTIONS, ast.ClassDef)):
        return []
    return [
        part
        for part in ast.iter_child_nodes(statement)
        if not isinstance(part, ast.stmt | ast.ExceptHandler | ast.match_case)
    ]


def blocks_of(statement: ast.AST) -> Iterator[list[ast.stmt]]:
    """Return the blocks directly under a compound statement, such as the two branches of an `if`."""
    for name in ("body", "orelse", "finalbody"):
        if block := getattr(statement, name, None):
            yield block
    for branch in [*getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]:
        yield branch.body


def targets_of(node: ast.Assign | ast.AnnAssign | ast.AugAssign | ast.NamedExpr) -> list[ast.expr]:
    """Return what an assignment assigns to: both `a` and `b` in `a = b = 0`."""
    return node.targets if isinstance(node, ast.Assign) else [node.target]


def is_bare_literal(node: ast.stmt) -> bool:
    """Return whether a statement is only a literal, as a docstring is."""
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def operands(node: ast.AST, *operators: type[ast.operator]) -> list[ast.AST]:
    """Return the terms of a sum, or the factors of a product."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, operators):
        return [*operands(node.left, *operators), *operands(node.right, *operators)]
    return [node]


def keyword(call: ast.Call, name: str | None) -> ast.keyword | None:
    """Return the call's keyword argument of this name. None stands for `**options`."""
    return next((found for found in call.keywords if found.arg == name), None)


def argument(call: ast.Call, position: int, name: str) -> ast.expr | None:
    """Return the argument that a call gives for a parameter, by position or by name."""
    if position < len(call.args):
        return call.args[position]
    found = keyword(call, name)
    return found.value if found else None


def argument_values(call: ast.Call) -> list[ast.expr]:
    """Return all that a call is given, by position and then by name."""
    return [*call.args, *(found.value for found in call.keywords)]


def receiver(call: ast.Call) -> ast.expr | None:
    """Return the object that a method is called on: `self.model` in `self.model.fit(x)`."""
    return call.func.value if isinstance(call.func, ast.Attribute) else None


def is_call(node: ast.AST | None, *names: str) -> bool:
    """Return whether the node calls a function or a method with one of these names."""
    return isinstance(node, ast.Call) and called_name(node) in names


def names_bound_by(node: ast.AST) -> set[str]:
    """Return the variables of a comprehension, or the parameters of a lambda. They mean nothing outside it."""
    if isinstance(node, ast.Lambda):
        return {part.arg for part in ast.walk(node.args) if isinstance(part, ast.arg)}
    targets = [loop.target for loop in node.generators] if isinstance(node, COMPREHENSIONS) else []
    return {part.id for target in targets for part in ast.walk(target) if isinstance(part, ast.Name)}
