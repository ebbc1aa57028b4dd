"""Small timed experiments on copies of the script's networks, so that a promised gain rests on a measurement."""

from __future__ import annotations

import contextlib
import copy
import math
import random
import sys
from collections.abc import Callable, Iterator
from time import perf_counter
from typing import TYPE_CHECKING, Any

from hotloop_recorder.detail.torch_networks import TorchNetworks, rows_in

if TYPE_CHECKING:
    from hotloop_recorder.recorder import Recorder

# A race goes on while it is short of both the rounds and the seconds of any one of these.
_EFFORT = ((4, math.inf), (10, 1.0), (200, 0.1))
_MOST_NETWORKS = 6
_BATCH_ROWS = 64
_MOST_CPU_PARAMETERS, _LONGEST_CPU_SECONDS = 10_000_000, 0.2


def default_device(torch: Any) -> Any:
    """What was given to `torch.set_default_device`, if anything."""
    context = getattr(torch, "_GLOBAL_DEVICE_CONTEXT", None)
    return getattr(getattr(context, "device_context", context), "device", None)


def small_on_cpu(network: Any, example: Any) -> tuple[Any, Any]:
    """Copies on the CPU. Work that suits a GPU could take minutes there, so it is tried on a few rows first."""
    if sum(part.numel() for part in network.parameters()) > _MOST_CPU_PARAMETERS:
        raise TimeoutError
    network, example, rows = copy.deepcopy(network).cpu(), example.cpu(), 2
    while rows < rows_in(tuple(example.shape)):
        start = perf_counter()
        network(example[:rows])
        if perf_counter() - start > _LONGEST_CPU_SECONDS:
            raise TimeoutError
        rows *= 4
    return network, example


@contextlib.contextmanager
def _keeping_generators(torch: Any) -> Iterator[None]:
    numpy_random = sys.modules.get("numpy.random")
    with contextlib.ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        if numpy_random:
            undo.callback(numpy_random.set_state, numpy_random.get_state())
        with torch.random.fork_rng(devices=[torch.cuda.current_device()] if torch.cuda.is_initialized() else []):
            yield


class TorchTrials:
    def __init__(self, torch: Any, recorder: Recorder, networks: TorchNetworks) -> None:
        self._torch = torch
        self._recorder = recorder
        self._networks = networks

    def use_one_thread(self) -> Callable[[], None] | None:
        torch = self._torch
        threads = torch.get_num_threads()
        if threads == 1 or self._recorder.busiest_cores < 1.3:
            return None
        torch.set_num_threads(1)
        return lambda: torch.set_num_threads(threads)

    def run(self) -> None:
        torch = self._torch
        self._recorder.write("torch_state", threads=torch.get_num_threads(), anomaly=torch.is_anomaly_enabled())
        settings = self._recorder.settings
        if (settings.full and not settings.is_block) or self._recorder.stopping:
            return  # a trial runs the user's `forward`, which may have effects
        with _keeping_generators(torch):
            self._try_all()

    def _try_all(self) -> None:
        seen: set[Any] = set()
        for number, (network, example) in list(self._networks.examples.items()):
            twin = (repr(network), None if example is None else tuple(example.shape))
            if example is not None and twin not in seen and len(seen) < _MOST_NETWORKS:
                seen.add(twin)
                self._try_network(number, network, example)
        for optimizer in list(self._networks.optimizers.values())[:_MOST_NETWORKS]:
            with contextlib.suppress(Exception):  # this optimizer, or this torch, has no fused form
                self._try_fusing(optimizer)
        if self._networks.examples:
            self._try_call_costs()

    def _try_network(self, number: int, network: Any, example: Any) -> None:
        torch = self._torch
        trials: dict[str, Callable[[], tuple[Any, Any]]] = {}
        if rows_in(tuple(example.shape)) == 1:
            trials["batched"] = lambda: (copy.deepcopy(network), torch.cat([torch.atleast_2d(example)] * _BATCH_ROWS))
        if example.is_cuda:
            trials["on-cpu"] = lambda: small_on_cpu(network, example)
        elif example.dim() == 4:
            trials["channels-last"] = lambda: (copy.deepcopy(network).to(memory_format=torch.channels_last), example)
        for name, build in trials.items():
            with contextlib.suppress(Exception), torch.enable_grad():  # such as a `view` that the new layout breaks
                passes = [self._passes(copy.deepcopy(network), example), self._passes(*build())]
                for part, forms in zip(("forward", "training"), zip(*passes)):
                    self._race(f"{name} {part}", number, *forms)

    def _passes(self, network: Any, example: Any) -> tuple[Callable[[], Any], Callable[[], Any]]:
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

    def _try_fusing(self, optimizer: Any) -> None:
        torch = self._torch
        if optimizer.defaults.get("fused", True):
            return
        kept = {name: optimizer.defaults[name] for name in ("lr", "amsgrad", "momentum") if name in optimizer.defaults}
        steps = []
        for fused in (None, True):
            weights = [part.detach().clone() for group in optimizer.param_groups for part in group["params"]]
            for part in weights:
                part.grad = torch.full_like(part, 1e-3)
            steps.append(type(optimizer)(weights, fused=fused, **kept).step)
        self._race("fused", 0, *steps)

    def _try_call_costs(self) -> None:
        """What a default device's hook and a running profiler each add to one small call."""
        torch = self._torch
        value = torch.zeros(4, device="cpu")

        def calls() -> None:
            for _ in range(100):
                torch.relu(value)

        def hooked() -> None:
            with torch.device("cpu"):
                calls()

        with contextlib.suppress(Exception), contextlib.ExitStack() as undo:
            if device := default_device(torch):
                torch.set_default_device(None)
                undo.callback(torch.set_default_device, device)
            self._race("device-hook", 0, hooked, calls, per=100)

    def _race(self, name: str, network: int, before: Callable[[], Any], after: Callable[[], Any], per: int = 1) -> None:
        times: tuple[list[float], list[float]] = ([], [])
        began = perf_counter()
        while any(len(times[0]) < rounds and perf_counter() - began < seconds for rounds, seconds in _EFFORT):
            for form, taken in zip((before, after), times):
                start = perf_counter()
                form()
                taken.append((perf_counter() - start) / per)
        best = [sorted(taken[1:])[(len(taken) - 1) // 4] for taken in times]  # other work only ever adds time
        self._recorder.write("trial", name=name, network=network, before=best[0], after=best[1])
