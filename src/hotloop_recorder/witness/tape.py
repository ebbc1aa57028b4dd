"""Write a run's state down at each mark, or measure another run against what was written.

The second run takes on the first one's state after each measurement. Otherwise rounding would grow from update to
update, until two correct programs parted ways.
"""

from __future__ import annotations

import pickle
import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

from hotloop_recorder.witness.state import Slot, finite

Key = tuple[str, str]  # a slot's kind and name


class Moment(NamedTuple):
    """When in a run a mark was made."""

    steps: int
    updates: int
    after: str  # "step", "update" or "end"


class _Entry(NamedTuple):
    moment: Moment
    changed: dict[Key, Any]  # since the entry before
    gradients: dict[Key, Any]
    losses: list[float]
    freed: set[Key]  # their last values are unknown, since they may have changed after the entry before


def _unique(slots: Iterable[Slot]) -> dict[Key, Slot]:
    first: dict[int, Slot] = {}
    for slot in slots:
        first.setdefault(slot.identity, slot)
    return {(slot.kind, slot.name): slot for slot in first.values()}


def _same(first: Any, second: Any) -> bool:
    return second is not None and first.shape == second.shape and first.tobytes() == second.tobytes()


class TapeWriter:
    """Writes the arrays that have changed since the mark before."""

    def __init__(self, path: str) -> None:
        self._file = open(path, "wb")  # noqa: SIM115
        self._state: dict[Key, Any] = {}

    @property
    def size(self) -> int:
        return self._file.tell()

    def mark(self, moment: Moment, slots: Iterable[Slot], losses: list[float]) -> None:
        changed, gradients, alive = {}, {}, _unique(slots)
        for key, slot in alive.items():
            array = slot.read()
            if not _same(array, self._state.get(key)):
                was_updated = key in self._state and moment.after == "update"
                if was_updated and slot.gradient and (gradient := slot.gradient()) is not None:
                    gradients[key] = gradient
                changed[key] = self._state[key] = array
        pickle.dump(_Entry(moment, changed, gradients, losses, self._state.keys() - alive), self._file, protocol=4)
        self._file.flush()


class TapeFollower:
    """Reads the first run's tape as the second run goes along."""

    def __init__(self, path: str) -> None:
        self._path = path
        self.unmatched: set[str] = set()  # the arrays that changed in the first run, and that this one lacks
        self._offset = 0
        self._state: dict[Key, Any] = {}  # the first run's, as far as it has been read
        self._earlier: dict[Key, Any] = {}  # what has changed in it since the last mark in common, as it was then
        self._their_losses: list[float] = []
        self._our_losses: list[float] = []

    def mark(self, moment: Moment, slots: Iterable[Slot], losses: list[float]) -> dict[str, Any] | None:
        """The gaps between the two runs, or None if the first run made no mark at this moment."""
        self._our_losses += losses
        entry = self._read_up_to(moment)
        if entry is None:
            return None
        ours = _unique(slots)
        gaps = _Gaps()
        for key, theirs in self._state.items():
            earlier = self._earlier.get(key, theirs)
            if key in entry.freed:
                continue
            if key in ours:
                self._measure(key, ours[key], theirs, earlier, gaps)
            elif self._earlier.get(key) is not None and key[0] != "arrays" and moment.after != "end":
                self.unmatched.add(key[1])
        for key, theirs in entry.gradients.items():
            if key in ours:
                gradient = ours[key].gradient
                gaps.add(("gradients", key[1]), gradient() if gradient else None, theirs, None)
        result = {
            **moment._asdict(),
            "gaps": gaps.results(),
            "losses": self._our_losses,
            "expected": self._their_losses,
        }
        self._earlier, self._our_losses, self._their_losses = {}, [], []
        return result

    def _measure(self, key: Key, slot: Slot, theirs: Any, earlier: Any, gaps: _Gaps) -> None:
        array = slot.read()
        if key[0] == "arrays" and key not in self._earlier:
            return  # a variable of the first run may have gone out of use
        if key in self._earlier or not _same(array, theirs):
            kind = "targets" if slot.kind == "weights" and not slot.trained else slot.kind
            gaps.add((kind, slot.name), array, theirs, earlier if slot.kind == "weights" else None)
            if slot.write and array.shape == theirs.shape and not _same(array, theirs):
                slot.write(theirs)

    def _read_up_to(self, moment: Moment) -> _Entry | None:
        with open(self._path, "rb") as file:
            file.seek(self._offset)
            while file.peek(1):
                entry: _Entry = pickle.load(file)  # hotloop wrote it, in a folder that only this user can enter
                if entry.moment > moment:
                    return None
                self._offset = file.tell()
                for key in entry.changed:
                    self._earlier.setdefault(key, self._state.get(key))
                self._state.update(entry.changed)
                self._their_losses += entry.losses
                if entry.moment == moment:
                    return entry
        return None


class _Gaps:
    """Euclidean sizes, added up over the arrays of each kind."""

    def __init__(self) -> None:
        self._sums: dict[str, list[float]] = {}
        self._widest: dict[str, tuple[float, str]] = {}

    def add(self, key: Key, ours: Any, theirs: Any, earlier: Any) -> None:
        numpy = sys.modules["numpy"]
        kind, name = key

        def squared(array: Any) -> float:
            return finite(numpy.square(array, dtype=float).sum())

        if ours is not None and _same(ours, theirs):
            gap = 0.0
        elif ours is None or ours.shape != theirs.shape:
            gap = squared(theirs)
        else:
            gap = squared(numpy.subtract(ours, theirs, dtype=float))
        if theirs.ndim == 0 and kind == "optimizer":  # a step counter, whose size would drown the moments
            kind = "counters"
        moved = earlier is not None and earlier.shape == theirs.shape
        sums = self._sums.setdefault(kind, [0.0, 0.0, 0.0])
        sums[0] += gap
        sums[1] += squared(theirs)
        sums[2] += squared(numpy.subtract(theirs, earlier, dtype=float) if moved else theirs)
        self._widest[kind] = max(self._widest.get(kind, (0.0, "")), (gap, name))

    def results(self) -> dict[str, dict[str, Any]]:
        return {
            kind: {"gap": gap**0.5, "size": size**0.5, "change": change**0.5, "widest": self._widest[kind][1]}
            for kind, (gap, size, change) in self._sums.items()
        }
