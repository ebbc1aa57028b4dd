"""Keras 2 and 3, on any back end: `fit`, `predict`, and optimizers in hand-written loops."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from hotloop_recorder.detail.keras_networks import KerasNetworks
from hotloop_recorder.patching import Function, hide_frame, replace
from hotloop_recorder.probes.environments import defines, each_subclass
from hotloop_recorder.probes.tensorflow import is_tracing, traced_optimizers
from hotloop_recorder.recorder import Recorder

_PROBES = {
    "fit": "fit",
    "train_on_batch": "update",
    "predict": "predict",
    "predict_on_batch": "network",
    "evaluate": "predict",
}


def attach(keras: Any, recorder: Recorder) -> None:
    model = keras.models.Model
    networks = KerasNetworks(model, recorder)
    recorder.instruments.inspectors.append(networks)
    recorder.instruments.call_watchers.setdefault("__call__", []).append(networks.watch_call)

    def after(method: str) -> Callable[[Any, Any, Any], None]:
        def count(args: Any, kwargs: Any, result: Any) -> None:
            networks.after_method(method, args, kwargs)
            if method in ("fit", "train_on_batch"):
                recorder.meter.count_update(_batches_in(result) if method == "fit" else 1)

        return count

    def visit(cls: Any) -> None:
        for method, probe in _PROBES.items():
            if cls is model or (defines(cls, method) and not recorder.user_code.has_class(cls)):
                replace(cls, method, recorder.meter.timed(probe, after(method)))

    each_subclass(model, visit)
    optimizers = keras.optimizers
    for home in (optimizers, getattr(optimizers, "legacy", None), getattr(optimizers, "experimental", None)):
        base = getattr(home, "Optimizer", None)
        if hasattr(base, "apply_gradients"):
            _probe_optimizers(next(cls for cls in base.__mro__[::-1] if "apply_gradients" in vars(cls)), recorder)  # type: ignore[union-attr]
    if hasattr(keras, "optimizer_v2"):
        _probe_optimizers(keras.optimizer_v2.optimizer_v2.OptimizerV2, recorder)


def _batches_in(history: Any) -> int:
    steps = (getattr(history, "params", None) or {}).get("steps")
    return max(1, int(steps or 1) * len(getattr(history, "epoch", ())))


def _probe_optimizers(base: Any, recorder: Recorder) -> None:
    timed = recorder.meter.timed("optimizer", lambda *_: recorder.meter.count_update())

    def applying(function: Function) -> Function:
        eager = timed(function)

        def wrapper(optimizer: Any, *args: Any, **kwargs: Any) -> Any:
            tracing = is_tracing()
            if tracing:
                traced_optimizers.append(optimizer)
            try:
                return (function if tracing else eager)(optimizer, *args, **kwargs)
            except BaseException as error:
                hide_frame(error)
                raise

        return wrapper

    def constructing(function: Function) -> Function:
        def wrapper(optimizer: Any, *args: Any, **kwargs: Any) -> None:
            recorder.has_learner = True
            function(optimizer, *args, **kwargs)
            recorder.note("optimizer_built", name=type(optimizer).__name__)

        return wrapper

    def visit(cls: Any) -> None:
        for method in ("apply", "apply_gradients"):
            if defines(cls, method):
                replace(cls, method, applying)

    if defines(base, "apply_gradients"):
        replace(base, "__init__", constructing)
        each_subclass(base, visit)
