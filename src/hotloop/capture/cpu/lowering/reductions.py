"""Operators that combine the elements along some axes: sums, extremes, norms, softmax and layer normalisation."""

from collections.abc import Sequence
from functools import partial
from math import inf, prod
from typing import Any

import torch

from hotloop.capture.cpu.elementary import exp, log
from hotloop.capture.cpu.expression import Expression, Load, NotNative, maximum, minimum, where
from hotloop.capture.cpu.lowering.pointwise import sqrt, typed
from hotloop.capture.cpu.lowering.rules import Lowering, axis_of, positions, rule
from hotloop.capture.tape import View

Dims = Sequence[int] | int | None


def _axes_of(dims: Dims, view: View) -> list[int]:
    """Return the axes that an operator's `dim` argument names. If it names none, it means all."""
    if isinstance(dims, int):
        dims = [dims]
    return [axis_of(dim, view) for dim in dims] if dims and view.shape else list(range(len(view.shape)))


def _with_kept_axes(result: View, source: View, axes: Sequence[int]) -> View:
    """Return a reduction's result as `keepdim=True` would have shaped it."""
    if len(result.shape) < len(source.shape):
        for axis in sorted(axes):
            result = result.with_axis(axis)
    return result


def _total(out: Lowering, value: Expression, source: View, axes: Sequence[int]) -> Expression:
    return Load(out.reduce("sum", value, source.shape, axes))


def _mean_of(out: Lowering, value: Expression, source: View, axes: Sequence[int]) -> Expression:
    return _total(out, value, source, axes) / prod(source.shape[axis] for axis in axes)


