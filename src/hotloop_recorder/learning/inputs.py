"""Check that what reaches the networks is what the environment gave."""

from __future__ import annotations

from collections import Counter
from typing import Any

from hotloop_recorder.learning.common import Results, Stack
from hotloop_recorder.learning.tap import Tapped
from hotloop_recorder.learning.transitions import Rows, Transition, TransitionLog

_FEWEST_ROWS = 8  # in a batch whose order means something
_MANY_ROWS, _NEARLY_ALL = 16, 0.9
_LONGEST_RETURN = 30  # steps between a state and the next state of an n-step target
_SMALLEST_OBSERVATION = 2  # numbers; a single one may be anything, such as an action


class InputChecks:
    """Counts, for each way in which inputs get corrupted, the rows that were examined and those that were corrupt."""

    def __init__(self, log: TransitionLog) -> None:
        self._log = log
        self._examined: Counter[str] = Counter()
        self._corrupt: Counter[str] = Counter()
        self._since_step: list[Rows] = []
        self._since_update: list[Rows] = []
        self._first_acted_on: list[int] = []
        self._copies = 1
        self._successive: set[tuple[int | None, int | None]] = set()
        self._logged = 0
        self.recognised_any = False

    def on_call(self, rows: Rows) -> None:
        """Take in the input of a network call."""
        self._since_step.append(rows)
        self._since_update.append(rows)
        log = self._log
        known = sum(key in log.observations for key in rows.keys)
        self.recognised_any |= known > 0
        is_placeholder = len(rows.keys) > 1 and len(set(rows.keys)) == 1  # such as a batch of zeros
        if log.cut_to_integers and log.observation_size >= _SMALLEST_OBSERVATION and not is_placeholder:
            cut = sum(key in log.cut_to_integers for key in rows.keys) if rows.are_integers and not known else 0
            self._count("integers", len(rows.keys), cut)

    def on_action(self, tapped: Tapped, _actions: list[Any]) -> None:
        """Compare the input that chose this action with the latest observation."""
        calls, self._since_step = self._since_step, []
        self._copies = len(tapped.copies)
        if not calls or len(calls[-1].keys) != len(tapped.copies):
            return
        self._first_acted_on = self._first_acted_on or calls[-1].keys
        # A vector environment resets itself, so the observation that the script is stuck on may be older than the log.
        acting = [rows for rows in calls if len(rows.keys) == self._copies]
        is_stuck = all(rows.keys == self._first_acted_on and not rows.are_integers for rows in acting)
        for key, copy in zip(calls[-1].keys, tapped.copies):
            first = copy.episode.first
            if first is not None and copy.episode.steps > 1 and copy.state != first:
                self._count("never-advanced", 1, key == first or (is_stuck and key != copy.state))

    def on_update(self) -> None:
        self._since_update = []

    def on_action_values(self, states: list[int | None]) -> None:
        """Check the next states of the first batch that action values are trained on after a step."""
        if len(states) < _FEWEST_ROWS or not any(key in self._log.observations for key in states):
            return
        batches = [rows.keys for rows in self._since_update if len(rows.keys) != self._copies]
        others = [keys for keys in batches if keys != states]
        if not others:
            is_suspect = len(batches) > 1 and not self._is_in_time_order(states)
            self._count("same-state", len(states), len(states) if is_suspect else 0)
            return
        self._count("same-state", len(states), 0)
        candidates = [keys for keys in others if len(keys) == len(states)]
        if candidates and not self._is_in_time_order(states):
            judged = [self._order_of(states, keys) for keys in candidates]
            if all(examined for examined, _ in judged):
                self._count("out-of-order", *min(judged, key=lambda counts: counts[1] / counts[0]))

    def next_states_for(self, states: list[int | None]) -> list[list[int]]:
        """Return the other batches of the same length that networks were given for this update."""
        return [rows.keys for rows in self._since_update if len(rows.keys) == len(states) and rows.keys != states]

    @property
    def are_plainly_corrupt(self) -> bool:
        """Whether nearly all of many rows are corrupt in one way, so that an experiment's rows would mean nothing."""
        return any(
            count >= max(_MANY_ROWS, _NEARLY_ALL * self._examined[cause]) for cause, count in self._corrupt.items()
        )

    @property
    def needs_more_actions(self) -> bool:
        """Whether every action so far was chosen from a stale observation, but they are too few to tell."""
        return 0 < self._examined["never-advanced"] == self._corrupt["never-advanced"] < _MANY_ROWS

    def results(self, step: Stack) -> Results:
        for cause, examined in self._examined.items():
            if self._corrupt[cause]:
                counts = {"rows": examined, "corrupt": self._corrupt[cause]}
                yield "corrupt_inputs", {"stack": step, "cause": cause, "overwritten": self._log.overwritten, **counts}

    def _count(self, cause: str, examined: int, corrupt: int) -> None:
        self._examined[cause] += examined
        self._corrupt[cause] += int(corrupt)

    def _is_in_time_order(self, states: list[int | None]) -> bool:
        """Say whether the batch is made of sequences, whose next states are the same rows shifted by one."""
        log = self._log
        self._successive.update((step.state, step.successor) for step in log.transitions[self._logged :])
        self._logged = len(log.transitions)
        known = sum(key in log.observations for key in states)
        strides = range(1, len(states) // 2 + 1)  # time may run along either axis
        return any(2 * sum(pair in self._successive for pair in zip(states, states[s:])) > known for s in strides)

    def _order_of(self, states: list[int | None], successors: list[int]) -> tuple[int, int]:
        """Count the rows whose next state is known, and those where it does not come soon after the state."""
        examined = corrupt = 0
        for state, successor in zip(states, successors):
            arrival = self._log.leading_to(successor)
            if arrival is None or arrival.ending or arrival.serial <= _LONGEST_RETURN:
                continue
            examined += 1
            corrupt += not _follows(self._log.starting_at(state), arrival) and state != arrival.episode.first
        return examined, corrupt


def _follows(departure: Transition | None, arrival: Transition) -> bool:
    if departure is None or departure.copy != arrival.copy:
        return False
    return 0 <= arrival.serial - departure.serial < _LONGEST_RETURN
