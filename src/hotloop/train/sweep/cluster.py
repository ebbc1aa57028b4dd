"""Run a trial on a Ray cluster. No disk is shared: its files are copied here as it goes, and out again if it moves."""

import logging
import signal
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec
import ray
from ray.exceptions import RayError, RayTaskError

from hotloop.atomic import replacing
from hotloop.encoding import encoded
from hotloop.errors import HotloopError, UsageError
from hotloop.train.files.run_folder import CHECKPOINT_FILE, PREVIOUS_CHECKPOINT_FILE, RESULT_FILE
from hotloop.train.sweep.local import POLL_SECONDS, SweepControl, TrialLaunch
from hotloop.train.sweep.node import CHUNK_BYTES, TrialActor, installed_version, mirrored_files
from hotloop.train.sweep.plan import SweepTrial

_TRIES_WITHOUT_PROGRESS = 3
_LONGEST_COPY_INTERVAL = 15.0
_SECONDS_TO_ANSWER = 10
_NOT_SENT = [".git", ".hotloop", ".venv*", "venv", "__pycache__", "/runs", "checkpoint*.npz", "events.out.tfevents.*"]
_RemoteActor: Any = ray.remote(TrialActor)


class _Abandoned(Exception):
    """The user will not wait."""


@contextmanager
def connected(address: str, trials: Sequence[SweepTrial]) -> Iterator[list[str]]:
    """Join the cluster, and yield what the user should know. The working folder is sent along if trials need it."""
    for device in sorted({trial.settings.device for trial in trials}):
        if device.startswith("cuda:"):
            raise UsageError(f"Ray chooses each trial's GPU, so {device} names none. Use --device cuda.")
    _check_reachable(address)
    sends_folder = any(map(_is_here, {name for each in trials for name in (each.settings.env, each.settings.network)}))
    runtime_env = {"working_dir": ".", "excludes": _NOT_SENT} if sends_folder else None
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address, runtime_env=runtime_env, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, RuntimeError, ValueError, ImportError, RayError) as error:
        raise UsageError(f"Cannot use the Ray cluster at {address}: {' '.join(str(error).split())}") from None
    finally:
        signal.signal(signal.SIGTERM, on_sigterm)  # Ray's own would exit without saving
    try:
        notices = ["Sent the working folder to the cluster, for your own module."] if sends_folder else []
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
        for cpus, gpus in sorted(set(map(_needs, trials))):
            if not any(node.get("CPU", 0) >= cpus and node.get("GPU", 0) >= gpus for node in nodes):
                notices.append(f"No node has {cpus} CPU and {gpus} GPU, which a trial needs. It waits for one to join.")
        if any(node.get("GPU") for node in nodes) and any(trial.settings.device == "auto" for trial in trials):
            notices.append("The trials train on CPUs. To reserve a GPU for each, add --device cuda.")
        yield notices
    finally:
        ray.shutdown()


def run_on_cluster(trial: SweepTrial, folder: Path, control: SweepControl) -> None:
    """Run a trial. If its node is lost it moves to another, for as long as it gets further."""
    tries, checkpoint = 0, folder / CHECKPOINT_FILE
    while True:
        saved_before = checkpoint.exists() and checkpoint.stat().st_mtime_ns
        try:
            with suppress(_Abandoned):
                _RemoteTrial(trial, folder, control).run()
            return
        except RayTaskError as error:
            raise HotloopError(f"On its node: {_last_line(error)}") from None
        except RayError as error:
            tries = tries + 1 if saved_before == (checkpoint.exists() and checkpoint.stat().st_mtime_ns) else 0
            if tries == _TRIES_WITHOUT_PROGRESS or control.stop.is_set():
                advice = "Check that every node has memory to spare, and hotloop with its train extra."
                raise HotloopError(f"Ray lost it {tries} times: {_last_line(error)} {advice}") from None
            onwards = "goes on from its last checkpoint" if checkpoint.exists() else "starts again"
            control.tell(f"{trial.name} lost its node, and {onwards}.")


def launch_on_cluster(trial: SweepTrial, timeout: float) -> TrialLaunch:
    """Ray shows every GPU to a trial that reserved none, and `device = "auto"` would take one. So they are hidden."""
    _, gpus = _needs(trial)
    return TrialLaunch.of(trial, timeout, hides_gpus=not gpus)


