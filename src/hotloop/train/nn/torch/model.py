"""A network and its optimizer, on any device. Only `predict` and reading the weights wait for that device."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from hotloop.capture import capture
from hotloop.errors import UsageError
from hotloop.kernels.arrays import Floats
from hotloop.train.arrays import Arrays, Observations, prefixed
from hotloop.train.files.checkpoint import CheckpointReader
from hotloop.train.nn.network import NetworkSpec
from hotloop.train.nn.torch.modules import as_arrays, as_inputs, build_module, read_weights, write_weights
from hotloop.train.nn.torch.optimizers import ClippedOptimizer
from hotloop.train.nn.torch.warm_up import warm_up
from hotloop.train.settings.common import CommonSettings

Update = Callable[..., torch.Tensor]
"""Takes the columns of a batch, calls `descend`, and returns figures for the logs."""

_PREDICTED_ROWS = 4096


def open_device(name: str) -> torch.device:
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:  # torch raises each of these for some absent device
        reason = str(error).partition("\n")[0].partition(". ")[0].rstrip(".")
        raise UsageError(f"PyTorch cannot use the device {name!r}: {reason}. Use --device cpu.") from None
    return device


def send(array: NDArray[Any], device: torch.device) -> torch.Tensor:
    """Put an array on the device without waiting for it. Its dtype stays, so images travel as bytes."""
    tensor = torch.from_numpy(array)
    if device.type == "cpu":
        return tensor
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


@contextmanager
def own_globals(device_name: str, threads: int, seed: int) -> Iterator[None]:
    """Set PyTorch's thread count and random state for a run, and give the caller's back afterwards."""
    device, callers_threads = open_device(device_name), torch.get_num_threads()
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        _generator(torch.device("cpu")).manual_seed(seed)
        _generator(device).manual_seed(seed)
        torch.set_num_threads(threads)
        try:
            yield
        finally:
            torch.set_num_threads(callers_threads)


def random_state(device: torch.device) -> Arrays:
    """Return the state of PyTorch's own generator, from which dropout or a noisy layer draws."""
    return {f"{device.type}_random": _generator(device).get_state().numpy()}


def restore_random_state(device: torch.device, saved: CheckpointReader) -> None:
    """Take up what `random_state` gave. A checkpoint from another kind of device has nothing for this one."""
    for name, array in random_state(device).items():
        if name in saved:
            _generator(device).set_state(torch.from_numpy(saved.fill({name: array})[name]))


class TorchModel:
    """An `nn.Module` and its optimizer. Its saved state has the same names as a fused model's."""

    def __init__(
        self, settings: CommonSettings, network: NetworkSpec, weights: Arrays | None, device: torch.device
    ) -> None:
        self.network, self.device = network, device
        self.captures_updates = device.type == "cuda" and settings.uses_cuda_graph
        self.module = build_module(network)
        if weights is not None:
            write_weights(self.module, weights)
        self.module.to(device).eval()
        if device.type == "cpu" and suits_channels_last(network):
            self.module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        trained = {name: tensor for name, tensor in self.module.named_parameters() if tensor.requires_grad}
        self._optimizer = ClippedOptimizer(settings, trained)

    def send(self, array: NDArray[Any]) -> torch.Tensor:
        return send(array, self.device)

    def outputs(self, observations: torch.Tensor, *, training: bool) -> torch.Tensor:
        if self.module.training != training:
            self.module.train(training)
        outputs: torch.Tensor = self.module(as_inputs(self.network, observations))
        return outputs

    def set_learning_rate(self, rate: float) -> None:
        self._optimizer.set_learning_rate(rate)

    def descend(self, loss: torch.Tensor) -> None:
        self._optimizer.descend(loss)
        if self.captures_updates:  # such an update must leave the module in the mode in which it found it
            self.module.eval()

    def fastest(self, update: Update) -> Update:
        """Return the update as it is or, on a GPU, captured as a CUDA graph for each size of batch."""
        if not self.captures_updates:
            return update
        captured, generator = capture(update, always=True), _generator(self.device)
        warm_sizes: set[int] = set()

        def run(*batch: torch.Tensor) -> torch.Tensor:
            if len(batch[0]) not in warm_sizes:
                warm_sizes.add(len(batch[0]))
                random_state = generator.get_state()
                warm_up(captured, batch, self._changing_tensors())
                generator.set_state(random_state)
            return captured(*batch)

        return run

    @torch.no_grad()
    def predict(self, observations: Observations, outputs: Floats) -> None:
        for first in range(0, len(observations), _PREDICTED_ROWS):
            rows = slice(first, first + _PREDICTED_ROWS)
            outputs[rows] = self.outputs(self.send(observations[rows]), training=False).cpu().numpy()

    def weights(self) -> Arrays:
        return read_weights(self.module)

    def set_weights(self, weights: Arrays) -> None:
        write_weights(self.module, weights)

    def _changing_tensors(self) -> list[torch.Tensor]:
        """Return all the tensors that an update writes to."""
        optimizer = self._optimizer
        return [*self.module.state_dict().values(), *optimizer.moments().values(), *optimizer.step_counts().values()]

    def state(self) -> Arrays:
        return self._learned_state() | random_state(self.device)

    def _learned_state(self) -> Arrays:
        steps_taken = max(map(int, self._optimizer.step_counts().values()))
        return {
            **prefixed("weights", self.weights()),
            **as_arrays(self._optimizer.moments()),
            "steps_taken": np.array([steps_taken]),
        }

    def restore(self, saved: CheckpointReader) -> None:
        state = saved.fill(self._learned_state())
        self.set_weights({name: state[f"weights.{name}"] for name in self.module.state_dict()})
        for name, tensor in self._optimizer.moments().items():
            tensor.copy_(torch.from_numpy(state[name]))
        for count in self._optimizer.step_counts().values():
            count.fill_(int(state["steps_taken"][0]))
        restore_random_state(self.device, saved)


def suits_channels_last(network: NetworkSpec) -> bool:
    """Say whether the network is sure to be safe in the layout in which a CPU's convolutions are faster.

    In that layout, the backward pass of a 1 × 1 convolution with a stride corrupts the heap (seen in PyTorch 2.13). A
    network of the user's own may hold one out of sight, or call `view` on a result that is no longer contiguous.
    """
    if network.factory is not None or not network.convolutions:
        return False
    return not any(each.kernel == 1 and each.stride > 1 for each in network.convolutions)


def _generator(device: torch.device) -> torch.Generator:
    if device.type != "cuda":
        return torch.default_generator
    return torch.cuda.default_generators[torch.cuda.current_device() if device.index is None else device.index]
