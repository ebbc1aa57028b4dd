"""The updates of PPO and VPG in plain PyTorch."""

from collections.abc import Callable
from concurrent.futures import Executor

import torch

from hotloop import hooks
from hotloop.kernels.arrays import Integers
from hotloop.train.algorithms.policy_gradient.objective import LossTotals, Objective
from hotloop.train.data.rollout import RolloutSamples
from hotloop.train.nn.torch.model import TorchModel

Loss = Callable[..., tuple[torch.Tensor, list[torch.Tensor]]]


class TorchRolloutLearner:
    """Descends `policy_loss` or `value_loss` on any device."""

    may_run_beside_another = False  # dropout would draw in no fixed order

    def __init__(self, model: TorchModel, loss: Loss, objective: Objective, samples: RolloutSamples) -> None:
        self._model, self._loss, self._objective, self._samples = model, loss, objective, samples
        self._run_update = model.fastest(self._update)

    def fit(self, orders: Integers, learning_rate: float, helper: Executor | None = None) -> LossTotals:
        return self.queue_updates(orders, learning_rate).cpu().double().numpy()

    @hooks.phase("forward")
    def queue_updates(self, orders: Integers, learning_rate: float) -> torch.Tensor:
        """Send the rollout to the device once, and make the updates without waiting for the device."""
        model, objective = self._model, self._objective
        model.set_learning_rate(learning_rate)
        observations, actions, log_probabilities, advantages, returns = map(model.send, self._samples)
        columns = [returns] if objective.is_value else [actions, log_probabilities, advantages]
        all_orders, totals = model.send(orders), torch.zeros(4, device=model.device)
        for epoch in range(objective.epochs):
            for rows in all_orders[epoch % len(orders)].split(objective.batch_size):  # type: ignore[no-untyped-call]
                figures = self._run_update(observations[rows], *(column[rows] for column in columns))
                totals[: len(figures)] += figures
        return totals

    def _update(self, observations: torch.Tensor, *columns: torch.Tensor) -> torch.Tensor:
        loss, figures = self._loss(self._objective, self._model.outputs(observations, training=True), *columns)
        self._model.descend(loss)
        return torch.stack([figure.detach() for figure in figures])
