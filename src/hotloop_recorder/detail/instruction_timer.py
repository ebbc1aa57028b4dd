"""Time the user's bytecode instructions, to learn what runs before each place where samples land.

`sampling/skid.py` explains why. The time of each instruction is held until the next landing place, and then goes to
that place's account. Time inside a library's Python functions is left out, since samples land there by themselves.
"""

from __future__ import annotations

import _thread
import statistics
import sys
from collections import Counter
from types import CodeType, FrameType
from typing import Any, NamedTuple

from hotloop_recorder.bytecode import instruction_at
from hotloop_recorder.clock import QueueTimer
from hotloop_recorder.frames import frames_from
from hotloop_recorder.recorder import Recorder
from hotloop_recorder.sampling.skid import Landing

_MOST_EVENTS_PER_INTERVAL = 100_000  # tracing is slow, so the rest of a long interval runs without it
_ENOUGH_PASSES = 3
_DEEPEST_SOURCE = 4
_RUNS_TO_DROP_THE_LONGEST = 10
_GAPS_TO_CALIBRATE = 2000
_PLAIN_INSTRUCTION_SECONDS = 10e-9
_LONG_GAP_SECONDS = 300e-6  # it may hold time in which another process had the core

# An instruction, as the (code's id, offset) of each call that led to it from the running function, and then its own
_Source = tuple[tuple[int, int], ...]


class _Timing(NamedTuple):
    runs: int
    seconds: float
    longest: float

    def net(self, tracing_cost: float) -> float:
        """The seconds that it takes untraced. The longest of many runs is left out: another thread may have run."""
        seconds = self.seconds - self.longest if self.runs >= _RUNS_TO_DROP_THE_LONGEST else self.seconds
        return max(0.0, seconds - self.runs * tracing_cost) + self.runs * _PLAIN_INSTRUCTION_SECONDS


_Account = dict[_Source, _Timing]


class InstructionTimer:
    """An `Instrument` whose results go to the skid correction, and not into `window` events."""

    name = "InstructionTimer"

    def __init__(self, recorder: Recorder) -> None:
        self._skid = recorder.skid
        self._now = recorder.clock.now
        self._is_user_file = recorder.user_code.has_file
        self._may_replace_tracer = not recorder.settings.full
        self._queue_timer = QueueTimer(recorder.clock)
        self._codes: dict[int, CodeType] = {}
        self._instructions: dict[tuple[int, int], tuple[int, int]] = {}
        self._running: tuple[int, int] | None = None
        self._held: _Account = {}
        self._accounts: dict[Landing, _Account] = {}
        self._passes: Counter[Landing] = Counter()
        self._gaps: list[float] = []
        self._events_left = self._intervals = 0
        self._anchors_sampled = recorder.skid.anchors_sampled()
        self._last_event_at = self._resumed_at = 0.0

    def has_seen_enough(self) -> bool:
        """Whether every costly landing place has been passed a few times."""
        return all(self._passes[landing] >= _ENOUGH_PASSES for landing in self._skid.costly_landings())

    def open(self) -> bool:
        if not self._skid.landings or (sys.gettrace() is not None and not self._may_replace_tracer):
            return False
        self._queue_timer.take([_thread.get_native_id()])
        self._start_tracing()
        return True

    def pause(self) -> None:
        self._events_left = 0
        sys.settrace(None)
        for frame in frames_from(sys._getframe()):
            frame.f_trace, frame.f_trace_lines, frame.f_trace_opcodes = None, True, False

    def mark(self, interval: str) -> None:
        self._intervals += 1
        if self._events_left <= 0:
            self._start_tracing()
        self._events_left = _MOST_EVENTS_PER_INTERVAL

    def results(self) -> dict[str, dict[str, Any]]:
        tracing_cost = statistics.median(self._gaps or [0.0])  # most instructions do next to nothing
        scale = self._anchors_sampled / max(1, self._intervals)
        for landing, account in self._accounts.items():
            sources = [
                (
                    [(self._codes[code_id], offset) for code_id, offset in reversed(source)],
                    timing.net(tracing_cost) * scale,
                )
                for source, timing in account.items()
            ]
            self._skid.set_sources(landing, sources)
        return {}

    def _start_tracing(self) -> None:
        self._running, self._held, self._events_left = None, {}, _MOST_EVENTS_PER_INTERVAL
        for frame in frames_from(sys._getframe()):
            frame.f_trace, frame.f_trace_lines = self._on_event, False
            frame.f_trace_opcodes = self._is_users(frame)
        sys.settrace(self._on_event)

    def _on_event(self, frame: FrameType, event: str, _argument: Any) -> Any:
        now = self._now()
        if self._events_left <= 0:
            return None
        self._events_left -= 1
        if self._running:
            self._hold(self._running, now)
        try:
            follow = self._follow(frame, event)
        except RecursionError:
            follow = False  # the script is near its own limit
        if self._events_left <= 0:
            self.pause()
        self._last_event_at, self._resumed_at = now, self._now()
        return self._on_event if follow else None

    def _follow(self, frame: FrameType, event: str) -> bool:
        """Work out which of the user's instructions runs next. Returns whether to hear more from this frame."""
        if event == "opcode":
            instruction = self._instruction_of(frame)
            if instruction != self._running:  # otherwise only its prefix has run, and no sample lands after that
                self._land(entered_call=False)
            self._running = instruction
            return True
        caller = frame.f_back
        from_users_code = caller is not None and self._is_users(caller)
        if event == "call":
            self._land(entered_call=True)
            self._running, self._held = None, {}
            frame.f_trace_lines, frame.f_trace_opcodes = False, self._is_users(frame)
            return from_users_code or frame.f_trace_opcodes
        if event == "return":
            frame.f_trace_lines, frame.f_trace_opcodes = True, False  # a generator's frame lives on
            if caller is not None and from_users_code:
                call = self._running = self._instruction_of(caller)
                self._held = {(call, *source)[:_DEEPEST_SOURCE]: timing for source, timing in self._held.items()}
            else:
                self._running, self._held = None, {}
        return True

    def _hold(self, instruction: tuple[int, int], now: float) -> None:
        seconds = now - self._resumed_at
        if now - self._last_event_at > _LONG_GAP_SECONDS:
            seconds = max(0.0, seconds - (self._queue_timer.take([_thread.get_native_id()]) or 0.0))
        elif len(self._gaps) < _GAPS_TO_CALIBRATE:
            self._gaps.append(seconds)
        _add(self._held, (instruction,), _Timing(1, seconds, seconds))

    def _land(self, entered_call: bool) -> None:
        """If samples land on the instruction that just ran, give it the time that is held."""
        if self._running and (landing := Landing(*self._running, entered_call)) in self._skid.landings:
            account = self._accounts.setdefault(landing, {})
            for source, timing in self._held.items():
                _add(account, source, timing)
            self._passes[landing] += 1
            self._held = {}

    def _instruction_of(self, frame: FrameType) -> tuple[int, int]:
        code = frame.f_code
        key = (id(code), frame.f_lasti)
        if key not in self._instructions:
            self._codes[id(code)] = code
            self._instructions[key] = (id(code), instruction_at(code, frame.f_lasti))
        return self._instructions[key]

    def _is_users(self, frame: FrameType) -> bool:
        return self._is_user_file(frame.f_code.co_filename)


def _add(account: _Account, source: _Source, timing: _Timing) -> None:
    runs, seconds, longest = account.get(source, (0, 0.0, 0.0))
    account[source] = _Timing(runs + timing.runs, seconds + timing.seconds, max(longest, timing.longest))
