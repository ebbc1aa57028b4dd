"""Deep Q-learning (Mnih et al., 2015), with double Q-learning and n-step returns as options.

With several agents, each has its own network, target network and replay buffer. The loss is `td_loss`, in
`torch_learner.py`.
"""

import math

from hotloop import hooks
from hotloop.train.algorithms.base import Algorithm, TrainingSetup
from hotloop.train.algorithms.dqn.learner import make_dqn_learner
from hotloop.train.algorithms.dqn.settings import DqnSettings
from hotloop.train.arrays import Arrays, prefixed
from hotloop.train.data.collector import Collector
from hotloop.train.files.checkpoint import CheckpointReader

_LONGEST_ROUND = 256  # in steps of each copy: a longer `train_freq` is cut up, so that Ctrl-C is answered soon


class Dqn(Algorithm):
    """Plays `train_freq` steps with ε-greedy actions, and then makes `gradient_steps` updates from the replay."""

    collector: Collector

    def __init__(self, settings: DqnSettings, setup: TrainingSetup) -> None:
        self._settings, self._progress = settings, setup.progress
        replays = setup.new_replays(settings.buffer_size, settings.batch_size)
        models = [setup.new_model(setup.network, agent, settings.batch_size) for agent in range(len(replays))]
        self._learners = [
            make_dqn_learner(settings, models[agent], replay, setup.seeds.sampling + agent)
            for agent, replay in enumerate(replays)
        ]
        self.collector = setup.new_collector(models, replays)
        self._updates_per_round = settings.updates_per_round * len(replays)
        self._finish_updates = setup.reported_to_profiler(self._wait_for_updates, self._updates_per_round)
        self._spare_cores = setup.placement.cores - 1
        self._learning_rate = settings.learning_rate
        self._reported_updates = 0

    def run_round(self, use_helpers: bool) -> None:
        """Play up to the next round of updates and make them, moving the target networks when that is due."""
        settings, collector, copies = self._settings, self.collector, self._settings.n_envs
        step, episodes = self._progress.steps, collector.episodes
        steps_to_update = settings.train_freq - step // copies % settings.train_freq
        steps = min(steps_to_update, math.ceil((settings.steps - step) / copies), _LONGEST_ROUND)
        last_step = step + steps * copies
        epsilon = exploration_rate(settings, step, episodes)
        self._learning_rate = settings.learning_rate * settings.learning_rate_share(step)

        if not settings.target_update_episodes:
            self._update_targets(settings.steps_between_target_updates, step, last_step)
        if steps == steps_to_update and last_step > settings.learning_starts:
            self._collect_and_learn(steps, epsilon, use_helpers)
        else:
            collector.collect(steps, epsilon)
        if settings.target_update_episodes:
            self._update_targets(settings.target_update_episodes, episodes, collector.episodes)
        self._progress.steps = last_step

    def _collect_and_learn(self, steps: int, epsilon: float, use_helpers: bool) -> None:
        """The updates run beside the last step, between choosing its actions and storing its outcome."""
        collector = self.collector
        if collector.is_compiled or self._progress.steps == 0:  # there is nothing to overlap, or nothing to sample yet
            collector.collect(steps, epsilon)
            self._start_updates(use_helpers=False)
            self._finish_updates()
            return
        if steps > 1:
            collector.collect(steps - 1, epsilon)
        collector.choose_actions(epsilon)
        if use_helpers and collector.envs.has_own_threads:  # the environments take the other cores
            collector.start_step()
            self._start_updates(use_helpers=False)
            self._finish_updates()
            collector.finish_step()
        else:
            self._start_updates(use_helpers)
            collector.start_step()
            collector.finish_step()
            self._finish_updates()
        collector.store_step()

    def _start_updates(self, use_helpers: bool) -> None:
        for agent, learner in enumerate(self._learners):
            has_helper = use_helpers and agent < self._spare_cores
            learner.start_updates(self._settings.updates_per_round, self._learning_rate, has_helper)
        self._progress.updates += self._updates_per_round

    def _wait_for_updates(self) -> None:
        for learner in reversed(self._learners):  # the last ones have no helper, so this thread does their work first
            learner.finish_updates()

    @hooks.phase("optimizer")
    def _update_targets(self, interval: int, before: int, after: int) -> None:
        """Update the target networks once for each multiple of `interval` that a count has passed."""
        for _ in range(after // interval - before // interval):
            for learner in self._learners:
                learner.update_target()

    def policy_weights(self) -> list[Arrays]:
        return [learner.model.weights() for learner in self._learners]

    def take_metrics(self) -> dict[str, float]:
        progress = self._progress
        metrics = {
            "rollout/exploration_rate": exploration_rate(self._settings, progress.steps, self.collector.episodes),
            "train/learning_rate": self._learning_rate,
        }
        if updates := progress.updates - self._reported_updates:
            metrics["train/loss"] = sum(learner.take_loss() for learner in self._learners) / updates
        self._reported_updates = progress.updates
        return metrics

    def state(self) -> Arrays:
        state: Arrays = {}
        for agent, learner in enumerate(self._learners):
            state |= prefixed(str(agent), learner.state())
        return state

    def restore(self, saved: CheckpointReader) -> None:
        for agent, learner in enumerate(self._learners):
            learner.restore(saved.under(str(agent)))
        self._reported_updates = self._progress.updates

    def close(self) -> None:
        for learner in self._learners:
            learner.close()


def exploration_rate(settings: DqnSettings, step: int, episodes: int) -> float:
    """Return ε, the chance of a random action, after this many steps and episodes."""
    initial, final = settings.exploration_initial_eps, settings.exploration_final_eps
    if step < settings.learning_starts:
        return 1.0
    if settings.exploration_decay < 1:
        return max(final, initial * settings.exploration_decay**episodes)
    if settings.exploration_episodes:
        done, total = episodes, float(settings.exploration_episodes)
    else:
        done, total = step, settings.exploration_fraction * settings.steps
    return final if done >= total else initial + (final - initial) * done / total
