"""A ring of transitions, and the compiled sampling that both learners share."""

from typing import NamedTuple

import numpy as np

from hotloop.train.arrays import Doubles, Flags, Floats, Integers
from hotloop.train.jit import kernel


class Transitions(NamedTuple):
    observations: Floats
    next_observations: Floats
    """After an episode's last step, its true last observation and not the next episode's first."""
    actions: Integers
    rewards: Floats
    terminated: Flags
    episode_ended: Flags


class Batch(NamedTuple):
    """The TD target of a row is `returns + discounts * value(next_observations)`."""

    observations: Floats
    next_observations: Floats
    actions: Integers
    returns: Floats
    discounts: Floats


class Replay:
    def __init__(self, capacity: int, feature_count: int) -> None:
        self.capacity = capacity
        self.added = 0
        self.transitions = Transitions(
            observations=np.zeros((capacity, feature_count), np.float32),
            next_observations=np.zeros((capacity, feature_count), np.float32),
            actions=np.zeros(capacity, np.int64),
            rewards=np.zeros(capacity, np.float32),
            terminated=np.zeros(capacity, np.bool_),
            episode_ended=np.zeros(capacity, np.bool_),
        )

    @staticmethod
    def bytes_per_transition(feature_count: int) -> int:
        return 2 * 4 * feature_count + 8 + 4 + 1 + 1

    def add(
        self, features: Floats, action: int, reward: float, next_features: Floats, terminated: bool, truncated: bool
    ) -> None:
        transitions, row = self.transitions, self.added % self.capacity
        transitions.observations[row] = features
        transitions.next_observations[row] = next_features
        transitions.actions[row] = action
        transitions.rewards[row] = reward
        transitions.terminated[row] = terminated
        transitions.episode_ended[row] = terminated or truncated
        self.added += 1


def empty_batch(batch_size: int, feature_count: int) -> Batch:
    return Batch(
        observations=np.zeros((batch_size, feature_count), np.float32),
        next_observations=np.zeros((batch_size, feature_count), np.float32),
        actions=np.zeros(batch_size, np.int64),
        returns=np.zeros(batch_size, np.float32),
        discounts=np.zeros(batch_size, np.float32),
    )


@kernel
def fill_batch(batch: Batch, transitions: Transitions, added: int, draws: Doubles, n_steps: int, gamma: float) -> None:
    """Fill each row of `batch` from the transition that its draw, in [0, 1), points at.

    The return runs for `n_steps`, or to the episode's end or the newest transition if one comes sooner. Only
    termination stops the bootstrap: a time limit does not.
    """
    capacity, feature_count = transitions.observations.shape
    stored = min(added, capacity)
    newest = (added - 1) % capacity
    for row in range(draws.size):
        first = last = int(draws[row] * stored)
        total = float(transitions.rewards[first])
        discount = gamma
        for _ in range(n_steps - 1):
            if transitions.episode_ended[last] or last == newest:
                break
            last = last + 1 if last + 1 < capacity else 0
            total += discount * transitions.rewards[last]
            discount *= gamma
        batch.actions[row] = transitions.actions[first]
        batch.returns[row] = total
        batch.discounts[row] = 0.0 if transitions.terminated[last] else discount
        for column in range(feature_count):
            batch.observations[row, column] = transitions.observations[first, column]
            batch.next_observations[row, column] = transitions.next_observations[last, column]
