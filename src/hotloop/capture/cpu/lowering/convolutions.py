"""Convolutions as matrix products over copied patches (im2col), and max pooling.

The work is done on pictures in the order rows, height, width, channels, so that each patch is a few contiguous runs.
"""

from collections.abc import Sequence
from itertools import product
from math import prod
from typing import Any, NamedTuple

import torch

from hotloop.capture.cpu.expression import Constant, Expression, Load, NotNative, where
from hotloop.capture.cpu.lowering.matrices import multiply
from hotloop.capture.cpu.lowering.rules import Lowering, positions, rule
from hotloop.capture.tape import View

_MOST_PATCH_VALUES = 1 << 22  # beyond this, copying the patches costs more than PyTorch's direct kernels lose
_MOST_TAPS, _MOST_POOLED_TAPS = 64, 9  # each becomes a statement of its own


class _Window(NamedTuple):
    """The place of a kernel on a picture. Each field is a height and a width."""

    size: Sequence[int]
    stride: Sequence[int]
    dilation: Sequence[int]
    places: Sequence[int]  # how many it takes

    @property
    def taps(self) -> list[tuple[int, ...]]:
        return list(product(*map(range, self.size)))

    def patches(self, pictures: View) -> View:
        """Return a view whose axes are the picture, the window's place, the tap within it, and the channel."""
        between, down, across, channel = pictures.strides
        moves = down * self.stride[0], across * self.stride[1]
        taps = down * self.dilation[0], across * self.dilation[1]
        shape = (pictures.shape[0], *self.places, *self.size, pictures.shape[3])
        return View(pictures.buffer, pictures.offset, shape, (between, *moves, *taps, channel))

    def under(self, tap: tuple[int, ...], pictures: View) -> View:
        """Return the pixels that one tap meets."""
        return self.patches(pictures).at(3, tap[0]).at(3, tap[1])


def channels_last(view: View) -> View:
    if len(view.shape) != 4:
        raise NotNative
    return view.permuted([0, 2, 3, 1])


def _pair(sizes: int | Sequence[int]) -> tuple[int, int]:
    return (sizes, sizes) if isinstance(sizes, int) else (sizes[0], sizes[-1])


def _temporary(shape: Sequence[int], like: View) -> View:
    return View.of_new_buffer(shape, like.dtype, like.buffer.device)


def _matrix(out: Lowering, view: View, row_axes: int) -> View:
    """Join a view's first axes into rows and the others into columns, in a copy unless it is contiguous."""
    view = view if view.is_contiguous else out.store(Load(view), view.shape)
    rows, columns = prod(view.shape[:row_axes]), prod(view.shape[row_axes:])
    return view._replace(shape=(rows, columns), strides=(columns, 1))


def _multiply_into(out: Lowering, target: View, row_axes: int, left: View, right: View, bias: View | None) -> None:
    sums = target if target.is_contiguous else _temporary(target.shape, target)
    multiply(out, _matrix(out, sums, row_axes), left, right, bias)
    if sums is not target:
        out.assign(target, Load(sums))


def _with_border(out: Lowering, pictures: View, padding: tuple[int, int]) -> tuple[View, View]:
    """Return new pictures of zeros that are larger by the padding, and the part of them inside that border."""
    rows, height, width, channels = pictures.shape
    padded = _temporary((rows, height + 2 * padding[0], width + 2 * padding[1], channels), pictures)
    out.assign(padded, Constant(0, pictures.dtype))
    return padded, padded.narrowed(1, padding[0], height).narrowed(2, padding[1], width)


class _Convolution:
    """What the forward and the backward pass share."""

    def __init__(
        self,
        pictures: View,
        weight: View,
        result: View,
        stride: list[int],
        padding: list[int],
        dilation: list[int],
        transposed: bool,
        _output_padding: list[int],
        groups: int,
    ) -> None:
        self.pictures, self.filters, self.result = map(channels_last, (pictures, weight, result))
        self.window = _Window(weight.shape[2:], _pair(stride), _pair(dilation), result.shape[2:])
        self.padding = _pair(padding)
        is_large = self.window.patches(self.pictures).numel > _MOST_PATCH_VALUES or len(self.window.taps) > _MOST_TAPS
        if transposed or groups != 1 or is_large:
            raise NotNative

    def patch_matrix(self, out: Lowering) -> View:
        """Return a matrix with one row for each place of the window."""
        pictures = self.pictures
        if any(self.padding):
            pictures, inside = _with_border(out, pictures, self.padding)
            out.assign(inside, Load(self.pictures))
        elif not pictures.is_contiguous:
            pictures = out.store(Load(pictures), pictures.shape)
        return _matrix(out, self.window.patches(pictures), 3)

    def add_up_patches(self, out: Lowering, patches: View, target: View) -> None:
        """Give each pixel the sum over the patches that it is in."""
        sums, inside = _with_border(out, target, self.padding)
        for down, across in self.window.taps:
            pixels = self.window.under((down, across), sums)
            out.assign(pixels, Load(pixels) + Load(patches.at(3, down).at(3, across)))
        out.assign(target, Load(inside))


