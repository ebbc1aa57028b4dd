"""Tell what a call calls: a network, a loss, a library function, or one of the user's own functions."""

from __future__ import annotations

import ast
import builtins
from dataclasses import replace
from typing import TYPE_CHECKING

from hotloop.recording.events import Value
from hotloop.rewrites.rewrite import Declined
from hotloop.rewrites.tools import lookup
from hotloop.rewrites.vectoriser import arithmetic, helpers, networks, purity, text
from hotloop.rewrites.vectoriser.operations import OPERATIONS, Call, constant, losses
from hotloop.rewrites.vectoriser.script import locals_of
from hotloop.rewrites.vectoriser.values import (
    NUMBER,
    Batch,
    Distribution,
    Each,
    Form,
    Group,
    Item,
    Library,
    Same,
    form_of,
    varies,
)
from hotloop.source import syntax

if TYPE_CHECKING:
    from hotloop.rewrites.vectoriser.translator import Translator

_RUNS_A_NETWORK = ("predict", "predict_on_batch", "forward", "call", "__call__")
_GIVES_A_NUMBER = {"len", "int", "float", "bool", "round", "abs", "min", "max", "pow", "item", "index", "isinstance"}
_FILLS = ("zeros", "ones", "empty")
_WRAPS = ("tensor", "as_tensor", "FloatTensor", "Tensor", "array", "asarray", "constant")


def network_of(t: Translator, node: ast.Call) -> tuple[ast.expr, Value] | None:
    """The network that a call runs, and the expression that names it."""
    func = node.func
    owner = func.value if isinstance(func, ast.Attribute) and func.attr in _RUNS_A_NETWORK else func
    path = syntax.path_of(owner)
    seen = t.script.seen_anywhere(node.lineno, path) if path else None
    if seen is None or not seen.layers or losses.is_loss(seen):
        return None
    is_users_own = syntax.called_name(node).startswith("predict") and owner is not func and not networks.is_keras(seen)
    return None if is_users_own else (owner, seen)


def evaluate(t: Translator, node: ast.Call) -> Item:
    b, func = t.b, node.func
    name = syntax.called_name(node)
    if found := network_of(t, node):
        owner = t.value(found[0])
        if not isinstance(owner, Same) or not t.may_batch(found[1]):
            raise b.decline("this network changes from one row to the next")
        callee = owner.code if found[0] is func else f"{owner.code}.{name}"
        call = Call("" if found[0] is func else name, "python", callee, *_arguments(t, node))
        return networks.call(b, found[1], owner.code, call, _recorded(t, node, found[1]))
    path = syntax.path_of(func)
    seen = t.script.seen_anywhere(node.lineno, path) if path else None
    if isinstance(func, ast.Call) and not func.args and not func.keywords:
        seen = losses.loss_named(t.script.full_name(func.func))
    if seen and seen.type == "object" and losses.is_loss(seen):
        callee = t.script.source(func) if path is None else b.each(t.value(func)).code
        return losses.call_object(b, seen, Call(name, "torch", callee, *_arguments(t, node)))
    if helper := helpers.called_by(t, node):
        return _call_helper(t, node, helper)

    library = _library_of(t, node)
    if library:
        call = Call(name, library, b.each(t.value(func)).code, *_arguments(t, node))
    elif isinstance(func, ast.Attribute):
        receiver = t.value(func.value)
        arguments, keywords = _arguments(t, node)
        form = None if isinstance(receiver, Group | Distribution) else receiver.form
        call = Call(name, form.library if form else "python", "", [receiver, *arguments], keywords)
    else:
        raise b.decline(f"`{ast.unparse(func)}` is not a function that hotloop can see into")
    is_pure = purity.is_pure_call(t.script, node)
    if not any(map(varies, [*call.arguments, *call.keywords.values()])):
        if not is_pure:
            raise b.decline(f"`{ast.unparse(func)}` may do something different for each row")
        return _same_result(t, node, call)
    if name in ("len", "size", "dim") and (size := _size(t, call)):
        return size
    try:
        with b.undone_if_declined():
            is_python_method = (
                not call.callee and call.library == "python" and not isinstance(call.arguments[0], Distribution | Batch)
            )
            if name not in OPERATIONS or (not call.arguments and not call.keywords) or is_python_method:
                raise b.decline(f"`{ast.unparse(func)[-40:]}` has no batched form")
            return OPERATIONS[name](b, call)
    except Declined:
        if not is_pure or _holds_a_batch([*call.arguments, *call.keywords.values()]):
            raise
        return _row_by_row(t, node, call)


