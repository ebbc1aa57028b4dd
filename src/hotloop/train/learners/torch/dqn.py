"""DQN's update in plain PyTorch."""

import numpy as np
import torch
from torch import nn

from hotloop.train.arrays import Floats
from hotloop.train.learners.torch.parts import build_mlp, build_optimizer, clip_gradients, load_parameters, open_device
from hotloop.train.network import Network
from hotloop.train.replay import Replay, empty_batch, fill_batch
from hotloop.train.settings import DqnSettings


class TorchDqnLearner:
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
        self._device = open_device(settings)
        self._online = build_mlp(network, parameters, self._device)
        self._target = build_mlp(network, parameters, self._device).requires_grad_(False)
        self._optimizer = build_optimizer(settings, self._online, self._device)
        self._batch = empty_batch(settings.batch_size, network.widths[0])
        self._loss_sum = torch.zeros((), device=self._device)
        self._fill_batch(0)  # compile now, before any clock starts

    @torch.no_grad()
    def best_action(self, features: Floats) -> int:
        return int(self._online(torch.from_numpy(features).to(self._device)).argmax())

    def update(self, count: int, learning_rate: float) -> None:
        for group in self._optimizer.param_groups:
            group["lr"] = learning_rate
        for _ in range(count):
            self._fill_batch(self._settings.batch_size)
            loss = self._loss(*(torch.from_numpy(array).to(self._device) for array in self._batch))
            self._optimizer.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            clip_gradients(self._settings, self._online)
            self._optimizer.step()
            self._loss_sum += loss.detach()

    @torch.no_grad()
    def update_target(self) -> None:
        for target, online in zip(self._target.parameters(), self._online.parameters(), strict=True):
            target.lerp_(online, self._settings.tau)

    def take_loss(self) -> float:
        loss_sum = self._loss_sum.item()
        self._loss_sum.zero_()
        return loss_sum

    def parameters(self) -> Floats:
        return nn.utils.parameters_to_vector(self._online.parameters()).detach().cpu().numpy()

    def set_parameters(self, parameters: Floats) -> None:
        load_parameters(self._online, parameters)

    def gradients(self) -> Floats:
        """A flat copy of the last update's gradients, after clipping."""
        gradients = [tensor.grad for tensor in self._online.parameters() if tensor.grad is not None]
        return nn.utils.parameters_to_vector(gradients).cpu().numpy()

    def _fill_batch(self, rows: int) -> None:
        replay, settings = self._replay, self._settings
        draws = self._generator.random(rows)
        fill_batch(self._batch, replay.transitions, replay.added, draws, settings.n_steps, settings.gamma)

    def _loss(
        self,
        observations: torch.Tensor,
        next_observations: torch.Tensor,
        actions: torch.Tensor,
        returns: torch.Tensor,
        discounts: torch.Tensor,
    ) -> torch.Tensor:
        with torch.no_grad():
            next_q_values = self._target(next_observations)
            choosing_q_values = self._online(next_observations) if self._settings.double_q else next_q_values
            next_values = next_q_values.gather(1, choosing_q_values.argmax(1, keepdim=True)).squeeze(1)
            td_targets = returns + discounts * next_values
        q_values = self._online(observations).gather(1, actions.unsqueeze(1)).squeeze(1)
        penalty = nn.functional.huber_loss if self._settings.loss == "huber" else nn.functional.mse_loss
        return penalty(q_values, td_targets)
