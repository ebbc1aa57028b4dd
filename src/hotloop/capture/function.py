"""The object that stands in for a decorated function. It imports PyTorch only when it is first called."""

import functools
import os
import sys
import weakref
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any, Generic, ParamSpec, TypeVar

from hotloop.capture.refusal import CaptureRefused
from hotloop.capture.report import CaptureLog, CaptureReport

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

OLDEST_TORCH, NEWEST_TORCH = (2, 8), (2, 13)
_VARIABLE = "HOTLOOP_CAPTURE"
_OFF = ("0", "off", "false", "no")


class CapturedFunction(Generic[Parameters, Result]):
    """A function that is replayed where that is safe and faster. The plain one is `__wrapped__`."""

    def __init__(self, function: Callable[Parameters, Result], always: bool = False, is_method: bool = False) -> None:
        if not callable(function):
            raise TypeError(
                f"capture needs a function, not {type(function).__name__}. "
                "Put `@capture` below `@classmethod` or `@property`."
            )
        functools.update_wrapper(self, function, updated=())
        self.__wrapped__ = function
        self._always, self._is_method = always, is_method
        self._log = CaptureLog(function)
        self._call: Callable[[tuple[Any, ...], dict[str, Any]], Result] = self._first_call
        self._of_instances: dict[int, CapturedFunction[..., Result]] = {}

    def __call__(self, /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        return self._call(args, kwargs)

    def report(self) -> CaptureReport:
        """Return what has been replayed so far, with what gain, and why anything runs plain."""
        return self._log.report()

    def __get__(self, instance: Any, owner: type | None = None) -> "CapturedFunction[..., Result]":
        """As a method, give each object variants of its own, which are freed with it."""
        if instance is None or not isinstance(self.__wrapped__, FunctionType):
            return self
        own = self._of_instances.get(id(instance))
        if own is None:
            own = self._of_instances[id(instance)] = CapturedFunction(self.__wrapped__, self._always, is_method=True)
            if not type(instance).__weakrefoffset__:
                vars(own)["_instance"] = instance  # there is no telling when it dies, so its id must not be used again
            else:
                weakref.finalize(instance, self._of_instances.pop, id(instance))
        return MethodType(own, instance)  # type: ignore[return-value]

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy starts with no variants. Pickle finds the plain function by name, and that name now leads here."""
        function: Any = self.__wrapped__
        if isinstance(function, FunctionType):
            named: Any = sys.modules.get(function.__module__)
            for name in function.__qualname__.split("."):
                named = getattr(named, name, None)
            if getattr(named, "__wrapped__", None) is self.__wrapped__:
                function.__qualname__ += ".__wrapped__"
        return CapturedFunction, (function, self._always, self._is_method)

    def _first_call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Result:
        setting = os.environ.get(_VARIABLE, "").strip().lower()
        if setting in _OFF:
            self._log.is_off = True
            self._call = self._plain_call
        elif (refusal := _unsupported_torch()) is not None:
            self._call = self._plain_call
            self._log.fall_back(refusal)
        else:
            from hotloop.capture.variants import VariantTable

            always = self._always or setting == "always"
            self._call = VariantTable(self.__wrapped__, self._log, always, self._is_method).call
        return self._call(args, kwargs)

    def _plain_call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Result:
        self._log.calls += 1
        return self.__wrapped__(*args, **kwargs)


def supports_torch(version: str) -> bool:
    return OLDEST_TORCH <= tuple(map(int, version.split(".")[:2])) <= NEWEST_TORCH


def _unsupported_torch() -> CaptureRefused | None:
    """Capture relies on PyTorch's internals, so it does not try a version that it was not tested with."""
    try:
        import torch
    except ImportError:
        return CaptureRefused("PyTorch is not installed")
    if supports_torch(torch.__version__):
        return None
    oldest, newest = (".".join(map(str, each)) for each in (OLDEST_TORCH, NEWEST_TORCH))
    return CaptureRefused(f"PyTorch {torch.__version__} is not supported", f"Use a version from {oldest} to {newest}.")
