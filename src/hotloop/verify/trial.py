"""One live process of a script, which answers hotloop's orders."""

import contextlib
import queue
import subprocess
import threading
import time
from pathlib import Path
from typing import IO, TypeVar

import msgspec

from hotloop import machine
from hotloop.launch.job import Job
from hotloop.launch.output import Output
from hotloop.launch.script import ScriptProcess
from hotloop.recording.events import Guarded
from hotloop.recording.spool import SpoolReader
from hotloop.verify.messages import Answer, Order, WitnessFailure

PRINTED_FILE = "printed.log"

_ERRORS_FILE = "errors.log"  # see the witness's channel.py
_LOOK_SECONDS = 0.5
_LEAST_FREE_BYTES = 300_000_000
_decoder = msgspec.json.Decoder(Answer)

Expected = TypeVar("Expected", bound=Answer)


class TrialFailed(Exception):
    """The script crashed, hung or could not be watched. The message completes "the script ..."."""


class Trial:
    """A script under the witness. With `keeps_text` it prints to a file, and otherwise as it would for the user.

    `others` are the trials that share the machine's memory with it.
    """

    def __init__(self, job: Job, folder: Path, directory: Path | None, keeps_text: bool, others: list["Trial"]) -> None:
        self.folder = folder
        self.is_closed = False
        self.notices: list[Guarded] = []  # what the guard and the kernel did, once it is closed
        self._others = others
        self._answers: queue.SimpleQueue[Answer] = queue.SimpleQueue()
        self._stray_line = ""
        self._output = None if keeps_text else Output(folder / PRINTED_FILE, 0)
        with contextlib.ExitStack() as stack:
            if self._output:
                stdout = stack.enter_context(self._output.connected())[0]
            else:
                stdout = stack.enter_context((folder / PRINTED_FILE).open("ab")).fileno()
            self._running = ScriptProcess(
                job,
                folder,
                time.time(),
                cwd=directory,
                stdin=subprocess.PIPE,
                stdout=stdout,
                stderr=subprocess.PIPE,
                start_new_session=True,  # Ctrl-C is for hotloop alone
            )
        self._reader = threading.Thread(target=self._read, args=(self._running.process.stderr,), daemon=True)
        self._reader.start()

    def send(self, order: Order) -> None:
        orders = self._running.process.stdin
        assert orders
        with contextlib.suppress(OSError):  # it has ended, and `receive` will say how
            orders.write(msgspec.json.encode(order) + b"\n")
            orders.flush()

    def receive(self, kind: type[Expected], patience: float) -> Expected:
        """Wait for the next answer, for `patience` seconds at most."""
        deadline = time.monotonic() + patience
        while True:
            has_ended = self._running.process.poll() is not None
            with contextlib.suppress(queue.Empty):
                answer = self._answers.get(timeout=_LOOK_SECONDS)
                if isinstance(answer, WitnessFailure):
                    raise self._failure(f"could not be watched, which is a fault in hotloop:\n{answer.traceback}")
                assert isinstance(answer, kind)
                return answer
            if has_ended:
                raise self._failure(f"ended with status {self._running.process.returncode}{self._last_words()}")
            if time.monotonic() > deadline:
                raise self._failure(f"made too little progress in {patience:.0f} s (--wait allows more)")
            if self._free_bytes() < _LEAST_FREE_BYTES:
                raise self._failure("was stopped because memory ran out")

    def close(self) -> None:
        """End the script and all that it started. Its folder stays."""
        if self.is_closed:
            return
        self.is_closed = True
        self._running.kill()
        with contextlib.suppress(OSError):
            assert self._running.process.stdin
            self._running.process.stdin.close()
        if self._output:
            self._output.close()
        events = SpoolReader(self.folder).read()
        self.notices = [*(event for event in events if isinstance(event, Guarded)), *self._running.refusals]

    def _read(self, pipe: IO[bytes]) -> None:
        with pipe:
            for line in pipe:
                try:
                    self._answers.put(_decoder.decode(line))
                except (msgspec.DecodeError, UnicodeError):  # Python wrote it before the witness took the pipe
                    self._stray_line = line.decode(errors="replace").strip() or self._stray_line

    def _free_bytes(self) -> int:
        alive = {trial for trial in (self, *self._others) if not trial.is_closed}
        held = sum(trial._running.processes.memory_bytes() for trial in alive)
        return machine.free_bytes(held)

    def _failure(self, message: str) -> TrialFailed:
        self.close()
        return TrialFailed(message)

    def _last_words(self) -> str:
        errors = self.folder / _ERRORS_FILE
        lines = errors.read_text(errors="replace").strip().splitlines() if errors.exists() else []
        last = lines[-1] if lines else self._stray_line
        return f": {last}" if last else ""
