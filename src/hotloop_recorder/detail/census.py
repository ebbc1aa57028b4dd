"""Find the collections and large arrays that the script holds, and weigh them."""

from __future__ import annotations

import contextlib
import gc
import math
import sys
from collections import deque
from collections.abc import Iterator
from itertools import islice
from types import ModuleType
from typing import Any, NamedTuple

from hotloop_recorder.frames import frames_from
from hotloop_recorder.inspection import (
    array_kind,
    attributes_of,
    container_base,
    dtype_name,
    has_graph,
    is_a,
    items_of,
    length_of,
    module_of,
    name_of,
    newest_items,
    shape_of,
)
from hotloop_recorder.user_code import UserCode

_MOST_OBJECTS = 5000
_MOST_HOLDERS = 200
_MOST_FRAMES = 200
_FEW_ITEMS, _FEW_KEYS = 12, 48  # a collection this small is also searched for agents and their buffers
_ITEMS_WEIGHED, _PARTS_WEIGHED, _DEPTH_WEIGHED = 32, 64, 4
_POINTER_BYTES, _ARRAY_HEADER_BYTES = 8, 100
_LARGE_ARRAY_BYTES = 4 << 20
_LIBRARIES_WITH_BUFFERS = ("stable_baselines3", "sb3_contrib", "sbx", "tianshou", "cleanrl_utils")
_NEVER_HOLDERS = (str, bytes, int, float, ModuleType)


class Size(NamedTuple):
    """How long a collection, an array or a data frame is, and what each of its items or rows takes."""

    kind: str
    length: int
    item_bytes: float


def take_census(user_code: UserCode) -> list[dict[str, Any]]:
    """The fields of a `Holder` for each collection and large array, largest first."""
    holders = []
    for path, value, on_class in _named_objects(user_code):
        with contextlib.suppress(RuntimeError):  # another thread changed it meanwhile
            if holder := _weigh_array(value, _LARGE_ARRAY_BYTES) or _weigh_collection(value, (list, deque, dict)):
                holders.append({"path": path, "id": id(value), "on_class": on_class, **holder})
    holders.sort(key=lambda holder: -holder["length"] * holder["item_bytes"])
    return holders[:_MOST_HOLDERS]


def take_sizes(user_code: UserCode) -> dict[str, Size]:
    """The size of everything that has a length, by its name, so that an array that is made anew can be followed."""
    sizes: dict[str, Size] = {}
    for path, value, _ in _named_objects(user_code):
        with contextlib.suppress(RuntimeError):  # another thread changed it meanwhile
            found = _weigh_array(value, 1) or _weigh_collection(value, (list, deque, dict, set)) or _weigh_table(value)
            if found:
                sizes.setdefault(path, Size(found["kind"], found["length"], found["item_bytes"]))
    return sizes


def take_lengths(user_code: UserCode) -> list[dict[str, Any]]:
    """A census of lengths alone, for use before timing.

    It asks no object for its `__dict__`, which from Python 3.11 would slow every later use of its attributes.
    """
    user_modules = user_code.module_names()
    queue = deque(value for _, value, _ in _roots(user_code))
    seen: set[int] = set()
    holders = []
    while queue and len(seen) < _MOST_OBJECTS:
        value = queue.popleft()
        if id(value) in seen or is_a(value, _NEVER_HOLDERS):
            continue
        seen.add(id(value))
        if is_a(value, (list, deque, dict)) and length_of(value):
            holders.append({"id": id(value), "length": length_of(value)})
        is_container = is_a(value, (list, tuple, dict))
        if length_of(value) <= _FEW_KEYS if is_container else _is_searched(value, user_modules):
            queue.extend(gc.get_referents(value))
    return sorted(holders, key=lambda holder: -holder["length"])[: 2 * _MOST_HOLDERS]


def _named_objects(user_code: UserCode) -> Iterator[tuple[str, Any, bool]]:
    """Each object that the script's variables lead to, with its shortest path, and whether a class holds it."""
    user_modules = user_code.module_names()
    queue = deque(_roots(user_code))
    seen: set[int] = set()
    while queue and len(seen) < _MOST_OBJECTS:
        path, value, on_class = queue.popleft()
        if id(value) not in seen and not is_a(value, _NEVER_HOLDERS):
            seen.add(id(value))
            yield path, value, on_class
            with contextlib.suppress(RuntimeError):  # another thread changed it meanwhile
                queue.extend(_children(path, value, user_modules))


def _is_searched(value: Any, user_modules: set[str]) -> bool:
    module = module_of(value if is_a(value, type) else type(value))
    return module in user_modules or module.partition(".")[0] in _LIBRARIES_WITH_BUFFERS


