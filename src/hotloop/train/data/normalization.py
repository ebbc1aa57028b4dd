"""Scale observations and rewards by running statistics, as Stable-Baselines3's `VecNormalize` does."""

import math

import numpy as np

from hotloop.kernels.arrays import Doubles, Flags, Floats
from hotloop.kernels.jit import kernel, specialised
from hotloop.train.arrays import Arrays, Observations, prefixed
from hotloop.train.policy.header import OBSERVATION_MEAN, OBSERVATION_STD
from hotloop.train.settings.common import CommonSettings

_COUNT, _MEAN, _VARIANCE = range(3)
_PRIOR_COUNT = 1e-4  # the weight of the first guess, which is a mean of 0 and a variance of 1
_EPSILON = 1e-8
_NO_SHIFT = np.zeros(1, np.float32)


class RunningMoments:
    """The mean and the standard deviation of each column of all the rows seen so far."""

    def __init__(self, like: Floats | Doubles) -> None:
        columns = like.shape[1]
        self._moments = np.tile([[_PRIOR_COUNT], [0.0], [1.0]], columns)
        self.mean, self.std = np.zeros(columns, np.float32), np.ones(columns, np.float32)
        self._add = specialised(_add_rows, like, self._moments, self.mean, self.std)

    def add(self, rows: Floats | Doubles) -> None:
        """Take in a contiguous matrix of the type that the constructor was shown."""
        self._add(rows, self._moments, self.mean, self.std)

    def state(self) -> Arrays:
        return {"moments": self._moments, "mean": self.mean, "std": self.std}


class Normalizer:
    """Does what `norm_obs` and `norm_reward` ask for, and otherwise leaves values as they are."""

    def __init__(self, settings: CommonSettings, observations: Observations) -> None:
        self._settings = settings
        self._discounted_returns = np.zeros((len(observations), 1))
        self._of_observations = RunningMoments(observations) if settings.norm_obs else None
        self._of_returns = RunningMoments(self._discounted_returns) if settings.norm_reward else None

    def see_observations(self, observations: Observations) -> None:
        if self._of_observations is not None:
            self._of_observations.add(observations)

    def see_rewards(self, rewards: Floats, restarted: Flags) -> None:
        if self._of_returns is not None:
            returns = self._discounted_returns
            _add_rewards(returns, rewards, self._settings.gamma)
            self._of_returns.add(returns)
            _end_episodes(returns, restarted)

    def observations(self, observations: Observations) -> Observations:
        if (moments := self._of_observations) is None:
            return observations
        standardised = np.empty(observations.shape, np.float32)
        _standardise(observations, moments.mean, moments.std, self._settings.clip_obs, standardised)
        return standardised

    def rewards(self, rewards: Floats) -> Floats:
        """Scale the rewards. They are not shifted, as that would change which policy is best."""
        if (moments := self._of_returns) is None:
            return rewards
        scaled = np.empty_like(rewards)
        _standardise(rewards[:, None], _NO_SHIFT, moments.std, self._settings.clip_reward, scaled[:, None])
        return scaled

    def policy_tensors(self) -> Arrays:
        """Return copies of what a saved policy needs to see observations as training did."""
        if (moments := self._of_observations) is None:
            return {}
        return {OBSERVATION_MEAN: moments.mean.copy(), OBSERVATION_STD: moments.std.copy()}

    def state(self) -> Arrays:
        state: Arrays = {"discounted_returns": self._discounted_returns}
        for name, moments in (("observations", self._of_observations), ("returns", self._of_returns)):
            if moments is not None:
                state |= prefixed(name, moments.state())
        return state


@kernel
def _standardise(rows: Observations, means: Floats, stds: Floats, limit: float, standardised: Floats) -> None:
    """Do as a saved policy's `standardise` does. For one row, its four NumPy calls would take several times as long."""
    for row in range(rows.shape[0]):
        for column in range(rows.shape[1]):
            value = (rows[row, column] - means[column]) / stds[column]
            standardised[row, column] = min(max(value, -limit), limit)


@kernel
def _add_rewards(returns: Doubles, rewards: Floats, gamma: float) -> None:
    for copy in range(rewards.size):
        returns[copy, 0] = returns[copy, 0] * gamma + rewards[copy]


@kernel
def _end_episodes(returns: Doubles, restarted: Flags) -> None:
    for copy in range(restarted.size):
        if restarted[copy]:
            returns[copy, 0] = 0


@kernel
def _add_rows(rows: Floats | Doubles, moments: Doubles, means: Floats, stds: Floats) -> None:
    """Update the moments by Welford's method, and copy them out in the networks' precision."""
    for column in range(rows.shape[1]):
        count, mean, variance = moments[_COUNT, column], moments[_MEAN, column], moments[_VARIANCE, column]
        for row in range(rows.shape[0]):
            deviation = rows[row, column] - mean
            mean += deviation / (count + 1)
            variance = (count * variance + deviation * (rows[row, column] - mean)) / (count + 1)
            count += 1
        moments[_COUNT, column], moments[_MEAN, column], moments[_VARIANCE, column] = count, mean, variance
        means[column], stds[column] = mean, math.sqrt(variance + _EPSILON)
