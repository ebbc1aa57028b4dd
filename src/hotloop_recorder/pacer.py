"""Move the run through its stages, at the ends of whole cycles.

    startup -> warmup -> settling -> steady -> detail -> done (or back to settling, in a full run)

`cycles.py` says what a cycle is. In a script with no learner, each step counts as one.
"""

from __future__ import annotations

import _thread
import contextlib
import sys
from collections.abc import Callable
from math import inf
from typing import Any

from hotloop_recorder import imports, trials
from hotloop_recorder.detail.census import take_census, take_lengths
from hotloop_recorder.detail.memory import MemoryWatch
from hotloop_recorder.detail.schedule import WindowSchedule
from hotloop_recorder.recorder import Recorder
from hotloop_recorder.user_code import UserCode

BEAT_SECONDS = 0.2

_SETTLE_SECONDS = 1.0  # lazy imports, traces and cold caches are not the steady state
_LONG_CYCLE_SECONDS = 10.0  # a first cycle this long dwarfs them, and costs too much to throw away
_LONGEST_PREPARING_SECONDS = 60.0
_COUNT_ONLY_AFTER_SECONDS = 0.3
_SKIP_FRAME_CAP_AFTER_SECONDS = 3.0
_FULL_RUN_DETAIL_AFTER_SECONDS = 5.0
_EARLY_DETAIL_AFTER_SECONDS = 0.05  # a block may end at any moment, and there is no second run for its detail
_FEWEST_TRAINING_STEPS = 1000
_TRAINING_STEPS_PER_DEMO_STEP = 10
_SHORTEST_TICK_SECONDS, _USUAL_TICK_SECONDS = 0.0005, 0.5
_LONGEST_ERROR = 500


