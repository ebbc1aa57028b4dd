"""Do what a recorded call did: stage its inputs, run its tape, and leave its gradients and its return value behind."""

from typing import Any

import torch

from hotloop.capture.arguments import CallArguments
from hotloop.capture.cuda.gpu import Gpu
from hotloop.capture.cuda.replayer import CudaReplayer
from hotloop.capture.deferred import split_unused_gradients
from hotloop.capture.gradient_pool import GradientPool
from hotloop.capture.record.call import RecordedCall
from hotloop.capture.refusal import CaptureRefused
from hotloop.capture.tape import Replayer, Tape

_increment_version = torch._C._increment_version


class Replay:
    """A recording, and the back end that runs its tape."""

    def __init__(self, recording: RecordedCall) -> None:
        self.recording = recording
        self.device = recording.tape.device
        effects = recording.gradients
        tape, put_off = recording.tape, None
        if recording.optimizers:  # otherwise the gradients are what the function is for
            tape, put_off = split_unused_gradients(tape, {view.buffer for _, view in effects.produced})
        self._replayer = back_end_for(tape)
        self.left_to_pytorch = self._replayer.left_to_pytorch
        self._using = [parameter for parameter, _ in effects.used]
        self._has_gradients = bool(effects.used or effects.produced or effects.cleared)
        self._pool = GradientPool(effects.produced, put_off)

    def run(self, arguments: CallArguments) -> Any:
        recording, numbers = self.recording, arguments.numbers
        for staging, array in zip(recording.staged.arrays, arguments.arrays, strict=True):
            staging[...] = array
        for staging, formula in recording.staged.numbers:
            staging[()] = formula(numbers)
        if recording.versioned:
            _increment_version(recording.versioned)
        run_tape = self._run_with_gradients if self._has_gradients else self._replayer.run
        return recording.build_result(run_tape(arguments.tensors), arguments)

    def _run_with_gradients(self, tensors: list[torch.Tensor]) -> list[torch.Tensor]:
        used: list[Any] = [parameter.grad for parameter in self._using]
        produced = self._pool.take()
        try:
            results = self._replayer.run([*tensors, *used, *produced])
        except BaseException:
            for parameter, gradient in zip(self._using, used, strict=True):
                parameter.grad = gradient
            raise
        for parameter in self.recording.gradients.cleared:
            parameter.grad = None
        self._pool.hand_over(results)
        return results


def back_end_for(tape: Tape) -> Replayer:
    if tape.device.type == "cuda":
        return CudaReplayer(tape, Gpu(tape.device))
    try:
        from hotloop.capture.cpu.replayer import CpuReplayer
    except ModuleNotFoundError as error:
        if error.name != "llvmlite":
            raise
        raise CaptureRefused("llvmlite is not installed", "Install it with `pip install llvmlite`.") from None
    return CpuReplayer(tape)
