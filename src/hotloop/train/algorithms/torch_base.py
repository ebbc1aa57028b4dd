"""What the algorithms in plain PyTorch share: making networks and optimizers, drawing noise, and being saved."""

import copy
import math
from collections import deque
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from hotloop import hooks
from hotloop.capture import CapturedFunction
from hotloop.errors import UsageError
from hotloop.train.algorithms.base import Algorithm, TrainingSetup
from hotloop.train.arrays import Arrays, prefixed
from hotloop.train.data.plain_collector import PlainCollector
from hotloop.train.data.transitions import TransitionBuffer
from hotloop.train.files.checkpoint import CheckpointReader
from hotloop.train.nn.network import NetworkSpec
from hotloop.train.nn.torch.model import open_device, random_state, restore_random_state, send
from hotloop.train.nn.torch.modules import as_arrays, build_module, read_weights, write_weights
from hotloop.train.nn.torch.optimizers import ClippedOptimizer
from hotloop.train.nn.torch.warm_up import warm_up

Module = TypeVar("Module", bound=nn.Module)
Figures = dict[str, Tensor]
"""What an update reports for the logs, by the names that follow `train/`."""

LOG_SQRT_TWO_PI = 0.5 * math.log(2 * math.pi)
"""The constant term of a normal distribution's log-density."""

_MOST_NETWORKS = 3  # for an estimate of memory: an actor and two critics
_LAYERS_WITH_MODES = (nn.modules.dropout._DropoutNd, nn.modules.batchnorm._BatchNorm)


class TorchAlgorithm(Algorithm):
    """An algorithm whose networks and optimizers are saved under the names that it gives them.

    All of its chance comes from `generator`, and enters its PyTorch functions as arguments. So those are pure tensor
    work, and a run draws the same numbers on any device.
    """

    collector: PlainCollector
    actor: nn.Module
    """The network that a saved policy holds."""

    def __init__(self, setup: TrainingSetup, updates_in_a_log_row: int) -> None:
        setup.require_one_agent()
        self.progress = setup.progress
        self.device = open_device(setup.placement.device)
        self.generator = np.random.Generator(np.random.SFC64(setup.seeds.sampling))
        self.collector = PlainCollector(setup.envs, setup.settings)
        self.figures: deque[Figures] = deque(maxlen=updates_in_a_log_row)
        self._setup = setup
        self._networks_made = 0
        self._optimizers: list[ClippedOptimizer] = []
        self._tensors: dict[str, Tensor] = {}
        self._learning_rate = 0.0

    def new_buffer(self, capacity: int, *, is_rollout: bool) -> TransitionBuffer:
        """Make a replay buffer or a rollout. Do this before making networks, as it checks that those will fit too."""
        setup, like = self._setup, self.collector.latest
        row_bytes = sum(column[0].nbytes for column in like)
        model_bytes = _MOST_NETWORKS * setup.network.training_bytes(setup.settings.rows_per_update)
        with setup.room_for(capacity, lambda rows: rows * row_bytes, model_bytes, is_rollout=is_rollout):
            return TransitionBuffer(capacity, like)

    def new_network(self, name: str, spec: NetworkSpec, gain: float | None = None) -> nn.Module:
        """Make a network with weights of its own seed. A `gain` asks for `ortho_init`."""
        network = build_module(spec)
        if any(isinstance(layer, _LAYERS_WITH_MODES) for layer in network.modules()):
            raise UsageError(
                "With these actions or with normalisation, a network cannot have dropout or batch normalisation. "
                "Leave them out, or use nn.LayerNorm."
            )
        if spec.factory is None:
            write_weights(network, spec.initial_weights(self._setup.seeds.weights + self._networks_made, gain))
        self._networks_made += 1
        return self.saved(name, network)

    def new_target(self, name: str, online: Module) -> Module:
        return self.saved(name, copy.deepcopy(online).requires_grad_(False))

    def saved(self, name: str, module: Module) -> Module:
        """Move a module to the device, and have checkpoints hold it."""
        module.to(self.device)
        self._tensors |= {f"{name}.{key}": tensor for key, tensor in module.state_dict().items()}
        return module

    def new_optimizer(self, name: str, *modules: nn.Module) -> ClippedOptimizer:
        """Make one optimizer for these modules, and have checkpoints hold its state."""
        named = {key: tensor for key, tensor in nn.ModuleList(modules).named_parameters() if tensor.requires_grad}
        optimizer = ClippedOptimizer(self._setup.settings, named)
        steps = {f"steps_taken.{key}": count for key, count in optimizer.step_counts().items()}
        self._tensors |= {f"{name}.{key}": tensor for key, tensor in (optimizer.moments() | steps).items()}
        self._optimizers.append(optimizer)
        return optimizer

    def warm_up(self, function: CapturedFunction[..., Any], *arguments: Any) -> None:
        """Get a captured function ready for such arguments. Set no new attribute afterwards, or it starts again."""
        self.follow_learning_rate_schedule()
        warm_up(function, arguments, self._tensors.values())

    def tensor(self, array: NDArray[Any]) -> Tensor:
        return send(array, self.device)

    def normal(self, *shape: int) -> Tensor:
        """Draw standard normal noise."""
        return self.tensor(self.generator.standard_normal(shape, np.float32))

    def follow_learning_rate_schedule(self) -> None:
        settings = self._setup.settings
        rate = settings.learning_rate * settings.learning_rate_share(self.progress.steps)
        if rate != self._learning_rate:
            self._learning_rate = rate
            for optimizer in self._optimizers:
                optimizer.set_learning_rate(rate)

    def policy_weights(self) -> list[Arrays]:
        return [read_weights(self.actor) | self.collector.normalizer.policy_tensors()]

    @hooks.phase("logging")
    def take_metrics(self) -> dict[str, float]:
        """Return the means of the latest updates' figures."""
        metrics = {"train/learning_rate": self._learning_rate}
        for name in {name for figures in self.figures for name in figures}:
            metrics[f"train/{name}"] = torch.stack([each[name] for each in self.figures if name in each]).mean().item()
        return metrics

    def state(self) -> Arrays:
        return self._own_state() | random_state(self.device)

    def _own_state(self) -> Arrays:
        generator = self.generator.bit_generator.state
        words = [*generator["state"]["state"], generator["has_uint32"], generator["uinteger"]]
        return prefixed("tensors", as_arrays(self._tensors)) | {"generator": np.array(words, np.uint64)}

    def restore(self, saved: CheckpointReader) -> None:
        restore_random_state(self.device, saved)
        state = saved.fill(self._own_state())
        for name, tensor in self._tensors.items():
            tensor.copy_(torch.from_numpy(state[f"tensors.{name}"]))
        *words, has_spare, spare = state["generator"].tolist()
        saved.require(has_spare in (0, 1) and spare < 2**32)
        self.generator.bit_generator.state = {
            "bit_generator": "SFC64",
            "state": {"state": np.array(words, np.uint64)},
            "has_uint32": has_spare,
            "uinteger": spare,
        }
