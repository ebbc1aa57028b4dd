"""The arrays that learning changes, whatever library holds them."""

from __future__ import annotations

import inspect
import math
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from hotloop_recorder.patching import Function, hide_frame

_IN_PLACE_OF_NOT_FINITE = 1e300


def finite(number: Any) -> float:
    """Return the number, or a huge one in place of an infinity or a NaN, which JSON cannot carry."""
    return float(number) if math.isfinite(number) else _IN_PLACE_OF_NOT_FINITE


class Slot(NamedTuple):
    """One array of the learner's state, with the means to read it and to overwrite it."""

    kind: str  # weights, optimizer or arrays
    name: str  # the same in two runs of a script
    identity: int
    read: Callable[[], Any]  # a NumPy copy
    write: Callable[[Any], None] | None = None
    gradient: Callable[[], Any] | None = None  # a NumPy copy or None, for weights that an optimizer trains
    trained: bool = True  # False for a target network's weights, and for buffers


class Register:
    """Objects, each named after its class and the number of that class that were made before it."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._members: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
        self._latest: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self.open = True

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        return iter(list(self._members.items()))

    def enrolling(self, function: Function) -> Function:
        """A wrapper for `__init__` or `__setstate__`."""
        register = self

        def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:  # Keras looks this parameter up by its name
            if register.open and id(self) not in register._latest:
                kind = type(self).__name__
                register._counts[kind] += 1
                register._members[f"{kind} {register._counts[kind]}"] = register._latest[id(self)] = self
            try:
                return function(self, *args, **kwargs)
            except BaseException as error:
                hide_frame(error)
                raise

        # Keras reads `__init__` through both `signature` and `getfullargspec`, and only the first follows a wrapper.
        wrapper.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
        return wrapper
