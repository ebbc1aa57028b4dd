"""Every connection here is to a server that the test starts on the loopback address, and treats as another machine."""

import shutil
import socket
import sys

import pytest

from hotloop.launch import connections
from hotloop.launch.job import Job
from hotloop.launch.kernel import policy, seccomp
from hotloop.launch.permissions import Permissions
from hotloop.launch.record import Unwatched, record
from hotloop.recording.events import Guarded

AS_ANOTHER_MACHINE = "import hotloop_recorder.guard.network as n; n.is_this_machine = lambda *_: False"
NATIVE_CLIENT = """
import ctypes, socket, struct, sys
client = socket.socket()
address = struct.pack("H", socket.AF_INET) + struct.pack("!H4s8x", int(sys.argv[1]), socket.inet_aton("127.0.0.1"))
ctypes.CDLL(None).connect(client.fileno(), address, len(address))
"""


@pytest.fixture
def server():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        yield server


def was_reached(server):
    try:
        server.accept()[0].close()
    except BlockingIOError:
        return False
    return True


@pytest.mark.parametrize(
    "client",
    [
        "socket.create_connection(('localhost', PORT))",
        "urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f'http://localhost:{PORT}', b'model')",
        "asyncio.run(asyncio.open_connection('localhost', PORT))",
        "socket.socket(type=socket.SOCK_DGRAM).sendto(b'model', ('localhost', PORT))",
    ],
)
def test_python_cannot_reach_another_machine(project, server, client):
    port = server.getsockname()[1]
    code = f"import asyncio, socket, urllib.request\nPORT = {port}\n{client}"
    assert "--allow-network" in project.run(code, before=AS_ANOTHER_MACHINE, status=1).stderr
    assert not was_reached(server)
    assert project.notices("network")[0] in (f"localhost port {port}", f"127.0.0.1 port {port}", f"::1 port {port}")


@pytest.mark.parametrize("options", [{}, {"before": AS_ANOTHER_MACHINE, "allow_network": True}])
def test_this_machine_and_an_allowed_network_are_reached(project, server, options):
    project.run(f"import socket; socket.create_connection({server.getsockname()})", **options)
    assert was_reached(server)
    assert not project.notices("network")


def test_a_proxy_on_this_machine_is_no_way_out(project, server):
    proxy = {"https_proxy": f"http://127.0.0.1:{server.getsockname()[1]}/"}
    project.run(f"import socket; socket.create_connection({server.getsockname()})", env=proxy, status=1)
    assert not was_reached(server)


@pytest.mark.skipif(sys.platform != "linux", reason="needs seccomp")
@pytest.mark.parametrize(("is_local", "is_allowed"), [(False, False), (False, True), (True, False)])
def test_native_code_is_held_to_the_same_rule(project, server, monkeypatch, is_local, is_allowed):
    monkeypatch.setattr(policy, "is_this_machine", lambda _: is_local)
    monkeypatch.chdir(project.folder)
    project.write({"train.py": NATIVE_CLIENT})
    port = server.getsockname()[1]
    recording, _ = record(Job("train.py", (str(port),), permissions=Permissions(is_allowed)), Unwatched())
    refusals = [] if is_local or is_allowed else [Guarded("network", f"127.0.0.1 port {port}")]
    assert recording.launcher.all(Guarded) == refusals
    assert was_reached(server) == (not refusals)


@pytest.fixture
def without_seccomp(project, monkeypatch):
    monkeypatch.setattr(seccomp, "watch", lambda _: None)
    monkeypatch.chdir(project.folder)


WEB_CLIENTS = [
    "urllib.request.urlopen(f'http://{PLACE}/model', b'weights')",
    pytest.param(
        "subprocess.run(['git', 'ls-remote', f'https://{PLACE}/models'])",
        marks=pytest.mark.skipif(not shutil.which("git"), reason="needs Git"),
    ),
]


@pytest.mark.usefixtures("without_seccomp")
@pytest.mark.parametrize("client", WEB_CLIENTS)
def test_with_no_help_from_the_kernel_a_web_client_is_refused(project, server, monkeypatch, client):
    monkeypatch.setattr(connections, "_names_of_this_machine", list)
    port = server.getsockname()[1]
    project.write({"train.py": f"import subprocess, urllib.request\nPLACE = '127.0.0.1:{port}'\n{client}"})
    recording, _ = record(Job("train.py", allow_shell=True), Unwatched())
    assert recording.launcher.all(Guarded) == [Guarded("network", f"127.0.0.1 port {port}")]
    assert not was_reached(server)


@pytest.mark.usefixtures("without_seccomp")
def test_with_no_help_from_the_kernel_this_machine_is_reached(project, server):
    client = "with contextlib.suppress(OSError): urllib.request.urlopen(sys.argv[1], timeout=0.2)"
    project.write({"train.py": f"import contextlib, sys, urllib.request\n{client}"})
    recording, _ = record(Job("train.py", (f"http://127.0.0.1:{server.getsockname()[1]}",)), Unwatched())
    assert was_reached(server) and not recording.launcher.all(Guarded)


@pytest.mark.skipif(sys.platform != "linux", reason="the client spells an address as Linux does")
@pytest.mark.usefixtures("without_seccomp")
def test_with_no_help_from_the_kernel_a_native_connection_ends_the_run(project, server, monkeypatch):
    monkeypatch.setattr(connections, "is_this_machine", lambda _: False)
    project.write({"train.py": f"{NATIVE_CLIENT}\nclient.recv(1)"})
    port = server.getsockname()[1]
    recording, _ = record(Job("train.py", (str(port),)), Unwatched())
    assert recording.launcher.all(Guarded) == [Guarded("connected", f"127.0.0.1 port {port}")]
