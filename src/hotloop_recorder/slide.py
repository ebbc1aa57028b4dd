"""Put a late sample back on the line that earned it.

From Python 3.11 a signal handler runs only at a call or a backward jump. The time of `a @ b` or `table[i] += x` thus
slides to the next such point, often on a later line. When a sample lands on entering a function, or on a jump, the time
cannot belong to that point itself, so it goes to the operators that ran since the previous one.

Formatting a number runs handlers too. So the time that a function takes to free its locals, which is milliseconds for a
large autograd graph, would be charged to a `print` that follows its call.
"""

from __future__ import annotations

import dis
import functools
from types import CodeType

_OPERATORS = ("BINARY_", "STORE_SUBSCR", "STORE_SLICE", "COMPARE_OP", "UNARY_INVERT", "UNARY_NEGATIVE", "FOR_ITER")
_CALLS = ("CALL", "CALL_KW", "CALL_FUNCTION_EX")


def earlier_lines(code: CodeType, offset: int, entered_call: bool) -> list[int]:
    """The lines that may own a sample taken at `offset`, one entry per operator. Empty if it needs no moving."""
    instructions = _up_to(code, offset)
    if not instructions:
        return []
    landed = instructions[-1].opname
    if not (landed in _CALLS if entered_call else "BACKWARD" in landed):
        return []
    index_of_jump_to = {
        instruction.argval: index for index, instruction in enumerate(instructions) if "JUMP" in instruction.opname
    }
    lines = []
    index = len(instructions) - 1
    while index > 0:
        # Where two paths join, assume that the conditional block was skipped.
        index = min(index_of_jump_to.get(instructions[index].offset, index), index - 1)
        instruction = instructions[index]
        line = instruction.positions and instruction.positions.lineno
        if line and (instruction.opname.startswith(_OPERATORS) or instruction.opname in _CALLS):
            lines.append(line)
        if instruction.opname in (*_CALLS, "FOR_ITER"):
            break
    return lines


def begins_formatting(code: CodeType, offset: int) -> bool:
    """Whether `offset` is the first field of an f-string, with no call before it on its line."""
    instructions = _up_to(code, offset)
    if not instructions:
        return False
    line = [
        instruction.opname
        for instruction in instructions
        if getattr(instruction.positions, "lineno", 0) == getattr(instructions[-1].positions, "lineno", 0)
    ]
    return line[-1].startswith("FORMAT_") and not any(name.startswith(("FORMAT_", "CALL")) for name in line[:-1])


def _up_to(code: CodeType, offset: int) -> list[dis.Instruction]:
    """Empty before Python 3.11, where no sample needs moving."""
    return [each for each in _instructions(code) if each.offset <= offset and hasattr(each, "positions")]


@functools.lru_cache(maxsize=256)
def _instructions(code: CodeType) -> list[dis.Instruction]:
    return list(dis.get_instructions(code))
