"""Time the script in turns. It stands still between them, so that two live runs never compete."""

from __future__ import annotations

import os
import sys
from collections.abc import Generator
from time import process_time
from typing import Any

from hotloop_recorder.recorder import Recorder
from hotloop_recorder.witness.channel import Channel
from hotloop_recorder.witness.coverage import Coverage
from hotloop_recorder.witness.seeds import Seeds
from hotloop_recorder.witness.task import Task

_DEMO_SECONDS, _DEMO_CYCLES, _FEWEST_CYCLES = 4.0, 20, 3
_exit = os._exit


class Stopwatch(Task):
    """Answers each `turn` order with a timed interval of whole cycles, or with none if it needs another turn.

    The script runs up to its first cycle unasked, and says so with an answer that has no interval.
    """

    def __init__(self, recorder: Recorder, channel: Channel, plan: dict[str, Any]) -> None:
        super().__init__(recorder, channel, plan)
        self._seeds = Seeds(plan["seed"], recorder.user_code.has_file)
        self._now = recorder.steady_clock.now
        self._cycles, self._longest_cycle = 0, 0.0
        self._interval: dict[str, Any] | None = None  # the whole cycles of the present turn so far
        self._coverage = Coverage(recorder.user_code.has_file, self.look_for_environments)
        self._coverage.start()  # only to find the environment
        self._turns = self._take_turns()
        next(self._turns)

    def before_reset(self, env: Any, keywords: dict[str, Any]) -> None:
        if not self.is_learning:
            self._seeds.at_reset(env, keywords)

    def after_step(self, arguments: tuple[Any, ...], result: Any) -> Any:
        next(self._turns)
        return result

    def after_update(self) -> None:
        next(self._turns)

    def at_end(self, crash: dict[str, Any] | None) -> None:
        self._channel.send("timed", position=self.position, interval=self._interval, ended=True, crash=crash)

    def leave_child(self) -> None:
        self._coverage.stop()

    def _take_turns(self) -> Generator[None, None, None]:
        """This is resumed after each step and each update."""
        while not self.position:
            yield
        self._coverage.stop()
        while not self.at_cycle_start:
            yield
        while True:
            interval, self._interval = self._interval, None
            self._channel.send("timed", position=self.position, interval=interval)
            order = self._channel.receive()
            yield from self._time(order["seconds"], order["pause_after"])

    def _time(self, seconds: float, pause_after: float | None) -> Generator[None, None, None]:
        first = self._counts()
        in_earlier_turns = cycle_began = 0.0
        resumed, cpu_at_cycle_start = self._now(), process_time()
        while True:
            yield
            if self.at_cycle_start and in_earlier_turns + self._now() - resumed >= seconds:
                _wait_for_gpu()
            in_turn = self._now() - resumed
            elapsed = in_earlier_turns + in_turn
            if self.at_cycle_start:
                self._cycles += 1
                counts = {name: count - first[name] for name, count in self._counts().items()}
                self._interval = {"seconds": elapsed, **counts}
                self._longest_cycle, cycle_began = max(self._longest_cycle, elapsed - cycle_began), elapsed
                cpu_at_cycle_start = process_time() if self.has_optimizer else 0.0
                if elapsed >= seconds:
                    return
            elif self._is_in_closing_demo(elapsed - cycle_began, cpu_at_cycle_start):
                self.at_end(None)
                _exit(0)
            elif pause_after is not None and in_turn > pause_after:
                _wait_for_gpu()
                in_earlier_turns += self._now() - resumed
                self._channel.send("timed", position=self.position)
                pause_after = self._channel.receive()["pause_after"]
                resumed = self._now()

    def _is_in_closing_demo(self, seconds_without_update: float, cpu_before: float) -> bool:
        """Many scripts end with a few games at a pace that a person can follow. An evaluation keeps the CPU busy."""
        patience = max(_DEMO_SECONDS, _DEMO_CYCLES * self._longest_cycle)
        if self._cycles < _FEWEST_CYCLES or seconds_without_update <= patience:
            return False
        return process_time() - cpu_before < seconds_without_update / 2

    def _counts(self) -> dict[str, int]:
        meter = self._meter
        work = meter.steps if self.has_steps else meter.updates
        return {"work": work, "updates": meter.updates, "resets": meter.resets, "cycles": self._cycles}


def _wait_for_gpu() -> None:
    """Work that is still queued would otherwise be done for free during the rival's turn."""
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized():
        torch.cuda.synchronize()