class _RemoteTrial:
    """One stay of a trial on one node."""

    def __init__(self, trial: SweepTrial, folder: Path, control: SweepControl) -> None:
        self._trial, self._folder, self._control = trial, folder, control
        cpus, gpus = _needs(trial)
        self._node = _RemoteActor.options(num_cpus=cpus, num_gpus=gpus).remote()

    def run(self) -> None:
        """Train until the trial ends. Ray raises its own errors if the node is lost."""
        try:
            version, scratch = self._answer(self._node.introduce.remote(), unless=self._control.stop)
            try:
                if version != installed_version():
                    raise HotloopError(f"Its node has hotloop {version}. Install {installed_version()} on every node.")
                failure = self._train()
            finally:
                ray.wait([self._node.close.remote()], timeout=_SECONDS_TO_ANSWER)
        finally:
            ray.kill(self._node)
        if failure:
            raise HotloopError(failure.replace(scratch, str(self._folder)))

    def _train(self) -> str | None:
        for path in [*mirrored_files(self._folder), *self._folder.glob(PREVIOUS_CHECKPOINT_FILE)]:
            with path.open("rb") as file:
                while chunk := file.read(CHUNK_BYTES):
                    self._call("append", path.name, chunk)
        self._call("start", launch_on_cluster(self._trial, self._control.timeout))
        start = copied = time.monotonic()
        while True:
            state: tuple[bool, str | None] = self._call("wait", self._control.stop.is_set())
            has_ended, failure = state
            if has_ended or time.monotonic() - copied > min((copied - start) / 10, _LONGEST_COPY_INTERVAL):
                self._copy_here()
                copied = time.monotonic()
            if has_ended:
                return failure

    def _copy_here(self) -> None:
        changed, gone = self._call("changes")
        for name in gone:
            (self._folder / name).unlink(missing_ok=True)
        for name in changed:
            previous = self._folder / PREVIOUS_CHECKPOINT_FILE if name == CHECKPOINT_FILE else None
            with replacing(self._folder / name, keep_as=previous) as file:
                while len(chunk := self._call("read", name)) == CHUNK_BYTES:
                    file.write(chunk)
                file.write(self._relocated(chunk) if name == RESULT_FILE else chunk)

    def _relocated(self, result: bytes) -> bytes:
        with suppress(msgspec.DecodeError):
            figures = msgspec.json.decode(result) | {"out": str(self._folder)}
            return encoded(figures)
        return result

    def _call(self, method: str, *arguments: Any) -> Any:
        return self._answer(getattr(self._node, method).remote(*arguments), unless=self._control.abandon)

    @staticmethod
    def _answer(promise: Any, unless: threading.Event) -> Any:
        while not unless.is_set():
            if ray.wait([promise], timeout=POLL_SECONDS)[0]:
                return ray.get(promise)
        raise _Abandoned


def _needs(trial: SweepTrial) -> tuple[int, int]:
    """Return the CPUs and the GPUs to reserve."""
    return trial.settings.threads, int(trial.settings.device.startswith("cuda"))


def _is_here(factory: str | None) -> bool:
    module, colon, _ = (factory or "").partition(":")
    top = module.partition(".")[0]
    return bool(colon and top) and (Path(f"{top}.py").is_file() or Path(top).is_dir())


def _check_reachable(address: str) -> None:
    """Refuse an address at which nothing answers. Ray itself would try for minutes."""
    if address == "auto":
        return
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if not parts.hostname or not parts.port:
            raise ValueError
        socket.create_connection((parts.hostname, parts.port), _SECONDS_TO_ANSWER).close()
    except ValueError:
        raise UsageError(f"--ray takes auto, HOST:PORT or ray://HOST:PORT, not {address!r}.") from None
    except OSError as error:
        raise UsageError(
            f"No Ray cluster answers at {address}: {error.strerror or error}. Start one with `ray start --head`, "
            "or leave out --ray to use this computer."
        ) from None


def _last_line(error: Exception) -> str:
    return str(error).strip().rpartition("\n")[2].strip().rstrip(".") + "."
