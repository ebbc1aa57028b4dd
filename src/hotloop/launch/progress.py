"""How far a run has got, and whether it is time to stop it."""

from dataclasses import dataclass
from typing import Protocol

from hotloop.launch.job import Job
from hotloop.launch.output import Line
from hotloop.recording.events import End, Hurried, OptimizerBuilt, Tick, WorkerCrashed
from hotloop.recording.model import Log, lead_of

WORKER_CRASHED = "worker-crashed"

_RECENT_SECONDS = 3.0
_IDLE_CPU_SHARE = 0.2
_RECENT_TICKS = 50
_LONGEST_TICK_SHARE = 0.01  # of the time so far; the recorder's ticks get longer as a stage goes on
_DETAIL_SECONDS = 90.0
_SILENT_SECONDS = 10.0  # allowed on top of the wait, to a script whose recorder says nothing


@dataclass(frozen=True)
class Progress:
    """What the progress display shows. The rates are those of the last few seconds."""

    stage: str
    elapsed: float
    measured: float  # seconds since learning settled
    steps: int
    updates: int
    steps_per_second: float
    updates_per_second: float
    hurried: bool


class Watcher(Protocol):
    """Whoever shows the run to the user."""

    def show(self, progress: Progress, latest_output: str) -> None: ...

    def echo(self, line: Line) -> None: ...

    def ask(self, prompt: str | None) -> None:
        """The script waits for an answer, or (with None) has had it."""


def progress_of(processes: list[Log], elapsed: float) -> Progress:
    """Read the progress from the process that does the learning."""
    lead = lead_of(processes)
    ticks = lead.all(Tick)
    recent = [tick for tick in _recent_ticks(lead, elapsed) if tick.stage == ticks[-1].stage]
    recent = recent or ticks[-1:]  # late in a long run, one tick is longer than that
    seconds = sum(tick.seconds for tick in recent) or 1.0
    return Progress(
        stage=next((tick.stage for tick in reversed(ticks) if tick.stage != "pause"), "startup"),
        elapsed=elapsed,
        measured=sum(tick.seconds for tick in ticks if tick.stage == "steady"),
        steps=lead.steps,
        updates=lead.updates,
        steps_per_second=sum(tick.steps for tick in recent) / seconds,
        updates_per_second=sum(tick.updates for tick in recent) / seconds,
        hurried=bool(lead.all(Hurried)),
    )


def reason_to_stop(job: Job, processes: list[Log], elapsed: float) -> str | None:
    """Return "measured" once the recorder has all it needs, "wait" or "stalled" if it never will, or else None."""
    lead = lead_of(processes)
    end = lead.last(End)
    if end and end.trials_follow and elapsed - lead.all(Tick)[-1].time < _DETAIL_SECONDS:
        return None
    if end and end.reason == "time-limit":
        return "measured"
    if _waits_for_a_crashed_worker(processes, elapsed):
        return WORKER_CRASHED
    if end and lead.is_root:  # the script is over, but something keeps its process from ending
        return "stalled" if elapsed - lead.all(Tick)[-1].time > job.wait else None
    ticks = lead.all(Tick)
    measuring = [tick for tick in ticks if tick.stage in ("settling", "steady", "detail")]
    if not measuring or ticks[-1].stage in ("startup", "warmup"):
        # From the first sign of life, so that a busy computer does not use the wait up in starting Python.
        first_sign = min((tick.time for log in processes for tick in log.all(Tick)[:1]), default=_SILENT_SECONDS)
        return "wait" if elapsed - first_sign > job.wait else None
    if not lead.is_root and not lead.updates:  # workers step, and nothing that we can see learns
        has_optimizer = any(log.all(OptimizerBuilt) for log in processes)
        patience = job.after + (job.wait if has_optimizer else job.seconds + 1)
        return "measured" if sum(tick.seconds for tick in measuring) > patience else None
    last_boundary = max((tick.time for tick in ticks if tick.whole), default=0.0)
    if ticks[-1].stage == "detail":
        last_advance = max([last_boundary, *(tick.time for tick in ticks if tick.steps or tick.updates)])
        if ticks[-1].time - last_advance > job.wait:
            return "stalled"
        return "measured" if elapsed - last_boundary > _DETAIL_SECONDS + job.seconds_for_checks else None
    return "stalled" if elapsed - last_boundary > max(job.wait, job.seconds, job.after * _LONGEST_TICK_SHARE) else None


def _recent_ticks(log: Log, elapsed: float) -> list[Tick]:
    return [tick for tick in log.all(Tick)[-_RECENT_TICKS:] if tick.time > elapsed - _RECENT_SECONDS]


def _waits_for_a_crashed_worker(processes: list[Log], elapsed: float) -> bool:
    """Say whether a worker has crashed, and for some seconds since then every process has been idle."""
    crashes = [crash.time for log in processes for crash in log.all(WorkerCrashed)]
    if not crashes or elapsed - min(crashes) < _RECENT_SECONDS:
        return False
    recent = [tick for log in processes for tick in _recent_ticks(log, elapsed)]
    is_busy = any(tick.steps or tick.updates or tick.cpu_seconds > _IDLE_CPU_SHARE * tick.seconds for tick in recent)
    return bool(recent) and not is_busy
