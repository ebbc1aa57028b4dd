"""Log each step and reset as the script sees it."""

from __future__ import annotations

import _thread
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from hotloop_recorder.learning.common import Stack, numpy
from hotloop_recorder.learning.transitions import (
    AUTORESET,
    TERMINAL,
    TRUNCATED,
    Episode,
    Transition,
    TransitionLog,
    keys_of,
)
from hotloop_recorder.patching import Function, TemporaryPatches, hide_frame
from hotloop_recorder.recorder import Recorder
from hotloop_recorder.wrappers import layers_of, own_attribute

_MOST_COPIES = 1024


class Copy:
    """One copy of the environment, and where its episode stands."""

    def __init__(self, number: int, member: Any) -> None:
        self.number = number
        self.member = member  # the object that steps, or None if it lives in another process
        self.state: int | None = None
        self.episode = Episode(None)
        self.steps = 0
        self.ended = ""  # how its last step ended, until it is reset
        self.forced = ""  # the ending that the experiment has asked of the step under way

    def restart(self, first: int | None) -> None:
        episode = Episode(first)
        self.episode.following = episode
        self.episode, self.state, self.ended = episode, first, ""


class Tapped:
    """An environment that the script steps, which may hold many copies."""

    def __init__(self, env: Any, first_number: int) -> None:
        self.env = env
        innermost = layers_of(env)[-1]
        size = own_attribute(innermost, "num_envs")
        self.is_vector = isinstance(size, int) and 0 < size <= _MOST_COPIES
        members = (own_attribute(innermost, "envs") or [None] * size) if self.is_vector else [env]
        self.copies = [Copy(first_number + index, member) for index, member in enumerate(members)]
        mode = (own_attribute(innermost, "metadata") or {}).get("autoreset_mode") if self.is_vector else None
        self.resets_on_next_step = getattr(mode, "value", mode) == "NextStep"
        self.resets_on_same_step = self.is_vector and not self.resets_on_next_step
        self.returned: list[tuple[Any, list[int | None]]] = []  # the episode's first array and its latest, with keys

    @property
    def action_space(self) -> Any:
        """The space of one copy's action, if the environment has one."""
        name = "single_action_space" if own_attribute(self.env, "single_action_space") is not None else "action_space"
        return own_attribute(self.env, name)


class Outcome(NamedTuple):
    """A step's result, with one entry for each copy."""

    rewards: list[float]
    endings: list[str]


class Intervention(Protocol):
    """Changes what a step does."""

    def before_step(self, tapped: Tapped) -> None: ...

    def after_step(self, tapped: Tapped, result: tuple[Any, ...]) -> tuple[Any, ...]: ...


