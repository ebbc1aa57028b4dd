"""Walk the variables that the running script can reach, without running any of its code."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Iterator
from types import FrameType, ModuleType
from typing import Any, NamedTuple

from hotloop_recorder.frames import frames_from
from hotloop_recorder.inspection import array_kind, attributes_of, is_a, module_of
from hotloop_recorder.recorder import Recorder
from hotloop_recorder.user_code import is_recorder_file

_DEEPEST = 3
_MOST_VARIABLES = 5000
_LONGEST_CONTAINER = 64
_CLOSED_LIBRARIES = frozenset(
    ("torch", "keras", "tf_keras", "tensorflow", "numpy", "gym", "gymnasium", "matplotlib", "logging", "pygame")
) | {"hotloop", "hotloop_recorder", "builtins", "typing", "IPython", "ipykernel"}
_RUNNERS = ("runpy", "IPython", "ipykernel", "_pytest", "pluggy", "threading", "asyncio", "importlib", "torch")


class Variable(NamedTuple):
    """A name, an attribute or an item, and what it holds."""

    name: str  # the last name on the way to it, so an item has its container's
    value: Any
    holder: Any  # a frame, a dictionary, a list, an array or an object
    key: Any


def script_frames(recorder: Recorder) -> list[FrameType]:
    """Return the frames of the script and of the libraries that train for it, innermost first."""
    frames = []
    for frame in frames_from(sys._getframe()):
        package = str(frame.f_globals.get("__name__", "")).partition(".")[0]
        if not is_recorder_file(frame.f_code.co_filename) and package not in _RUNNERS:
            frames.append(frame)
    return frames


def variables(recorder: Recorder) -> Iterator[Variable]:
    """Yield the nearest variables first."""
    waiting = deque((variable, 0) for variable in _roots(recorder))
    opened: set[int] = set()
    for _ in range(_MOST_VARIABLES):
        if not waiting:
            return
        variable, depth = waiting.popleft()
        yield variable
        if depth < _DEEPEST and id(variable.value) not in opened:
            opened.add(id(variable.value))
            waiting.extend((part, depth + 1) for part in _parts_of(variable, recorder))


def _roots(recorder: Recorder) -> Iterator[Variable]:
    namespaces = {id(vars(module)): vars(module) for module in recorder.user_code.modules()}
    for frame in script_frames(recorder):
        if recorder.user_code.has_file(frame.f_code.co_filename):
            namespaces[id(frame.f_globals)] = frame.f_globals
        if frame.f_code.co_name != "<module>":
            yield from (Variable(name, value, frame, name) for name, value in list(frame.f_locals.items()))
    for namespace in namespaces.values():
        named = [(name, value) for name, value in list(namespace.items()) if not name.startswith("__")]
        yield from (Variable(name, value, namespace, name) for name, value in named)


def _parts_of(variable: Variable, recorder: Recorder) -> Iterator[Variable]:
    value = variable.value
    if type(value) in (list, tuple) and len(value) <= _LONGEST_CONTAINER:
        yield from (Variable(variable.name, item, value, index) for index, item in enumerate(value))
    elif type(value) is dict and len(value) <= _LONGEST_CONTAINER:
        for key, item in list(value.items()):
            yield Variable(key if type(key) is str else variable.name, item, value, key)
    elif array_kind(value) == "array":
        if value.ndim == 1 and value.size <= _LONGEST_CONTAINER and value.dtype.kind in "iuf":
            yield from (Variable(variable.name, item, value, index) for index, item in enumerate(value.tolist()))
    elif _is_open(value, recorder):
        yield from (Variable(name, item, value, name) for name, item in attributes_of(value).items())


def _is_open(value: Any, recorder: Recorder) -> bool:
    """Say whether the object's attributes may be the script's own."""
    if is_a(value, type):
        return recorder.user_code.has_class(value)  # settings are often kept on a class
    return not is_a(value, ModuleType) and module_of(type(value)).partition(".")[0] not in _CLOSED_LIBRARIES
