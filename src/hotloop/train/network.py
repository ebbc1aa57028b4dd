"""The shape of an MLP, and the flat vector that holds its parameters."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from hotloop.train.arrays import Floats
from hotloop.train.settings import Activation


@dataclass(frozen=True)
class Network:
    widths: tuple[int, ...]
    """The input, each hidden layer, then the output."""
    activation: Activation

    @property
    def parameter_count(self) -> int:
        return sum((inputs + 1) * outputs for inputs, outputs in pairwise(self.widths))

    def layers(self, parameters: Floats) -> list[tuple[Floats, Floats]]:
        """Views of each layer's weight and bias, in the order and layout of PyTorch's `parameters_to_vector`."""
        layers = []
        for inputs, outputs in pairwise(self.widths):
            weight, bias, parameters = np.split(parameters, [inputs * outputs, (inputs + 1) * outputs])
            layers.append((weight.reshape(outputs, inputs), bias))
        return layers

    def initial_parameters(self, generator: np.random.Generator) -> Floats:
        """Drawn from the same distribution as `nn.Linear`'s."""
        parameters = np.empty(self.parameter_count, np.float32)
        for weight, bias in self.layers(parameters):
            bound = weight.shape[1] ** -0.5
            weight[:] = generator.uniform(-bound, bound, weight.shape)
            bias[:] = generator.uniform(-bound, bound, bias.shape)
        return parameters
