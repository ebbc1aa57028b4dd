"""Turn Ctrl-C into a request that the trainer answers between steps."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class Interrupt:
    requested: bool = False


@contextmanager
def deferred_interrupt() -> Iterator[Interrupt]:
    """A `KeyboardInterrupt` could land in a physics engine's callback, or half-way through a transition.

    A second Ctrl-C raises it all the same, in case the environment hangs. A program's own handler is left alone.
    """
    interrupt = Interrupt()
    on_main_thread = threading.current_thread() is threading.main_thread()
    if not on_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield interrupt
        return

    def request(*_: object) -> None:
        interrupt.requested = True
        signal.signal(signal.SIGINT, signal.default_int_handler)

    signal.signal(signal.SIGINT, request)
    try:
        yield interrupt
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
