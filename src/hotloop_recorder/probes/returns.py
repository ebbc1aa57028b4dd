"""Add up each episode's rewards, as the script receives them. Only an episode that was watched whole counts."""

from __future__ import annotations

from typing import Any

from hotloop_recorder.meter import Meter

_MOST_ENVIRONMENTS = 1000
_MOST_STEPS_TO_WAIT = 2000


class Returns:
    """Adds each finished episode to the meter's `episodes` and `returns`."""

    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._totals: dict[int, float] = {}  # by environment, for the episodes whose start was seen
        self._has_episodes = False
        self._waiting_since: int | None = None  # the step from which no whole episode has been seen

    @property
    def awaited(self) -> bool:
        """Whether the probes should stay on, to see an episode through."""
        return self._waiting_since is not None and self._meter.step_calls - self._waiting_since < _MOST_STEPS_TO_WAIT

    def resume(self) -> None:
        """The probes were only counting, so the episodes under way have gaps."""
        self._totals.clear()
        self._waiting_since = self._meter.step_calls if self._has_episodes else None

    def on_reset(self, env: Any) -> None:
        if total := self._totals.get(id(env)):  # the script cut it short
            self._close(total)
        if len(self._totals) > _MOST_ENVIRONMENTS:
            self._totals.clear()
        self._totals[id(env)] = 0.0

    def on_step(self, env: Any, result: Any, is_vector: bool) -> None:
        """Of a vector environment, which resets itself, the first copy is followed."""
        key, totals = id(env), self._totals
        total = totals.get(key)
        if total is None:
            return
        outcome = _outcome(result, is_vector)
        if outcome is None:
            totals.pop(key, None)
            return
        reward, terminated, truncated = outcome
        if not (terminated or truncated):
            totals[key] = total + reward
            return
        self._close(total + reward)
        self._meter.terminations += terminated and len(result) > 4
        if is_vector:
            totals[key] = 0.0
        else:
            totals.pop(key, None)

    def _close(self, total: float) -> None:
        self._has_episodes, self._waiting_since = True, None
        if abs(total) < 1e100:  # nor is it NaN
            self._meter.episodes += 1
            self._meter.returns += total


def _outcome(result: Any, is_vector: bool) -> tuple[float, bool, bool] | None:
    """The reward and the two flags, from `observation, reward, done, ...`. Agents' rewards are summed."""
    if type(result) is not tuple or len(result) < 3:
        return None
    reward, ended, truncated = result[1], result[2], result[3] if len(result) > 4 else False
    if is_vector:
        reward, ended, truncated = _first(reward), _first(ended), truncated is not False and _first(truncated)
    if type(reward) is float and type(ended) is bool and type(truncated) is bool:  # as on most steps
        return reward, ended, truncated
    if type(reward) is list and all(map(_is_number, reward)):
        reward = sum(reward)
    if not (_is_number(reward) and _is_flag(ended)):
        return None
    return float(reward), bool(ended), bool(_is_flag(truncated) and truncated)


def _is_flag(value: Any) -> bool:
    return type(value) is bool or type(value).__name__ in ("bool", "bool_")


def _is_number(value: Any) -> bool:
    """Never a tensor, which would cost an operator to read, and on a GPU a wait."""
    kind = type(value)
    return kind is float or kind is int or (kind.__module__ == "numpy" and kind.__name__.startswith(("float", "int")))


def _first(values: Any) -> Any:
    return values.item(0) if type(values).__name__ == "ndarray" and values.size else None
