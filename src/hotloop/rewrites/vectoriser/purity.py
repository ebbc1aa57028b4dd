"""Which calls can be moved, repeated or skipped without anything else noticing."""

import ast

from hotloop.rewrites.tools import lookup
from hotloop.rewrites.vectoriser import shaping
from hotloop.rewrites.vectoriser.operations import OPERATIONS
from hotloop.rewrites.vectoriser.script import Script, locals_of
from hotloop.source import syntax
from hotloop.source.program import Scope

_LIBRARIES = ("numpy", "torch", "tensorflow", "keras", "math", "copy", "cv2", "skimage", "PIL", "itertools")
_NOT_PURE = (
    "rand", "sample", "dropout", "multinomial", "bernoulli", "poisson", "gumbel", "shuffle", "choice", "save", "load",
    "seed", "grad", "backward", "show", "write", "print", "copyto", "put", "summary", "set_", ".normal(", "optim",
)  # fmt: skip
_BUILTINS = {
    "abs", "all", "any", "bool", "divmod", "enumerate", "float", "int", "isinstance", "len", "list", "max", "min",
    "pow", "range", "reversed", "round", "sorted", "str", "sum", "tuple", "type", "zip",
}  # fmt: skip
_METHODS = {*OPERATIONS, "index", "count", "get", "size", "dim", "std", "repeat", "swapaxes", "nonzero", "values"} - {
    "add"
}


def is_pure_call(script: Script, call: ast.Call) -> bool:
    """For a call of a library's function, a builtin or a method."""
    name, full_name = syntax.called_name(call), script.full_name(call.func)
    if name.endswith("_") or any(keyword.arg in ("out", "inplace") for keyword in call.keywords):
        return False
    if full_name:
        return full_name.partition(".")[0] in _LIBRARIES and not any(word in f"{full_name}(" for word in _NOT_PURE)
    return name in (_BUILTINS if isinstance(call.func, ast.Name) else _METHODS)


def is_pure_function(script: Script, scope: Scope, callers: tuple[Scope, ...] = ()) -> bool:
    """Whether one of the user's functions only computes its result, and runs no network."""
    program = script.profile.program
    own = locals_of(scope) - {*scope.parameters, "self"}
    if scope in callers or any(
        isinstance(part, ast.Global | ast.Nonlocal | ast.Yield) for part in ast.walk(scope.node)
    ):
        return False
    if not shaping.changes(scope.node) <= own:
        return False
    for statement in scope.statements:
        if isinstance(statement.node, ast.AugAssign) and not shaping.writes(statement.node) <= own:
            return False  # it may change the caller's array in place
        for call in statement.calls:
            callees = lookup.callees(program, statement, call)
            fills_own = isinstance(call.func, ast.Attribute) and syntax.path_of(
                call.func.value
            ) in own & shaping.changes(call)
            if is_pure_call(script, call) or (
                fills_own and not any(map(syntax.called_name(call).count, ("normal", "uniform", "random")))
            ):
                continue
            if len(callees) != 1 or not callees[0].statements:
                return False
            if not is_pure_function(
                Script(script.profile, callees[0].statements[0].file), callees[0], (*callers, scope)
            ):
                return False
    return True
