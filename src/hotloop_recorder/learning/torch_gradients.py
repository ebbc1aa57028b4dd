"""Follow each weight's gradient from the backward passes that add to it to the optimizer steps that use it."""

from __future__ import annotations

import gc
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from hotloop_recorder.frameworks import weights_of
from hotloop_recorder.inspection import is_a
from hotloop_recorder.learning.common import Results, Stack
from hotloop_recorder.learning.networks import Network, Networks

_FEWEST_PASSES = 3
_VERSION_AFTER_INITIALISING = 1  # torch counts writes to a tensor, and loading pretrained weights is one more


@dataclass
class _Gradient:
    """What one weight's `grad` holds."""

    weight: Any
    tensor: Any = None
    norm: float = 0.0
    passes: int = 0
    stack: Stack = field(default_factory=list)  # of the latest backward pass
    used_by: set[int] = field(default_factory=set)  # the optimizers that have stepped with part of it
    from_actor: tuple[str, Stack] | None = None  # how an actor's loss got into it, and where

    def is_untouched(self) -> bool:
        """Say whether it is as we last saw it, and so was neither cleared nor replaced nor scaled by hand."""
        grad = self.weight.grad
        return self.norm > 0 and grad is self.tensor and _norm(grad) == self.norm

    def note(self) -> None:
        self.tensor, self.norm = self.weight.grad, _norm(self.weight.grad)


@dataclass
class _Steps:
    """What one optimizer's steps were given."""

    optimizer: Any
    stack: Stack
    count: int = 0
    problems: Counter[str] = field(default_factory=Counter)
    stacks: dict[str, Stack] = field(default_factory=dict)

    def add(self, problem: str, stack: Stack) -> None:
        self.problems[problem] += 1
        self.stacks[problem] = stack


