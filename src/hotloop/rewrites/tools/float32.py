"""Make a statement's NumPy arrays float32, where they would have been float64."""

import ast

from hotloop.analysis.profile import Profile
from hotloop.rewrites.tools import header
from hotloop.rewrites.tools.draft import Draft
from hotloop.source import syntax
from hotloop.source.program import Statement

_DTYPE_POSITION = {"zeros": 1, "ones": 1, "empty": 1, "array": 1, "asarray": 1, "full": 2, "eye": 3}
_FLOAT64 = {"float", "double", "float64", "float_"}


def narrow(profile: Profile, draft: Draft, statement: Statement, root: ast.AST) -> list[ast.expr]:
    """Edit the outermost expressions under `root` that bring float64 in, and return them."""
    if isinstance(root, ast.Call) and _narrow_call(draft, statement, root):
        return [root]
    if isinstance(root, ast.BinOp) and isinstance(root.op, ast.Div) and _is_bytes(profile, statement, root.left):
        draft.follow(statement, root.left, f".astype({_float32(draft, statement)})")
        return [root]
    children = [root.value] if isinstance(root, ast.Subscript) else list(ast.iter_child_nodes(root))
    return [node for child in children for node in narrow(profile, draft, statement, child)]


def _float32(draft: Draft, statement: Statement) -> str:
    return header.imported(draft, statement, "numpy.float32")


def _is_bytes(profile: Profile, statement: Statement, node: ast.expr) -> bool:
    value = profile.values(statement).get(syntax.base_path(node) or "")
    is_picked = not any(isinstance(part, ast.Call) for part in ast.walk(node))
    return is_picked and value is not None and (value.type, value.dtype) == ("array", "uint8")


def _narrow_call(draft: Draft, statement: Statement, call: ast.Call) -> bool:
    name, is_numpy = syntax.called_name(call), statement.full_name(call).startswith("numpy.")
    if name == "astype" or (is_numpy and name in _DTYPE_POSITION):
        dtype = syntax.argument(call, _DTYPE_POSITION.get(name, 0), "dtype")
        if dtype is None:
            draft.set_keyword(statement, call, "dtype", _float32(draft, statement))
        elif syntax.last_name(ast.unparse(dtype).strip("'")) in _FLOAT64:
            draft.replace(statement, dtype, _float32(draft, statement))
        else:
            return False
    elif name == "mean" and syntax.argument(call, 1 if is_numpy else 0, "axis") and not syntax.keyword(call, "dtype"):
        draft.set_keyword(statement, call, "dtype", _float32(draft, statement))
    elif name == "dot" and call.args and isinstance(call.args[-1], ast.List):
        draft.surround(statement, call.args[-1], f"{_float32(draft, statement)}(", ")")
    else:
        return False
    return True
