"""Measure the actions: their range, how often they follow the values, and which way the gradient pushes them."""

from __future__ import annotations

from collections import Counter
from typing import Any

from hotloop_recorder.learning.common import Array, Results, Stack, bounded, numpy
from hotloop_recorder.learning.tap import Tapped
from hotloop_recorder.learning.transitions import PUNISHED, REWARDED, Transition, TransitionLog

_FAR, _VERY_FAR = 0.25, 2.0  # widths of the space
_NEAR_ONE = 0.03
_ENOUGH_CHOICES = 40
_WIDEST_SPACE = 1e6  # a wider one is unbounded


class ActionChecks:
    """Compares each action with the space, and with the values that the network had just given."""

    def __init__(self, log: TransitionLog) -> None:
        self._log = log
        self._continuous: list[Array] = []
        self._bounds: tuple[Array, Array] | None = None
        self._outputs: tuple[Array, Stack] | None = None
        self._choices: Counter[str] = Counter()
        self._choice_stack: Stack = []
        self._pushes: dict[Transition, float] = {}
        self._push_stack: Stack = []
        self.sees_networks = False  # whether a call that chose an action would be noticed now

    def on_outputs(self, outputs: Array, stack: Stack) -> None:
        """Take in a network's output that has one number for each discrete action."""
        self._outputs = (outputs.reshape(-1, self._log.action_count), stack)

    def on_update(self) -> None:
        self._outputs = None

    def on_action(self, tapped: Tapped, actions: list[Any]) -> None:
        outputs, self._outputs = self._outputs, None
        if actions[0] is None:
            return
        space = tapped.action_space
        if type(space).__name__ == "Box" and actions[0].size == space.low.size:
            self._bounds = (space.low.reshape(-1).astype(float), space.high.reshape(-1).astype(float))
            self._continuous += actions
        elif self._log.action_count > 1 and self.sees_networks:
            self._count_choices(actions, outputs)

    def _count_choices(self, actions: list[Any], outputs: tuple[Array, Stack] | None) -> None:
        if outputs is None or len(outputs[0]) != len(actions):
            self._choices["unaided"] += len(actions)
            return
        self._choice_stack = outputs[1]
        for values, action in zip(outputs[0], actions):
            chosen = int(action[0])
            rank = "best" if chosen == values.argmax() else "worst" if chosen == values.argmin() else "other"
            self._choices[rank] += 1

    @property
    def needs_more_choices(self) -> bool:
        """Whether the worst action leads so far, on too few choices to rule out chance."""
        return self._choices["best"] < self._choices["worst"] < _ENOUGH_CHOICES

    def random_share(self) -> float | None:
        """Estimate the share of random actions, some of which equal the best one by chance."""
        choices, count = self._choices, self._log.action_count
        total = sum(choices.values())
        if not total:
            return None
        not_best = choices["worst"] + choices["other"]
        return min(1.0, (choices["unaided"] + not_best * count / (count - 1)) / total)

    def on_push(self, transition: Transition | None, push: float, stack: Stack) -> None:
        """Take in how much a gradient step would raise the log-probability of a transition's action."""
        if transition is not None and transition.ending and transition.episode.tag and push:
            self._pushes[transition] = push
            self._push_stack = stack

    def pushes_for(self, tag: str) -> list[float]:
        return [push for transition, push in self._pushes.items() if transition.episode.tag == tag]

    def results(self, step: Stack) -> Results:
        if self._continuous and (fields := self._range()):
            yield "action_range", {"stack": step, **fields}
        if self._choice_stack:
            counts = {name: self._choices[name] for name in ("best", "worst", "other")}
            yield "greedy_choices", {"stack": self._choice_stack, **counts}
        if self._pushes:
            rewarded, punished = self.pushes_for(REWARDED), self.pushes_for(PUNISHED)
            yield "reward_response", {
                "stack": self._push_stack,
                "rewarded": len(rewarded),
                "rewarded_made_rarer": sum(push < 0 for push in rewarded),
                "punished": len(punished),
                "punished_made_likelier": sum(push > 0 for push in punished),
            }  # fmt: skip

    def _range(self) -> dict[str, Any]:
        """Describe the dimension in which the most actions lie far outside the space."""
        np = numpy()
        assert self._bounds is not None
        low, high = self._bounds
        actions = np.array([action for action in self._continuous if action.size == low.size], float)
        is_bounded = (abs(low) < _WIDEST_SPACE) & (abs(high) < _WIDEST_SPACE) & (high > low)
        if not is_bounded.any() or not np.isfinite(actions).all():
            return {}
        actions, low, high = actions[:, is_bounded], low[is_bounded], high[is_bounded]
        excess = np.maximum(low - actions, actions - high) / (high - low)
        worst = int((excess > _FAR).mean(axis=0).argmax())
        column = actions[:, worst]
        return {
            "actions": len(column),
            "low": float(low[worst]),
            "high": float(high[worst]),
            "lowest": bounded(column.min()),
            "highest": bounded(column.max()),
            "far_outside": float((excess[:, worst] > _FAR).mean()),
            "very_far_outside": float((excess[:, worst] > _VERY_FAR).mean()),
            "at_one": float((abs(abs(column) - 1) < _NEAR_ONE).mean()),
        }
