"""Operators that compute each element from the matching elements of their arguments."""

import inspect
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from hotloop.capture.cpu.elementary import exp, expm1, log, log1p, sigmoid, tanh
from hotloop.capture.cpu.expression import Constant, Expression, Load, NotNative, Operand, maximum, minimum, where
from hotloop.capture.cpu.lowering.rules import Lowering, rule
from hotloop.capture.tape import View

Formula = Callable[..., Expression]
_FLOATS = (torch.float32, torch.float64)
_NUMBERS = (*_FLOATS, torch.int64, torch.int32)
_BITS = (torch.bool, torch.int64, torch.int32, torch.uint8)


def typed(value: Any, dtype: torch.dtype) -> Expression:
    """Return a view or a number as an expression of this dtype."""
    return Load(value).to(dtype) if isinstance(value, View) else Constant(value, dtype)


def _promoted(left: Any, right: Any) -> torch.dtype:
    """Return the dtype in which PyTorch would combine two views or numbers."""
    examples: list[Any] = [
        torch.empty([0] if each.shape else [], dtype=each.dtype, device="meta") if isinstance(each, View) else each
        for each in (left, right)
    ]
    return torch.result_type(*examples)


def pointwise(*names: str, dtypes: tuple[torch.dtype, ...] = _FLOATS) -> Callable[[Formula], Formula]:
    """Register a formula, which gets the first argument and each tensor as expressions of the result's dtype."""

    def register(formula: Formula) -> Formula:
        signature = inspect.signature(formula)

        def lower_formula(out: Lowering, first: Any, *args: Any, **kwargs: Any) -> None:
            dtype = out.target.dtype
            is_narrowed = any(isinstance(each, View) and _is_wider(each, out.target) for each in args)
            if dtype not in dtypes or is_narrowed or not kwargs.keys() <= signature.parameters.keys():
                raise NotNative
            operands = [typed(each, dtype) if isinstance(each, View) else each for each in args]
            out.finish(formula(typed(first, dtype), *operands, **kwargs))

        rule(*names)(lower_formula)
        return formula

    return register


def _is_wider(operand: View, target: View) -> bool:
    """Whether an in-place operator computes in a wider dtype than its target's, as in `float32 += float64`."""
    return operand.dtype != target.dtype and _promoted(operand, target) != target.dtype


# Copies and constants


@rule("clone", "_to_copy")
def _clone(out: Lowering, source: View, *, pin_memory: bool | None = None, **layout_and_dtype: Any) -> None:
    if pin_memory or "out" in layout_and_dtype:
        raise NotNative
    out.finish(Load(source))


@rule("copy")
def _copy(out: Lowering, target: View, source: Any, non_blocking: bool = False) -> None:
    out.finish(typed(source, target.dtype))


@rule("fill", "full", "full_like", "new_full", "scalar_tensor")
def _fill(out: Lowering, *args: Any, **layout_and_dtype: Any) -> None:
    out.finish(typed(args[-1], out.target.dtype))


@rule("zero", "zeros", "zeros_like", "new_zeros", "empty", "empty_like", "empty_strided", "new_empty")
@rule("new_empty_strided")
def _zeros(out: Lowering, *shape: Any, **layout_and_dtype: Any) -> None:
    out.finish(Constant(0, out.target.dtype))


@rule("ones", "ones_like", "new_ones")
def _ones(out: Lowering, *shape: Any, **layout_and_dtype: Any) -> None:
    out.finish(Constant(1, out.target.dtype))


@rule("where")
def _where(out: Lowering, condition: View, if_true: Any, if_false: Any) -> None:
    dtype = out.target.dtype
    out.finish(where(typed(condition, torch.bool), typed(if_true, dtype), typed(if_false, dtype)))


@rule("masked_fill")
def _masked_fill(out: Lowering, source: View, mask: View, value: Any) -> None:
    _where(out, mask, value, source)


# Comparisons and logic


def _compare(relation: str, out: Lowering, left: View, right: Any) -> None:
    dtype = _promoted(left, right)
    if dtype in (torch.uint8, torch.int32) and not isinstance(right, View):
        raise NotNative  # the number might not fit
    out.finish(typed(left, dtype).compare(relation, typed(right, dtype)))


def _logical(operation: str, out: Lowering, left: View, right: View) -> None:
    out.finish(typed(left, torch.bool).apply(operation, typed(right, torch.bool)))


for _relation in ("eq", "ne", "lt", "le", "gt", "ge"):
    rule(_relation)(partial(_compare, _relation))
for _operation in ("and", "or", "xor"):
    rule(f"logical_{_operation}")(partial(_logical, _operation))
pointwise("bitwise_and", dtypes=_BITS)(operator.and_)
pointwise("bitwise_or", dtypes=_BITS)(operator.or_)
pointwise("bitwise_not", dtypes=_BITS)(operator.invert)


@rule("logical_not")
def _logical_not(out: Lowering, x: View) -> None:
    out.finish(~typed(x, torch.bool))


@rule("isnan")
def _isnan(out: Lowering, x: View) -> None:
    out.finish(Load(x).is_nan())


# Arithmetic

pointwise("mul", dtypes=_NUMBERS)(operator.mul)
pointwise("neg", dtypes=_NUMBERS)(operator.neg)
pointwise("abs")(operator.abs)
pointwise("div")(operator.truediv)
pointwise("maximum", "clamp_min", dtypes=_NUMBERS)(maximum)
pointwise("minimum", "clamp_max", dtypes=_NUMBERS)(minimum)
for _function in (exp, expm1, log, log1p, sigmoid, tanh):
    pointwise(_function.__name__)(_function)


