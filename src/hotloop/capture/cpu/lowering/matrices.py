"""Matrix products. One with a single row, column or term is a plain loop, and the others use the tile kernel."""

import math

import torch

from hotloop.capture.cpu.expression import Load, NotNative
from hotloop.capture.cpu.lowering.rules import Lowering, rule
from hotloop.capture.cpu.statements import MatrixProduct
from hotloop.capture.tape import View

_MOST_TERMS, _MOST_BLOCKS = 1024, 16  # a longer sum would not stay in the cache, so it is taken in blocks
_MOST_MATRICES = 16  # in a batch: an ensemble of critics has a few, and each becomes a step of its own


def multiply(out: Lowering, target: View, left: View, right: View, bias: View | None = None) -> None:
    """Write `target = left @ right + bias`."""
    (rows, terms), columns = left.shape, right.shape[1]
    if target.dtype != torch.float32 or (bias is not None and bias.overlaps(target)):
        raise NotNative
    if min(rows, terms, columns) > 1:
        if terms > _MOST_TERMS * _MOST_BLOCKS or target.strides[1] != 1:
            raise NotNative
        bias, block = bias and bias.broadcast_to(target.shape), math.ceil(terms / math.ceil(terms / _MOST_TERMS))
        for start in range(0, terms, block):
            length = min(block, terms - start)
            factors = left.narrowed(1, start, length), right.narrowed(0, start, length)
            out.steps.append(MatrixProduct(target, *factors, target if start else bias))
        return
    sums = out.reduce("sum", Load(left.with_axis(2)) * Load(right), (rows, terms, columns), [1]).at(1, 0)
    out.assign(target, Load(sums) if bias is None else Load(sums) + Load(bias))


@rule("mm")
def _mm(out: Lowering, left: View, right: View) -> None:
    multiply(out, out.target, left, right)


@rule("addmm")
def _addmm(out: Lowering, bias: View, left: View, right: View) -> None:
    multiply(out, out.target, left, right, bias)


@rule("mv")
def _mv(out: Lowering, matrix: View, vector: View) -> None:
    multiply(out, out.target.with_axis(1), matrix, vector.with_axis(1))


@rule("baddbmm")
def _baddbmm(out: Lowering, bias: View | None, left: View, right: View) -> None:
    if left.shape[0] > _MOST_MATRICES:
        raise NotNative
    for index in range(left.shape[0]):
        own_bias = bias and bias.broadcast_to(out.target.shape).at(0, index)
        multiply(out, out.target.at(0, index), left.at(0, index), right.at(0, index), own_bias)


@rule("bmm")
def _bmm(out: Lowering, left: View, right: View) -> None:
    _baddbmm(out, None, left, right)
