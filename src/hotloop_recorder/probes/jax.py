"""JAX: calls of compiled functions. One whose trace applied an Optax update, or took a gradient, is an update.

JAX returns before its work is done, so a call's time may show at the line that next reads a result.
"""

from __future__ import annotations

import functools
import sys
import types
from typing import Any

from hotloop_recorder.imports import when_imported
from hotloop_recorder.patching import Function, hide_frame, replace
from hotloop_recorder.recorder import Recorder

_LEARNING_LIBRARIES = ("sbx", "rejax")


def attach(jax: Any, recorder: Recorder) -> None:
    meter = recorder.meter
    traced = {"gradients": 0, "optimizer_steps": 0}

    class Compiled:
        def __init__(self, function: Any) -> None:
            functools.update_wrapper(self, function, updated=())
            self._function = function
            self._training, self._other = meter.timed("update")(function), meter.timed("network")(function)
            self._updates = 0

        def __getattr__(self, name: str) -> Any:
            return getattr(self._function, name)

        def __get__(self, instance: Any, _owner: Any = None) -> Any:
            return self if instance is None else types.MethodType(self, instance)

        def __reduce__(self) -> Any:
            return self._function.__reduce__()

        def __call__(self, *args: Any, **kwargs: Any) -> Any:
            outermost, before = not meter.inside(), dict(traced)
            try:
                result = (self._training if self._updates else self._other)(*args, **kwargs)
            except BaseException as error:
                hide_frame(error)
                raise
            if traced != before:
                self._updates = max(1, traced["optimizer_steps"] - before["optimizer_steps"])
            if self._updates and outermost:
                meter.count_update(self._updates)
            return result

    def compiling(jit: Function) -> Function:
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            compiled = jit(*args, **kwargs)
            caller = sys._getframe(1)
            library = caller.f_globals.get("__name__", "").split(".")[0]
            if not (recorder.user_code.has_file(caller.f_code.co_filename) or library in _LEARNING_LIBRARIES):
                return compiled
            return Compiled(compiled) if args else lambda function: Compiled(compiled(function))

        return wrapper

    def differentiating(grad: Function) -> Function:
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            traced["gradients"] += 1
            return grad(*args, **kwargs)

        return wrapper

    def applying(apply_updates: Function) -> Function:
        eager = meter.timed("optimizer", lambda *_: meter.count_update())(apply_updates)

        def wrapper(*args: Any, **kwargs: Any) -> Any:
            traced["optimizer_steps"] += 1
            return eager(*args, **kwargs)

        return wrapper

    def attach_optax(optax: Any) -> None:
        recorder.has_learner = True
        replace(optax, "apply_updates", applying)

    def note_gpu() -> None:
        if any(traced.values()) and jax.default_backend() == "gpu":
            recorder.note("gpu_used", name=jax.devices()[0].device_kind)

    recorder.instruments.closing.append(note_gpu)
    replace(jax, "jit", compiling)
    replace(jax, "grad", differentiating)
    replace(jax, "value_and_grad", differentiating)
    when_imported("optax", attach_optax)
