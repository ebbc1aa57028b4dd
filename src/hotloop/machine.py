"""What this computer can do: its cores and its memory."""

import os
from contextlib import suppress
from pathlib import Path

import psutil

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_CONTAINER_QUOTAS = (
    ("/sys/fs/cgroup/cpu.max",),
    ("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "/sys/fs/cgroup/cpu/cpu.cfs_period_us"),
)


def cores() -> int:
    """Count the physical cores that this process may use, within a container's quota."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for paths in _CONTAINER_QUOTAS:
        with suppress(OSError, ValueError):  # no container, or no limit
            quota, period = map(int, " ".join(Path(path).read_text() for path in paths).split())
            usable = min(usable, max(1, round(quota / period))) if quota > 0 else usable
    return min(usable, psutil.cpu_count(logical=False) or usable)


def memory_bytes() -> int:
    """Return the computer's memory, or the container's share of it."""
    limits = [psutil.virtual_memory().total]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # no container, or no limit
            limits.append(int(Path(path).read_text()))
    return min(limits)


def free_bytes(held: int) -> int:
    """Return the memory that is still free, where we hold `held` bytes. The system's figure knows of no container."""
    return int(min(psutil.virtual_memory().available, memory_bytes() - held))
