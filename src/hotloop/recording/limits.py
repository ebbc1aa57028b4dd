"""How large and how deep a recording may be. The recorder stays far below each limit."""

from collections.abc import Iterator

from hotloop.recording.events import Stacks, Window
from hotloop.recording.model import Log, Recording

LARGEST_BYTES = 500_000_000  # unpacked
DEEPEST_STACK = 1000
DEEPEST_VALUE = 20


def excesses(recording: Recording) -> Iterator[str]:
    """Yield words for each limit on depth that the recording exceeds."""
    for log in (*recording.processes, *recording.second_run):
        if _has_too_deep_a_stack(log):
            yield f"a call stack over {DEEPEST_STACK:,} deep"
        if _has_too_deep_a_value(log):
            yield f"a value nested over {DEEPEST_VALUE} deep"


def _has_too_deep_a_stack(log: Log) -> bool:
    depths: list[int] = []
    for stacks in log.all(Stacks):
        for parent, _ in stacks.nodes:
            depths.append(depths[parent] + 1 if 0 <= parent < len(depths) else 1)
    return max(depths, default=0) > DEEPEST_STACK


def _has_too_deep_a_value(log: Log) -> bool:
    values = [value for window in log.all(Window) for line in window.lines for value in line.values.values()]
    for _ in range(DEEPEST_VALUE):
        values = [part for value in values for part in (*value.items, *value.layers)]
    return bool(values)
