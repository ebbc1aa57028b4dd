"""The report's sentences. An estimate is always called one."""

import os
import signal

from hotloop import text
from hotloop.analysis.limit import gpu_speedup
from hotloop.recording import events
from hotloop.report.summary import Summary

HEALTHY_SPEEDUP = 1.5
_MOST_NAMES = 3


def verdict(summary: Summary) -> str:
    profile, findings = summary.profile, summary.findings
    name = os.path.basename(profile.launch.script)
    if profile.timeline.basis == "no-loop":
        return f"{name} {'crashed before it took a step' if profile.outcome.ended == 'crashed' else 'took no environment step and made no update that hotloop could see'}."
    runs = f"{name} runs at {text.figure(summary.speed)} {profile.unit}s/s"
    faults = [finding for finding in findings.major if finding.rule.kind == "fault"]
    leaks = [finding for finding in findings.major if finding.rule.kind == "memory"]
    problems = [
        f"{text.plural(len(faults), 'silent fault')} that {'harms' if len(faults) == 1 else 'harm'} learning"
    ] * bool(faults)
    problems += [text.plural(len(leaks), "memory problem")] * bool(leaks)
    speedup = summary.mended_speed / (summary.speed or 1.0)
    if speedup >= HEALTHY_SPEEDUP:
        top = findings.major[0]
        also = f" It also has {' and '.join(problems)}." if problems else ""
        cause = top.rule.summary.rstrip(".")
        return f"{runs}, and could be about {text.rough(speedup)}× as fast. The main cause is at {summary.place(top.file, top.focus_line)}: {_lowered(cause)}.{also}"
    if problems:
        return f"{runs}. Little of that time is wasted, but it has {' and '.join(problems)}."
    if not profile.updates_per_second:
        return f"{runs}, but hotloop saw no learning."
    if not profile.detail.runs:
        return f"{runs}. No large waste showed in the timing, but the run ended before hotloop could look closely."
    return f"{runs} and is healthy: no fault, no leak, and {'only small gains' if speedup > 1.05 else 'nothing'} left to pick up."


def _lowered(sentence: str) -> str:
    return (
        sentence
        if sentence.startswith("Keras") or sentence[1:2] in "-ABCDEFGHIJKLMNOPQRSTUVWXYZ"
        else sentence[0].lower() + sentence[1:]
    )


def measurement(summary: Summary) -> str:
    profile = summary.profile
    timeline, span = profile.timeline, profile.span
    if timeline.basis == "no-loop":
        return f"The figures below cover the whole {text.duration(span.seconds)}, imports included."
    rates = [f"{text.figure(profile.steps_per_second)} steps/s"] * bool(profile.steps_per_second)
    rates += [
        f"{text.figure(profile.updates_per_second)} {'table or array ' * bool(profile.marks.array_updates)}updates/s"
    ]
    cycles = f" ({text.plural(int(span.total('cycles')), 'cycle')})" if span.total("cycles") else ""
    before = [f"{text.duration(timeline.startup.seconds)} of start-up"]
    if timeline.warmup.steps > 1:
        before.append(
            f"{text.duration(timeline.warmup.seconds)} of warm-up ({text.plural(int(timeline.warmup.steps), 'step')})"
        )
    return f"{', '.join(rates)} over {text.duration(span.seconds)}{cycles}, after {' and '.join(before)}."


def outlook(summary: Summary) -> str | None:
    """How fast could it be?"""
    unit, parts = summary.profile.unit, []
    if summary.mended_speed > 1.05 * summary.speed:
        parts.append(f"about {text.rough(summary.mended_speed)} {unit}s/s once mended")
    if limit := summary.limit:
        costs = [f"{text.duration(limit.env_seconds)} of environment"] * bool(limit.env_seconds)
        if limit.flops_per_unit:
            costs.append(
                f"{text.rough(limit.flops_per_unit / 1e6)} MFLOP at {text.rough(limit.flops_per_second / 1e9)} GFLOP/s"
            )
        parts.append(
            f"the hardware's limit is near {text.rough(limit.units_per_second)} {unit}s/s ({' and '.join(costs)} per {unit})"
        )
    return "; ".join(parts) + "." if parts else None


