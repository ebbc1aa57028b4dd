"""Run a function for real, once, and turn what it did into a recording."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from types import CodeType
from typing import Any

import numpy as np
import torch

from hotloop.capture.arguments import FLOATS, CallArguments, leaves_of, substitute
from hotloop.capture.guard.facts import StateGuard
from hotloop.capture.guard.trace import LineTrace
from hotloop.capture.passes import remove_dead_steps
from hotloop.capture.record.aliases import WrittenMemory
from hotloop.capture.record.arrays import WatchedArray, unwatched
from hotloop.capture.record.gradients import GradientEffects, GradientRecorder
from hotloop.capture.record.inputs import InputRecorder, StagedInputs
from hotloop.capture.record.methods import MethodRecorder
from hotloop.capture.record.numbers import MovingNumber, apply
from hotloop.capture.record.operators import OperatorRecorder
from hotloop.capture.record.optimizers import recording_optimizers, watching_rates
from hotloop.capture.record.returns import ArgumentReader, ResultBuilder, ReturnRecorder
from hotloop.capture.record.source import refuse_error_handlers
from hotloop.capture.refusal import MOVE_IT_OUT, CaptureRefused
from hotloop.capture.tape import Buffer, Storage, Tape, has_nested, replace_nested


@dataclass
class RecordedCall:
    """Everything that is needed to replay a call."""

    staged: StagedInputs
    tape: Tape
    """Its per-call tensors are the arguments, then the gradients that it uses, then those that it produces."""
    gradients: GradientEffects
    build_result: ResultBuilder
    versioned: list[torch.Tensor]
    """The tensors whose change autograd was told of, so that it can refuse a graph that was built before."""
    optimizers: list[torch.optim.Optimizer]
    """One for each step that is taken."""
    backward_passes: int
    written: WrittenMemory

    def accepts(self, arguments: CallArguments) -> bool:
        """Check what the guard does not: the gradients, the float arguments, and where the tensor arguments lie."""
        return (
            self.gradients.fit() and self.staged.conditions.hold(arguments.numbers) and self.written.avoids(arguments)
        )


class CallRecorder:
    """Records one call. Setting it up may be refused, but `run` always does just what the plain function does."""

    def __init__(
        self, function: Callable[..., Any], arguments: CallArguments, guard: StateGuard, code: CodeType
    ) -> None:
        if guard.reachable.arrays and arguments.arrays:  # the one could index or multiply the other, unseen
            origin = guard.reachable.arrays[0]
            raise CaptureRefused(f"it uses the NumPy array `{origin.path}`", "Make it a tensor.", origin.place)
        self.trace = LineTrace()
        self._function, self._arguments, self._guard = function, arguments, guard
        self._versions = [(each, each._version) for each in guard.tensors if not each.is_inference()]
        self._operators = OperatorRecorder(self.trace)
        for tensor in guard.tensors:
            self._operators.add_storage(tensor, Storage.FIXED)
        self._argument_views = [self._operators.add_per_call(tensor) for tensor in arguments.tensors]
        self._operators.read_only.update(view.buffer for view in self._argument_views)
        self._inputs = InputRecorder(self._operators, self.trace)
        self._gradients = GradientRecorder(self._operators, guard.tensors)
        self._stand_ins = [self._inputs.array_argument(array) for array in arguments.arrays]
        readers = self._argument_readers()
        self._returns = ReturnRecorder(self._operators, self._inputs, self._gradients, self.trace, code, readers)
        self._originals: dict[int, Any] = {}
        self._optimizers: list[torch.optim.Optimizer] = []
        self._build_result: ResultBuilder | None = None

    def run(self) -> Any:
        methods = MethodRecorder(self._operators, self._inputs, self._gradients, self._returns)
        first = int(self._arguments.is_method)
        instance, given = self._arguments.args[:first], self._arguments.args[first:]
        with self._standing_in(given, self._arguments.kwargs) as (args, kwargs):
            with ExitStack() as watching:
                watching.enter_context(_watching_arithmetic(self._guard, self._inputs))
                watching.enter_context(watching_rates(self._guard.reachable.groups, self._operators, self._inputs))
                watching.enter_context(recording_optimizers(self._operators, self._inputs, self._optimizers))
                watching.enter_context(torch.autograd.set_multithreading_enabled(False))  # keep backward traceable
                with self._operators, methods, self.trace.watching():
                    result = self._function(*instance, *args, **kwargs)
            self._operators.is_paused = True
            with self._operators.noting_refusals():
                self._build_result = self._returns.describe(result)
            return substitute(result, self._original_of)

    def finish(self) -> RecordedCall:
        if self._operators.refusal is not None:
            raise self._operators.refusal
        if (changed := self._guard.what_changed()) is not None:
            raise CaptureRefused(f"it changes `{changed.path}`", MOVE_IT_OUT, changed.place)
        if any(tensor.requires_grad for tensor in self._arguments.tensors):
            raise CaptureRefused("it makes an argument require gradients", "Call `.detach()` on it first.")
        self._inputs.refuse_element_reads()
        refuse_error_handlers(self.trace)
        assert self._build_result is not None
        results = self._returns.results
        gradients = self._gradients.finish(results)
        per_call = [*self._argument_views, *(view for _, view in (*gradients.used, *gradients.produced))]
        tape = Tape(remove_dead_steps(self._operators.steps, results), per_call, results)
        written = WrittenMemory(tape)
        if not written.avoids(self._arguments):
            raise CaptureRefused("an argument shares its memory with a tensor that it changes", "Pass a clone.")
        versioned = [tensor for tensor, version in self._versions if tensor._version != version]
        return RecordedCall(
            self._inputs.staged, tape, gradients, self._build_result, versioned, self._optimizers,
            self._gradients.backward_passes, written,
        )  # fmt: skip

    def _argument_readers(self) -> dict[Buffer, ArgumentReader]:
        """An array that is not contiguous has none, since the tape reads a copy of it in another layout."""
        readers = {view.buffer: _tensor_reader(index) for index, view in enumerate(self._argument_views)}
        for index, stand_in in enumerate(self._stand_ins):
            view = self._inputs.view_of_array(unwatched(stand_in))
            if view is not None and self._arguments.arrays[index].flags.c_contiguous:
                readers[view.buffer] = _array_reader(index)
        return readers

    @contextmanager
    def _standing_in(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[Any]:
        """Yield the arguments with watched floats and arrays in them, and put the caller's own back afterwards."""
        arrays = list(zip(self._arguments.arrays, self._stand_ins, strict=True))
        waiting = list(arrays)

        def stand_in(leaf: Any) -> Any:
            if type(leaf) in FLOATS:
                replacement: Any = self._inputs.number_argument(leaf)
            elif waiting and leaf is waiting[0][0]:
                replacement = waiting.pop(0)[1]
            else:
                return leaf
            self._originals[id(replacement)] = leaf
            return replacement

        watched = substitute((args, kwargs), stand_in)
        before = _identities(watched)
        try:
            yield watched
        finally:
            self._inputs.staged.conditions.is_recording = False
            is_ambiguous = waiting or self._inputs.number_count != len(self._arguments.numbers)
            if is_ambiguous or _identities(watched) != before:
                self._operators.refuse("it changes a container among its arguments, or gets one twice", MOVE_IT_OUT)
            substitute(watched, self._original_of)
            for array, copy in arrays:
                if unwatched(copy).tobytes() != array.tobytes():
                    array[...] = unwatched(copy)

    def _original_of(self, leaf: Any) -> Any:
        if id(leaf) in self._originals:
            return self._originals[id(leaf)]
        if id(leaf) in self._returns.views_of_arguments:  # it may lie in a stand-in, which each replay overwrites
            return self._returns.views_of_arguments[id(leaf)](self._arguments)
        if isinstance(leaf, MovingNumber):
            return leaf.value
        return np.array(unwatched(leaf)) if isinstance(leaf, WatchedArray) else leaf


