"""The tensors that a replay leaves in `.grad`. They are used again, unless something has kept or changed one."""

from itertools import compress
from operator import ne
from sys import getrefcount

import torch

from hotloop.capture.deferred import DeferredGradient, PendingWork
from hotloop.capture.guard.facts import layout_check
from hotloop.capture.tape import Tape, View

_MARKS_OF_A_TENSOR = 5  # how many numbers `_marks` gives for each one
_data_pointer = torch.Tensor.data_ptr
_tensor_use_count = torch.Tensor._use_count  # type: ignore[attr-defined]
_storage_use_count = torch._C._storage_Use_Count


class GradientPool:
    """One tensor for each parameter that gets a new gradient. `put_off` holds the steps that are deferred, if any."""

    def __init__(self, produced: list[tuple[torch.Tensor, View]], put_off: Tape | None) -> None:
        self._produced, self._put_off = produced, put_off
        self._parameters = [parameter for parameter, _ in produced]
        self._work: PendingWork | None = None
        self._marks_when_free: list[int] = []
        self._allocate()

    def take(self) -> list[torch.Tensor]:
        """Take the parameters' gradients away, and return tensors for the tape to write the new ones in."""
        for parameter in self._parameters:
            parameter.grad = None
        marks = self._marks()
        if not self._layout_fits(*self._tensors) or (marks != self._marks_when_free and not self._replace_kept(marks)):
            if self._work is not None:  # whoever kept a stand-in must get the values of its own call
                self._work.finish()
            self._allocate()
        return self._tensors

    def hand_over(self, results: list[torch.Tensor]) -> None:
        """Make the written tensors the parameters' gradients. The tape's last results are what deferred work needs."""
        if self._work is not None and self._put_off is not None:
            self._work.inputs = results[len(results) - len(self._put_off.results) :]
        for parameter, gradient in zip(self._parameters, self._gradients, strict=True):
            parameter.grad = gradient

    def _replace_kept(self, marks: list[int]) -> bool:
        """Replace just the tensors that something holds, as the tape itself may. Return False if a stand-in is held."""
        count = len(self._tensors)
        changed = list(compress(range(len(marks)), map(ne, marks, self._marks_when_free)))
        kept = {place % count for place in changed}
        if changed[-1] >= _MARKS_OF_A_TENSOR * count or DeferredGradient in {type(self._gradients[at]) for at in kept}:
            return False
        for at in kept:
            self._tensors[at] = self._gradients[at] = _empty_like(self._produced[at][1])
            self._storages[at] = self._tensors[at].untyped_storage()
            self._storage_handles[at] = self._storages[at]._cdata
        self._marks_when_free = self._marks()
        return True

    def _allocate(self) -> None:
        self._tensors = [_empty_like(view) for _, view in self._produced]
        self._gradients = self._with_stand_ins()
        self._storages = [tensor.untyped_storage() for tensor in self._tensors]
        self._storage_handles = [storage._cdata for storage in self._storages]
        self._stand_ins = [each for each in self._gradients if type(each) is DeferredGradient]
        self._layout_fits = layout_check(self._tensors)
        self._marks_when_free = self._marks()

    def _with_stand_ins(self) -> list[torch.Tensor]:
        if self._put_off is None:
            return self._tensors
        tensors = {view.buffer: tensor for (_, view), tensor in zip(self._produced, self._tensors, strict=True)}
        waiting = {view.buffer: tensors[view.buffer] for view in self._put_off.per_call}
        self._work = PendingWork(self._put_off, list(waiting.values()), self._parameters)
        return [DeferredGradient(each, self._work) if buffer in waiting else each for buffer, each in tensors.items()]

    def _marks(self) -> list[int]:
        """Count the references to each tensor and to its memory, from Python and from C++, and say where it lies."""
        marks = [
            *map(getrefcount, self._tensors),
            *map(getrefcount, self._storages),
            *map(_tensor_use_count, self._tensors),
            *map(_storage_use_count, self._storage_handles),
            *map(_data_pointer, self._tensors),
        ]
        if self._stand_ins:
            with torch._C.DisableTorchFunctionSubclass():
                marks += [*map(getrefcount, self._stand_ins), *map(_tensor_use_count, self._stand_ins)]
        return marks


def _empty_like(view: View) -> torch.Tensor:
    return torch.empty_strided(view.shape, view.strides, dtype=view.dtype, device=view.buffer.device)
