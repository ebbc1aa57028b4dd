"""Run a plan: the CPU's first steps, one upload, one launch of the graph, and the CPU's last steps."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from hotloop.capture.cuda.gpu import Gpu
from hotloop.capture.cuda.plan import CudaPlan
from hotloop.capture.interpreter import TapeMemory, place_in
from hotloop.capture.passes import last_uses
from hotloop.capture.tape import Assertion, Buffer, Operator, RunPlainInstead, Storage, Tape, View

_ALIGNMENT = 256  # bytes, as in CUDA's own allocations


class CudaReplayer:
    """Runs a tape that uses a GPU. The graph is captured in the first run, whose inputs are real ones.

    The CPU waits for the GPU only where the function did: to download a tensor, or to learn whether a distribution's
    checks held. A graph cannot stop half way, so a tape with such checks first saves the weights, and puts them back if
    one fails.
    """

    def __init__(self, tape: Tape, gpu: Gpu) -> None:
        self._tape, self._gpu = tape, gpu
        self._plan = plan = CudaPlan(tape, gpu)
        self.left_to_pytorch: list[str] = []
        self._places = {buffer: _allocate(buffer) for buffer in (*plan.inputs.values(), *_never_returned(tape))}
        self._staging, self._uploaded = self._place_uploads()
        self._launch: Callable[[], None] | None = None

        self._has_checks = plan.all_held is not None or any(isinstance(step, Assertion) for step in tape.steps)
        self._generators = [torch.default_generator, gpu.default_generator, *tape.generators]
        self._state_on_gpu = _SavedMemory([each for each in tape.written_state if gpu.holds(each)])
        self._state_on_cpu = _SavedMemory([each for each in tape.written_state if not gpu.holds(each)])
        self._memory = TapeMemory(tape, self._places)
        self._before = [self._action_for(step) for step in plan.before]
        self._after: list[Callable[[], object]] = []

    def run(self, per_call: list[torch.Tensor]) -> list[torch.Tensor]:
        if self._has_checks:
            self._state_on_cpu.save()
            random_state = [generator.get_state() for generator in self._generators]
        self._memory.per_call = per_call
        has_launched = False
        try:
            self._send_inputs(per_call)
            (self._launch or self._capture())()
            has_launched = True
            if self._plan.all_held is not None and not self._memory.tensor_of(self._plan.all_held):
                raise RunPlainInstead
            for action in self._after:
                action()
            _copy_all(*self._paired(self._plan.outputs, per_call))
            return [self._memory.tensor_of(view) for view in self._tape.results]
        except RunPlainInstead:
            self._state_on_cpu.restore()
            if has_launched:
                self._state_on_gpu.restore()
            self._set_random_state(random_state)
            raise
        finally:
            self._memory.forget_call()

    def _place_uploads(self) -> tuple[torch.Tensor, torch.Tensor]:
        starts = [0]
        for staged, _ in self._plan.uploads:
            starts.append(starts[-1] + staged.padded_bytes(_ALIGNMENT))
        blocks = [torch.zeros(starts[-1], dtype=torch.uint8, device=each) for each in ("cpu", self._gpu.device)]
        for start, buffers in zip(starts, self._plan.uploads, strict=False):
            for block, buffer in zip(blocks, buffers, strict=True):
                self._places[buffer] = place_in(block, start, buffer)
        return blocks[0], blocks[1]

    def _send_inputs(self, per_call: list[torch.Tensor]) -> None:
        for action in self._before:
            action()
        if self._plan.uploads:
            self._gpu.upload(self._uploaded, self._staging)
        given, places = self._paired(self._plan.inputs, per_call)
        _copy_all(places, given)

    def _paired(self, buffers: dict[int, Buffer], per_call: list[torch.Tensor]) -> tuple[list[Any], list[Any]]:
        """Return the memory of some per-call tensors and of the buffers that stand in for them, with one dimension."""
        given = [per_call[position].as_strided((buffer.size,), (1,)) for position, buffer in buffers.items()]
        return given, [self._places[buffer] for buffer in buffers.values()]

    def _capture(self) -> Callable[[], None]:
        plan = self._plan
        read_later = [*self._tape.results, *(view for step in plan.after for view in step.reads)]
        read_later += [View.of_whole(buffer) for buffer in plan.outputs.values()]
        if plan.all_held is not None:
            read_later.append(plan.all_held)
        kept = [View.of_whole(view.buffer) for view in read_later if plan.is_on_gpu(view.buffer)]
        memory, dying = TapeMemory(self._tape, self._places), last_uses(plan.graph, kept)
        actions = [memory.action_for(step, dying.get(step, ())) for step in plan.graph]

        def work() -> None:
            memory.forget_call()
            if self._has_checks:
                self._state_on_gpu.save()
            for action in actions:
                action()

        self._warm_up(work)
        self._launch = self._gpu.capture(work, self._tape.generators)
        self._places.update({view.buffer: memory.tensor_of(view) for view in kept})  # each launch fills these anew
        self._after = [self._action_for(step) for step in plan.after]
        return self._launch

    def _warm_up(self, work: Callable[[], None]) -> None:
        """Run the work once and undo it."""
        written = self._state_on_gpu.memory + [self._places[each] for each in self._plan.inputs.values()]
        saved = [memory.clone() for memory in written]
        random_state = [generator.get_state() for generator in self._generators]
        self._gpu.warm_up(work)
        _copy_all(written, saved)
        self._set_random_state(random_state)

    def _set_random_state(self, states: list[torch.Tensor]) -> None:
        for generator, state in zip(self._generators, states, strict=True):
            generator.set_state(state)

    def _action_for(self, step: Operator | Assertion) -> Callable[[], object]:
        if isinstance(step, Operator):
            return self._memory.action_for(step, ())

        def check() -> None:
            if not self._memory.tensor_of(step.holds):
                raise RunPlainInstead

        return check


class _SavedMemory:
    """Some fixed buffers, with room for one copy of them. That room is allocated when it is first used."""

    def __init__(self, buffers: list[Buffer]) -> None:
        self.memory = [buffer.memory for buffer in buffers if buffer.memory is not None]
        self._copies: list[torch.Tensor] = []

    def save(self) -> None:
        self._copies = self._copies or [torch.empty_like(memory) for memory in self.memory]
        _copy_all(self._copies, self.memory)

    def restore(self) -> None:
        _copy_all(self.memory, self._copies)


def _never_returned(tape: Tape) -> set[Buffer]:
    """Return the temporaries that are only written in place, as is one that `torch.FloatTensor(array)` makes."""
    mutated = {view.buffer for step in tape.operators for view in step.mutated}
    returned = {view.buffer for step in tape.operators for view in step.returned}
    return {buffer for buffer in mutated - returned if buffer.storage is Storage.TEMPORARY}


def _allocate(buffer: Buffer) -> torch.Tensor:
    return torch.zeros(buffer.size, dtype=buffer.dtype, device=buffer.device)


def _copy_all(targets: Sequence[torch.Tensor], sources: Sequence[torch.Tensor]) -> None:
    if targets:
        torch._foreach_copy_(list(targets), list(sources))
