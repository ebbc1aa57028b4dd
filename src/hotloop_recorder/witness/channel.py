"""Orders come as numbered files, and answers go out as lines of JSON, all in the run's folder."""

from __future__ import annotations

import json
import os
import time
from typing import Any

from hotloop_recorder.guard import real

_POLL_SECONDS = 0.02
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
        while not real.mode_of(path):
            _sleep(_POLL_SECONDS)
        order: dict[str, Any] = json.loads(real.read(path))
        return order
