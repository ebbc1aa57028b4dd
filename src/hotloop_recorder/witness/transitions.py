"""Write down what passes through each step, or measure another run against what was written."""

from __future__ import annotations

import math
import pickle
import sys
import zlib
from typing import Any, NamedTuple

from hotloop_recorder.witness.episodes import flags_in, leaves_of, numbers_in, vector_flags_in

_TOLERANCE = 1e-4  # of a number, or of 1 if that is larger
_CLOCK_TOLERANCE = 1e-3  # two versions may read the clock more or less often
_MOST_NUMBERS = 1024  # a larger value is kept as arrays
_MOST_BYTES_OF_ARRAYS = 200_000_000  # after this, large arrays are compared by checksum

Operands = dict[str, tuple[float, float]]


class _Transition(NamedTuple):
    parts: dict[str, list[Any]]  # the numbers, or the large arrays, of the action, the observation and so on
    operands: Operands  # of the script's comparisons since the step before


class TransitionWriter:
    """Writes each step of the first run."""

    def __init__(self, path: str) -> None:
        self._file = open(path, "wb")  # noqa: SIM115

    def add(self, arguments: tuple[Any, ...], result: Any, operands: Operands) -> None:
        has_room = self._file.tell() < _MOST_BYTES_OF_ARRAYS
        parts = {
            name: [item if _is_kept_whole(item, has_room) else _checksum(item) for item in items]
            for name, items in _parts_of(arguments, result).items()
        }
        pickle.dump(_Transition(parts, operands), self._file, protocol=4)

    def close(self) -> None:
        self._file.close()


class TransitionFollower:
    """Compares each step of the second run with the first run's."""

    def __init__(self, path: str) -> None:
        self.other_operands: dict[str, tuple[str, str]] = {}  # the comparisons that were given other numbers
        self._file = open(path, "rb")  # noqa: SIM115
        self._next = self._read()

    def align(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        """Replace an action that differs only by rounding with the first run's, or the two would drift apart."""
        numpy = sys.modules.get("numpy")
        action: Any = arguments[-1] if arguments else None
        if not (self._next and numpy and type(action) is numpy.ndarray):
            return arguments
        ours, theirs = numbers_in(action), self._next.parts["action"]
        if ours == theirs or action.size > _MOST_NUMBERS or _first_gap(ours, theirs):
            return arguments
        return (*arguments[:-1], numpy.array(theirs, dtype=action.dtype).reshape(action.shape))

    def compare(self, arguments: tuple[Any, ...], result: Any, operands: Operands) -> tuple[str, str] | None:
        """Return the quantity that differs in this step and how, or None."""
        expected, self._next = self._next, self._read()
        if expected is None:
            return "length of the run", "it goes on where the original ends"
        for text in operands.keys() & expected.operands.keys():
            ours, theirs = operands[text], expected.operands[text]
            if ours != theirs and not all(map(_are_same_operand, ours, theirs)):
                self.other_operands.setdefault(text, (_pair(ours), _pair(theirs)))
        for name, items in _parts_of(arguments, result).items():
            if gap := _first_gap(items, expected.parts.get(name, [])):
                return name, gap
        return None

    def _read(self) -> _Transition | None:
        return pickle.load(self._file) if self._file.peek(1) else None


def _parts_of(arguments: tuple[Any, ...], result: Any) -> dict[str, list[Any]]:
    # Beside an action, a flag such as `render=True` is a setting that a fix may change.
    action = tuple(argument for argument in arguments if not isinstance(argument, bool))
    parts = {"action": action if leaves_of(action) else arguments}
    flags = flags_in(result) or vector_flags_in(result)
    if flags and flags[0] == 2:
        parts.update({"observation": result[0], "reward": result[1], "end flag": tuple(result[at] for at in flags)})
    elif flags and isinstance(result[-1], dict):
        parts["step's result"] = result[:-1]
    else:
        parts["step's result"] = result
    return {name: _flattened(value) for name, value in parts.items()}


def _flattened(value: Any) -> list[Any]:
    """A list and an array of the same numbers are alike. Only a large array stays an array."""
    items: list[Any] = []
    for leaf in leaves_of(value):
        items += [leaf.ravel()] if getattr(leaf, "size", 1) > _MOST_NUMBERS else numbers_in(leaf)
    return items


def _is_kept_whole(item: Any, has_room: bool) -> bool:
    """Pixels are whole numbers, which have no rounding to allow for."""
    return isinstance(item, float) or (has_room and item.dtype.kind == "f")


def _checksum(array: Any) -> int:
    return zlib.crc32(array.astype("float32").tobytes())


def _first_gap(ours: list[Any], theirs: list[Any]) -> str:
    if len(ours) != len(theirs):
        return "it has another size"
    for index, (one, other) in enumerate(zip(ours, theirs)):
        if isinstance(one, float) and isinstance(other, float):
            if one != other and not _are_close(one, other):
                return f"{one:.7g} against {other:.7g}" + (f" in item {index}" if len(ours) > 1 else "")
        elif isinstance(one, float) or isinstance(other, float) or not _is_same_array(one, other):
            return "some of its numbers differ"
    return ""


def _are_close(one: float, other: float) -> bool:
    if one.is_integer() and other.is_integer():
        return one == other
    return math.isclose(one, other, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE)


def _is_same_array(ours: Any, theirs: Any) -> bool:
    if isinstance(theirs, int):
        return _checksum(ours) == theirs
    numpy = sys.modules["numpy"]
    return ours.shape == theirs.shape and bool(numpy.allclose(ours, theirs, _TOLERANCE, _TOLERANCE, equal_nan=True))


def _are_same_operand(one: float, other: float) -> bool:
    if isinstance(one, int) and isinstance(other, int):
        return one == other
    return math.isclose(one, other, rel_tol=_TOLERANCE, abs_tol=_CLOCK_TOLERANCE)


def _pair(operands: tuple[float, float]) -> str:
    return " with ".join(f"{number:.7g}" for number in operands)
