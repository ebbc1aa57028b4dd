"""Decide when each detail window opens and closes.

Windows are cut at anchors: the start of a step and the end of an update. The stretch between two anchors has one of
four kinds (`step-step`, `step-update`, `update-update`, `update-step`), and the steady state's count of each kind is
known exactly. So a few stretches of each kind scale up to the whole, even where one cycle takes half a minute.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Generator
from time import perf_counter
from typing import TYPE_CHECKING

from hotloop_recorder.detail.instruments import Instrument
from hotloop_recorder.detail.tracer import Tracer

if TYPE_CHECKING:
    from hotloop_recorder.recorder import Recorder

Plan = Generator[None, None, None]  # resumed at each anchor

_SHORT_CYCLE_SECONDS = 1.5
_TIMER_SECONDS = 0.3
_INSPECTOR_SECONDS = 1.2
_SWITCH_ROUNDS, _SWITCH_SECONDS = 5, 0.15
_GIVE_UP_SECONDS = 60.0


class Rhythm:
    """The lengths of the latest runs of steps and of updates, which predict the next ones."""

    def __init__(self) -> None:
        self.steps = self.updates = 0
        self._burst = self._seen_steps = 0

    def on_update(self, step_calls: int) -> bool:
        """Count an update, and say whether it begins a cycle."""
        if step_calls and step_calls == self._seen_steps:
            self._burst += 1
            return False
        self.steps, self.updates = step_calls - self._seen_steps, self._burst
        self._seen_steps, self._burst = step_calls, 1
        return True


class Schedule:
    def __init__(self, recorder: Recorder, rhythm: Rhythm, cycle_seconds: float, learning: bool, glimpse: bool) -> None:
        self._recorder = recorder
        self._rhythm = rhythm
        self._timers = recorder.instruments.timers
        self._inspectors = [Tracer(recorder), *recorder.instruments.inspectors]
        self._open: list[Instrument] = []
        self._seen: dict[Instrument, Counter[str]] = {}
        self._undo: Callable[[], None] | None = None
        self._anchor = ""
        self._run = 0  # anchors of the current kind in a row
        self._whole_cycles = learning and recorder.meter.step_calls > 0
        self._deadline = perf_counter() + _GIVE_UP_SECONDS
        long = self._whole_cycles and cycle_seconds > _SHORT_CYCLE_SECONDS and rhythm.steps + rhythm.updates > 4
        self._plan = self._parts_of_a_long_cycle() if long else self._glimpse() if glimpse else self._short_cycles()
        recorder.instruments.interrupt = self._pause

    def advance(self, anchor: str) -> bool:
        """Pass an anchor. False once there is nothing more to watch."""
        stretch = f"{self._anchor}-{anchor}"
        for instrument in self._open:
            instrument.mark(stretch)
            self._seen.setdefault(instrument, Counter())[stretch] += 1
        self._run = self._run + 1 if anchor == self._anchor else 1
        self._anchor = anchor
        return perf_counter() < self._deadline and next(self._plan, False) is None

    def abandon(self, keep: bool = True) -> None:
        """Close whatever is open, and write out what was seen."""
        self._pause()
        seen, self._seen = self._seen, {}
        for instrument, stretches in seen.items() if keep else ():
            results = instrument.results()
            for stretch, count in stretches.items():
                name = type(instrument).__name__
                self._recorder.write(
                    "window", instrument=name, stretch=stretch, count=count, **results.get(stretch, {})
                )

    def _pause(self) -> None:
        while self._open:
            self._open.pop().pause()
        if self._undo:
            undo, self._undo = self._undo, None
            undo()

    def _glimpse(self) -> Plan:
        for instruments in (self._inspectors, self._timers):
            yield from self._watch(instruments, self._cycles(_TIMER_SECONDS, most=5))

    def _short_cycles(self) -> Plan:
        settings = self._recorder.settings
        if settings.detail == "only":  # it may end at any moment, so the most telling instruments go first
            yield from self._watch(self._inspectors, self._cycles(_INSPECTOR_SECONDS, most=5))
        yield from self._watch(self._timers, self._cycles(_TIMER_SECONDS))
        yield from self._watch(self._inspectors, self._cycles(_INSPECTOR_SECONDS * min(1.0, settings.seconds), least=2))
        if not settings.full and settings.detail != "only":  # a switch may change rounding
            for name, switch in self._recorder.instruments.switches.items():
                yield from self._try_switch(name, switch)

    def _parts_of_a_long_cycle(self) -> Plan:
        for length in (self._rhythm.updates, self._rhythm.steps):
            kind = self._anchor
            yield from self._watch(self._timers, self._stretches(kind, _TIMER_SECONDS, length // 3))
            yield from self._watch(self._inspectors, self._stretches(kind, _INSPECTOR_SECONDS / 2, length // 3))
            while self._anchor == kind and self._run < length - 1:
                yield
            yield from self._watch(self._inspectors, self._stretches(kind, 10 * _INSPECTOR_SECONDS, 1 << 30))
            while self._anchor == kind:
                yield
        if not any("step-update" in self._seen.get(inspector, ()) for inspector in self._inspectors):
            yield from self._watch(self._inspectors, self._cycles(0.0))  # the episode was not as long as the one before

    def _watch(self, instruments: list[Instrument], span: Plan) -> Plan:
        for instrument in instruments:
            if instrument.open():
                self._open.append(instrument)
        if self._open:
            yield from span
        self._pause()

    def _cycles(self, seconds: float, least: int = 1, most: int = 1 << 30) -> Plan:
        start, cycles = perf_counter(), 0
        while cycles < most:
            yield
            if not self._whole_cycles or (self._anchor == "update" and self._run == 1):
                cycles += 1
                spent = perf_counter() - start
                if spent > (seconds if cycles >= least else 4 * seconds):
                    return

    def _stretches(self, kind: str, seconds: float, most: int) -> Plan:
        start, count = perf_counter(), 0
        while self._anchor == kind and count < most and (count < 2 or perf_counter() - start < seconds):
            yield
            count += 1

    def _try_switch(self, name: str, switch: Callable[[], Callable[[], None] | None]) -> Plan:
        """Time the script itself with a setting on and off in turn, so that drift and noise hit both alike."""
        meter = self._recorder.meter
        costs: dict[bool, list[float]] = {False: [], True: []}
        for switched in (True, False) * _SWITCH_ROUNDS:
            if switched:
                self._undo = switch()
                if self._undo is None:
                    return
            start, anchors = perf_counter(), meter.step_calls + meter.update_calls
            yield from self._cycles(_SWITCH_SECONDS)
            costs[switched].append((perf_counter() - start) / (meter.step_calls + meter.update_calls - anchors))
            self._pause()
        self._recorder.write("switch_trial", name=name, before=costs[False], after=costs[True])
