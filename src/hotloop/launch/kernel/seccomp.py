"""Pause chosen system calls of the script until the launcher has answered, with seccomp's user notifications.

The constants are those of <linux/seccomp.h> and <linux/filter.h>.
"""

import contextlib
import ctypes
import errno
import os
import platform
import re
import select
import struct
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from hotloop.launch.kernel.calls import forgo_new_privileges, system_call


class Architecture(NamedTuple):
    """A processor's code in a seccomp filter, and the numbers of its system calls."""

    audit_code: int
    call_numbers: dict[str, int]


_ARCHITECTURES = {
    "x86_64": Architecture(
        0xC000003E,
        {
            "seccomp": 317,
            "connect": 42,
            "openat": 257,
            "mkdirat": 258,
            "unlinkat": 263,
            "truncate": 76,
            "renameat": 264,
            "renameat2": 316,
            "fchmodat": 268,
            "linkat": 265,
            "symlinkat": 266,
            "open": 2,
            "creat": 85,
            "mkdir": 83,
            "unlink": 87,
            "rmdir": 84,
            "rename": 82,
            "chmod": 90,
            "link": 86,
            "symlink": 88,
        },
    ),
    "aarch64": Architecture(
        0xC00000B7,
        {
            "seccomp": 277,
            "connect": 203,
            "openat": 56,
            "mkdirat": 34,
            "unlinkat": 35,
            "truncate": 45,
            "renameat": 38,
            "renameat2": 276,
            "fchmodat": 53,
            "linkat": 37,
            "symlinkat": 36,
        },
    ),
}

OPEN_FLAGS_POSITION = {"open": 1, "openat": 2}

_OLDEST_KERNEL = (5, 8)  # the first that can both resume a call and say when the script's processes have all ended
_SET_MODE_FILTER = 1
_KEEP_SPECULATION, _NEW_LISTENER = 1 << 2, 1 << 3  # without the first, older kernels slow a filtered process down
_RECEIVE, _SEND = 0xC0502100, 0xC0182101
_RESUME = 1
_NOTIFICATION = struct.Struct("=QIIiIQ6Q")
_RESPONSE = struct.Struct("=QqiI")

# The filter is a small program in classic BPF, which reads the call's number, architecture and arguments.
_LOAD, _JUMP_IF_EQUAL, _JUMP_IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_NUMBER_OFFSET, _ARCHITECTURE_OFFSET, _ARGUMENTS_OFFSET = 0, 4, 16
_ALLOW, _NOTIFY = 0x7FFF0000, 0x7FC00000


@dataclass(frozen=True)
class PausedCall:
    """A system call that waits for the launcher's answer."""

    name: str
    thread: int
    arguments: tuple[int, ...]

    def read(self, position: int, length: int) -> bytes:
        """Read up to `length` bytes of the caller's memory, at the address that is its argument at this position."""
        with open(f"/proc/{self.thread}/mem", "rb", buffering=0) as memory:
            return os.pread(memory.fileno(), length, self.arguments[position])


def watch(names: Iterable[str]) -> int | None:
    """Filter this thread and the processes that it starts. Return the descriptor to `serve`, or None if we cannot."""
    architecture = _ARCHITECTURES.get(platform.machine())
    version = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))
    if architecture is None or version < _OLDEST_KERNEL:
        return None
    instructions = [struct.pack("HBBI", *instruction) for instruction in _program(architecture, names)]
    code = ctypes.create_string_buffer(b"".join(instructions))
    program = struct.pack("HP", len(instructions), ctypes.addressof(code))
    try:
        forgo_new_privileges()
        flags = _KEEP_SPECULATION | _NEW_LISTENER
        return system_call(architecture.call_numbers["seccomp"], _SET_MODE_FILTER, flags, program)
    except OSError:  # a container may forbid it, or be the one listener that a process can have
        return None


def serve(listener: int, allows: Callable[[PausedCall], bool]) -> None:
    """Resume or refuse each paused call, until the last filtered process has ended."""
    names = {number: name for name, number in _ARCHITECTURES[platform.machine()].call_numbers.items()}
    poller = select.poll()
    poller.register(listener, select.POLLIN)
    try:
        import fcntl

        while poller.poll()[0][1] & select.POLLIN:
            with contextlib.suppress(FileNotFoundError, InterruptedError):  # a signal reached the caller first
                notification = bytearray(_NOTIFICATION.size)
                fcntl.ioctl(listener, _RECEIVE, notification)
                identity, thread, _, number, _, _, *arguments = _NOTIFICATION.unpack(notification)
                is_allowed = allows(PausedCall(names[number], thread, tuple(arguments)))
                error, flags = (0, _RESUME) if is_allowed else (-errno.EACCES, 0)
                fcntl.ioctl(listener, _SEND, bytearray(_RESPONSE.pack(identity, 0, error, flags)))
    finally:
        os.close(listener)


def _program(architecture: Architecture, names: Iterable[str]) -> Iterator[tuple[int, int, int, int]]:
    """Yield each instruction as its operation, the instructions to skip if true and if false, and its operand."""
    yield _LOAD, 0, 0, _ARCHITECTURE_OFFSET
    yield _JUMP_IF_EQUAL, 1, 0, architecture.audit_code
    yield _RETURN, 0, 0, _ALLOW
    yield _LOAD, 0, 0, _NUMBER_OFFSET
    for name in names:
        if name in architecture.call_numbers:
            body = _for_open(OPEN_FLAGS_POSITION[name]) if name in OPEN_FLAGS_POSITION else [(_RETURN, 0, 0, _NOTIFY)]
            yield _JUMP_IF_EQUAL, 0, len(body), architecture.call_numbers[name]
            yield from body
    yield _RETURN, 0, 0, _ALLOW


def _for_open(flags_position: int) -> list[tuple[int, int, int, int]]:
    """Pause only an open for writing. The guard marks its redirected ones with O_NOCTTY, to keep them quick."""
    return [
        (_LOAD, 0, 0, _ARGUMENTS_OFFSET + 8 * flags_position),
        (_JUMP_IF_ANY_BIT, 2, 0, os.O_NOCTTY),
        (_JUMP_IF_ANY_BIT, 0, 1, os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC),
        (_RETURN, 0, 0, _NOTIFY),
        (_RETURN, 0, 0, _ALLOW),
    ]
