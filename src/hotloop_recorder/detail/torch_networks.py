"""Each call of a whole torch network: its rows, and what became of its gradient."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Any

from hotloop_recorder.detail.tally import Tally
from hotloop_recorder.frames import positional_arguments
from hotloop_recorder.frameworks import weights_of
from hotloop_recorder.inspection import arrays_in, dtype_name, is_a, shape_of
from hotloop_recorder.recorder import Recorder

_COLUMNS = (
    "node",
    "network",
    "method",
    "shape",
    "dtype",
    "rows",
    "calls",
    "with_graph",
    "dropped",
    "differentiated",
    "trained",
)
_WITH_GRAPH, _DROPPED, _DIFFERENTIATED, _TRAINED = 1, 2, 3, 4  # places among the amounts, which start at `calls`


class _Token:
    """Lives in an output's graph, so that its death shows that the graph was freed."""


class TorchNetworks:
    """An `Instrument` that counts calls of outermost modules, and keeps an example input of each for the trials."""

    name = "TorchNetworks"

    def __init__(self, torch: Any, recorder: Recorder) -> None:
        self._torch = torch
        self._recorder = recorder
        self._tally = Tally()
        self._open = self._stepped = False
        self._graphs: list[tuple[Any, list[int]]] = []
        self._awaiting_step: list[tuple[int, list[int]]] = []
        self._weights: dict[int, set[int]] = {}
        self.examples: dict[int, tuple[Any, Any]] = {}  # each network with its largest input, for trials
        self.optimizers: dict[int, Any] = {}

    def open(self) -> bool:
        self._open = True
        return True

    def pause(self) -> None:
        self._open = False

    def mark(self, interval: str) -> None:
        self._tally.mark(interval)

    def results(self) -> dict[str, dict[str, Any]]:
        while self._graphs:
            token, amounts = self._graphs.pop()
            amounts[_DROPPED] = int(token() is None and not amounts[_DIFFERENTIATED])
        for _, amounts in self._awaiting_step if not self._stepped else ():
            amounts[_TRAINED] = 1  # no optimizer has had its turn, so give them the benefit of the doubt
        return {interval: {"network_calls": rows} for interval, rows in self._tally.tables(*_COLUMNS)}

    def forget_stepped(self) -> None:
        """At a backward pass, forget the calls that the last step saw, so that a later step cannot claim them."""
        if self._stepped:
            self._awaiting_step, self._stepped = [], False

    def after_step(self, optimizer: Any) -> None:
        """Mark the calls whose gradients this optimizer has just applied."""
        if self._open:
            self.optimizers[id(optimizer)] = optimizer
        if self._awaiting_step:
            self._stepped = True
            stepped = set(map(id, weights_of(optimizer)))
            own = [amounts for network, amounts in self._awaiting_step if stepped & self._weights[network]]
            # With none of its own, the gradients were handed over, as from a worker's copy to a shared network.
            for amounts in own or [amounts for _, amounts in self._awaiting_step]:
                amounts[_TRAINED] = 1

    def watch_call(self, frame: FrameType) -> Callable[[Any], None] | None:
        """A `CallWatcher` for `forward`. The input is its first array, even inside a dictionary or a TensorDict."""
        torch = self._torch
        network, *arguments = positional_arguments(frame) or [None]
        if not is_a(network, torch.nn.Module) or _is_keras(network):
            return None
        with torch._C.DisableTorchFunction():
            if id(network) not in self._weights:
                self._describe(network)
            if not self._weights[id(network)]:
                return None  # a loss or an activation
            inputs = [array for argument in arguments for array in arrays_in(argument)]
            given = inputs[0] if inputs else None
            shape = () if given is None else shape_of(given) or ()
            passes_gradient_on = any(getattr(array, "requires_grad", False) for array in inputs)
            if arguments and given is arguments[0] and shape:
                self._keep_example(network, given)
            dtype = "" if given is None else dtype_name(given)
        key = (self._recorder.stacks.node(frame.f_back), id(network), "call", shape, dtype, rows_in(shape))
        amounts = self._tally.add(key, 1, 0, 0, 0, 0)
        return lambda output: self._follow(id(network), output, amounts, passes_gradient_on)

    def _keep_example(self, network: Any, given: Any) -> None:
        known = self.examples.get(id(network), (None, None))[1]
        if isinstance(given, self._torch.Tensor) and (known is None or math.prod(given.shape) > math.prod(known.shape)):
            given = given.data
        else:
            given = known
        self.examples[id(network)] = (network, given)

    def _follow(self, network: int, output: Any, amounts: list[int], passes_gradient_on: bool) -> None:
        def on_gradient(_gradients: Any) -> None:
            self.forget_stepped()
            amounts[_DIFFERENTIATED] = 1
            amounts[_TRAINED] |= passes_gradient_on
            self._awaiting_step.append((network, amounts))

        token = _Token()
        with self._torch._C.DisableTorchFunction():
            for part in arrays_in(output):
                graph = getattr(part, "grad_fn", None)
                if graph is not None and hasattr(graph, "register_prehook"):
                    graph.register_prehook(on_gradient)
                    graph.metadata["hotloop"] = token
                    amounts[_WITH_GRAPH] = 1
        if amounts[_WITH_GRAPH]:
            self._graphs.append((weakref.ref(token), amounts))

    def _describe(self, network: Any) -> None:
        weights = list(network.parameters())
        self._weights[id(network)] = set(map(id, weights))
        self.examples[id(network)] = (network, None)  # keeps its id from being reused
        if weights:
            leaves = [module for module in network.modules() if not list(module.children())]
            self._recorder.write(
                "network",
                id=id(network),
                name=type(network).__name__,
                parameters=sum(part.numel() for part in weights),
                dtype=dtype_name(weights[0]),
                device=weights[0].device.type,
                layers=[
                    {"kind": type(leaf).__name__, "weights": list(getattr(getattr(leaf, "weight", None), "shape", ()))}
                    for leaf in leaves[:200]
                ],
            )


def rows_in(shape: tuple[int, ...]) -> int:
    """How many observations an input holds. An image with no batch axis counts its channels, which are few."""
    return shape[0] if len(shape) > 1 else 1


def _is_keras(network: Any) -> bool:
    return hasattr(type(network), "trainable_variables")
