"""Twin delayed DDPG (Fujimoto et al., 2018), and DDPG as a case of it. Its update equals Stable-Baselines3's."""

import math

import numpy as np
import torch
from torch import Tensor

from hotloop import hooks
from hotloop.capture import capture
from hotloop.kernels.arrays import Floats
from hotloop.train.algorithms.base import TrainingSetup
from hotloop.train.algorithms.off_policy import OffPolicyAlgorithm, lowest, q_values, squared_error
from hotloop.train.algorithms.td3.settings import Td3Settings
from hotloop.train.algorithms.torch_base import Figures
from hotloop.train.arrays import Arrays
from hotloop.train.data.transitions import Transitions
from hotloop.train.files.checkpoint import CheckpointReader
from hotloop.train.nn.torch.modules import move_towards

_DRIFT_PULL, _DRIFT_SECONDS = 0.15, 0.01  # θ and dt of the Ornstein-Uhlenbeck process, as in Stable-Baselines3


class Td3(OffPolicyAlgorithm):
    """Plays `train_freq` steps with the actor's actions plus noise, and then makes `gradient_steps` updates."""

    def __init__(self, settings: Td3Settings, setup: TrainingSetup) -> None:
        super().__init__(settings, setup)
        self.settings = settings
        self.target_actor = self.new_target("target_actor", self.actor)
        self.drift = np.zeros((settings.n_envs, self.action_size), np.float32)

        self.fast_act, self.fast_update = capture(self.act, always=True), capture(self.update, always=True)
        self.warm_up(self.fast_act, self.tensor(self.collector.observations))
        blank = self.blank_batch(), self.normal(settings.batch_size, self.action_size)
        self.warm_up(self.fast_update, *blank, True)
        if settings.policy_delay > 1:
            self.warm_up(self.fast_update, *blank, False)

    def run_round(self, use_helpers: bool) -> None:
        """Collect, and then learn."""
        settings, progress = self.settings, self.progress
        self.follow_learning_rate_schedule()
        for _ in range(settings.train_freq):
            if progress.steps < settings.learning_starts:
                actions = self.random_actions()
            else:
                actions = self.fast_act(self.tensor(self.collector.observations)).cpu().numpy()
            self.replay.add(self.collector.step((actions + self.exploration_noise()).clip(-1, 1)))
            self.drift[self.collector.restarted] = 0
            progress.steps += settings.n_envs

        if progress.steps > settings.learning_starts:
            for _ in range(settings.updates_per_round):
                progress.updates += 1
                batch, noise = self.sample_batch(), self.normal(settings.batch_size, self.action_size)
                self.figures.append(self.fast_update(batch, noise, progress.updates % settings.policy_delay == 0))

    @hooks.phase("forward")
    def update(self, batch: Transitions, noise: Tensor, moves_actor: bool) -> Figures:
        """Take one step for the critics and, if it is their turn, move the actor and the target networks."""
        settings = self.settings

        # The critics learn the reward plus the next state's value. Noise on the next action smooths that value.
        with torch.no_grad():
            limit = settings.target_noise_clip
            smoothing = (settings.target_policy_noise * noise).clamp(-limit, limit)
            next_actions = (torch.tanh(self.target_actor(batch.next_observations)) + smoothing).clamp(-1, 1)
            next_values = lowest(q_values(self.target_critics, batch.next_observations, next_actions))
            td_targets = batch.rewards + (1 - batch.terminated) * settings.gamma * next_values
        critic_loss = squared_error(q_values(self.critics, batch.observations, batch.actions), td_targets)
        self.critic_optimizer.descend(critic_loss)
        if not moves_actor:
            return {"critic_loss": critic_loss.detach()}

        # The actor seeks the actions that the first critic values.
        actions = torch.tanh(self.actor(batch.observations))
        actor_loss = -self.critics[0](torch.cat([batch.observations, actions], dim=1)).mean()
        self.actor_optimizer.descend(actor_loss)

        move_towards(self.target_critics, self.critics, settings.tau)
        move_towards(self.target_actor, self.actor, settings.tau)
        return {"critic_loss": critic_loss.detach(), "actor_loss": actor_loss.detach()}

    @hooks.phase("act")
    def act(self, observations: Tensor) -> Tensor:
        with torch.no_grad():
            return torch.tanh(self.actor(observations))

    def exploration_noise(self) -> Floats:
        noise = self.settings.noise_std * self.generator.standard_normal(self.drift.shape, np.float32)
        if self.settings.noise_type == "normal":
            return noise
        self.drift += math.sqrt(_DRIFT_SECONDS) * noise - _DRIFT_PULL * _DRIFT_SECONDS * self.drift
        return self.drift

    def state(self) -> Arrays:
        return super().state() | {"drift": self.drift}

    def restore(self, saved: CheckpointReader) -> None:
        super().restore(saved)
        saved.fill({"drift": self.drift})
