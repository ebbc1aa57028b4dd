"""Count and time steps, whatever library the environment comes from.

Only the outermost `step` counts, so a wrapper that skips four frames makes one step. The probes on the inner ones take
themselves off, which keeps the cost at one probe a step however deep the wrappers go.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from time import perf_counter
from typing import Any, NamedTuple

from hotloop_recorder.patching import Function, assign, disguise, hide_frame, is_disguised, replace
from hotloop_recorder.probes.resting import TIMED_STEPS, Resting
from hotloop_recorder.probes.returns import Returns
from hotloop_recorder.recorder import Recorder

LIBRARY_CONFIDENCE = 100
_NESTED_CALLS_BEFORE_RETIRING = 50


class Family(NamedTuple):
    """How to read one kind of environment."""

    describe: Callable[[Any], dict[str, Any]]
    size: Callable[[Any], int] | None = None  # transitions per call, if not one
    confidence: int = LIBRARY_CONFIDENCE  # where two rivals both step, the likelier one is the environment


def each_subclass(base: Any, visit: Callable[[Any], None]) -> None:
    """Visit the class, its subclasses so far, and those yet to be defined."""
    own_hook = vars(base).get("__init_subclass__")

    def on_subclass(cls: Any, /, **kwargs: Any) -> None:
        if own_hook:
            own_hook.__func__(cls, **kwargs)
        else:
            super(base, cls).__init_subclass__(**kwargs)
        visit(cls)

    assign(base, "__init_subclass__", classmethod(on_subclass))
    waiting = [base]
    while waiting:
        cls = waiting.pop()
        visit(cls)
        waiting += type.__subclasses__(cls)


def defines(cls: Any, name: str) -> bool:
    """Whether the class itself has a plain method of this name that no probe has wrapped yet."""
    method = vars(cls).get(name)
    return type(method) is type(defines) and not is_disguised(method)


class Environments:
    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self.confidence = 0
        self.returns = Returns(recorder.meter)
        self.reset_watchers: list[Callable[[Any], None]] = [self.returns.on_reset]
        self.around_step: Callable[[Function], Function] = lambda step: step  # the witness wraps the probes
        self.around_reset: Callable[[Function], Function] = lambda reset: reset
        self.resting = Resting(recorder, self.returns)
        self._steps: dict[Any, _Step] = {}

    def probe_class(self, cls: Any, family: Family) -> None:
        if defines(cls, "step"):
            self.probe_step(cls, "step", family)
        if defines(cls, "reset"):
            self.probe_reset(cls, "reset")
        if defines(cls, "render"):
            replace(cls, "render", self._hurriable)

    def probe_step(self, owner: Any, name: str, family: Family) -> None:
        self._steps[owner] = _Step(self, owner, name, family)

    def probe_reset(self, owner: Any, name: str) -> None:
        meter = self.recorder.meter
        timed = meter.timed("env")

        def wrap(function: Function) -> Function:
            inner = timed(function)

            def wrapper(*args: Any, **kwargs: Any) -> Any:
                if meter.inside() != "env" and args and self.recorder.stage != "done":
                    meter.resets += 1
                    self._before_reset(args[0])
                try:
                    return inner(*args, **kwargs)
                except BaseException as error:
                    hide_frame(error)
                    raise

            return self.around_reset(wrapper)

        original = getattr(owner, name)
        replace(owner, name, wrap)
        self.resting.add_reset(owner, name, original)

    def _before_reset(self, env: Any) -> None:
        for cls in type(env).__mro__:
            if cls in self._steps:  # an inner class of one environment may be the outermost of another
                self._steps[cls].arm()
                break
        for watcher in self.reset_watchers:
            watcher(env)

    def _hurriable(self, function: Function) -> Function:
        recorder = self.recorder
        inner = recorder.meter.timed("render")(function)

        def wrapper(env: Any, *args: Any, **kwargs: Any) -> Any:
            if recorder.hurrying:
                mode = kwargs.get("mode", args[0] if args else getattr(env, "render_mode", None) or "human")
                if mode == "human":
                    return None
            try:
                return inner(env, *args, **kwargs)
            except BaseException as error:
                hide_frame(error)
                raise

        return wrapper

    def is_only(self, step: _Step) -> bool:
        """A probe still on an inner layer would take itself for the outermost, once the one around it rests."""
        return not any(other.accepted or other.is_nested for other in self._steps.values() if other is not step)

    def accept(self, step: _Step, env: Any) -> bool:
        """Called when a step function first runs outermost. Says whether it is the environment."""
        if step.family.confidence < self.confidence:
            return False
        self.resting.wake()
        if step.family.confidence > self.confidence:
            self.confidence = step.family.confidence
            for rival in self._steps.values():
                rival.accepted = False
        with self.recorder.shielded():
            self.recorder.note("environment", **step.family.describe(env))
        return True


class _Step:
    def __init__(self, environments: Environments, owner: Any, name: str, family: Family) -> None:
        self.family = family
        self.accepted = False
        self._environments = environments
        self._owner, self._name = owner, name
        self._original = getattr(owner, name)
        self._wrapper = disguise(environments.around_step(self._build(self._original)), self._original)
        self._armed = False
        self._nested_calls = self._timed_calls = 0
        self.arm()

    @property
    def is_nested(self) -> bool:
        return self._armed and self._nested_calls > 0

    def arm(self) -> None:
        if not self._armed and getattr(self._owner, self._name) is self._original:
            self._armed, self._nested_calls = True, 0
            assign(self._owner, self._name, self._wrapper)

    def _retire(self) -> None:
        if getattr(self._owner, self._name) is self._wrapper:
            self._armed = False
            setattr(self._owner, self._name, self._original)

    def _counts(self, nested: bool, args: tuple[Any, ...]) -> bool:
        if not nested:
            self.accepted = self._environments.accept(self, args[0] if args else None)
            if not self.accepted:
                self._retire()
            return self.accepted
        self._nested_calls += 1
        if self._nested_calls > _NESTED_CALLS_BEFORE_RETIRING and not self.accepted:
            self._retire()
        return False

    def _consider_resting(self) -> None:
        self._timed_calls = 0
        if not self._nested_calls and not self.family.size and self._environments.is_only(self):
            with self._environments.recorder.shielded():
                self._environments.resting.consider(self._owner, self._name, self._wrapper, self._original)

    def _build(self, function: Function) -> Function:
        """`Meter.timed` written out with the counting, since this runs in loops of ten microseconds."""
        meter = self._environments.recorder.meter
        probe, local, size = meter.probes["env"], meter.local, self.family.size
        follow = self._environments.returns.on_step

        def step(*args: Any, **kwargs: Any) -> Any:
            state = local.state
            outer = state.probe
            if (outer is probe or not self.accepted) and not self._counts(outer is probe, args):
                try:
                    return function(*args, **kwargs)
                except BaseException as error:
                    hide_frame(error)
                    raise
            state.active_at = start = perf_counter()
            if start > meter.alert_at or probe.curious:
                meter.on_step()
                if probe.curious:
                    meter.on_call(probe, sys._getframe())
                start = perf_counter()
            state.probe = probe
            result = None
            try:
                result = function(*args, **kwargs)
                return result
            except BaseException as error:
                hide_frame(error)
                raise
            finally:
                spent = perf_counter() - start
                state.probe = outer
                outer.seconds -= spent
                probe.seconds += spent
                meter.step_calls += 1
                if size:
                    meter.extra_steps += size(args[0]) - 1
                if args:
                    follow(args[0], result, size is not None)
                self._timed_calls += 1
                if self._timed_calls >= TIMED_STEPS:
                    self._consider_resting()

        return step