def _tensor_reader(index: int) -> ArgumentReader:
    return lambda arguments: arguments.tensors[index]


def _array_reader(index: int) -> ArgumentReader:
    return lambda arguments: torch.from_numpy(arguments.arrays[index])


def _identities(value: Any) -> list[int]:
    return [id(leaf) for leaf in leaves_of(value)]


@contextmanager
def _watching_arithmetic(guard: StateGuard, inputs: InputRecorder) -> Iterator[None]:
    """Wrap the functions of `math` and NumPy that the code names, since they would read a moving number unnoticed."""

    def wrap(function: Callable[..., Any]) -> Callable[..., Any]:
        def watched_function(*args: Any, **kwargs: Any) -> Any:
            if not kwargs and any(isinstance(each, MovingNumber) for each in args):
                return apply(function, *args)
            args, kwargs = replace_nested((args, kwargs), MovingNumber, MovingNumber.pinned)
            if has_nested((args, kwargs), WatchedArray):
                inputs.on_numpy_work()
            return function(*args, **kwargs)

        return watched_function

    originals = [(namespace, name, namespace[name]) for namespace, name in guard.reachable.arithmetic]
    for namespace, name, function in originals:
        namespace[name] = wrap(function)
    try:
        yield
    finally:
        for namespace, name, function in originals:
            namespace[name] = function
