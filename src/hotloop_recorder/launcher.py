"""Whether hotloop itself is still there. Nothing else would stop a script whose launcher was killed."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

try:
    import _winapi

    _windows: Any = _winapi
except ImportError:
    _windows = None


def watch(pid: int) -> Callable[[], bool]:
    """A function that says whether the process has ended."""
    if _windows is None:
        return lambda: _is_missing(pid)
    try:  # there, `os.kill` sends Ctrl-C for signal 0
        handle = _windows.OpenProcess(_windows.SYNCHRONIZE, False, pid)
    except OSError as error:
        is_missing = not isinstance(error, PermissionError)
        return lambda: is_missing
    return lambda: bool(_windows.WaitForSingleObject(handle, 0) == _windows.WAIT_OBJECT_0)


def _is_missing(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return not isinstance(error, PermissionError)  # as when the script has changed its user
    return False
