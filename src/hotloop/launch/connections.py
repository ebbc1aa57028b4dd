"""Keep native code away from other machines, on a system whose kernel cannot refuse its connections.

Web clients such as libcurl, gRPC and Git are sent to a proxy that refuses them. A client that knows nothing of proxies
is found among the script's open connections, and the script is then ended.
"""

import contextlib
import http.server
import ipaddress
import socket
import threading
import urllib.parse
from collections.abc import Iterator
from http import HTTPStatus

import psutil

from hotloop.launch.kernel.policy import DNS_PORT, is_this_machine, own_addresses
from hotloop.recording.events import Guarded

_OWN_PROXY = "HOTLOOP_PROXY"  # tells the recorder's guard that this proxy leads nowhere
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")
_REFUSAL = "hotloop refused a connection to another machine (--allow-network allows it)"
_LOOK_SECONDS = 0.05
_LOOKS_PER_LISTING = 20  # finding descendants means reading every process on the computer


class ConnectionGuard:
    """Give the script `variables`, and then `watch` its process. What is refused is added to `refusals`."""

    def __init__(self) -> None:
        self.refusals: list[Guarded] = []
        self._proxy = _RefusingProxy(self.refusals)
        self._closed = threading.Event()
        threading.Thread(target=self._proxy.serve_forever, args=(_LOOK_SECONDS,), daemon=True).start()

    @property
    def variables(self) -> dict[str, str]:
        """The environment variables that send each request for another machine to the proxy."""
        url = f"http://127.0.0.1:{self._proxy.server_port}"
        variables = {**dict.fromkeys(_PROXY_VARIABLES, url), "no_proxy": ",".join(_names_of_this_machine())}
        return {**variables, **{name.upper(): value for name, value in variables.items()}, _OWN_PROXY: url}

    def watch(self, pid: int) -> None:
        """Look at the connections of this process and its descendants until `close`."""
        threading.Thread(target=self._look, args=(pid,), daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self._proxy.shutdown()
        self._proxy.server_close()

    def _look(self, pid: int) -> None:
        with contextlib.suppress(psutil.Error):  # the script has ended
            script = psutil.Process(pid)
            while True:
                members = [script, *script.children(recursive=True)]
                for _ in range(_LOOKS_PER_LISTING):
                    if self._closed.wait(_LOOK_SECONDS):
                        return
                    if places := [place for member in members for place in _reached_by(member)]:
                        self.refusals += [Guarded("connected", place) for place in places]
                        for member in members:
                            with contextlib.suppress(psutil.Error):
                                member.kill()
                        return


def _names_of_this_machine() -> list[str]:
    return ["localhost", socket.gethostname(), *sorted(own_addresses())]


def _reached_by(process: psutil.Process) -> Iterator[str]:
    """Yield each place on another machine that the process has connected to. Calls that it answers do not count."""
    with contextlib.suppress(psutil.Error):
        connections = process.net_connections("tcp")
        served = {each.laddr.port for each in connections if each.laddr and each.status == psutil.CONN_LISTEN}
        for each in connections:
            is_outgoing = each.laddr and each.laddr.port not in served
            if is_outgoing and each.raddr and each.raddr.port != DNS_PORT:
                address = ipaddress.ip_address(each.raddr.ip.partition("%")[0])
                if not is_this_machine(address):
                    yield f"{address} port {each.raddr.port}"


class _RefusingProxy(http.server.ThreadingHTTPServer):
    def __init__(self, refusals: list[Guarded]) -> None:
        super().__init__(("127.0.0.1", 0), _Refusal)
        self.refusals = refusals


class _Refusal(http.server.BaseHTTPRequestHandler):
    server: _RefusingProxy

    def refuse(self) -> None:
        url = urllib.parse.urlsplit(f"//{self.path}" if self.command == "CONNECT" else self.path)
        refusal = Guarded("network", f"{url.hostname} port {url.port or 80}")
        if refusal not in self.server.refusals:
            self.server.refusals.append(refusal)
        self.send_error(HTTPStatus.FORBIDDEN, _REFUSAL)

    do_CONNECT = do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = refuse

    def log_message(self, *_: object) -> None:
        """The report names what was refused, so the terminal need not."""
