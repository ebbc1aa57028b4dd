"""`hotloop.capture`, whose replays run none of the Python that the other probes watch."""

from __future__ import annotations

import contextlib
import os
from collections import Counter
from collections.abc import Iterator
from types import CodeType
from typing import Any

from hotloop_recorder.patching import Function, assign
from hotloop_recorder.recorder import Recorder

# A function keeps up to 32 variants, and traces, records and builds each once. Beyond that, it is making them again.
_MOST_ONE_OFF_PREPARATIONS = 3 * 32


def attach(hooks: Any, recorder: Recorder) -> None:
    assign(hooks, "captures", _Listener(recorder))


class _Listener:
    """Has the members of `hotloop.hooks.CaptureListener`, which says what each one means."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._asked_for_plain_calls = False
        self._preparations: Counter[CodeType] = Counter()

    @property
    def wants_plain_calls(self) -> bool:
        """A replay may round differently, so a run whose results are kept never has its calls changed."""
        recorder = self._recorder
        return self._asked_for_plain_calls or (recorder.stage == "detail" and not recorder.settings.full)

    @wants_plain_calls.setter
    def wants_plain_calls(self, wanted: bool) -> None:
        self._asked_for_plain_calls = wanted

    @contextlib.contextmanager
    def preparing(self, code: CodeType) -> Iterator[None]:
        recorder = self._recorder
        recorder.instruments.interrupt()
        recorder.has_captures = True
        earlier, recorder.is_preparing = recorder.is_preparing, True
        self._preparations[code] += 1
        is_one_off = not earlier and self._preparations[code] <= _MOST_ONE_OFF_PREPARATIONS
        try:
            with recorder.steady_clock.stopped() if is_one_off else contextlib.nullcontext():
                yield
        finally:
            recorder.is_preparing, recorder.prepared_at = earlier, recorder.clock.now()

    def replaying(self, code: CodeType, replay: Function, optimizers: list[Any], backward_passes: int) -> Function:
        recorder, meter = self._recorder, self._recorder.meter
        # As in the torch probe, a backward pass is an update only in a script that moves its weights by hand.
        updates = len(optimizers) if optimizers or recorder.has_learner else backward_passes
        file, line = os.path.abspath(code.co_filename), code.co_firstlineno
        recorder.note("captured", function=code.co_name, file=file, line=line, updates=updates)

        def count(*_: Any) -> None:
            for _update in range(updates):  # one at a time, as the plain calls in a detail window make them
                meter.count_update()

        return meter.timed("update" if optimizers or backward_passes else "network", count)(replay)

    def fell_back(self, code: CodeType, reason: str, way_out: str, file: str, line: int) -> None:
        self._recorder.note(
            "capture_fell_back", function=code.co_name, reason=reason, way_out=way_out, file=file, line=line
        )
