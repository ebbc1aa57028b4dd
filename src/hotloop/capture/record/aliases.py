"""A tape takes its buffers to be separate. Make sure that nothing which it reads lies in memory that it writes."""

from bisect import bisect
from itertools import pairwise

import numpy as np

from hotloop.capture.arguments import CallArguments
from hotloop.capture.refusal import CaptureRefused
from hotloop.capture.tape import Buffer, Tape, views_of


class WrittenMemory:
    """The addresses of the fixed buffers that a tape writes."""

    def __init__(self, tape: Tape) -> None:
        written = set(tape.written_state)
        used = {view.buffer for view in views_of(tape.steps)}
        in_order = sorted((each for each in used if each.memory is not None and each.size), key=_extent)
        for first, second in pairwise(in_order):
            if _extent(second)[0] < _extent(first)[1] and (first in written or second in written):
                raise CaptureRefused("it changes a tensor that shares its memory with another", "Clone one of them.")
        self._bounds = [address for buffer in in_order if buffer in written for address in _extent(buffer)]

    def avoids(self, arguments: CallArguments) -> bool:
        """Whether every argument starts outside that memory: after an even number of its starts and ends."""
        if not self._bounds:
            return True
        for tensor in arguments.tensors:
            if bisect(self._bounds, tensor.data_ptr()) % 2:
                return False
        borrowed = (array for array in arguments.arrays if array.base is not None)
        return not any(bisect(self._bounds, _address_of(array)) % 2 for array in borrowed)


def _extent(buffer: Buffer) -> tuple[int, int]:
    assert buffer.memory is not None
    return buffer.memory.data_ptr(), buffer.memory.data_ptr() + buffer.nbytes


def _address_of(array: np.ndarray) -> int:
    return int(array.__array_interface__["data"][0])
