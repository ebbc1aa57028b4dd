"""Watch a script that learns with PyTorch."""

from __future__ import annotations

import contextlib
import math
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from hotloop_recorder.frameworks import array_of, weights_of
from hotloop_recorder.inspection import is_a
from hotloop_recorder.learning.common import Results, Stack
from hotloop_recorder.learning.evidence import Evidence
from hotloop_recorder.learning.networks import Network
from hotloop_recorder.learning.torch_gradients import GradientLedger, weights_behind
from hotloop_recorder.learning.torch_losses import LossGraph, RowTracer, ValueRegression, data_of, outputs_behind
from hotloop_recorder.learning.torch_policy import PolicyChecks
from hotloop_recorder.learning.torch_tape import Layer, Node, Tape, upstream
from hotloop_recorder.learning.variables import Variable
from hotloop_recorder.patching import Function
from hotloop_recorder.recorder import Recorder

_SUMS = ("add", "addcmul", "where")
_MOST_REGRESSIONS = 40  # in one backward pass, which may hold one for each step of an episode
_MOST_ACTIONS = 64  # where the environment does not say how many there are
_MOST_WEIGHTS = 100_000_000  # copying more would take too much memory and time


class TorchLearner:
    """Feeds the evidence from the tape, from autograd and from the optimizers."""

    framework = "torch"

    @classmethod
    def if_used(cls, recorder: Recorder, evidence: Evidence, found: list[Variable]) -> TorchLearner | None:
        """Return a watcher if the script holds torch networks, and its torch is new enough (2.0)."""
        torch, optimizers = sys.modules.get("torch"), sys.modules.get("torch.optim.optimizer")
        if torch is None or not hasattr(optimizers, "register_optimizer_step_pre_hook"):
            return None
        names: dict[int, set[str]] = defaultdict(set)
        for variable in found:
            names[id(variable.value)].add(variable.name)
        modules = {id(item.value): item.value for item in found if is_a(item.value, torch.nn.Module)}
        with torch._C.DisableTorchFunction():
            evidence.networks.all = list(_networks_in(torch, list(modules.values()), names))
        return cls(torch, recorder, evidence, names) if evidence.networks.all else None

    def __init__(self, torch: Any, recorder: Recorder, evidence: Evidence, names: dict[int, set[str]]) -> None:
        self._torch = torch
        self._recorder = recorder
        self._evidence = evidence
        weights = [weight for network in evidence.networks.all for weight in network.weights.values()]
        self._tape = Tape(torch, recorder, evidence, weights)
        self._tape.on_backward, self._tape.on_layer, self._tape.on_write = self._backward, self._layer, self._write
        self._ledger = GradientLedger(torch, evidence.networks, names)
        self._policy = PolicyChecks(torch, evidence, self._request_gradient)
        self._critics: dict[Layer, frozenset[Layer]] = {}  # each value head, and all the layers of its network
        self._hooks: list[Any] = []
        self._calls: dict[Network, list[list[int]]] = defaultdict(list)  # the rows given since the last backward pass
        self._attached_targets: dict[Any, list[Stack]] = defaultdict(list)
        self._is_tracing = False
        self._updates = 0
        self._undo = contextlib.ExitStack()
        self.can_trace = self._can_run_plain()
        hook = sys.modules["torch.optim.optimizer"].register_optimizer_step_pre_hook(self._before_step)
        self._undo.callback(hook.remove)

    def _can_run_plain(self) -> bool:
        """Compiled code must run plain to be followed, and that changes its rounding."""
        torch, settings = self._torch, self._recorder.settings
        counters = getattr(sys.modules.get("torch._dynamo.utils"), "counters", {})
        is_compiled = bool(counters.get("frames") or counters.get("stats"))
        if settings.full or settings.is_block:
            return not (is_compiled or torch.autograd._profiler_enabled())
        if is_compiled and hasattr(torch.compiler, "set_stance"):
            self._undo.enter_context(torch.compiler.set_stance("force_eager"))
            return True
        return not is_compiled

    @property
    def awaits_first_update(self) -> bool:
        return self._policy.awaits_first_update and bool(self._recorder.meter.step_calls)

    def trace(self, is_on: bool) -> None:
        self._is_tracing = is_on and self.can_trace
        self._tape.switch(self._is_tracing)
        if not self._is_tracing:
            self._ledger.lose_track()

    def on_step(self) -> None:
        self._policy.stepped = set()

    def begin_experiment(self, shift: float) -> None:
        biases = [head.bias for head in self._critics if head.bias is not None]
        shifted = {id(copy): copy for bias in biases for copy in self._evidence.networks.with_copies(bias)}
        with self._torch._C.DisableTorchFunction():
            for bias in shifted.values():
                bias.data.add_(shift)

    def close(self) -> None:
        self._tape.switch(False)
        self._tape.forget()
        self._undo.close()

    def results(self) -> Results:
        heads = {id(head.weight) for head in (*self._critics, *self._policy.heads)}
        yield from self._ledger.results(heads, self._updates)
        yield from self._policy.results()
        for stacks in self._attached_targets.values():
            yield "target_gradient", {"stack": stacks[0], "passes": len(stacks)}

    # What the tape reports

    def _layer(self, node: Node) -> None:
        assert node.layer is not None
        evidence = self._evidence
        for network in evidence.networks.holding(node.layer.weight):
            network.called_at = node.stack
            if node.rows and (not self._calls[network] or self._calls[network][-1] is not node.rows.keys):
                self._calls[network][-3:] = [*self._calls[network][-2:], node.rows.keys]
        is_one_per_action = node.shape[-1:] == (evidence.log.action_count,)
        if is_one_per_action and node.layer in self._critics and node.data is not None:
            evidence.actions.on_outputs(array_of(node.data).copy(), node.stack)

    def _write(self, weight: int, sources: frozenset[int], stack: Stack) -> None:
        for network in self._evidence.networks.all:
            if weight in network.ids and not self._evidence.in_experiment:
                network.written_at = stack
                network.written_from |= sources

    def _backward(self, loss: Any, run: Function) -> Any:
        torch = self._torch
        loss = loss[0] if isinstance(loss, (list, tuple)) and len(loss) == 1 else loss
        if not isinstance(loss, torch.Tensor):
            self._ledger.lose_track()
            return run()
        weights: list[Any] = []
        from_actor: dict[int, tuple[str, Stack]] = {}
        with self._recorder.shielded(), torch._C.DisableTorchFunction(), torch.no_grad():
            stack = self._recorder.stacks.read(sys._getframe())
            if loss.numel() == 1:
                self._evidence.on_loss(float(loss.detach()), stack)
            if node := self._tape.node_of(loss):
                from_actor = self._examine(LossGraph(node))
            if loss.grad_fn is not None and not self._evidence.in_experiment:
                weights = weights_behind(loss)
                self._ledger.before_backward(weights, stack)
        try:
            return run()
        finally:
            with self._recorder.shielded(), torch._C.DisableTorchFunction():
                while self._hooks:
                    self._hooks.pop().remove()
                self._ledger.after_backward(weights, from_actor)

    def _before_step(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        has_closure = any(map(callable, (*args[1:], *kwargs.values())))
        with self._recorder.shielded(), self._torch._C.DisableTorchFunction():
            weights = weights_of(optimizer)
            if self._policy.stepped is not None:
                self._policy.stepped.update(map(id, weights))
            if self._evidence.in_experiment:
                for weight in weights:
                    weight.grad = None  # an optimizer leaves such a weight alone
            elif (self._is_tracing or not self.can_trace) and not has_closure:
                self._updates += 1
                self._ledger.before_step(optimizer, self._recorder.stacks.read(sys._getframe()))

    def _request_gradient(self, node: Node, read: Callable[[Any], None]) -> None:
        assert node.edge is not None
        function, position = node.edge

        def hook(gradients: Any) -> None:
            if gradients[position] is not None:
                with self._recorder.shielded(), self._torch._C.DisableTorchFunction():
                    read(gradients[position].detach())

        self._hooks.append(function.register_prehook(hook))

    # A loss's regressions

    def _examine(self, graph: LossGraph) -> dict[int, tuple[str, Stack]]:
        tracer = RowTracer(self._torch)
        regressions = list(graph.regressions())
        for regression in regressions[:_MOST_REGRESSIONS]:
            self._examine_regression(regression, tracer)
        sides = [side for found in regressions for side in (found.prediction, found.target) if isinstance(side, Node)]
        self._calls.clear()
        return self._policy.examine(graph, self._critics, set(outputs_behind(sides)))

    def _examine_regression(self, regression: ValueRegression, tracer: RowTracer) -> None:
        prediction, target = regression.prediction, data_of(regression.target)
        width = max(head.weight.shape[0] for head in prediction.heads)
        keys = tracer.keys_of(prediction) if self._may_be_values(prediction, width) else None
        if isinstance(target, (int, float)) and prediction.data is not None:
            target = self._torch.full_like(prediction.data, target)
        if not keys or not isinstance(target, self._torch.Tensor) or target.numel() != len(keys):
            return
        if width > 1 and prediction.shape[-1:] == (width,) and _is_whole_rows(prediction, width):
            keys = keys[::width]
        outputs = outputs_behind([prediction])
        for output in outputs:
            assert output.layer is not None
            self._critics.setdefault(output.layer, output.layers)
            for network in self._evidence.networks.holding(output.layer.weight):
                network.is_trained = True
        for network, calls in self._calls.items():
            network.sees_trained_states |= keys in calls
        self._examine_target_gradient(regression, outputs)
        of_actions = width > 1 or bool(prediction.rows and prediction.rows.with_actions)
        pair = (array_of(prediction.data).astype(float), array_of(target).astype(float))
        self._evidence.on_regression(_stack_of_target(regression), width, keys, pair, of_actions)

    def _may_be_values(self, prediction: Node, width: int) -> bool:
        """Say whether a head of this width can hold a state's value, or one value for each action."""
        log = self._evidence.log
        if prediction.is_log_probability:
            return False
        if width in (1, log.action_count):
            return True
        if width > _MOST_ACTIONS:
            return False
        # The script may have its own list of actions, as when it cuts a continuous one into a few choices.
        is_given_actions = bool(prediction.rows and prediction.rows.with_actions)
        return not log.action_size or (_is_one_of_each_row(prediction, width) and not is_given_actions)

    def _examine_target_gradient(self, regression: ValueRegression, outputs: list[Node]) -> None:
        target, prediction = regression.target, regression.prediction
        if not isinstance(target, Node) or target.arithmetic < prediction.arithmetic + 2:  # a product and a sum
            return
        given = [output.rows for output in outputs]
        others = [node for node in outputs_behind([target]) if node.layer in prediction.heads and node not in outputs]
        for node in sorted(others, key=lambda node: node.serial)[-1:]:
            if node.rows is None or node.rows not in given:
                self._request_gradient(node, lambda gradient, stack=node.stack: self._note_attached(gradient, stack))  # type: ignore[misc]

    def _note_attached(self, gradient: Any, stack: Stack) -> None:
        if bool(gradient.any()):
            self._attached_targets[tuple(stack)].append(stack)


def _is_whole_rows(prediction: Node, width: int) -> bool:
    """Say whether the prediction has every action's value, and not one value for each of `width` states."""
    return any(
        output.shape[-1] == width and math.prod(output.shape) <= math.prod(prediction.shape)
        for output in outputs_behind([prediction])
    )


def _is_one_of_each_row(prediction: Node, width: int) -> bool:
    outputs = sum(math.prod(output.shape) for output in outputs_behind([prediction]) if output.shape[-1] == width)
    return outputs == math.prod(prediction.shape) * width


def _stack_of_target(regression: ValueRegression) -> Stack:
    """Return where the target's terms were added up, or else where the loss is."""
    target = regression.target
    if not isinstance(target, Node):
        return regression.loss.stack
    steps = upstream([target], lambda node: () if node.name in _SUMS or node.layer else node.parents)
    sums = (node for node in steps if node.name in _SUMS)
    return next(sums, regression.loss).stack


def _networks_in(torch: Any, modules: list[Any], names: dict[int, set[str]]) -> Iterator[Network]:
    """Split the script's modules into networks. An agent that only holds an actor and a critic gives those two."""
    inner = {id(part) for module in modules for part in module.modules() if part is not module}
    seen: set[int] = set()

    def split(module: Any, label: str, outer_names: set[str]) -> Iterator[Network]:
        own_names = outer_names | names.get(id(module), set())
        parts = [(name, part) for name, part in module.named_children() if next(part.parameters(), None) is not None]
        if len(parts) > 1 and not any(next(part.parameters(recurse=False), None) is not None for _, part in parts):
            for name, part in parts:
                yield from split(part, f"{label}.{name}", own_names | {name})
            return
        weights = dict(module.named_parameters())
        is_plain = all(type(weight) is torch.nn.Parameter and not weight.is_meta for weight in weights.values())
        if id(module) not in seen and is_plain and 0 < sum(w.numel() for w in weights.values()) < _MOST_WEIGHTS:
            seen.add(id(module))
            yield Network(label, own_names, weights)

    for module in modules:
        if id(module) not in inner:
            label = min(names[id(module)] - {"self"} or {type(module).__name__}, key=lambda name: (-len(name), name))
            yield from split(module, label, set())
