"""The report's sentences, apart from the verdict. An estimate is always called one."""

from hotloop import text
from hotloop.analysis.functions import FunctionCost
from hotloop.analysis.limit import Limit, gpu_speedup
from hotloop.analysis.profile import Profile
from hotloop.recording.events import Process
from hotloop.report.profile.summary import Summary
from hotloop.report.profile.verdict import account_sentence
from hotloop.report.profile.vitals import vital_signs
from hotloop.rules.rule import Breadth, Finding

_LARGE_SPEEDUP = 1.5
_GPU_HELPS, _GPU_HURTS = 1.3, 0.95  # estimated speed-ups
_STARVING_SHARE = 0.4  # of the time in one phase that gives a GPU no work
_SMALLEST_SHARE_SHOWN = 0.02
_NOTICEABLE_SPEEDUP = 1.05
_FEWEST_UNITS_FOR_A_TREND = 200  # over fewer, the allocator's own ups and downs can pass for one
_BUSY_SHARE = 0.6
_FLOP_UNITS = ((1e9, "GFLOP"), (1e6, "MFLOP"), (1e3, "kFLOP"))

PHASES = {
    "env": "stepping and resetting the environment",
    "render": "drawing, and waiting on a frame cap",
    "preprocess": "turning an observation into an input",
    "act": "choosing an action",
    "replay": "storing, sampling and batching",
    "forward": "from the batch to the loss",
    "backward": "computing gradients",
    "optimizer": "clipping, stepping and target updates",
    "update": "a library's whole update, such as fit",
    "gpu-wait": "waiting for the GPU's earlier work",
    "logging": "printing, plotting and metrics",
    "checkpoint": "saving",
    "other": "the rest",
}
OPERATOR_SOURCES = {
    "window": "Timed over a few cycles, and scaled up to the measured time.",
    "script": "All that the script's own profiler saw.",
    "counts": "Counted over a few cycles, and scaled up to the measured time. They could not be timed.",
}


def file_name(summary: Summary, file: str) -> str:
    return summary.place(file, 0).rpartition(":")[0] or "The notebook's cells"


def cost(summary: Summary, finding: Finding) -> str:
    """Say what a finding costs. It is empty for a fault or a leak that takes no time to speak of."""
    if finding.gpu_only:
        return "a cost that only a GPU would pay"
    if finding.rule.kind != "time" and finding.share < _SMALLEST_SHARE_SHOWN:
        return ""
    about = "up to" if finding.diagnosis.is_upper_bound else "about"
    wastes, gain = f"wastes {text.percent(finding.share)}", f"{about} {text.rough(finding.gain)}×"
    if finding.gain < _NOTICEABLE_SPEEDUP:
        return wastes
    major = summary.findings.major
    first_to_mend = next((each for each in major if each.rule.breadth != Breadth.RESIDUAL), None)
    if finding is major[0] or finding is first_to_mend:
        return f"{wastes}; mending it should give {gain}"
    return f"{wastes} now; {gain} after earlier mends"


def minor_findings(summary: Summary, with_places: bool = True) -> str | None:
    """Name the findings that are too cheap to matter."""
    names = dict.fromkeys(
        f"{found.rule.name} {summary.place(found.file, found.focus_line)}" if with_places else found.rule.name
        for found in summary.findings.minor
    )
    return f"Seen, at under 2% each: {', '.join(names)}." if names else None


def answers(summary: Summary) -> dict[str, str]:
    """Return the labelled sentences that close the report."""
    found = {
        "Account": account_sentence(summary),
        "Estimate": outlook(summary),
        "GPU": gpu(summary),
        "Memory": memory(summary),
        **dict(vital_signs(summary.profile)),
    }
    return {label: answer for label, answer in found.items() if answer}


def function_name(function: FunctionCost) -> str:
    return f"{function.package}: {function.name}"


def origin(summary: Summary, function: FunctionCost) -> str:
    """Return the place of the user's line that leads to a library function."""
    return summary.place(function.origin.file, function.origin.line) if function.origin else ""


def hides_its_lines(profile: Profile) -> bool:
    """Say whether most of the time lies inside a framework, where the user's lines say little."""
    inside = [part for part in profile.slices if profile.libraries.is_in_framework(part.stack)]
    return profile.share_of(inside) > 1 / 2


def measurement(summary: Summary) -> str:
    """Say what was measured, for how long, and what came before it."""
    profile = summary.profile
    timeline, span = profile.timeline, profile.span
    if timeline.basis == "no-loop":
        return f"The figures below cover the whole {text.duration(span.seconds)}, imports included."
    if timeline.basis == "stacks":
        return f"Sampled call stacks for {text.duration(span.seconds)}."
    updates = "table or array updates" if profile.marks.array_updates else "updates"
    rates = [f"{text.figure(profile.steps_per_second)} steps/s"] if profile.steps_per_second else []
    if profile.updates_per_second or profile.detail.runs:  # a table's updates are counted only in the detail
        rates.append(f"{text.figure(profile.updates_per_second)} {updates}/s")
    cycles = f" ({text.plural(int(span.total('cycles')), 'cycle')})" if span.total("cycles") else ""
    before = f"{text.duration(timeline.startup.seconds)} of start-up"
    if timeline.warmup.steps > 1:
        steps = text.plural(int(timeline.warmup.steps), "step")
        before += f" and {text.duration(timeline.warmup.seconds)} of warm-up ({steps})"
    return f"Measured {' and '.join(rates)} over {text.duration(span.seconds)}{cycles}, after {before}."


