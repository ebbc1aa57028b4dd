"""Describe the script's values (types, shapes, lengths, numbers), running none of its code and keeping no data."""

from __future__ import annotations

import inspect
import linecache
import math
import re
import sys
from itertools import islice
from types import BuiltinFunctionType, FrameType, FunctionType, MethodDescriptorType, MethodType, ModuleType
from typing import Any

from hotloop_recorder.frames import positional_arguments
from hotloop_recorder.inspection import (
    SEQUENCES,
    ancestors,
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
    shape_of,
)

_NAME = re.compile(r"""(?<![\w.])[A-Za-z_]\w*(?:\.[A-Za-z_]\w*|\[["']\w+["']\])*""")
_PART = re.compile(r"""\.\w+|\[["']\w+["']\]""")
_MISSING = object()
_LIBRARIES = ("torch.", "keras.", "tf_keras.", "tensorflow.")
_SETTINGS = ("training", "p", "rate", "dim", "axis", "start_dim", "reduction", "beta", "delta")
_CHILDREN = ("_modules", "_layers", "_self_tracked_trackables")  # in torch, Keras 3 and Keras 2
_TORCH_ATTRIBUTES = ("_modules", "_parameters", "_buffers")  # a module keeps these out of its `__dict__`
_MOST_LAYERS = 300
_MOST_TUPLE_ITEMS = 8
_LONGEST_RANGE = 1 << 62  # `len` raises on one much longer
_ROUTINES = (FunctionType, BuiltinFunctionType, MethodType, MethodDescriptorType)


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
            if not is_a(value, ModuleType):
                values[path] = value
    return values


def _follow(value: Any, part: str) -> Any:
    if part[0] == "[":
        return dict.get(value, part[2:-2], _MISSING) if is_a(value, dict) else _MISSING
    if part[1:] in _fields_of(value):
        return tuple.__getitem__(value, _fields_of(value).index(part[1:]))
    found = inspect.getattr_static(value, part[1:], _MISSING)
    if found is _MISSING and not is_a(value, ModuleType):
        tables = (inspect.getattr_static(value, name, None) for name in _TORCH_ATTRIBUTES)
        return next((table[part[1:]] for table in tables if is_a(table, dict) and part[1:] in table), _MISSING)
    if is_a(found, staticmethod):
        return found.__func__
    is_descriptor = any("__get__" in attributes_of(cls) for cls in ancestors(type(found)))
    return _MISSING if is_descriptor and not is_a(found, (FunctionType, MethodType)) else found


def _fields_of(value: Any) -> list[str]:
    fields = inspect.getattr_static(value, "_fields", ()) if is_a(value, tuple) else ()
    return list(fields) if is_a(fields, tuple) and 0 < len(fields) == tuple.__len__(value) else []


def call_entering(frame: FrameType, values: dict[str, Any]) -> tuple[str, list[dict[str, Any]]] | None:
    """Which of the calling line's paths this frame is a call of, and the arguments that it was given."""
    code = frame.f_code
    arguments = None
    for path, value in values.items():
        is_function = is_a(value, FunctionType)
        function = value if is_function else inspect.getattr_static(type(value), "__call__", None)
        if not is_a(function, FunctionType) or function.__code__ is not code:
            continue
        if arguments is None:
            arguments = positional_arguments(frame)
        owner = values.get(path.rpartition(".")[0], _MISSING) if is_function else value
        if arguments and arguments[0] is owner:
            return path, [describe(argument) for argument in arguments[1:5]]
        if is_function and (owner is _MISSING or not arguments or type(arguments[0]) is not type(owner)):
            return path, [describe(argument) for argument in arguments[:4]]
    return None


def describe_call(result: Any, arguments: list[dict[str, Any]]) -> dict[str, Any]:
    """The fields of a `Value` for a call, whose items are its result and then its arguments."""
    several_outputs = type(result) is list and 0 < len(result) <= _MOST_TUPLE_ITEMS and array_kind(result[0])
    return {"type": "call", "items": [describe(tuple(result) if several_outputs else result), *arguments]}


def describe(value: Any, depth: int = 2) -> dict[str, Any]:
    """The fields of a `Value`. Sequences are followed `depth` levels down."""
    cls = type(value)
    if (kind := array_kind(value)) and (shape := shape_of(value)) is not None:
        library = "tensorflow" if name_of(cls) == "EagerTensor" else "torch" if kind == "tensor" else "numpy"
        return {"type": kind, "shape": shape, "dtype": dtype_name(value), "graph": has_graph(value), "name": library}
    if is_a(value, (int, float)) or (module_of(cls) == "numpy" and name_of(cls).startswith(("int", "float"))):
        return {"type": "number", "number": _finite_number(value), "name": name_of(cls)}
    if is_a(value, SEQUENCES):
        base = container_base(value)
        first_items = islice(items_of(value), _MOST_TUPLE_ITEMS if base is tuple else 1) if depth else ()
        items = [describe(item, depth - 1) for item in first_items]
        length = length_of(value)
        return {"type": base.__name__, "length": length, "items": items, "id": id(value), "fields": _fields_of(value)}
    if cls is dict or cls is set or cls is range:
        return {"type": cls.__name__, "length": len(value[:_LONGEST_RANGE] if cls is range else value), "id": id(value)}
    if is_a(value, type):
        return {"type": "callable", "name": f"{module_of(value)}.{name_of(value)}"}
    if is_a(value, _ROUTINES):
        return {"type": "callable", "name": f"{getattr(value, '__module__', '')}.{getattr(value, '__name__', '')}"}
    if layers := _layers_of(value):
        return {**_describe_object(value), "layers": layers, "id": id(value)}
    return _describe_object(value)


def _finite_number(value: Any) -> float | None:
    if is_a(value, int):
        return int.__float__(value) if int.bit_length(value) < sys.float_info.max_exp else None
    number = float.__float__(value) if is_a(value, float) else float(value)
    return number if math.isfinite(number) else None


def _describe_object(value: Any) -> dict[str, Any]:
    cls = type(value)
    description: dict[str, Any] = {"type": "object", "name": f"{module_of(cls)}.{name_of(cls)}"}
    if _is_library_part(value):
        settings = {name: vars(value).get(name) for name in _SETTINGS}
        description["settings"] = {
            name: setting if is_a(setting, str) else float(setting)
            for name, setting in settings.items()
            if is_a(setting, (int, float)) or (name == "reduction" and is_a(setting, str))
        }
    return description


def _is_library_part(value: Any) -> bool:
    """Whether it is a layer, a model or a loss of torch or Keras."""
    return any(
        name_of(cls) in ("Module", "Layer", "Loss") and module_of(cls).startswith(_LIBRARIES)
        for cls in ancestors(type(value))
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
            if is_a(children, (dict, list)):
                waiting += children.values() if is_a(children, dict) else children
    return layers
