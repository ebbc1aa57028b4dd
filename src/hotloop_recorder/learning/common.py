"""What all the checks share: NumPy, and the form of their results."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

from hotloop_recorder.stacks import Position

Stack = list[Position]
Array = Any  # NumPy's
Results = Iterator[tuple[str, dict[str, Any]]]  # each event's tag and fields; a `stack` field becomes its node

LARGEST_NUMBER = 1e30  # that an event may hold


def numpy() -> Any:
    """Return the NumPy that the script imported, or None."""
    return sys.modules.get("numpy")


def bounded(number: Any) -> float:
    """Return a float that an event can hold."""
    value = float(number)
    return max(-LARGEST_NUMBER, min(LARGEST_NUMBER, value)) if value == value else 0.0
