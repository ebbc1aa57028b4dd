"""The places where a library's probe plugs into the detail windows."""

from __future__ import annotations

from collections.abc import Callable
from types import FrameType
from typing import Any, Optional, Protocol

# Given a frame that was just entered, returns what to call with its result, or None if the call is not of interest.
CallWatcher = Callable[[FrameType], Optional[Callable[[Any], None]]]


class Instrument(Protocol):
    def open(self) -> bool:
        """Start watching this thread. False if that is not possible now."""

    def pause(self) -> None:
        """Stop watching."""

    def mark(self, stretch: str) -> None:
        """File what was seen since the last mark under this kind of stretch."""

    def results(self) -> dict[str, dict[str, Any]]:
        """A window's fields for each kind of stretch."""


class Instruments:
    def __init__(self) -> None:
        self.timers: list[Instrument] = []  # run alone, since the others would distort their times
        self.inspectors: list[Instrument] = []  # run together
        self.switches: dict[str, Callable[[], Callable[[], None] | None]] = {}  # each returns its own undo
        self.call_watchers: dict[str, list[CallWatcher]] = {}  # by the name of the function that is entered
        self.closing: list[Callable[[], None]] = []  # run once, when recording ends
        self.interrupt: Callable[[], None] = lambda: None  # closes an open window at once
