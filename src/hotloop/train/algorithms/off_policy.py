"""What SAC and TD3 share: a replay buffer, and critics that value an observation together with an action."""

import dataclasses

import numpy as np
import torch
from torch import Tensor, nn

from hotloop import hooks
from hotloop.errors import UsageError
from hotloop.kernels.arrays import Floats
from hotloop.train.algorithms.base import TrainingSetup
from hotloop.train.algorithms.torch_base import TorchAlgorithm
from hotloop.train.arrays import Arrays, prefixed
from hotloop.train.data.transitions import Transitions
from hotloop.train.files.checkpoint import CheckpointReader
from hotloop.train.settings.off_policy import OffPolicySettings

_UPDATES_IN_A_LOG_ROW = 20


class OffPolicyAlgorithm(TorchAlgorithm):
    """Has an actor, `n_critics` critics with their targets, an optimizer for each side, and a replay buffer."""

    def __init__(self, settings: OffPolicySettings, setup: TrainingSetup) -> None:
        if len(setup.network.input_shape) > 1:
            raise UsageError(f"{settings.algorithm} learns from vectors, and {settings.env} gives images. Use ppo.")
        super().__init__(setup, _UPDATES_IN_A_LOG_ROW)
        self.action_size = setup.envs.task.action_count
        self.replay = self.new_buffer(settings.buffer_size, is_rollout=False)
        self._batch_size = settings.batch_size
        critic_inputs = setup.network.input_shape[0] + self.action_size
        critic = dataclasses.replace(setup.network, input_shape=(critic_inputs,), outputs=1)
        self.actor = self.new_network("actor", setup.network)
        self.critics = nn.ModuleList(self.new_network(f"critic.{each}", critic) for each in range(settings.n_critics))
        self.target_critics = self.new_target("target_critics", self.critics)
        self.actor_optimizer = self.new_optimizer("actor_optimizer", self.actor)
        self.critic_optimizer = self.new_optimizer("critic_optimizer", self.critics)

    def random_actions(self) -> Floats:
        return self.generator.uniform(-1, 1, (self.collector.envs.count, self.action_size)).astype(np.float32)

    @hooks.phase("replay")
    def sample_batch(self) -> Transitions:
        """Draw a batch as tensors. The replay holds raw values, which are normalised by the statistics of now."""
        batch, normalizer = self.replay.sample(self._batch_size, self.generator), self.collector.normalizer
        return Transitions(
            self.tensor(normalizer.observations(batch.observations)),
            self.tensor(batch.actions),
            self.tensor(normalizer.rewards(batch.rewards)),
            self.tensor(normalizer.observations(batch.next_observations)),
            self.tensor(batch.terminated),
        )

    def blank_batch(self) -> Transitions:
        """Return zeros with a batch's shapes."""
        return Transitions(*(self.tensor(column[:1].repeat(self._batch_size, 0)) for column in self.collector.latest))

    def state(self) -> Arrays:
        return super().state() | prefixed("replay", self.replay.state())

    def restore(self, saved: CheckpointReader) -> None:
        super().restore(saved)
        self.replay.restore(saved.under("replay"))


def q_values(critics: nn.ModuleList, observations: Tensor, actions: Tensor) -> list[Tensor]:
    """Return each critic's values, as a vector with one for each row."""
    inputs = torch.cat([observations, actions], dim=1)
    return [critic(inputs).squeeze(1) for critic in critics]


def lowest(values: list[Tensor]) -> Tensor:
    """Return the lowest of the critics' values for each row, which counters their habit of overestimating."""
    result = values[0]
    for each in values[1:]:
        result = torch.minimum(result, each)
    return result


def squared_error(values: list[Tensor], td_targets: Tensor) -> Tensor:
    """Return the sum of the critics' mean squared errors."""
    return torch.stack([nn.functional.mse_loss(each, td_targets) for each in values]).sum()
