"""Turn a job into a saved recording."""

import contextlib
import dataclasses
import math
import shutil
import time
from pathlib import Path

from hotloop.launch import arithmetic
from hotloop.launch.backup import watching_project
from hotloop.launch.folders import launch_event, new_folder
from hotloop.launch.job import Job
from hotloop.launch.output import Line, Output
from hotloop.launch.progress import Progress, Watcher
from hotloop.launch.supervisor import STOP_FILE, Supervisor
from hotloop.launch.terminal import outliving_the_terminal
from hotloop.launch.variables import NOTEBOOK_TEXT
from hotloop.masking.records import masked_recording
from hotloop.recording import files
from hotloop.recording.events import MatrixRate, Outcome, Window
from hotloop.recording.model import Log, Recording, lead_of
from hotloop.recording.spool import SECOND_RUN_FOLDER, LauncherSpool

OUTPUT_LOG = "output.log"
_REPLIES = "replies"  # the answers to `input()` that were new in this run
_LINES_SHOWN = 30


def record(job: Job, watcher: Watcher, show_all_output: bool = False) -> tuple[Recording, Path]:
    """Run the job. Return its recording, and the run's folder, where that is saved with its secrets masked."""
    job.check()
    with watching_project(job) as changes, contextlib.ExitStack() as stack:
        folder = new_folder(job)
        if job.full:
            stack.enter_context(outliving_the_terminal(folder / OUTPUT_LOG))
        started = time.time()
        spool = LauncherSpool(folder)
        spool.write(launch_event(job, started))
        output = None if job.full else Output(folder / OUTPUT_LOG, math.inf if show_all_output else _LINES_SHOWN)
        supervisor = Supervisor(job, folder, started)
        outcome = supervisor.run(output, watcher, spool.write)
        recording = Recording(spool.log, supervisor.reader.logs)

        lead = lead_of(recording.processes)
        if (lead.steps or lead.updates) and job.detail == "after":
            if not job.full and _ended_before_the_detail(lead, outcome):
                elapsed = time.time() - started
                watcher.show(Progress("second-run", elapsed, 0, lead.steps, lead.updates, 0, 0, False), "")
                recording.second_run = _run_for_detail(job, folder / SECOND_RUN_FOLDER, elapsed)
            if rate := arithmetic.matrix_rate(job.python):
                spool.write(MatrixRate(rate))
    for notice in (*supervisor.refusals, *changes):
        spool.write(notice)
    spool.write(outcome)
    files.save(masked_recording(recording), folder)
    if job.replies and (folder / _REPLIES).exists():
        with job.replies.open("ab") as known:
            known.write((folder / _REPLIES).read_bytes())
    for name in (STOP_FILE, "root.pid", NOTEBOOK_TEXT, _REPLIES):
        (folder / name).unlink(missing_ok=True)
    return recording, folder


def _ended_before_the_detail(lead: Log, outcome: Outcome) -> bool:
    was_measured = outcome.ended == "time-limit" and lead.is_root and not outcome.reason
    return (outcome.ended == "finished" or was_measured) and not lead.all(Window)


def _run_for_detail(job: Job, folder: Path, first_run_seconds: float) -> list[Log]:
    """Run a short script again, unseen and guarded, with the detail windows open from its first cycle."""
    folder.mkdir()
    replies = folder / "earlier-replies"
    given = [path for path in (job.replies, folder.parent / _REPLIES) if path and path.exists()]
    replies.write_bytes(b"".join(map(Path.read_bytes, given)))
    job = dataclasses.replace(job, allow_shell=False, wait=2 * first_run_seconds + 5, replies=replies, detail="only")
    supervisor = Supervisor(job, folder, time.time())
    supervisor.run(Output(folder / OUTPUT_LOG, 0), Unwatched(), lambda _: None)
    shutil.rmtree(folder, ignore_errors=True)
    return supervisor.reader.logs


class Unwatched:
    """A Watcher that shows nothing."""

    def show(self, progress: Progress, latest_output: str) -> None:
        pass

    def echo(self, line: Line) -> None:
        pass

    def ask(self, prompt: str | None) -> None:
        pass