class GradientLedger:
    """Keeps the account of every gradient. It only reads."""

    def __init__(self, torch: Any, networks: Networks, names: dict[int, set[str]]) -> None:
        self._torch = torch
        self._networks = networks
        self._names = names
        self._gradients: dict[int, _Gradient] = {}
        self._steps: dict[int, _Steps] = {}
        self._is_handed_over = False  # gradients are copied from one network to another, as in A3C

    def before_backward(self, weights: list[Any], stack: Stack) -> None:
        for weight in weights:
            gradient = self._gradients.setdefault(id(weight), _Gradient(weight))
            if not gradient.is_untouched():
                gradient.used_by, gradient.from_actor = set(), None
            gradient.passes += 1
            gradient.stack = stack

    def after_backward(self, weights: list[Any], from_actor: dict[int, tuple[str, Stack]]) -> None:
        for weight in weights:
            gradient = self._gradients[id(weight)]
            gradient.note()
            gradient.from_actor = from_actor.get(id(weight), gradient.from_actor)

    def lose_track(self) -> None:
        """Forget what the gradients hold, because backward passes will go unseen."""
        for gradient in self._gradients.values():
            gradient.tensor, gradient.norm = None, 0.0

    def before_step(self, optimizer: Any, stack: Stack) -> None:
        steps = self._steps.setdefault(id(optimizer), _Steps(optimizer, stack))
        steps.count += 1
        weights = weights_of(optimizer)
        norms = {id(weight): _norm(weight.grad) for weight in weights if weight.grad is not None}
        self._note_vitals(norms)
        known = [self._gradients[id(weight)] for weight in weights if id(weight) in self._gradients]
        if any(norms.values()):
            self._is_handed_over |= not known
            rates = [group.get("lr") for group in optimizer.param_groups]
            if all(rate is not None and float(rate) == 0 for rate in rates):
                steps.add("zero-rate", stack)
        elif any(gradient.norm > 0 and id(optimizer) not in gradient.used_by for gradient in known):
            steps.add("cleared", stack)
        elif not norms and not known:
            steps.add("no-gradient", stack)
        live = [found for found in known if found.tensor is found.weight.grad and norms.get(id(found.weight))]
        if reused := next((gradient for gradient in live if id(optimizer) in gradient.used_by), None):
            steps.add("reused", reused.stack)
        if from_actor := next((gradient.from_actor for gradient in live if gradient.from_actor), None):
            steps.add(*from_actor)
        for gradient in known:
            gradient.note()
            gradient.used_by.add(id(optimizer))

    def _note_vitals(self, norms: dict[int, float]) -> None:
        for network in self._networks.all:
            if own := [norms[key] for key in network.ids & norms.keys()]:
                network.is_trained = True
                network.gradients.append(sum(norm * norm for norm in own) ** 0.5)

    def results(self, heads: set[int], updates: int) -> Results:
        """Yield the events. `heads` has the ids of the last layers' weights of the values and the policy."""
        for steps in self._steps.values():
            yield from self._of_steps(steps)
        if self._steps and not self._is_handed_over:
            yield from self._of_weights_left_out(heads, updates)

    def _of_steps(self, steps: _Steps) -> Results:
        weights = weights_of(steps.optimizer)
        for problem, count in steps.problems.items():
            fields: dict[str, Any] = {"stack": steps.stacks[problem], "steps": steps.count}
            if problem == "reused":
                yield "gradient_reuse", {**fields, "reused": count}
            elif problem in ("advantage", "left-over"):
                yield "actor_gradient_in_critic", {**fields, "cause": problem, "affected": count}
            elif count == steps.count and not self._had_gradients(steps.optimizer, problem):
                owner = next((network.label for weight in weights for network in self._networks.holding(weight)), "")
                yield "untrained_weights", {
                    **fields,
                    "cause": problem,
                    "network": owner,
                    "weights": sum(weight.numel() for weight in weights),
                    "optimizers": sorted(self._names.get(id(steps.optimizer), ())),
                }  # fmt: skip

    def _had_gradients(self, optimizer: Any, problem: str) -> bool:
        """Say whether an optimizer that gets no gradient now got some earlier, as when a part is frozen for a while."""
        return problem == "no-gradient" and any(optimizer.state.values())

    def _of_weights_left_out(self, heads: set[int], updates: int) -> Results:
        stepped = {id(weight) for steps in self._steps.values() for weight in weights_of(steps.optimizer)}
        for network in self._networks.all:
            left_out = [found for found in self._suspects_in(network, heads) if id(found.weight) not in stepped]
            if not left_out:
                continue
            ids = {id(gradient.weight) for gradient in left_out}
            holders = [found for found in self._all_optimizers() if ids & set(map(id, weights_of(found)))]
            if any(any(optimizer.state.values()) for optimizer in holders):
                continue  # it steps, but not often
            yield "untrained_weights", {
                "stack": left_out[0].stack,
                "cause": "never-stepped" if holders else "no-optimizer",
                "network": network.label,
                "weights": sum(gradient.weight.numel() for gradient in left_out),
                "steps": updates,
                "optimizers": sorted(name for found in holders for name in self._names.get(id(found), ())),
            }  # fmt: skip

    def _suspects_in(self, network: Network, heads: set[int]) -> list[_Gradient]:
        """Return the layers that get a gradient and never move, unless they may be frozen on purpose."""
        is_copy = any(other.layout == network.layout and other.ids != network.ids for other in self._networks.all)
        if is_copy and not network.ids & heads:
            return []
        suspects, start = [], 0
        for weight in network.weights.values():
            span = slice(start, start + weight.numel())
            start = span.stop
            gradient = self._gradients.get(id(weight))
            if gradient is None or gradient.passes < _FEWEST_PASSES or weight.dim() < 2:
                continue
            is_never_loaded = weight._version <= _VERSION_AFTER_INITIALISING and network.is_trained
            if (id(weight) in heads or is_never_loaded) and (network.first[span] == network.latest[span]).all():
                suspects.append(gradient)
        return suspects

    def _all_optimizers(self) -> list[Any]:
        base = self._torch.optim.Optimizer
        return [found for found in gc.get_objects() if is_a(found, base) and hasattr(found, "param_groups")]


def weights_behind(loss: Any) -> list[Any]:
    """Return the tensors whose `grad` a backward pass from this loss adds to, by autograd's own graph."""
    weights, waiting = [], [loss.grad_fn]
    seen = set(waiting)
    while waiting:
        function = waiting.pop()
        if hasattr(function, "variable"):
            weights.append(function.variable)
        for following, _ in function.next_functions:
            if following is not None and following not in seen:
                seen.add(following)
                waiting.append(following)
    return weights


def _norm(gradient: Any) -> float:
    return 0.0 if gradient is None else float(gradient.detach().norm())