@rule("convolution")
def _convolution(out: Lowering, pictures: View, weight: View, bias: View | None, *options: Any) -> None:
    layer = _Convolution(pictures, weight, out.target, *options)
    filters = _matrix(out, layer.filters, 1).permuted([1, 0])
    _multiply_into(out, layer.result, 3, layer.patch_matrix(out), filters, bias)


@rule("convolution_backward")
def _convolution_backward(
    out: Lowering, gradient: View, pictures: View, weight: View, _bias_shape: object, *options: Any
) -> None:
    *settings, wanted = options
    layer = _Convolution(pictures, weight, gradient, *settings)
    if len(out.targets) != sum(wanted):
        raise NotNative
    targets, gradients = iter(out.targets), _matrix(out, layer.result, 3)
    if wanted[0]:
        patches = _temporary(layer.window.patches(layer.pictures).shape, pictures)
        multiply(out, _matrix(out, patches, 3), gradients, _matrix(out, layer.filters, 1))
        layer.add_up_patches(out, patches, channels_last(next(targets)))
    if wanted[1]:
        _multiply_into(out, channels_last(next(targets)), 1, gradients.permuted([1, 0]), layer.patch_matrix(out), None)
    if wanted[2]:
        out.reduce_into(next(targets), "sum", Load(gradients), gradients.shape)


def _pooling_window(
    result: View,
    size: list[int],
    stride: Sequence[int] = (),
    padding: int | list[int] = 0,
    dilation: int | list[int] = 1,
    ceil_mode: bool = False,
) -> _Window:
    window = _Window(_pair(size), _pair(stride or size), _pair(dilation), channels_last(result).shape[1:3])
    if ceil_mode or any(_pair(padding)) or len(window.taps) > _MOST_POOLED_TAPS or not result.dtype.is_floating_point:
        raise NotNative
    return window


def _pixel_numbers(window: _Window, tap: tuple[int, ...], pictures: View) -> Expression:
    """Return the place of each pixel under a tap, counted along its picture's rows as PyTorch does."""
    shape, width = window.under(tap, pictures).shape, pictures.shape[2]
    down, across = (
        positions(shape, axis + 1) * window.stride[axis] + tap[axis] * window.dilation[axis] for axis in (0, 1)
    )
    return down * width + across


@rule("max_pool2d_with_indices")
def _max_pool(out: Lowering, pictures: View, *options: Any) -> None:
    """Of equal values the first is chosen, and of NaNs the last."""
    window, pictures = _pooling_window(out.target, *options), channels_last(pictures)
    first, *others = window.taps
    best: Expression = Load(window.under(first, pictures))
    number, shape = _pixel_numbers(window, first, pictures).to(torch.int32), window.under(first, pictures).shape
    for tap in others:
        value = Load(window.under(tap, pictures))
        wins = (value > best) | value.is_nan()
        number = Load(out.store(where(wins, _pixel_numbers(window, tap, pictures).to(torch.int32), number), shape))
        best = Load(out.store(where(wins, value, best), shape))
    for target, result in zip(out.targets, (best, number), strict=True):
        out.assign(channels_last(target), result)


@rule("max_pool2d_with_indices_backward")
def _max_pool_backward(out: Lowering, gradient: View, _pictures: View, *options: Any) -> None:
    *settings, chosen = options
    window, sums = _pooling_window(gradient, *settings), channels_last(out.target)
    out.assign(sums, Constant(0, sums.dtype))
    for tap in window.taps:
        pixels = window.under(tap, sums)
        is_chosen = Load(channels_last(chosen)).compare("eq", _pixel_numbers(window, tap, sums))
        out.assign(pixels, Load(pixels) + where(is_chosen, Load(channels_last(gradient)), 0))
