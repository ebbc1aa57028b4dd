"""Compare two files by what they hold, within rounding.

This runs in the script's own process once it has ended, since only there can its checkpoints and pickles be loaded.
Each file is read into a stream of named values, and the two streams are compared value by value.
"""

from __future__ import annotations

import gzip
import importlib
import io
import itertools
import math
import pickle
import re
import struct
import sys
import zipfile
from collections import deque
from collections.abc import Iterator, Mapping
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

from hotloop_recorder.frameworks import array_of
from hotloop_recorder.guard import real

Values = Iterator[tuple[str, Any]]

_TOLERANCE = 1e-3  # sums of many losses gather rounding
_SMALLEST_GAP = 1e-5
_MOST_PIXELS_CHANGED = 1e-3  # of a picture, in which rounding may move a line
_MOST_MISMATCHES = 500
_LONGEST_QUOTE = 100
_DEEPEST_NESTING = 30
_SPEED_SETTINGS = ("fused", "foreach", "capturable", "render_mode")  # an optimizer or an environment saves these

_NUMBER = re.compile(r"(-?\d+\.?\d*(?:[eE][-+]?\d+)?)")
_ESCAPE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_GRAPH_NOTE = re.compile(r", (grad_fn=<\w+>|requires_grad=True)")
_PROGRESS_BAR = re.compile(
    r"^\s*(Epoch \d+/\d+\s*$|\d+/(\d+|Unknown) (\[[=>.]+\]|━|- \d+s))|\d+%\|.*\||\d(it/s|s/it)\b"
)


class _Unreadable(Exception):
    """The file is of a kind that cannot be looked into."""


def differences(ours: str, theirs: str, aliases: list[list[str]]) -> list[dict[str, Any]]:
    """List where the first file differs from the second. Each alias is a name in the first, and the second's for it."""
    found: dict[str, dict[str, Any]] = {}
    try:
        streams = [_values_of(real.read(path), path, "") for path in (ours, theirs)]
        for (name, one), (other_name, other) in itertools.zip_longest(*streams, fillvalue=("", None)):
            if _template(name) != _template(other_name):
                detail = f"{_quote(name, one)} against {_quote(other_name, other)}"
                return [*found.values(), {"where": "the layout", "detail": detail}]
            for where in _mismatches(name, one, other, aliases):
                found.setdefault(where, {"where": where, "detail": _described(name, one, other)})
            if len(found) >= _MOST_MISMATCHES:
                break
    except Exception as error:  # loading runs the code of any class that was pickled
        why = str(error) if isinstance(error, _Unreadable) else f"loading it raised {type(error).__name__}"
        return [{"where": "the bytes", "detail": why, "is_certain": False}]
    return list(found.values())


def _values_of(data: bytes, path: str, name: str) -> Values:
    if data.startswith(b"\x1f\x8b"):
        return _values_of(gzip.decompress(data), path.removesuffix(".gz"), name)
    if data.startswith(b"PK\x03\x04"):
        return _values_of_archive(data, name)
    if data.startswith(b"\x93NUMPY"):
        return _walk(sys.modules["numpy"].load(io.BytesIO(data), allow_pickle=True), name)
    if data.startswith(b"\x89HDF"):
        return _walk(importlib.import_module("h5py").File(io.BytesIO(data)), name)
    if data.startswith((b"\x89PNG", b"\xff\xd8\xff")):
        return iter([(f"{name} picture", importlib.import_module("PIL.Image").open(io.BytesIO(data)))])
    if data.startswith(b"\x80"):
        return _values_of_pickles(data, name)
    if ".tfevents." in path:
        return _values_of_events(data)
    if b"\0" not in data:
        return _lines_of(data.decode(errors="replace"), name)
    if name:
        return iter([(name, data)])
    raise _Unreadable("its bytes differ, and hotloop cannot read its format")


def _values_of_archive(data: bytes, name: str) -> Values:
    archive = zipfile.ZipFile(io.BytesIO(data))
    if any(member.endswith("/data.pkl") for member in archive.namelist()):
        yield from _walk(sys.modules["torch"].load(io.BytesIO(data), map_location="cpu", weights_only=False), name)
        return
    for member in sorted(archive.namelist()):
        yield from _values_of(archive.read(member), member, f"{name}/{member}")


def _values_of_pickles(data: bytes, name: str) -> Values:
    file = io.BytesIO(data)
    while file.tell() < len(data):
        yield from _walk(pickle.load(file), name)


def _values_of_events(data: bytes) -> Values:
    """Read TensorBoard's records, each of which is a length, a checksum, an event and another checksum."""
    package = "tensorboardX.proto" if "tensorboardX" in sys.modules else "tensorboard.compat.proto"
    read_event = importlib.import_module(f"{package}.event_pb2").Event.FromString
    offset = 0
    while offset < len(data):
        (length,) = struct.unpack_from("<Q", data, offset)
        event = read_event(data[offset + 12 : offset + 12 + length])
        offset += length + 16
        for value in event.summary.value:
            yield f"the step of {value.tag}", event.step
            yield value.tag, value.simple_value if value.HasField("simple_value") else str(value)


