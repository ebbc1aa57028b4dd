"""Join the steps' functions into one module, with an entry point for each run of native steps."""

from collections.abc import Callable, Sequence

import torch

from hotloop.capture.cpu.codegen.builder import FunctionBuilder
from hotloop.capture.cpu.codegen.loops import LoopWriter
from hotloop.capture.cpu.codegen.matrices import ProductWriter, panel_width
from hotloop.capture.cpu.statements import Loop, MatrixProduct, NativeStep
from hotloop.capture.tape import CPU, Assertion, Buffer
from hotloop.kernels.machine_code import Processor

Location = tuple[int, int]
"""A slot in the table of addresses, and an offset in bytes from the address that it holds."""

_VECTOR_BITS = 512  # LLVM would otherwise split vectors that are wider than it prefers


class Program:
    """An LLVM module in the making. It holds no address, so the same text serves the next process too.

    An entry point takes the table of addresses. It returns 0, or the number of the assertion that failed, from 1 up.
    """

    def __init__(self, processor: Processor, scratch: Buffer, locate: Callable[[Buffer], Location]) -> None:
        self.assertions: list[Assertion] = []
        self._processor, self._scratch, self._locate = processor, scratch, locate
        self._kernels: dict[str, str] = {}
        self._declarations: set[str] = set()
        self._entry_points: list[str] = []
        self._lines: list[str] = []

    def add_entry_point(self, steps: Sequence[NativeStep]) -> str:
        """Add a function that runs these steps, and return its name."""
        self._lines = []
        for step in steps:
            if isinstance(step, Assertion):
                self._add_assertion(step)
            else:
                self._add_call(step)
        name, body = f"run{len(self._entry_points)}", "\n".join(self._lines)
        self._entry_points.append(f"define i32 @{name}(ptr %table) #1 {{\n{body}\nret i32 0\n}}\n")
        return name

    def text(self) -> str:
        kernels = [f"define internal void @{name}{text}" for text, name in self._kernels.items()]
        widths = f'"min-legal-vector-width"="{_VECTOR_BITS}" "prefer-vector-width"="{_VECTOR_BITS}"'
        attributes = [f"attributes #0 = {{ nounwind {widths} }}", "attributes #1 = { nounwind noinline optnone }"]
        return "\n".join([*sorted(self._declarations), *kernels, *self._entry_points, *attributes])

    def _add_call(self, step: Loop | MatrixProduct) -> None:
        builder = FunctionBuilder()
        if isinstance(step, Loop):
            LoopWriter(builder, step, self._processor.lanes).write()
        else:
            ProductWriter(builder, step, self._processor, self._scratch).write()
        self._declarations |= builder.declarations
        name = self._kernels.setdefault(builder.text(), f"kernel{len(self._kernels)}")
        pointers = ", ".join(f"ptr {self._pointer(buffer, offset)}" for buffer, offset in builder.parameters)
        self._lines.append(f"call void @{name}({pointers})")

    def _add_assertion(self, assertion: Assertion) -> None:
        self.assertions.append(assertion)
        number = len(self.assertions)
        flag = self._emit(f"load i8, ptr {self._pointer(assertion.holds.buffer, assertion.holds.offset)}")
        holds = self._emit(f"icmp ne i8 {flag}, 0")
        self._lines += [f"br i1 {holds}, label %held{number}, label %failed{number}"]
        self._lines += [f"failed{number}:", f"ret i32 {number}", f"held{number}:"]

    def _pointer(self, buffer: Buffer, offset: int) -> str:
        slot, start = self._locate(buffer)
        base = self._emit(f"load ptr, ptr {self._emit(f'getelementptr ptr, ptr %table, i64 {slot}')}")
        return self._emit(f"getelementptr i8, ptr {base}, i64 {start + offset * buffer.dtype.itemsize}")

    def _emit(self, instruction: str) -> str:
        name = f"%v{len(self._lines)}"
        self._lines.append(f"{name} = {instruction}")
        return name


def scratch_for(steps: Sequence[object], processor: Processor) -> Buffer:
    """Return the buffer that these steps' matrix products copy their panels into."""
    terms = max((step.left.shape[1] for step in steps if isinstance(step, MatrixProduct)), default=0)
    return Buffer(terms * panel_width(processor), torch.float32, CPU)
