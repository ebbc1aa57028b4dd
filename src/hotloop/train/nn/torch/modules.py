"""The `nn.Module` that a `NetworkSpec` describes."""

from collections.abc import Mapping

import torch
from torch import nn

from hotloop.errors import UsageError
from hotloop.train.arrays import Arrays
from hotloop.train.nn.network import NetworkSpec

_ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh, "none": nn.Identity}


def build_module(network: NetworkSpec) -> nn.Module:
    """Build the module on the CPU. Only a network of the user's own starts with meaningful weights."""
    if network.factory is not None:
        return _build_own(network)
    modules: list[nn.Module] = []
    with torch.device("meta"):  # so that nothing is drawn from the caller's random state
        for layer in network.layers[: len(network.convolutions)]:
            modules += [nn.Conv2d(layer.input_shape[0], layer.channels, layer.kernel, layer.stride), nn.ReLU()]
            if layer.pool > 1:
                modules.append(nn.MaxPool2d(layer.pool))
            if layer.dropout:
                modules.append(nn.Dropout(layer.dropout))
        if len(network.input_shape) > 1:
            modules.append(nn.Flatten())
        for layer in network.layers[len(network.convolutions) :]:
            modules += [nn.Linear(layer.fan_in, layer.channels), _ACTIVATIONS[layer.activation]()]
    return nn.Sequential(*modules[:-1]).to(torch.float32).to_empty(device="cpu")


def as_inputs(network: NetworkSpec, observations: torch.Tensor) -> torch.Tensor:
    inputs = observations.view(-1, *network.input_shape)
    return inputs.to(torch.float32).mul_(1 / 255) if network.takes_bytes else inputs


def as_arrays(tensors: Mapping[str, torch.Tensor]) -> Arrays:
    """Return a NumPy copy of each tensor, from whichever device holds it."""
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}


def read_weights(module: nn.Module) -> Arrays:
    return as_arrays(module.state_dict())


def write_weights(module: nn.Module, weights: Arrays) -> None:
    module.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})


def move_towards(target: nn.Module, online: nn.Module, tau: float) -> None:
    """Move each of the target network's parameters a share `tau` of the way to the online network's."""
    with torch.no_grad():
        for target_weight, online_weight in zip(target.parameters(), online.parameters(), strict=True):
            target_weight.lerp_(online_weight, tau)


def _build_own(network: NetworkSpec) -> nn.Module:
    assert network.factory is not None
    module = network.factory(network.input_shape, network.outputs)
    if not isinstance(module, nn.Module):
        raise UsageError(f"The network's factory gave a {type(module).__name__}. It must give a torch.nn.Module.")
    with torch.no_grad():  # this also gives lazy layers their weights
        shape = getattr(module.eval()(torch.zeros(2, *network.input_shape)), "shape", None)
    if shape != (2, network.outputs):
        raise UsageError(
            f"The network must turn a batch of shape {[2, *network.input_shape]} into one tensor of shape "
            f"{[2, network.outputs]}, and it gave {'no tensor' if shape is None else list(shape)}."
        )
    return module
