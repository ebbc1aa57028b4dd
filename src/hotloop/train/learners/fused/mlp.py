"""Forward and backward passes through an MLP of any depth and width."""

from typing import NamedTuple, cast

import numpy as np

from hotloop.train.arrays import Floats, Integers, aligned_zeros
from hotloop.train.jit import kernel, subroutine
from hotloop.train.learners.fused.products import make_panel, multiply
from hotloop.train.network import Network

_ZERO = np.float32(0)
_ONE = np.float32(1)
# For plain booleans, which it takes as literals, Numba would compile `multiply` anew for each pair.
_AS_IS, _TRANSPOSED = cast(bool, np.False_), cast(bool, np.True_)


class FusedMlp(NamedTuple):
    """A network's shape, and room for one batch to pass through it. Networks of one shape can share it."""

    widths: Integers
    is_tanh: bool
    activations: Floats
    """Each layer's output, one `[rows, width]` block after another."""
    scratch: Floats
    panel: Floats


def make_mlp(network: Network, batch_size: int) -> FusedMlp:
    return FusedMlp(
        widths=np.array(network.widths, np.int64),
        is_tanh=network.activation == "tanh",
        activations=aligned_zeros(batch_size * sum(network.widths[1:])),
        scratch=aligned_zeros(batch_size * max(network.widths[1:])),
        panel=make_panel(),
    )


@subroutine
def forward(mlp: FusedMlp, parameters: Floats, inputs: Floats) -> Floats:
    """The outputs for a batch, as a view that the next pass overwrites."""
    layer_count = mlp.widths.size - 1
    for layer in range(layer_count):
        weight, bias = _layer_parameters(mlp.widths, parameters, layer)
        outputs = _layer_outputs(mlp.widths, mlp.activations, inputs.shape[0], layer)
        multiply(inputs, _AS_IS, weight, _TRANSPOSED, bias, outputs, mlp.panel)
        if layer < layer_count - 1:
            _activate(outputs.ravel(), mlp.is_tanh)
        inputs = outputs
    return inputs


@subroutine
def backward(mlp: FusedMlp, parameters: Floats, inputs: Floats, gradients: Floats) -> None:
    """Fill `gradients`, once the caller has replaced the outputs of `forward` with the loss's gradient at them.

    Each layer's activations are replaced by their gradient in turn, which keeps the working set small.
    """
    rows, no_bias = inputs.shape[0], parameters[:0]
    for layer in range(mlp.widths.size - 2, -1, -1):
        weight, _ = _layer_parameters(mlp.widths, parameters, layer)
        weight_gradient, bias_gradient = _layer_parameters(mlp.widths, gradients, layer)
        output_gradient = _layer_outputs(mlp.widths, mlp.activations, rows, layer)
        layer_inputs = _layer_outputs(mlp.widths, mlp.activations, rows, layer - 1) if layer else inputs

        multiply(output_gradient, _TRANSPOSED, layer_inputs, _AS_IS, no_bias, weight_gradient, mlp.panel)
        for unit in range(bias_gradient.size):
            bias_gradient[unit] = 0
        for row in range(rows):
            for unit in range(bias_gradient.size):
                bias_gradient[unit] += output_gradient[row, unit]

        if layer:
            input_gradient = _matrix(mlp.scratch, 0, rows, weight.shape[1])
            multiply(output_gradient, _AS_IS, weight, _AS_IS, no_bias, input_gradient, mlp.panel)
            _differentiate_activation(layer_inputs.ravel(), mlp.scratch, mlp.is_tanh)


@kernel
def highest_output(widths: Integers, is_tanh: bool, activations: Floats, parameters: Floats, inputs: Floats) -> int:
    """The argmax for one input. It takes a `FusedMlp` in pieces, as passing the tuple would double the call's cost."""
    layer_count = widths.size - 1
    start = 0
    for layer in range(layer_count):
        weight, bias = _layer_parameters(widths, parameters, layer)
        outputs = activations[start : start + bias.size]
        for unit in range(bias.size):
            total = bias[unit]
            for column in range(inputs.size):
                total += weight[unit, column] * inputs[column]
            outputs[unit] = total
        if layer < layer_count - 1:
            _activate(outputs, is_tanh)
        start += bias.size
        inputs = outputs
    return argmax(inputs)


@subroutine
def argmax(values: Floats) -> int:
    best = 0
    for index in range(1, values.size):
        if values[index] > values[best]:
            best = index
    return best


@subroutine
def _matrix(flat: Floats, start: int, rows: int, columns: int) -> Floats:
    return flat[start : start + rows * columns].reshape((rows, columns))


@subroutine
def _layer_parameters(widths: Integers, flat: Floats, layer: int) -> tuple[Floats, Floats]:
    start = 0
    for earlier in range(layer):
        start += (widths[earlier] + 1) * widths[earlier + 1]
    inputs, outputs = widths[layer], widths[layer + 1]
    bias_start = start + inputs * outputs
    return _matrix(flat, start, outputs, inputs), flat[bias_start : bias_start + outputs]


@subroutine
def _layer_outputs(widths: Integers, activations: Floats, rows: int, layer: int) -> Floats:
    start = 0
    for earlier in range(layer):
        start += rows * widths[earlier + 1]
    return _matrix(activations, start, rows, widths[layer + 1])


@subroutine
def _activate(values: Floats, is_tanh: bool) -> None:
    if is_tanh:
        for index in range(values.size):
            values[index] = _tanh(values[index])
    else:
        for index in range(values.size):
            # Multiplying lets NaN through, and avoids a masked store, which is slow on AMD.
            values[index] *= _ONE if values[index] > _ZERO else _ZERO


@subroutine
def _differentiate_activation(values: Floats, gradient: Floats, is_tanh: bool) -> None:
    """Replace activations with the gradient before the activation, given the `gradient` after it."""
    if is_tanh:
        for index in range(values.size):
            values[index] = gradient[index] * (_ONE - values[index] * values[index])
    else:
        for index in range(values.size):
            incoming = gradient[index]
            values[index] = incoming if values[index] > _ZERO else _ZERO


# The rational approximation that Eigen uses, highest power first. Unlike the C library's `tanhf`, it vectorises.
_TANH_LIMIT = np.float32(7.90531110763549805)
_TANH_NUMERATOR = np.array(
    [-2.76076847742e-16, 2.00018790482e-13, -8.60467152214e-11, 5.12229709037e-8, 1.48572235718e-5, 6.37261928875e-4,
     4.89352455892e-3], np.float32,
)  # fmt: skip
_TANH_DENOMINATOR = np.array([1.19825839467e-6, 1.18534705687e-4, 2.26843463244e-3, 4.89352518554e-3], np.float32)


@subroutine
def _tanh(value: np.float32) -> np.float32:
    value = _TANH_LIMIT if value > _TANH_LIMIT else value
    value = -_TANH_LIMIT if value < -_TANH_LIMIT else value
    square = value * value
    numerator = denominator = _ZERO
    for power in range(_TANH_NUMERATOR.size):
        numerator = numerator * square + _TANH_NUMERATOR[power]
    for power in range(_TANH_DENOMINATOR.size):
        denominator = denominator * square + _TANH_DENOMINATOR[power]
    return value * numerator / denominator
