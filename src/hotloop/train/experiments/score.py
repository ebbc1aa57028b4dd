"""Measure a saved policy's return."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass

from hotloop.encoding import encoded
from hotloop.train.experiments.intervals import Interval, mean_interval
from hotloop.train.experiments.player import Player
from hotloop.train.run.evaluation import PlayedEpisode, count_cut, play_episodes, success_rate
from hotloop.train.run.interrupt import InterruptRequest

FORMAT = 1


@dataclass(frozen=True)
class PolicyScore:
    """What `hotloop eval` reports. The fields' names are its JSON keys."""

    ended: str
    env: str
    seed: int
    """The first episode's seed. Each later one takes the next."""
    episodes: int
    cut_episodes: int
    """How many of them did not end, and so count only in part."""
    eval_return: float
    eval_return_interval: Interval | None
    eval_return_std: float
    eval_success_rate: float | None
    returns: list[float]
    lengths: list[int]

    def to_json(self) -> bytes:
        return encoded({"format": FORMAT, **vars(self)})


def measure(
    player: Player, count: int, seed: int, interrupt: InterruptRequest, report: Callable[[int], None]
) -> PolicyScore | None:
    """Play `count` episodes, or those that fit before an interrupt. Return None if that leaves none."""
    episodes: list[PlayedEpisode] = []
    seeds = range(seed, seed + count)
    for episode in play_episodes(player.game, player.policy, seeds, player.settings.eval_eps, interrupt, patient=True):
        episodes.append(episode)
        report(len(episodes))
    if not episodes:
        return None
    returns = [episode.score for episode in episodes]
    return PolicyScore(
        ended="finished" if len(episodes) == count else "interrupted",
        env=player.settings.env,
        seed=seed,
        episodes=len(episodes),
        cut_episodes=count_cut(episodes),
        eval_return=statistics.fmean(returns),
        eval_return_interval=mean_interval(returns),
        eval_return_std=statistics.pstdev(returns),
        eval_success_rate=success_rate(episodes),
        returns=returns,
        lengths=[episode.steps for episode in episodes],
    )
