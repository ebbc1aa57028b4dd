"""Orders come as numbered files, and answers go out as lines of JSON, all in the run's folder."""

from __future__ import annotations

import json
import os
import time
from typing import Any

from hotloop_recorder.guard import real

_POLL_SECONDS, _SLOW_POLL_SECONDS = 0.01, 0.1
_QUICK_POLLS = 100
_sleep = time.sleep


class Channel:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._orders = 0

    def answer(self, **fields: Any) -> None:
        real.append(os.path.join(self._folder, "answers"), json.dumps(fields).encode() + b"\n")

    def next_order(self) -> dict[str, Any]:
        """Wait for it. The script stands still meanwhile."""
        path = os.path.join(self._folder, f"order-{self._orders}")
        self._orders += 1
        polls = 0
        while not real.mode_of(path):
            polls += 1
            _sleep(_POLL_SECONDS if polls < _QUICK_POLLS else _SLOW_POLL_SECONDS)
        order: dict[str, Any] = json.loads(real.read(path))
        return order
