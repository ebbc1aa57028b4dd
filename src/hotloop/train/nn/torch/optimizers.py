"""PyTorch's optimizers, as the settings describe them."""

from typing import Any

import torch
from torch import nn

from hotloop.errors import UsageError
from hotloop.train.settings.common import CommonSettings

_MOMENT_NAMES = {
    "exp_avg": "first_moment",
    "exp_avg_sq": "second_moment",
    "square_avg": "second_moment",
    "max_exp_avg_sq": "peak_second_moment",
}


class ClippedOptimizer:
    """An optimizer that clips its gradients. Its state exists from the start, so that it can be restored."""

    def __init__(self, settings: CommonSettings, parameters: dict[str, nn.Parameter]) -> None:
        self.parameters = list(parameters.values())
        self._names = list(parameters)
        self._max_norm, self._max_value = settings.max_grad_norm, settings.max_grad_value
        self._optimizer = _build_optimizer(settings, self.parameters)

    def descend(self, loss: torch.Tensor) -> None:
        """Take one step down the loss. The gradients of other networks that it depends on are not computed."""
        self._optimizer.zero_grad()
        loss.backward(inputs=self.parameters)  # type: ignore[no-untyped-call]
        if self._max_norm:
            nn.utils.clip_grad_norm_(self.parameters, self._max_norm)
        if self._max_value:
            nn.utils.clip_grad_value_(self.parameters, self._max_value)
        self._optimizer.step()

    def set_learning_rate(self, rate: float) -> None:
        [group] = self._optimizer.param_groups
        group["lr"] = rate

    def moments(self) -> dict[str, torch.Tensor]:
        """Return the live moments, under the names that a checkpoint gives them."""
        return {
            f"{_MOMENT_NAMES[kind]}.{name}": tensor
            for name, parameter in zip(self._names, self.parameters, strict=True)
            for kind, tensor in self._optimizer.state[parameter].items()
            if kind != "step"
        }

    def step_counts(self) -> dict[str, torch.Tensor]:
        """Return the live count of each parameter's steps, by the parameter's name."""
        counts = (self._optimizer.state[parameter]["step"] for parameter in self.parameters)
        return dict(zip(self._names, counts, strict=True))


def _build_optimizer(settings: CommonSettings, parameters: list[nn.Parameter]) -> torch.optim.Optimizer:
    if not parameters:
        raise UsageError("The network has no parameters to train. Keep its layers as attributes of the module.")
    device = parameters[0].device
    options: dict[str, Any] = {
        "lr": 0.0,
        "eps": settings.optimizer_eps,
        "weight_decay": settings.effective_weight_decay,
    }
    optimizer: torch.optim.Optimizer
    if settings.optimizer == "rmsprop":
        optimizer = torch.optim.RMSprop(parameters, alpha=settings.rmsprop_alpha, **options)
    else:
        adam = torch.optim.AdamW if settings.optimizer == "adamw" else torch.optim.Adam
        optimizer = adam(parameters, amsgrad=settings.amsgrad, fused=device.type == "cuda", **options)
    # An optimizer makes its state in its first step, so it takes one of length zero.
    weights = [parameter.detach().clone() for parameter in parameters]
    for parameter in parameters:
        parameter.grad = torch.zeros_like(parameter)
    optimizer.step()
    for parameter, weight in zip(parameters, weights, strict=True):
        parameter.detach().copy_(weight)
        for tensor in optimizer.state[parameter].values():
            tensor.zero_()
    return optimizer
