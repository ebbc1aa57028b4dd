"""One kind of call, on its way from being run plain to being replayed."""

import gc
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum, auto
from time import perf_counter
from typing import Any

import torch

from hotloop import hooks
from hotloop.capture.arguments import CallArguments
from hotloop.capture.first_replay import run_both
from hotloop.capture.guard.facts import Origin, StateGuard, layout_check
from hotloop.capture.guard.trace import LineTrace
from hotloop.capture.guard.walk import guard_for
from hotloop.capture.record.call import CallRecorder, RecordedCall
from hotloop.capture.refusal import CaptureRefused, as_refusal
from hotloop.capture.replay import Replay
from hotloop.capture.report import CaptureLog, VariantReport
from hotloop.capture.tape import RunPlainInstead

_TIMED_CALLS = 6  # plain ones, and then as many replays
_MOST_FAILED_CHECKS = 3  # one may fail by chance, as when rounding breaks a tie between two actions
_RECORDING_LOCK = threading.RLock()  # the recorder's optimizer hooks are shared by the whole process


class Stage(Enum):
    """What a variant does with its next call."""

    NEW = auto()
    """Run plain, note the lines that run, and build the guard from them."""
    TRACED = auto()
    """Run plain, and record the operators."""
    RECORDED = auto()
    """Time the plain function. This also shows that the variant recurs, before a build is spent on it."""
    CHECKING = auto()
    """Build the replay, and run both it and the plain function."""
    TIMING = auto()
    REPLAYING = auto()
    STEPPED_ASIDE = auto()
    """Run plain, because the replay is slower or gave other results."""
    REFUSED = auto()


class _ThreadState(threading.local):
    is_tracing = False
    """A captured function that is called from one that is being traced runs plain, and so becomes part of it."""


this_thread = _ThreadState()


