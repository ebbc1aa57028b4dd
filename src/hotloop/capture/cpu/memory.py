"""Give each temporary a place in one block of memory. Places are used again, so that the block stays in the cache."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from hotloop.capture.tape import Buffer, Step, View

ALIGNMENT = 64  # bytes: a cache line, and the widest vector


def plan_memory(steps: Sequence[Step], buffers: set[Buffer], kept: Iterable[View]) -> tuple[dict[Buffer, int], int]:
    """Return each buffer's offset in the block, and the block's size, in bytes. The `kept` views outlive the steps."""
    first_use: dict[Buffer, int] = {}
    last_use: dict[Buffer, int] = {}
    uses = [*((*step.reads, *step.writes) for step in steps), kept]
    for position, views in enumerate(uses):
        for view in views:
            if view.buffer in buffers:
                first_use.setdefault(view.buffer, position)
                last_use[view.buffer] = position

    offsets: dict[Buffer, int] = {}
    free: dict[int, list[int]] = defaultdict(list)  # offsets, by size; the last one was freed most recently
    in_use: list[Buffer] = []
    total = 0
    for buffer, position in first_use.items():
        for dead in sorted((each for each in in_use if last_use[each] < position), key=last_use.__getitem__):
            in_use.remove(dead)
            free[dead.padded_bytes(ALIGNMENT)].append(offsets[dead])
        size = buffer.padded_bytes(ALIGNMENT)
        if free[size]:
            offsets[buffer] = free[size].pop()
        else:
            offsets[buffer], total = total, total + size
        in_use.append(buffer)
    return offsets, total
