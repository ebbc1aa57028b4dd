"""Pass the script's steps, updates and end on to the task that the launcher's plan names."""

from __future__ import annotations

import _thread
import atexit
import json
import math
import os
import sys
import time
import traceback
from collections.abc import Callable
from typing import Any

from hotloop_recorder import launcher
from hotloop_recorder.guard import real
from hotloop_recorder.patching import Function, hide_frame, replace
from hotloop_recorder.probes.environments import Environments
from hotloop_recorder.recorder import Recorder
from hotloop_recorder.settings import WITNESS_VARIABLE
from hotloop_recorder.witness import instrument
from hotloop_recorder.witness.channel import Channel
from hotloop_recorder.witness.observer import Observer
from hotloop_recorder.witness.race import Racer
from hotloop_recorder.witness.stopwatch import Stopwatch
from hotloop_recorder.witness.task import Task

_TASKS: dict[str, type[Task]] = {"observe": Observer, "time": Stopwatch, "race": Racer}
_STEPS_AT_FULL_FRAME_CAP = 3  # so that a window opens as it normally would
_BEAT_SECONDS = 0.5
_LONGEST_MESSAGE = 300
_exit, _sleep = os._exit, time.sleep


def start(recorder: Recorder, environments: Environments, is_root: bool) -> None:
    """Take over from the profiler in this process. Only the script's first process is watched."""
    _thread.start_new_thread(_end_with_the_launcher, (recorder.settings.launcher_pid,))
    meter = recorder.meter
    meter.alert_at = math.inf
    meter.on_step = meter.on_update = lambda: None
    for probe in meter.probes.values():
        probe.stacks_left_to_record = 0
    instrument.set_hooks(instrument.Hooks())  # a worker may be sent a function that calls them
    if is_root:
        _Session(recorder, environments, json.loads(real.read(os.environ[WITNESS_VARIABLE])))


def _end_with_the_launcher(pid: int) -> None:
    has_ended = launcher.watch(pid)
    while not has_ended():
        _sleep(_BEAT_SECONDS)
    _exit(1)


class _Session:
    def __init__(self, recorder: Recorder, environments: Environments, plan: dict[str, Any]) -> None:
        self._recorder = recorder
        self._meter = recorder.meter
        self._pid = os.getpid()
        self._channel = Channel(recorder.settings.folder)
        self._lock = _thread.RLock()
        self._task = _TASKS[plan["type"]](recorder, self._channel, plan)
        environments.around_step = self._around_step
        environments.around_reset = self._around_reset
        self._meter.on_update = self._after_update
        atexit.register(self._at_exit)
        replace(os, "_exit", self._around_exit)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._after_fork)

    def _around_step(self, step: Function) -> Function:
        meter = self._meter

        def wrapper(*args: Any, **kwargs: Any) -> Any:
            before, task = meter.step_calls, self._task
            if meter.inside() != "env":
                args = self._call(task.before_step, args)
            try:
                result = step(*args, **kwargs)
            except BaseException as error:
                hide_frame(error)
                raise
            if meter.step_calls == before or meter.inside() == "env":
                return result
            if not task.is_learning:
                task.is_learning = not task.has_optimizer
                is_waiting = not task.is_learning and meter.step_calls >= _STEPS_AT_FULL_FRAME_CAP
                self._recorder.skip_frame_cap = is_waiting
            task.at_cycle_start = not task.has_optimizer
            return self._call(task.after_step, (*args, *kwargs.values()), result)

        return wrapper

    def _around_reset(self, reset: Function) -> Function:
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if args and self._meter.inside() != "env":
                self._call(self._task.before_reset, args[0], kwargs)
            try:
                return reset(*args, **kwargs)
            except BaseException as error:
                hide_frame(error)
                raise

        return wrapper

    def _around_exit(self, exit_at_once: Function) -> Function:
        def wrapper(status: int) -> None:
            self._at_exit()
            exit_at_once(status)

        return wrapper

    def _after_update(self) -> None:
        task = self._task
        task.at_cycle_start = not task.has_steps or (
            self._meter.cycle_counter.just_began and self._meter.step_calls > 0
        )
        if task.at_cycle_start and not task.is_learning:
            task.is_learning, self._recorder.skip_frame_cap = True, False
        self._call(task.after_update)

    def _call(self, function: Callable[..., Any], *args: Any) -> Any:
        """Call the task. A fault of ours ends the run, and must not look like the script's."""
        try:
            with self._lock:
                return function(*args)
        except Exception:
            self._channel.send("failure", traceback=traceback.format_exc(limit=-4))
            _exit(1)

    def _after_fork(self) -> None:
        self._task.leave_child()
        self._task = Task(self._recorder, self._channel, self._task.plan)
        self._lock = _thread.RLock()

    def _at_exit(self) -> None:
        if os.getpid() == self._pid:
            error = getattr(sys, "last_value", None)
            self._call(self._task.at_end, None if error is None else _describe(error, self._recorder))


def _describe(error: BaseException, recorder: Recorder) -> dict[str, Any]:
    frames = traceback.extract_tb(error.__traceback__)
    users = [frame for frame in frames if recorder.user_code.has_file(frame.filename)]
    message = f"{type(error).__name__}: {error}".strip().partition("\n")[0][:_LONGEST_MESSAGE]
    if not users:
        return {"message": message}
    place = users[-1]
    return {"message": message, "code": place.line or "", "file": place.filename, "line": place.lineno or 0}