def setting(summary: Summary) -> str:
    """Describe the versions and the computer, for someone else who reads the report."""
    profile = summary.profile
    launch, process = profile.launch, profile.log.last(Process)
    python = [f"Python {process.python}"] if process and process.python else []
    hardware = [text.plural(launch.cores, "core"), f"{text.size(launch.memory_bytes)} of memory", profile.gpu.name]
    return ", ".join(filter(None, [f"hotloop {launch.hotloop}", *python, *hardware]))


def outlook(summary: Summary) -> str | None:
    """Say how fast the script could be once mended, and at the hardware's limit."""
    unit, parts = summary.profile.unit, []
    if can_gain(summary) and summary.speed:
        parts.append(f"About {text.rough(summary.mended_speed)} {unit}s/s once mended.")
    if limit := limit_ahead(summary):
        speed = text.rough(limit.units_per_second)
        parts.append(f"The hardware's limit is near {speed} {unit}s/s: each needs {needs(limit)}.")
    return " ".join(parts) or None


def can_gain(summary: Summary) -> bool:
    return summary.speedup > _NOTICEABLE_SPEEDUP


def limit_ahead(summary: Summary) -> Limit | None:
    """Return the limit, unless a mended environment would pass it, since it takes the environment as it is."""
    return summary.limit if summary.limit and summary.limit.units_per_second >= summary.mended_speed else None


def needs(limit: Limit) -> str:
    costs = [f"{text.duration(limit.env_seconds)} of environment"] if limit.env_seconds else []
    if limit.flops_per_unit:
        scale, unit = next(pair for pair in _FLOP_UNITS if limit.flops_per_unit >= pair[0] or pair is _FLOP_UNITS[-1])
        rate = text.rough(limit.flops_per_second / 1e9)
        costs.append(f"{text.rough(limit.flops_per_unit / scale)} {unit} at {rate} GFLOP/s")
    return " and ".join(costs)


def gpu(summary: Summary) -> str | None:
    """Say why the GPU is idle, or whether one would help."""
    profile = summary.profile
    card = profile.gpu
    if card.name is None:
        return _would_a_gpu_help(summary)
    readings = {"busy": card.busy_share, "utilisation": card.utilisation}
    state = ", ".join([card.name, *(f"{name} {text.percent(x)}" for name, x in readings.items() if x is not None)])
    if not card.total.launches:
        return f"{state}."
    if card.busy_share is None or card.busy_share > _BUSY_SHARE:
        return f"{state}. It gets {_traffic(profile)}."
    phase = max(("env", "render", "preprocess", "replay", "logging"), key=profile.shares.__getitem__)
    is_starved = profile.shares[phase] > _STARVING_SHARE
    why = f"while the CPU is in `{phase}`" if is_starved else "because its work comes in small pieces"
    kernel = text.duration(card.busy_share * profile.span.seconds / card.total.launches)
    return f"{state}. It idles {why}: {_traffic(profile)}, and a launch gives it only {kernel} of work."


def _would_a_gpu_help(summary: Summary) -> str | None:
    profile = summary.profile
    speedup = gpu_speedup(profile)
    if speedup is None:
        return None
    if speedup > _GPU_HELPS:
        helps = f"Not used. One should help, by an estimated {text.rough(speedup)}×: much of the time is arithmetic."
        return f"{helps} Mend the findings first, and ask again." if summary.speedup >= _LARGE_SPEEDUP else helps
    why = f"it would need {_traffic(profile)}" if profile.gpu.total.launches else "little of the time is arithmetic"
    return (
        f"Not used. One would {'probably be slower' if speedup < _GPU_HURTS else 'hardly help'} (an estimate): {why}."
    )


def _traffic(profile: Profile) -> str:
    total = profile.gpu.total
    counts = {"launch": total.launches, "transfer": total.transfers, "sync": total.syncs}
    launches, transfers, syncs = (text.plural(count / profile.units, noun) for noun, count in counts.items())
    return f"{launches}, {transfers} and {syncs} per {profile.unit}"


def memory(summary: Summary) -> str | None:
    """Give the peak of the memory, its trend, and the size at which the replay should stop."""
    profile, use = summary.profile, summary.profile.memory
    if not use.peak_bytes or profile.timeline.basis == "no-loop":
        return None
    parts = [f"{text.size(use.peak_bytes)} at most{_memory_trend(summary)}."]
    if full := sum(replay.bytes_at_capacity for replay in use.replays):
        available = text.size(profile.launch.memory_bytes)
        parts.append(f"The replay should take {text.size(full)} when full, of this computer's {available}.")
    return " ".join(parts)


def _memory_trend(summary: Summary) -> str:
    profile, growth = summary.profile, summary.profile.memory.bytes_per_step
    if growth is None:
        return ""
    if not growth:
        has_leak = any(finding.diagnosis.keeps_growing for finding in summary.findings.major)
        return ", with too little growth yet to measure" if has_leak else ", and level"
    trend = f", growing {text.size(1000 * growth)} per 1,000 {profile.unit}s"
    if profile.units < _FEWEST_UNITS_FOR_A_TREND:
        return f"{trend} (rough, from only {text.plural(profile.units, profile.unit)})"
    return trend
