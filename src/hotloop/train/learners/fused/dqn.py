"""DQN's update in one compiled call: sample, forward, loss, backward, clip and step."""

from typing import Any, NamedTuple

import numpy as np

from hotloop.train.arrays import Doubles, Floats, Integers, aligned_zeros
from hotloop.train.jit import kernel, specialised, subroutine
from hotloop.train.learners.fused.mlp import (
    FusedMlp,
    argmax,
    backward,
    forward,
    highest_output,
    make_mlp,
)
from hotloop.train.learners.fused.optimizer import FusedOptimizer, clip_gradients, make_optimizer, step
from hotloop.train.network import Network
from hotloop.train.replay import Batch, Replay, Transitions, empty_batch, fill_batch
from hotloop.train.settings import DqnSettings


class FusedDqn(NamedTuple):
    online: Floats
    target: Floats
    gradients: Floats
    next_actions: Integers
    td_targets: Floats
    gamma: float
    n_steps: int
    double_q: bool
    is_huber: bool


class FusedDqnLearner:
    def __init__(
        self,
        settings: DqnSettings,
        network: Network,
        parameters: Floats,
        replay: Replay,
        generator: np.random.Generator,
    ) -> None:
        self._settings = settings
        self._replay = replay
        self._generator = generator
        self._mlp = make_mlp(network, settings.batch_size)
        self._optimizer = make_optimizer(settings, parameters.size)
        self._batch = empty_batch(settings.batch_size, network.widths[0])
        self._dqn = FusedDqn(
            online=aligned_zeros(parameters.size),
            target=aligned_zeros(parameters.size),
            gradients=aligned_zeros(parameters.size),
            next_actions=np.zeros(settings.batch_size, np.int64),
            td_targets=np.zeros(settings.batch_size, np.float32),
            gamma=settings.gamma,
            n_steps=settings.n_steps,
            double_q=settings.double_q,
            is_huber=settings.loss == "huber",
        )
        self._dqn.online[:] = self._dqn.target[:] = parameters
        self._updates = 0
        self._loss_sum = 0.0

        # Compile now, before any clock starts.
        self._run_updates = specialised(_update, *self._update_arguments(0, 0.0))
        self.best_action(self._batch.observations[0])
        _move_towards(self._dqn.target, self._dqn.online, 1.0)

    def best_action(self, features: Floats) -> int:
        mlp = self._mlp
        return highest_output(mlp.widths, mlp.is_tanh, mlp.activations, self._dqn.online, features)

    def update(self, count: int, learning_rate: float) -> None:
        self._loss_sum += self._run_updates(*self._update_arguments(count, learning_rate))
        self._updates += count

    def update_target(self) -> None:
        _move_towards(self._dqn.target, self._dqn.online, self._settings.tau)

    def take_loss(self) -> float:
        loss_sum, self._loss_sum = self._loss_sum, 0.0
        return loss_sum

    def parameters(self) -> Floats:
        return self._dqn.online.copy()

    def set_parameters(self, parameters: Floats) -> None:
        self._dqn.online[:] = parameters

    def gradients(self) -> Floats:
        """A flat copy of the last update's gradients, after clipping."""
        return self._dqn.gradients.copy()

    def _update_arguments(self, count: int, learning_rate: float) -> tuple[Any, ...]:
        draws = self._generator.random((count, self._settings.batch_size))
        return (
            self._dqn, self._mlp, self._optimizer, self._batch,
            self._replay.transitions, self._replay.added, draws, learning_rate, self._updates,
        )  # fmt: skip


@kernel
def _update(
    dqn: FusedDqn,
    mlp: FusedMlp,
    optimizer: FusedOptimizer,
    batch: Batch,
    transitions: Transitions,
    added: int,
    draws: Doubles,
    learning_rate: float,
    earlier_updates: int,
) -> float:
    """One update for each row of `draws`. Returns the sum of their losses."""
    loss_sum = 0.0
    for update in range(draws.shape[0]):
        fill_batch(batch, transitions, added, draws[update], dqn.n_steps, dqn.gamma)
        _compute_td_targets(dqn, mlp, batch)
        q_values = forward(mlp, dqn.online, batch.observations)
        loss_sum += _replace_with_loss_gradient(q_values, batch.actions, dqn.td_targets, dqn.is_huber)
        backward(mlp, dqn.online, batch.observations, dqn.gradients)
        clip_gradients(optimizer, dqn.gradients)
        step(optimizer, dqn.online, dqn.gradients, learning_rate, earlier_updates + update + 1)
    return loss_sum


@subroutine
def _compute_td_targets(dqn: FusedDqn, mlp: FusedMlp, batch: Batch) -> None:
    rows = batch.actions.size
    next_q_values = forward(mlp, dqn.online if dqn.double_q else dqn.target, batch.next_observations)
    for row in range(rows):
        dqn.next_actions[row] = argmax(next_q_values[row])
    if dqn.double_q:
        next_q_values = forward(mlp, dqn.target, batch.next_observations)
    for row in range(rows):
        dqn.td_targets[row] = batch.returns[row] + batch.discounts[row] * next_q_values[row, dqn.next_actions[row]]


@subroutine
def _replace_with_loss_gradient(q_values: Floats, actions: Integers, td_targets: Floats, is_huber: bool) -> float:
    """Returns the loss, the mean over the batch."""
    rows, action_count = q_values.shape
    loss = 0.0
    for row in range(rows):
        error = float(q_values[row, actions[row]] - td_targets[row])
        if is_huber:
            slope = min(max(error, -1.0), 1.0)
            loss += slope * (error - 0.5 * slope)
        else:
            slope = 2 * error
            loss += error * error
        for action in range(action_count):
            q_values[row, action] = slope / rows if action == actions[row] else 0.0
    return float(loss / rows)


@kernel
def _move_towards(target: Floats, online: Floats, tau: float) -> None:
    kept, taken = np.float32(1 - tau), np.float32(tau)
    for index in range(target.size):
        target[index] = kept * target[index] + taken * online[index]
