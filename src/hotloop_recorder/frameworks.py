"""Read the tensors, optimizers and models of torch, TensorFlow and Keras, through the script's own imports."""

from __future__ import annotations

import sys
from typing import Any

_REGRESSION_LOSSES = ("mse", "mae", "huber", "squared", "absolute", "cosh")


def is_torch_tensor(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def array_of(value: Any) -> Any:
    """Return the values of a tensor, a variable or an array as a NumPy array, which may share their memory."""
    if not is_torch_tensor(value):
        return sys.modules["numpy"].asarray(value)
    tensor = value.detach().cpu()
    if tensor.is_sparse:
        tensor = tensor.to_dense()
    if tensor.is_floating_point() and tensor.element_size() < 4:  # NumPy has no bfloat16
        tensor = tensor.float()
    return tensor.numpy()


def copy_of(value: Any) -> Any:
    """Return the same as `array_of`, in memory of its own."""
    return array_of(value).copy()


def known_shape(value: Any) -> tuple[int, ...]:
    """Return a tensor's shape, with 0 for an axis of unknown size. Any other value has an empty one."""
    return tuple(int(size or 0) for size in getattr(value, "shape", None) or ())


def weights_of(optimizer: Any) -> list[Any]:
    """Return the tensors that a torch optimizer trains."""
    return [weight for group in optimizer.param_groups for weight in group["params"]]


def first_input(inputs: Any) -> Any:
    """Return the first of a Keras model's inputs, which may be given in a list or by name."""
    while isinstance(inputs, (list, tuple, dict)) and inputs:
        inputs = next(iter(inputs.values() if isinstance(inputs, dict) else inputs))
    return inputs


def loss_name(model: Any) -> str:
    """Return the name of a Keras model's loss in lower case, or an empty string if it has none."""
    loss = getattr(model, "loss", None)
    if loss is None:
        return ""
    name: str = loss if isinstance(loss, str) else getattr(loss, "__name__", type(loss).__name__)
    return name.lower()


def has_regression_loss(model: Any) -> bool:
    name = loss_name(model)
    return any(part in name for part in _REGRESSION_LOSSES)
