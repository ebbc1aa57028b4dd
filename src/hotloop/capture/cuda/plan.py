"""Split a tape into three parts: the CPU's work before the graph, the graph, and the CPU's work after it.

A CUDA graph would freeze any value that it takes from the CPU, such as Adam's step count or a learning rate. So each
one is copied into a staging block, which is uploaded before every launch, and the graph reads that copy.
"""

from dataclasses import replace

import torch

from hotloop.capture.cuda.gpu import Gpu
from hotloop.capture.refusal import CaptureRefused
from hotloop.capture.tape import CPU, Assertion, Buffer, Operator, Tape, View, has_mask, replace_nested

aten = torch.ops.aten
_TRANSFERS = ("_to_copy", "copy_")
_NORMAL_DRAWS = (aten.normal.Tensor_Tensor, aten.normal.float_Tensor)
# These read a tensor's value in their own native code. That would fail a capture, and may leave CUDA unusable.
_WAIT_FOR_THE_GPU = (
    aten._linalg_check_errors.default, aten.normal.Tensor_Tensor_out, aten.normal.float_Tensor_out,
    aten.masked_fill.Tensor, aten.masked_fill_.Tensor, aten.index_fill.int_Tensor, aten.index_fill_.int_Tensor,
)  # fmt: skip


class CudaPlan:
    """The steps of the three parts, and the buffers that pass between them."""

    def __init__(self, tape: Tape, gpu: Gpu) -> None:
        self.before: list[Operator | Assertion] = []
        self.graph: list[Operator] = []
        self.after: list[Operator | Assertion] = []
        self.uploads: list[tuple[Buffer, Buffer]] = []
        """Each staged buffer on the CPU, with its copy on the GPU."""
        self.all_held: View | None = None
        """A flag on the GPU that says whether all of the graph's assertions have held, if it has any."""
        self.inputs: dict[int, Buffer] = {}
        """By a per-call tensor's position, the buffer that it is copied into, since a graph's addresses are fixed."""
        self.outputs: dict[int, Buffer] = {}
        """Likewise, the buffer that it is copied out of."""
        self._gpu = gpu
        self._own: set[Buffer] = set()  # the buffers on the GPU that this plan has added
        self._late: set[Buffer] = set()  # the buffers on the CPU that are used after the graph
        self._draws_late = False

        stand_ins = self._stand_in_for_per_call(tape)
        for step in tape.steps:
            self._place(step.with_views(lambda view: view._replace(buffer=stand_ins.get(view.buffer, view.buffer))))

    def is_on_gpu(self, buffer: Buffer) -> bool:
        return buffer in self._own or self._gpu.holds(buffer)

    def _stand_in_for_per_call(self, tape: Tape) -> dict[Buffer, Buffer]:
        returned = {view.buffer for step in tape.operators for view in step.returned}
        written = {view.buffer for step in tape.steps for view in step.writes}
        read = {view.buffer for step in tape.steps for view in step.reads}
        stand_ins = {}
        for position, view in enumerate(tape.per_call):
            buffer = view.buffer
            if self._gpu.holds(buffer) and (buffer in read or buffer in written):
                stand_ins[buffer] = self._new_view((buffer.size,), buffer.dtype).buffer
                if buffer not in returned:
                    self.inputs[position] = stand_ins[buffer]
                if buffer in written:
                    self.outputs[position] = stand_ins[buffer]
        return stand_ins

    def _new_view(self, shape: tuple[int, ...], dtype: torch.dtype) -> View:
        view = View.of_new_buffer(shape, dtype, self._gpu.device)
        self._own.add(view.buffer)
        return view

    def _place(self, step: Operator | Assertion) -> None:
        buffers = [view.buffer for view in (*step.reads, *step.writes)]
        if any(buffer.device != CPU and not self.is_on_gpu(buffer) for buffer in buffers):
            raise CaptureRefused("it uses more than one GPU", "Capture each device's work by itself.")
        if not any(map(self.is_on_gpu, buffers)):
            self._place_on_cpu(step)
        elif isinstance(step, Assertion):
            self._note_assertion(step.holds)
        elif step.target in _NORMAL_DRAWS:
            self._place_normal_draw(step)
        elif _waits_for_the_gpu(step):
            way_out = "Move it out of the function, or use `torch.where` if it fills part of a tensor."
            raise CaptureRefused(f"its operator `{step.name}` waits for the GPU, which a CUDA graph cannot", way_out)
        elif all(self.is_on_gpu(view.buffer) for view in step.writes):
            args, kwargs = replace_nested((step.args, step.kwargs), View, self._uploaded)
            if step.name == "multinomial":
                args = self._harmless_after_failure(args[0]), *args[1:]
            self.graph.append(replace(step, args=args, kwargs=kwargs))
        elif step.name in _TRANSFERS:
            self._place_late(replace(step, args=replace_nested(step.args, View, self._kept_for_download)))
        else:
            raise CaptureRefused(f"its operator `{step.name}` on the GPU writes to the CPU's memory")

    def _place_normal_draw(self, draw: Operator) -> None:
        """PyTorch's own waits for the GPU to check the deviation. It then draws in this way, so the numbers match."""
        (mean, deviation), [drawn] = draw.args, draw.writes
        is_valid, all_valid = self._new_view(deviation.shape, torch.bool), self._new_view((), torch.bool)
        self._place(Operator(aten.ge.Scalar, (deviation, 0), results=(is_valid,)))
        self._place(Operator(aten.all.default, (is_valid,), results=(all_valid,)))
        self._note_assertion(all_valid)
        options = {"generator": draw.kwargs.get("generator"), "dtype": drawn.dtype, "device": self._gpu.device}
        self._place(Operator(aten.randn.generator, (drawn.shape,), options, (drawn,)))
        self._place(Operator.in_place(aten.mul_.Tensor, drawn, deviation))
        self._place(Operator.in_place(aten.add_.Tensor, drawn, mean))

    def _place_on_cpu(self, step: Operator | Assertion) -> None:
        is_draw = isinstance(step, Operator) and step.is_random
        if any(view.buffer in self._late for view in (*step.reads, *step.writes)) or (is_draw and self._draws_late):
            self._draws_late |= is_draw
            self._place_late(step)
        else:
            self.before.append(step)

    def _place_late(self, step: Operator | Assertion) -> None:
        self._late.update(view.buffer for view in (*step.reads, *step.writes))
        self.after.append(step)

    def _uploaded(self, view: View) -> View:
        if self.is_on_gpu(view.buffer):
            return view
        if view.buffer in self._late:
            way_out = "Keep the value on the GPU, or split the function there."
            raise CaptureRefused("it copies a tensor to the CPU and back again", way_out)
        staged, uploaded = View.of_new_buffer(view.shape, view.dtype, CPU), self._new_view(view.shape, view.dtype)
        self.before.append(Operator.in_place(aten.copy_.default, staged, view))
        self.uploads.append((staged.buffer, uploaded.buffer))
        return uploaded

    def _kept_for_download(self, view: View) -> View:
        """The download waits until the graph has ended, so it needs a copy of what the tensor holds now."""
        if not self.is_on_gpu(view.buffer):
            return view
        kept = self._new_view(view.shape, view.dtype)
        self.graph.append(Operator(aten.clone.default, (view,), {"memory_format": torch.contiguous_format}, (kept,)))
        return kept

    def _note_assertion(self, holds: View) -> None:
        holds = holds._replace(shape=(), strides=())
        earlier, self.all_held = self.all_held or holds, self._new_view((), torch.bool)
        self.graph.append(Operator(aten.logical_and.default, (earlier, holds), results=(self.all_held,)))

    def _harmless_after_failure(self, weights: View) -> View:
        """A graph runs on after an assertion has failed. Sampling from NaN would then bring down the whole device."""
        if self.all_held is None:
            return weights
        harmless = self._new_view(weights.shape, weights.dtype)
        self.graph.append(Operator(aten.where.ScalarOther, (self.all_held, weights, 1.0), results=(harmless,)))
        return harmless


def _waits_for_the_gpu(step: Operator) -> bool:
    if step.name in ("index_put", "index_put_"):  # it must know how many elements a mask picks
        return has_mask(step.args[1])
    return step.target in _WAIT_FOR_THE_GPU
