"""What follows a layer's product, and its derivative: pooling, the activation and dropout."""

import numpy as np

from hotloop.kernels.arrays import Floats
from hotloop.kernels.jit import subroutine
from hotloop.kernels.tanh import tanh_in_place

NO_ACTIVATION, RELU, TANH = range(3)
_ZERO = np.float32(0)
_ONE = np.float32(1)


@subroutine
def pool(sums: Floats, window: int, columns: int, outputs: Floats, winners: Floats) -> None:
    """Take the largest of each `window` rows, and note its place. Of equal values the first wins, as in PyTorch."""
    for start in range(0, outputs.size, columns):
        best, winner, first = outputs[start:], winners[start:], sums[start * window :]
        for column in range(columns):
            best[column], winner[column] = first[column], _ZERO
        for place in range(1, window):
            rival, label = first[place * columns :], np.float32(place)
            for column in range(columns):
                # Selecting from loaded values avoids a masked store, which is slow on AMD.
                held, offered = best[column], rival[column]
                winner[column] = max(winner[column], label if offered > held else _ZERO)
                best[column] = max(held, offered)


@subroutine
def unpool(output_deltas: Floats, winners: Floats, window: int, columns: int, sum_deltas: Floats) -> None:
    for start in range(0, output_deltas.size, columns):
        incoming, winner = output_deltas[start:], winners[start:]
        for place in range(window):
            outgoing, label = sum_deltas[start * window + place * columns :], np.float32(place)
            for column in range(columns):
                delta = incoming[column]
                outgoing[column] = delta if winner[column] == label else _ZERO


@subroutine
def activate(values: Floats, activation: int) -> None:
    if activation == TANH:
        tanh_in_place(values)
    elif activation == RELU:
        for index in range(values.size):
            values[index] *= _ONE if values[index] > _ZERO else _ZERO  # multiplying lets NaN through


@subroutine
def drop_out(values: Floats, rate: float, key: np.uint32) -> None:
    """Each value's fate is a hash of its index and the key, which vectorises as a stream of numbers would not."""
    threshold, scale = np.uint32(rate * 2**32), np.float32(1 / (1 - rate))
    for index in range(values.size):
        bits = np.uint32(np.uint32(index) + key)
        bits = np.uint32((bits ^ (bits >> np.uint32(16))) * np.uint32(0x7FEB352D))
        bits = np.uint32((bits ^ (bits >> np.uint32(15))) * np.uint32(0x846CA68B))
        values[index] *= scale if bits >= threshold else _ZERO


@subroutine
def differentiate(values: Floats, activation: int, dropout: float, deltas: Floats) -> None:
    """Carry `deltas` back through the activation. Dropout follows only a ReLU, so its zeros need no mask."""
    if activation == TANH:
        for index in range(values.size):
            deltas[index] *= _ONE - values[index] * values[index]
    elif activation == RELU:
        scale = np.float32(1 / (1 - dropout))
        for index in range(values.size):
            deltas[index] *= scale if values[index] > _ZERO else _ZERO
