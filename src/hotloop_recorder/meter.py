"""Exact counts and timers at library boundaries. Samples only divide these totals among lines."""

from __future__ import annotations

import _thread
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from hotloop_recorder.clock import Clock
from hotloop_recorder.cycles import CycleCounter
from hotloop_recorder.patching import Function, hide_frame

COUNTERS = ("steps", "step_calls", "updates", "update_calls", "cycles", "resets", "episodes", "compilations")

# A probe times a call only inside probes of a lower rank: `fit` hides its backward pass, but an environment's step
# does not hide drawing.
RANKS = {"optimizer": 1, "backward": 2, "network": 3, "predict": 4, "update": 4, "fit": 4, "env": 5, "render": 6}

_STACKS_PER_TICK = 4  # recorded for each probe, so that even a call too quick to be sampled has a line


class Probe:
    """The time spent in one kind of library call, less the time in the probes nested within it."""

    __slots__ = ("name", "rank", "seconds", "stacks_left_to_record")

    def __init__(self, name: str) -> None:
        self.name = name
        self.rank = RANKS.get(name, 0)
        self.seconds = 0.0
        self.stacks_left_to_record = 0


OUTSIDE = Probe("")


class ThreadState:
    """Which probe a thread is in, and when it last stepped or updated."""

    __slots__ = ("active_at", "native_id", "probe")

    def __init__(self) -> None:
        self.probe = OUTSIDE
        self.active_at = 0.0
        self.native_id = _thread.get_native_id()


class _PerThread(_thread._local):
    def __init__(self, threads: dict[int, ThreadState]) -> None:
        self.state = threads[_thread.get_ident()] = ThreadState()


class Meter:
    """Running counts, and each probe's time since the last `take`. Its owner sets the three callbacks."""

    on_step: Callable[[], None]
    on_update: Callable[[], None]
    on_call: Callable[[Probe, FrameType], None]

    def __init__(self, clock: Clock) -> None:
        self.now = clock.now
        self.probes = {name: Probe(name) for name in RANKS}
        self.threads: dict[int, ThreadState] = {}
        self.local = _PerThread(self.threads)
        self.restart()

    def restart(self) -> None:
        """Start from zero, as a forked child must."""
        self.step_calls = self.extra_steps = self.updates = self.update_calls = self.resets = 0
        self.cycle_counter = CycleCounter()
        self.episodes, self.returns = 0, 0.0  # see probes/returns.py
        self.terminations = 0  # of those episodes, the ones that the environment called `terminated`
        self.compilations, self.compile_seconds = 0, 0.0  # see probes/compilations.py
        self.alert_at = 0.0  # a step after this moment calls `on_step`; the others stay on the fast path
        self._taken = dict.fromkeys(COUNTERS, 0)
        state = self.local.state
        state.probe, state.native_id = OUTSIDE, _thread.get_native_id()
        self.threads.clear()
        self.threads[_thread.get_ident()] = state
        self.take()

    @property
    def steps(self) -> int:
        """Transitions so far. One call of a vector environment makes several."""
        return self.step_calls + self.extra_steps

    @property
    def cycles(self) -> int:
        return self.cycle_counter.count

    def take(self) -> dict[str, Any]:
        """The counts and times since the last call, as fields of a tick."""
        totals = {name: getattr(self, name) for name in COUNTERS}
        counts = {name: totals[name] - self._taken[name] for name in COUNTERS}
        self._taken = totals
        probes = {}
        for probe in self.probes.values():
            if probe.seconds:
                probes[probe.name], probe.seconds = round(probe.seconds, 7), 0.0
            probe.stacks_left_to_record = _STACKS_PER_TICK
        returns, self.returns = self.returns, 0.0
        compile_seconds, self.compile_seconds = self.compile_seconds, 0.0
        return {**counts, "probes": probes, "returns": returns, "compile_seconds": compile_seconds}

    def inside(self) -> str:
        """The name of the probe that this thread is in, or an empty string."""
        return self.local.state.probe.name

    def count_update(self, count: int = 1) -> None:
        """Count one call that made `count` updates, and has just returned."""
        self.updates += count
        self.update_calls += 1
        self.cycle_counter.on_update(self.step_calls)
        self.local.state.active_at = self.now()
        self.on_update()

    def timed(self, name: str, after: Callable[[Any, Any, Any], None] | None = None) -> Callable[[Function], Function]:
        """A decorator that times calls under a probe, and then calls `after(args, kwargs, result)`.

        It does neither inside a probe of the same rank or a higher one.
        """
        probe, local, now = self.probes[name], self.local, self.now

        def wrap(function: Function) -> Function:
            def wrapper(*args: Any, **kwargs: Any) -> Any:
                state = local.state
                outer = state.probe
                hidden = outer.rank >= probe.rank
                if not hidden:
                    if probe.stacks_left_to_record:
                        self.on_call(probe, sys._getframe())
                    state.probe = probe
                    start = now()
                try:
                    result = function(*args, **kwargs)
                except BaseException as error:
                    hide_frame(error)
                    raise
                finally:
                    if not hidden:
                        spent = now() - start
                        state.probe = outer
                        outer.seconds -= spent
                        probe.seconds += spent
                if after and not hidden:
                    after(args, kwargs, result)
                return result

            return wrapper

        return wrap

    def outside_optimizer(self, closure: Function) -> Function:
        """Wrap the closure that an optimizer's `step` calls, so that its time is not the optimizer's."""
        optimizer = self.probes["optimizer"]

        def run_closure(*args: Any, **kwargs: Any) -> Any:
            state = self.local.state
            is_timed = state.probe is optimizer
            if is_timed:
                state.probe = OUTSIDE
            start = self.now()
            try:
                return closure(*args, **kwargs)
            except BaseException as error:
                hide_frame(error)
                raise
            finally:
                if is_timed:
                    state.probe = optimizer
                    optimizer.seconds -= self.now() - start

        return run_closure
