"""PPO in plain PyTorch, for Box and MultiDiscrete actions and for normalisation.

Its update equals Stable-Baselines3's.
"""

import dataclasses
import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from hotloop import hooks
from hotloop.capture import capture
from hotloop.kernels.arrays import Floats
from hotloop.train.algorithms.base import TrainingSetup
from hotloop.train.algorithms.policy_gradient.settings import PpoSettings
from hotloop.train.algorithms.torch_base import LOG_SQRT_TWO_PI, Figures, TorchAlgorithm
from hotloop.train.data.replay import NONE
from hotloop.train.data.rollout import estimate_advantages, explained_variance
from hotloop.train.data.transitions import Transitions
from hotloop.train.envs.vector import TaskSpec
from hotloop.train.nn.torch.modules import as_inputs
from hotloop.train.policy.actions import BoxActions

_CHUNK_ROWS = 1024  # a rollout passes through the networks this many rows at a time


class PpoBatch(NamedTuple):
    """Some rows of a rollout, ready to learn from."""

    observations: Tensor
    actions: Tensor
    log_probabilities: Tensor
    """Those of the actions under the policy that played them."""
    advantages: Tensor
    returns: Tensor


class PlainPpo(TorchAlgorithm):
    """Plays a rollout of `n_steps` with the current policy, and then passes over it `n_epochs` times."""

    def __init__(self, settings: PpoSettings, setup: TrainingSetup) -> None:
        super().__init__(setup, settings.n_epochs * math.ceil(settings.rollout_size / settings.batch_size))
        self.settings, self.network = settings, setup.network
        self.rollout = self.new_buffer(settings.rollout_size, is_rollout=True)
        self.restarted = np.zeros((settings.n_steps, settings.n_envs), np.bool_)
        self.explained_variance = 0.0
        policy_gain, value_gain = settings.output_gains
        self.actor = self.new_network("actor", setup.network, policy_gain)
        self.critic = self.new_network("critic", dataclasses.replace(setup.network, outputs=1), value_gain)
        self.distribution = self.saved("distribution", _distribution_for(setup.envs.task, settings))
        self.optimizer = self.new_optimizer("optimizer", self.actor, self.critic, self.distribution)

        self.fast_act, self.fast_update = capture(self.act, always=True), capture(self.update, always=True)
        self.warm_up(self.fast_act, self.tensor(self.collector.observations), self.draw_noise()[0])
        blank_batches = self.shuffled_batches(self.prepare_rollout())
        self.warm_up(self.fast_update, blank_batches[0])
        self.warm_up(self.fast_update, blank_batches[-1])  # which may be shorter

    def run_round(self, use_helpers: bool) -> None:
        """Collect, and then learn."""
        settings, collector, normalizer = self.settings, self.collector, self.collector.normalizer
        self.follow_learning_rate_schedule()
        for step, noise in enumerate(self.draw_noise()):
            observations = collector.observations.copy()
            raw = collector.step(self.fast_act(self.tensor(observations), noise).cpu().numpy())
            rewards, next_observations = normalizer.rewards(raw.rewards), normalizer.observations(raw.next_observations)
            self.rollout.add(Transitions(observations, raw.actions, rewards, next_observations, raw.terminated))
            self.restarted[step] = collector.restarted
        self.progress.steps += settings.rollout_size

        samples = self.prepare_rollout()
        for _ in range(settings.n_epochs):
            for batch in self.shuffled_batches(samples):
                self.figures.append(self.fast_update(batch))
                self.progress.updates += 1

    @hooks.phase("forward")
    def update(self, batch: PpoBatch) -> Figures:
        """Take one step down the clipped surrogate loss, the value loss and the entropy loss together."""
        settings, advantages = self.settings, batch.advantages
        if settings.normalize_advantage and len(advantages) > 1:
            advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        inputs = as_inputs(self.network, batch.observations)
        log_probabilities, entropy = self.distribution(self.actor(inputs), batch.actions)

        # An action whose probability has already moved by `clip_range` earns nothing by moving further.
        log_ratios = log_probabilities - batch.log_probabilities
        ratios = log_ratios.exp()
        clipped_ratios = ratios.clamp(1 - settings.clip_range, 1 + settings.clip_range)
        policy_loss = -torch.minimum(advantages * ratios, advantages * clipped_ratios).mean()
        value_loss = nn.functional.mse_loss(self.critic(inputs).squeeze(1), batch.returns)
        self.optimizer.descend(policy_loss - settings.ent_coef * entropy + settings.vf_coef * value_loss)

        with torch.no_grad():
            return {
                "policy_gradient_loss": policy_loss.detach(),
                "value_loss": value_loss.detach(),
                "entropy_loss": -entropy,
                "approx_kl": (ratios - 1 - log_ratios).mean(),
                "clip_fraction": (clipped_ratios != ratios).float().mean(),
            }

    @hooks.phase("act")
    def act(self, observations: Tensor, noise: Tensor) -> Tensor:
        with torch.no_grad():
            return self.distribution.sample(self.actor(as_inputs(self.network, observations)), noise)

    @hooks.phase("forward")
    def prepare_rollout(self) -> PpoBatch:
        """Add advantages by GAE. The networks have not changed during the rollout, so they pass over it only now."""
        settings, columns = self.settings, self.rollout.columns
        observations = self.tensor(columns.observations)
        actions = self.tensor(columns.actions.reshape(settings.rollout_size, -1))
        values, next_values = self.values_of(observations), self.values_of(self.tensor(columns.next_observations))
        with torch.no_grad():
            log_probabilities = torch.cat(
                [
                    self.distribution(self.actor(as_inputs(self.network, rows)), its_actions)[0]
                    for rows, its_actions in zip(_chunks(observations), _chunks(actions), strict=True)
                ]
            )

        terminated = columns.terminated > 0  # as after a lost life, the game may go on without a restart
        successors = np.arange(settings.rollout_size) + settings.n_envs
        successors[terminated | self.restarted.ravel() | (successors >= settings.rollout_size)] = NONE
        advantages = np.zeros_like(values)
        estimate_advantages(
            columns.rewards,
            terminated,
            successors,
            values,
            next_values,
            settings.gamma,
            settings.gae_lambda,
            advantages,
        )
        returns = advantages + values
        self.explained_variance = explained_variance(values, returns)
        return PpoBatch(observations, actions, log_probabilities, self.tensor(advantages), self.tensor(returns))

    def values_of(self, observations: Tensor) -> Floats:
        with torch.no_grad():
            values = torch.cat([self.critic(as_inputs(self.network, rows)) for rows in _chunks(observations)])
        return values.squeeze(1).cpu().numpy()

    @hooks.phase("replay")
    def shuffled_batches(self, samples: PpoBatch) -> list[PpoBatch]:
        order = self.tensor(self.generator.permutation(self.settings.rollout_size))
        columns = [torch.split(column[order], self.settings.batch_size) for column in samples]
        return [PpoBatch(*parts) for parts in zip(*columns, strict=True)]

    def draw_noise(self) -> Tensor:
        """Draw the noise for every action of a rollout."""
        shape = self.settings.n_steps, self.settings.n_envs, self.network.outputs
        return self.tensor(self.distribution.draw_noise(self.generator, shape))

    def take_metrics(self) -> dict[str, float]:
        metrics = super().take_metrics() | {"train/explained_variance": self.explained_variance}
        if isinstance(self.distribution, DiagonalGaussian):
            metrics["train/std"] = self.distribution.log_std.detach().exp().mean().item()
        return metrics


