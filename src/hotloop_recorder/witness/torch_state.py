"""PyTorch's weights, buffers, gradients, optimizer state and losses."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from hotloop_recorder.frameworks import copy_of, weights_of
from hotloop_recorder.patching import Function, hide_frame, replace
from hotloop_recorder.witness.state import Register, Slot


class TorchState:
    """Finds the modules and optimizers as they are made, and the losses as they are differentiated."""

    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._modules, self._optimizers = Register(), Register()
        self._losses: list[float] = []
        self._watching = True
        self._in_backward = False
        torch.backends.cudnn.deterministic = True
        for name in ("__init__", "__setstate__"):  # the second is how a deep copy comes to be
            replace(torch.nn.Module, name, self._modules.enrolling)
        replace(torch.optim.Optimizer, "__init__", self._optimizers.enrolling)
        replace(torch.autograd, "backward", self._noting_loss)

    def stop(self) -> None:
        self._watching = self._modules.open = self._optimizers.open = False
        self._torch.backends.cudnn.deterministic = False

    def take_losses(self) -> list[float]:
        losses, self._losses = self._losses, []
        return losses

    def slots(self) -> Iterator[Slot]:
        trained = {
            id(weights): (f"{name} parameter {index}", weights, optimizer)
            for name, optimizer in self._optimizers
            for index, weights in enumerate(weights_of(optimizer))
        }
        for name, module in self._modules:
            for kind in ("_parameters", "_buffers"):
                for attribute, tensor in vars(module).get(kind, {}).items():
                    if tensor is not None and not type(tensor).__name__.startswith("Uninitialized"):
                        by_hand = not trained and tensor.requires_grad  # the script has no optimizer
                        yield self._slot("weights", f"{name} {attribute}", tensor, by_hand or id(tensor) in trained)
        for name, weights, optimizer in trained.values():
            yield self._slot("weights", name, weights, trained=True)
            for key, value in optimizer.state.get(weights, {}).items():
                if isinstance(value, self._torch.Tensor):
                    yield self._slot("optimizer", f"{name} {key}", value)

    def _slot(self, kind: str, name: str, tensor: Any, trained: bool = False) -> Slot:
        def write(array: Any) -> None:
            tensor.data.copy_(self._torch.from_numpy(array))  # through `data`, so that a graph in use stays valid

        def gradient() -> Any:
            return None if tensor.grad is None else copy_of(tensor.grad)

        return Slot(kind, name, id(tensor), lambda: copy_of(tensor), write, gradient if trained else None, trained)

    def _noting_loss(self, backward: Function) -> Function:
        def wrapper(tensors: Any, *args: Any, **kwargs: Any) -> Any:
            outermost = self._watching and not self._in_backward  # a default device's hook calls it a second time
            if outermost:
                self._in_backward = True
                losses = tensors if isinstance(tensors, (tuple, list)) else [tensors]
                self._losses.append(sum(float(loss.detach().sum()) for loss in losses if hasattr(loss, "detach")))
            try:
                return backward(tensors, *args, **kwargs)
            except BaseException as error:
                hide_frame(error)
                raise
            finally:
                if outermost:
                    self._in_backward = False

        return wrapper
