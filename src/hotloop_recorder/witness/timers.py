"""Make the timers that a fix added run out at once, so that the proof reaches the code behind them."""

from __future__ import annotations

import functools
import linecache
import sys
import time

from hotloop_recorder.witness import edited

_A_LONG_TIME = 1e6  # seconds


class Timers:
    """The first time that a new `if` asks for the time, it is much later. The script's own timers are left alone."""

    def __init__(self) -> None:
        self._asked: set[tuple[str, int]] = set()
        self._is_on = True
        self._monotonic = time.monotonic

        def monotonic() -> float:
            caller = sys._getframe().f_back  # there is none under a call from native code
            if caller and self._is_on and self._is_new_question(caller.f_code.co_filename, caller.f_lineno):
                return self._monotonic() + _A_LONG_TIME
            return self._monotonic()

        time.monotonic = functools.partial(monotonic)  # like a built-in, it does not become a method in a class

    def stop(self) -> None:
        self._is_on = False
        time.monotonic = self._monotonic

    def _is_new_question(self, file: str, line: int) -> bool:
        if (file, line) in self._asked:
            return False
        self._asked.add((file, line))
        if edited.content_of(file) is None:
            return False
        code = linecache.getline(file, line).strip()
        with open(file, "rb") as original:
            return code.startswith("if ") and code.encode() not in original.read()
