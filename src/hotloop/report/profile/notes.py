"""What the reader must know to trust the figures, and what became of the script's files."""

from collections.abc import Iterator

from hotloop import text
from hotloop.analysis.gpu import user_frame
from hotloop.analysis.profile import Profile
from hotloop.recording import events
from hotloop.recording.exits import exit_in_words
from hotloop.report.profile.summary import Summary
from hotloop.report.profile.vitals import unchecked_note
from hotloop.report.protection import protection_notes

_STOPPED = {
    "memory": "The script was stopped early, because memory was about to run out.",
    "wait": "Learning had not begun when the wait ran out. Raise --wait, or shorten the script's warm-up.",
    "stalled": "The script was stopped, because it went a whole --wait without finishing a cycle.",
}
_BASES = {
    "warm-up": "No update was seen, so these figures are about collecting alone.",
    "short": "The run was too short to settle, so these figures include its first cycles.",
    "part-of-a-cycle": "No whole cycle was seen, so these figures cover the run from its first step.",
    "stacks": "Steps and updates cannot be counted from outside. `hotloop profile` counts them, and checks learning.",
}


def notes(summary: Summary, kept_outputs: bool = True) -> list[str]:
    """Return every note, the weightiest first. `hotloop fix` does not keep what the script wrote."""
    profile = summary.profile
    silenced = [f"{text.plural(summary.findings.silenced, 'finding')} silenced."] if summary.findings.silenced else []
    failed = [f"A rule failed on this script, and was left out: {name}." for name in summary.findings.failed]
    return [
        *_ending(profile),
        *_edited_files(summary),
        *_standstill(summary),
        *_environment(profile),
        *_evaluation(profile),
        *_workers(summary),
        *_captures(summary),
        *_coverage(profile),
        *filter(None, [unchecked_note(profile)]),
        *silenced,
        *failed,
        *_files(summary, kept_outputs),
    ]


def _ending(profile: Profile) -> Iterator[str]:
    outcome, end = profile.outcome, profile.log.last(events.End)
    if outcome.ended == "crashed":
        how = f"crashed with {end.error.rstrip('.')}" if end and end.error else exit_in_words(outcome.exit_status or 0)
        if profile.recording.crashed_workers and not (end and end.error):
            how = "was stopped, because a worker had crashed and the rest stood idle"
        yield f"The script {how}. This is what was measured until then."
    elif outcome.ended == "running":
        yield "The run is still going. This is what has been measured so far."
    elif outcome.ended == "interrupted":
        yield "The run was interrupted. This is what was measured until then."
    yield from filter(None, (_STOPPED.get(outcome.reason), _BASES.get(profile.timeline.basis)))


def _edited_files(summary: Summary) -> Iterator[str]:
    attached = summary.profile.recording.launcher.last(events.Attached)
    if attached and attached.edited_files:
        names = text.listed([f"`{summary.short(path)}`" for path in attached.edited_files])
        yield f"Saved since the job began, and so not read: {names}. Line numbers refer to the text that the job runs."


def _standstill(summary: Summary) -> Iterator[str]:
    """Say where a script that made no progress was waiting, if its recorder could still answer."""
    log = summary.profile.log
    if summary.profile.outcome.reason in ("wait", "stalled") and log.last(events.End):
        tick = next((tick for tick in reversed(log.all(events.Tick)) if tick.samples), None)
        if tick and not (tick.steps or tick.updates):
            node, _, _ = max(tick.samples, key=lambda sample: sample[2])
            if frame := user_frame(log.stack(node)):
                yield f"It was then at {summary.place(frame.file, frame.line)}."


def _environment(profile: Profile) -> Iterator[str]:
    if profile.timeline.basis == "stacks":
        return
    named, environment = profile.launch.step_function, profile.environment
    per_update = ", so figures are per update" if profile.span.updates else ""
    if not profile.recording.processes:
        yield "The recorder never started. The interpreter may ignore PYTHONPATH, as `python -I` does."
    elif not (profile.steps_per_second or profile.log.steps or profile.outcome.ended == "crashed"):
        yield f"No environment was found{per_update}. Name its step function with --step CLASS.METHOD."
    if named and not (environment and environment.kind == "handwritten"):
        yield f"`{named}`, which --step names, was never called."
    elif environment and environment.kind == "handwritten" and not named:
        yield f"A step is a call of `{environment.name}`. If that is wrong, name another with --step."
    for hurried in profile.log.all(events.Hurried)[:1]:
        speed, drawing = text.figure(hurried.steps / hurried.seconds), text.percent(hurried.drawing / hurried.seconds)
        yield f"The warm-up began at {speed} steps/s, {drawing} of it in the window, so the rest ran without one."


