"""The tables and weights of an agent that uses no optimizer, found by walking the user's own objects."""

from __future__ import annotations

import functools
import importlib.util
import sys
from collections import deque
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from hotloop_recorder.frames import frames_from
from hotloop_recorder.frameworks import copy_of, is_torch_tensor
from hotloop_recorder.user_code import UserCode
from hotloop_recorder.witness.episodes import numbers_in
from hotloop_recorder.witness.state import Slot

_MOST_OBJECTS = 2000
_MOST_NUMBERS = 2_000_000
_FEW = 12  # a longer list is a replay or a log, and not a network's layers


class ArrayState:
    """Names each array by the way to it from a variable, such as `agent.table`."""

    def __init__(self, user_code: UserCode) -> None:
        self._user_code = user_code
        self._before: dict[str, Any] = {}

    def stop(self) -> None:
        self._before = {}

    def take_losses(self) -> list[float]:
        return []

    def slots(self) -> Iterator[Slot]:
        """A bare variable counts once it has kept its array between two looks, which a temporary does not."""
        found = dict(self._walk())
        before, self._before = self._before, found
        for path, value in found.items():
            if not path.isidentifier() or before.get(path) is value:
                yield Slot("arrays", path, id(value), lambda value=value: _as_array(value))  # type: ignore[misc]

    def _walk(self) -> Iterator[tuple[str, Any]]:
        users = self._user_code.module_names()
        queue = deque(self._variables())
        seen: set[int] = set()
        while queue and len(seen) < _MOST_OBJECTS:
            path, value = queue.popleft()
            if id(value) in seen or isinstance(value, (str, int, float, type, ModuleType)):
                continue
            seen.add(id(value))
            if _is_table(value):
                yield path, value
            elif isinstance(value, (list, dict)) and len(value) <= _FEW:
                items = value.items() if isinstance(value, dict) else enumerate(value)
                queue.extend((f"{path}[{key!r}]", item) for key, item in items if isinstance(key, (str, int)))
            elif type(value).__module__ in users:
                queue.extend((f"{path}.{name}", item) for name, item in sorted(getattr(value, "__dict__", {}).items()))

    def _variables(self) -> list[tuple[str, Any]]:
        spaces = [vars(module) for module in self._user_code.modules()]
        frames = frames_from(sys._getframe())
        spaces += [frame.f_locals for frame in frames if self._user_code.has_file(frame.f_code.co_filename)]
        return [(name, space[name]) for space in spaces for name in sorted(space) if not name.startswith("__")]


def _is_table(value: Any) -> bool:
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.ndarray):
        return bool(value.dtype.kind == "f" and 0 < value.size <= _MOST_NUMBERS)
    if is_torch_tensor(value):
        return bool(value.is_floating_point() and value.is_leaf and 0 < value.numel() <= _MOST_NUMBERS)
    if not isinstance(value, (dict, list)) or not 0 < len(value) <= _MOST_NUMBERS // 100:
        return False
    if isinstance(value, dict):
        return len(value) > _FEW and _can_measure()
    is_grid = type(value[0]) is list and all(isinstance(item, (int, float)) for item in value[0])
    return is_grid and _can_measure()


@functools.cache
def _can_measure() -> bool:
    """A script that keeps its table in plain Python may not have imported NumPy, or even have it."""
    return bool(importlib.util.find_spec("numpy") and importlib.import_module("numpy"))


def _as_array(value: Any) -> Any:
    return copy_of(numbers_in(value) if isinstance(value, (dict, list)) else value)
