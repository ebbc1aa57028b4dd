"""Bring the values that are not tensors on to the tape: float arguments, array arguments and literals."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from hotloop.capture.guard.trace import LineTrace
from hotloop.capture.record.arrays import WatchedArray, unwatched, watched
from hotloop.capture.record.numbers import Formula, MovingNumber, NumberConditions
from hotloop.capture.record.operators import OperatorRecorder
from hotloop.capture.refusal import CaptureRefused, SourceLine
from hotloop.capture.tape import Buffer, Operator, Storage, View, has_nested

aten = torch.ops.aten
Array = np.ndarray[Any, Any]
NUMPY_WORK = "it computes with NumPy on an argument or on a tensor's values"
USE_TENSORS = "Do that outside the function, or convert to a tensor first and use PyTorch."


@dataclass
class StagedInputs:
    """Fixed memory that the tape reads, which each call fills from its arguments."""

    arrays: list[Array] = field(default_factory=list)
    numbers: list[tuple[Array, Formula]] = field(default_factory=list)
    conditions: NumberConditions = field(default_factory=NumberConditions)


class InputRecorder:
    """Hands out the stand-ins for a call's floats and arrays, and records how they become tensors."""

    def __init__(self, operators: OperatorRecorder, trace: LineTrace) -> None:
        self.staged = StagedInputs()
        self.number_count = 0
        self.current_arguments: Any = None
        """Those of the torch function that is running, which have been searched for moving values already."""
        self._operators, self._trace = operators, trace
        self._element_reads: dict[tuple[Any, int] | None, SourceLine | None] = {}  # by the instruction that made them
        self._numbers: list[MovingNumber] = []
        self._regions: list[tuple[int, Buffer]] = []  # the buffers that NumPy can see, by their addresses
        self._converting: WatchedArray | None = None
        operators.on_new_tensor = self._on_new_tensor

    def number_argument(self, value: float) -> MovingNumber:
        index = self.number_count
        self.number_count += 1
        return self.moving_number(value, lambda numbers: numbers[index])

    def moving_number(self, value: float, formula: Formula) -> MovingNumber:
        self._numbers.append(MovingNumber(value, formula, self.staged.conditions))
        return self._numbers[-1]

    def array_argument(self, array: Array) -> WatchedArray:
        staging = np.array(array, order="C")
        self.staged.arrays.append(staging)
        view = self._operators.add_storage(torch.from_numpy(staging), Storage.FIXED)
        self._operators.read_only.add(view.buffer)
        return self.array_of(staging, view)

    def array_of(self, array: Array, view: View) -> WatchedArray:
        """Watch an array that shares its memory with a tensor on the tape."""
        self._regions.append((array.ctypes.data - view.offset * array.itemsize, view.buffer))
        return watched(array, self)

    def number_tensor(self, value: float, formula: Formula) -> torch.Tensor:
        """Return a float64 tensor with no dimensions, which will hold the formula's value on each replay."""
        staging = np.array(value, np.float64)
        with self._operators.paused():
            tensor = torch.from_numpy(staging)
            self._operators.add_storage(tensor, Storage.FIXED)
        self.staged.numbers.append((staging, formula))
        return tensor

    def view_of_array(self, array: Array) -> View | None:
        strides = tuple(stride // array.itemsize for stride in array.strides)
        found = self._find(array.ctypes.data)
        if found is None or any(stride < 0 for stride in strides):
            return None
        return View(*found, array.shape, strides)

    def on_numpy_work(self) -> None:
        if not self._operators.is_paused:
            self._operators.refuse(NUMPY_WORK, USE_TENSORS)

    def on_element_read(self) -> None:
        if not self._operators.is_paused:
            self._element_reads[self._trace.current_instruction()] = self._trace.current_place()

    def on_indexing(self) -> None:
        """In `tensor[array]`, PyTorch first looks at the array's elements, but only to see their types."""
        self._element_reads.pop(self._trace.current_instruction(), None)

    def refuse_element_reads(self) -> None:
        for place in self._element_reads.values():
            raise CaptureRefused(NUMPY_WORK, USE_TENSORS, place)

    def on_conversion(self, array: WatchedArray) -> None:
        self._converting = array

    def _find(self, address: int) -> tuple[Buffer, int] | None:
        for start, buffer in self._regions:
            if start <= address < start + buffer.nbytes:
                return buffer, (address - start) // buffer.dtype.itemsize
        return None

    def _on_new_tensor(self, tensor: torch.Tensor) -> None:
        converting, self._converting = self._converting, None
        if (found := self._find(tensor.data_ptr())) is not None:
            self._operators.add_alias(tensor, *found)
            return
        if converting is not None:
            source = self.view_of_array(unwatched(converting))
            if source is None or source.shape != tuple(tensor.shape):
                raise CaptureRefused(NUMPY_WORK, USE_TENSORS)
        else:
            if _has_tensor_in_list(self.current_arguments):  # PyTorch reads their values without any operator
                raise CaptureRefused("it makes a tensor from a list of tensors", "Use `torch.stack`.")
            if self.current_arguments is None:  # `torch.FloatTensor([rate])` reads a float without a trace
                for number in self._numbers:
                    number.pinned()
            source = self._operators.add_storage(tensor.clone(), Storage.FIXED)
        target = self._operators.add_storage(tensor)
        self._operators.steps.append(Operator.in_place(aten.copy_.default, target, source))


def _has_tensor_in_list(arguments: Any) -> bool:
    """Whether a tensor lies in a list or a tuple among a call's arguments."""
    return any(isinstance(each, list | tuple) and has_nested(each, torch.Tensor) for each in arguments or ())
