"""Let the environment's probes rest in a very quick loop.

Timing a step and its share of the resets costs a microsecond or two, which is a tenth of a tabular agent's loop. There,
after a few dozen timed steps, the step keeps only a counter and the resets go unwatched until a tick is due. Steps are
still counted exactly, and the environment's time comes from the samples that land in it.
"""

from __future__ import annotations

import inspect
from time import perf_counter
from typing import Any

from hotloop_recorder.meter import Meter
from hotloop_recorder.patching import Function, disguise, hide_frame
from hotloop_recorder.probes.returns import Returns
from hotloop_recorder.recorder import Recorder

TIMED_STEPS = 32
_QUICK_STEP_SECONDS = 250e-6


class Resting:
    def __init__(self, recorder: Recorder, returns: Returns) -> None:
        self._recorder = recorder
        self._returns = returns
        self._meter = recorder.meter
        self._resets: list[tuple[Any, str, Function, Function]] = []
        self._swapped: list[tuple[Any, str, Function, Function]] = []
        self._counters: dict[Function, Function] = {}
        self._considered_at = 0.0
        self._steps_at_rest = self._rested_steps = 0
        self._estimated_resets = 0.0
        recorder.wake_probes = self.wake

    def add_reset(self, owner: Any, name: str, original: Function) -> None:
        self._resets.append((owner, name, getattr(owner, name), original))
        self._recorder.stacks.mark_as_environment(original)

    def consider(self, owner: Any, name: str, probed: Function, original: Function) -> None:
        """Called after every `TIMED_STEPS` timed steps of the only environment."""
        recorder, now = self._recorder, perf_counter()
        quick = now - self._considered_at < TIMED_STEPS * _QUICK_STEP_SECONDS
        self._considered_at = now
        if not (quick and recorder.may_rest and recorder.sampler.method == "signal") or recorder.resting:
            return
        if self._returns.awaited:
            return
        if original not in self._counters:
            self._counters[original] = disguise(_counter(self._meter, original), original)
            recorder.stacks.mark_as_environment(original)
        swaps = [(owner, name, probed, self._counters[original]), *self._resets]
        self._swapped = [swap for swap in swaps if vars(swap[0]).get(swap[1]) is swap[2]]
        for place, attribute, _, quiet in self._swapped:
            setattr(place, attribute, quiet)
        self._steps_at_rest = self._meter.step_calls
        recorder.resting = recorder.rested = True

    def wake(self) -> None:
        if not self._recorder.resting:
            return
        for place, attribute, probed, quiet in self._swapped:
            if vars(place).get(attribute) is quiet:
                setattr(place, attribute, probed)
        self._recorder.resting = False
        self._returns.resume()
        self._considered_at = perf_counter()

        meter = self._meter  # episodes are taken to have been as long as the watched ones
        rested = meter.step_calls - self._steps_at_rest
        self._rested_steps += rested
        watched_resets = meter.resets - int(self._estimated_resets)
        self._estimated_resets += rested * watched_resets / max(1, meter.step_calls - self._rested_steps)
        meter.resets = watched_resets + int(self._estimated_resets)


def _counter(meter: Meter, function: Function) -> Function:
    def usual(self: Any, action: Any) -> Any:  # half the cost of passing on any arguments
        meter.step_calls += 1
        try:
            return function(self, action)
        except BaseException as error:
            hide_frame(error)
            raise

    def general(*args: Any, **kwargs: Any) -> Any:
        meter.step_calls += 1
        try:
            return function(*args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            raise

    return usual if _parameters(function) == ["self", "action"] else general


def _parameters(function: Function) -> list[str]:
    parameters = inspect.signature(function, follow_wrapped=False).parameters.values()
    return [p.name if p.kind is p.POSITIONAL_OR_KEYWORD and p.default is p.empty else "?" for p in parameters]
