"""Begin a run's folder."""

import contextlib
import importlib.metadata
import re
import tempfile
import time
from pathlib import Path

from hotloop import machine
from hotloop.launch.job import Job
from hotloop.recording import files
from hotloop.recording.events import Launch
from hotloop.recording.model import FORMAT


def launch_event(job: Job, started: float) -> Launch:
    return Launch(
        format=FORMAT,
        hotloop=_own_version(),
        script=as_text(job.script),
        arguments=list(map(as_text, job.arguments)),
        is_module=job.is_module,
        directory=as_text(Path.cwd()),
        started=started,
        seconds=job.seconds,
        full=job.full,
        cores=machine.cores(),
        memory_bytes=machine.memory_bytes(),
        step_function=job.step_function,
    )


def _own_version() -> str:
    try:
        return importlib.metadata.version("hotloop")
    except importlib.metadata.PackageNotFoundError:  # run from a source tree
        return "unknown"


def as_text(name: object) -> str:
    """A path or argument as valid Unicode, whatever bytes it came from."""
    return str(name).encode(errors="replace").decode()


def new_folder(job: Job) -> Path:
    name = re.sub(r"[^\w.-]", "_", job.script if job.is_module else Path(job.script).stem)[:60]
    stamp = time.strftime("%Y%m%d-%H%M%S")
    try:
        runs = Path.cwd() / files.RUNS_FOLDER
        runs.mkdir(exist_ok=True)
        with contextlib.suppress(FileExistsError), (runs / ".gitignore").open("x") as file:
            file.write("*\n")
        for suffix in ("", *(f"-{number}" for number in range(2, 1000))):
            with contextlib.suppress(FileExistsError):
                (runs / f"{stamp}-{name}{suffix}").mkdir()
                return runs / f"{stamp}-{name}{suffix}"
    except OSError:  # a read-only project
        pass
    return Path(tempfile.mkdtemp(prefix=f"hotloop-{stamp}-{name}-"))
