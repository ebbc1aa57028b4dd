"""Keras's weights and optimizer state on any back end, and a `fit` that draws its rows in a known order."""

from __future__ import annotations

import contextlib
import inspect
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any

from hotloop_recorder.frameworks import copy_of, first_input, is_torch_tensor
from hotloop_recorder.patching import Function, hide_frame, replace
from hotloop_recorder.witness.state import Register, Slot

_DEFAULT_BATCH_SIZE = 32


class KerasState:
    """Finds the layers and optimizers as they are made. `after_training` is called after `fit` and `train_on_batch`."""

    def __init__(self, keras: Any, after_training: Callable[[], None], on_optimizer: Callable[[], None]) -> None:
        self._layers, self._optimizers = Register(), Register()
        self._metric = keras.metrics.Metric
        self._iterations: dict[str, int] = {}
        self._after_training = after_training
        self._on_optimizer = on_optimizer
        self._watching = True
        replace(keras.layers.Layer, "__init__", self._layers.enrolling)
        homes = (keras.optimizers, getattr(keras.optimizers, "legacy", None))
        classes = [getattr(home, "Optimizer", object) for home in homes]
        bases = {next((c for c in cls.__mro__[::-1] if "apply_gradients" in vars(c)), None) for cls in classes}
        for base in bases - {None}:
            replace(base, "__init__", self._enrolling_optimizer)
        model = keras.models.Model
        replace(model, "fit", self._ordering)
        for name in ("fit", "train_on_batch", "predict", "evaluate"):
            replace(model, name, self._watching_calls(trains=name in ("fit", "train_on_batch")))

    def stop(self) -> None:
        self._watching = self._layers.open = self._optimizers.open = False

    def take_losses(self) -> list[float]:
        return []  # the back end sees them

    def updates(self) -> int:
        """Read off the optimizers, since a compiled function makes its updates out of sight."""
        self._iterations.update({name: int(_read(optimizer.iterations)) for name, optimizer in self._optimizers})
        return sum(self._iterations.values())

    def slots(self) -> Iterator[Slot]:
        trained = {id(v) for _, optimizer in self._optimizers for v in getattr(optimizer, "_trainable_variables", ())}
        for name, layer in self._layers:
            if isinstance(layer, self._metric):  # in Keras 2 a metric is a layer, and its counters are no weights
                continue
            own = [*vars(layer).get("_trainable_variables", ()), *vars(layer).get("_non_trainable_variables", ())]
            own += [*vars(layer).get("_trainable_weights", ()), *vars(layer).get("_non_trainable_weights", ())]
            for index, variable in enumerate(own):
                yield _slot("weights", f"{name} weight {index}", variable, id(variable) in trained or not trained)
        for name, optimizer in self._optimizers:
            variables = optimizer.variables
            for index, variable in enumerate(variables if isinstance(variables, list) else variables()):
                yield _slot("optimizer", f"{name} variable {index}", variable)

    def _enrolling_optimizer(self, function: Function) -> Function:
        enrolling = self._optimizers.enrolling(function)

        def wrapper(*args: Any, **kwargs: Any) -> None:
            enrolling(*args, **kwargs)
            self._on_optimizer()

        return wrapper

    def _watching_calls(self, trains: bool) -> Callable[[Function], Function]:
        def wrap(function: Function) -> Function:
            def wrapper(*args: Any, **kwargs: Any) -> Any:
                try:
                    if not self._watching:
                        return function(*args, **kwargs)
                    with _keeping_generators():
                        result = function(*args, **kwargs)
                except BaseException as error:
                    hide_frame(error)
                    raise
                if trains and self._watching:
                    self._after_training()
                return result

            return wrapper

        return wrap

    def _ordering(self, fit: Function) -> Function:
        """Shuffle with NumPy's `permutation`, which a rewrite can call too, in place of the back end's own way."""
        signature = inspect.signature(fit)

        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if not self._watching:
                return fit(*args, **kwargs)
            call = signature.bind(*args, **kwargs)
            given = call.arguments
            rows = _rows_in(given.get("x"))
            if not rows or not given.get("shuffle", True) or given.get("validation_split"):
                return fit(*args, **kwargs)
            given["shuffle"] = False
            if rows <= (given.get("batch_size") or _DEFAULT_BATCH_SIZE):
                return fit(*call.args, **call.kwargs)
            return _fit_each_epoch(fit, call, rows)

        return wrapper


def _fit_each_epoch(fit: Function, call: inspect.BoundArguments, rows: int) -> Any:
    """Keras shuffles again for each epoch, so each gets a call of its own. Callbacks must see a single call."""
    given = call.arguments
    data = {key: given[key] for key in ("x", "y", "sample_weight") if key in given}
    first, end = given.get("initial_epoch", 0), given.get("epochs", 1)
    is_whole = given.get("callbacks") or end <= first
    histories = []
    for start, stop in [(first, end)] if is_whole else [(epoch, epoch + 1) for epoch in range(first, end)]:
        order = sys.modules["numpy"].random.permutation(rows)
        given.update({key: _take(value, order) for key, value in data.items()}, initial_epoch=start, epochs=stop)
        histories.append(fit(*call.args, **call.kwargs))
    result = histories[-1]
    result.history = {key: [value for part in histories for value in part.history[key]] for key in result.history}
    result.epoch = [epoch for part in histories for epoch in part.epoch]
    return result


@contextlib.contextmanager
def _keeping_generators() -> Iterator[None]:
    """Keras's data pipelines draw seeds from these generators, and with `shuffle` off nothing uses them."""
    torch = sys.modules.get("torch")
    python_state, torch_state = random.getstate(), torch.get_rng_state() if torch else None
    yield
    random.setstate(python_state)
    if torch:
        torch.set_rng_state(torch_state)


def _rows_in(data: Any) -> int:
    data = first_input(data)
    return len(data) if hasattr(data, "__array__") and len(getattr(data, "shape", ())) else 0


def _take(data: Any, order: Any) -> Any:
    if isinstance(data, dict):
        return {key: _take(part, order) for key, part in data.items()}
    if isinstance(data, (list, tuple)) and _rows_in(data) == len(order):
        return type(data)(_take(part, order) for part in data)
    return None if data is None else _read(data)[order]


def _read(variable: Any) -> Any:
    value = getattr(variable, "value", variable)
    return copy_of(value if is_torch_tensor(value) else variable)


def _slot(kind: str, name: str, variable: Any, trained: bool = False) -> Slot:
    value: Any = getattr(variable, "value", None)
    if not is_torch_tensor(value):
        return Slot(kind, name, id(variable), lambda: _read(variable), variable.assign, None, trained)

    def gradient() -> Any:
        return None if value.grad is None else copy_of(value.grad)

    return Slot(kind, name, id(value), lambda: copy_of(value), variable.assign, gradient if trained else None, trained)
