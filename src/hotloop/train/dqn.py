"""DQN's driver: when to collect, update, move the target network and evaluate."""

import math
import statistics
from dataclasses import dataclass, field
from time import perf_counter

import numpy as np

from hotloop.errors import HotloopError
from hotloop.train.collector import GymnasiumCollector
from hotloop.train.environment import Environment
from hotloop.train.evaluation import BestPolicy, play_episodes
from hotloop.train.interrupt import Interrupt
from hotloop.train.learners import DqnLearner
from hotloop.train.progress import Display, Progress
from hotloop.train.settings import DqnSettings

_SECONDS_BETWEEN_REPORTS = 0.1
# A long round is cut into calls of at most these sizes, so that Ctrl-C is answered soon.
_STEPS_PER_CALL = 256
_UPDATES_PER_CALL = 64


def exploration_rate(settings: DqnSettings, step: int) -> float:
    if step < settings.learning_starts:
        return 1.0
    decay_steps = settings.exploration_fraction * settings.steps
    if step >= decay_steps:
        return settings.exploration_final_eps
    change = settings.exploration_final_eps - settings.exploration_initial_eps
    return settings.exploration_initial_eps + change * step / decay_steps


def learning_rate(settings: DqnSettings, step: int) -> float:
    if settings.learning_rate_schedule == "linear":
        return settings.learning_rate * (1 - step / settings.steps)
    return settings.learning_rate


@dataclass
class DqnDriver:
    settings: DqnSettings
    collector: GymnasiumCollector
    learner: DqnLearner
    evaluation_env: Environment
    evaluation_seed: int
    best: BestPolicy
    display: Display
    interrupt: Interrupt
    progress: Progress = field(default_factory=Progress)

    def train(self) -> None:
        settings, progress = self.settings, self.progress
        updates_per_round = settings.train_freq if settings.gradient_steps == -1 else settings.gradient_steps
        next_report_time = perf_counter() + _SECONDS_BETWEEN_REPORTS

        while progress.steps < settings.steps and not self.interrupt.requested:
            start_time = perf_counter()
            steps_before = progress.steps
            steps_to_round = settings.train_freq - steps_before % settings.train_freq
            steps = min(steps_to_round, settings.steps - steps_before, _STEPS_PER_CALL)
            self.collector.collect(steps, exploration_rate(settings, steps_before))
            progress.steps += steps
            collected_time = perf_counter()

            for _ in range(_multiples_passed(settings.target_update_interval, steps_before, progress.steps)):
                self.learner.update_target()
            if steps == steps_to_round and progress.steps > settings.learning_starts:
                self._update(updates_per_round, learning_rate(settings, steps_before))
            updated_time = perf_counter()
            progress.collect_seconds += collected_time - start_time
            progress.update_seconds += updated_time - collected_time

            if progress.steps < settings.steps:
                if settings.eval_freq and _multiples_passed(settings.eval_freq, steps_before, progress.steps):
                    self._evaluate()
                if updated_time >= next_report_time:
                    self._report()
                    next_report_time = updated_time + _SECONDS_BETWEEN_REPORTS

        self._evaluate()
        self._report()

    def _update(self, updates: int, rate: float) -> None:
        while updates and not self.interrupt.requested:
            count = min(updates, _UPDATES_PER_CALL)
            self.learner.update(count, rate)
            self.progress.updates += count
            updates -= count

    def _evaluate(self) -> None:
        """Offer the current policy as the best. Every candidate plays the same episodes, so that luck cancels out."""
        parameters = self.learner.parameters()
        if not np.isfinite(parameters).all():
            raise self._diverged()
        self._check_loss()
        episodes = self.settings.n_eval_episodes if self.settings.eval_freq else 0
        returns = play_episodes(
            self.evaluation_env, self.learner.best_action, episodes, self.evaluation_seed, self.interrupt
        )
        self.best.offer(parameters, self.progress.steps, returns)

    def _report(self) -> None:
        self._check_loss()
        self.progress.episodes = self.collector.episodes
        self.progress.best_return = self.best.mean_return
        if self.collector.recent_returns:
            self.progress.recent_return = statistics.fmean(self.collector.recent_returns)
        self.display.show(self.progress)

    def _check_loss(self) -> None:
        if not math.isfinite(self.learner.take_loss()):
            raise self._diverged()

    def _diverged(self) -> HotloopError:
        return HotloopError(
            f"Training diverged: the loss or the weights were NaN or infinite by step {self.progress.steps:,}. "
            "Lower learning_rate, or scale the rewards and observations down."
        )


def _multiples_passed(interval: int, before: int, after: int) -> int:
    return after // interval - before // interval
