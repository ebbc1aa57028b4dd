"""Everything that one process records, and the way out to its spool."""

from __future__ import annotations

import _thread
import contextlib
import gc
import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from time import perf_counter
from types import FrameType
from typing import Any

from hotloop_recorder.detail.instruments import Instruments
from hotloop_recorder.meter import Meter, Probe
from hotloop_recorder.sampler import Sampler
from hotloop_recorder.settings import Settings
from hotloop_recorder.spool import Spool
from hotloop_recorder.stacks import Stacks
from hotloop_recorder.user_code import UserCode

_MOST_OF_ONE_EVENT = 200
_BLOCKED_SECONDS = 0.1


class Recorder:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.spool = Spool(settings.folder)
        self.user_code = UserCode(settings.main_package)
        self.stacks = Stacks(self.user_code, self.spool)
        self.meter = Meter()
        self.meter.on_call = self._note_call
        self.sampler = Sampler(self._sample, settings.seconds)
        self.instruments = Instruments()
        self.has_learner = False  # an optimizer exists, so updates are worth waiting for
        self.hurrying = False  # simulators skip their frame cap while this is set
        self.stopping = False  # the launcher wants the process gone, so there is no time for trials
        self.may_rest = self.resting = self.rested = False  # see probes/resting.py
        self.wake_probes: Callable[[], None] = lambda: None
        self.after_sample: Callable[[], None] | None = None
        self._origin = perf_counter() - (time.time() - settings.started)
        self._begin()

    def restart(self) -> None:
        """Start afresh in a forked child."""
        self.may_rest = False
        self.wake_probes()
        for part in (self.spool, self.stacks, self.meter, self.sampler):
            part.restart()
        self._begin()

    def _begin(self) -> None:
        self.lock = _thread.allocate_lock()
        self.stage = "startup"
        self.active_since = 0.0  # threads that have not stepped or updated since then are not sampled
        self.ticked_at = self._sampled_at = perf_counter()
        self._cpu = time.process_time()
        self._samples: dict[tuple[int, str], float] = {}
        self.busiest_cores = 0.0
        self.probes_seen: set[str] = set()
        self._counts: dict[str, int] = {}

    def announce(self, is_root: bool) -> None:
        self.write("process", pid=os.getpid(), root=is_root, python=".".join(map(str, sys.version_info[:3])))

    def write(self, event: str, **fields: Any) -> None:
        self.stacks.flush()
        self.spool.write(event, **fields)

    def note(self, event: str, **fields: Any) -> None:
        """Record that something happened at the caller's stack. A flood of one event is cut short."""
        self._counts[event] = self._counts.get(event, 0) + 1
        if self._counts[event] <= _MOST_OF_ONE_EVENT and (self.stage != "done" or event != "optimizer_built"):
            self.write(event, node=self.stacks.node(sys._getframe()), time=self.now(), **fields)

    def existing(self, *classes: type) -> list[Any]:
        """The objects of these classes that were made before a block began."""
        objects = gc.get_objects() if self.settings.is_block else []
        return [found for found in objects if issubclass(type(found), classes)]

    def now(self) -> float:
        return round(perf_counter() - self._origin, 6)

    @contextlib.contextmanager
    def shielded(self) -> Iterator[None]:
        """A fault of ours goes into the recording, never into the user's program."""
        try:
            yield
        except Exception:
            self.note("failure", text=traceback.format_exc(limit=-6))

    def tick(self, whole: bool, next_stage: str | None = None) -> None:
        """Write what happened since the last tick. `whole` says that it ends where a cycle ends."""
        now, cpu = perf_counter(), time.process_time()
        samples, self._samples = self._samples, {}
        totals = self.meter.take()
        if self.stage == "steady":
            self.probes_seen.update(totals["probes"])
            self.busiest_cores = max(self.busiest_cores, (cpu - self._cpu) / max(0.05, now - self.ticked_at))
        self.write(
            "tick",
            time=round(now - self._origin, 6),
            seconds=round(now - self.ticked_at, 6),
            cpu_seconds=round(cpu - self._cpu, 6),
            stage=self.stage,
            whole=whole,
            threads=max(1, len(self.training_threads())),
            rested=self.rested,
            sampler=self.sampler.method,
            samples=[(node, probe, round(seconds, 5)) for (node, probe), seconds in samples.items()],
            **totals,
        )
        self.ticked_at, self._cpu, self.rested = now, cpu, self.resting
        if next_stage:
            self.stage = next_stage
            self._sampled_at = now

    def training_threads(self) -> list[int]:
        return [ident for ident, state in list(self.meter.threads.items()) if state.active_at > self.active_since]

    def sample_if_blocked(self) -> None:
        """No signal handler runs while the script waits on a lock or a read, so look from the calling thread."""
        if self.stage not in ("detail", "done") and perf_counter() - self._sampled_at > _BLOCKED_SECONDS:
            self._sample(sys._current_frames(), perf_counter())

    def _sample(self, frames: dict[int, FrameType], until: float) -> None:
        if self.stacks.interrupted() or not self.lock.acquire(blocking=False):
            return
        try:
            elapsed, self._sampled_at = until - self._sampled_at, until
            threads = list(frames) if len(frames) == 1 else self.training_threads() or [self.sampler.main_thread]
            for ident in threads:
                if ident in frames:
                    self._sample_thread(ident, frames[ident], elapsed)
            if self.resting and perf_counter() >= self.meter.alert_at:
                self.wake_probes()  # a tick is due, and a sudden end would lose all the steps since the last
            if self.after_sample:
                self.after_sample()
        except RecursionError:
            pass  # the script is near its own limit
        except Exception:
            self.note("failure", text=traceback.format_exc(limit=-6))
        finally:
            self.lock.release()

    def _sample_thread(self, ident: int, frame: FrameType, elapsed: float) -> None:
        state, place = self.meter.threads.get(ident), (frame.f_lasti, self.meter.step_calls)
        probe = state.probe.name if state else ""
        node, in_environment = self.stacks.sampled_node(frame)
        if ident != _thread.get_ident():
            # If it ran on meanwhile, a line could be seen under another line's probe, and be taken for a step.
            stayed = sys._current_frames().get(ident) is frame and place == (frame.f_lasti, self.meter.step_calls)
            if not stayed:
                return
        if self.resting and in_environment and not probe:
            probe = "env"
            self.meter.probes["env"].seconds += elapsed
        self._samples[node, probe] = self._samples.get((node, probe), 0.0) + elapsed

    def _note_call(self, probe: Probe, frame: FrameType) -> None:
        """A sample of no weight, so that even a call too quick to be sampled has a line."""
        if self.lock.acquire(blocking=False):
            try:
                probe.curious = max(0, probe.curious - 1)
                self._samples.setdefault((self.stacks.node(frame), probe.name), 0.0)
            finally:
                self.lock.release()
