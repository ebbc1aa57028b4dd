"""Decide on each system call that seccomp has paused, and remember what was refused."""

import ctypes
import ipaddress
import os
import socket
import struct
import urllib.parse
import urllib.request
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

from hotloop.launch.folders import as_text
from hotloop.launch.kernel.seccomp import OPEN_FLAGS_POSITION, PausedCall
from hotloop.recording.events import Guarded

Address = ipaddress.IPv4Address | ipaddress.IPv6Address

DNS_PORT = 53

_AT_FDCWD = -100
_LONGEST_PATH = 4096
_MOST_REFUSALS = 100


class PathArgument(NamedTuple):
    """Where a system call takes a path that it changes."""

    position: int
    folder_position: int | None = None  # of the descriptor that a relative path starts from
    follows_link: bool = False


_CHANGES = {
    **dict.fromkeys(("open", "creat", "truncate", "chmod"), (PathArgument(0, follows_link=True),)),
    **dict.fromkeys(("openat", "fchmodat"), (PathArgument(1, 0, follows_link=True),)),
    **dict.fromkeys(("mkdir", "unlink", "rmdir"), (PathArgument(0),)),
    **dict.fromkeys(("mkdirat", "unlinkat"), (PathArgument(1, 0),)),
    **dict.fromkeys(("rename", "link"), (PathArgument(1), PathArgument(0))),
    **dict.fromkeys(("renameat", "renameat2", "linkat"), (PathArgument(3, 2), PathArgument(1, 0))),
    "symlink": (PathArgument(1),),
    "symlinkat": (PathArgument(2, 1),),
}
_NEED_A_FILE = ("truncate", "chmod", "fchmodat", "unlink", "unlinkat", "rmdir")


class CallPolicy:
    """With `writable` of None, files are not watched."""

    def __init__(self, writable: Sequence[Path] | None, allow_network: bool) -> None:
        self.refusals: list[Guarded] = []
        self.watched_calls = [*(() if allow_network else ("connect",)), *(() if writable is None else _CHANGES)]
        self._writable = writable or ()

    def allows(self, call: PausedCall) -> bool:
        try:
            refusal = self._judge_connection(call) if call.name == "connect" else self._judge_change(call)
        except (OSError, OverflowError, ValueError, struct.error):  # a bad argument, which the kernel will reject
            return True
        if refusal and refusal not in self.refusals and len(self.refusals) < _MOST_REFUSALS:
            self.refusals.append(refusal)
        return refusal is None

    def _judge_change(self, call: PausedCall) -> Guarded | None:
        for path in _changed_paths(call):
            if not any(map(path.is_relative_to, self._writable)) and not _would_fail_anyway(call, path):
                return Guarded("refused", as_text(path))
        return None

    def _judge_connection(self, call: PausedCall) -> Guarded | None:
        packed = call.read(1, 28)  # a sockaddr_in, or the longer sockaddr_in6
        (family,), (port,) = struct.unpack_from("H", packed), struct.unpack_from("!H", packed, 2)
        if family not in (socket.AF_INET, socket.AF_INET6) or port in (0, DNS_PORT):  # both serve to look up names
            return None
        address = ipaddress.ip_address(packed[4:8] if family == socket.AF_INET else packed[8:24])
        if is_this_machine(address) and port not in _proxy_ports():
            return None
        return Guarded("network", f"{address} port {port}")


def is_this_machine(address: Address) -> bool:
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified or str(address) in own_addresses()


def own_addresses() -> set[str]:
    """Return the internet addresses of this machine's network cards."""
    found = (each for card in psutil.net_if_addrs().values() for each in card)
    return {each.address.partition("%")[0] for each in found if each.family in (socket.AF_INET, socket.AF_INET6)}


def _proxy_ports() -> set[int | None]:
    """A proxy on this machine leads to other machines."""
    proxies = [url for scheme, url in urllib.request.getproxies_environment().items() if scheme != "no"]
    return {urllib.parse.urlsplit(url if "://" in url else f"//{url}").port for url in proxies}


def _changed_paths(call: PausedCall) -> Iterator[Path]:
    for argument in _CHANGES[call.name]:
        name = os.fsdecode(call.read(argument.position, _LONGEST_PATH).partition(b"\0")[0])
        if name.startswith(("/dev/", "/proc/")):  # here, /dev/stdout and /proc/self would mean the launcher's own
            continue
        position = argument.folder_position
        descriptor = _AT_FDCWD if position is None else ctypes.c_int(call.arguments[position]).value
        start = os.readlink(f"/proc/{call.thread}/" + ("cwd" if descriptor == _AT_FDCWD else f"fd/{descriptor}"))
        path = Path(start, name)
        if argument.follows_link:
            yield Path(os.path.realpath(path))
        else:
            yield Path(os.path.realpath(path.parent), path.name)


def _would_fail_anyway(call: PausedCall, path: Path) -> bool:
    """Libraries count on "it exists" and "it does not exist", so those errors must reach them as they are."""
    exists = os.path.lexists(path)
    if call.name in ("mkdir", "mkdirat") and exists:
        return True
    if call.name in OPEN_FLAGS_POSITION:
        needs_a_file = not call.arguments[OPEN_FLAGS_POSITION[call.name]] & os.O_CREAT
    else:
        needs_a_file = call.name in _NEED_A_FILE
    return needs_a_file and not exists
