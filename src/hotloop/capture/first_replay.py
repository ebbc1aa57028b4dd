"""Hold a new replay against the plain function, from the same weights and the same random state.

This catches a back end that is wrong on this machine. Later calls are the guard's job.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from hotloop.capture.arguments import CallArguments, leaves_of
from hotloop.capture.deferred import real_gradient_of
from hotloop.capture.record.call import RecordedCall
from hotloop.capture.replay import Replay

_RELATIVE, _ABSOLUTE = 2e-3, 1e-5  # for results, and for a gradient's norm against the largest gradient's
_OF_CHANGE, _OF_STATE = 0.05, 1e-5  # for a weight or a moment: shares of how far it moved, and of its size


class Snapshot:
    """Everything that a replay may change, as it is now."""

    def __init__(self, recording: RecordedCall) -> None:
        self._memory = [buffer.memory for buffer in recording.tape.written_state if buffer.memory is not None]
        self.state = [memory.clone() for memory in self._memory]
        effects = recording.gradients
        self._gradients = [(each, real_gradient_of(each)) for each in (*effects.absent, *effects.present)]
        self.gradients = [None if gradient is None else gradient.detach().clone() for _, gradient in self._gradients]
        self._generators = _generators_of(recording)
        self.random_state = [generator.get_state() for generator in self._generators]

    def restore(self) -> None:
        for memory, saved in zip(self._memory, self.state, strict=True):
            memory.copy_(saved)
        for (parameter, gradient), values in zip(self._gradients, self.gradients, strict=True):
            parameter.grad = gradient
            if gradient is not None and values is not None:
                gradient.data.copy_(values)
        for generator, state in zip(self._generators, self.random_state, strict=True):
            generator.set_state(state)


def run_both(function: Callable[..., Any], replay: Replay, arguments: CallArguments) -> tuple[Any, str | None]:
    """Return the call's result and how the two differed. If they did, the plain call's effects are kept."""
    before = Snapshot(replay.recording)
    expected = arguments.call(function)
    plain = Snapshot(replay.recording)
    before.restore()
    difference: str | None = "was interrupted"
    try:
        result = replay.run(arguments)
        difference = _difference(before, plain, Snapshot(replay.recording))
        if difference is None and not _same_results(result, expected):
            difference = "returned other values than the plain function"
    except Exception as error:
        difference = f"raised {error!r}"
    finally:
        if difference is not None:
            plain.restore()
    return result if difference is None else expected, difference


def _generators_of(recording: RecordedCall) -> list[torch.Generator]:
    generators = [torch.default_generator]
    if recording.tape.device.type == "cuda":
        generators.append(torch.cuda.default_generators[recording.tape.device.index])
    return generators + recording.tape.generators


def _difference(before: Snapshot, plain: Snapshot, replayed: Snapshot) -> str | None:
    if not all(map(torch.equal, plain.random_state, replayed.random_state)):
        return "drew other random numbers than the plain function"
    if [each is None for each in plain.gradients] != [each is None for each in replayed.gradients]:
        return "left other weights with gradients than the plain function"
    gradients = [pair for pair in zip(plain.gradients, replayed.gradients, strict=True) if pair[0] is not None]
    largest = max((_norm(expected) for expected, _ in gradients), default=0)
    sizes_of_noise = set()
    for expected, actual in gradients:
        error = _distance(expected, actual) - _RELATIVE * _norm(expected)
        if error > _ABSOLUTE * largest:
            return "gave other gradients than the plain function"
        if error > 0:  # this gradient is zero but for rounding, which Adam turns into steps of any direction
            sizes_of_noise.add(expected.numel())  # type: ignore[union-attr]
    for old, expected, actual in zip(before.state, plain.state, replayed.state, strict=True):
        allowed = _OF_CHANGE * _distance(old, expected) + _OF_STATE * _norm(expected)
        if _distance(expected, actual) > allowed and expected.numel() not in sizes_of_noise:
            return "changed the weights in another way than the plain function"
    return None


def _same_results(actual: Any, expected: Any) -> bool:
    actual_leaves, expected_leaves = list(leaves_of(actual)), list(leaves_of(expected))
    return len(actual_leaves) == len(expected_leaves) and all(map(_same_leaf, actual_leaves, expected_leaves))


def _same_leaf(actual: Any, expected: Any) -> bool:
    if not isinstance(expected, torch.Tensor | np.ndarray | float):
        return bool(actual == expected)
    actual, expected = torch.as_tensor(actual).detach(), torch.as_tensor(expected).detach()
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return False
    if not expected.is_floating_point():
        return torch.equal(actual, expected)
    return _distance(actual, expected) <= _RELATIVE * _norm(expected) + _ABSOLUTE * math.sqrt(expected.numel())


def _norm(tensor: Any) -> float:
    """Return the norm of the finite elements."""
    return float(tensor.double().nan_to_num(0, 0, 0).norm())


def _distance(one: Any, other: Any) -> float:
    """Return the norm of the difference, which is infinite unless NaN and infinities lie in the same places."""
    return _norm(one.double() - other.double()) if torch.equal(one.isfinite(), other.isfinite()) else math.inf
