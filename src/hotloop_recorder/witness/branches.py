"""Open the branches that a real run would take only late, such as `if step >= 10_000` and `if step % 500 == 0`.

The first run flips the outcome of each comparison of numbers that has gone only one way although its operands move. It
notes where it did so, and the second run flips the comparisons with the same text at the same steps.
"""

from __future__ import annotations

import numbers
from typing import Any

from hotloop_recorder.witness.instrument import Site
from hotloop_recorder.witness.state import finite

_MOST_FLIPS = 4  # of one comparison, which is enough to find and flip another one under it
_EQUALITIES = {"eq": True, "ne": False}  # the outcome that says that the operands are equal


class _History:
    """What the comparisons with one text have done so far."""

    def __init__(self, operands: tuple[float, float]) -> None:
        self.first_operands = operands
        self.has_moved = False
        self.outcomes: set[bool] = set()
        self.position = -1  # of the latest evaluation
        self.positions = 0  # at how many it was evaluated
        self.flipped_at = -2  # the value of `positions` at the latest flip
        self.flips = 0


class Branches:
    """Watches comparisons. `schedule` is the first run's list of flips, or None in the first run itself."""

    def __init__(self, schedule: list[list[Any]] | None, spared: list[str], is_thorough: bool) -> None:
        self.is_open = False  # the first run may flip now
        self.flips: dict[tuple[str, int], bool] = {(text, position): to for text, position, to in schedule or ()}
        self.operands: dict[str, tuple[float, float]] = {}  # the latest of each comparison, since they were taken
        self._is_first_run = schedule is None
        self._spared = set(spared)
        self._is_thorough = is_thorough
        self._histories: dict[str, _History] = {}
        self._waiting: dict[str, Site] = {}

    def decide(self, site: Site, left: Any, right: Any, outcome: Any, position: int, may_flip: bool) -> Any:
        """Return the outcome that the script is to see."""
        if not (_is_number(left) and _is_number(right)):
            return outcome
        operands = self.operands[site.text] = (_plain(left), _plain(right))
        if site.is_fixed or not may_flip:
            return outcome
        if self._is_first_run:
            self._consider(site, operands, bool(outcome), position)
        return self.flips.get((site.text, position), outcome)

    def take_operands(self) -> dict[str, tuple[float, float]]:
        operands, self.operands = self.operands, {}
        return operands

    def on_learning(self) -> None:
        """That `episode % 100 == 0` held at episode 0 says nothing about a trained network."""
        for text, site in self._waiting.items():
            if site.operator in _EQUALITIES:
                self._histories[text].outcomes.discard(_EQUALITIES[site.operator])

    def is_pending(self, since: int) -> bool:
        """Whether some comparison that was evaluated since this position has yet to be flipped enough."""
        histories = [(site, self._histories[text]) for text, site in self._waiting.items()]
        return any(history.position >= since and self._wants_flip(site, history) for site, history in histories)

    def _consider(self, site: Site, operands: tuple[float, float], outcome: bool, position: int) -> None:
        history = self._histories.get(site.text)
        if history is None:
            history = self._histories[site.text] = _History(operands)
            self._waiting[site.text] = site
        history.has_moved |= operands != history.first_operands
        if history.has_moved or _EQUALITIES.get(site.operator) is not outcome:  # every counter starts at a multiple
            history.outcomes.add(outcome)
        if position == history.position:
            return
        history.position = position
        history.positions += 1
        # Every other time, so that one flip does not keep the run from the code that another one needs.
        if self.is_open and history.positions > history.flipped_at + 1 and self._wants_flip(site, history):
            history.flipped_at = history.positions
            history.flips += 1
            self.flips[site.text, position] = not outcome

    def _wants_flip(self, site: Site, history: _History) -> bool:
        if len(history.outcomes) != 1 or not history.has_moved or history.flips >= _MOST_FLIPS:
            return False
        (usual,) = history.outcomes
        if site.text in self._spared or _EQUALITIES.get(site.operator) is usual:
            return False
        # A way out may end the run, and a list that is said to be full may be indexed past its end.
        is_risky = site.leaves_on is (not usual) or "len(" in site.text
        return self._is_thorough or not is_risky


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) or (isinstance(value, numbers.Real) and not isinstance(value, bool))


def _plain(number: Any) -> float:
    if isinstance(number, numbers.Integral):
        return int(number)
    return finite(number)
