"""Exact counts and timers at library boundaries. Samples only divide these totals among lines."""

from __future__ import annotations

import _thread
import sys
from collections.abc import Callable
from time import perf_counter
from types import FrameType
from typing import Any

from hotloop_recorder.patching import Function, hide_frame

COUNTERS = ("steps", "step_calls", "updates", "update_calls", "cycles", "resets", "episodes")

# A probe times a call only inside probes of a lower rank: `fit` hides its backward pass, but an environment's step
# does not hide drawing.
RANKS = {"optimizer": 1, "backward": 2, "network": 3, "predict": 4, "update": 4, "fit": 4, "env": 5, "render": 6}


class Probe:
    __slots__ = ("curious", "name", "rank", "seconds")

    def __init__(self, name: str) -> None:
        self.name = name
        self.rank = RANKS.get(name, 0)
        self.seconds = 0.0
        self.curious = 0  # how many more calls should have their stack noted


OUTSIDE = Probe("")


class ThreadState:
    __slots__ = ("active_at", "probe")

    def __init__(self) -> None:
        self.probe = OUTSIDE
        self.active_at = 0.0  # when it last stepped or updated


class _PerThread(_thread._local):
    def __init__(self, threads: dict[int, ThreadState]) -> None:
        self.state = threads[_thread.get_ident()] = ThreadState()


class Meter:
    """Totals since the last `take`. The pacer sets the three callbacks."""

    on_step: Callable[[], None]
    on_update: Callable[[], None]
    on_call: Callable[[Probe, FrameType], None]

    def __init__(self) -> None:
        self.probes = {name: Probe(name) for name in RANKS}
        self.threads: dict[int, ThreadState] = {}
        self.local = _PerThread(self.threads)
        self.restart()

    def restart(self) -> None:
        self.step_calls = self.extra_steps = self.updates = self.update_calls = self.cycles = self.resets = 0
        self.episodes, self.returns = 0, 0.0  # see probes/returns.py
        self.alert_at = 0.0  # a step after this moment calls `on_step`; the others stay on the fast path
        self._taken = dict.fromkeys(COUNTERS, 0)
        self.local.state.probe = OUTSIDE
        self.take()

    @property
    def steps(self) -> int:
        """One call of a vector environment makes several."""
        return self.step_calls + self.extra_steps

    def take(self) -> dict[str, Any]:
        now = {name: getattr(self, name) for name in COUNTERS}
        counts = {name: now[name] - self._taken[name] for name in COUNTERS}
        self._taken = now
        probes = {}
        for probe in self.probes.values():
            if probe.seconds:
                probes[probe.name], probe.seconds = round(probe.seconds, 7), 0.0
            probe.curious = 4
        returns, self.returns = self.returns, 0.0
        return {**counts, "probes": probes, "returns": returns}

    def inside(self) -> str:
        """The name of the probe that this thread is in, or an empty string."""
        return self.local.state.probe.name

    def count_update(self, count: int = 1) -> None:
        self.updates += count
        self.update_calls += 1
        self.local.state.active_at = perf_counter()
        self.on_update()

    def timed(self, name: str, after: Callable[[Any, Any, Any], None] | None = None) -> Callable[[Function], Function]:
        """A wrapper that times calls under a probe, then calls `after(args, kwargs, result)` unless it was hidden."""
        probe, local = self.probes[name], self.local

        def wrap(function: Function) -> Function:
            def wrapper(*args: Any, **kwargs: Any) -> Any:
                state = local.state
                outer = state.probe
                hidden = outer.rank >= probe.rank
                if not hidden:
                    if probe.curious:
                        self.on_call(probe, sys._getframe())
                    state.probe = probe
                start = perf_counter()
                try:
                    result = function(*args, **kwargs)
                except BaseException as error:
                    hide_frame(error)
                    raise
                finally:
                    if not hidden:
                        spent = perf_counter() - start
                        state.probe = outer
                        outer.seconds -= spent
                        probe.seconds += spent
                if after and not hidden:
                    after(args, kwargs, result)
                return result

            return wrapper

        return wrap
