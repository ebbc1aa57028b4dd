"""Refuse connections to other machines, so that a shortened run cannot upload a barely trained model."""

from __future__ import annotations

import errno
import functools
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

from hotloop_recorder.guard.standins import hide_guard_frames
from hotloop_recorder.imports import when_imported
from hotloop_recorder.patching import Function, replace

_REFUSAL = "hotloop refused a connection to another machine (--allow-network allows it)"
_DNS_PORT = 53
_OWN_PROXY = "HOTLOOP_PROXY"  # see `hotloop.launch.connections`


def install(notify: Callable[[str, str], None]) -> None:
    when_imported("socket", _NetworkCheck(notify).patch)


class _NetworkCheck:
    def __init__(self, notify: Callable[[str, str], None]) -> None:
        self._notify = notify
        self._refused: set[str] = set()
        self._thread = threading.local()

    def patch(self, socket: Any) -> None:
        replace(socket, "getaddrinfo", self._noting_the_name)
        for name in ("connect", "connect_ex", "sendto", "sendmsg"):  # each takes the address last
            replace(socket.socket, name, self._checking)

    def _noting_the_name(self, original: Function) -> Function:
        """Clients look a name up and then connect by number. The user would rather read the name."""

        def getaddrinfo(host: Any, port: Any, *args: Any, **kwargs: Any) -> Any:
            self._thread.looked_up = (host, port)
            return original(host, port, *args, **kwargs)

        return getaddrinfo

    def _checking(self, original: Function) -> Function:
        def checked(connection: Any, *args: Any) -> Any:
            try:
                if args and _is_internet_address(args[-1]):
                    self._check(connection.family, *args[-1][:2])
                return original(connection, *args)
            except BaseException as error:
                hide_guard_frames(error)
                raise

        return checked

    def _check(self, family: int, host: str, port: int) -> None:
        socket = sys.modules["socket"]
        if family not in (socket.AF_INET, socket.AF_INET6) or port == _DNS_PORT or _stays_here(family, host, port):
            return
        name, looked_up_port = getattr(self._thread, "looked_up", (None, None))
        place = f"{os.fsdecode(name if name and looked_up_port == port else host)} port {port}"
        if place not in self._refused:
            self._refused.add(place)
            self._notify("network", place)
        raise PermissionError(errno.EACCES, _REFUSAL, place)


def _is_internet_address(value: Any) -> bool:
    return isinstance(value, tuple) and len(value) > 1 and isinstance(value[1], int)


@functools.lru_cache(maxsize=256)
def _stays_here(family: int, host: str, port: int) -> bool:
    return is_this_machine(family, host) and port not in _proxy_ports()


def is_this_machine(family: int, host: str) -> bool:
    """A socket can be bound only to one of this machine's own addresses, or to a group's. Binding sends nothing."""
    import ipaddress
    import socket

    try:
        with socket.socket(family, socket.SOCK_DGRAM) as trial:
            trial.bind((host, 0))
            address = ipaddress.ip_address(trial.getsockname()[0])
    except OSError:
        return False
    return not address.is_multicast and not str(address).endswith(".255")


def _proxy_ports() -> set[int]:
    """A proxy on this machine leads to other machines, unless it is the launcher's, which refuses everything."""
    proxies = [url for name, url in os.environ.items() if name.lower() in ("http_proxy", "https_proxy", "all_proxy")]
    ports = (url.rstrip("/").rpartition(":")[2] for url in proxies if url != os.environ.get(_OWN_PROXY))
    return {int(port) for port in ports if port.isdigit()}
