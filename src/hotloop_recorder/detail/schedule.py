"""Decide when each detail window opens and closes.

Windows are cut at anchors: the start of a step and the end of an update. The interval between two anchors has one of
four kinds (`step-step`, `step-update`, `update-update`, `update-step`), and the steady state's count of each kind is
known exactly. So a few intervals of each kind scale up to the whole, even where one cycle takes half a minute.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from math import inf

from hotloop_recorder.detail.instruction_timer import InstructionTimer
from hotloop_recorder.detail.memory import MemoryWatch
from hotloop_recorder.detail.tracer import Tracer
from hotloop_recorder.instruments import Instrument, Plan, Switch
from hotloop_recorder.learning.watch import LearningWatch
from hotloop_recorder.recorder import Recorder

_SHORT_CYCLE_SECONDS = 1.5
_FEWEST_ANCHORS_TO_SPLIT = 5  # a slow cycle with fewer is watched whole
# The inspectors make a cycle of small operators some thirty times as long, so one with many anchors is split sooner.
_BUSY_CYCLE_SECONDS, _ANCHORS_OF_A_BUSY_CYCLE = 0.25, 1000
_TIMER_SECONDS = 0.3
_KEPT_RUN_TIMER_SECONDS = 0.04  # torch's profiler can fill a gigabyte a second
_INSPECTOR_SECONDS = 1.2
_EARLY_CYCLES = 5
_INSTRUCTION_SECONDS, _MOST_INSTRUCTION_SECONDS = 0.15, 1.0
_ALLOCATION_SECONDS = 0.5
_SWITCH_ROUNDS, _SWITCH_SECONDS = 5, 0.15
_GIVE_UP_SECONDS = 60.0


class WindowSchedule:
    """Carries out one plan of windows, advancing it at each anchor."""

    def __init__(
        self, recorder: Recorder, memory: MemoryWatch, cycle_seconds: float, learning: bool, early: bool
    ) -> None:
        """`early` asks for a brief look only, as a block takes in case it ends before its steady state."""
        self._recorder = recorder
        self._memory = memory
        self._now = recorder.clock.now
        self._cycle_counter = cycles = recorder.meter.cycle_counter
        self._timers = recorder.instruments.timers
        self._timer_seconds = _KEPT_RUN_TIMER_SECONDS if recorder.settings.full else _TIMER_SECONDS
        self._inspectors = [Tracer(recorder), *recorder.instruments.inspectors]
        self._instruction_timer = InstructionTimer(recorder)
        self._open: list[Instrument] = []
        self._seen: dict[Instrument, Counter[str]] = {}
        self._undo: Callable[[], None] | None = None
        self._anchor = ""
        self._anchors_in_a_row = 0  # of the current kind
        self._has_cycles = learning and recorder.meter.step_calls > 0  # otherwise each anchor ends one
        self._deadline = self._now() + _GIVE_UP_SECONDS
        anchors = cycles.last_steps + cycles.last_updates if self._has_cycles else 0
        if cycle_seconds > _SHORT_CYCLE_SECONDS and anchors >= _FEWEST_ANCHORS_TO_SPLIT:
            windows = self._parts_of_a_long_cycle()
        elif early:
            windows = self._brief_look()
        elif cycle_seconds > _BUSY_CYCLE_SECONDS and anchors >= _ANCHORS_OF_A_BUSY_CYCLE:
            windows = self._busy_cycles()
        else:
            windows = self._short_cycles()
        self._learning_watch: LearningWatch | None = None
        self._plan = self._windows_and_checks(windows, early)
        recorder.instruments.interrupt = self._pause
        memory.begin_detail(with_census=not early)

    def advance(self, anchor: str) -> bool:
        """Pass an anchor, `step` or `update`. Returns False once there is nothing more to watch."""
        interval = f"{self._anchor}-{anchor}"
        for instrument in self._open:
            instrument.mark(interval)
            self._seen.setdefault(instrument, Counter())[interval] += 1
        self._anchors_in_a_row = self._anchors_in_a_row + 1 if anchor == self._anchor else 1
        self._anchor = anchor
        return next(self._plan, False) is None

    def close(self, keep: bool = True) -> None:
        """Close whatever is open, and write out what was seen unless `keep` is off."""
        self._pause()
        if self._learning_watch:
            self._learning_watch.close(keep)
        seen, self._seen = self._seen, {}
        if not keep:
            return
        for instrument, counts in seen.items():
            results = instrument.results()
            if instrument is not self._instruction_timer:
                for interval, count in counts.items():
                    fields = results.get(interval, {})
                    self._recorder.write("window", instrument=instrument.name, stretch=interval, count=count, **fields)
        self._memory.end_detail()

    def _pause(self) -> None:
        while self._open:
            self._open.pop().pause()
        if self._undo:
            undo, self._undo = self._undo, None
            undo()

    def _windows_and_checks(self, windows: Plan, early: bool) -> Plan:
        """The learning checks come last, because their experiment ruins the run."""
        for _ in windows:
            if self._now() > self._deadline:
                break
            yield
        self._pause()
        yield from self._check_learning(is_brief=early)

    def _check_learning(self, is_brief: bool) -> Plan:
        self._learning_watch = LearningWatch(self._recorder, is_brief)
        yield from self._learning_watch.run()
        self._learning_watch.close()

    # The four plans. Inspectors come before timers, which need to know how many operators to expect.

    def _brief_look(self) -> Plan:
        yield from self._watch(self._inspectors, self._cycles(_TIMER_SECONDS, most=_EARLY_CYCLES))
        yield from self._watch(self._timers, self._cycles(self._timer_seconds, most=_EARLY_CYCLES))

    def _short_cycles(self) -> Plan:
        settings = self._recorder.settings
        scale = min(1.0, settings.seconds)  # a run of under a second gets shorter windows too
        is_second_run = settings.detail == "only"
        if is_second_run:  # it may end at any moment, so the most telling instruments go first
            yield from self._watch(self._inspectors, self._cycles(_INSPECTOR_SECONDS, most=_EARLY_CYCLES))
            yield from self._check_learning(is_brief=True)
        yield from self._watch(self._inspectors, self._cycles(_INSPECTOR_SECONDS * scale, least=2))
        yield from self._watch(self._timers, self._cycles(self._timer_seconds * scale))
        if is_second_run:
            return
        yield from self._watch([self._instruction_timer], self._until_costly_lines_have_run(scale))
        yield from self._allocations_and_switches(scale)

    def _busy_cycles(self) -> Plan:
        yield from self._parts_of_a_long_cycle()
        if self._recorder.settings.detail != "only":
            yield from self._allocations_and_switches(min(1.0, self._recorder.settings.seconds))

    def _parts_of_a_long_cycle(self) -> Plan:
        """Watch the start of the burst of updates and of the run of steps, and each change from one to the other."""
        for length in (self._cycle_counter.last_updates, self._cycle_counter.last_steps):
            kind = self._anchor
            yield from self._watch(self._inspectors, self._intervals(kind, _INSPECTOR_SECONDS / 2, length // 3))
            yield from self._watch(self._timers, self._intervals(kind, self._timer_seconds, length // 3))
            yield from self._watch([self._instruction_timer], self._intervals(kind, _INSTRUCTION_SECONDS, length // 6))
            while self._anchor == kind and self._anchors_in_a_row < length - 1:
                yield
            yield from self._watch(self._inspectors, self._intervals(kind, 10 * _INSPECTOR_SECONDS))
            while self._anchor == kind:
                yield
        if not any("step-update" in self._seen.get(inspector, ()) for inspector in self._inspectors):
            # The run of steps was shorter than the one before, so the next is watched to its end.
            while self._anchor == "update":
                yield
            yield from self._watch(self._inspectors, self._intervals("step", inf))

    # Their parts

    def _watch(self, instruments: list[Instrument], span: Plan) -> Plan:
        for instrument in instruments:
            if instrument.open():
                self._open.append(instrument)
        if self._open:
            yield from span
        self._pause()

    def _allocations_and_switches(self, scale: float) -> Plan:
        yield from self._trace_allocations(lambda: self._cycles(_ALLOCATION_SECONDS * scale))
        if not self._recorder.settings.full:  # a switch may change rounding
            for name, switch in self._recorder.instruments.switches.items():
                yield from self._try_switch(name, switch)

    def _cycles(self, seconds: float, least: int = 1, most: float = inf) -> Plan:
        """Wait for whole cycles that fill `seconds`. To see `least` of them, wait up to four times as long."""
        start, cycles = self._now(), 0
        while cycles < most:
            yield
            if not self._has_cycles or (self._anchor == "update" and self._cycle_counter.just_began):
                cycles += 1
                if self._now() - start > (seconds if cycles >= least else 4 * seconds):
                    return

    def _intervals(self, kind: str, seconds: float, most: float = inf) -> Plan:
        """Wait for `seconds`, and at least two anchors, unless an anchor of another kind comes first."""
        start, count = self._now(), 0
        while self._anchor == kind and count < most and (count < 2 or self._now() - start < seconds):
            yield
            count += 1

    def _until_costly_lines_have_run(self, scale: float) -> Plan:
        start = self._now()
        while self._now() - start < _MOST_INSTRUCTION_SECONDS * scale:
            if self._now() - start > _INSTRUCTION_SECONDS * scale and self._instruction_timer.has_seen_enough():
                return
            yield

    def _trace_allocations(self, span: Callable[[], Plan]) -> Plan:
        """Let the script replace its short-lived objects with traced ones first, and then see what it adds."""
        self._undo = self._memory.start_tracing()
        if self._undo:
            yield from span()
            self._memory.take_baseline()
            yield from span()
            self._memory.write_retained()
        self._pause()

    def _try_switch(self, name: str, switch: Switch) -> Plan:
        """Time the script itself with a setting on and off in turn, so that drift and noise hit both alike."""
        meter = self._recorder.meter
        costs: dict[bool, list[float]] = {False: [], True: []}
        for switched in (True, False) * _SWITCH_ROUNDS:
            if switched:
                self._undo = switch()
                if self._undo is None:
                    return
            start, anchors = self._now(), meter.step_calls + meter.update_calls
            yield from self._cycles(_SWITCH_SECONDS)
            costs[switched].append((self._now() - start) / (meter.step_calls + meter.update_calls - anchors))
            self._pause()
        self._recorder.write("switch_trial", name=name, before=costs[False], after=costs[True])
