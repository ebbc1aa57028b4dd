"""Run the script once under the recorder, and leave no process behind."""

import contextlib
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from hotloop.launch import gpu
from hotloop.launch.job import Job
from hotloop.launch.memory import is_running_out
from hotloop.launch.output import Output
from hotloop.launch.process_tree import ProcessTree
from hotloop.launch.progress import WORKER_CRASHED, Watcher, progress_of, reason_to_stop
from hotloop.launch.script import ScriptProcess
from hotloop.launch.signals import SignalHandler
from hotloop.recording import exits
from hotloop.recording.events import Asking, End, Ending, Guarded, Outcome, Usage
from hotloop.recording.model import lead_of
from hotloop.recording.spool import SpoolReader

STOP_FILE = "stop"

_POLL_SECONDS = 0.2
_LOOK_SECONDS = 0.35
_LOOK_SHARE = 0.001  # of the time so far, so that a long run's readings of memory grow only with its logarithm
_GRACE_SECONDS = 3.0


class Supervisor:
    """Starts the script, follows its recorder's events, and stops it when there is a reason to."""

    def __init__(self, job: Job, folder: Path, started: float) -> None:
        self.reader = SpoolReader(folder, with_samples=not job.full)  # a real run may last for days
        self.refusals: list[Guarded] = []  # what native code was refused, once the run is over
        self._job = job
        self._folder = folder
        self._started = started
        self._signals = SignalHandler(is_real_run=job.full)
        self._usages: list[Usage] = []

    def run(self, output: Output | None, watcher: Watcher, on_usage: Callable[[Usage], None]) -> Outcome:
        """Run the script to its end, and say how it ended. With no `output`, it writes straight to our own streams."""
        stdin = subprocess.DEVNULL if self._job.detail == "only" else None
        with self._signals.installed():
            with output.connected() if output else contextlib.nullcontext((None, None)) as (stdout, stderr):
                running = ScriptProcess(
                    self._job, self._folder, self._started, stdin=stdin, stdout=stdout, stderr=stderr
                )
            script, processes = running.process, running.processes
            try:
                reason = self._watch(script, processes, output, watcher, on_usage)
                if reason not in (None, "measured") or not self._has_ended():
                    self._ask_to_stop(script)
            finally:
                status = script.poll()
                running.kill()
        self.refusals = running.refusals
        if output:
            output.close()
        if self._job.full:
            self.reader = SpoolReader(self._folder)
        self._show_news(output, watcher)
        return self._outcome(reason, status, output)

    def _watch(
        self,
        script: subprocess.Popen[bytes],
        processes: ProcessTree,
        output: Output | None,
        watcher: Watcher,
        on_usage: Callable[[Usage], None],
    ) -> str | None:
        """Return why the script should be stopped, or None if it ended by itself."""
        looked_at = 0.0
        while script.poll() is None:
            time.sleep(_POLL_SECONDS)
            self._show_news(output, watcher)
            elapsed = time.time() - self._started
            if self._signals.must_stop:
                return "signal"
            self._signals.pass_on(script)
            if elapsed - looked_at >= max(_LOOK_SECONDS, min(1.0, self._job.seconds / 20), elapsed * _LOOK_SHARE):
                looked_at = elapsed
                self._usages.append(Usage(round(elapsed, 3), processes.memory_bytes(), gpu.utilisation()))
                on_usage(self._usages[-1])
                if not self._job.full and is_running_out(self._usages):
                    return "memory"
                watcher.show(progress_of(self.reader.logs, elapsed), output.latest if output else "")
            if not self._job.full and (reason := reason_to_stop(self._job, self.reader.logs, elapsed)):
                return reason
        return None

    def _show_news(self, output: Output | None, watcher: Watcher) -> None:
        questions = [event for event in self.reader.read() if isinstance(event, Asking)]
        while output and output.to_show:
            watcher.echo(output.to_show.popleft())
        if questions:
            watcher.ask(questions[-1].prompt)

    def _has_ended(self) -> bool:
        self.reader.read()
        return lead_of(self.reader.logs).last(End) is not None

    def _ask_to_stop(self, script: subprocess.Popen[bytes]) -> None:
        """Give the recorder a moment to write out what it has."""
        with contextlib.suppress(OSError):
            (self._folder / STOP_FILE).touch()
        deadline = time.time() + _GRACE_SECONDS
        while script.poll() is None and not self._has_ended() and time.time() < deadline:
            time.sleep(_POLL_SECONDS / 4)

    def _outcome(self, reason: str | None, status: int | None, output: Output | None) -> Outcome:
        end = lead_of(self.reader.logs).last(End)
        ended: Ending
        if end and end.trials_follow:  # the script was over, so the status is that of a trial that crashed
            status = 0
        was_cut_off = any(refusal.kind == "connected" for refusal in self.refusals)  # the report says why
        if was_cut_off or self._signals.was_interrupted or (reason is None and status in exits.INTERRUPTED):
            ended, reason = "interrupted", None
        elif reason == WORKER_CRASHED:
            ended, reason = "crashed", None
        elif reason or (end and end.reason == "time-limit"):
            ended = "time-limit"
        else:
            ended = "crashed" if status else "finished"
        return Outcome(
            ended,
            reason="" if reason in (None, "measured") else str(reason),
            exit_status=status if ended in ("crashed", "finished") else None,
            error_output="\n".join(list(output.hidden_errors)[-40:]) if output and ended == "crashed" else "",
        )