def gpu(summary: Summary) -> str | None:
    """Why is my GPU idle, or would one help?"""
    profile = summary.profile
    card, units = profile.gpu, profile.units
    traffic = card.total
    counts = f"{text.plural(traffic.launches / units, 'launch')}, {text.plural(traffic.transfers / units, 'transfer')} and {text.plural(traffic.syncs / units, 'synchronisation')} per {profile.unit}"
    if card.name is None:
        speedup = gpu_speedup(profile)
        if speedup is None:
            return None
        why = f"it would need {counts}" if traffic.launches else "the networks' arithmetic is a small part of the time"
        if speedup > 1.3:
            return f"Not used. One should help, by an estimated {text.rough(speedup)}×: the networks' arithmetic is a large part of the time."
        return f"Not used. One would {'probably be slower' if speedup < 0.95 else 'hardly help'} (an estimate): {why}."
    seen = [f"busy {text.percent(card.busy_share)} of the time"] if card.busy_share is not None else []
    seen += [f"utilisation {text.percent(card.utilisation)}"] if card.utilisation is not None else []
    state = f"{card.name}{': ' * bool(seen)}{', '.join(seen)}."
    if card.busy_share is None or card.busy_share > 0.6 or not traffic.launches:
        return state + (f" It gets {counts}." if traffic.launches else "")
    kernel = card.busy_share * profile.span.seconds / traffic.launches
    elsewhere = {phase: profile.shares[phase] for phase in ("env", "render", "preprocess", "replay", "logging")}
    phase = max(elsewhere, key=elsewhere.__getitem__)
    why = (
        f"It idles while the CPU is in `{phase}`"
        if elsewhere[phase] > 0.4
        else "It idles because its work comes in crumbs"
    )
    return f"{state} {why}: {counts}, and a launch gives it only {text.duration(kernel)} of work."


def memory(summary: Summary) -> str | None:
    profile = summary.profile
    growth = profile.growth
    if not growth.memory_bytes or profile.timeline.basis == "no-loop":
        return None
    parts = [text.size(growth.memory_bytes)]
    if growth.bytes_per_step is not None:
        grows = growth.bytes_per_step * profile.units > 2e6
        parts[0] += (
            f", growing {text.size(1000 * growth.bytes_per_step)} per 1,000 {profile.unit}s" if grows else ", level"
        )
    if full := sum(replay.bytes_at_capacity or 0 for replay in growth.replays):
        parts.append(
            f"the replay should level off at {text.size(full)} of this computer's {text.size(profile.launch.memory_bytes)}"
        )
    for cost in growth.rising[:1]:
        parts.append(
            f"{summary.place(cost.file, cost.line)} went from {text.duration(cost.first)} to {text.duration(cost.last)} per {profile.unit}"
        )
    return "; ".join(parts) + "."


def notes(summary: Summary) -> list[str]:
    """What the reader must know to trust the figures, and what became of the script's files."""
    return [*_ending_notes(summary), *_coverage_notes(summary), *_file_notes(summary)]


def _ending_notes(summary: Summary) -> list[str]:
    profile = summary.profile
    outcome, end = profile.outcome, profile.log.last(events.End)
    found = []
    if outcome.ended == "crashed":
        status = outcome.exit_status or 0
        how = f"was killed by {_signal_name(-status)}" if status < 0 else f"exited with status {status}"
        found.append(
            f"The script {f'crashed with {end.error}' if end and end.error else how}. This is what was measured until then."
        )
    elif outcome.ended == "interrupted":
        found.append("The run was interrupted. This is what was measured until then.")
    reasons = {
        "memory": "The script was stopped early, because memory was about to run out.",
        "wait": "Learning had not begun when the wait ran out. Raise --wait, or shorten the script's warm-up.",
        "stalled": "The script was stopped, because it went a whole --wait without finishing a cycle.",
    }
    bases = {
        "warm-up": "No update was seen, so these figures are about collecting alone.",
        "short": "The run was too short to settle, so these figures include its first cycles.",
        "part-of-a-cycle": "No whole cycle was seen, so these figures cover the run from its first step.",
    }
    return found + [words for words in (reasons.get(outcome.reason), bases.get(profile.timeline.basis)) if words]


