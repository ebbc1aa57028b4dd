"""Proximal policy optimisation (Schulman et al., 2017) and vanilla policy gradient, both with GAE.

The policy and the value network share nothing, so they can be fitted side by side. The fused learner computes the
losses below and their gradients in compiled code, and is tested against them.
"""

import dataclasses
import math
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import numpy as np

from hotloop.kernels.randomness import new_stream
from hotloop.train.algorithms.base import Algorithm, TrainingSetup
from hotloop.train.algorithms.policy_gradient.learner import make_rollout_learner
from hotloop.train.algorithms.policy_gradient.objective import (
    CLIPPED,
    DIVERGENCE,
    ENTROPY,
    LOSS,
    LossTotals,
    Objective,
    objectives,
)
from hotloop.train.algorithms.policy_gradient.settings import PpoSettings, VpgSettings
from hotloop.train.arrays import Arrays, prefixed
from hotloop.train.data.collector import Collector
from hotloop.train.data.exploration import FROM_SOFTMAX
from hotloop.train.data.rollout import Rollout, explained_variance, shuffle
from hotloop.train.files.checkpoint import CheckpointReader

if TYPE_CHECKING:
    from torch import Tensor

_CHUNK_ROWS = 132  # a batch passes through a network this many rows at a time: whole tiles, with room for the usual 128


def policy_loss(
    objective: Objective, logits: "Tensor", actions: "Tensor", old_log_probabilities: "Tensor", advantages: "Tensor"
) -> "tuple[Tensor, list[Tensor]]":
    """Return the clipped surrogate loss with its entropy bonus, and the four figures of `LossTotals`."""
    if objective.normalizes and len(advantages) > 1:
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    log_probabilities = logits.log_softmax(1)
    log_ratios = log_probabilities.gather(1, actions.unsqueeze(1)).squeeze(1) - old_log_probabilities
    ratios = log_ratios.exp()
    clipped_ratios = ratios.clamp(1 - objective.clip_range, 1 + objective.clip_range)
    surrogate = -(ratios * advantages).minimum(clipped_ratios * advantages).mean()
    entropy = -(log_probabilities.exp() * log_probabilities).sum(1).mean()

    divergence = (ratios - 1 - log_ratios).mean()
    clipped_share = (clipped_ratios != ratios).float().mean()
    return surrogate - objective.entropy_weight * entropy, [surrogate, entropy, divergence, clipped_share]


def value_loss(objective: Objective, values: "Tensor", returns: "Tensor") -> "tuple[Tensor, list[Tensor]]":
    """Return the weighted mean squared error of the values, and that error itself."""
    error = (values.squeeze(1) - returns).square().mean()
    return objective.value_weight * error, [error]


class PolicyGradient(Algorithm):
    """Plays a rollout of `n_steps` with the current policy, and then fits both networks to it."""

    collector: Collector

    def __init__(self, settings: PpoSettings | VpgSettings, setup: TrainingSetup) -> None:
        setup.require_one_agent()
        self._settings, self._progress = settings, setup.progress
        [replay] = setup.new_replays(settings.rollout_size, _CHUNK_ROWS, is_rollout=True)
        policy_gain, value_gain = settings.output_gains
        self._policy = setup.new_model(setup.network, 0, _CHUNK_ROWS, policy_gain)
        self._value = setup.new_model(dataclasses.replace(setup.network, outputs=1), 1, _CHUNK_ROWS, value_gain)
        self.collector = setup.new_collector([self._policy], [replay])

        for_policy, for_value = objectives(settings)
        batches = math.ceil(settings.rollout_size / for_policy.batch_size)
        self._policy_updates, self._value_updates = for_policy.epochs * batches, for_value.epochs * batches
        if isinstance(settings, PpoSettings):
            self._value_rate, value_lambda, shuffles = settings.learning_rate, settings.gae_lambda, settings.n_epochs
            self._updates_per_round = self._policy_updates  # both networks step on one batch, which is one update
        else:  # VPG fits the plain discounted returns, on the whole rollout at once
            self._value_rate, value_lambda, shuffles = settings.value_learning_rate, 1.0, 0
            self._updates_per_round = self._policy_updates + self._value_updates
        self._rollout = Rollout(replay, setup.network.outputs, settings.gamma, settings.gae_lambda, value_lambda)
        self._orders = np.tile(np.arange(settings.rollout_size), (max(1, shuffles), 1))
        self._shuffled_orders = self._orders[:shuffles]
        self._rate_share = 1.0  # of the full learning rate, in the latest round
        self._stream = new_stream(setup.seeds.sampling)
        shuffle(self._orders[:0], self._stream)  # compile now, before any clock starts

        self._policy_learner = make_rollout_learner(self._policy, policy_loss, for_policy, self._rollout.samples)
        self._value_learner = make_rollout_learner(self._value, value_loss, for_value, self._rollout.samples)
        self._learn = setup.reported_to_profiler(self._fit_networks, self._updates_per_round)
        self._totals: tuple[LossTotals, LossTotals] | None = None
        self._helper = ThreadPoolExecutor(1, "hotloop helper")

    def run_round(self, use_helpers: bool) -> None:
        self.collector.collect(self._settings.n_steps, FROM_SOFTMAX)
        self._learn(use_helpers)
        self._progress.steps += self._settings.rollout_size
        self._progress.updates += self._updates_per_round

    def _fit_networks(self, use_helpers: bool) -> None:
        self._rollout.prepare(self._policy.predict, self._value.predict)
        shuffle(self._shuffled_orders, self._stream)
        share = self._rate_share = self._settings.learning_rate_share(self._progress.steps)
        policy_rate, value_rate = self._settings.learning_rate * share, self._value_rate * share

        helper = self._helper if use_helpers else None
        if helper and self._value_learner.may_run_beside_another:
            value_job = helper.submit(self._value_learner.fit, self._orders, value_rate)
            policy_totals = self._policy_learner.fit(self._orders, policy_rate)
            value_totals = value_job.result()
        else:
            policy_totals = self._policy_learner.fit(self._orders, policy_rate, helper)
            value_totals = self._value_learner.fit(self._orders, value_rate, helper)
        self._totals = policy_totals, value_totals

    def policy_weights(self) -> list[Arrays]:
        return [self._policy.weights()]

    def take_metrics(self) -> dict[str, float]:
        """Return the figures of the latest round."""
        if self._totals is None:
            return {}
        settings, (policy_totals, value_totals) = self._settings, self._totals
        policy_means = policy_totals / self._policy_updates
        metrics = {
            "train/learning_rate": settings.learning_rate * self._rate_share,
            "train/policy_gradient_loss": policy_means[LOSS],
            "train/value_loss": value_totals[LOSS] / self._value_updates,
            "train/entropy_loss": -policy_means[ENTROPY],
            "train/explained_variance": explained_variance(self._rollout.values, self._rollout.samples.returns),
        }
        if isinstance(settings, PpoSettings):
            metrics |= {"train/approx_kl": policy_means[DIVERGENCE], "train/clip_fraction": policy_means[CLIPPED]}
        return {name: float(value) for name, value in metrics.items()}

    def state(self) -> Arrays:
        networks = prefixed("policy", self._policy.state()) | prefixed("value", self._value.state())
        return networks | {"stream": self._stream}

    def restore(self, saved: CheckpointReader) -> None:
        self._policy.restore(saved.under("policy"))
        self._value.restore(saved.under("value"))
        saved.fill({"stream": self._stream})

    def close(self) -> None:
        self._helper.shutdown()
