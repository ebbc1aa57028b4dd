"""DQN's rounds: when to collect, update and move the target network. Each agent has a learner of its own."""

from collections.abc import Sequence

from hotloop.train.arrays import Arrays, prefixed
from hotloop.train.checkpoint import Saved
from hotloop.train.collector import Collector
from hotloop.train.learners import DqnLearner
from hotloop.train.progress import Progress
from hotloop.train.settings import DqnSettings

_STEPS_PER_CALL = 256  # a longer round is cut up, so that Ctrl-C is answered soon


def exploration_rate(settings: DqnSettings, step: int, episodes: int) -> float:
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


class Dqn:
    def __init__(
        self,
        settings: DqnSettings,
        collector: Collector,
        learners: Sequence[DqnLearner],
        progress: Progress,
        cores: int,
    ) -> None:
        self.actors = [learner.model for learner in learners]
        self._settings, self.collector, self._learners, self._progress = settings, collector, learners, progress
        self._helpers = cores - 1
        self._counts_episodes = bool(
            settings.target_update_episodes or settings.exploration_episodes or settings.exploration_decay < 1
        )
        self._updates_each = settings.gradient_steps
        if settings.gradient_steps == -1:
            self._updates_each = settings.train_freq * settings.n_envs
        self.updates_per_round = self._updates_each * len(learners)
        self._learning_rate = settings.learning_rate
        self._reported_updates = progress.updates

    def run_round(self, helped: bool) -> None:
        settings, progress, collector = self._settings, self._progress, self.collector
        before, lanes = progress.steps, settings.n_envs
        episodes = collector.episodes if self._counts_episodes else 0
        steps_to_round = settings.train_freq - before // lanes % settings.train_freq
        steps = min(steps_to_round, -((before - settings.steps) // lanes), _STEPS_PER_CALL)
        after = before + steps * lanes
        rate = exploration_rate(settings, before, episodes)
        self._learning_rate = settings.learning_rate * settings.learning_rate_share(before)
        if not settings.target_update_episodes:
            self._move_targets(settings.target_update_interval, before, after)

        if steps < steps_to_round or after <= settings.learning_starts:
            collector.collect(steps, rate)
        elif collector.is_compiled or before == 0:  # nothing is worth overlapping, or there is nothing to sample yet
            collector.collect(steps, rate)
            self.start(False)
            self.finish()
        else:
            if steps > 1:
                collector.collect(steps - 1, rate)
            collector.collect_during(self, rate, helped)

        progress.steps = after
        if settings.target_update_episodes:
            self._move_targets(settings.target_update_episodes, episodes, collector.episodes)

    def start(self, helped: bool) -> None:
        for agent, learner in enumerate(self._learners):
            learner.start_updates(self._updates_each, self._learning_rate, helped and agent < self._helpers)
        self._progress.updates += self.updates_per_round

    def finish(self) -> None:
        for learner in reversed(self._learners):  # the last ones have no helper
            learner.finish_updates()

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
        states = (prefixed(str(agent), learner.state()) for agent, learner in enumerate(self._learners))
        return {name: array for state in states for name, array in state.items()}

    def restore(self, saved: Saved) -> None:
        for agent, learner in enumerate(self._learners):
            learner.restore(saved.under(str(agent)))
        self._reported_updates = self._progress.updates

    def close(self) -> None:
        for learner in self._learners:
            learner.close()

    def _move_targets(self, interval: int, before: int, after: int) -> None:
        for _ in range(after // interval - before // interval):
            for learner in self._learners:
                learner.update_target()
