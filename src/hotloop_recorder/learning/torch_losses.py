"""Recognise the parts of a loss on the tape: regressions, log-probabilities, clipped ratios and softmaxes."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from hotloop_recorder.learning.torch_tape import SOFTMAXES, Layer, Node, upstream

_LOSSES = frozenset(("mse_loss", "smooth_l1_loss", "huber_loss", "l1_loss"))
_RESHAPES = frozenset((
    "view", "view_as", "reshape", "flatten", "squeeze", "unsqueeze", "contiguous", "clone", "t", "transpose", "permute",
))  # fmt: skip
_CASTS = frozenset(("to", "float", "double", "cpu", "cuda", "type", "type_as"))
_SELECTIONS = _RESHAPES | {
    "getitem", "gather", "take_along_dim", "index_select", "masked_select", "narrow", "select", "cat", "concat",
    "stack", "hstack", "vstack", "split", "chunk", "unbind", "expand", "expand_as", "repeat", "flip", "roll", "diag",
}  # fmt: skip
_KEEP_THE_VALUES = _RESHAPES | _CASTS
_ON_THE_WAY_TO_A_SQUARE = _KEEP_THE_VALUES | {"abs", "clamp", "mul", "cat", "stack", "getitem"}
_ADDITIVE = _KEEP_THE_VALUES | {"add", "sub", "neg", "mean", "sum", "min", "minimum", "detach", "get", "getitem"}
_LONGEST_WAY_TO_A_SQUARE = 4
_DEEPEST_PREDICTION = 40
_NO_ROW = -1


class ValueRegression(NamedTuple):
    """A prediction, and the target that it is trained toward, which is a node or a plain tensor."""

    loss: Node
    prediction: Node
    target: Any


class LossGraph:
    """The nodes through which a loss's gradient will flow."""

    def __init__(self, loss: Node) -> None:
        self.loss = loss
        self.nodes = upstream([loss], lambda node: node.differentiable_parents)
        self.consumers: dict[Node, list[Node]] = defaultdict(list)
        for node in self.nodes:
            for parent in node.differentiable_parents:
                self.consumers[parent].append(node)

    def regressions(self) -> Iterator[ValueRegression]:
        """Yield each built-in regression loss, and each difference that is squared, latest first."""
        for node in self.nodes:
            is_difference = node.name == "sub" and not node.is_log_probability and self._is_squared(node)
            if not (node.name in _LOSSES or is_difference):
                continue
            sides = [*node.args, *node.kwargs.values()][:2]
            trained = sorted((side for side in sides if _has_gradient(side)), key=lambda side: side.arithmetic)
            is_tie = len(trained) == 2 and trained[0].arithmetic == trained[1].arithmetic
            if len(sides) == 2 and trained and trained[0].heads and not is_tie:
                yield ValueRegression(node, trained[0], sides[1] if sides[0] is trained[0] else sides[0])

    def _is_squared(self, node: Node, depth: int = _LONGEST_WAY_TO_A_SQUARE) -> bool:
        for consumer in self.consumers[node]:
            is_power = consumer.name == "pow" and any(type(arg) in (int, float) and arg == 2 for arg in consumer.args)
            if is_power or consumer.name == "square" or (consumer.name == "mul" and consumer.parents == [node, node]):
                # A square that is divided by a variance is a Gaussian's log-density.
                return not any(later.name == "div" and _divisor_is_tensor(later) for later in self._after(consumer))
            if depth and consumer.name in _ON_THE_WAY_TO_A_SQUARE and self._is_squared(consumer, depth - 1):
                return True
        return False

    def _after(self, node: Node) -> list[Node]:
        return upstream(self.consumers[node], lambda n: self.consumers[n] if n.name in ("neg", "mul") else ())

    def softmaxes(self) -> Iterator[tuple[Node, Node]]:
        """Yield each softmax with the node that made its input's values."""
        for node in self.nodes:
            if node.name in SOFTMAXES and node.args and _has_gradient(node.args[0]):
                yield node, origin_of(node.args[0])

    def log_probabilities(self) -> Iterator[Node]:
        """Yield the results of `log_prob` for actions that were sampled earlier."""
        for node in self.nodes:
            is_result = any(consumer.log_prob is None for consumer in self.consumers[node])
            if is_result and node.log_prob and node.log_prob.is_of_fixed_action:
                yield node

    def clipped_ratios(self) -> Iterator[Node]:
        """Yield each quotient or exponential that is clipped to a range around 1."""
        for node in self.nodes:
            if node.name != "clamp" or not node.args or not _has_gradient(node.args[0]):
                continue
            bounds = [bound for bound in (*node.args[1:], *node.kwargs.values()) if isinstance(bound, (int, float))]
            ratio = origin_of(node.args[0])
            is_around_one = len(bounds) == 2 and 0 < min(bounds) < 1 < max(bounds) < 2
            if is_around_one and ratio.name in ("exp", "div") and ratio.heads:
                yield ratio

    def weighted_log_probabilities(self, critics: frozenset[Layer]) -> Iterator[Node]:
        """Yield each product of a log-probability and something whose gradient reaches one of these layers."""
        for node in self.nodes:
            factors = node.differentiable_parents
            if node.name == "mul" and len(factors) == 2:
                policy, weight = sorted(factors, key=lambda factor: not factor.is_log_probability)
                is_policy = policy.is_log_probability and policy.heads - critics
                if is_policy and weight.heads & critics and not weight.is_log_probability:
                    yield node

    def added_outputs(self) -> list[Node]:
        """Return the networks' outputs that are terms of the loss, whether or not their gradient was cut."""

        def terms(node: Node) -> list[Node]:
            is_scaled = node.name in ("mul", "div") and len(node.parents) == 1
            return node.parents if node.name in _ADDITIVE or is_scaled else []

        return [node for node in upstream([self.loss], terms) if node.layer]


