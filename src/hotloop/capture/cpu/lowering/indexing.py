"""Operators that join tensors, or pick and place elements by index."""

import math
from typing import Any

import torch

from hotloop.capture.cpu.expression import Constant, Expression, Load, NotNative, clamp, where
from hotloop.capture.cpu.lowering.pointwise import typed
from hotloop.capture.cpu.lowering.reductions import position_of_extreme
from hotloop.capture.cpu.lowering.rules import Lowering, axis_of, positions, rule
from hotloop.capture.tape import Operator, View

_MOST_COMPARISONS = 1 << 15


@rule("cat")
def _cat(out: Lowering, parts: list[View], dim: int = 0) -> None:
    axis, start = axis_of(dim, out.target), 0
    for part in parts:
        out.assign(out.target.narrowed(axis, start, part.shape[axis]), Load(part))
        start += part.shape[axis]


@rule("stack")
def _stack(out: Lowering, parts: list[View], dim: int = 0) -> None:
    for index, part in enumerate(parts):
        out.assign(out.target.at(axis_of(dim, out.target), index), Load(part))


@rule("select_backward")
def _select_backward(out: Lowering, gradient: View, shape: list[int], dim: int, index: int) -> None:
    axis = axis_of(dim, out.target)
    out.finish(Constant(0, gradient.dtype))
    out.assign(out.target.at(axis, index % shape[axis]), Load(gradient))


@rule("slice_backward")
def _slice_backward(out: Lowering, gradient: View, shape: list[int], dim: int, start: int, end: int, step: int) -> None:
    if step != 1:
        raise NotNative
    axis = axis_of(dim, out.target)
    first = slice(start, end).indices(shape[axis])[0]
    out.finish(Constant(0, gradient.dtype))
    out.assign(out.target.narrowed(axis, first, gradient.shape[axis]), Load(gradient))


def _checked(
    out: Lowering, index: View, source: View, axis: int, error: type[Exception], lowest: int = 0
) -> Expression:
    """Raise an error for an index that is out of range, and return the index counted from the start.

    It is clamped as well, because a load that uses it may be moved ahead of the check.
    """
    size, value = source.shape[axis], typed(index, torch.int64)
    message = f"index is out of bounds for dimension {axis} with size {size}"
    out.require((value >= lowest) & (value < size), index.shape, error, message)
    return clamp(where(value < 0, value + size, value), 0, size - 1)


@rule("gather")
def _gather(out: Lowering, source: View, dim: int, index: View, *, sparse_grad: bool = False) -> None:
    axis = axis_of(dim, source)
    if len(index.shape) != len(source.shape):
        raise NotNative
    shift = _checked(out, index, source, axis, RuntimeError) * source.strides[axis]
    firsts = source.at(axis, 0).with_axis(axis)
    out.finish(Load(firsts._replace(shape=index.shape), shift))


@rule("index_select")
def _index_select(out: Lowering, source: View, dim: int, index: View) -> None:
    axis = axis_of(dim, source)
    for _ in source.shape[axis + 1 :]:
        index = index.with_axis(len(index.shape))
    error = IndexError if axis == 0 else RuntimeError
    shift = _checked(out, index, source, axis, error) * source.strides[axis]
    out.finish(Load(source.at(axis, 0).with_axis(axis), shift))


@rule("index")
def _index(out: Lowering, source: View, indices: list[View | None]) -> None:
    """Index the first axes, as in `states[rows]` or `values[rows, actions]`."""
    rest = source
    shift: Expression = Constant(0, torch.int64)
    for axis, index in enumerate(indices):
        if index is None:
            raise NotNative
        for _ in source.shape[len(indices) :]:
            index = index.with_axis(len(index.shape))
        shift += _checked(out, index, source, axis, IndexError, -source.shape[axis]) * source.strides[axis]
        rest = rest.at(0, 0)
    out.finish(Load(rest, shift))


def _chosen_places(out: Lowering, base: View, dim: int, index: View) -> Expression:
    """Return whether each element is the one that is named. Only one index for each row is native, as with actions."""
    axis = axis_of(dim, base)
    if index.shape != base.narrowed(axis, 0, 1).shape:
        raise NotNative
    return positions(base.shape, axis).compare("eq", _checked(out, index, base, axis, RuntimeError))


def _scattered(source: Any, index: View, dtype: torch.dtype) -> Expression:
    if isinstance(source, View) and source.shape != index.shape:
        raise NotNative
    return typed(source, dtype)


@rule("scatter")
def _scatter(out: Lowering, base: View, dim: int, index: View, source: Any) -> None:
    out.finish(where(_chosen_places(out, base, dim, index), _scattered(source, index, base.dtype), Load(base)))


@rule("scatter_add")
def _scatter_add(out: Lowering, base: View, dim: int, index: View, source: View) -> None:
    if not base.dtype.is_floating_point:
        raise NotNative
    out.finish(
        where(_chosen_places(out, base, dim, index), Load(base) + _scattered(source, index, base.dtype), Load(base))
    )


@rule("index_add")
def _index_add(out: Lowering, base: View, dim: int, index: View, source: View, *, alpha: float = 1) -> None:
    """Compare every index with every place, which is quick for short vectors such as C51's atoms."""
    shape = (*index.shape, *base.shape)
    is_short = len(base.shape) == len(index.shape) == 1 and math.prod(shape) <= _MOST_COMPARISONS
    if not (is_short and base.dtype.is_floating_point):
        raise NotNative
    places = out.store(_checked(out, index, base, 0, IndexError).to(torch.int32), index.shape)
    is_chosen = positions(shape, 1).to(torch.int32).compare("eq", Load(places.with_axis(1)))
    sums = out.reduce("sum", where(is_chosen, Load(source.with_axis(1)), 0), shape, [0]).at(0, 0)
    out.finish(Load(base) + Load(sums) * alpha)


@rule("multinomial")
def _multinomial(out: Lowering, weights: View, count: int, replacement: bool = False, *, generator: Any = None) -> None:
    """Draw one index as PyTorch does: that of the largest weight, after each is divided by an exponential draw."""
    if count != 1 or not weights.is_contiguous:
        raise NotNative
    axis, weight = len(weights.shape) - 1, Load(weights)
    message = "probability tensor contains either `inf`, `nan` or element < 0"
    out.require((weight >= 0) & (weight < math.inf), weights.shape, RuntimeError, message)
    totals = out.reduce("sum", weight, weights.shape, [axis])
    message = "invalid multinomial distribution (sum of probabilities <= 0)"
    out.require(Load(totals) > 0, totals.shape, RuntimeError, message)
    draws = View.of_new_buffer(weights.shape, weights.dtype, weights.buffer.device)
    options = {} if generator is None else {"generator": generator}
    out.steps.append(Operator.in_place(torch.ops.aten.exponential_.default, draws, **options))
    out.finish(position_of_extreme(out, "max", out.store(weight / Load(draws), weights.shape), axis))
