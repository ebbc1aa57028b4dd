"""Find the collections and large arrays that the script holds, and weigh them."""

from __future__ import annotations

import contextlib
import gc
import math
import sys
from collections import deque
from collections.abc import Iterator
from itertools import islice
from types import FrameType, ModuleType
from typing import Any

from hotloop_recorder.detail.values import SEQUENCES, array_kind, dtype_name, has_graph
from hotloop_recorder.user_code import UserCode

_MOST_OBJECTS = 5000
_MOST_HOLDERS = 200
_FEW = 12  # a collection this small is also searched for agents and their buffers
_ITEMS_WEIGHED = 32
_LARGE_ARRAY_BYTES = 4 << 20
_LIBRARIES_WITH_BUFFERS = ("stable_baselines3", "sb3_contrib", "sbx", "tianshou", "cleanrl_utils")


def take_census(user_code: UserCode) -> list[dict[str, Any]]:
    users = {module.__name__ for module in user_code.modules()}
    queue = deque(_roots(user_code))
    seen: set[int] = set()
    holders = []
    while queue and len(seen) < _MOST_OBJECTS:
        path, value, on_class = queue.popleft()
        if id(value) in seen or isinstance(value, (str, int, float, ModuleType)):
            continue
        seen.add(id(value))
        with contextlib.suppress(RuntimeError):  # another thread changed it meanwhile
            if holder := _weigh(value):
                holders.append({"path": path, "id": id(value), "on_class": on_class, **holder})
            queue.extend(_children(path, value, users))
    holders.sort(key=lambda holder: -holder["length"] * holder["item_bytes"])
    return holders[:_MOST_HOLDERS]


def take_lengths(user_code: UserCode) -> list[dict[str, Any]]:
    """A census of lengths alone, for use before timing.

    It asks no object for its `__dict__`, which from Python 3.11 would slow every later use of its attributes.
    """
    users = {module.__name__ for module in user_code.modules()}
    queue = deque(value for _, value, _ in _roots(user_code))
    seen: set[int] = set()
    holders = []
    while queue and len(seen) < _MOST_OBJECTS:
        value = queue.popleft()
        if id(value) in seen or isinstance(value, (str, int, float, ModuleType)):
            continue
        seen.add(id(value))
        if isinstance(value, (list, deque, dict)) and value:
            holders.append({"id": id(value), "length": len(value)})
        if len(value) <= 4 * _FEW if isinstance(value, (list, tuple, dict)) else _is_searched(value, users):
            queue.extend(gc.get_referents(value))
    return sorted(holders, key=lambda holder: -holder["length"])[: 2 * _MOST_HOLDERS]


def _is_searched(value: Any, users: set[str]) -> bool:
    module = str((value if isinstance(value, type) else type(value)).__module__)
    return module in users or module.split(".")[0] in _LIBRARIES_WITH_BUFFERS


def _roots(user_code: UserCode) -> Iterator[tuple[str, Any, bool]]:
    spaces = [vars(module) for module in user_code.modules()]
    for top in sys._current_frames().values():
        frame: FrameType | None = top
        while frame is not None:
            if user_code.has_file(frame.f_code.co_filename):
                spaces.append(frame.f_locals)
            frame = frame.f_back
    named = [(name, value) for space in spaces for name, value in list(space.items()) if not name.startswith("__")]
    # Classes first, so that a list shared through a class is found there and not under an instance.
    for name, value in sorted(named, key=lambda pair: not isinstance(pair[1], type)):
        yield name, value, False


def _children(path: str, value: Any, users: set[str]) -> list[tuple[str, Any, bool]]:
    if isinstance(value, dict):
        keys = [key for key in value if isinstance(key, (str, int))] if len(value) <= 4 * _FEW else []
        return [(f"{path}[{key!r:.40}]", value[key], False) for key in keys]
    if isinstance(value, (list, tuple)):
        return [(f"{path}[{index}]", item, False) for index, item in enumerate(value)] if len(value) <= _FEW else []
    if not _is_searched(value, users):
        return []
    is_class = isinstance(value, type)
    attributes = list(getattr(value, "__dict__", {}).items())
    return [(f"{path}.{name}", item, is_class) for name, item in attributes if not name.startswith("__")]


def _weigh(value: Any) -> dict[str, Any] | None:
    if array_kind(value):
        size = _array_bytes(value)
        if size < _LARGE_ARRAY_BYTES:
            return None
        length = int(value.shape[0])
        row = {"shape": [int(size) for size in value.shape[1:]], "dtype": dtype_name(value)}
        return {"kind": "array", "length": length, "capacity": length, "item_bytes": size / length, **row}
    if not isinstance(value, (list, deque, dict)) or not value:
        return None
    # Neighbours together: a state is often the previous item's next state, and must be counted once.
    items = list(islice(reversed(value.values() if isinstance(value, dict) else value), _ITEMS_WEIGHED))
    scale = _Scale()
    for item in items:
        scale.add(item)
    largest = max(scale.arrays, key=_array_bytes, default=None)
    return {
        "kind": "deque" if isinstance(value, deque) else "dict" if isinstance(value, dict) else "list",
        "length": len(value),
        "capacity": getattr(value, "maxlen", None),
        "item_bytes": scale.bytes / len(items) + 8,
        "shape": None if largest is None else [int(size) for size in largest.shape],
        "dtype": None if largest is None else dtype_name(largest),
        "graph": any(map(has_graph, scale.arrays)),
    }


def _array_bytes(array: Any) -> int:
    if hasattr(array, "element_size"):
        return int(array.numel() * array.element_size())
    return math.prod(map(int, array.shape)) * int(getattr(array.dtype, "itemsize", None) or array.dtype.size)


class _Scale:
    """Adds up objects, counting shared memory once."""

    def __init__(self) -> None:
        self.bytes = 0
        self.arrays: list[Any] = []
        self._seen: set[int] = set()

    def add(self, value: Any, depth: int = 4) -> None:
        if not self._is_new(id(value)):
            return
        if array_kind(value):
            self.arrays.append(value)
            self.bytes += 100 + (_array_bytes(value) if self._is_new(_address(value)) else 0)
            return
        self.bytes += object.__sizeof__(value) if hasattr(value, "__dict__") else sys.getsizeof(value, 16)
        if depth and not isinstance(value, (type, ModuleType)) and not callable(value):
            parts = value if isinstance(value, (dict, *SEQUENCES)) else getattr(value, "__dict__", ())
            for part in islice(parts.values() if isinstance(parts, dict) else parts, 64):
                self.add(part, depth - 1)

    def _is_new(self, identity: int) -> bool:
        new = identity not in self._seen
        self._seen.add(identity)
        return new


def _address(array: Any) -> int:
    if array_kind(array) == "array":
        return int(array.__array_interface__["data"][0])
    return int(array.data_ptr()) if hasattr(array, "data_ptr") else -id(array)