def _signal_name(number: int) -> str:
    return signal.Signals(number).name if number in signal.valid_signals() and number < 32 else f"signal {number}"


def _coverage_notes(summary: Summary) -> list[str]:
    profile = summary.profile
    found = []
    if not profile.recording.processes:
        found.append("The recorder never started. The interpreter may ignore PYTHONPATH, as `python -I` does.")
    elif not profile.steps_per_second and profile.outcome.ended != "crashed" and not profile.log.steps:
        named = profile.launch.step_function
        per_update = ", so figures are per update" if profile.span.updates else ""
        found.append(
            f"`{named}` was never called{per_update}. Check --step." if named
            else f"No environment was found{per_update}. Name its step function with --step CLASS.METHOD."
        )  # fmt: skip
    if profile.environment and profile.environment.kind == "handwritten" and not profile.launch.step_function:
        found.append(f"A step is a call of `{profile.environment.name}`. If that is wrong, name another with --step.")
    for hurried in profile.log.all(events.Hurried)[:1]:
        found.append(
            f"The warm-up ran at {text.figure(hurried.steps / hurried.seconds)} steps/s, {text.percent(hurried.drawing / hurried.seconds)} "
            "of it drawing or waiting for the frame rate, so hotloop ran the rest of the warm-up without the window."
        )
    learners = sum(bool(span.updates) for _, span in profile.others)
    if learners or not profile.log.is_root and profile.recording.processes:
        found.append(
            f"Training ran in {text.plural(learners + 1, 'process')}. Rates are their sum; the rest is about the busiest."
        )
    threads = max((tick.threads for tick in profile.span.ticks), default=1)
    if any(tick.sampler == "thread" for tick in profile.span.ticks):
        where = (
            f"Training ran in {threads} threads, whose waits for each other count where they fall. "
            if threads > 1
            else ""
        )
        found.append(f"{where}Lines were sampled from a thread, which is less exact than the timer signal.")
    if profile.recording.second_run:
        found.append("It ended before hotloop could look closely, so it was run a second time for the detail.")
    if failures := [failure for log in profile.recording.processes for failure in log.all(events.Failure)]:
        found.append(f"Some detail is missing, because a probe failed: {failures[0].text.strip().splitlines()[-1]}")
    if summary.findings.silenced:
        found.append(f"{text.plural(summary.findings.silenced, 'finding')} silenced.")
    return found


def _file_notes(summary: Summary) -> list[str]:
    profile = summary.profile
    guarded = [event for log in profile.recording.processes for event in log.all(events.Guarded)]

    def names(kind: str) -> str:
        found = list(
            dict.fromkeys(
                event.text if kind == "shell" else summary.short(event.text) for event in guarded if event.kind == kind
            )
        )
        return _listed(found)

    found = []
    if names("redirected"):
        found.append(
            f"Your files are untouched: what the script wrote ({names('redirected')}) is in {summary.short(summary.folder / 'outputs')}."
        )
    if names("deleted"):
        found.append(f"The script deleted {names('deleted')}, but only in its own view.")
    if names("refused"):
        found.append(f"These writes could not be redirected, and were refused: {names('refused')}.")
    if names("shell"):
        found.append(f"Skipped the shell command {names('shell')}. Use --allow-shell to run it.")
    if profile.outcome.changed_files:
        changed = _listed([summary.short(path) for path in profile.outcome.changed_files])
        found = [words.removeprefix("Your files are untouched: ") for words in found]
        found.append(
            f"Changed during the run, by a writer that hotloop cannot redirect or by another program: {changed}."
        )
    if not profile.outcome.watched_all_files:
        found.append("The folder is too large to be checked in full for changed files.")
    return found


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(name[:120] for name in names[:_MOST_NAMES]) + more
