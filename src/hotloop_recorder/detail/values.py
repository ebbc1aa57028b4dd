"""Describe the script's values (types, shapes, lengths, numbers) without running any of its code or keeping its text."""

from __future__ import annotations

import inspect
import linecache
import math
import re
from collections import deque
from itertools import islice
from types import FrameType, ModuleType
from typing import Any

_NAME = re.compile(r"""(?<![\w.])[A-Za-z_]\w*(?:\.[A-Za-z_]\w*|\[["']\w+["']\])*""")
_PART = re.compile(r"""\.\w+|\[["']\w+["']\]""")
_MISSING = object()
SEQUENCES = (list, tuple, deque)


def values_on_line(frame: FrameType) -> dict[str, dict[str, Any]]:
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
                values[path] = describe(value)
    return values


def _follow(value: Any, part: str) -> Any:
    if part[0] == "[":
        return dict.get(value, part[2:-2], _MISSING) if isinstance(value, dict) else _MISSING
    found = inspect.getattr_static(value, part[1:], _MISSING)
    if found is _MISSING and not isinstance(value, ModuleType):  # torch keeps a module's children apart
        children = inspect.getattr_static(value, "_modules", None)
        return children.get(part[1:], _MISSING) if isinstance(children, dict) else _MISSING
    return _MISSING if inspect.isdatadescriptor(found) or inspect.ismethoddescriptor(found) else found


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
        return {"type": kind, "shape": shape, "dtype": dtype_name(value), "graph": has_graph(value)}
    if isinstance(value, (bool, int, float)) or (cls.__module__ == "numpy" and cls.__name__[:3] in ("int", "flo")):
        return {"type": "number", "number": float(value) if abs(value) < 1e300 and math.isfinite(value) else None}
    if isinstance(value, SEQUENCES):
        base = next(base for base in SEQUENCES if isinstance(value, base))
        fields = islice(base.__iter__(value), 8 if base is tuple else 1) if depth else ()  # type: ignore[arg-type]
        items = [describe(item, depth - 1) for item in fields]
        return {"type": base.__name__, "length": base.__len__(value), "items": items, "id": id(value)}  # type: ignore[arg-type]
    if cls in (dict, set, range):
        return {"type": cls.__name__, "length": min(len(value), 1 << 62), "id": id(value)}
    if isinstance(value, type) or inspect.isroutine(value):
        return {"type": "callable", "name": f"{getattr(value, '__module__', '')}.{getattr(value, '__name__', '')}"}
    return {"type": "object", "name": f"{cls.__module__}.{cls.__name__}"}