class Pacer:
    """Hears of steps and updates from the meter, and decides when to tick, to change stage and to stop."""

    def __init__(self, recorder: Recorder, is_root: bool) -> None:
        self._recorder = recorder
        self._meter = recorder.meter
        self._settings = recorder.settings
        self._now = recorder.clock.now
        self._is_root = is_root
        self._memory = MemoryWatch(recorder)
        self._schedule: WindowSchedule | None = None
        self._learning = self._detail_taken = False
        self._early_detail_taken: set[bool] = set()  # while learning (True), and before (False)
        self._detail_thread = self._cycles_at_stage = 0
        self._stage_began = self._whole_tick_at = self._now()
        self._drawing_seconds = 0.0
        self._steps_before_drawing = 0
        self._quiet_until = 0.0  # no cycle that ends before then has anything to do
        self._meter.on_step = self._on_step
        self._meter.on_update = self._on_update

    def beat(self) -> None:
        """Call this every `BEAT_SECONDS`, so that a long cycle or a hang still shows progress and leaves a record."""
        recorder = self._recorder
        for callback in recorder.on_beat:
            callback()
        if not self._is_recording():
            return
        if self._tick_is_due():
            recorder.restore_probes()
        is_timed = recorder.stage in ("warmup", "settling", "steady")
        recorder.may_count_only = is_timed and self._seconds_in_stage() > _COUNT_ONLY_AFTER_SECONDS
        recorder.sample_if_blocked()
        if self._now() - recorder.ticked_at > 2 * max(_USUAL_TICK_SECONDS, self._tick_interval()):
            with recorder.lock:
                self._tick(whole=False)

    def finish(self, reason: str, error: BaseException | None = None) -> None:
        """Write out everything and stop. The reason is `time-limit`, `finished`, or `stopped` by the launcher."""
        recorder = self._recorder
        if not self._is_recording():
            return
        recorder.sampler.stop()
        if recorder.experimenting and reason == "finished":  # the experiment ended it, after the time was up
            reason, error = "time-limit", None
        recorder.stopping = reason == "stopped" or (error is not None and not self._settings.is_block)
        with recorder.lock, recorder.shielded():
            self._tick(whole=False)
            recorder.stage = "done"
        if self._schedule and _thread.get_ident() == self._detail_thread:
            with recorder.shielded():
                self._schedule.close()
        self._take_census(take_census)
        for closing in (self._write_skid, self._write_sources, *recorder.instruments.closing):
            with recorder.shielded():
                closing()
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        end: dict[str, Any] = {"reason": reason, "error": None if error is None else describe_error(error)}
        with recorder.shielded():
            trials.run(recorder, end)
        recorder.write("end", **end)

    def forget(self) -> None:
        """Switch off whatever is open and record nothing of it, as a forked child must."""
        if self._schedule:
            with contextlib.suppress(Exception):
                self._schedule.close(keep=False)

    def _is_recording(self) -> bool:
        """A child process stays silent until it steps or learns."""
        return self._recorder.stage != "done" and (self._is_root or self._recorder.stage != "startup")

    # What the meter reports

    def _on_step(self) -> None:
        recorder = self._recorder
        if self._now() < self._meter.alert_at:
            return
        with recorder.shielded():
            if recorder.stage == "detail":
                self._advance_detail("step")
            elif recorder.stage == "done":
                self._meter.alert_at = inf
            elif self._meter.step_calls == 0:  # an update before this was pre-training, and not the loop
                self._enter("warmup")
                self._learning = False
            elif not self._learning:
                self._on_step_before_learning()
            else:
                self._meter.alert_at = inf

    def _on_step_before_learning(self) -> None:
        recorder = self._recorder
        if recorder.stage == "warmup" and not recorder.has_learner:
            self._enter("settling")
        elif recorder.stage == "warmup":
            self._tick_if_due()
            self._skip_frame_cap_if_it_dominates()
        elif recorder.has_learner:
            self._enter("warmup")
        else:
            self._on_cycle_end()
        if recorder.stage != "detail":
            self._meter.alert_at = self._whole_tick_at + self._tick_interval()

    def _skip_frame_cap_if_it_dominates(self) -> None:
        recorder, waited = self._recorder, self._seconds_in_stage()
        mostly_drawing = waited > _SKIP_FRAME_CAP_AFTER_SECONDS and self._drawing_seconds > waited / 2
        if mostly_drawing and not recorder.skip_frame_cap and not self._settings.full:
            recorder.skip_frame_cap = True
            recorder.note("hurried", steps=self._meter.steps, seconds=waited, drawing=self._drawing_seconds)

    def _on_update(self) -> None:
        recorder = self._recorder
        if recorder.stage == "done" or not (self._meter.cycle_counter.just_began or recorder.stage == "detail"):
            return
        if self._now() < self._quiet_until or (recorder.is_preparing and self._learning):
            return
        with recorder.shielded():
            if recorder.stage == "detail":
                self._advance_detail("update")
            elif not self._learning:
                self._learning, recorder.skip_frame_cap = True, False
                self._enter("settling")
                if self._settings.detail == "only" and not recorder.is_preparing:
                    self._start_detail()
            else:
                self._on_cycle_end()

    def _on_cycle_end(self) -> None:
        recorder, settings = self._recorder, self._settings
        in_stage = self._seconds_in_stage()
        if settings.detail == "only":
            self._start_detail()
        elif self._wants_early_detail() and in_stage >= _EARLY_DETAIL_AFTER_SECONDS:
            self._early_detail_taken.add(self._learning)
            self._start_detail(early=True)
        elif recorder.stage == "settling" and self._has_settled():
            if in_stage < _LONG_CYCLE_SECONDS or self._cycles_in_stage() > 1:
                self._enter("steady")
            else:
                recorder.stage = "steady"
                recorder.write("settled_at_once")
                self._on_cycle_end()
        elif self._is_in_closing_demo():
            self.finish("time-limit")  # with no detail, so the launcher runs the script again for that
        elif recorder.stage == "steady" and in_stage >= self._seconds_before_detail():
            self._start_detail()
        else:
            self._tick_if_due()

    # Questions about the run so far

    def _seconds_in_stage(self) -> float:
        return self._now() - self._stage_began

    def _cycles_in_stage(self) -> int:
        return self._meter.cycles - self._cycles_at_stage

    def _has_settled(self) -> bool:
        """Building a captured function starts the wait anew, unless the building never ends."""
        in_stage, needed = self._seconds_in_stage(), min(_SETTLE_SECONDS, self._settings.seconds)
        is_built = self._now() - self._recorder.prepared_at >= needed or in_stage > _LONGEST_PREPARING_SECONDS
        return in_stage >= max(needed, self._settings.after) and is_built

    def _wants_early_detail(self) -> bool:
        return self._settings.is_block and self._learning not in self._early_detail_taken and self._may_take_detail()

    def _may_take_detail(self) -> bool:
        """Only the thread that opens a window can close it, and a block must leave none open."""
        if self._settings.is_block and _thread.get_ident() != self._recorder.sampler.main_thread:
            return False
        return not self._detail_taken and (self._is_root or self._learning)

    def _is_in_closing_demo(self) -> bool:
        """Whether a script with no learner to watch has finished training, and now only shows what it learned."""
        if self._learning or self._settings.full or not self._is_root or not self._drawing_seconds:
            return False
        demo_steps = self._meter.steps - self._steps_before_drawing
        has_trained = self._steps_before_drawing > max(
            _FEWEST_TRAINING_STEPS, _TRAINING_STEPS_PER_DEMO_STEP * demo_steps
        )
        return has_trained and self._seconds_in_stage() >= self._settings.seconds

    def _seconds_before_detail(self) -> float:
        if not self._may_take_detail():
            return inf  # a worker that only steps is timed for as long as its learner is
        seconds = self._settings.seconds
        return min(seconds, _FULL_RUN_DETAIL_AFTER_SECONDS) if self._settings.full else seconds

    # Ticks and stages

    def _tick_interval(self) -> float:
        """Short at first, so that a run of 50 ms has ticks too, and long later, so that a day's run stays small."""
        in_stage = self._seconds_in_stage()
        return max(_SHORTEST_TICK_SECONDS, min(_USUAL_TICK_SECONDS, in_stage / 10), in_stage / 500)

    def _tick_is_due(self) -> bool:
        return self._now() - self._whole_tick_at >= self._tick_interval()

    def _tick_if_due(self) -> None:
        if not self._tick_is_due():
            return
        with self._recorder.lock:
            self._tick(whole=True)
        self._choose_sampler()
        if self._learning and self._recorder.stage == "steady":
            stage_end = self._stage_began + self._seconds_before_detail()
            self._quiet_until = min(self._whole_tick_at + self._tick_interval(), stage_end)

    def _tick(self, whole: bool, next_stage: str | None = None) -> None:
        if not self._drawing_seconds:
            self._steps_before_drawing = self._meter.steps
        self._drawing_seconds += self._meter.probes["render"].seconds
        self._recorder.tick(whole, next_stage)
        if whole:
            self._whole_tick_at = self._now()

    def _enter(self, stage: str) -> None:
        """Change stage. The recorder's own work in between is a `pause`, which no figure includes."""
        recorder = self._recorder
        recorder.may_count_only, self._quiet_until = False, 0.0
        recorder.restore_probes()
        recorder.sampler.quicken()
        if not self._is_recording():
            recorder.sampler.start()
        with recorder.lock:
            self._tick(whole=True, next_stage="pause")
        if stage == "settling" and self._settings.detail != "only":
            imports.make_up_for_skipped_collections()
        if stage != "detail" and not self._detail_taken:
            self._take_census(take_lengths)
            self._memory.begin_stage()
        if stage in ("warmup", "settling"):
            recorder.skid.forget_weights()
        with recorder.lock:
            self._tick(whole=True, next_stage=stage)
        if stage == "steady":
            recorder.active_since = self._stage_began
        self._stage_began, self._cycles_at_stage = self._now(), self._meter.cycles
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

    def _write_skid(self) -> None:
        if moves := self._recorder.skid.moves():
            self._recorder.write("skid", moves=moves)

    def _write_sources(self) -> None:
        """Record all the user's modules, whether they ran or not, because a safe fix must have read every one."""
        user_code = self._recorder.user_code
        for module in user_code.modules():
            for path in filter(user_code.has_file, user_code.files_of(module)):
                self._recorder.stacks.add_source(path)

    # The detail stage

    def _start_detail(self, early: bool = False) -> None:
        recorder = self._recorder
        if self._settings.detail == "never":
            self._enter("detail")
            self.finish("time-limit")
            return
        with recorder.lock:
            if self._detail_taken:
                return  # another thread got here first
            self._detail_taken = not early
        cycle_seconds = self._seconds_in_stage() / max(1, self._cycles_in_stage())
        self._enter("detail")
        recorder.sampler.stop()
        self._meter.alert_at = 0.0
        self._detail_thread = _thread.get_ident()
        self._schedule = WindowSchedule(recorder, self._memory, cycle_seconds, self._learning, early)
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
                schedule.close()
        if self._settings.full:
            self._write_skid()  # now too, in case the run is killed
            self._enter("settling" if self._learning else "steady")
            self._recorder.sampler.start()
        else:
            self.finish("time-limit")


def describe_error(error: BaseException) -> str:
    """An exception's type and message, as the last line of a traceback has them."""
    return f"{type(error).__name__}: {error}"[:_LONGEST_ERROR]