class DiagonalGaussian(nn.Module):
    """Independent normal actions. The actor puts out their means, and their spread is the same in every state."""

    def __init__(self, size: int, first_log_std: float) -> None:
        super().__init__()
        self.log_std = nn.Parameter(torch.full((size,), first_log_std, dtype=torch.float32))

    def forward(self, means: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """Return the log-probability of each row of actions, and the mean entropy."""
        deviations = (actions - means) / self.log_std.exp()
        log_probabilities = (-0.5 * deviations.square() - self.log_std - LOG_SQRT_TWO_PI).sum(1)
        return log_probabilities, (0.5 + LOG_SQRT_TWO_PI + self.log_std).sum()

    def sample(self, means: Tensor, noise: Tensor) -> Tensor:
        return means + self.log_std.exp() * noise

    def draw_noise(self, generator: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        return generator.standard_normal(shape, np.float32)


class MultiCategorical(nn.Module):
    """Independent discrete actions. The actor puts out the logits of each in turn."""

    def __init__(self, counts: tuple[int, ...]) -> None:
        super().__init__()
        self.counts = list(counts)

    def forward(self, logits: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """Return the log-probability of each row of actions, and the mean entropy."""
        parts = [part.log_softmax(1) for part in torch.split(logits, self.counts, dim=1)]
        taken = [part.gather(1, actions[:, number : number + 1]) for number, part in enumerate(parts)]
        all_parts = torch.cat(parts, dim=1)
        return torch.cat(taken, dim=1).sum(1), -(all_parts.exp() * all_parts).sum(1).mean()

    def sample(self, logits: Tensor, noise: Tensor) -> Tensor:
        """Take the highest of each part's logits after adding Gumbel noise, which is a draw from their softmax."""
        return torch.stack([part.argmax(1) for part in torch.split(logits + noise, self.counts, dim=1)], dim=1)

    def draw_noise(self, generator: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        return generator.gumbel(size=shape).astype(np.float32)


def _distribution_for(task: TaskSpec, settings: PpoSettings) -> DiagonalGaussian | MultiCategorical:
    if isinstance(task.actions, BoxActions):
        return DiagonalGaussian(task.actions.size, settings.log_std_init)
    return MultiCategorical((task.action_count,) if task.actions is None else task.actions.counts)


def _chunks(rows: Tensor) -> tuple[Tensor, ...]:
    return torch.split(rows, _CHUNK_ROWS)
