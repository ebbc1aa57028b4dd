"""Each call of a whole Keras model, directly or through `predict` and `fit`."""

from __future__ import annotations

import contextlib
import math
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from hotloop_recorder.detail.tally import Tally
from hotloop_recorder.detail.targets import zeroes_untaken_actions
from hotloop_recorder.detail.torch_networks import rows_in
from hotloop_recorder.frameworks import first_input, has_regression_loss, known_shape, loss_name
from hotloop_recorder.inspection import dtype_name, is_a
from hotloop_recorder.recorder import Recorder

_COLUMNS = ("node", "network", "method", "shape", "dtype", "rows", "calls")


class KerasNetworks:
    """An `Instrument` that is fed by the tracer and by the Keras probe."""

    name = "KerasNetworks"

    def __init__(self, model_class: type, recorder: Recorder) -> None:
        self._model_class = model_class
        self._recorder = recorder
        self._tally = Tally()
        self._open = False
        self._models: dict[int, Any] = {}
        self._fits: dict[int, list[tuple[Any, Any, Any]]] = {}
        recorder.instruments.closing.append(self._judge_targets)

    def open(self) -> bool:
        self._open = True
        return True

    def pause(self) -> None:
        self._open = False

    def mark(self, interval: str) -> None:
        self._tally.mark(interval)

    def results(self) -> dict[str, dict[str, Any]]:
        return {interval: {"network_calls": rows} for interval, rows in self._tally.tables(*_COLUMNS)}

    def watch_call(self, frame: FrameType) -> Callable[[Any], None] | None:
        names = frame.f_locals
        if not is_a(names.get("self"), self._model_class) or self._recorder.meter.inside() not in ("", "env"):
            return None
        self._count(frame.f_back, names["self"], "call", next(iter(names.get("args", ())), names.get("inputs")))
        return lambda _output: None

    def after_method(self, method: str, args: Any, kwargs: Any) -> None:
        if self._open:
            with self._recorder.shielded():
                inputs, targets = (
                    args[index] if len(args) > index else kwargs.get(name) for index, name in ((1, "x"), (2, "y"))
                )
                node = self._count(sys._getframe(), args[0], method, inputs)
                if method != "evaluate" and len(getattr(targets, "shape", ())) == 2:
                    self._fits.setdefault(node, []).append((args[0], inputs, targets))

    def _count(self, frame: FrameType | None, model: Any, method: str, inputs: Any) -> int:
        if id(model) not in self._models:
            self._models[id(model)] = model
            self._describe(model)
        inputs = first_input(inputs)
        shape = known_shape(inputs)
        node = self._recorder.stacks.node(frame)
        dtype = dtype_name(inputs) if hasattr(inputs, "dtype") else ""
        self._tally.add((node, id(model), method, shape, dtype, rows_in(shape)), 1)
        return node

    def _describe(self, model: Any) -> None:
        layers, flops = [], 0
        for layer in model._flatten_layers():
            kernel = [int(size) for size in getattr(getattr(layer, "kernel", None), "shape", ())]
            if not hasattr(layer, "layers"):
                layers.append({"kind": type(layer).__name__, "weights": kernel[::-1]})
                flops += 2 * math.prod(kernel) * _positions(layer) if kernel else 0
                activation = getattr(getattr(layer, "activation", None), "__name__", "linear")
                if activation != "linear":
                    layers.append({"kind": activation, "weights": []})
        self._recorder.write(
            "network",
            id=id(model),
            name=type(model).__name__,
            parameters=sum(math.prod(map(int, weights.shape)) for weights in model.weights),
            dtype=str(model.dtype),
            device="",
            layers=layers[:200],
            flops_per_row=flops,
            loss=loss_name(model),
        )

    def _judge_targets(self) -> None:
        for node, fits in self._fits.items():
            model = fits[0][0]
            has_action_mask = len(getattr(model, "inputs", None) or ()) > 1
            if has_action_mask or not has_regression_loss(model):
                continue
            targets = [[float(value) for value in row] for _, _, batch in fits[:40] for row in batch[:64]]
            unmasked = [[1.0] * len(targets[0])]
            if zeroes_untaken_actions(unmasked, targets):
                self._recorder.write("one_hot_targets", node=node, rows=len(targets), actions=len(targets[0]))


def _positions(layer: Any) -> int:
    """At how many places in its input a layer applies its kernel."""
    with contextlib.suppress(Exception):  # a subclassed model's layers do not know their output
        return math.prod(int(size) for size in layer.output.shape[1:-1])
    return 1
