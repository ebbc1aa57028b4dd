"""The recorder's sources of time, in one object, so that a test can supply its own."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable, Iterator

_open = os.open  # taken before the guard wraps it
_NANOSECONDS = 1e9


class Clock:
    """The real clocks. All readings are in seconds."""

    def __init__(self) -> None:
        self.now: Callable[[], float] = time.perf_counter
        self.cpu_seconds: Callable[[], float] = time.process_time

    def queued_seconds(self, native_thread_id: int) -> float | None:
        """How long a thread has been ready to run without having a core, in all. Only Linux can say."""
        fields = read_proc(f"/proc/self/task/{native_thread_id}/schedstat")
        return int(fields[1]) / _NANOSECONDS if fields else None


class StoppableClock:
    """A clock that can stand still, so that a timing leaves out work which is done only once."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._seconds_left_out = 0.0
        self._stopped_at: float | None = None

    def now(self) -> float:
        return (self._clock.now() if self._stopped_at is None else self._stopped_at) - self._seconds_left_out

    @contextlib.contextmanager
    def stopped(self) -> Iterator[None]:
        """Stand still within the block. Such blocks do not nest."""
        self._stopped_at = start = self._clock.now()
        try:
            yield
        finally:
            self._seconds_left_out += self._clock.now() - start
            self._stopped_at = None


def read_proc(path: str) -> list[bytes]:
    """The fields of a one-line file under /proc, or none where there is no such file."""
    try:
        descriptor = _open(path, os.O_RDONLY)
        try:
            return os.read(descriptor, 256).split()
        finally:
            os.close(descriptor)
    except OSError:
        return []


class QueueTimer:
    """Measures how long threads wait for a core between one reading and the next."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._readings: dict[int, float] = {}

    def take(self, native_thread_ids: list[int]) -> float | None:
        """The mean wait of these threads since their last reading, or None if the system does not say."""
        earlier, self._readings = self._readings, {}
        for thread in native_thread_ids:
            if (seconds := self._clock.queued_seconds(thread)) is not None:
                self._readings[thread] = seconds
        waits = [seconds - earlier.get(thread, seconds) for thread, seconds in self._readings.items()]
        return sum(waits) / len(waits) if waits else None
