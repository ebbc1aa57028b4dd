"""Measure how a torch loss treats the policy: its softmax, its ratio, and its response to rewards and values."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from typing import Any

from hotloop_recorder.frameworks import array_of
from hotloop_recorder.learning.common import Results, Stack, bounded
from hotloop_recorder.learning.evidence import Evidence
from hotloop_recorder.learning.torch_losses import LossGraph, RowTracer, outputs_behind
from hotloop_recorder.learning.torch_tape import Layer, Node

GradientRequest = Callable[[Node, Callable[[Any], None]], None]  # has the callback called with the node's gradient

_GAUSSIAN_ENTROPY = 0.5 * math.log(2 * math.pi * math.e)  # at a standard deviation of 1
_MOST_ENTROPIES = 32  # in one backward pass
_MOST_RATIOS = 50


class PolicyChecks:
    """Examines each loss just before its backward pass."""

    def __init__(self, torch: Any, evidence: Evidence, request_gradient: GradientRequest) -> None:
        self._torch = torch
        self._evidence = evidence
        self._request_gradient = request_gradient
        self.heads: set[Layer] = set()
        self.stepped: set[int] | None = None  # the weights stepped since the last environment step, once one is seen
        self._softmaxes: dict[str, tuple[Stack, tuple[int, ...]]] = {}
        self._ratio_stack: Stack = []
        self._first_ratios: list[float] = []
        self._later_ratios: list[float] = []
        self._has_seen_first_update = False
        self._has_dropout = False
        self._responses: Counter[str] = Counter()
        self._response_stacks: dict[str, Stack] = {}

    @property
    def awaits_first_update(self) -> bool:
        return bool(self._ratio_stack) and not self._has_seen_first_update

    def examine(
        self, graph: LossGraph, critics: dict[Layer, frozenset[Layer]], regressed: set[Node]
    ) -> dict[int, tuple[str, Stack]]:
        """Return the critics' weights that this loss reaches as an actor's, each with how and where.

        `critics` has each value head with all the layers of its network. `regressed` are the outputs that this loss
        trains toward a target, or makes that target of.
        """
        self._examine_softmaxes(graph, critics)
        self._examine_log_probabilities(graph)
        for ratio in graph.clipped_ratios():
            self._examine_ratio(graph, ratio)
        from_actor = self._examine_critic_calls(graph, critics, regressed)
        for product in graph.weighted_log_probabilities(frozenset(critics)):
            from_actor.update(
                {id(head.weight): ("advantage", product.stack) for head in product.heads & critics.keys()}
            )
        return from_actor

    # A policy that is trained by its log-probabilities

    def _examine_softmaxes(self, graph: LossGraph, critics: dict[Layer, frozenset[Layer]]) -> None:
        count = self._evidence.log.action_count
        outputs: dict[Node, Node] = {}  # each output of the policy, and its softmax that is nearest to the loss
        for softmax, origin in graph.softmaxes():
            shape = softmax.args[0].shape
            if not shape or shape[-1] != count or count < 2 or softmax.heads & critics.keys():
                continue
            if origin.name == "softmax":
                self._softmaxes["twice"] = (softmax.stack, shape)
            elif origin.layer and _axis_of(softmax) in (0, -2) and len(shape) == 2 and shape == origin.shape:
                self._softmaxes["across-batch"] = (softmax.stack, shape)
            for output in outputs_behind([origin]):
                if output.shape[-1] == count:
                    outputs.setdefault(output, softmax)
        for index, (output, softmax) in enumerate(outputs.items()):
            self._note_policy(output.heads)
            if self._evidence.in_experiment:
                self._push_on_logits(output, self._blame(graph))
            elif index < _MOST_ENTROPIES and softmax.args[0].data is not None:
                logs = softmax.args[0].data.float().log_softmax(-1)
                self._evidence.entropies.append(float(-(logs.exp() * logs).nan_to_num().sum(-1).mean()))
                self._evidence.uniform_entropy = math.log(count)

    def _push_on_logits(self, output: Node, stack: Stack) -> None:
        evidence = self._evidence
        transitions = [evidence.log.starting_at(key) for key in output.rows.keys] if output.rows else []
        if len(transitions) != math.prod(output.shape[:-1]) or not any(step and step.ending for step in transitions):
            return

        def read(gradient: Any) -> None:
            for transition, row in zip(transitions, array_of(gradient).reshape(len(transitions), -1)):
                if transition and transition.action is not None and 0 <= transition.action[0] < len(row):
                    evidence.actions.on_push(transition, -float(row[int(transition.action[0])]), stack)

        self._request_gradient(output, read)

    def _examine_log_probabilities(self, graph: LossGraph) -> None:
        evidence = self._evidence
        if evidence.log.action_count:
            return
        scales = {id(node.log_prob.scale): node.log_prob.scale for node in graph.nodes if node.log_prob}
        for scale in list(scales.values())[:_MOST_ENTROPIES]:
            if scale is not None and not evidence.in_experiment:
                per_dimension = float(scale.detach().log().mean()) + _GAUSSIAN_ENTROPY
                evidence.entropies.append(per_dimension * max(1, evidence.log.action_size))
        for node in graph.log_probabilities():
            self._note_policy(node.heads)
            if evidence.in_experiment:
                self._push_on_log_probability(node, self._blame(graph))

    def _push_on_log_probability(self, node: Node, stack: Stack) -> None:
        evidence, size = self._evidence, math.prod(node.shape)
        transitions = [evidence.log.starting_at(key) for key in node.rows.keys] if node.rows else []
        if not transitions or size not in (len(transitions), len(transitions) * evidence.log.action_size):
            return

        def read(gradient: Any) -> None:
            for transition, row in zip(transitions, array_of(gradient).reshape(len(transitions), -1)):
                evidence.actions.on_push(transition, -float(row.sum()), stack)

        self._request_gradient(node, read)

    def _note_policy(self, heads: frozenset[Layer]) -> None:
        self.heads |= heads
        self._evidence.learns_by_log_probability = True

    def _blame(self, graph: LossGraph) -> Stack:
        """Return the stack of the last operation that belongs to the policy's term of the loss alone."""
        products = [node for node in graph.nodes if node.is_log_probability and _weighs_rows(node)]
        return max(products, key=lambda node: node.serial, default=graph.loss).stack

    # PPO's ratio

    def _examine_ratio(self, graph: LossGraph, ratio: Node) -> None:
        evidence = self._evidence
        self._ratio_stack = ratio.stack
        evidence.learns_by_log_probability = True
        self.heads |= ratio.heads
        if self.stepped is None or ratio.data is None:
            if not evidence.in_experiment and ratio.data is not None:
                self._later_ratios.append(_distance_from_one(ratio))  # the watch began just after a step
            return
        if not self.stepped:
            self._has_seen_first_update = True
            if self._is_of_fresh_rows(ratio):
                self._first_ratios.append(_distance_from_one(ratio))
                self._has_dropout |= any(node.name == "dropout" and node.layers <= ratio.layers for node in graph.nodes)
        elif not evidence.in_experiment and any(id(head.weight) in self.stepped for head in ratio.heads):
            self._later_ratios.append(_distance_from_one(ratio))

    def _is_of_fresh_rows(self, ratio: Node) -> bool:
        """Say whether the rows were all collected since the last update, by the policy as it is now."""
        evidence = self._evidence
        steps = evidence.log.transitions
        fresh = [step for step in steps[::-1] if step.updates_before == steps[-1].updates_before] if steps else []
        keys = RowTracer(self._torch).keys_of(ratio) or []
        if not (evidence.inputs.recognised_any and any(keys)):
            return len(fresh) >= (ratio.shape[0] if ratio.shape else 1)
        states = {step.state for step in fresh}
        return sum(key not in states for key in set(keys)) <= len({step.copy for step in fresh})

    # A policy that is trained through its critic

    def _examine_critic_calls(
        self, graph: LossGraph, critics: dict[Layer, frozenset[Layer]], regressed: set[Node]
    ) -> dict[int, tuple[str, Stack]]:
        from_actor = {}
        for node in graph.nodes:
            if node.layer in critics and node not in regressed and node.layers - critics[node.layer]:
                self._evidence.learns_through_critic = True
                from_actor[id(node.layer.weight)] = ("left-over", node.stack)
                self._request_gradient(node, lambda gradient: self._note_response(float(gradient.sum()), graph))
        if not from_actor and not regressed:
            for node in graph.added_outputs():
                if node.layer in critics and (node.touched - critics[node.layer]) & graph.loss.layers:
                    self._evidence.learns_through_critic = True
                    self._respond("cut-off", node.stack)
                    break
        return from_actor

    def _note_response(self, slope: float, graph: LossGraph) -> None:
        if slope:
            self._respond("climbs" if slope < 0 else "descends", graph.loss.stack)

    def _respond(self, cause: str, stack: Stack) -> None:
        self._responses[cause] += 1
        self._response_stacks[cause] = stack

    def results(self) -> Results:
        for cause, (stack, shape) in self._softmaxes.items():
            fields = {"cause": cause, "rows": math.prod(shape[:-1]), "actions": shape[-1]}
            yield "misused_softmax", {"stack": stack, **fields}
        if self._ratio_stack:
            yield "ratio", {
                "stack": self._ratio_stack,
                "before_first_step": self._first_ratios[:_MOST_RATIOS],
                "after_steps": self._later_ratios[:_MOST_RATIOS],
                "dropout": self._has_dropout,
            }  # fmt: skip
        for cause, passes in self._responses.items():
            yield "value_response", {"stack": self._response_stacks[cause], "cause": cause, "passes": passes}


def _axis_of(softmax: Node) -> Any:
    return softmax.kwargs.get("dim", softmax.args[1] if len(softmax.args) > 1 else None)


def _weighs_rows(node: Node) -> bool:
    """Say whether it multiplies a log-probability by a tensor that is none, such as the advantages."""
    others = [arg for arg in node.args if not (isinstance(arg, Node) and arg.is_log_probability)]
    return node.name == "mul" and any(not isinstance(other, (int, float)) for other in others)


def _distance_from_one(ratio: Node) -> float:
    return abs(bounded((ratio.data.float() - 1).abs().mean()))
