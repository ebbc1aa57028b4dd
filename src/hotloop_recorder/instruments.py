"""The places where a library's probe plugs into the detail windows."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from types import FrameType
from typing import Any, Optional, Protocol

# Given a frame that was just entered, returns what to call with its result, or None if the call is not of interest.
CallWatcher = Callable[[FrameType], Optional[Callable[[Any], None]]]
# Changes a setting and returns the function that undoes the change, or None if there is nothing to try.
Switch = Callable[[], Optional[Callable[[], None]]]
# Runs a timed experiment on a copy, and yields the fields of its `trial` events. It may crash the process.
Experiment = Callable[[], Iterator[dict[str, Any]]]
# Watches the script over time. Each `yield` waits for the next anchor: the start of a step or the end of an update.
Plan = Generator[None, None, None]


class Instrument(Protocol):
    """Watches the script closely during a short window. `detail/schedule.py` explains the kinds of interval."""

    name: str  # stored in its `window` events, so it must never change

    def open(self) -> bool:
        """Start watching this thread. Returns False if that is not possible now."""

    def pause(self) -> None:
        """Stop watching."""

    def mark(self, interval: str) -> None:
        """File what was seen since the last mark under this kind of interval."""

    def results(self) -> dict[str, dict[str, Any]]:
        """The fields of a `window` event for each kind of interval."""


class Instruments:
    """What the probes have registered."""

    def __init__(self) -> None:
        self.timers: list[Instrument] = []  # run alone, since the others would distort their times
        self.inspectors: list[Instrument] = []  # run together
        self.switches: dict[str, Switch] = {}
        self.call_watchers: dict[str, list[CallWatcher]] = {}  # by the name of the function that is entered
        self.closing: list[Callable[[], None]] = []  # run once, when recording ends
        self.trials: list[Experiment] = []  # run after that, where a crash costs only the trials
        self.environment: dict[str, Any] = {}  # the fields of the latest `environment` event
        self.step_functions: Callable[[], list[tuple[Any, str]]] = list  # the owner and name of each one that counts
        self.interrupt: Callable[[], None] = lambda: None  # closes an open window at once
