"""The device, network and optimizer that the settings ask for."""

from itertools import pairwise

import torch
from torch import nn

from hotloop.errors import UsageError
from hotloop.train.arrays import Floats
from hotloop.train.network import Network
from hotloop.train.settings import Settings


def open_device(settings: Settings) -> torch.device:
    try:
        device = torch.device("cpu" if settings.on_cpu else settings.device)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:  # torch raises each of these for some absent device
        reason = str(error).partition("\n")[0].partition(". ")[0].rstrip(".")
        raise UsageError(f"PyTorch cannot use the device {settings.device!r}: {reason}. Use --device cpu.") from None
    return device


def build_mlp(network: Network, parameters: Floats, device: torch.device) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(network.widths):
        # On the meta device, initialising draws nothing from the caller's random state.
        layers += [nn.Linear(inputs, outputs, device="meta"), nn.Tanh() if network.activation == "tanh" else nn.ReLU()]
    mlp = nn.Sequential(*layers[:-1]).to(torch.float32).to_empty(device=device)
    load_parameters(mlp, parameters)
    return mlp


def load_parameters(module: nn.Module, parameters: Floats) -> None:
    tensors = list(module.parameters())
    pieces = torch.from_numpy(parameters).split([tensor.numel() for tensor in tensors])  # type: ignore[no-untyped-call]
    for tensor, piece in zip(tensors, pieces, strict=True):
        tensor.detach().copy_(piece.view_as(tensor))


def build_optimizer(settings: Settings, module: nn.Module, device: torch.device) -> torch.optim.Optimizer:
    rate, eps, decay = settings.learning_rate, settings.optimizer_eps, settings.effective_weight_decay
    if settings.optimizer == "rmsprop":
        return torch.optim.RMSprop(module.parameters(), rate, alpha=settings.rmsprop_alpha, eps=eps, weight_decay=decay)
    adam = torch.optim.AdamW if settings.optimizer == "adamw" else torch.optim.Adam
    fused = device.type == "cuda"
    return adam(module.parameters(), rate, eps=eps, weight_decay=decay, amsgrad=settings.amsgrad, fused=fused)


def clip_gradients(settings: Settings, module: nn.Module) -> None:
    if settings.max_grad_norm:
        nn.utils.clip_grad_norm_(module.parameters(), settings.max_grad_norm)
    if settings.max_grad_value:
        nn.utils.clip_grad_value_(module.parameters(), settings.max_grad_value)
