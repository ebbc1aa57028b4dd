"""Watch a script that learns with Keras: its models' weights, and the arrays that go into `predict` and `fit`."""

from __future__ import annotations

import _thread
import math
import sys
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from hotloop_recorder.frameworks import array_of, has_regression_loss
from hotloop_recorder.graph_mode import is_tracing
from hotloop_recorder.inspection import is_a
from hotloop_recorder.learning.common import Array, Results, Stack, numpy
from hotloop_recorder.learning.evidence import Evidence
from hotloop_recorder.learning.networks import Network
from hotloop_recorder.learning.transitions import Rows
from hotloop_recorder.learning.variables import Variable
from hotloop_recorder.patching import Function, TemporaryPatches, hide_frame
from hotloop_recorder.recorder import Recorder

_LARGEST_BATCH = 4096  # rows


class KerasLearner:
    """Feeds the evidence from the calls of each model."""

    framework = "keras"
    awaits_first_update = False

    @classmethod
    def if_used(cls, recorder: Recorder, evidence: Evidence, found: list[Variable]) -> KerasLearner | None:
        """Return a watcher if the script holds Keras models."""
        modules = [sys.modules[name] for name in ("keras", "tf_keras") if name in sys.modules]
        bases = tuple(module.models.Model for module in modules)
        models, names = {}, defaultdict(set)
        for variable in found:
            if bases and is_a(variable.value, bases) and variable.value.built and variable.value.weights:
                models[id(variable.value)] = variable.value
                names[id(variable.value)].add(variable.name)
        return cls(recorder, evidence, models, names) if models else None

    def __init__(
        self, recorder: Recorder, evidence: Evidence, models: dict[int, Any], names: dict[int, set[str]]
    ) -> None:
        self._recorder = recorder
        self._evidence = evidence
        self._thread = _thread.get_ident()
        self._networks = {
            key: Network(max(sorted(names[key]), key=len), names[key], dict(enumerate(model.weights)))
            for key, model in models.items()
        }
        evidence.networks.all = list(self._networks.values())
        self._critics: dict[int, Any] = {}
        self._inputs: dict[Network, list[int]] = {}  # the rows that each was last given
        self._latest: dict[tuple[int, str], Any] = {}  # what each model's `fit` or `train_on_batch` last returned
        self._rates: dict[int, tuple[Stack, int]] = {}  # where and how often a model was fitted at a rate of zero
        self._is_busy = self._is_on = self._has_seen_a_call = False
        self._patches = TemporaryPatches()
        for model_class in {type(model) for model in models.values()}:
            for method in ("predict", "predict_on_batch", "__call__"):
                self._patches.wrap(model_class, method, self._watching(method, self._predict))
            for method in ("fit", "train_on_batch"):
                self._patches.wrap(model_class, method, self._watching(method, self._fit))

    @property
    def can_trace(self) -> bool:
        return self._has_seen_a_call

    def trace(self, is_on: bool) -> None:
        self._is_on = is_on

    def on_step(self) -> None:
        pass

    def begin_experiment(self, shift: float) -> None:
        biases = [model.weights[-1] for model in self._critics.values() if len(model.weights[-1].shape) == 1]
        for bias in {id(copy): copy for own in biases for copy in self._evidence.networks.with_copies(own)}.values():
            bias.assign(array_of(bias) + shift)

    def close(self) -> None:
        self._is_on = False
        self._patches.undo()

    def results(self) -> Results:
        for key, (stack, steps) in self._rates.items():
            network = self._networks[key]
            if not network.changes:
                fields = {"cause": "zero-rate", "network": network.label, "weights": network.size, "steps": steps}
                yield "untrained_weights", {"stack": stack, **fields}

    def _watching(self, method: str, watch: Function) -> Callable[[Function], Function]:
        def wrap(function: Function) -> Function:
            def wrapper(model: Any, *args: Any, **kwargs: Any) -> Any:
                is_wanted = (self._is_on or self._evidence.in_experiment) and id(model) in self._networks
                is_outermost = not self._is_busy and _thread.get_ident() == self._thread and not is_tracing()
                try:
                    if not (is_wanted and is_outermost) or self._recorder.meter.inside():
                        return function(model, *args, **kwargs)
                    self._is_busy = True
                    try:
                        return watch(model, method, lambda: function(model, *args, **kwargs), args, kwargs)
                    finally:
                        self._is_busy = False
                except BaseException as error:
                    hide_frame(error)
                    raise

            return wrapper

        return wrap

    def _predict(self, model: Any, method: str, run: Function, args: Any, kwargs: Any) -> Any:
        evidence = self._evidence
        given = args[0] if args else kwargs.get("x", kwargs.get("inputs"))
        is_slow = evidence.in_experiment and method == "predict" and type(given) is numpy().ndarray
        result = model.predict_on_batch(given) if is_slow and len(given) <= _LARGEST_BATCH else run()
        with self._recorder.shielded():
            self._has_seen_a_call = True
            network = self._networks[id(model)]
            network.called_at = self._stack()
            array = _first_array(given)
            if array is not None and (rows := evidence.on_network_input(array)):
                self._inputs[network] = rows.keys
            outputs = _first_array(result)
            if (
                id(model) in self._critics
                and outputs is not None
                and outputs.shape[-1:] == (evidence.log.action_count,)
            ):
                evidence.actions.on_outputs(outputs.copy(), network.called_at)
        return result

    def _fit(self, model: Any, method: str, run: Function, args: Any, kwargs: Any) -> Any:
        evidence, stack = self._evidence, self._stack()
        with self._recorder.shielded():
            self._has_seen_a_call = True
            for network in evidence.networks.all:
                network.is_trained |= network.ids == self._networks[id(model)].ids
            given, targets = (args[index] if len(args) > index else kwargs.get(name) for index, name in enumerate("xy"))
            self._examine_regression(model, given, targets, stack)
            rate = getattr(model.optimizer, "learning_rate", None)
            if not evidence.in_experiment and hasattr(rate, "numpy") and float(array_of(rate)) == 0:
                self._rates[id(model)] = (stack, self._rates.get(id(model), (stack, 0))[1] + 1)
        if evidence.in_experiment and (id(model), method) in self._latest:
            self._recorder.meter.count_update()  # the weights stay frozen, and the script gets its last result again
            return self._latest[id(model), method]
        result = self._latest[id(model), method] = run()
        with self._recorder.shielded():
            losses = result.history.get("loss") if method == "fit" else result
            first = numpy().ravel(losses.get("loss") if isinstance(losses, dict) else losses)[:1]
            for loss in first if first.dtype.kind == "f" else ():
                evidence.on_loss(float(loss), stack)
        return result

    def _examine_regression(self, model: Any, given: Any, targets: Any, stack: Stack) -> None:
        np, evidence = numpy(), self._evidence
        are_arrays = type(given) is np.ndarray and type(targets) is np.ndarray
        if not (are_arrays and has_regression_loss(model) and 0 < len(given) <= _LARGEST_BATCH):
            return
        predictions = _first_array(model(given, training=False))
        if predictions is None or predictions.ndim != 2 or predictions.size != targets.size:
            return
        width = predictions.shape[1]
        if evidence.log.action_size and width not in (1, evidence.log.action_count):
            return
        self._critics[id(model)] = model
        rows: Rows | None = evidence.log.rows_in(given)
        keys: list[int | None] = list(rows.keys) if rows and len(rows.keys) == len(given) else [None] * len(given)
        for network, inputs in self._inputs.items():
            network.sees_trained_states |= inputs == keys
        self._inputs.clear()
        evidence.on_regression(stack, width, keys, (predictions.astype(float), targets.astype(float)), width > 1)

    def _stack(self) -> Stack:
        return self._recorder.stacks.read(sys._getframe())


def _first_array(value: Any) -> Array:
    """Return a model's first input or output as an array, or None if it is not a tensor with values."""
    while type(value) in (list, tuple) and value and hasattr(value[0], "shape"):
        value = value[0]
    shape = getattr(value, "shape", None)
    is_symbolic = "Keras" in type(value).__name__ or "Tracer" in type(value).__name__
    if shape is None or is_symbolic or None in tuple(shape) or not math.prod(shape):
        return None
    return array_of(value)
