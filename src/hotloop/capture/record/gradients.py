"""Describe what a call does to `.grad`, which lives on after it: gradients may be read outside, or accumulate."""

from collections.abc import Callable
from itertools import repeat
from operator import attrgetter, is_, is_not
from typing import Any

import torch

from hotloop.capture.deferred import real_gradient_of
from hotloop.capture.guard.facts import layout_check
from hotloop.capture.record.operators import OperatorRecorder
from hotloop.capture.tape import Buffer, Operator, Storage, View, as_sequence

_gradient_of = attrgetter("grad")


class GradientEffects:
    """The parameters whose gradients matter to a recording, by what happens to them."""

    def __init__(self) -> None:
        self.absent: list[torch.Tensor] = []
        """These must have no gradient when the call starts."""
        self.present: list[torch.Tensor] = []
        """These must have one."""
        self.used: list[tuple[torch.Tensor, View]] = []
        """The tape reads, or adds to, the gradient that these start with."""
        self.produced: list[tuple[torch.Tensor, View]] = []
        """These end with a new gradient."""
        self.cleared: list[torch.Tensor] = []
        """These start with a gradient, and end with none."""
        self.layout_fits: Callable[..., bool] = layout_check([])
        """Checks the gradients that are used."""

    def fit(self) -> bool:
        """Whether the gradients are now as they were when the recorded call started."""
        if self.absent and any(map(is_not, map(_gradient_of, self.absent), repeat(None))):
            return False
        if self.present and any(map(is_, map(_gradient_of, self.present), repeat(None))):
            return False
        return not self.used or self.layout_fits(*(real_gradient_of(parameter) for parameter, _ in self.used))


class GradientRecorder:
    """Compares each tensor's gradient before and after a call, and notes the backward passes in between."""

    def __init__(self, operators: OperatorRecorder, state: list[torch.Tensor]) -> None:
        self.backward_passes = 0
        self._operators = operators
        self._before = [(tensor, real_gradient_of(tensor)) for tensor in state]
        self._views = {id(tensor): operators.add_per_call(old) for tensor, old in self._before if old is not None}
        self._looked_at: set[int] = set()
        self._spent_nodes: set[Any] = set()

    def note_use(self, tensor: torch.Tensor) -> None:
        self._looked_at.add(id(tensor))

    def note_backward(self, roots: Any, *, keeps_graph: bool | None) -> None:
        self.backward_passes += 1
        if not keeps_graph:
            for root in as_sequence(roots):
                self._spent_nodes |= _graph_of(root)

    def can_backpropagate(self, tensor: torch.Tensor) -> bool:
        """Whether the caller could still call `backward` through a tensor, so that a detached one would not do."""
        return tensor.requires_grad and not _graph_of(tensor) & self._spent_nodes

    def finish(self, results: list[View]) -> GradientEffects:
        effects = GradientEffects()
        on_tape = {view.buffer for step in self._operators.steps for view in step.reads}
        claimed = {view.buffer for view in results}
        for tensor, old in self._before:
            new = tensor.grad
            is_used = old is not None and self._views[id(tensor)].buffer in on_tape
            if new is old and not is_used and id(tensor) not in self._looked_at:
                continue
            (effects.absent if old is None else effects.present).append(tensor)
            if is_used:
                effects.used.append((tensor, self._views[id(tensor)]))
            if new is None and old is not None:
                effects.cleared.append(tensor)
            elif new is not None and new is not old:
                effects.produced.append((tensor, self._own_buffer(self._operators.view_of(new), claimed)))
        used = {id(tensor) for tensor, _ in effects.used}
        effects.layout_fits = layout_check(
            [old for tensor, old in self._before if id(tensor) in used and old is not None]
        )
        return effects

    def _own_buffer(self, view: View, claimed: set[Buffer]) -> View:
        """Let the tape write straight into the tensor that becomes `.grad`, or copy into it if the buffer is shared."""
        buffer = view.buffer
        if buffer.storage is Storage.TEMPORARY and buffer not in claimed and view.numel == view.span == buffer.size:
            buffer.storage = Storage.PER_CALL
            return view
        copy = View.of_new_buffer(view.shape, view.dtype, buffer.device)
        copy.buffer.storage = Storage.PER_CALL
        self._operators.steps.append(Operator.in_place(torch.ops.aten.copy_.default, copy, view))
        return copy


def _graph_of(tensor: torch.Tensor) -> set[Any]:
    """Return the autograd nodes behind a tensor, without those of the leaves, which every graph shares."""
    nodes: set[Any] = set()
    waiting = [tensor.grad_fn]
    while waiting:
        node = waiting.pop()
        if node is not None and node not in nodes and node.next_functions:
            nodes.add(node)
            waiting += [parent for parent, _ in node.next_functions]
    return nodes
