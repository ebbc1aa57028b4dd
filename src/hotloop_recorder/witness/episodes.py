"""What passes through an environment's step: a summary of it, forced endings, and the returns of episodes."""

from __future__ import annotations

import math
import sys
import zlib
from typing import Any

_STEPS_BETWEEN_ENDINGS = 10
_WARM_UP_THINNING = 20  # a long warm-up gets fewer, or a script with a fixed number of episodes would run out of them
_TRUNCATE_EVERY = 4  # of the forced endings
_SHORTEST_EPISODE = 2  # the returns of a single step have no standard deviation
_MOST_ITEMS = 16


class Endings:
    """Ends episodes early. Left alone, a mistake in the handling of an ending can hide for hundreds of updates."""

    def __init__(self) -> None:
        self.forced = 0
        self._last = self._episode_steps = 0
        self._forced_while_learning = False

    def force(self, result: Any, step: int, learning: bool) -> Any:
        gap = _STEPS_BETWEEN_ENDINGS if learning else max(_STEPS_BETWEEN_ENDINGS, step // _WARM_UP_THINNING)
        is_first = learning and not self._forced_while_learning  # a proof of a slow script may last only a few steps
        flags = _flags_in(result)
        self._episode_steps += 1
        if not flags or self._episode_steps < _SHORTEST_EPISODE or not (is_first or step - self._last >= gap):
            self._episode_steps *= not any(result[index] for index in flags)
            return result
        self._last, self._episode_steps, self._forced_while_learning = step, 0, learning
        self.forced += 1
        index = flags[-1] if self.forced % _TRUNCATE_EVERY == 0 and not is_first else flags[0]
        return (*result[:index], type(result[index])(True), *result[index + 1 :])


class Returns:
    """The total reward of each episode, for steps that give (observation, reward, ending flags...)."""

    def __init__(self) -> None:
        self.finished: list[float] = []
        self._running: Any = 0.0

    def add(self, result: Any) -> None:
        if not isinstance(result, tuple) or len(result) < 3:
            return
        flags = _flags_in(result)
        numpy = sys.modules.get("numpy")
        if flags:
            self._running += _total(result[flags[0] - 1])
            if any(result[index] for index in flags):
                self.finished.append(self._running)
                self._running = 0.0
        elif numpy and isinstance(result[2], numpy.ndarray):
            ended = numpy.logical_or(result[2], result[3] if len(result) == 5 else False)
            self._running = self._running + result[1]
            self.finished += self._running[ended].tolist()
            self._running[ended] = 0.0


def summary_of(value: Any, depth: int = 2) -> list[float]:
    """A few numbers that stand for an action, an observation or a reward, and move as little as it does."""
    if isinstance(value, (bool, int, float)):
        return [_finite(value)]
    if isinstance(value, str):
        return [float(zlib.crc32(value.encode(errors="replace")) % 1009)]
    if isinstance(value, (tuple, list, dict)):
        items = list(value.values() if isinstance(value, dict) else value)[:_MOST_ITEMS] if depth else []
        return [number for item in items for number in summary_of(item, depth - 1)]
    numpy = sys.modules.get("numpy")
    if numpy is None or not hasattr(value, "__array__"):
        return []
    flat = numpy.asarray(value.detach().cpu() if hasattr(value, "detach") else value).ravel()
    if flat.dtype.kind not in "biuf":
        return []
    if flat.size <= _MOST_ITEMS:
        return [_finite(number) for number in flat.tolist()]
    starts = numpy.arange(_MOST_ITEMS) * flat.size // _MOST_ITEMS
    return [_finite(number) for number in numpy.add.reduceat(flat, starts, dtype=float).tolist()]


def _finite(number: float) -> float:
    return float(number) if math.isfinite(number) else 1e300


def _total(reward: Any) -> float:
    return sum(summary_of(reward))


def _flags_in(result: Any) -> list[int]:
    if type(result) is not tuple:
        return []
    return [index for index, item in enumerate(result) if index and type(item).__name__ in ("bool", "bool_")][:2]
