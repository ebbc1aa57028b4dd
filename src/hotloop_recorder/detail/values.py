"""Describe the script's values (types, shapes, lengths, numbers), running none of its code and keeping no data."""

from __future__ import annotations

import inspect
import linecache
import math
import re
from collections import deque
from itertools import islice
from types import FrameType, FunctionType, ModuleType
from typing import Any

_NAME = re.compile(r"""(?<![\w.])[A-Za-z_]\w*(?:\.[A-Za-z_]\w*|\[["']\w+["']\])*""")
_PART = re.compile(r"""\.\w+|\[["']\w+["']\]""")
_MISSING = object()
_LIBRARIES = ("torch.", "keras.", "tf_keras.", "tensorflow.")
_SETTINGS = ("training", "p", "rate", "dim", "axis", "start_dim", "reduction", "beta", "delta")
_CHILDREN = ("_modules", "_layers", "_self_tracked_trackables")  # in torch, Keras 3 and Keras 2
_MOST_LAYERS = 300
SEQUENCES = (list, tuple, deque)


def values_on_line(frame: FrameType) -> dict[str, Any]:
    """What each name and attribute path on the frame's line holds just before the line runs."""
    text = linecache.getline(frame.f_code.co_filename, frame.f_lineno)[:1000]
    local_names = frame.f_locals
    values = {}
    for match in _NAME.finditer(text):
        path = _PART.split(match.group())[0]
        value = local_names.get(path, frame.f_globals.get(path, _MISSING))
        for part in ["", *_PART.findall(match.group())]:
            if part:
                path, value = path + part.replace('"', "'"), _follow(value, part)
            if value is _MISSING:
                break
            if not isinstance(value, ModuleType):
                values[path] = value
    return values


def _follow(value: Any, part: str) -> Any:
    if part[0] == "[":
        return dict.get(value, part[2:-2], _MISSING) if isinstance(value, dict) else _MISSING
    if part[1:] in _fields_of(value):
        return tuple.__getitem__(value, _fields_of(value).index(part[1:]))
    found = inspect.getattr_static(value, part[1:], _MISSING)
    if found is _MISSING and not isinstance(value, ModuleType):  # torch keeps a module's children apart
        children = inspect.getattr_static(value, "_modules", None)
        return children.get(part[1:], _MISSING) if isinstance(children, dict) else _MISSING
    if isinstance(found, staticmethod):
        return found.__func__
    return _MISSING if inspect.isdatadescriptor(found) or inspect.ismethoddescriptor(found) else found


def _fields_of(value: Any) -> list[str]:
    fields = inspect.getattr_static(value, "_fields", ()) if isinstance(value, tuple) else ()
    return list(fields) if isinstance(fields, tuple) and 0 < len(fields) == tuple.__len__(value) else []


def call_entering(frame: FrameType, values: dict[str, Any]) -> tuple[str, list[dict[str, Any]]] | None:
    """Which of the calling line's paths this frame is a call of, and the arguments that it was given."""
    code = frame.f_code
    arguments = None
    for path, value in values.items():
        is_function = isinstance(value, FunctionType)
        function = value if is_function else inspect.getattr_static(type(value), "__call__", None)
        if not isinstance(function, FunctionType) or function.__code__ is not code:
            continue
        if arguments is None:
            given = inspect.getargvalues(frame)
            arguments = [given.locals.get(name) for name in given.args[: code.co_argcount]]
            arguments += given.locals.get(given.varargs or "", ())
        owner = values.get(path.rpartition(".")[0], _MISSING) if is_function else value
        if arguments and arguments[0] is owner:
            return path, [describe(argument) for argument in arguments[1:5]]
        if is_function and (owner is _MISSING or not arguments or type(arguments[0]) is not type(owner)):
            return path, [describe(argument) for argument in arguments[:4]]
    return None


