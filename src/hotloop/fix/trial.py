"""One live process of one version of the script, which runs only while it has an order to carry out."""

import json
import subprocess
import time
from pathlib import Path

import msgspec
import psutil

from hotloop.fix.answers import Answer
from hotloop.launch.family import Family
from hotloop.launch.job import Job
from hotloop.launch.output import Output
from hotloop.launch.variables import variables_for

TAPE = "tape"

_POLL_SECONDS = 0.01
_SLOW_POLL_SECONDS = 0.1
_LEAST_FREE_BYTES = 300_000_000
_MARKER = "HOTLOOP_TRIAL"


class TrialFailed(Exception):
    """The script crashed, hung or could not be watched. The message completes "the script ..."."""


class Trial:
    def __init__(self, job: Job, folder: Path, patience: float) -> None:
        self.ended = False  # the script came to its own end
        self.tape = folder / TAPE
        self._folder = folder
        self._patience = patience
        self._orders = self._read = 0
        self._allowed = 0.0
        self._closed = False
        self._output = Output(folder / "output.log", 0)
        with self._output.connected() as (stdout, stderr):
            self._process = subprocess.Popen(
                job.command,
                env={**variables_for(job, folder, time.time()), _MARKER: str(folder)},
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,  # Ctrl-C is for hotloop alone
            )
        self._family = Family(self._process, (_MARKER, str(folder)))

    def ask(self, do: str, **details: float) -> Answer:
        self.order(do, **details)
        if do == "time":
            time.sleep(details["seconds"])  # polling would take time from the script
        return self.answer()

    def order(self, do: str, **details: float) -> None:
        staged = self._folder / "order"
        staged.write_text(json.dumps({"do": do, **details}))
        staged.replace(self._folder / f"order-{self._orders}")
        self._orders += 1
        self._allowed = self._patience + 4 * details.get("seconds", 0)

    def answer(self) -> Answer:
        began = time.monotonic()
        while True:
            alive = self._process.poll() is None
            if answer := self._next_answer():
                return self._checked(answer)
            waited = time.monotonic() - began
            if not alive:
                raise self._failure(f"ended with status {self._process.returncode}{self._last_words()}")
            if waited > self._allowed:
                raise self._failure(f"made too little progress in {waited:.0f} s (--wait allows more)")
            if psutil.virtual_memory().available < _LEAST_FREE_BYTES:
                raise self._failure("was stopped because memory ran out")
            time.sleep(_POLL_SECONDS if waited < 1 else _SLOW_POLL_SECONDS)

    def close(self) -> None:
        if not self._closed:
            self._closed = self.ended = True
            self._family.kill()
            self._output.close()

    def _next_answer(self) -> Answer | None:
        path = self._folder / "answers"
        if not path.exists() or path.stat().st_size == self._read:
            return None
        with path.open("rb") as file:
            file.seek(self._read)
            line = file.readline()
        if not line.endswith(b"\n"):
            return None
        self._read += len(line)
        return msgspec.json.decode(line, type=Answer)

    def _checked(self, answer: Answer) -> Answer:
        if answer.failure:
            raise self._failure(f"could not be watched, which is a fault in hotloop:\n{answer.failure}")
        if answer.error:
            place = f" at `{answer.error.line}`" if answer.error.line else ""
            raise self._failure(f"crashed{place}: {answer.error.message}")
        if answer.ended:
            self.close()
        return answer

    def _failure(self, message: str) -> TrialFailed:
        self.close()
        return TrialFailed(message)

    def _last_words(self) -> str:
        self.close()
        return f": {self._output.hidden_errors[-1]}" if self._output.hidden_errors else ""