def _roots(user_code: UserCode) -> Iterator[tuple[str, Any, bool]]:
    namespaces = [vars(module) for module in user_code.modules()]
    for innermost in sys._current_frames().values():
        users_frames = (frame for frame in frames_from(innermost) if user_code.has_file(frame.f_code.co_filename))
        namespaces += [frame.f_locals for frame in islice(users_frames, _MOST_FRAMES)]
    variables = [pair for namespace in namespaces for pair in list(namespace.items()) if _is_public(pair[0])]
    # Classes come first, so that a list shared through a class is found there and not under an instance.
    for name, value in sorted(variables, key=lambda pair: not is_a(pair[1], type)):
        yield name, value, False


def _is_public(name: Any) -> bool:
    return type(name) is str and not name.startswith("__")


def _children(path: str, value: Any, user_modules: set[str]) -> list[tuple[str, Any, bool]]:
    if is_a(value, dict):
        pairs = dict.items(value) if length_of(value) <= _FEW_KEYS else ()
        return [(f"{path}[{key!r:.40}]", item, False) for key, item in pairs if type(key) in (str, int)]
    if is_a(value, (list, tuple)):
        items = items_of(value) if length_of(value) <= _FEW_ITEMS else ()
        return [(f"{path}[{index}]", item, False) for index, item in enumerate(items)]
    if not _is_searched(value, user_modules):
        return []
    attributes = attributes_of(value).items()
    return [(f"{path}.{name}", item, is_a(value, type)) for name, item in attributes if _is_public(name)]


def _weigh_array(value: Any, least_bytes: int) -> dict[str, Any] | None:
    shape = shape_of(value) if array_kind(value) else None
    if not shape or (size := _array_bytes(value)) < least_bytes:
        return None
    row = {"shape": shape[1:], "dtype": dtype_name(value)}
    return {"kind": "array", "length": shape[0], "capacity": shape[0], "item_bytes": size / shape[0], **row}


def _weigh_table(value: Any) -> dict[str, Any] | None:
    cls = type(value)
    if module_of(cls).partition(".")[0] != "pandas" or name_of(cls) not in ("DataFrame", "Series"):
        return None
    return {"kind": "table", "length": value.shape[0], "item_bytes": _POINTER_BYTES * math.prod(value.shape[1:])}


def _weigh_collection(value: Any, kinds: tuple[type, ...]) -> dict[str, Any] | None:
    base = container_base(value)
    if base not in kinds or not length_of(value):
        return None
    # Neighbours are weighed together: a state is often the previous item's next state, and must be counted once.
    items = newest_items(value, _ITEMS_WEIGHED)
    scale = _Scale()
    for item in items:
        scale.add(item)
    largest = max(scale.arrays, key=_array_bytes, default=None)
    return {
        "kind": base.__name__,
        "length": length_of(value),
        "capacity": vars(deque)["maxlen"].__get__(value) if base is deque else None,
        "item_bytes": scale.bytes / max(1, len(items)) + _POINTER_BYTES,
        "shape": None if largest is None else shape_of(largest),
        "dtype": None if largest is None else dtype_name(largest),
        "graph": any(map(has_graph, scale.arrays)),
    }


def _array_bytes(array: Any) -> int:
    shape = shape_of(array)
    if shape is None:
        return 0
    if hasattr(type(array), "element_size"):
        return math.prod(shape) * int(array.element_size())
    return math.prod(shape) * int(getattr(array.dtype, "itemsize", None) or getattr(array.dtype, "size", 0))


def _address(array: Any) -> int:
    """Where the data lies, which views of one array have in common."""
    with contextlib.suppress(Exception):  # a sparse tensor has no single address, and TensorFlow tells none
        return int(array.__array_interface__["data"][0] if array_kind(array) == "array" else array.data_ptr())
    return -id(array)


class _Scale:
    """Adds up the sizes of objects, counting shared memory once."""

    def __init__(self) -> None:
        self.bytes = 0
        self.arrays: list[Any] = []
        self._seen: set[int] = set()

    def add(self, value: Any, depth: int = _DEPTH_WEIGHED) -> None:
        if not self._is_new(id(value)):
            return
        if array_kind(value):
            self.arrays.append(value)
            self.bytes += _ARRAY_HEADER_BYTES + (_array_bytes(value) if self._is_new(_address(value)) else 0)
            return
        is_built_in = module_of(type(value)) in ("builtins", "collections") and not is_a(value, type)
        self.bytes += sys.getsizeof(value) if is_built_in else object.__sizeof__(value)
        if depth and not is_a(value, (type, ModuleType)) and not callable(value):
            parts = items_of(value) if container_base(value) else attributes_of(value).values()
            for part in islice(parts, _PARTS_WEIGHED):
                self.add(part, depth - 1)

    def _is_new(self, identity: int) -> bool:
        is_new = identity not in self._seen
        self._seen.add(identity)
        return is_new
