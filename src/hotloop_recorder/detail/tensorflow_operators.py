"""TensorFlow's eager operators, with their lines and shapes. Those inside a compiled graph are out of sight."""

from __future__ import annotations

import importlib
import sys
from typing import Any

from hotloop_recorder.detail.tally import Tally
from hotloop_recorder.frameworks import known_shape
from hotloop_recorder.recorder import Recorder

_COLUMNS = ("node", "stage", "name", "shapes", "output", "roles", "calls")
_NO_WORK = {"ReadVariableOp", "Identity", "Reshape", "Shape", "ExpandDims", "Squeeze", "StopGradient"}


class TensorFlowOperators:
    """An `Instrument` that works through TensorFlow's operator callbacks."""

    name = "TensorFlowOperators"

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._tally = Tally()
        self._callbacks: Any = None

    def open(self) -> bool:
        # A callback stays in any graph that is traced meanwhile, so only a script that works eagerly gets one.
        if self._recorder.settings.full or "backward" not in self._recorder.probes_seen:
            return False
        self._callbacks = importlib.import_module("tensorflow.python.framework.op_callbacks")
        self._callbacks.add_op_callback(self._on_operator)
        return True

    def pause(self) -> None:
        self._callbacks.remove_op_callback(self._on_operator)

    def mark(self, interval: str) -> None:
        self._tally.mark(interval)

    def results(self) -> dict[str, dict[str, Any]]:
        return {interval: {"operators": rows} for interval, rows in self._tally.tables(*_COLUMNS)}

    def _on_operator(
        self, name: Any, inputs: Any, _attrs: Any, outputs: Any, op_name: Any = None, graph: Any = None
    ) -> None:
        if graph is None:
            with self._recorder.shielded():
                name = name.decode() if isinstance(name, bytes) else str(name)
                node, stage = self._recorder.stacks.node(sys._getframe()), self._recorder.meter.inside()
                roles = () if name in _NO_WORK else ("launch",)
                shapes = tuple(known_shape(value) for value in inputs[:4])
                self._tally.add((node, stage, name, shapes, known_shape(outputs[0]) if outputs else (), roles), 1)
