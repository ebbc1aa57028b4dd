"""Exact phase timers for the timed twins: the account that a profile of the same run is held to.

One phase is current at any moment, so the totals add up to the wall time since import. About four times a second, at
a phase switch, one JSON line of cumulative totals goes to the file descriptor or path in ``TIMERS_LOG``. Nothing is
left for exit, because a profiled script is stopped abruptly.
"""

import functools
import json
import os
import time
from collections import defaultdict
from time import perf_counter

LOG_INTERVAL = 0.25


def _open_log():
    target = os.environ.get("TIMERS_LOG")
    if not target:
        return None
    if target.isdigit():
        return int(target)
    return os.open(target, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)


_log = _open_log()
_totals = defaultdict(float)
_current = "other"
_since = perf_counter()
_next_log = _since if _log is not None else float("inf")
_steps = _updates = 0


def phase(name):
    """Make `name` the current phase, and return the one that it replaces."""
    global _current, _since, _next_log
    now = perf_counter()
    previous = _current
    _totals[previous] += now - _since
    _current, _since = name, now
    if now >= _next_log:
        _next_log = now + LOG_INTERVAL
        line = {"time": time.time(), "steps": _steps, "updates": _updates, "phases": _totals}
        os.write(_log, json.dumps(line).encode() + b"\n")
    return previous


def step():
    """Count one transition of the environment."""
    global _steps
    _steps += 1


def update():
    """Count one optimizer step."""
    global _updates
    _updates += 1


def credit(name, seconds):
    """Book up to `seconds` of the current phase's open interval to `name`, for a native call that mixes two phases."""
    global _since
    seconds = min(seconds, perf_counter() - _since)
    _totals[name] += seconds
    _since += seconds


def wrap(owner, attribute, name, then=None, count=None):
    """Time a library's function as phase `name`, call `count`, and go on in phase `then` (default: the caller's)."""
    function = getattr(owner, attribute)

    @functools.wraps(function)
    def timed(*args, **kwargs):
        previous = phase(name)
        result = function(*args, **kwargs)
        if count is not None:
            count()
        phase(then or previous)
        return result

    setattr(owner, attribute, timed)
