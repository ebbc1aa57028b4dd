"""Move the run through its stages, at the boundaries of whole cycles.

    startup -> warmup -> settling -> steady -> detail -> done (or back to steady, in a full run)

A cycle runs from the first update after some collecting to the next such update, so it holds one whole collection and
one whole burst of learning. Without an environment each update is a cycle, and without a learner each step is.
"""

from __future__ import annotations

import _thread
import contextlib
import sys
from collections.abc import Callable
from math import inf
from time import perf_counter
from typing import Any

from hotloop_recorder.detail.census import take_census, take_lengths
from hotloop_recorder.detail.schedule import Rhythm, Schedule
from hotloop_recorder.recorder import Recorder
from hotloop_recorder.user_code import UserCode

BEAT_SECONDS = 0.2

_SETTLE_SECONDS = 1.0  # lazy imports, traces and cold caches are not the steady state
_LONG_CYCLE_SECONDS = 10.0  # a first cycle this long dwarfs them, and is too dear to throw away
_REST_AFTER_SECONDS = 0.3
_FEWEST_TRAINING_STEPS = 1000
_HURRY_AFTER_SECONDS = 3.0
_FULL_RUN_DETAIL_AFTER_SECONDS = 5.0
_GLIMPSE_AFTER_SECONDS = 0.05  # a block may end at any moment, and there is no second run for its detail


