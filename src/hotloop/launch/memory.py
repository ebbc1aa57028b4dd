"""Stop a leaking script before the system has to."""

from collections.abc import Sequence
from itertools import pairwise

from hotloop import machine
from hotloop.recording.events import Usage

_MARGIN_BYTES = 400_000_000
_LOOKS_AHEAD = 3  # one to notice, and two to stop


def is_running_out(usages: Sequence[Usage]) -> bool:
    """Say whether memory will run out before the script could be stopped.

    Only growth that lasts is projected, so that one large allocation, such as a replay's, is let through.
    """
    rises = [later.memory_bytes - earlier.memory_bytes for earlier, later in pairwise(usages[-3:])]
    if not rises or rises[-1] <= 0:
        return False
    free = machine.free_bytes(held=usages[-1].memory_bytes)
    lasting = max(0, min(rises)) if len(rises) > 1 else 0
    return free < _MARGIN_BYTES + _LOOKS_AHEAD * lasting