def _evaluation(profile: Profile) -> Iterator[str]:
    if evaluation := profile.evaluation:
        share = text.percent(profile.share_of(evaluation.slices))
        steps = text.plural(evaluation.steps, "step")
        yield f"Evaluation took {share} of the time. Its {steps} are not counted in the steps per second."


def _workers(summary: Summary) -> Iterator[str]:
    profile = summary.profile
    crashes = profile.recording.crashed_workers
    for log, crash in crashes[:1]:
        frame = user_frame(log.stack(crash.node))
        where = f" at {summary.place(frame.file, frame.line)}" if frame else ""
        more = f" So did {text.plural(len(crashes) - 1, 'other worker')}." if len(crashes) > 1 else ""
        yield f"The worker `{crash.name}` crashed{where} with {crash.error.rstrip('.')}.{more}"
    processes = profile.processes
    if len(processes) > 1:
        yield (
            f"Training ran in {len(processes)} processes. The rates are their sum, the phases and lines their mean, "
            "and the operators those of the busiest."
        )
        slowest = min(processes, key=lambda process: process.span.rate("steps"))
        if 0 < slowest.span.rate("steps") < profile.span.rate("steps") / 2:
            phase = max(slowest.shares, key=slowest.shares.__getitem__)
            speed, share = text.figure(slowest.span.rate("steps")), text.percent(slowest.shares[phase])
            yield f"The slowest makes only {speed} steps/s, and spends {share} of its time in `{phase}`."
    elif profile.recording.processes and not profile.log.is_root:
        yield "These figures are about a child process, where the training ran."


def _captures(summary: Summary) -> Iterator[str]:
    log = summary.profile.log
    for plain in {event.function: event for event in log.all(events.CaptureFellBack)}.values():
        where = f" ({summary.place(plain.file, plain.line)})" if plain.file else ""
        yield f"`{plain.function}` is captured, but runs plain: {plain.reason.rstrip('.')}{where}. {plain.way_out}"
    if names := list(dict.fromkeys(f"`{event.function}`" for event in log.all(events.Captured))):
        yield f"Captured: {text.listed(names)}. The operators are those of the plain code, which a replay does not run."


def _coverage(profile: Profile) -> Iterator[str]:
    if (threads := max((tick.threads for tick in profile.span.ticks), default=1)) > 1:
        yield f"Training ran in {threads} threads. Their waits for each other count on the lines where they fall."
    if any(tick.sampler == "thread" for tick in profile.span.ticks):
        yield "Lines were sampled from a thread, which is less exact than the usual timer signal."
    if any(tick.sampler == events.NO_SAMPLER for tick in profile.span.ticks):
        yield "With no GIL, a running thread's lines cannot be read. Set PYTHON_GIL=1, or train in the main thread."
    guarded = {event.kind for event in profile.log.all(events.Guarded)}
    if "plot" in guarded:
        yield "`plt.show()` would have waited for its window to be closed, so it was skipped."
    if "tracer" in guarded:
        yield "A debugger or a coverage tool was tracing the lines, so most rules had nothing to go on."
    if profile.recording.second_run:
        yield "Training ended before hotloop could look closely, so it was run a second time for the detail."
    for failure in [failure for log in profile.recording.processes for failure in log.all(events.Failure)][:1]:
        last_line = failure.text.strip().split("\n")[-1]
        yield f"Some detail is missing, because a probe failed: {last_line}"


def _files(summary: Summary, kept_outputs: bool) -> Iterator[str]:
    recording, outcome = summary.profile.recording, summary.profile.outcome
    guarded = [event for log in (*recording.processes, recording.launcher) for event in log.all(events.Guarded)]
    guarded += [events.Guarded("changed", path) for path in outcome.changed_files]
    yield from protection_notes(guarded, summary.folder / "outputs" if kept_outputs else None, summary.short)
    if not outcome.watched_all_files:
        yield "The folder is too large to be checked in full for changed files."
