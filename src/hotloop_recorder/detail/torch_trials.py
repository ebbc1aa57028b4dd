"""Small timed experiments on copies of the script's networks, so that a promised gain rests on a measurement.

`trials.py` decides where they run.
"""

from __future__ import annotations

import contextlib
import copy
import math
import os
from collections.abc import Callable, Iterator
from typing import Any

from hotloop_recorder.detail.torch_networks import TorchNetworks, rows_in
from hotloop_recorder.frameworks import weights_of
from hotloop_recorder.recorder import Recorder

Fields = dict[str, Any]  # of a `trial` event

# A comparison goes on while it is short of both the rounds and the seconds of any one of these.
_EFFORT = ((4, math.inf), (10, 1.0), (200, 0.1))
_MOST_NETWORKS = 6
_BATCH_ROWS = 64
_MOST_CPU_PARAMETERS, _LONGEST_CPU_SECONDS = 10_000_000, 0.2
_CORES_WORTH_A_THREAD_TRIAL = 1.3
_CHANNELS_IN_A_VECTOR = 16
_SMALL_CALLS = 100


def default_device(torch: Any) -> Any:
    """What was given to `torch.set_default_device`, if anything."""
    context = getattr(torch, "_GLOBAL_DEVICE_CONTEXT", None)
    return getattr(getattr(context, "device_context", context), "device", None)


def small_on_cpu(network: Any, example: Any, now: Callable[[], float]) -> tuple[Any, Any]:
    """Copies on the CPU. Work that suits a GPU could take minutes there, so it is tried on a few rows first."""
    if sum(part.numel() for part in network.parameters()) > _MOST_CPU_PARAMETERS:
        raise TimeoutError
    network, example, rows = copy.deepcopy(network).cpu(), example.cpu(), 2
    while rows < rows_in(tuple(example.shape)):
        start = now()
        network(example[:rows])
        if now() - start > _LONGEST_CPU_SECONDS:
            raise TimeoutError
        rows *= 4
    return network, example


def trials_for(torch: Any, network: Any, example: Any) -> list[str]:
    """The names of the trials that suit a network with this input."""
    names = ["batched"] if rows_in(tuple(example.shape)) == 1 else []
    if example.device.type != "cpu":
        names.append("on-cpu")
    elif example.dim() == 4 and not _crashes_in_channels_last(torch, network):
        names.append("channels-last")
    return names


def _crashes_in_channels_last(torch: Any, network: Any) -> bool:
    """In that layout, oneDNN corrupts the heap in the backward pass of a strided 1×1 convolution of few channels."""
    return any(
        set(layer.kernel_size) == {1} and max(layer.stride) > 1 and layer.in_channels < _CHANNELS_IN_A_VECTOR
        for layer in network.modules()
        if isinstance(layer, torch.nn.Conv2d)
    )


