"""Gradient clipping, Adam, AdamW and RMSprop, with the arithmetic of `torch.optim`."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hotloop.kernels.arrays import Floats, Integers
from hotloop.kernels.jit import subroutine
from hotloop.kernels.sums import dot

_ZERO = np.float32(0)
# A dead unit's moments, and with weight decay its weights, shrink until they are denormal, which is many times slower
# on some CPUs. Values below these are flushed to zero; the first one's square is still a normal number.
_NEGLIGIBLE = np.float32(1e-16)
_NEGLIGIBLE_SQUARE = np.float32(1e-36)


class FusedOptimizer(NamedTuple):
    """One rule covers all three: RMSprop is Adam with no momentum and no bias correction."""

    first_moment: Floats
    second_moment: Floats
    peak_second_moment: Floats
    steps_taken: Integers
    beta1: float
    beta2: float
    eps: float
    corrects_bias: bool
    amsgrad: bool
    l2_penalty: float
    decoupled_decay: float
    max_grad_norm: float
    max_grad_value: float


@subroutine
def _clip_gradients(optimizer: FusedOptimizer, gradients: Floats) -> None:
    scale = np.float32(1)
    if optimizer.max_grad_norm:
        norm = math.sqrt(dot(gradients, gradients))
        scale = np.float32(min(1.0, optimizer.max_grad_norm / (norm + 1e-6)))
    if scale < 1 or optimizer.max_grad_value:
        limit = np.float32(optimizer.max_grad_value if optimizer.max_grad_value else math.inf)
        for index in range(gradients.size):
            gradient = gradients[index] * scale
            gradient = limit if gradient > limit else gradient
            gradients[index] = -limit if gradient < -limit else gradient


@subroutine
def step(optimizer: FusedOptimizer, parameters: Floats, gradients: Floats, learning_rate: float) -> None:
    """Clip the gradients in place, and then move the parameters by one step."""
    _clip_gradients(optimizer, gradients)
    optimizer.steps_taken[0] += 1
    if optimizer.amsgrad:
        _move_with_amsgrad(optimizer, parameters, gradients, learning_rate)
    else:
        _move(optimizer, parameters, gradients, learning_rate)


def _mover(amsgrad: bool) -> Callable[[FusedOptimizer, Floats, Floats, float], None]:
    """Return the loop that moves the parameters, with `amsgrad` as a constant.

    As a variable it would become a mask on the peaks, which are otherwise never touched. A masked access to memory that
    has no page yet is so slow that it tripled the time of a convolutional network's update.
    """

    @subroutine
    def move(optimizer: FusedOptimizer, parameters: Floats, gradients: Floats, learning_rate: float) -> None:
        number = optimizer.steps_taken[0]
        first_correction = second_correction = 1.0
        if optimizer.corrects_bias:
            first_correction -= optimizer.beta1 ** float(number)
            second_correction -= optimizer.beta2 ** float(number)
        step_size = np.float32(learning_rate / first_correction)
        root_scale = np.float32(1 / math.sqrt(second_correction))
        beta1, gain1 = np.float32(optimizer.beta1), np.float32(1 - optimizer.beta1)
        beta2, gain2 = np.float32(optimizer.beta2), np.float32(1 - optimizer.beta2)
        eps, l2_penalty = np.float32(optimizer.eps), np.float32(optimizer.l2_penalty)
        shrink = np.float32(1 - learning_rate * optimizer.decoupled_decay)
        firsts, seconds, peaks = optimizer.first_moment, optimizer.second_moment, optimizer.peak_second_moment

        for index in range(parameters.size):
            parameter = parameters[index]
            gradient = _flush(gradients[index] + l2_penalty * parameter, _NEGLIGIBLE)
            first = _flush(beta1 * firsts[index] + gain1 * gradient, _NEGLIGIBLE)
            second = _flush(beta2 * seconds[index] + gain2 * gradient * gradient, _NEGLIGIBLE_SQUARE)
            firsts[index], seconds[index] = first, second
            if amsgrad:
                peaks[index] = second = max(second, peaks[index])
            change = step_size * first / (np.sqrt(second) * root_scale + eps)
            parameters[index] = _flush(parameter * shrink - change, _NEGLIGIBLE)

    return move


_move, _move_with_amsgrad = _mover(amsgrad=False), _mover(amsgrad=True)


@subroutine
def _flush(value: np.float32, threshold: np.float32) -> np.float32:
    return _ZERO if abs(value) < threshold else value
