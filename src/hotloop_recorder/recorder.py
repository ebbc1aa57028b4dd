"""Everything that one process records, and the way out to its spool."""

from __future__ import annotations

import _thread
import contextlib
import gc
import os
import sys
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from math import inf
from types import FrameType
from typing import Any

from hotloop_recorder.clock import Clock, QueueTimer, StoppableClock
from hotloop_recorder.inspection import is_a
from hotloop_recorder.instruments import Instruments
from hotloop_recorder.meter import Meter
from hotloop_recorder.sampling.sampler import Sampling
from hotloop_recorder.sampling.samples import Samples
from hotloop_recorder.sampling.skid import SkidCorrection
from hotloop_recorder.settings import Settings
from hotloop_recorder.spool import Spool
from hotloop_recorder.stacks import StackTable
from hotloop_recorder.step_sites import StepSites
from hotloop_recorder.user_code import UserCode

_MOST_OF_ONE_EVENT = 200
_BLOCKED_SECONDS = 0.1  # with no sample for this long, the script must be inside a call that no signal interrupts
_SHORTEST_CPU_READING_SECONDS = 0.05  # the CPU clock is too coarse for a shorter tick
_FRAMES_IN_A_FAILURE = 6


class Recorder:
    """Holds the parts that record, and writes their findings as ticks and events. The `Pacer` says when."""

    def __init__(self, settings: Settings, clock: Clock | None = None) -> None:
        self.settings = settings
        self.clock = clock or Clock()
        self.spool = Spool(settings.folder)
        self.user_code = UserCode(settings.main_package)
        self.stacks = StackTable(self.user_code, self.spool, self.clock)
        self.meter = Meter(self.clock)
        self.step_sites = StepSites(self.meter, self.stacks)
        self.skid = SkidCorrection(self.stacks, self.user_code, self.meter)
        self.samples = Samples(self.stacks, self.skid, self.meter)
        self.meter.on_call = self.samples.add_call
        self.sampler = Sampling(self._sample, settings.seconds, self.clock)
        self.instruments = Instruments()
        self.stacks.closure_code = self.meter.outside_optimizer(print).__code__
        self.has_learner = False  # an optimizer exists, so updates are worth waiting for
        self.skip_frame_cap = False  # simulators skip their frame cap while this is set
        self.has_captures, self.is_preparing, self.prepared_at = False, False, -inf  # see probes/captures.py
        self.steady_clock = StoppableClock(self.clock)  # leaves out the one-off work of building a captured function
        self.experimenting = False  # the learning checks force endings, so episodes and errors are not the script's own
        self.stopping = False  # the launcher wants the process gone, so there is no time for trials
        # See probes/count_only.py for these four.
        self.may_count_only = self.counting_only = self.tick_counted_only = False
        self.restore_probes: Callable[[], None] = lambda: None
        self.look_for_environments: Callable[[], None] | None = None  # see probes/handwritten.py
        self.on_beat: list[Callable[[], None]] = []  # called five times a second, from another thread
        self._launched_at = self.clock.now() - (time.time() - settings.started)
        self._begin()

    def restart(self) -> None:
        """Start afresh in a forked child."""
        self.may_count_only = False
        self.restore_probes()
        for part in (self.spool, self.stacks, self.meter, self.step_sites, self.skid, self.samples, self.sampler):
            part.restart()
        self._begin()

    def _begin(self) -> None:
        self.lock = _thread.allocate_lock()
        self.stage = "startup"
        self.active_since = 0.0  # threads that have not stepped or updated since then are not sampled
        self.ticked_at = self._sampled_at = self.clock.now()
        self.busiest_cores = 0.0
        self.probes_seen: set[str] = set()
        self._cpu_at_tick = self.clock.cpu_seconds()
        self._queue_timer = QueueTimer(self.clock)
        self._times_noted: Counter[str] = Counter()

    def announce(self, is_root: bool) -> None:
        """Write the process's first event."""
        self.write("process", pid=os.getpid(), root=is_root, python=".".join(map(str, sys.version_info[:3])))

    def write(self, event: str, **fields: Any) -> None:
        """Write an event. `hotloop/recording/events.py` lists their tags and fields."""
        self.stacks.flush()
        self.spool.write(event, **fields)

    def note(self, event: str, **fields: Any) -> None:
        """Record that something happened at the caller's stack. A flood of one event is cut short."""
        if self.experimenting and event != "failure":
            return
        self._times_noted[event] += 1
        is_from_a_trial = self.stage == "done" and event == "optimizer_built"  # see trials.py
        if self._times_noted[event] <= _MOST_OF_ONE_EVENT and not is_from_a_trial:
            self.write(event, node=self.stacks.node(sys._getframe()), time=self.now(), **fields)

    def existing(self, *classes: type) -> list[Any]:
        """The objects of these classes that were made before a block began."""
        objects = gc.get_objects() if self.settings.is_block else []
        return [found for found in objects if is_a(found, classes)]

    def now(self) -> float:
        """The seconds since the launch, which is how events tell the time."""
        return round(self.clock.now() - self._launched_at, 6)

    @contextlib.contextmanager
    def shielded(self) -> Iterator[None]:
        """Send a fault of ours into the recording, so that it never reaches the user's program."""
        try:
            yield
        except Exception:
            self.note_failure()

    def note_failure(self) -> None:
        """Record the exception that is being handled."""
        with contextlib.suppress(RecursionError):  # the script is near its own limit
            self.note("failure", text=traceback.format_exc(limit=-_FRAMES_IN_A_FAILURE))

    def tick(self, whole: bool, next_stage: str | None = None) -> None:
        """Write what happened since the last tick. `whole` says that it ends where a cycle ends."""
        now, cpu = self.clock.now(), self.clock.cpu_seconds()
        seconds, cpu_seconds = now - self.ticked_at, cpu - self._cpu_at_tick
        samples = self.samples.take()
        step_sites = self.step_sites.take()
        totals = self.meter.take()
        if self.experimenting:
            totals.update(episodes=0, returns=0.0, resets=0, steps=0, step_calls=0, updates=0, update_calls=0)
        if self.stage == "steady":
            self.probes_seen.update(totals["probes"])
            self.busiest_cores = max(self.busiest_cores, cpu_seconds / max(_SHORTEST_CPU_READING_SECONDS, seconds))
        threads = self.training_threads() or [self.sampler.main_thread]
        queued_seconds = self._queue_timer.take([self.meter.threads[thread].native_id for thread in threads])
        self.write(
            "tick",
            time=round(now - self._launched_at, 6),
            seconds=round(seconds, 6),
            cpu_seconds=round(cpu_seconds, 6),
            queued_seconds=queued_seconds and round(queued_seconds, 6),
            stage=self.stage,
            whole=whole,
            threads=len(threads),
            rested=self.tick_counted_only,
            sampler=self.sampler.method,
            samples=samples,
            step_sites=step_sites,
            **totals,
        )
        self.ticked_at, self._cpu_at_tick, self.tick_counted_only = now, cpu, self.counting_only
        if next_stage:
            self.stage = next_stage
            self._sampled_at = now

    def training_threads(self) -> list[int]:
        """The threads that have lately stepped or updated."""
        return [thread for thread, state in list(self.meter.threads.items()) if state.active_at > self.active_since]

    def sample_if_blocked(self) -> None:
        """Take a sample from the calling thread, since no signal handler runs while the script waits on a lock."""
        if self.stage not in ("detail", "done") and self.clock.now() - self._sampled_at > _BLOCKED_SECONDS:
            self._sample(sys._current_frames(), self.clock.now())

    def _sample(self, frames: dict[int, FrameType], until: float) -> None:
        try:
            threads = list(frames) if len(frames) == 1 else self.training_threads() or [self.sampler.main_thread]
            seconds = max(0.0, until - self._sampled_at)
            for thread in threads:
                if thread in frames and not self.samples.add(thread, frames[thread], seconds, self.counting_only):
                    return
            self._sampled_at = until
            if self.counting_only or self.look_for_environments:
                self._tend_probes()
        except RecursionError:
            pass  # the script is near its own limit
        except Exception:
            self.note_failure()

    def _tend_probes(self) -> None:
        if not self.lock.acquire(blocking=False):
            return
        try:
            if self.counting_only and self.clock.now() >= self.meter.alert_at:
                self.restore_probes()  # a tick is due, and a sudden end would lose all the steps since the last
            if self.look_for_environments:
                self.look_for_environments()
        finally:
            self.lock.release()
