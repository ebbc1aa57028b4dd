"""Copies of any Gymnasium environment, stepped in turn.

Such an environment cannot be saved. So each episode has its own seed, and is restored by playing its actions again.
"""

from array import array

import numpy as np

from hotloop.train.arrays import Arrays
from hotloop.train.checkpoint import Saved
from hotloop.train.encoders import encode
from hotloop.train.envs.lanes import Envs
from hotloop.train.envs.making import make_gymnasium_env
from hotloop.train.envs.spaces import task_of
from hotloop.train.settings import Settings

_LONGEST_REPLAYED_EPISODE = 200_000


class GymnasiumEnvs(Envs):
    def __init__(self, settings: Settings, seed: int) -> None:
        self._envs = [make_gymnasium_env(settings.env, settings.env_kwargs)]
        try:
            super().__init__(settings.env, task_of(self._envs[0], settings), settings.n_envs)
            self._envs += [make_gymnasium_env(settings.env, settings.env_kwargs) for _ in range(self.count - 1)]
            self._next_seed = np.array(seed, np.int64)
            self._episode_seeds = np.zeros(self.count, np.int64)
            self._episode_actions = [array("q") for _ in self._envs]
            for lane in range(self.count):
                self._restart(lane)
        except BaseException:
            self.close()
            raise

    def receive(self) -> None:
        lanes, encoder, first_action = self.lanes[0], self.task.encoder, self.task.first_action
        for lane, action in enumerate(lanes.actions.tolist()):
            observation, reward, terminated, truncated, _ = self._envs[lane].step(action + first_action)
            lanes.rewards[lane] = lanes.scores[lane] = float(reward)
            lanes.terminated[lane] = terminated
            lanes.restarted[lane] = terminated or truncated
            if terminated or truncated:
                lanes.last_observations[lane] = encode(encoder, observation)
                self._restart(lane)
            else:
                lanes.observations[lane] = encode(encoder, observation)
                if len(self._episode_actions[lane]) < _LONGEST_REPLAYED_EPISODE:
                    self._episode_actions[lane].append(action)

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def state(self) -> Arrays:
        actions = {f"actions.{lane}": np.array(each, np.int64) for lane, each in enumerate(self._episode_actions)}
        return super().state() | actions

    def restore(self, saved: Saved) -> str | None:
        super().restore(saved)
        saved.require(self._next_seed >= 0 and self._episode_seeds.min() >= 0)
        for lane in range(self.count):
            actions = saved.read(f"actions.{lane}").astype(np.int64).ravel()
            saved.require_within(actions, 0, self.task.action_count)
            if not self._replay(lane, actions.tolist()):
                for each in range(self.count):
                    self._restart(each)
                return f"{self.name} does not repeat an episode from its seed and actions"
        return None

    def _own_state(self) -> Arrays:
        return {"next_seed": self._next_seed, "episode_seeds": self._episode_seeds}

    def _restart(self, lane: int) -> None:
        self._episode_seeds[lane] = seed = int(self._next_seed) % 2**32  # as `np.random.seed` takes no more
        self._next_seed += 1
        del self._episode_actions[lane][:]
        self.lanes[0].observations[lane] = encode(self.task.encoder, self._envs[lane].reset(seed=seed)[0])

    def _replay(self, lane: int, actions: list[int]) -> bool:
        if len(actions) >= _LONGEST_REPLAYED_EPISODE:
            return False
        observation, _ = self._envs[lane].reset(seed=int(self._episode_seeds[lane]))
        for action in actions:
            observation, _, terminated, truncated, _ = self._envs[lane].step(action + self.task.first_action)
            if terminated or truncated:
                return False
        self._episode_actions[lane] = array("q", actions)
        return np.array_equal(encode(self.task.encoder, observation), self.lanes[0].observations[lane])
