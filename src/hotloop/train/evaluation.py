"""Score a greedy policy, and keep the best one seen."""

import statistics
from collections.abc import Callable
from pathlib import Path

from hotloop.train.arrays import Floats
from hotloop.train.environment import Environment
from hotloop.train.interrupt import Interrupt
from hotloop.train.policy import Policy, PolicyHeader

# A greedy policy can walk into a wall for ever, so an environment with no time limit is given this one.
FALLBACK_EPISODE_STEPS = 10_000


def play_episodes(
    env: Environment, best_action: Callable[[Floats], int], episodes: int, seed: int, interrupt: Interrupt
) -> list[float] | None:
    """Each episode's return, or None if the user interrupts."""
    spec = env.gymnasium_env.spec
    step_limit = (spec and spec.max_episode_steps) or FALLBACK_EPISODE_STEPS
    returns = []
    for episode in range(episodes):
        features = env.reset(seed + episode)
        total = 0.0
        for _ in range(step_limit):
            if interrupt.requested:
                return None
            features, reward, terminated, truncated = env.step(best_action(features))
            total += reward
            if terminated or truncated:
                break
        returns.append(total)
    return returns


class BestPolicy:
    """The best parameters so far. They reach the disk at once, so that no kind of ending loses them."""

    def __init__(self, header: PolicyHeader, path: Path | None) -> None:
        self.parameters: Floats | None = None
        self.step = 0
        self.mean_return: float | None = None
        self._header = header
        self._path = path

    @property
    def policy(self) -> Policy:
        assert self.parameters is not None
        return Policy(self._header, self.parameters)

    def offer(self, parameters: Floats, step: int, returns: list[float] | None) -> None:
        """Keep `parameters` unless those already kept scored higher. On a tie the longer-trained ones win."""
        mean_return = statistics.fmean(returns) if returns else None
        if self.mean_return is not None and (mean_return is None or mean_return < self.mean_return):
            return
        self.parameters, self.step, self.mean_return = parameters, step, mean_return
        if self._path is not None:
            self.policy.save(self._path)
