"""Build a tape's machine code, and run it with PyTorch's operators in between."""

import ctypes
from collections.abc import Callable
from dataclasses import replace
from itertools import groupby
from typing import Any

import torch

from hotloop.capture.cpu.codegen.program import Location, Program, scratch_for
from hotloop.capture.cpu.draws import drawn_in_place
from hotloop.capture.cpu.fusion import fuse
from hotloop.capture.cpu.layout import lower_with_channels_last
from hotloop.capture.cpu.memory import ALIGNMENT, plan_memory
from hotloop.capture.cpu.statements import FusedStep
from hotloop.capture.interpreter import TapeMemory, place_in
from hotloop.capture.passes import last_uses, remove_dead_steps
from hotloop.capture.tape import Buffer, Operator, Storage, Tape, views_of
from hotloop.kernels.machine_code import MachineCode, Processor, this_processor

_ENTRY_POINT = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)
_data_pointer = torch.Tensor.data_ptr


class CpuPlan:
    """A tape's steps after lowering and fusion, where their memory lies, and the program for the native ones.

    The machine code finds memory through a table of addresses. The per-call tensors come first in it, then the block
    that holds the temporaries, then the fixed buffers and the tensors that PyTorch's operators return.
    """

    def __init__(self, tape: Tape, processor: Processor) -> None:
        tape = replace(tape, steps=list(map(drawn_in_place, tape.steps)))
        self.steps = fuse(remove_dead_steps(lower_with_channels_last(tape), tape.results), tape.results)
        views = [*views_of(self.steps), *tape.results]
        returned = {view.buffer for step in self.operators for view in step.returned}
        temporaries = {view.buffer for view in views if view.buffer.storage is Storage.TEMPORARY}
        self.offsets, end = plan_memory(self.steps, temporaries - returned, tape.results)
        scratch = scratch_for(self.steps, processor)
        self.offsets[scratch], self.block_bytes = end, end + scratch.nbytes

        self.slots = {view.buffer: slot for slot, view in enumerate(tape.per_call)}
        self.block_slot = len(tape.per_call)
        for view in views:
            if view.buffer not in self.offsets:
                self.slots.setdefault(view.buffer, len(self.slots) + 1)

        self.program = Program(processor, scratch, self._locate)
        self.schedule: list[Operator | str] = []
        """PyTorch's operators and the names of the program's entry points, in the order in which they run."""
        for is_operator, group in groupby(self.steps, key=_is_operator):
            steps: list[Any] = list(group)
            self.schedule += steps if is_operator else [self.program.add_entry_point(steps)]

    @property
    def operators(self) -> list[Operator]:
        return [step for step in self.steps if isinstance(step, Operator)]

    def _locate(self, buffer: Buffer) -> Location:
        return (self.block_slot, self.offsets[buffer]) if buffer in self.offsets else (self.slots[buffer], 0)


class CpuReplayer:
    """Runs a tape on the CPU."""

    def __init__(self, tape: Tape, processor: Processor | None = None) -> None:
        processor = processor or this_processor()
        plan = CpuPlan(tape, processor)
        self.left_to_pytorch = [step.name for step in plan.operators]
        self._code = MachineCode(plan.program.text(), processor)
        self._assertions = plan.program.assertions
        self._per_call_count = plan.block_slot

        self._block = torch.zeros(plan.block_bytes + ALIGNMENT, dtype=torch.uint8, device="cpu")
        places = {buffer: place_in(self._block, start, buffer) for buffer, start in plan.offsets.items()}
        self._memory = TapeMemory(tape, places)
        self._fixed = [buffer.memory for buffer in plan.slots if buffer.memory is not None]
        self._table = (ctypes.c_void_p * (len(plan.slots) + 1))()
        self._table[plan.block_slot] = self._block.data_ptr()
        for buffer, slot in plan.slots.items():
            if buffer.memory is not None:
                self._table[slot] = buffer.memory.data_ptr()

        dying = last_uses(plan.steps, tape.results)
        self._actions: list[Callable[[], object]] = []
        for item in plan.schedule:
            if isinstance(item, str):
                self._actions.append(self._native_action(item))
            else:
                self._actions.append(self._pytorch_action(item, plan.slots, dying))
        self._results = self._memory.reader_of(tape.results)

    def run(self, per_call: list[torch.Tensor]) -> list[torch.Tensor]:
        if per_call:
            self._table[: self._per_call_count] = list(map(_data_pointer, per_call))
        self._memory.per_call = per_call
        try:
            for action in self._actions:
                action()
            return self._results()
        finally:
            self._memory.forget_call()

    def _native_action(self, name: str) -> Callable[[], None]:
        entry_point, table = _ENTRY_POINT(self._code.address_of(name)), ctypes.addressof(self._table)
        assertions = self._assertions

        def run_native() -> None:
            if failed := entry_point(table):
                raise assertions[failed - 1].error(assertions[failed - 1].message)

        return run_native

    def _pytorch_action(
        self, operator: Operator, slots: dict[Buffer, int], dying: dict[Any, list[Buffer]]
    ) -> Callable[[], object]:
        run_operator = self._memory.action_for(operator, dying.get(operator, []))
        returned = [view.buffer for view in operator.returned if view.buffer.storage is Storage.TEMPORARY]
        if not returned:
            return run_operator
        table, tensors = self._table, self._memory.returned

        def run_and_note_addresses() -> None:
            run_operator()
            for buffer in returned:
                if buffer in tensors:
                    table[slots[buffer]] = tensors[buffer].untyped_storage().data_ptr()

        return run_and_note_addresses


def _is_operator(step: FusedStep) -> bool:
    return isinstance(step, Operator)
