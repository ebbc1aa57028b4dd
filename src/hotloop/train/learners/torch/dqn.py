"""DQN's update in plain PyTorch."""

import copy
import warnings

import torch
from torch import nn

from hotloop.train.arrays import Arrays, prefixed
from hotloop.train.checkpoint import Saved
from hotloop.train.learners.torch.cuda_graph import GraphDiffers, capture
from hotloop.train.learners.torch.model import TorchModel
from hotloop.train.learners.torch.modules import as_inputs, read_weights, write_weights
from hotloop.train.randomness import new_stream
from hotloop.train.replay import Replay, fill_batch
from hotloop.train.settings import DqnSettings


class TorchDqnLearner:
    def __init__(self, settings: DqnSettings, model: TorchModel, replay: Replay, seed: int) -> None:
        self.model = model
        self._settings = settings
        self._replay = replay
        self._stream = new_stream(seed)
        self._target = copy.deepcopy(model.module).requires_grad_(False).eval()
        self._batch = replay.empty_batch(settings.batch_size)
        self._loss_sum = torch.zeros((), device=model.device)
        self._run_update = self._update
        self._needs_capture = model.is_graphed
        fill_batch(replay.empty_batch(0), replay.ring, self._stream, 1, 1.0)  # compile now, before any clock starts

    def start_updates(self, count: int, learning_rate: float, helped: bool) -> None:
        settings = self._settings
        self.model.set_learning_rate(learning_rate)
        for _ in range(count):
            fill_batch(self._batch, self._replay.ring, self._stream, settings.n_steps, settings.gamma)
            tensors = [self.model.send(array) for array in self._batch]
            if self._needs_capture:
                self._capture(tensors)
            self._run_update(*tensors)

    def finish_updates(self) -> None:
        pass

    @torch.no_grad()
    def update_target(self) -> None:
        for target, online in zip(self._target.parameters(), self.model.module.parameters(), strict=True):
            target.lerp_(online, self._settings.tau)
        for target_buffer, online_buffer in zip(self._target.buffers(), self.model.module.buffers(), strict=True):
            target_buffer.copy_(online_buffer)

    def take_loss(self) -> float:
        loss_sum = self._loss_sum.item()
        self._loss_sum.zero_()
        return loss_sum

    def state(self) -> Arrays:
        return self.model.state() | prefixed("target", read_weights(self._target)) | {"stream": self._stream}

    def restore(self, saved: Saved) -> None:
        self.model.restore(saved)
        saved.fill({"stream": self._stream})
        write_weights(self._target, saved.under("target").fill(read_weights(self._target)))

    def close(self) -> None:
        pass

    def _capture(self, batch: list[torch.Tensor]) -> None:
        self._needs_capture = False
        try:
            self._run_update = capture(self._update, batch, [*self.model.changing_tensors(), self._loss_sum])
        except GraphDiffers as error:
            if self._settings.cuda_graph:
                raise
            warnings.warn(f"{error} The run goes on without one.", stacklevel=1)

    def _update(self, *batch: torch.Tensor) -> None:
        observations, next_observations, actions, returns, discounts = batch
        settings, model, taken = self._settings, self.model, actions.unsqueeze(1)
        with torch.no_grad():
            next_q_values = self._target(as_inputs(model.network, next_observations))
            choosing = model.outputs(next_observations, training=False) if settings.double_q else next_q_values
            next_values = next_q_values.gather(1, choosing.argmax(1, keepdim=True))
            targets = returns.unsqueeze(1) + discounts.unsqueeze(1) * next_values

        q_values = model.outputs(observations, training=True)
        if settings.untaken_actions == "ignored":
            q_values = q_values.gather(1, taken)
        elif settings.untaken_actions == "unchanged":
            targets = q_values.detach().scatter(1, taken, targets)
        else:
            targets = self._target(as_inputs(model.network, observations)).scatter(1, taken, targets)
        loss = (nn.functional.huber_loss if settings.loss == "huber" else nn.functional.mse_loss)(q_values, targets)
        model.descend(loss)
        self._loss_sum += loss.detach()
