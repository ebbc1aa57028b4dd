"""Each call of a whole torch network: its rows, and what became of its gradient."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable
from types import FrameType
from typing import TYPE_CHECKING, Any

from hotloop_recorder.detail.tally import Tally

if TYPE_CHECKING:
    from hotloop_recorder.recorder import Recorder

CALL_COLUMNS = (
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
_DROPPED, _DIFFERENTIATED, _TRAINED = 2, 3, 4


class _Token:
    """Lives in an output's graph, so that its death shows that the graph was freed."""


class TorchNetworks:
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

    def mark(self, stretch: str) -> None:
        self._tally.mark(stretch)

    def results(self) -> dict[str, dict[str, Any]]:
        while self._graphs:
            token, amounts = self._graphs.pop()
            amounts[_DROPPED] = int(token() is None and not amounts[_DIFFERENTIATED])
        for _, amounts in self._awaiting_step if not self._stepped else ():
            amounts[_TRAINED] = 1  # no optimizer has had its turn, so give them the benefit of the doubt
        return {stretch: {"network_calls": rows} for stretch, rows in self._tally.tables(*CALL_COLUMNS)}

    def _forget_stepped(self) -> None:
        if self._stepped:
            self._awaiting_step, self._stepped = [], False

    def after_step(self, optimizer: Any) -> None:
        if self._open:
            self.optimizers[id(optimizer)] = optimizer
        if self._awaiting_step:
            self._stepped = True
            stepped = {id(weights) for group in optimizer.param_groups for weights in group["params"]}
            own = [amounts for network, amounts in self._awaiting_step if stepped & self._weights[network]]
            # With none of its own, the gradients were handed over, as from a worker's copy to a shared network.
            for amounts in own or [amounts for _, amounts in self._awaiting_step]:
                amounts[_TRAINED] = 1

    def watch_call(self, frame: FrameType) -> Callable[[Any], None] | None:
        torch = self._torch
        arguments = [frame.f_locals.get(name) for name in frame.f_code.co_varnames[: frame.f_code.co_argcount]]
        if not arguments or not isinstance(arguments[0], torch.nn.Module) or _is_keras(arguments[0]):
            return None
        network = arguments[0]
        with torch._C.DisableTorchFunction():
            if id(network) not in self._weights:
                self._describe(network)
            if not self._weights[id(network)]:
                return None  # a loss or an activation
            given = next((argument for argument in arguments[1:] if hasattr(argument, "shape")), None)
            shape = () if given is None else tuple(int(size) for size in given.shape)
            passes_gradient_on = any(getattr(argument, "requires_grad", False) is True for argument in arguments[1:])
            self._keep_example(network, given)
            dtype = str(getattr(given, "dtype", "")).replace("torch.", "")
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
            self._forget_stepped()
            amounts[_DIFFERENTIATED] = 1
            amounts[_TRAINED] |= passes_gradient_on
            self._awaiting_step.append((network, amounts))

        token = _Token()
        with self._torch._C.DisableTorchFunction():
            for part in output if isinstance(output, (tuple, list)) else [output]:
                graph = part.grad_fn if isinstance(part, self._torch.Tensor) else None
                if graph is not None and hasattr(graph, "register_prehook"):
                    graph.register_prehook(on_gradient)
                    graph.metadata["hotloop"] = token
                    amounts[1] = 1
        if amounts[1]:
            self._graphs.append((weakref.ref(token), amounts))

    def _describe(self, network: Any) -> None:
        weights = list(network.parameters())
        self._weights[id(network)] = set(map(id, weights))
        self.examples[id(network)] = (network, None)  # keeps its id from being reused
        if weights:
            leaves = [module for module in network.modules() if not next(module.children(), None)]
            self._recorder.write(
                "network",
                id=id(network),
                name=type(network).__name__,
                parameters=sum(part.numel() for part in weights),
                dtype=str(weights[0].dtype).replace("torch.", ""),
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
    return hasattr(network, "trainable_variables")