class EnvironmentTap:
    """Wraps the step function that the recorder counts, and the reset that goes with it."""

    def __init__(self, recorder: Recorder, log: TransitionLog) -> None:
        self._recorder = recorder
        self._log = log
        self._thread = _thread.get_ident()
        self._patches = TemporaryPatches()
        self._is_open = True
        self.environments: dict[int, Tapped] = {}
        self.stack: Stack = []  # of the script's step
        self.on_action: list[Callable[[Tapped, list[Any]], None]] = []
        self.intervention: Intervention | None = None
        for owner, name in recorder.instruments.step_functions():
            if isinstance(owner, type):
                self._patches.wrap(owner, name, self._tapping(self._before_step, self._after_step))

    def close(self) -> None:
        self._is_open = False
        self._patches.undo()

    def _tapping(self, before: Function, after: Function) -> Callable[[Function], Function]:
        recorder = self._recorder

        def wrap(function: Function) -> Function:
            def wrapper(env: Any, *args: Any, **kwargs: Any) -> Any:
                is_outermost = self._is_open and _thread.get_ident() == self._thread and not recorder.meter.inside()
                noted = None
                if is_outermost:
                    with recorder.shielded():
                        noted = before(env, next(iter((*args, *kwargs.values())), None))
                try:
                    result = function(env, *args, **kwargs)
                except BaseException as error:
                    hide_frame(error)
                    raise
                if noted is not None and self._is_open:
                    with recorder.shielded():
                        result = after(noted, result)
                return result

            return wrapper

        return wrap

    def _before_step(self, env: Any, action: Any) -> tuple[Tapped, list[Any]]:
        tapped = self.environments.get(id(env)) or self._meet(env)
        actions = _actions_in(action, len(tapped.copies))
        for listener in self.on_action:
            listener(tapped, actions)
        self._notice_overwriting(tapped)
        if self.intervention:
            self.intervention.before_step(tapped)
        return tapped, actions

    def _meet(self, env: Any) -> Tapped:
        tapped = Tapped(env, sum(len(known.copies) for known in self.environments.values()))
        self.environments[id(env)] = tapped
        self.stack = self.stack or self._recorder.stacks.read(sys._getframe())
        self._patches.wrap(type(env), "reset", self._tapping(self._before_reset, self._after_reset))
        space = tapped.action_space
        if type(space).__name__ == "Discrete":
            self._log.action_count = self._log.action_size = int(space.n)
        elif type(space).__name__ == "Box":
            self._log.action_size = int(space.low.size)
        return tapped

    def _after_step(self, noted: tuple[Tapped, list[Any]], result: Any) -> Any:
        tapped, actions = noted
        outcome = outcome_of(result, len(tapped.copies))
        if outcome is None:
            return result
        if self.intervention:
            result = self.intervention.after_step(tapped, result)
            outcome = outcome_of(result, len(tapped.copies))
            assert outcome is not None
        keys = self._observe(tapped, result[0])
        for copy, key, action, reward, ending in zip(tapped.copies, keys, actions, *outcome):
            only_resets = tapped.resets_on_next_step and bool(copy.ended)
            self._log_step(copy, key, action, reward, AUTORESET if only_resets else ending)
            if only_resets or (ending and tapped.resets_on_same_step):
                copy.restart(key)
        return result

    def _log_step(self, copy: Copy, key: int | None, action: Any, reward: float, ending: str) -> None:
        transition = Transition(
            state=copy.state,
            successor=key,
            action=action,
            reward=reward,
            ending=ending,
            episode=copy.episode,
            copy=copy.number,
            serial=copy.steps,
            updates_before=self._recorder.meter.update_calls,
            in_experiment=self.intervention is not None,
            forced=bool(copy.forced),
        )
        self._log.add(transition)
        copy.state, copy.ended, copy.forced = key, ending, ""
        copy.steps += 1
        copy.episode.steps += 1

    def _before_reset(self, env: Any, _argument: Any) -> Tapped | None:
        return self.environments.get(id(env))

    def _after_reset(self, tapped: Tapped, result: Any) -> Any:
        has_info = type(result) is tuple and len(result) == 2 and isinstance(result[1], dict)
        tapped.returned.clear()
        for copy, key in zip(tapped.copies, self._observe(tapped, result[0] if has_info else result)):
            copy.restart(key)
        return result

    def _observe(self, tapped: Tapped, observation: Any) -> list[int | None]:
        try:
            keys = self._log.observe(observation, len(tapped.copies))
        except ValueError:  # its parts differ in shape
            return [None] * len(tapped.copies)
        if type(observation) is numpy().ndarray and keys[0] is not None:
            if any(array is observation and before != keys for array, before in tapped.returned):
                self._log.overwritten += 1
            tapped.returned[1:] = [(observation, keys)]
        return keys

    def _notice_overwriting(self, tapped: Tapped) -> None:
        if any(keys_of(array.reshape(len(keys), -1)) != keys for array, keys in tapped.returned):
            self._log.overwritten += 1


def outcome_of(result: Any, copies: int) -> Outcome | None:
    """Read `observation, reward, done, ...` in Gymnasium's form or the older one. Any other form gives None."""
    if type(result) is not tuple or len(result) < 3:
        return None
    rewards, done = _numbers(result[1], copies), _numbers(result[2], copies)
    if rewards is None or done is None or not set(done) <= {0, 1}:
        return None
    if len(result) > 4:
        truncated = _numbers(result[3], copies) or [0.0] * copies
        endings = [TERMINAL if ended else TRUNCATED if cut else "" for ended, cut in zip(done, truncated)]
        return Outcome(rewards, endings)
    infos = result[3] if len(result) == 4 and type(result[3]) in (list, tuple) else [result[-1]] * copies
    cuts = [isinstance(info, dict) and info.get("TimeLimit.truncated", False) for info in infos]
    return Outcome(rewards, [(TRUNCATED if cut else TERMINAL) if ended else "" for ended, cut in zip(done, cuts)])


def _numbers(value: Any, count: int) -> list[float] | None:
    np = numpy()
    if not isinstance(value, (int, float, np.generic, np.ndarray)) or np.size(value) != count:
        return None
    array = np.asarray(value)
    return [float(number) for number in array.reshape(-1)] if array.dtype.kind in "fiub" else None


def _actions_in(action: Any, copies: int) -> list[Any]:
    """Return a copy of each copy's action as a flat array, or None for one that is not made of plain numbers."""
    np = numpy()
    is_flat_list = type(action) in (list, tuple) and all(isinstance(part, (int, float, np.generic)) for part in action)
    if not (is_flat_list or isinstance(action, (int, float, np.generic, np.ndarray))):
        return [None] * copies
    array = np.array(action)
    if array.dtype.kind not in "fiu" or not array.size or array.size % copies:
        return [None] * copies
    return list(array.reshape(copies, -1))
