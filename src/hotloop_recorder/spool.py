"""Append events to this process's file, a JSON line each, so that a kill loses nothing already written."""

from __future__ import annotations

import contextlib
import json
import os
import time
from typing import Any

_open = os.open  # taken before the guard wraps it
_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0)
_FINITE = {"NaN": 0.0, "Infinity": 1e30, "-Infinity": -1e30}


class Spool:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._closed = False
        self.restart()

    def restart(self) -> None:
        """Leave the parent's file alone after a fork."""
        self._path = os.path.join(self._folder, f"process-{time.time_ns()}-{os.getpid()}.jsonl")
        self._file: tuple[int, os.stat_result] | None = None

    def write(self, event: str, **fields: Any) -> None:
        if self._closed:
            return
        data = _encoded({"event": event, **fields})
        with contextlib.suppress(OSError):  # a full disk must not crash the user's training
            descriptor = self._descriptor()
            if descriptor is None:
                descriptor = _open(self._path, _FLAGS, 0o644)
                self._file = (descriptor, os.fstat(descriptor))
            while data:
                data = data[os.write(descriptor, data) :]

    def close(self) -> None:
        self._closed = True
        if (descriptor := self._descriptor()) is not None:
            os.close(descriptor)

    def _descriptor(self) -> int | None:
        """A script may close every descriptor, and ours may by now stand for a file of its own."""
        with contextlib.suppress(OSError):
            if self._file and os.path.samestat(os.fstat(self._file[0]), self._file[1]):
                return self._file[0]
        return None


def _encoded(event: dict[str, Any]) -> bytes:
    """Strict JSON, since the reader drops any other line: finite numbers, and text that is valid Unicode."""
    try:
        line = json.dumps(event, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
    except ValueError:
        return _encoded(json.loads(json.dumps(event), parse_constant=_FINITE.__getitem__))
    return line.encode(errors="replace") + b"\n"
