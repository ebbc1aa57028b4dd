"""A network with its parameters and optimizer."""

from typing import NamedTuple

import numpy as np

from hotloop.kernels.arrays import Floats, aligned_zeros
from hotloop.kernels.jit import kernel, specialised
from hotloop.kernels.optimizer import FusedOptimizer
from hotloop.train.arrays import Arrays, Observations, prefixed
from hotloop.train.files.checkpoint import CheckpointReader
from hotloop.train.nn.fused.layout import FusedLayout, FusedNet
from hotloop.train.nn.fused.passes import forward, load_input
from hotloop.train.nn.network import NetworkSpec
from hotloop.train.settings.common import CommonSettings


class FusedModelArrays(NamedTuple):
    """A model as compiled code sees it."""

    net: FusedNet
    parameters: Floats
    gradients: Floats
    optimizer: FusedOptimizer


class FusedModel:
    """A network and its optimizer, whose parameters lie in one flat array."""

    def __init__(
        self, settings: CommonSettings, network: NetworkSpec, weights: Arrays, batch_size: int, seed: int
    ) -> None:
        self.network = network
        self.layout = FusedLayout(network, batch_size)
        size = self.layout.size
        self.arrays = FusedModelArrays(
            self.layout.new_net(seed), aligned_zeros(size), aligned_zeros(size), _make_optimizer(settings, size)
        )
        self.set_weights(weights)
        observations = np.zeros((0, 0), np.uint8 if network.takes_bytes else np.float32)
        outputs = np.zeros((0, 0), np.float32)
        self._predict = specialised(predict, self.arrays.net, self.arrays.parameters, observations, outputs)

    def predict(self, observations: Observations, outputs: Floats) -> None:
        self._predict(self.arrays.net, self.arrays.parameters, observations, outputs)

    def weights(self) -> Arrays:
        return self.layout.read(self.arrays.parameters)

    def set_weights(self, weights: Arrays) -> None:
        self.layout.write(self.arrays.parameters, weights)

    def state(self) -> Arrays:
        state: Arrays = {"steps_taken": self.arrays.optimizer.steps_taken}
        for name, flat in self._flat_state().items():
            state |= prefixed(name, self.layout.read(flat))
        return state | {"dropout_stream": self.arrays.net.dropout_stream}

    def restore(self, saved: CheckpointReader) -> None:
        saved.fill({"steps_taken": self.arrays.optimizer.steps_taken})
        if "dropout_stream" in saved:  # the torch learner has none
            saved.fill({"dropout_stream": self.arrays.net.dropout_stream})
        for name, flat in self._flat_state().items():
            self.layout.write(flat, saved.under(name).fill(self.layout.read(flat)))

    def _flat_state(self) -> dict[str, Floats]:
        optimizer = self.arrays.optimizer
        state = {"weights": self.arrays.parameters, "second_moment": optimizer.second_moment}
        if optimizer.beta1:
            state["first_moment"] = optimizer.first_moment
        if optimizer.amsgrad:
            state["peak_second_moment"] = optimizer.peak_second_moment
        return state


def _make_optimizer(settings: CommonSettings, parameter_count: int) -> FusedOptimizer:
    is_adam, decouples = settings.optimizer != "rmsprop", settings.optimizer == "adamw"
    return FusedOptimizer(
        first_moment=aligned_zeros(parameter_count),
        second_moment=aligned_zeros(parameter_count),
        peak_second_moment=aligned_zeros(parameter_count),
        steps_taken=np.zeros(1, np.int64),
        beta1=0.9 if is_adam else 0.0,
        beta2=0.999 if is_adam else settings.rmsprop_alpha,
        eps=settings.optimizer_eps,
        corrects_bias=is_adam,
        amsgrad=settings.amsgrad,
        l2_penalty=0.0 if decouples else settings.effective_weight_decay,
        decoupled_decay=settings.effective_weight_decay if decouples else 0.0,
        max_grad_norm=settings.max_grad_norm,
        max_grad_value=settings.max_grad_value,
    )


@kernel
def predict(net: FusedNet, parameters: Floats, observations: Observations, outputs: Floats) -> None:
    batch_size = net.outputs.shape[0]
    for first in range(0, observations.shape[0], batch_size):
        count = min(batch_size, observations.shape[0] - first)
        for row in range(count):
            load_input(net, row, observations[first + row])
        forward(net, parameters, count, np.False_)
        for row in range(count):
            for column in range(outputs.shape[1]):
                outputs[first + row, column] = net.outputs[row, column]
