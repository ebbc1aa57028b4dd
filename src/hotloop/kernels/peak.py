"""Measure how many float32 operations one core can do in a second, with nothing to wait for in memory."""

import ctypes
import timeit

from hotloop.kernels.machine_code import MachineCode, this_processor

_CHAINS = 12  # independent sums: enough to keep every multiplier busy, and few enough to stay in registers
_PASSES, _TRIES = 100_000, 200


def peak_rate() -> float:
    """Return the FLOP/s of a loop of multiply-adds, on the widest vectors that this processor has."""
    processor = this_processor()
    code = MachineCode(_loop(processor.lanes), processor)
    run = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(code.address_of("run"))
    sums = (ctypes.c_float * (_CHAINS * processor.lanes))()
    seconds = min(timeit.repeat(lambda: run(sums), number=1, repeat=_TRIES))
    return 2 * len(sums) * _PASSES / seconds


def _loop(lanes: int) -> str:
    vector, multiply_add = f"<{lanes} x float>", f"@llvm.fmuladd.v{lanes}f32"

    def each_chain(line: str) -> str:
        return "\n".join(line.replace("#", str(chain)) for chain in range(_CHAINS))

    return f"""
        declare {vector} {multiply_add}({vector}, {vector}, {vector})
        define void @run(ptr %sums) "min-legal-vector-width"="{32 * lanes}" {{
        start:
            {each_chain(f"%place# = getelementptr {vector}, ptr %sums, i64 #")}
            {each_chain(f"%first# = load {vector}, ptr %place#, align 4")}
            br label %loop
        loop:
            %pass = phi i64 [1, %start], [%next, %loop]
            {each_chain(f"%old# = phi {vector} [%first#, %start], [%new#, %loop]")}
            {each_chain(f"%new# = call {vector} {multiply_add}({vector} %first0, {vector} %first1, {vector} %old#)")}
            %next = add i64 %pass, 1
            %goes_on = icmp ult i64 %pass, {_PASSES}
            br i1 %goes_on, label %loop, label %end
        end:
            {each_chain(f"store {vector} %new#, ptr %place#, align 4")}
            ret void
        }}
    """
