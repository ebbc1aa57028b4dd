"""What every algorithm offers to a run, and what the run gives it to build with."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple, ParamSpec

import numpy as np
import psutil

from hotloop import hooks, machine
from hotloop.errors import UsageError
from hotloop.train.arrays import Arrays
from hotloop.train.data.collector import Collector
from hotloop.train.data.compiled_cartpole import CartPoleCollector
from hotloop.train.data.replay import ReplayBuffer, ReplayShape
from hotloop.train.data.stepping import EnvStepper
from hotloop.train.envs.cartpole import CartPoleEnvs
from hotloop.train.envs.vector import VectorEnv
from hotloop.train.files.checkpoint import CheckpointReader
from hotloop.train.nn.fused.model import FusedModel
from hotloop.train.nn.models import TrainableModel, make_model
from hotloop.train.nn.network import NetworkSpec
from hotloop.train.nn.placement import DevicePlacement
from hotloop.train.policy.encoders import holds_bytes
from hotloop.train.progress import TrainingProgress
from hotloop.train.settings.common import CommonSettings

Parameters = ParamSpec("Parameters")


class Algorithm(ABC):
    """A way to train. Its constructor takes its settings and a `TrainingSetup`."""

    collector: EnvStepper

    @abstractmethod
    def run_round(self, use_helpers: bool) -> None:
        """Collect some steps, learn, and add both to the run's progress. Helpers are further cores."""

    @abstractmethod
    def policy_weights(self) -> list[Arrays]:
        """Return a copy of the weights of each agent's acting network."""

    @abstractmethod
    def take_metrics(self) -> dict[str, float]:
        """Return the figures for a row of the logs, under Stable-Baselines3's names."""

    @abstractmethod
    def state(self) -> Arrays:
        """Return all that decides what the algorithm does next, apart from the collector's state."""

    @abstractmethod
    def restore(self, saved: CheckpointReader) -> None:
        """Take up a state that `state` returned."""

    def close(self) -> None:  # noqa: B027
        """Stop any helper threads."""


class RunSeeds(NamedTuple):
    """A seed for each use of chance, so that a change in one use leaves the others as they were."""

    envs: int
    actions: int
    weights: int
    sampling: int
    selection: int
    final: int

    @classmethod
    def derive(cls, seed: int) -> "RunSeeds":
        return cls(*np.random.SeedSequence(seed).generate_state(len(cls._fields)).tolist())


@dataclass(frozen=True)
class TrainingSetup:
    """The parts that a run has made before its algorithm, with methods that make the rest."""

    settings: CommonSettings
    envs: VectorEnv
    network: NetworkSpec
    """The shape of the network that acts."""
    placement: DevicePlacement
    seeds: RunSeeds
    progress: TrainingProgress

    def require_one_agent(self) -> None:
        settings, agents = self.settings, self.envs.task.agents
        if agents > 1:
            raise UsageError(f"{settings.algorithm} trains one agent, and {settings.env} has {agents}. Use dqn.")

    def new_model(self, network: NetworkSpec, number: int, rows: int, gain: float | None = None) -> TrainableModel:
        """Make the run's model of this `number`, with room for batches of `rows`. A `gain` asks for `ortho_init`."""
        seed = self.seeds.weights + number
        weights = None if network.factory else network.initial_weights(seed, gain)
        return make_model(self.settings, self.placement, network, weights, rows, seed)

    def new_replays(self, capacity: int, rows: int, *, is_rollout: bool = False) -> list[ReplayBuffer]:
        """Make each agent's replay buffer, to be learned from in batches of `rows`."""
        task = self.envs.task
        shape = ReplayShape(
            capacity, self.envs.count, task.encoder.size, holds_bytes(task.encoder), task.stack, keeps_all=is_rollout
        )

        def bytes_for(transitions: int) -> int:
            return task.agents * shape._replace(capacity=transitions).bytes

        with self.room_for(capacity, bytes_for, task.agents * self.network.training_bytes(rows), is_rollout=is_rollout):
            return [ReplayBuffer(shape) for _ in range(task.agents)]

    @contextmanager
    def room_for(
        self, capacity: int, bytes_for: Callable[[int], int], model_bytes: int, *, is_rollout: bool
    ) -> Iterator[None]:
        """Raise a UsageError if the buffer that the block makes will not fit in memory beside the models.

        The system commits memory only as a buffer fills, so without this check the run would be killed hours in.
        """
        setting = "n_steps times n_envs" if is_rollout else "buffer_size"
        available = machine.free_bytes(held=psutil.Process().memory_info().rss)
        if model_bytes > available:
            raise UsageError(
                f"The network and its batch need {model_bytes / 1e9:,.1f} GB, and {available / 1e9:,.1f} GB is free. "
                "Lower net_arch or batch_size."
            )
        filled = capacity if is_rollout else min(capacity, self.settings.steps)
        needed = bytes_for(filled) * (2 if is_rollout else 1)  # a rollout's observations are copied out
        if needed > available - model_bytes:
            fitting = filled * (available - model_bytes) // needed
            raise UsageError(
                f"A replay of {filled:,} transitions needs {needed / 1e9:,.1f} GB, and "
                f"{available / 1e9:,.1f} GB is free. Lower {setting} to well under {fitting:,}."
            )
        try:
            yield
        except (MemoryError, ValueError):
            raise UsageError(f"There is no room for a replay of {capacity:,} transitions. Lower {setting}.") from None

    def new_collector(self, models: Sequence[TrainableModel], replays: Sequence[ReplayBuffer]) -> Collector:
        """Make the quickest collector that these environments and models allow."""
        clips, seed = self.settings.clip_rewards, self.seeds.actions
        if isinstance(self.envs, CartPoleEnvs) and isinstance(models[0], FusedModel):
            return CartPoleCollector(self.envs, models[0], replays[0], clips, seed)
        return Collector(self.envs, models, replays, clips, seed)

    def reported_to_profiler(self, update: Callable[Parameters, None], count: int) -> Callable[Parameters, None]:
        """Wrap a call that makes `count` updates, if they are compiled. The profiler sees PyTorch's by itself."""
        if self.placement.learner != "fused":
            return update
        profiler = hooks.profiler
        timed_update = profiler.timed("update", update)

        def update_and_report(*arguments: Parameters.args, **options: Parameters.kwargs) -> None:
            timed_update(*arguments, **options)
            profiler.count_updates(count)

        return update_and_report
