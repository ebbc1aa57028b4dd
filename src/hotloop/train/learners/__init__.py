"""Learners own the networks and turn replayed transitions into updates.

`fused` is compiled code over BLAS for MLPs on a CPU. `torch` runs on any device, and is the reference for `fused`.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Protocol

import numpy as np
from threadpoolctl import threadpool_limits

from hotloop.train.arrays import Floats
from hotloop.train.network import Network
from hotloop.train.packages import require
from hotloop.train.replay import Replay
from hotloop.train.settings import DqnSettings, Settings


class DqnLearner(Protocol):
    def best_action(self, features: Floats) -> int:
        """The index of the highest Q-value."""

    def update(self, count: int, learning_rate: float) -> None:
        """Take `count` optimizer steps, each on a fresh batch."""

    def update_target(self) -> None:
        """Move the target network by `tau` towards the online one."""

    def take_loss(self) -> float:
        """The sum of the updates' losses since the last call. It is apart from `update` as it waits for a GPU."""

    def parameters(self) -> Floats:
        """A flat copy of the online network's parameters."""

    def set_parameters(self, parameters: Floats) -> None:
        """Replace the online network's parameters."""


def learner_name(settings: Settings) -> str:
    if settings.learner == "auto":
        return "fused" if settings.on_cpu else "torch"
    return settings.learner


@contextmanager
def limited_threads(settings: Settings) -> Iterator[None]:
    """Enter this once the learner exists, as only libraries that are loaded can be limited."""
    with ExitStack() as stack:
        if learner_name(settings) == "torch":
            import torch

            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(settings.threads)
        stack.enter_context(threadpool_limits(settings.threads, user_api="blas"))
        yield


def make_dqn_learner(
    settings: DqnSettings, network: Network, parameters: Floats, replay: Replay, generator: np.random.Generator
) -> DqnLearner:
    """Given equal generators, both learners draw the same batches."""
    if learner_name(settings) == "fused":
        from hotloop.train.learners.fused.dqn import FusedDqnLearner

        return FusedDqnLearner(settings, network, parameters, replay, generator)

    require(["torch"], purpose="The torch learner")
    from hotloop.train.learners.torch.dqn import TorchDqnLearner

    return TorchDqnLearner(settings, network, parameters, replay, generator)