def describe_call(result: Any, arguments: list[dict[str, Any]]) -> dict[str, Any]:
    several_outputs = type(result) is list and 0 < len(result) <= 8 and array_kind(result[0])
    return {"type": "call", "items": [describe(tuple(result) if several_outputs else result), *arguments]}


def array_kind(value: Any) -> str | None:
    for cls in type(value).__mro__:
        library = str(cls.__module__).split(".")[0]
        if (library, cls.__name__) == ("numpy", "ndarray"):
            return "array"
        if (library, cls.__name__) in (("torch", "Tensor"), ("tensorflow", "EagerTensor")):
            return "tensor"
    return None


def dtype_name(value: Any) -> str:
    return str(getattr(value.dtype, "name", value.dtype)).replace("torch.", "")


def has_graph(value: Any) -> bool:
    return getattr(value, "grad_fn", None) is not None


def describe(value: Any, depth: int = 2) -> dict[str, Any]:
    cls = type(value)
    if kind := array_kind(value):
        shape = [int(size) for size in value.shape]
        library = "tensorflow" if cls.__name__ == "EagerTensor" else "torch" if kind == "tensor" else "numpy"
        return {"type": kind, "shape": shape, "dtype": dtype_name(value), "graph": has_graph(value), "name": library}
    if isinstance(value, (bool, int, float)) or (cls.__module__ == "numpy" and cls.__name__[:3] in ("int", "flo")):
        is_huge = isinstance(value, int) and abs(value) > 1e300
        number = float(value) if not is_huge and math.isfinite(value) else None
        return {"type": "number", "number": number, "name": cls.__name__}
    if isinstance(value, SEQUENCES):
        base = next(base for base in SEQUENCES if isinstance(value, base))
        fields = islice(base.__iter__(value), 8 if base is tuple else 1) if depth else ()  # type: ignore[arg-type]
        items = [describe(item, depth - 1) for item in fields]
        length = base.__len__(value)  # type: ignore[arg-type]
        return {"type": base.__name__, "length": length, "items": items, "id": id(value), "fields": _fields_of(value)}
    if cls in (dict, set, range):
        return {"type": cls.__name__, "length": min(len(value), 1 << 62), "id": id(value)}
    if isinstance(value, type) or inspect.isroutine(value):
        return {"type": "callable", "name": f"{getattr(value, '__module__', '')}.{getattr(value, '__name__', '')}"}
    if layers := _layers_of(value):
        return {**_describe_object(value), "layers": layers, "id": id(value)}
    return _describe_object(value)


def _describe_object(value: Any) -> dict[str, Any]:
    cls = type(value)
    description: dict[str, Any] = {"type": "object", "name": f"{cls.__module__}.{cls.__name__}"}
    if _is_library_part(value):
        settings = {name: vars(value).get(name) for name in _SETTINGS}
        description["settings"] = {
            name: setting if isinstance(setting, str) else float(setting)
            for name, setting in settings.items()
            if isinstance(setting, (int, float)) or (name == "reduction" and isinstance(setting, str))
        }
    return description


def _is_library_part(value: Any) -> bool:
    """Whether it is a layer, a model or a loss of torch or Keras."""
    return any(
        cls.__name__ in ("Module", "Layer", "Loss") and str(cls.__module__).startswith(_LIBRARIES)
        for cls in type(value).__mro__
    )


def _layers_of(network: Any) -> list[dict[str, Any]]:
    layers: list[dict[str, Any]] = []
    waiting = [network]
    seen: set[int] = set()
    while waiting and len(seen) < _MOST_LAYERS:
        layer = waiting.pop()
        if id(layer) in seen or not _is_library_part(layer):
            continue
        seen.add(id(layer))
        if (description := _describe_object(layer)) not in layers:
            layers.append(description)
        for name in _CHILDREN:
            children = vars(layer).get(name)
            if isinstance(children, (dict, list)):
                waiting += children.values() if isinstance(children, dict) else children
    return layers
