"""Append events to this process's file, a JSON line each, so that a kill loses nothing already written."""

from __future__ import annotations

import contextlib
import json
import os
import time
from typing import Any

_open, _write = os.open, os.write  # taken before the guard wraps them


class Spool:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._descriptor: int | None = None
        self._closed = False

    def write(self, event: str, **fields: Any) -> None:
        if self._closed:
            return
        data = (json.dumps({"event": event, **fields}, separators=(",", ":")) + "\n").encode()
        with contextlib.suppress(OSError):  # a full disk must not crash the user's training
            if self._descriptor is None:
                path = os.path.join(self._folder, f"process-{time.time_ns()}-{os.getpid()}.jsonl")
                self._descriptor = _open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
            while data:
                data = data[_write(self._descriptor, data) :]

    def close(self) -> None:
        self._closed = True
        if self._descriptor is not None:
            os.close(self._descriptor)

    def restart(self) -> None:
        """Leave the parent's file alone after a fork."""
        self._descriptor = None
