"""DQN's update in plain PyTorch."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor

from hotloop import hooks
from hotloop.kernels.randomness import new_stream
from hotloop.train.algorithms.dqn.settings import DqnSettings
from hotloop.train.arrays import Arrays, prefixed
from hotloop.train.data.replay import ReplayBuffer, fill_batch
from hotloop.train.files.checkpoint import CheckpointReader
from hotloop.train.nn.torch.model import TorchModel
from hotloop.train.nn.torch.modules import as_inputs, move_towards, read_weights, write_weights

QNetwork = Callable[..., Tensor]


def td_loss(settings: DqnSettings, online: QNetwork, target: QNetwork, *batch: Tensor) -> Tensor:
    """Return the loss on a `ReplayBatch`.

    The fused learner computes the same loss and its gradient in compiled code, and is tested against this.
    """
    observations, next_observations, actions, returns, discounts = batch
    taken = actions.unsqueeze(1)
    with torch.no_grad():
        next_q_values = target(next_observations)
        for_choosing = online(next_observations, training=False) if settings.double_q else next_q_values
        next_actions = for_choosing.argmax(1, keepdim=True)
        td_targets = returns.unsqueeze(1) + discounts.unsqueeze(1) * next_q_values.gather(1, next_actions)

    q_values = online(observations, training=True)
    if settings.untaken_actions == "ignored":
        q_values = q_values.gather(1, taken)
    elif settings.untaken_actions == "unchanged":
        td_targets = q_values.detach().scatter(1, taken, td_targets)
    else:
        td_targets = target(observations).scatter(1, taken, td_targets)
    penalty = torch.nn.functional.huber_loss if settings.loss == "huber" else torch.nn.functional.mse_loss
    return penalty(q_values, td_targets)


class TorchDqnLearner:
    """Descends `td_loss` on any device."""

    def __init__(self, settings: DqnSettings, model: TorchModel, replay: ReplayBuffer, seed: int) -> None:
        self.model = model
        self._settings = settings
        self._replay = replay
        self._stream = new_stream(seed)
        self._target = copy.deepcopy(model.module).requires_grad_(False).eval()
        self._batch = replay.empty_batch(settings.batch_size)
        self._loss_sum = torch.zeros((), device=model.device)
        self._run_update = model.fastest(self._update)
        fill_batch(replay.empty_batch(0), replay.ring, self._stream, 1, 1.0)  # compile now, before any clock starts

    @hooks.phase("replay")
    def start_updates(self, count: int, learning_rate: float, use_helpers: bool) -> None:
        settings = self._settings
        self.model.set_learning_rate(learning_rate)
        for _ in range(count):
            fill_batch(self._batch, self._replay.ring, self._stream, settings.n_steps, settings.gamma)
            self._loss_sum += self._run_update(*map(self.model.send, self._batch))

    def finish_updates(self) -> None:
        pass

    @torch.no_grad()
    def update_target(self) -> None:
        move_towards(self._target, self.model.module, self._settings.tau)
        for target_buffer, online_buffer in zip(self._target.buffers(), self.model.module.buffers(), strict=True):
            target_buffer.copy_(online_buffer)

    def take_loss(self) -> float:
        loss_sum = self._loss_sum.item()
        self._loss_sum.zero_()
        return loss_sum

    def state(self) -> Arrays:
        return self.model.state() | prefixed("target", read_weights(self._target)) | {"stream": self._stream}

    def restore(self, saved: CheckpointReader) -> None:
        self.model.restore(saved)
        saved.fill({"stream": self._stream})
        write_weights(self._target, saved.under("target").fill(read_weights(self._target)))

    def close(self) -> None:
        pass

    @hooks.phase("forward")
    def _update(self, *batch: Tensor) -> Tensor:
        loss = td_loss(self._settings, self.model.outputs, self._target_outputs, *batch)
        self.model.descend(loss)
        return loss.detach()

    def _target_outputs(self, observations: Tensor) -> Tensor:
        outputs: Tensor = self._target(as_inputs(self.model.network, observations))
        return outputs
