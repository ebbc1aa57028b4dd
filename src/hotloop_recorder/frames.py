"""Walk the running frames, read their arguments, and turn their tracing off."""

from __future__ import annotations

import contextlib
import inspect
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any


def frames_from(frame: FrameType | None) -> Iterator[FrameType]:
    """Yield this frame and then its callers, innermost first."""
    while frame is not None:
        yield frame
        frame = frame.f_back


def positional_arguments(frame: FrameType) -> list[Any]:
    """Return what a frame's positional parameters hold, followed by its `*args`."""
    given = inspect.getargvalues(frame)
    named = [given.locals.get(name) for name in given.args[: frame.f_code.co_argcount]]
    return [*named, *given.locals.get(given.varargs or "", ())]


def stop_tracing() -> None:
    """Remove this thread's trace function, from the frames that are running too."""
    sys.settrace(None)
    for frame in frames_from(sys._getframe()):
        frame.f_trace = None


@contextlib.contextmanager
def untraced() -> Iterator[None]:
    tracer = sys.gettrace()
    sys.settrace(None)
    try:
        yield
    finally:
        sys.settrace(tracer)
