"""Play ε-greedy steps in a Gymnasium environment, into a replay."""

import random
from collections import deque
from collections.abc import Callable

from hotloop.train.arrays import Floats
from hotloop.train.environment import Environment
from hotloop.train.replay import Replay


class GymnasiumCollector:
    def __init__(self, env: Environment, replay: Replay, best_action: Callable[[Floats], int], seed: int) -> None:
        self.episodes = 0
        self.recent_returns: deque[float] = deque(maxlen=100)
        self._env = env
        self._replay = replay
        self._best_action = best_action
        self._random = random.Random(seed)  # a tenth of the cost of NumPy's, one number at a time
        self._features = env.reset(seed)
        self._episode_return = 0.0

    def collect(self, steps: int, exploration_rate: float) -> None:
        for _ in range(steps):
            if self._random.random() < exploration_rate:
                action = self._random.randrange(self._env.action_count)
            else:
                action = self._best_action(self._features)
            next_features, reward, terminated, truncated = self._env.step(action)
            self._replay.add(self._features, action, reward, next_features, terminated, truncated)
            self._episode_return += reward
            if terminated or truncated:
                self.episodes += 1
                self.recent_returns.append(self._episode_return)
                self._episode_return = 0.0
                next_features = self._env.reset()
            self._features = next_features
