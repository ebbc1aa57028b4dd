"""Sample every thread from a thread of our own."""

from __future__ import annotations

import _thread
import math
import sys
from time import sleep

from hotloop_recorder.clock import Clock
from hotloop_recorder.sampling.timetable import OnSample, Timetable

# At the usual switch interval, we would get the GIL only when a library drops it, and pure Python would score zero.
# Any wait at all favours the lines that drop it, so this is the shortest that Python takes.
_QUICK_SWITCH_INTERVAL = 1e-6
_HOLDING_SWITCH_INTERVAL = 0.0043  # keeps the script still during a sample; odd, to tell it from the script's own
_SET_TIMER_SLACK = 29  # an option of Linux's `prctl`


class ThreadSampler:
    """Works on every system and for every thread, but is less exact than a signal, since it must wait for the GIL.

    With no GIL, nothing holds a thread still while its stack is read, and a line would be seen with another line's
    callee. So it then takes no samples, and the probes' totals stand alone.
    """

    def __init__(self, on_sample: OnSample, timetable: Timetable, clock: Clock) -> None:
        self._on_sample = on_sample
        self._timetable = timetable
        self._now = clock.now
        self._script_switch_interval = sys.getswitchinterval()
        self._running = self._closed = self._has_thread = False
        self._training_threads = 1

    @property
    def name(self) -> str:
        return "thread" if _has_gil() else "none"

    def start(self) -> None:
        self._running = True
        self._choose_switch_interval()
        if not self._has_thread:
            self._has_thread = True
            _thread.start_new_thread(self._loop, ())

    def stop(self) -> None:
        self._running = False
        self._choose_switch_interval()

    def close(self) -> None:
        self.stop()
        self._closed = True

    def restart(self) -> None:
        """Forget the thread, which does not survive a fork."""
        self._has_thread = False

    def set_training_threads(self, count: int) -> None:
        self._training_threads = count
        self._choose_switch_interval()

    def _choose_switch_interval(self) -> None:
        if not (_switch_interval_is(_QUICK_SWITCH_INTERVAL) or _switch_interval_is(_HOLDING_SWITCH_INTERVAL)):
            self._script_switch_interval = sys.getswitchinterval()
        # Several Python threads would thrash at the quick interval, and be slower than they really are.
        wanted = self._running and self._training_threads == 1
        interval = _QUICK_SWITCH_INTERVAL if wanted else self._script_switch_interval
        if interval != sys.getswitchinterval():
            sys.setswitchinterval(interval)

    def _loop(self) -> None:
        _make_timers_exact()
        while not self._closed:
            sleep(self._timetable.wait(self._now()))
            is_quick = _switch_interval_is(_QUICK_SWITCH_INTERVAL)
            if is_quick:
                sys.setswitchinterval(_HOLDING_SWITCH_INTERVAL)
            until = self._timetable.advance(self._now())
            if self._running:
                self._on_sample(sys._current_frames() if _has_gil() else {}, until)
            if is_quick and _switch_interval_is(_HOLDING_SWITCH_INTERVAL):
                sys.setswitchinterval(_QUICK_SWITCH_INTERVAL if self._running else self._script_switch_interval)


def _make_timers_exact() -> None:
    """Linux lets each of a thread's timed waits run 50 µs over, and the wait for the GIL is one of them."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_SET_TIMER_SLACK, ctypes.c_ulong(1))  # nanoseconds


def _has_gil() -> bool:
    """A free-threaded Python may turn its GIL on at any import."""
    return getattr(sys, "_is_gil_enabled", lambda: True)()


def _switch_interval_is(seconds: float) -> bool:
    return math.isclose(sys.getswitchinterval(), seconds, abs_tol=1.5e-6)  # Python keeps whole microseconds