def _has_gradient(value: Any) -> bool:
    return isinstance(value, Node) and value.edge is not None


def _divisor_is_tensor(division: Node) -> bool:
    return len(division.args) == 2 and not isinstance(division.args[1], (int, float))


def origin_of(node: Node) -> Node:
    """Return the node that computed these values, before any reshaping or casting."""
    while node.name in _KEEP_THE_VALUES and node.parents:
        node = node.parents[0]
    return node


def outputs_behind(nodes: list[Node]) -> list[Node]:
    """Return the last layers' outputs that these nodes' gradients flow to."""
    found = upstream(nodes, lambda node: () if node.layer else node.differentiable_parents)
    return [node for node in found if node.layer]


def data_of(value: Any) -> Any:
    """Return the tensor of a node, or the value itself if it is not a node."""
    return value.data if isinstance(value, Node) else value


class RowTracer:
    """Works out which observation each element of a prediction is about.

    It numbers the rows of each network call, and puts those numbers through the same indexing and reshaping.
    """

    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._keys: list[int | None] = []
        self._numbers: dict[Node, Any] = {}

    def keys_of(self, node: Node) -> list[int | None] | None:
        """Return one key for each element, or None if the node mixes rows."""
        try:
            numbers = self._numbers_of(node, _DEEPEST_PREDICTION)
        except (RuntimeError, IndexError, TypeError, ValueError):  # an operation that does not apply to numbers of rows
            return None
        if numbers is None:
            return None
        return [None if number == _NO_ROW else self._keys[number] for number in numbers.long().reshape(-1).tolist()]

    def _numbers_of(self, node: Node, depth: int) -> Any:
        if node not in self._numbers:
            self._numbers[node] = self._trace(node, depth) if depth and node.data is not None else None
        return self._numbers[node]

    def _trace(self, node: Node, depth: int) -> Any:
        if node.layer:
            return self._number_rows(node)
        if node.name in _SELECTIONS:
            kwargs = {name: self._substitute(value, depth) for name, value in node.kwargs.items()}
            return node.function(*self._substitute(node.args, depth), **kwargs)
        size = math.prod(node.shape)
        for parent in node.differentiable_parents:
            numbers = self._numbers_of(parent, depth - 1) if parent.heads else None
            if numbers is None:
                continue
            if numbers.numel() <= size:
                return numbers.expand(node.shape).contiguous()
            if numbers.dim() and numbers.numel() == size * numbers.shape[-1]:
                reduced = numbers[..., 0]
                if bool((numbers == reduced[..., None]).all()):
                    return reduced.reshape(node.shape)
        return None

    def _number_rows(self, node: Node) -> Any:
        count, start = math.prod(node.shape[:-1]), len(self._keys)
        self._keys += node.rows.keys if node.rows and len(node.rows.keys) == count else [None] * count
        numbers = self._torch.arange(start, start + count, dtype=self._torch.float32, device=node.data.device)
        return numbers.reshape(*node.shape[:-1], 1).expand(node.shape).contiguous()

    def _substitute(self, value: Any, depth: int) -> Any:
        if type(value) in (list, tuple):
            return type(value)(self._substitute(item, depth) for item in value)
        if _has_gradient(value):
            return self._numbers_of(value, depth - 1)
        data = data_of(value)
        is_values = isinstance(data, self._torch.Tensor) and data.is_floating_point()
        return self._torch.full_like(data, _NO_ROW, dtype=self._torch.float32) if is_values else data
