"""Small questions about syntax trees."""

import ast
from collections.abc import Iterator

COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
LOOPS = (ast.For, ast.AsyncFor, ast.While)
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def path_of(node: ast.AST) -> str | None:
    """`self.memory` or `stats['loss']` for such an expression, and None for any other."""
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Attribute) and (base := path_of(node.value)):
        return f"{base}.{node.attr}"
    if isinstance(node, ast.Subscript) and (base := path_of(node.value)):
        key = node.slice.value if isinstance(node.slice, ast.Constant) else None
        return f"{base}[{key!r}]" if isinstance(key, str) else None
    return None


def base_path(node: ast.AST) -> str | None:
    """The path at the root of an expression: `self.table` for `self.table[s].max()`."""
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
    """`memory` for `agent.memory`, and `loss` for `stats['loss']`: what stays the same in every scope."""
    return path.replace("['", ".").replace("']", "").rpartition(".")[2]


def called_name(call: ast.Call) -> str:
    """The function's or method's own name."""
    return call.func.attr if isinstance(call.func, ast.Attribute) else getattr(call.func, "id", "")


def paths_in(node: ast.AST) -> set[str]:
    """Every name and attribute path that an expression reads."""
    return {
        path
        for part in ast.walk(node)
        if isinstance(getattr(part, "ctx", None), ast.Load) and (path := path_of(part)) and path != "self"
    }


def header_of(statement: ast.stmt) -> list[ast.AST]:
    """A statement's own parts, without the blocks under it."""
    if isinstance(statement, (*FUNCTIONS, ast.ClassDef)):
        return []
    return [
        part
        for part in ast.iter_child_nodes(statement)
        if not isinstance(part, ast.stmt | ast.ExceptHandler | ast.match_case)
    ]


def blocks_of(statement: ast.AST) -> Iterator[list[ast.stmt]]:
    for name in ("body", "orelse", "finalbody"):
        if block := getattr(statement, name, None):
            yield block
    for branch in [*getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]:
        yield branch.body


def operands(node: ast.AST, *operators: type[ast.operator]) -> list[ast.AST]:
    """The terms of a sum, or the factors of a product."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, operators):
        return [*operands(node.left, *operators), *operands(node.right, *operators)]
    return [node]
