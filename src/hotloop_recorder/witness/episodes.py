"""Read the result of an environment's step, and end episodes early."""

from __future__ import annotations

import copy
import sys
import zlib
from typing import Any

from hotloop_recorder.frameworks import array_of
from hotloop_recorder.witness.state import finite

_STEPS_BETWEEN_ENDINGS = 10
_WARM_UP_THINNING = 20  # a long warm-up gets fewer, or a script with a fixed number of episodes would run out of them
_TRUNCATE_EVERY = 4  # of the forced endings
_SHORTEST_EPISODE = 2  # the returns of a single step have no standard deviation
_DEEPEST_NESTING = 6


class Endings:
    """Counts the episodes that end, and with `forces` ends more of them.

    Left alone, a mistake in the handling of an ending can hide for hundreds of updates.
    """

    def __init__(self, forces: bool) -> None:
        self.forced = self.seen = 0
        self._forces = forces
        self._last = self._episode_steps = 0
        self._forced_while_learning = False
        self._observations: Any = None  # of a vector environment's step before

    def after_step(self, result: Any, step: int, is_learning: bool) -> Any:
        """Return the result that the script is to get."""
        flags, vector_flags = flags_in(result), vector_flags_in(result)
        has_ended = any(result[index] for index in flags) or any(result[index].any() for index in vector_flags)
        self._episode_steps += 1
        is_first = is_learning and not self._forced_while_learning  # the check of a slow script lasts only a few steps
        gap = _STEPS_BETWEEN_ENDINGS if is_learning else max(_STEPS_BETWEEN_ENDINGS, step // _WARM_UP_THINNING)
        is_due = (is_first or step - self._last >= gap) and self._episode_steps >= _SHORTEST_EPISODE
        before, self._observations = self._observations, copy.deepcopy(result[0]) if vector_flags else None
        if self._forces and is_due and (flags or vector_flags):
            self._last, self._forced_while_learning, has_ended = step, is_learning, True
            self.forced += 1
            truncates = self.forced % _TRUNCATE_EVERY == 0 and not is_first
            if flags:
                index = flags[-1] if truncates else flags[0]
                result = (*result[:index], type(result[index])(True), *result[index + 1 :])
            else:
                result = _end_one_copy(result, self.forced, truncates, before)
        if has_ended:
            self.seen += 1
            if not vector_flags:  # in a vector environment the other copies go on
                self._episode_steps = 0
        return result


def _end_one_copy(result: tuple[Any, ...], turn: int, truncates: bool, earlier: Any) -> tuple[Any, ...]:
    """Tell the script that one copy of a vector environment has ended. The copy itself goes on.

    Its `earlier` observation serves as the episode's last, which must differ from the one that `step` returns.
    """
    numpy = sys.modules["numpy"]
    flags, info = vector_flags_in(result), result[-1]
    copies = len(result[flags[0]])
    which = turn % copies
    if any(result[index][which] for index in flags):
        return result
    final = {name: part[which] for name, part in earlier.items()} if isinstance(earlier, dict) else earlier[which]
    if isinstance(info, dict):
        info = dict(info)
        for name in ("final_obs", "final_observation"):
            info[name] = numpy.array(info.get(name, [None] * copies), dtype=object)
            info[f"_{name}"] = numpy.array(info.get(f"_{name}", [False] * copies))
            info[name][which], info[f"_{name}"][which] = final, True
    else:  # Stable-Baselines3 and the old gym give a dictionary for each copy
        info = list(info)
        info[which] = {**info[which], "terminal_observation": final, "TimeLimit.truncated": truncates}
    index = flags[-1] if truncates else flags[0]
    ended = result[index].copy()
    ended[which] = True
    return (*result[:index], ended, *result[index + 1 : -1], info)


def flags_in(result: Any) -> list[int]:
    """Find where a step's result says that the episode has ended: `done`, or `terminated` and `truncated`."""
    if type(result) is not tuple:
        return []
    return [index for index, item in enumerate(result) if index and type(item).__name__ in ("bool", "bool_")][:2]


def vector_flags_in(result: Any) -> list[int]:
    """Find the same in the result of a vector environment, which has an array of flags."""
    numpy = sys.modules.get("numpy")
    if numpy is None or type(result) is not tuple or len(result) not in (4, 5):
        return []
    indexes = list(range(2, len(result) - 1))
    arrays = [result[index] for index in indexes]
    are_flags = all(isinstance(array, numpy.ndarray) and array.dtype == bool and array.ndim == 1 for array in arrays)
    return indexes if are_flags else []


def leaves_of(value: Any, depth: int = _DEEPEST_NESTING) -> list[Any]:
    """List every number and NumPy array in a nested value. A string counts as a number made from it."""
    if isinstance(value, (bool, int, float)):
        return [value]
    if isinstance(value, str):
        return [zlib.crc32(value.encode(errors="replace"))]
    if isinstance(value, (tuple, list, dict)):
        items = value.values() if isinstance(value, dict) else value
        return [leaf for item in items for leaf in leaves_of(item, depth - 1)] if depth else []
    if "numpy" not in sys.modules or not hasattr(value, "__array__"):
        return []
    array = array_of(value)
    return [array] if array.dtype.kind in "biuf" else []


def numbers_in(value: Any) -> list[float]:
    """List every number in a nested value, with a large one in place of any that is not finite."""
    leaves = [leaf.ravel().tolist() if hasattr(leaf, "ravel") else [leaf] for leaf in leaves_of(value)]
    return [finite(number) for leaf in leaves for number in leaf]
