"""Functions that work element by element."""

import ast

from hotloop.rewrites.vectoriser import arithmetic, text
from hotloop.rewrites.vectoriser.builder import Builder
from hotloop.rewrites.vectoriser.operations.table import (
    Call,
    operation,
    retyped,
    subject_of,
)
from hotloop.rewrites.vectoriser.values import (
    NUMBER,
    Batch,
    Item,
    is_float,
)


@operation(
    "abs absolute fabs exp log log1p log2 sqrt square tanh sigmoid relu softplus neg negative sign floor ceil sin cos "
    "clamp clip clamp_min clamp_max clip_by_value nan_to_num logical_not isnan isfinite"
)
def _unary(b: Builder, call: Call) -> Item:
    if call.library == "python" and (call.callee != "abs" or arithmetic.is_plain(*call.arguments)):
        raise b.decline(f"`{call.callee}` takes one number at a time")
    if call.name.startswith(("log", "sqrt", "exp")):
        b.may_fail()
    batch = subject_of(b, call)
    result = b.result(call.written(b, b.arranged(batch, batch.held)), batch)
    if call.name.startswith(("is", "logical")):
        return retyped(result, "bool")
    return result if is_float(batch.form.dtype) else retyped(result, "")


@operation("minimum maximum add sub subtract mul multiply div divide pow power logical_and logical_or")
def _pairwise(b: Builder, call: Call) -> Item:
    call.takes_only(b, 2)
    if call.library == "python" or call.name.startswith(("div", "pow")):
        b.may_fail()
    if call.library == "python":
        return arithmetic.binary(b, call.arguments[0], ast.Pow(), call.arguments[1])
    dtype = "bool" * call.name.startswith("logical")
    return arithmetic.combine(b, call.arguments, lambda codes, _: call.written(b, *codes), call.library, dtype)


def extreme_of_two(b: Builder, call: Call) -> Item:
    call.takes_only(b, 2)
    if call.library == "python" and arithmetic.is_plain(*call.arguments):
        return arithmetic.plain(text.call(call.name, *(b.each(item).code for item in call.arguments)), NUMBER)
    if call.library == "python":  # it keeps the first of equals, and the gradient goes with it
        first, second = (b.named(b.batch(item)) if isinstance(item, Batch) else item for item in call.arguments)
        beats = arithmetic.compare(b, second, ast.Gt() if call.name == "max" else ast.Lt(), first)
        return arithmetic.chosen(b, beats, second, first)
    function = f"{b.module('torch')}.{call.name}imum"
    return arithmetic.combine(b, call.arguments, lambda codes, _: text.call(function, *codes), "torch")


@operation("where")
def _where(b: Builder, call: Call) -> Item:
    if len(call.arguments) != 3 or not call.callee:
        raise b.decline("`where` has no batched form with these arguments")
    return arithmetic.chosen(b, call.arguments[0], call.arguments[1], call.arguments[2], call.library)


@operation("dot inner matmul")
def _dot(b: Builder, call: Call) -> Item:
    call.takes_only(b, 2)
    return arithmetic.dot(b, call.arguments[0], call.arguments[1])