def _arguments(t: Translator, node: ast.Call) -> tuple[list[Item], dict[str, Item]]:
    arguments: list[Item] = []
    for argument in node.args:
        if isinstance(argument, ast.Starred):
            spread = t.value(argument.value)
            sizes = constant(spread)
            if not isinstance(sizes, tuple) or not isinstance(spread, Same):
                raise t.b.decline("the number of arguments here is not known")
            codes = [
                f"{spread.code}[{at}]" if text.is_path(spread.code) else f"{size:.0f}" for at, size in enumerate(sizes)
            ]
            arguments += [Same(code, NUMBER, constant=size) for code, size in zip(codes, sizes, strict=True)]
        else:
            arguments.append(t.value(argument))
    if any(keyword.arg is None for keyword in node.keywords):
        raise t.b.decline("the keywords here are not known")
    return arguments, {keyword.arg or "": t.value(keyword.value) for keyword in node.keywords}


def _holds_a_batch(items: list[Item]) -> bool:
    return any(
        _holds_a_batch(list(item.items)) if isinstance(item, Group) else isinstance(item, Batch | Distribution)
        for item in items
    )


def _library_of(t: Translator, node: ast.Call) -> Library | None:
    full_name = t.script.full_name(node.func)
    root = full_name.partition(".")[0]
    if "keras" in full_name.split(".")[:2]:
        seen = t.script.profile.detail.values.values()
        has_tensorflow = any(value.name == "tensorflow" for line in seen for value in line.values())
        return "tensorflow" if root == "tensorflow" or has_tensorflow else "torch"
    for library in ("numpy", "torch", "tensorflow"):
        if root == library:
            return library
    is_builtin = (
        isinstance(node.func, ast.Name) and hasattr(builtins, node.func.id) and node.func.id not in t.frame.assigned
    )
    return "python" if full_name or is_builtin else None


def _recorded(t: Translator, node: ast.Call, network: Value) -> Value | None:
    """A call of this network in the run: this very one if it was seen, or else one of the same network or its twin."""
    path = syntax.path_of(node.func)
    if own := t.script.seen(node.lineno, f"{path}()"):
        return own
    suffix = f".{syntax.called_name(node)}()" if syntax.called_name(node) in _RUNS_A_NETWORK else "()"
    known = t.script.profile.detail.networks
    others = [
        (value.id != network.id, call)
        for values in t.script.profile.detail.values.values()
        for name, value in values.items()
        if value.layers and (call := values.get(name + suffix))
        if value.id == network.id
        or (
            value.layers == network.layers
            and network.id not in known
            and len({str(n.layers) for n in known.values()}) == 1
        )
    ]
    return min(others, key=lambda pair: pair[0])[1] if others else None


def _result_seen(t: Translator, node: ast.Call) -> Value | None:
    path = syntax.path_of(node.func)
    call = t.script.seen_anywhere(node.lineno, f"{path}()") if path else None
    return call.items[0] if call else None


def _call_helper(t: Translator, node: ast.Call, helper: helpers.Helper) -> Item:
    b = t.b
    arguments, keywords = _arguments(t, node)
    call = Call(helper.scope.name, "python", b.each(t.value(node.func)).code, arguments, keywords)
    reached = lookup.reached_from(t.script.profile.program, helper.scope.statements)
    shared = {syntax.last_name(path) for s in reached for path in s.reads if path not in locals_of(s.scope)}
    changing = t.loop.changed_by_calls | set(map(syntax.last_name, t.changed | t.loop.shared_variables))
    is_pure = purity.is_pure_function(helper.script, helper.scope) and not shared & changing
    if is_pure and not any(map(varies, [*arguments, *keywords.values()])):
        return _same_result(t, node, call)
    is_encoder = is_pure and not _holds_a_batch([*arguments, *keywords.values()])
    if is_encoder and not t.writes_into_result_of(node) and (earlier := b.recall(_as_written(t, call))):
        return earlier
    try:
        with t.undone_if_declined():
            result = helpers.inlined(t, node, helper, call)
    except Declined:
        if not is_pure:
            raise
        return _row_by_row(t, node, call)
    is_settled = isinstance(result, Batch) and b.is_placeholder(result.code) and result.code not in b.differentiable
    if is_encoder and is_settled and isinstance(result, Batch) and not t.writes_into_result_of(node):
        b.remember(_as_written(t, call), result)
    return result


