"""The rounds of PPO and VPG: collect a rollout, estimate advantages, and fit the policy and the value network.

The two networks share nothing, so they can be fitted side by side.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from hotloop.train.arrays import Arrays, prefixed
from hotloop.train.checkpoint import Saved
from hotloop.train.choice import FROM_SOFTMAX
from hotloop.train.collector import Collector
from hotloop.train.learners import Model, make_fitter
from hotloop.train.progress import Progress
from hotloop.train.randomness import new_stream
from hotloop.train.rollout import CLIPPED, DIVERGENCE, ENTROPY, LOSS, Objective, Rollout, shuffle
from hotloop.train.settings import PpoSettings, VpgSettings


def objectives(settings: PpoSettings | VpgSettings) -> tuple[Objective, Objective]:
    """The policy's and the value network's."""
    policy = partial(Objective, False, entropy_weight=settings.ent_coef, normalizes=settings.normalize_advantage)
    if isinstance(settings, VpgSettings):
        size = settings.rollout_size
        return policy(1, size), Objective(True, settings.value_steps, size)
    epochs, size = settings.n_epochs, min(settings.batch_size, settings.rollout_size)
    return (
        policy(epochs, size, clip_range=settings.clip_range),
        Objective(True, epochs, size, value_weight=settings.vf_coef),
    )


class PolicyGradient:
    def __init__(
        self,
        settings: PpoSettings | VpgSettings,
        collector: Collector,
        policy: Model,
        value: Model,
        progress: Progress,
        seed: int,
    ) -> None:
        self.actors = [policy]
        self._settings, self.collector, self._progress = settings, collector, progress
        self._policy, self._value = policy, value
        if isinstance(settings, PpoSettings):
            self._value_rate, value_lambda, shuffles = settings.learning_rate, settings.gae_lambda, settings.n_epochs
        else:  # VPG fits the plain discounted returns
            self._value_rate, value_lambda, shuffles = settings.value_learning_rate, 1.0, 0
        action_count = collector.envs.task.action_count
        self._rollout = Rollout(collector.replays[0], action_count, settings.gamma, settings.gae_lambda, value_lambda)
        self._orders = np.tile(np.arange(settings.rollout_size), (max(1, shuffles), 1))
        self._shuffled = self._orders[:shuffles]
        self._stream = new_stream(seed)

        for_policy, for_value = objectives(settings)
        self._policy_fitter = make_fitter(policy, for_policy, self._rollout.samples)
        self._value_fitter = make_fitter(value, for_value, self._rollout.samples)
        batches = -(-settings.rollout_size // for_policy.batch_size)
        self._policy_updates, self._value_updates = for_policy.epochs * batches, for_value.epochs * batches
        # PPO's networks step on the same batch, which is one update, as in Stable-Baselines3.
        self.updates_per_round = self._policy_updates + (
            0 if isinstance(settings, PpoSettings) else self._value_updates
        )
        self._totals: tuple[np.ndarray, np.ndarray] | None = None
        self._helper = ThreadPoolExecutor(1, "hotloop helper")
        shuffle(self._shuffled[:0], self._stream)  # compile now, before any clock starts

    def run_round(self, helped: bool) -> None:
        self.collector.collect(self._settings.n_steps, FROM_SOFTMAX)
        self.update(helped)
        self._progress.steps += self._settings.rollout_size
        self._progress.updates += self.updates_per_round

    def update(self, helped: bool) -> None:
        settings, progress = self._settings, self._progress
        self._rollout.prepare(self._policy.predict, self._value.predict)
        shuffle(self._shuffled, self._stream)

        share = settings.learning_rate_share(progress.steps)
        for_policy, for_value = (self._orders, settings.learning_rate * share), (self._orders, self._value_rate * share)
        helper = self._helper if helped else None
        if helper and self._value_fitter.may_run_beside_another:
            value_totals = helper.submit(self._value_fitter.fit, *for_value)
            self._totals = self._policy_fitter.fit(*for_policy), value_totals.result()
        else:
            self._totals = self._policy_fitter.fit(*for_policy, helper), self._value_fitter.fit(*for_value, helper)

    def take_metrics(self) -> dict[str, float]:
        """Of the latest round."""
        if self._totals is None:
            return {}
        settings, (policy_totals, value_totals) = self._settings, self._totals
        policy_means = policy_totals / self._policy_updates
        returns = self._rollout.samples.returns.astype(float)
        metrics = {
            "train/learning_rate": settings.learning_rate * max(0, settings.learning_rate_share(self._progress.steps)),
            "train/policy_gradient_loss": policy_means[LOSS],
            "train/value_loss": value_totals[LOSS] / self._value_updates,
            "train/entropy_loss": -policy_means[ENTROPY],
            "train/explained_variance": 1 - np.var(returns - self._rollout.values) / max(returns.var(), 1e-30),
        }
        if isinstance(settings, PpoSettings):
            metrics |= {"train/approx_kl": policy_means[DIVERGENCE], "train/clip_fraction": policy_means[CLIPPED]}
        return {name: float(value) for name, value in metrics.items()}

    def state(self) -> Arrays:
        networks = prefixed("policy", self._policy.state()) | prefixed("value", self._value.state())
        return networks | {"stream": self._stream}

    def restore(self, saved: Saved) -> None:
        self._policy.restore(saved.under("policy"))
        self._value.restore(saved.under("value"))
        saved.fill({"stream": self._stream})

    def close(self) -> None:
        self._helper.shutdown()