class Pacer:
    def __init__(self, recorder: Recorder, is_root: bool) -> None:
        self._recorder = recorder
        self._meter = recorder.meter
        self._settings = recorder.settings
        self._is_root = is_root
        self._rhythm = Rhythm()
        self._schedule: Schedule | None = None
        self._learning = self._detail_taken = False
        self._glimpsed: bool | None = None  # whether it was learning by then
        self._detail_thread = self._cycles_at_stage = 0
        self._stage_began = self._boundary_at = perf_counter()
        self._drawing = 0.0  # seconds so far
        self._undrawn_steps = 0
        self._quiet_until = 0.0  # no boundary before then has anything to do
        self._meter.on_step = self._on_step
        self._meter.on_update = self._on_update

    def beat(self) -> None:
        """Called by the clock, so that a long cycle or a hang still shows progress and leaves a record."""
        recorder = self._recorder
        if not self._awake():
            return
        if perf_counter() - self._boundary_at >= self._tick_interval():
            recorder.wake_probes()
        in_stage = perf_counter() - self._stage_began
        recorder.may_rest = recorder.stage in ("warmup", "settling", "steady") and in_stage > _REST_AFTER_SECONDS
        recorder.sample_if_blocked()
        if perf_counter() - recorder.ticked_at > 2 * max(0.5, self._tick_interval()):
            with recorder.lock:
                self._tick(whole=False)

    def finish(self, reason: str, error: BaseException | None = None) -> None:
        recorder = self._recorder
        if not self._awake():
            return
        recorder.sampler.stop()
        recorder.stopping = reason == "stopped" or (error is not None and not self._settings.is_block)
        with recorder.lock, recorder.shielded():
            self._tick(whole=False)
            recorder.stage = "done"
        if self._schedule and _thread.get_ident() == self._detail_thread:
            with recorder.shielded():
                self._schedule.abandon()
        self._take_census(take_census)
        for closing in recorder.instruments.closing:
            with recorder.shielded():
                closing()
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        recorder.write("end", reason=reason, error=None if error is None else f"{type(error).__name__}: {error}"[:500])

    def forget(self) -> None:
        """Switch off whatever is open, as a forked child must."""
        if self._schedule:
            with contextlib.suppress(Exception):
                self._schedule.abandon(keep=False)

    def _awake(self) -> bool:
        """A child process stays silent until it steps or learns."""
        return self._recorder.stage != "done" and (self._is_root or self._recorder.stage != "startup")

    def _on_step(self) -> None:
        recorder = self._recorder
        if perf_counter() < self._meter.alert_at:
            return
        with recorder.shielded():
            if recorder.stage == "detail":
                self._advance_detail("step")
            elif recorder.stage == "done":
                self._meter.alert_at = inf
            elif self._meter.step_calls == 0:  # an update before this was pre-training, not the loop
                self._enter("warmup")
                self._learning = False
            elif not self._learning:
                self._on_step_before_learning()
            else:
                self._meter.alert_at = inf

    def _on_step_before_learning(self) -> None:
        recorder = self._recorder
        waited = perf_counter() - self._stage_began
        if recorder.stage == "warmup" and not recorder.has_learner:
            self._enter("settling")
        elif recorder.stage == "warmup":
            self._cut_if_due()
            mostly_drawing = waited > _HURRY_AFTER_SECONDS and self._drawing > waited / 2
            if mostly_drawing and not recorder.hurrying and not self._settings.full:
                recorder.hurrying = True
                recorder.note("hurried", steps=self._meter.steps, seconds=waited, drawing=self._drawing)
        elif recorder.has_learner:
            self._enter("warmup")
        else:
            self._on_boundary()
        if recorder.stage != "detail":
            self._meter.alert_at = self._boundary_at + self._tick_interval()

    def _on_update(self) -> None:
        recorder, meter = self._recorder, self._meter
        begins_cycle = self._rhythm.on_update(meter.step_calls)
        meter.cycles += begins_cycle
        if recorder.stage == "done" or not (begins_cycle or recorder.stage == "detail"):
            return
        if perf_counter() < self._quiet_until:
            return
        with recorder.shielded():
            if recorder.stage == "detail":
                self._advance_detail("update")
            elif not self._learning:
                self._learning, recorder.hurrying = True, False
                self._enter("settling")
                if self._settings.detail == "only":
                    self._start_detail()
            else:
                self._on_boundary()

    def _on_boundary(self) -> None:
        recorder, settings = self._recorder, self._settings
        in_stage = perf_counter() - self._stage_began
        if settings.detail == "only":
            self._start_detail()
        elif self._wants_a_glimpse() and in_stage >= _GLIMPSE_AFTER_SECONDS:
            self._glimpsed = self._learning
            self._start_detail(glimpse=True)
        elif recorder.stage == "settling" and in_stage >= min(_SETTLE_SECONDS, settings.seconds):
            if in_stage < _LONG_CYCLE_SECONDS or self._cycles_in_stage() > 1:
                self._enter("steady")
            else:
                recorder.stage = "steady"
                recorder.write("settled_at_once")
                self._on_boundary()
        elif self._is_demonstrating(in_stage):
            self.finish("time-limit")  # with no detail, so the launcher runs it again for that
        elif recorder.stage == "steady" and in_stage >= self._seconds_before_detail():
            self._start_detail()
        else:
            self._cut_if_due()

    def _wants_a_glimpse(self) -> bool:
        return self._settings.is_block and self._glimpsed is not self._learning and self._may_take_detail()

    def _may_take_detail(self) -> bool:
        """Only the thread that opens a window can close it, and a block must leave none open."""
        if self._settings.is_block and _thread.get_ident() != self._recorder.sampler.main_thread:
            return False
        return not self._detail_taken and (self._is_root or self._learning)

    def _is_demonstrating(self, in_stage: float) -> bool:
        """A script with no learner to watch has trained unseen, and now only shows what it learned."""
        if self._learning or self._settings.full or not self._is_root or in_stage < self._settings.seconds:
            return False
        return self._undrawn_steps > max(
            _FEWEST_TRAINING_STEPS, 10 * (self._meter.steps - self._undrawn_steps)
        ) and bool(self._drawing)

    def _cycles_in_stage(self) -> int:
        return self._meter.cycles - self._cycles_at_stage

    def _seconds_before_detail(self) -> float:
        if not self._may_take_detail():
            return inf  # a worker that only steps is timed for as long as its learner is
        seconds = self._settings.seconds
        return min(seconds, _FULL_RUN_DETAIL_AFTER_SECONDS) if self._settings.full else seconds

    def _tick_interval(self) -> float:
        """Short at first, so that a run of 50 ms has ticks too, and long later, so that a day's run stays small."""
        in_stage = perf_counter() - self._stage_began
        return max(0.0005, min(0.5, in_stage / 10), in_stage / 500)

    def _cut_if_due(self) -> None:
        if perf_counter() - self._boundary_at >= self._tick_interval():
            with self._recorder.lock:
                self._tick(whole=True)
            self._choose_sampler()
            if self._learning and self._recorder.stage == "steady":
                stage_end = self._stage_began + self._seconds_before_detail()
                self._quiet_until = min(self._boundary_at + self._tick_interval(), stage_end)

    def _tick(self, whole: bool, next_stage: str | None = None) -> None:
        if not self._drawing:
            self._undrawn_steps = self._meter.steps
        self._drawing += self._meter.probes["render"].seconds
        self._recorder.tick(whole, next_stage)
        if whole:
            self._boundary_at = perf_counter()

    def _enter(self, stage: str) -> None:
        recorder = self._recorder
        recorder.may_rest, self._quiet_until = False, 0.0
        recorder.wake_probes()
        recorder.sampler.hurry()
        if not self._awake():
            recorder.sampler.start()
        with recorder.lock:
            self._tick(whole=True, next_stage="pause")
        if stage != "detail" and not self._detail_taken:
            self._take_census(take_lengths)
        with recorder.lock:
            self._tick(whole=True, next_stage=stage)
        if stage == "steady":
            recorder.active_since = self._stage_began
        self._stage_began, self._cycles_at_stage = perf_counter(), self._meter.cycles
        self._choose_sampler()

    def _choose_sampler(self) -> None:
        recorder = self._recorder
        threads = recorder.training_threads()
        if threads and threads != [recorder.sampler.main_thread]:
            recorder.sampler.use_thread(len(threads))

    def _take_census(self, take: Callable[[UserCode], list[dict[str, Any]]]) -> None:
        recorder = self._recorder
        if self._is_root or self._learning:
            with recorder.shielded():
                holders = take(recorder.user_code)
                recorder.write("census", steps=self._meter.steps, updates=self._meter.updates, holders=holders)

    def _start_detail(self, glimpse: bool = False) -> None:
        recorder = self._recorder
        if self._settings.detail == "never":
            self._enter("detail")
            self.finish("time-limit")
            return
        with recorder.lock:
            if self._detail_taken:
                return  # another thread got here first
            self._detail_taken = not glimpse
        cycle_seconds = (perf_counter() - self._stage_began) / max(1, self._cycles_in_stage())
        self._enter("detail")
        recorder.sampler.stop()
        self._meter.alert_at = 0.0
        self._detail_thread = _thread.get_ident()
        self._schedule = Schedule(recorder, self._rhythm, cycle_seconds, self._learning, glimpse)
        self._advance_detail("update" if self._learning else "step")

    def _advance_detail(self, anchor: str) -> None:
        if self._schedule is None or _thread.get_ident() != self._detail_thread:
            return
        more = False
        try:
            more = self._schedule.advance(anchor)
        finally:
            if not more:
                self._end_detail()

    def _end_detail(self) -> None:
        schedule, self._schedule = self._schedule, None
        with self._recorder.shielded():
            if schedule:
                schedule.abandon()
        if self._settings.full:
            self._enter("settling" if self._learning else "steady")
            self._recorder.sampler.start()
        else:
            self.finish("time-limit")