def _lines_of(text: str, name: str) -> Values:
    for number, line in enumerate(text.split("\n"), start=1):
        shown = _GRAPH_NOTE.sub("", _ESCAPE.sub("", line).replace("\b", "")).rstrip("\r").rpartition("\r")[2]
        if shown.strip() and not _PROGRESS_BAR.search(shown):
            yield f"{name} line {number}".strip(), shown


def _walk(value: Any, name: str, ancestors: tuple[int, ...] = ()) -> Values:
    """Yield what another program would see on loading the value: types, keys, numbers and arrays."""
    if value is None or isinstance(value, (bool, int, float, str, bytes)):
        yield name, value
    elif isinstance(value, (type, ModuleType, FunctionType, BuiltinFunctionType, MethodType)):
        yield name, value.__name__
    elif id(value) in ancestors or len(ancestors) > _DEEPEST_NESTING:
        return
    elif hasattr(value, "dtype") and hasattr(value, "__array__"):
        array = array_of(value)
        yield f"{name} dtype", str(value.dtype).replace("32", " single").replace("64", " double")
        yield from [(name, array)] if array.dtype.kind in "biuf" else _walk(array.tolist(), name, ancestors)
    else:
        yield f"{name} type", type(value).__name__
        for key, item in _items_of(value):
            if not (isinstance(key, str) and key in _SPEED_SETTINGS):
                yield from _walk(item, f"{name}[{key!r}]", (*ancestors, id(value)))


def _items_of(value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, Mapping):
        return iter(value.items())
    if isinstance(value, (list, tuple, deque)):
        return enumerate(value)
    if isinstance(value, (set, frozenset)):
        return enumerate(sorted(value, key=repr))
    if hasattr(value, "__dict__"):
        return iter(sorted(vars(value).items()))
    return enumerate(value.__reduce_ex__(2)[1:3])


def _template(name: str) -> str:
    """Lines have other numbers where one of the files has progress bars between them."""
    return re.sub(r"line \d+$", "line", name)


def _mismatches(name: str, one: Any, other: Any, aliases: list[list[str]]) -> Iterator[str]:
    """Yield a name for each place that differs. A column of a log has the same name in every row."""
    where = re.sub(r"\[\d+\]", "[]", _template(name))
    if not (isinstance(one, str) and isinstance(other, str)):
        if not _are_alike(one, other):
            yield where
        return
    if one != other:
        for ours, theirs in aliases:
            one = one if ours in other else one.replace(ours, theirs)
    if one == other:
        return
    ours_split, theirs_split = _NUMBER.split(one), _NUMBER.split(other)
    words = [[part.strip() for part in parts[::2]] for parts in (ours_split, theirs_split)]
    if words[0] != words[1]:
        yield f"{where} {theirs_split[0][:_LONGEST_QUOTE]}"
        return
    for index, (first, second) in enumerate(zip(ours_split[1::2], theirs_split[1::2])):
        if not _are_alike_as_printed(first, second):
            yield f"{where} {'#'.join(words[1])[:_LONGEST_QUOTE]} number {index}"


def _are_alike_as_printed(one: str, other: str) -> bool:
    """Rounding may tip the last digit that is shown."""
    if one == other or (one.lstrip("-").isdigit() and other.lstrip("-").isdigit()):
        return one.lstrip("-0") == other.lstrip("-0") and float(one) == float(other)
    decimals = max(len(re.split("[eE]", text)[0].partition(".")[2]) for text in (one, other))
    last_digit = 0.0 if "e" in (one + other).lower() else 1.01 * 10.0**-decimals
    return math.isclose(float(one), float(other), rel_tol=_TOLERANCE, abs_tol=max(_SMALLEST_GAP, last_digit))


def _are_alike(one: Any, other: Any) -> bool:
    if isinstance(one, float) and isinstance(other, float):
        both_nan = math.isnan(one) and math.isnan(other)
        return both_nan or math.isclose(one, other, rel_tol=_TOLERANCE, abs_tol=_SMALLEST_GAP)
    if type(one) is not type(other) or not hasattr(one, "__array_interface__"):
        return type(one) is type(other) and one == other
    numpy = importlib.import_module("numpy")
    is_picture = not isinstance(one, numpy.ndarray)
    one, other = numpy.asarray(one), numpy.asarray(other)
    if one.shape != other.shape:
        return False
    if is_picture:
        return bool((one != other).mean() <= _MOST_PIXELS_CHANGED)
    if one.dtype.kind != "f":
        return bool((one == other).all())
    return bool(numpy.allclose(one, other, _TOLERANCE, _SMALLEST_GAP, equal_nan=True))


def _described(name: str, one: Any, other: Any) -> str:
    if hasattr(one, "__array_interface__") or isinstance(one, bytes):
        shapes = [list(getattr(value, "shape", ())) for value in (one, other)]
        how = "other values" if shapes[0] == shapes[1] else f"the shape {shapes[0]} against {shapes[1]}"
        return f"{name.strip() or 'the array'} has {how}"
    return f"{_quote(name, one)} against {_quote('', other) if other is not None else 'None'}"


def _quote(name: str, value: Any) -> str:
    """The launcher masks secrets in this text before it cuts it short."""
    if not name and value is None:
        return "nothing"
    shown = "an array" if hasattr(value, "__array_interface__") else f"`{value}`"
    return f"{shown} in {name.strip()}" if name.strip() else shown