@pointwise("add", dtypes=_NUMBERS)
def _add(x: Expression, other: Operand, alpha: float = 1) -> Expression:
    return x + x.like(other) * alpha


@pointwise("sub", dtypes=_NUMBERS)
def _sub(x: Expression, other: Operand, alpha: float = 1) -> Expression:
    return x - x.like(other) * alpha


@pointwise("rsub", dtypes=_NUMBERS)
def _rsub(x: Expression, other: Operand, alpha: float = 1) -> Expression:
    return x.like(other) - x * alpha


@pointwise("addcmul")
def _addcmul(x: Expression, first: Expression, second: Expression, value: float = 1) -> Expression:
    return x + first * _one_factor(value) * second


@pointwise("addcdiv")
def _addcdiv(x: Expression, dividend: Expression, divisor: Expression, value: float = 1) -> Expression:
    return x + dividend * _one_factor(value) / divisor


def _one_factor(value: Operand) -> float:
    if isinstance(value, Expression):  # a `_foreach_` form, with one factor for each tensor of its lists
        raise NotNative
    return value


@pointwise("lerp")
def _lerp(start: Expression, end: Expression, weight: Operand) -> Expression:
    weight, distance = start.like(weight), end - start
    return where(abs(weight) < 0.5, start + weight * distance, end - distance * (1 - weight))


@pointwise("reciprocal")
def _reciprocal(x: Expression) -> Expression:
    return 1 / x


@pointwise("sqrt")
def sqrt(x: Expression) -> Expression:
    return x.apply("sqrt")


@pointwise("rsqrt")
def _rsqrt(x: Expression) -> Expression:
    return 1 / sqrt(x)


@pointwise("floor")
def _floor(x: Expression) -> Expression:
    return x.apply("floor")


@pointwise("ceil")
def _ceil(x: Expression) -> Expression:
    return -(-x).apply("floor")


@pointwise("remainder", dtypes=(torch.int64,))
def _remainder(x: Expression, divisor: Operand) -> Expression:
    """Only the case by which a discrete distribution checks that a sample is a whole number is native."""
    if divisor != 1:
        raise NotNative
    return x.like(0)


@pointwise("pow")
def _pow(x: Expression, exponent: Operand) -> Expression:
    match exponent:
        case 0:
            return x.like(1)
        case 1:
            return x
        case 2:
            return x * x
        case 3:
            return x * x * x
        case 0.5:
            return sqrt(x)
        case -0.5:
            return _rsqrt(x)
        case -1:
            return 1 / x
        case -2:
            return 1 / (x * x)
    if x.dtype != torch.float64:  # the C library's takes one number at a time, which will do for Adam's few
        raise NotNative
    return x.apply("pow", exponent)


@pointwise("sign", "sgn")
def _sign(x: Expression) -> Expression:
    return (x > 0).to(x.dtype) - (x < 0).to(x.dtype)


@pointwise("clamp", dtypes=_NUMBERS)
def _clamp(x: Expression, lowest: Operand | None = None, highest: Operand | None = None) -> Expression:
    if lowest is not None:
        x = maximum(x, lowest)
    return x if highest is None else minimum(x, highest)


# Activations, and their derivatives


@pointwise("relu")
def _relu(x: Expression) -> Expression:
    return where(x < 0, 0, x)


@pointwise("threshold_backward")
def _threshold_backward(gradient: Expression, x: Expression, threshold: float) -> Expression:
    return where(x <= threshold, 0, gradient)


@pointwise("leaky_relu")
def _leaky_relu(x: Expression, slope: float = 0.01) -> Expression:
    return where(x > 0, x, x * slope)


@pointwise("leaky_relu_backward")
def _leaky_relu_backward(gradient: Expression, x: Expression, slope: float, is_result: bool) -> Expression:
    return where(x > 0, gradient, gradient * slope)


@pointwise("tanh_backward")
def _tanh_backward(gradient: Expression, result: Expression) -> Expression:
    return gradient * (-result).apply("multiply_add", result, 1)


@pointwise("sigmoid_backward")
def _sigmoid_backward(gradient: Expression, result: Expression) -> Expression:
    return gradient * (1 - result) * result


@pointwise("silu")
def _silu(x: Expression) -> Expression:
    return x / (1 + exp(-x))


@pointwise("silu_backward")
def _silu_backward(gradient: Expression, x: Expression) -> Expression:
    gate = sigmoid(x)
    return gradient * gate * (1 + x * (1 - gate))


@pointwise("elu")
def _elu(x: Expression, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Expression:
    return where(x > 0, x * scale, expm1(x * input_scale) * (alpha * scale))


@pointwise("elu_backward")
def _elu_backward(
    gradient: Expression, alpha: float, scale: float, input_scale: float, is_result: bool, x: Expression
) -> Expression:
    slope = x + alpha * scale if is_result else exp(x * input_scale) * (alpha * scale)
    return where(x > 0, gradient * scale, gradient * input_scale * slope)


@pointwise("softplus")
def _softplus(x: Expression, beta: float = 1, threshold: float = 20) -> Expression:
    return where(x * beta > threshold, x, log1p(exp(x * beta)) / beta)


@pointwise("softplus_backward")
def _softplus_backward(gradient: Expression, x: Expression, beta: float, threshold: float) -> Expression:
    power = exp(x * beta)
    return where(x * beta > threshold, gradient, gradient * power / (power + 1))