@rule("sum")
def _sum(out: Lowering, x: View, dims: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> None:
    if out.target.dtype == torch.bool:
        raise NotNative
    axes = _axes_of(dims, x)
    out.reduce_into(_with_kept_axes(out.target, x, axes), "sum", typed(x, out.target.dtype), x.shape)


@rule("mean")
def _mean(out: Lowering, x: View, dims: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> None:
    axes = _axes_of(dims, x)
    out.assign(_with_kept_axes(out.target, x, axes), _mean_of(out, typed(x, out.target.dtype), x, axes))


def _spread(
    is_root: bool, out: Lowering, x: View, dims: Dims = None, *, correction: float | None = None, keepdim: bool = False
) -> None:
    """The variance or the standard deviation, which PyTorch too works out in float64."""
    axes, values = _axes_of(dims, x), typed(x, torch.float64)
    deviation = values - _mean_of(out, values, x, axes)
    freedom = max(0, prod(x.shape[axis] for axis in axes) - (1 if correction is None else correction))
    variance = _total(out, deviation * deviation, x, axes) / freedom
    out.assign(_with_kept_axes(out.target, x, axes), sqrt(variance) if is_root else variance)


rule("var")(partial(_spread, False))
rule("std")(partial(_spread, True))


@rule("linalg_vector_norm", "norm")
def _norm(
    out: Lowering, x: View, order: float = 2, dims: Dims = None, keepdim: bool = False, *, dtype: Any = None
) -> None:
    if order != 2 or x.dtype != out.target.dtype:
        raise NotNative
    axes = _axes_of(dims, x)
    out.assign(_with_kept_axes(out.target, x, axes), sqrt(_total(out, Load(x) * Load(x), x, axes)))


def _truth(reduction: str, out: Lowering, x: View, dims: Dims = None, keepdim: bool = False) -> None:
    if out.target.dtype != torch.bool or dims == []:
        raise NotNative
    out.reduce_into(_with_kept_axes(out.target, x, _axes_of(dims, x)), reduction, typed(x, torch.bool), x.shape)


rule("all", "_is_all_true")(partial(_truth, "min"))
rule("any", "_is_any_true")(partial(_truth, "max"))


def _position_of(out: Lowering, extreme: View, x: Expression, shape: Sequence[int], axis: int) -> Expression:
    """Return the index of the first element that is the extreme one. NaN counts as the most extreme."""
    is_extreme = x.compare("eq", Load(extreme)) | x.is_nan()
    return Load(out.reduce("min", where(is_extreme, positions(shape, axis), shape[axis]), shape, [axis]))


def position_of_extreme(out: Lowering, reduction: str, x: View, axis: int) -> Expression:
    """Return the index of the "max" or the "min" along an axis."""
    return _position_of(out, out.reduce(reduction, Load(x), x.shape, [axis]), Load(x), x.shape, axis)


def _extreme(reduction: str, out: Lowering, x: View, dims: Dims | View = None, keepdim: bool = False) -> None:
    """Lower `amax`, or `max` of everything, of one axis or of two tensors. The minimum goes the same way."""
    if isinstance(dims, View):
        choose = maximum if reduction == "max" else minimum
        out.finish(choose(typed(x, out.target.dtype), typed(dims, out.target.dtype)))
        return
    axes = _axes_of(dims, x)
    values, *indices = (_with_kept_axes(target, x, axes) for target in out.targets)
    out.reduce_into(values, reduction, Load(x), x.shape)
    if indices:
        if not axes:
            raise NotNative
        out.assign(indices[0], _position_of(out, values, Load(x), x.shape, axes[0]))


def _arg_extreme(reduction: str, out: Lowering, x: View, dim: int | None = None, keepdim: bool = False) -> None:
    long_axes = [axis for axis, size in enumerate(x.shape) if size > 1]
    if dim is None and len(long_axes) != 1:
        raise NotNative
    axis = long_axes[0] if dim is None else axis_of(dim, x)
    position = position_of_extreme(out, reduction, x, axis)
    out.assign(_with_kept_axes(out.target, x, _axes_of(dim, x)), position)


for _reduction in ("max", "min"):
    rule(_reduction, f"a{_reduction}")(partial(_extreme, _reduction))
    rule(f"arg{_reduction}")(partial(_arg_extreme, _reduction))


@rule("logsumexp")
def _logsumexp(out: Lowering, x: View, dims: Dims, keepdim: bool = False) -> None:
    if not x.dtype.is_floating_point:
        raise NotNative
    axes = _axes_of(dims, x)
    largest = Load(out.reduce("max", Load(x), x.shape, axes))
    peak = where(abs(largest).compare("eq", inf), 0, largest)
    out.assign(_with_kept_axes(out.target, x, axes), log(_total(out, exp(Load(x) - peak), x, axes)) + peak)


@rule("_softmax")
def _softmax(out: Lowering, x: View, dim: int, half_to_float: bool) -> None:
    axes = _axes_of(dim, x)
    powers = Load(out.store(exp(Load(x) - Load(out.reduce("max", Load(x), x.shape, axes))), x.shape))
    out.finish(powers / _total(out, powers, x, axes))


@rule("_log_softmax")
def _log_softmax(out: Lowering, x: View, dim: int, half_to_float: bool) -> None:
    axes = _axes_of(dim, x)
    shifted = Load(x) - Load(out.reduce("max", Load(x), x.shape, axes))
    total = out.reduce("sum", exp(shifted), x.shape, axes)
    out.finish(shifted - Load(out.store(log(Load(total)), total.shape)))


@rule("_softmax_backward_data")
def _softmax_backward(out: Lowering, gradient: View, result: View, dim: int, dtype: Any) -> None:
    weighted = _total(out, Load(gradient) * Load(result), result, _axes_of(dim, result))
    out.finish(Load(result) * (Load(gradient) - weighted))


@rule("_log_softmax_backward_data")
def _log_softmax_backward(out: Lowering, gradient: View, result: View, dim: int, dtype: Any) -> None:
    out.finish(Load(gradient) - exp(Load(result)) * _total(out, Load(gradient), result, _axes_of(dim, result)))


@rule("native_layer_norm")
def _layer_norm(out: Lowering, x: View, shape: list[int], weight: View | None, bias: View | None, eps: float) -> None:
    result, mean, inverse_deviation = out.targets
    axes = range(len(x.shape) - len(shape), len(x.shape))
    out.assign(mean, _mean_of(out, Load(x), x, axes))
    centred = Load(x) - Load(mean)
    out.assign(inverse_deviation, 1 / sqrt(_mean_of(out, centred * centred, x, axes) + eps))
    value = centred * Load(inverse_deviation) * (1 if weight is None else Load(weight))
    out.assign(result, value if bias is None else value + Load(bias))


@rule("native_layer_norm_backward")
def _layer_norm_backward(
    out: Lowering, gradient: View, x: View, shape: list[int], mean: View, inverse_deviation: View,
    weight: View | None, bias: View | None, wanted: list[bool],
) -> None:  # fmt: skip
    if len(out.targets) != sum(wanted):
        raise NotNative
    targets = iter(out.targets)
    axes = range(len(x.shape) - len(shape), len(x.shape))
    normalised = (Load(x) - Load(mean)) * Load(inverse_deviation)
    if wanted[0]:
        scaled = Load(gradient) * (1 if weight is None else Load(weight))
        offset, slope = _mean_of(out, scaled, x, axes), _mean_of(out, scaled * normalised, x, axes)
        out.assign(next(targets), (scaled - offset - normalised * slope) * Load(inverse_deviation))
    if wanted[1]:
        out.reduce_into(next(targets), "sum", Load(gradient) * normalised, x.shape)
    if wanted[2]:
        out.reduce_into(next(targets), "sum", Load(gradient), x.shape)