class Variant:
    """Calls with one signature, one layout of tensors, and one state of everything that the function reads."""

    def __init__(self, function: Callable[..., Any], signature: tuple[Any, ...], log: CaptureLog, always: bool) -> None:
        self.signature = signature
        self.stage = Stage.NEW
        self.refusal: CaptureRefused | None = None
        self.last_call = log.calls
        self.seconds_preparing = 0.0
        self._function, self._log, self._always = function, log, always
        self._recording: RecordedCall | None = None
        self._replay: Replay | None = None
        self._listener: hooks.CaptureListener | None = None
        self._seconds: list[float] = []
        self._failed_checks = 0
        self._guard: StateGuard
        self._trace: LineTrace
        self._layout_fits: Callable[..., bool]
        self._report: VariantReport

    @property
    def is_built(self) -> bool:
        return self._replay is not None or self.stage is Stage.STEPPED_ASIDE

    @property
    def temporary_bytes(self) -> int:
        return self._recording.tape.temporary_bytes if self._recording else 0

    def accepts(self, arguments: CallArguments) -> bool:
        if not self._layout_fits(*arguments.tensors):
            return False
        if self.stage is Stage.STEPPED_ASIDE:
            return True
        return self._guard.holds() and (self._recording is None or self._recording.accepts(arguments))

    def fits_tensors(self, arguments: CallArguments) -> bool:
        return self._layout_fits(*arguments.tensors)

    def what_changed(self) -> Origin | None:
        return self._guard.what_changed()

    def run(self, arguments: CallArguments) -> Any:
        """Do what the plain function does, and move on to the next stage if this call allows it."""
        match self.stage:
            case Stage.REPLAYING:
                return self._run_replay(arguments)
            case Stage.RECORDED:
                return self._time_plain(arguments)
            case Stage.TIMING:
                return self._time_replay(arguments)
            case Stage.STEPPED_ASIDE:
                return arguments.call(self._function)
        start = perf_counter()
        prepare = {Stage.NEW: self._run_traced, Stage.TRACED: self._run_recorded, Stage.CHECKING: self._run_checked}
        try:
            with _RECORDING_LOCK, hooks.captures.preparing(self._log.code):
                return prepare[self.stage](arguments)
        finally:
            self.seconds_preparing += perf_counter() - start

    @contextmanager
    def _noting_refusal(self) -> Iterator[None]:
        """Surround capture's own work. Whatever goes wrong in it, the user's call goes on."""
        try:
            yield
        except Exception as error:
            self.stage, self.refusal = Stage.REFUSED, as_refusal(error)

    def _run_traced(self, arguments: CallArguments) -> Any:
        with self._noting_refusal():
            self._layout_fits = layout_check(arguments.tensors)
        if self.stage is Stage.REFUSED:
            return arguments.call(self._function)
        self._trace = LineTrace()
        with _tracing(), self._trace.watching():
            result = arguments.call(self._function)
        with self._noting_refusal():
            self._guard = guard_for(self._function, arguments.objects, self._trace)
            self.stage = Stage.TRACED
        return result

    def _run_recorded(self, arguments: CallArguments) -> Any:
        with self._noting_refusal():
            recorder = CallRecorder(self._function, arguments, self._guard, self._log.code)
        if self.stage is Stage.REFUSED:
            return arguments.call(self._function)
        with _tracing():
            result = recorder.run()
        with self._noting_refusal():
            if recorder.trace.lines.keys() <= self._trace.lines.keys():
                self._recording = recorder.finish()
                self.stage = Stage.CHECKING if self._always else Stage.RECORDED
            else:  # it took a branch that the guard knows nothing of
                self._trace.add(recorder.trace)
                self._guard = guard_for(self._function, arguments.objects, self._trace)
        return result

    def _time_plain(self, arguments: CallArguments) -> Any:
        result = self._timed(lambda: arguments.call(self._function))
        if len(self._seconds) == _TIMED_CALLS:
            self.stage = Stage.CHECKING
        return result

    def _run_checked(self, arguments: CallArguments) -> Any:
        if self._replay is None:
            with self._noting_refusal():
                self._build(arguments)
        if self._replay is None:
            return arguments.call(self._function)
        result, difference = run_both(self._function, self._replay, arguments)
        if difference is None:
            self._report.replays += 1
            self._log.variants.append(self._report)
            self.stage = Stage.REPLAYING if self._always else Stage.TIMING
            return result
        self._failed_checks += 1
        if self._failed_checks == _MOST_FAILED_CHECKS:
            way_out = "Unless the function is very sensitive to rounding, this is a fault in hotloop: please report it."
            self._step_aside(CaptureRefused(f"its replay {difference}", way_out))
        return result

    def _build(self, arguments: CallArguments) -> None:
        assert self._recording is not None
        start = perf_counter()
        replay = Replay(self._recording)
        self._report = VariantReport(
            arguments.describe(), str(replay.device), replay.left_to_pytorch, perf_counter() - start
        )
        self._report.plain_seconds = min(self._seconds, default=None)
        self._seconds.clear()
        self._replay = replay

    def _time_replay(self, arguments: CallArguments) -> Any:
        def replay_with_its_guard() -> Any:
            self.accepts(CallArguments(arguments.args, arguments.kwargs, arguments.is_method))
            return self._run_replay(arguments)

        result = self._timed(replay_with_its_guard)
        if len(self._seconds) == _TIMED_CALLS:
            self._report.replay_seconds = min(self._seconds)
            if self._report.seconds_saved > 0:
                self.stage = Stage.REPLAYING
            else:
                self._step_aside(CaptureRefused("replaying it is no faster", "Its time goes to large operators."))
        return result

    def _timed(self, run: Callable[[], Any]) -> Any:
        assert self._recording is not None
        device = self._recording.tape.device
        _wait_for(device)
        start = perf_counter()
        result = run()
        _wait_for(device)
        self._seconds.append(perf_counter() - start)
        return result

    def _run_replay(self, arguments: CallArguments) -> Any:
        if hooks.captures is not self._listener:  # a profiler may come and go
            self._announce_replay()
        try:
            result = self._announced_replay(arguments)
        except RunPlainInstead:
            pass
        else:
            self._report.replays += 1
            return result
        return arguments.call(self._function)

    def _announce_replay(self) -> None:
        assert self._replay is not None and self._recording is not None
        self._listener = hooks.captures
        self._announced_replay = self._listener.replaying(
            self._log.code, self._replay.run, self._recording.optimizers, self._recording.backward_passes
        )

    def _step_aside(self, refusal: CaptureRefused) -> None:
        self.stage, self.refusal = Stage.STEPPED_ASIDE, refusal
        self._replay = self._recording = self._listener = None
        vars(self).pop("_announced_replay", None)


@contextmanager
def _tracing() -> Iterator[None]:
    """The garbage collector is paused, since the finalizers that it runs would be taken for part of the function."""
    was_collecting = gc.isenabled()
    gc.disable()
    this_thread.is_tracing = True
    try:
        yield
    finally:
        this_thread.is_tracing = False
        if was_collecting:
            gc.enable()


def _wait_for(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
