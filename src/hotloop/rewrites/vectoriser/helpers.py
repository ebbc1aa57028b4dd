"""Batch a call of one of the user's own functions, by following it into its body."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from hotloop.rewrites.vectoriser import shaping, text
from hotloop.rewrites.vectoriser.builder import RESULT
from hotloop.rewrites.vectoriser.operations import Call
from hotloop.rewrites.vectoriser.script import Script, locals_of
from hotloop.rewrites.vectoriser.values import Batch, Item, Same, varies
from hotloop.source import syntax
from hotloop.source.program import Scope

if TYPE_CHECKING:
    from hotloop.rewrites.vectoriser.translator import Translator

_DEEPEST = 4


@dataclass(frozen=True)
class Helper:
    script: Script
    scope: Scope
    node: ast.FunctionDef


def called_by(t: Translator, call: ast.Call) -> Helper | None:
    profile, path = t.script.profile, syntax.path_of(call.func)
    if not path or t.script.full_name(call.func).startswith(("numpy.", "torch.", "tensorflow.", "keras.")):
        return None
    scopes = profile.program.callees(call)
    if isinstance(call.func, ast.Attribute) and not t.script.full_name(call.func):
        owner = t.script.seen_anywhere(call.lineno, path.rpartition(".")[0])
        is_self = path.rpartition(".")[0] == "self"
        classes = {s.node.name for s in profile.program.statements if isinstance(s.node, ast.ClassDef)}
        if not is_self and (owner is None or owner.name.rpartition(".")[2] not in classes):
            return None
        own = [scope for scope in scopes if owner and scope.owner == owner.name.rpartition(".")[2]]
        scopes = own or [scope for scope in scopes if scope.owner and (is_self or _ran(t, scope))]
    else:
        scopes = [scope for scope in scopes if not scope.owner]
    scopes = [scope for scope in scopes if scope.statements and (len(scopes) == 1 or _ran(t, scope))]
    if len(scopes) != 1 or not isinstance(scopes[0].node, ast.FunctionDef):
        return None
    file = scopes[0].statements[0].file
    return Helper(t.script if file == t.script.file else Script(profile, file), scopes[0], scopes[0].node)


def _ran(t: Translator, scope: Scope) -> bool:
    return any(map(t.script.profile.runs, scope.statements))


def inlined(t: Translator, node: ast.Call, helper: Helper, call: Call) -> Item:
    b, function = t.b, helper.node
    decorators = [ast.unparse(decorator) for decorator in function.decorator_list]
    no_grad = [decorator for decorator in decorators if "no_grad" in decorator]
    if (
        t.depth >= _DEEPEST
        or set(decorators) - {"staticmethod", *no_grad}
        or function.args.vararg
        or function.args.kwarg
    ):
        raise b.decline(f"hotloop cannot follow the call of `{function.name}`")
    parameters = [parameter.arg for parameter in (*function.args.posonlyargs, *function.args.args)]
    arguments = list(call.arguments)
    if helper.scope.owner and "staticmethod" not in decorators and isinstance(node.func, ast.Attribute):
        arguments.insert(0, t.value(node.func.value))
    given = dict(zip(parameters, arguments, strict=False)) | call.keywords
    name = text.unused_name([RESULT], locals_of(helper.scope))
    body = _returning_into(name, function.body)
    with t.inside(helper.script, locals_of(helper.scope) | {name}, function.body):
        for parameter, default in zip(reversed(parameters), reversed(function.args.defaults), strict=False):
            given.setdefault(parameter, t.value(default))
        for parameter, item in given.items():
            t.define(parameter, item, function.lineno)
        if no_grad:
            with t.without_gradients(f"{b.module('torch')}.no_grad()"):
                t.run(body, {name})
        elif len(body) == 1 and isinstance(body[0], ast.Assign) and shaping.writes(body[0]) == {name}:
            t.locate(body[0])
            return _as_call(t, helper, call, given, body[0].value, t.value(body[0].value))
        else:
            t.run(body, {name})
        return t.value(ast.Name(name, ast.Load())) if name in t.frame.variables else Same("None")


def _returning_into(name: str, block: list[ast.stmt]) -> list[ast.stmt]:
    """The body, with each `return` as an assignment that nothing follows."""
    shaped: list[ast.stmt] = []
    for index, node in enumerate(block):
        rest = block[index + 1 :]
        returns = any(isinstance(part, ast.Return) for part in ast.walk(node))
        if isinstance(node, ast.Return):
            return [*shaped, shaping.assigning(name, node.value)] if node.value else shaped
        if isinstance(node, ast.If) and returns:
            arms = (_returning_into(name, [*arm, *rest]) for arm in (node.body, node.orelse))
            return [*shaped, ast.copy_location(ast.If(node.test, *arms), node)]
        if isinstance(node, ast.With) and returns and not rest:
            return [*shaped, ast.copy_location(ast.With(node.items, _returning_into(name, node.body)), node)]
        if not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
            shaped.append(node)
    return shaped


def _as_call(t: Translator, helper: Helper, call: Call, given: dict[str, Item], body: ast.expr, result: Item) -> Item:
    """Where the batched body is the body itself, on a batch, call the function as the user did."""
    rows = [name for name, item in given.items() if varies(item)]
    if not isinstance(result, Batch) or len(rows) != 1 or not call.arguments or not varies(call.arguments[0]):
        return result
    same = {name: item.code for name, item in given.items() if isinstance(item, Same)}
    pieces = text.renamed(helper.script.source(body), {**same, rows[0]: text.ROW}).split(text.ROW)
    found = re.fullmatch("(.+)".join(map(re.escape, pieces)), result.code) if len(pieces) == 2 else None
    return replace(result, code=call.written(t.b, found[1])) if found and text.is_path(found[1]) else result