class TorchTrials:
    """Tries other forms of the networks and optimizers that `TorchNetworks` saw at work."""

    def __init__(self, torch: Any, recorder: Recorder, networks: TorchNetworks) -> None:
        self._torch = torch
        self._recorder = recorder
        self._now = recorder.clock.now
        self._networks = networks
        self._pid = os.getpid()

    def use_one_thread(self) -> Callable[[], None] | None:
        """A `Switch` that gives torch a single thread."""
        torch = self._torch
        threads = torch.get_num_threads()
        if threads == 1 or self._recorder.busiest_cores < _CORES_WORTH_A_THREAD_TRIAL:
            return None
        torch.set_num_threads(1)
        return lambda: torch.set_num_threads(threads)

    def run(self) -> Iterator[Fields]:
        """An `Experiment`. The trials that call the user's `forward` come last, since those are the ones that crash."""
        if os.getpid() != self._pid:
            self._torch.set_num_threads(1)  # OpenMP's threads do not survive a fork, and it would wait for them
        for optimizer in list(self._networks.optimizers.values())[:_MOST_NETWORKS]:
            with contextlib.suppress(Exception):  # this optimizer, or this torch, has no fused form
                yield from self._try_fusing(optimizer)
        if self._networks.examples:
            with contextlib.suppress(Exception):  # this torch has no default device
                yield self._try_device_hook()
        seen: set[Any] = set()
        for number, (network, example) in list(self._networks.examples.items()):
            twin = (repr(network), None if example is None else tuple(example.shape))
            if example is not None and twin not in seen and len(seen) < _MOST_NETWORKS:
                seen.add(twin)
                yield from self._try_network(number, network, example)

    def _try_network(self, number: int, network: Any, example: Any) -> Iterator[Fields]:
        torch = self._torch
        other_forms: dict[str, Callable[[], tuple[Any, Any]]] = {
            "batched": lambda: (copy.deepcopy(network), torch.cat([torch.atleast_2d(example)] * _BATCH_ROWS)),
            "on-cpu": lambda: small_on_cpu(network, example, self._now),
            "channels-last": lambda: (copy.deepcopy(network).to(memory_format=torch.channels_last), example),
        }
        for name in trials_for(torch, network, example):
            with contextlib.suppress(Exception), torch.enable_grad():  # such as a `view` that the new layout breaks
                passes = [self._passes(copy.deepcopy(network), example), self._passes(*other_forms[name]())]
                for part, forms in zip(("forward", "training"), zip(*passes)):
                    yield self._compare(f"{name} {part}", number, *forms)

    def _passes(self, network: Any, example: Any) -> tuple[Callable[[], Any], Callable[[], Any]]:
        """A forward pass, and one with its backward pass. Each reads its result, and so waits for a GPU."""
        network.requires_grad_(True)

        def forward() -> Any:
            output = network(example)
            parts = output if isinstance(output, (tuple, list)) else [output]
            return sum(part.sum() for part in parts if isinstance(part, self._torch.Tensor))

        def training() -> None:
            loss = forward()
            loss.backward()
            loss.item()

        return lambda: forward().item(), training

    def _try_fusing(self, optimizer: Any) -> Iterator[Fields]:
        torch = self._torch
        if optimizer.defaults.get("fused", True):
            return
        kept = {name: optimizer.defaults[name] for name in ("lr", "amsgrad", "momentum") if name in optimizer.defaults}
        steps = []
        for fused in (None, True):
            weights = [part.detach().clone() for part in weights_of(optimizer)]
            for part in weights:
                part.grad = torch.full_like(part, 1e-3)
            steps.append(type(optimizer)(weights, fused=fused, **kept).step)
        yield self._compare("fused", 0, *steps)

    def _try_device_hook(self) -> Fields:
        """What a default device's hook adds to one small call."""
        torch = self._torch
        value = torch.zeros(4, device="cpu")

        def calls() -> None:
            for _ in range(_SMALL_CALLS):
                torch.relu(value)

        def hooked() -> None:
            with torch.device("cpu"):
                calls()

        with contextlib.ExitStack() as undo:
            if device := default_device(torch):
                torch.set_default_device(None)
                undo.callback(torch.set_default_device, device)
            return self._compare("device-hook", 0, hooked, calls, per=_SMALL_CALLS)

    def _compare(
        self, name: str, network: int, before: Callable[[], Any], after: Callable[[], Any], per: int = 1
    ) -> Fields:
        """Time two forms in turn. Each gets the lower quartile of its times, since other work only ever adds time."""
        times: tuple[list[float], list[float]] = ([], [])
        began = self._now()
        while any(len(times[0]) < rounds and self._now() - began < seconds for rounds, seconds in _EFFORT):
            for form, taken in zip((before, after), times):
                start = self._now()
                form()
                taken.append((self._now() - start) / per)
        quartiles = [sorted(taken[1:])[(len(taken) - 1) // 4] for taken in times]  # the first round only warms up
        return {"name": name, "network": network, "before": quartiles[0], "after": quartiles[1]}
