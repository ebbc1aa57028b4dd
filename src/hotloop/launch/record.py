"""Turn a job into a saved recording."""

import contextlib
import dataclasses
import importlib.metadata
import math
import re
import shutil
import tempfile
import time
from pathlib import Path

from hotloop import machine
from hotloop.launch import changes
from hotloop.launch.job import Job
from hotloop.launch.output import Line, Output
from hotloop.launch.progress import Progress, Watcher
from hotloop.launch.supervisor import NOTEBOOK_TEXT, Supervisor
from hotloop.recording import files
from hotloop.recording.events import Launch, MatrixRate, Window
from hotloop.recording.model import FORMAT, Log, Recording, lead_of
from hotloop.recording.spool import SECOND_RUN_FOLDER, LauncherSpool

OUTPUT_LOG = "output.log"
_LINES_SHOWN = 30


def record(job: Job, watcher: Watcher, show_all_output: bool = False) -> tuple[Recording, Path]:
    """Run the job. Returns its recording, and the run's folder, where that is saved."""
    job.check()
    folder = _new_folder(job)
    project = [Path.cwd(), *([] if job.is_module else [Path(job.script).resolve().parent])]
    before = None if job.full else changes.snapshot(project, folder.parent)

    started = time.time()
    spool = LauncherSpool(folder)
    spool.write(_launch_event(job, started))
    output = None if job.full else Output(folder / OUTPUT_LOG, math.inf if show_all_output else _LINES_SHOWN)
    supervisor = Supervisor(job, folder, started)
    outcome = supervisor.run(output, watcher, spool.write)
    recording = Recording(spool.log, supervisor.reader.logs)

    lead = lead_of(recording.processes)
    if lead.steps or lead.updates:
        over = outcome.ended == "finished" or (outcome.ended == "time-limit" and lead.is_root and not outcome.reason)
        if over and job.detail == "after" and not job.full and not lead.all(Window):
            watcher.show(Progress("second-run", time.time() - started, 0, lead.steps, lead.updates, 0, 0, False), "")
            recording.second_run = _run_for_detail(job, folder / SECOND_RUN_FOLDER, time.time() - started)
        if job.detail == "after" and (rate := machine.matrix_rate(job.python)):
            spool.write(MatrixRate(rate))
    if before:
        outcome.changed_files = [_text(path) for path in changes.changed_files(before)[:100]]
        outcome.watched_all_files = before.complete
    spool.write(outcome)
    files.save(recording, folder)
    for name in ("stop", "root.pid", NOTEBOOK_TEXT):
        (folder / name).unlink(missing_ok=True)
    return recording, folder


def _launch_event(job: Job, started: float) -> Launch:
    return Launch(
        format=FORMAT,
        hotloop=_own_version(),
        script=_text(job.script),
        arguments=list(map(_text, job.arguments)),
        is_module=job.is_module,
        directory=_text(Path.cwd()),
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


def _text(name: object) -> str:
    """A path or argument as valid Unicode, whatever bytes it came from."""
    return str(name).encode(errors="replace").decode()


def _new_folder(job: Job) -> Path:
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
    folder = Path(tempfile.mkdtemp(prefix="hotloop-"), f"{stamp}-{name}")
    folder.mkdir()
    return folder


def _run_for_detail(job: Job, folder: Path, first_run_seconds: float) -> list[Log]:
    """Run a short script again, unseen and guarded, with the detail windows open from its first cycle."""
    folder.mkdir()
    job = dataclasses.replace(job, allow_shell=False, wait=2 * first_run_seconds + 5, detail="only")
    supervisor = Supervisor(job, folder, time.time())
    supervisor.run(Output(folder / OUTPUT_LOG, 0), Unwatched(), lambda _: None)
    shutil.rmtree(folder, ignore_errors=True)
    return supervisor.reader.logs


class Unwatched:
    def show(self, progress: Progress, latest_output: str) -> None:
        pass

    def echo(self, line: Line) -> None:
        pass

    def ask(self, prompt: str | None) -> None:
        pass
