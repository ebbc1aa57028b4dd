"""Interrupt the script every few milliseconds.

A timer signal is the least biased way. A thread takes over where signals are missing or unsafe, when the script wants
SIGALRM for itself, and when training runs outside the main thread, where Python never runs a handler.
"""

from __future__ import annotations

import _thread
import contextlib
import math
import os
import random
import signal
import sys
import time
from collections.abc import Callable
from types import FrameType
from typing import Any

from hotloop_recorder import imports
from hotloop_recorder.patching import Function, replace

# A sample costs 50 to 200 µs with cold caches, so there are only as many as put a share within a point or two.
_SAMPLES_PER_RUN = 750
_SHORTEST_INTERVAL, _LONGEST_INTERVAL = 0.003, 0.02
_QUICK_SAMPLES = 100  # at the start of each stage, in case the script ends early
_SWITCH_INTERVAL = 20e-6  # otherwise a thread wakes only when a library drops the GIL, and pure Python scores zero
_HOLDING_INTERVAL = 0.0043  # keeps the script still during a sample; odd, to tell it from one that was set meanwhile
_SHORTEST_WAIT = 1e-4  # enough to leave the handler


def _may_use_signals() -> bool:
    """From the M4 on, macOS corrupts the result of a matrix product that any signal handler interrupts."""
    return hasattr(signal, "setitimer") and not (sys.platform == "darwin" and os.uname().machine == "arm64")


class Timetable:
    """When samples are due. It takes no notice of when they were taken.

    Counting from the latest sample would leave a blind spot behind every long native call, since a sample that falls
    due during one is taken at its end.
    """

    def __init__(self, seconds: float, seed: int | None = None) -> None:
        self.due = 0.0
        self.quick_samples = _QUICK_SAMPLES
        self._usual_interval = min(max(_SHORTEST_INTERVAL, seconds / _SAMPLES_PER_RUN), _LONGEST_INTERVAL)
        self._random = random.Random(seed)  # the script's own generator must not advance

    def advance(self, now: float) -> float:
        """The next time that is due. Intervals are drawn afresh, so that sampling cannot lock on to the loop."""
        self.quick_samples -= 1
        mean = _SHORTEST_INTERVAL if self.quick_samples > 0 else self._usual_interval
        mean = _LONGEST_INTERVAL if imports.loading else mean
        self.due = max(self.due, now - 10 * mean)
        while self.due <= now:
            self.due += mean * (0.5 + self._random.random())
        return self.due


class Sampler:
    def __init__(self, sample: Callable[[dict[int, FrameType], float], None], seconds: float) -> None:
        """`sample` is given the frames, and the time up to which they stand for the script."""
        self._sample = sample
        self._timetable = Timetable(seconds)
        self.main_thread = _thread.get_ident()
        self._script_handler: Any = signal.SIG_DFL
        self._script_switch_interval = sys.getswitchinterval()
        self._handler_is_ours = False
        self._running = self._closed = False
        self.method = "signal" if _may_use_signals() else "thread"
        self._thread_started = False
        if self.method == "signal":
            self._set_handler, self._set_timer = signal.signal, signal.setitimer
            self._share_the_signal()

    def start(self) -> None:
        self._running = True
        self._timetable.advance(time.perf_counter())
        if self.method == "signal" and not self._handler_is_ours:
            self._take_the_signal()
        if self.method == "signal":
            self._arm()
        elif not self._thread_started:
            self._thread_started = True
            if not _may_use_signals():
                self.use_thread()
            _thread.start_new_thread(self._loop, ())

    def _take_the_signal(self) -> None:
        if signal.getsignal(signal.SIGALRM) in (signal.SIG_DFL, signal.SIG_IGN):
            with contextlib.suppress(ValueError):  # only the main thread may set handlers
                self._script_handler = self._set_handler(signal.SIGALRM, self._on_signal)
                signal.siginterrupt(signal.SIGALRM, False)
                self._handler_is_ours = True
        if not self._handler_is_ours:
            self.use_thread()

    def stop(self) -> None:
        self._running = False
        if self.method == "signal" and self._handler_is_ours:
            self._set_timer(signal.ITIMER_REAL, 0)

    def close(self) -> None:
        self.stop()
        self._closed = True
        self._hand_over()
        sys.setswitchinterval(self._script_switch_interval)

    def restart(self) -> None:
        """Neither the timer nor the thread survives a fork."""
        self._running = self._thread_started = False
        self.main_thread = _thread.get_ident()

    def use_thread(self, training_threads: int = 1) -> None:
        # Several Python threads would thrash at the short interval, and be slower than they really are.
        sys.setswitchinterval(_SWITCH_INTERVAL if training_threads == 1 else self._script_switch_interval)
        if self.method == "signal":
            running = self._running
            self.stop()
            self.method = "thread"
            if running:
                self.start()

    def hurry(self) -> None:
        self._timetable.quick_samples = _QUICK_SAMPLES

    def _wait(self) -> float:
        return max(_SHORTEST_WAIT, self._timetable.due - time.perf_counter())

    def _arm(self) -> None:
        self._set_timer(signal.ITIMER_REAL, self._wait())

    def _on_signal(self, _number: int, frame: FrameType | None) -> None:
        try:
            if self._running and frame is not None:
                self._sample({self.main_thread: frame}, self._timetable.advance(time.perf_counter()))
        finally:
            if self._running and self.method == "signal":
                self._arm()

    def _loop(self) -> None:
        while not self._closed:
            time.sleep(self._wait())
            is_shortened = sys.getswitchinterval() < 2 * _SWITCH_INTERVAL
            if is_shortened:
                sys.setswitchinterval(_HOLDING_INTERVAL)
            until = self._timetable.advance(time.perf_counter())
            if self._running:
                self._sample(sys._current_frames(), until)
            if is_shortened and math.isclose(sys.getswitchinterval(), _HOLDING_INTERVAL, rel_tol=1e-3):
                sys.setswitchinterval(_SWITCH_INTERVAL)

    def _share_the_signal(self) -> None:
        def handing_over(applies: Callable[..., bool]) -> Callable[[Function], Function]:
            def wrap(function: Function) -> Function:
                def wrapper(*args: Any, **kwargs: Any) -> Any:
                    if applies(*args):
                        self._hand_over()
                    return function(*args, **kwargs)

                return wrapper

            return wrap

        def hiding_ours(function: Function) -> Function:
            def wrapper(number: int) -> Any:
                handler = function(number)
                return self._script_handler if handler == self._on_signal else handler

            return wrapper

        replace(signal, "signal", handing_over(lambda *args: args[:1] == (signal.SIGALRM,)))
        replace(signal, "setitimer", handing_over(lambda *args: args[:1] == (signal.ITIMER_REAL,)))
        replace(signal, "getsignal", hiding_ours)
        # `pause` would return at our first sample, and a pending timer would kill the program that `exec` starts.
        for owner, name in ((signal, "alarm"), (signal, "pause"), (os, "execv"), (os, "execve")):
            replace(owner, name, handing_over(lambda *_: True))

    def _hand_over(self) -> None:
        self.use_thread()
        if self._handler_is_ours:
            with contextlib.suppress(ValueError):  # only the main thread may set handlers
                self._set_handler(signal.SIGALRM, self._script_handler)
                self._handler_is_ours = False
