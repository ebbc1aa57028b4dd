"""Run a tape's operators through PyTorch, one at a time. Both back ends use this for what they do not compile."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from hotloop.capture.tape import Buffer, Operator, Storage, Tape, View, as_sequence, replace_nested

# A tensor's own method reaches these sooner than `torch.ops` does, and takes the same arguments.
_DRAWS = {"normal_", "uniform_", "exponential_", "random_"}


class TapeMemory:
    """The tensors behind a tape's buffers. `places` has a flat tensor for each buffer that the back end has placed."""

    def __init__(self, tape: Tape, places: dict[Buffer, torch.Tensor]) -> None:
        self.per_call: Sequence[torch.Tensor] = ()
        self.returned: dict[Buffer, torch.Tensor] = {}
        """The tensors that operators have returned in this run. Each lies in its storage as it did when recorded."""
        self._places = places
        self._per_call_views = {view.buffer: (index, view) for index, view in enumerate(tape.per_call)}
        self._returned_views: dict[Buffer, View] = {}

    def forget_call(self) -> None:
        self.per_call = ()
        self.returned.clear()

    def reader_of(self, views: Sequence[View]) -> Callable[[], list[torch.Tensor]]:
        """Return a function that gives the tensors for some views, once the operators that return them have run."""
        if all(map(self._stays_in_place, views)):
            return [self.tensor_of(view) for view in views].copy
        return lambda: [self.tensor_of(view) for view in views]

    def tensor_of(self, view: View) -> torch.Tensor:
        buffer = view.buffer
        if buffer in self.returned:
            tensor = self.returned[buffer]
            is_same = view == self._returned_views[buffer]
            return tensor if is_same else tensor.as_strided(view.shape, view.strides, view.offset)
        memory = self._places.get(buffer, buffer.memory)
        if memory is not None:
            return view.over(memory)
        index, whole = self._per_call_views[buffer]
        return self.per_call[index] if view == whole else view.over(self.per_call[index])

    def action_for(self, operator: Operator, dying: Sequence[Buffer]) -> Callable[[], object]:
        """Return a function that runs an operator, and then lets go of the returned tensors that are `dying`."""
        args, kwargs = replace_nested((operator.args, operator.kwargs), View, self._tensor_if_in_place)
        is_ready = all(map(self._stays_in_place, operator.reads))
        dying = [buffer for buffer in dying if buffer.storage is Storage.TEMPORARY and buffer not in self._places]
        if is_ready and operator.name in _DRAWS and not dying:
            return partial(getattr(args[0], operator.name), *args[1:], **kwargs)
        self._returned_views.update((view.buffer, view) for view in operator.returned)
        function = operator.target
        if "rnn" in operator.name:
            function = torch.set_grad_enabled(operator.grad_enabled)(function)

        def run() -> None:
            given: Any = (args, kwargs) if is_ready else replace_nested((args, kwargs), View, self.tensor_of)
            returned = function(*given[0], **given[1])
            for view, tensor in zip(operator.results, as_sequence(returned), strict=True):
                if view is not None:
                    self._keep(view, tensor)
            for buffer in dying:
                self.returned.pop(buffer, None)

        return run

    def _stays_in_place(self, view: View) -> bool:
        return view.buffer in self._places or view.buffer.memory is not None

    def _tensor_if_in_place(self, view: View) -> torch.Tensor | View:
        return self.tensor_of(view) if self._stays_in_place(view) else view

    def _keep(self, view: View, tensor: torch.Tensor) -> None:
        buffer = view.buffer
        if buffer.storage is not Storage.TEMPORARY or buffer in self._places:
            self.tensor_of(view).copy_(tensor)
        elif tensor.shape == view.shape and tensor.stride() == view.strides and tensor.storage_offset() == view.offset:
            self.returned[buffer] = tensor
        else:  # PyTorch has chosen another layout, say because one of its settings has changed
            memory = torch.empty(buffer.size, dtype=buffer.dtype, device=buffer.device)
            self.returned[buffer] = view.over(memory).copy_(tensor)


def place_in(block: torch.Tensor, start: int, buffer: Buffer) -> torch.Tensor:
    """Return the memory for a buffer that starts so many bytes into a block of bytes."""
    return block[start : start + buffer.nbytes].view(buffer.dtype)