def _as_written(t: Translator, call: Call) -> str:
    codes = [t.b.each(item).code for item in call.arguments]
    codes += [f"{name}={t.b.each(item).code}" for name, item in call.keywords.items()]
    return text.call(call.callee, *codes) if call.callee else text.method(codes[0], call.name, *codes[1:])


def _row_by_row(t: Translator, node: ast.Call, call: Call) -> Item:
    """A call with no side effects can stay as it is, in a comprehension."""
    if call.library != "python" or call.name not in ("isinstance", "abs", "len"):
        t.b.may_fail()
    seen = _result_seen(t, node)
    is_number = call.library == "python" and (call.name in _GIVES_A_NUMBER or call.callee.startswith("math."))
    is_number &= all(
        isinstance(item, Group) or getattr(item, "form", None) is None or arithmetic.is_plain(item)
        for item in call.arguments
    )
    code = _as_written(t, call)
    return arithmetic.plain(code, NUMBER) if is_number and not seen else Each(code, form_of(seen), seen)


def _size(t: Translator, call: Call) -> Item | None:
    subject = call.arguments[0]
    if not isinstance(subject, Batch | Each) or not subject.form or subject.form.library == "python":
        return None
    shape, axis = subject.form.shape, constant(call.get(1, "dim"))
    if call.name == "size" and axis is None:
        return Same(str(shape), constant=tuple(map(float, shape)))
    size = len(shape) if call.name == "dim" else shape[int(axis) if isinstance(axis, float) else 0]
    return Same(str(size), NUMBER, constant=float(size))


def _same_result(t: Translator, node: ast.Call, call: Call) -> Same:
    code, first = _as_written(t, call), call.get(0)
    seen = _result_seen(t, node)
    known = first if isinstance(first, Same) else Same("")
    sizes = known.form.shape if known.form else ()
    if call.name == "len" and isinstance(known.constant, tuple) and known.code.startswith("("):
        return Same(str(len(known.constant)), NUMBER, constant=float(len(known.constant)))
    if call.name in ("len", "size") and (length := (sizes[0] if sizes else known.seen and known.seen.length)):
        is_first_axis = call.name == "len" or constant(call.get(1)) == 0
        return Same(code, NUMBER, constant=float(length)) if is_first_axis else Same(code)
    if call.name == "item" or (
        call.library == "python" and (call.name in _GIVES_A_NUMBER or call.callee.startswith("math."))
    ):
        return Same(code, NUMBER)
    dtype = {"torch": "float32", "numpy": "float64"}.get(call.library, "") * ("dtype" not in call.keywords)
    device = t.b.each(call.keywords["device"]).code if "device" in call.keywords else ""
    shape = constant(first) if len(call.arguments) == 1 else tuple(map(constant, call.arguments))
    shape = shape if isinstance(shape, tuple) else (shape,)
    if call.name in _FILLS and call.callee and all(isinstance(size, float) for size in shape):
        return Same(
            code,
            Form(call.library, tuple(int(size) for size in shape if isinstance(size, float)), dtype, device=device),
        )
    if call.name in _WRAPS and call.callee and first and constant(first) is not None:
        return Same(
            code, Form(call.library, t.b.form(first).shape, dtype * ("." in t.b.each(first).code), device=device)
        )
    if call.name in ("to", "detach", "clone", "copy", "cpu") and not call.callee and known.form:
        return Same(code, replace(known.form, dtype=known.form.dtype * (call.name != "to")))
    return Same(code, form_of(seen), seen)
