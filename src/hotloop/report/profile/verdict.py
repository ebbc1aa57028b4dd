"""The verdict, which is read from the account of the time. It says what was found, and what is left unexplained."""

import os
from collections.abc import Iterator

from hotloop import text
from hotloop.report.profile.summary import Summary
from hotloop.report.profile.vitals import fault_verdict
from hotloop.rules.attribution import rules_for
from hotloop.rules.rule import Breadth, Finding

_WORTHWHILE_SPEEDUP = 1.2
_LARGE_UNEXPLAINED_SHARE = 0.25
_LEADING_SHARE = 0.1
_MOST_OF_THE_REST = 0.6
_MOST_PHASES_NAMED = 3
_FAR_FROM_THE_LIMIT = 2


def verdict(summary: Summary) -> str:
    return " ".join(filter(None, (headline(summary), explanation(summary))))


def headline(summary: Summary) -> str:
    """Return the verdict's first sentence: the speed, and the most important thing about it."""
    profile = summary.profile
    name = os.path.basename(profile.launch.script)
    if profile.timeline.basis == "no-loop":
        if profile.outcome.ended == "crashed":
            return f"{name} crashed before it took a step."
        return f"{name} took no environment step and made no update that hotloop could see."
    if profile.outcome.ended == "crashed":
        return f"{name} crashed after {text.plural(int(profile.log.steps or profile.span.updates), profile.unit)}."
    if profile.timeline.basis == "stacks":
        if summary.speedup >= _WORTHWHILE_SPEEDUP:
            return f"{name} could be {_gain(summary)}."
        phase = max(profile.shares, key=profile.shares.__getitem__)
        return f"{name} spends {text.percent(profile.shares[phase])} of its time in the {phase} phase."
    runs = f"{name} runs at {text.figure(summary.speed)} {profile.unit}s/s"
    if _of_kind(summary, "fault"):
        return f"{runs}, but may not be learning as it should."
    if summary.speedup >= _WORTHWHILE_SPEEDUP:
        return f"{runs}, and could be {_gain(summary)}."
    if _of_kind(summary, "memory"):
        return f"{runs}, but has {text.plural(len(_of_kind(summary, 'memory')), 'memory problem')}."
    if not profile.updates_per_second:
        return f"{runs}, but hotloop saw no learning in the time that it watched."
    if _is_near_limit(summary):
        return f"{runs}, which is near this computer's limit."
    return f"{runs}."


def explanation(summary: Summary) -> str:
    """Return the rest of the verdict, which is empty for a script that never began its loop."""
    if summary.profile.timeline.basis == "no-loop":
        return ""
    sentences = [
        fault_verdict(summary.findings.major, summary.place),
        *_causes(summary),
        *_memory(summary),
        slowdown(summary),
        *_machine(summary),
        *_what_is_left(summary),
    ]
    return " ".join(filter(None, sentences))


def account_rows(summary: Summary) -> list[tuple[str, float, str]]:
    """Return the label, the share and the meaning of each part of the account."""
    account = summary.account
    rows = [
        ("named causes", account.named, "what the findings would win back"),
        ("simulator", account.simulator, "the environment's own steps"),
        ("arithmetic", account.arithmetic, "the networks' sums, at the hardware's full rate"),
        ("unexplained", account.unexplained, "the rest, for which hotloop knows no cause"),
    ]
    return [row for row in rows if row[0] != "arithmetic" or account.arithmetic_is_known]


def account_sentence(summary: Summary) -> str | None:
    """Return the account in a line, and what was checked."""
    if summary.profile.timeline.basis == "no-loop":
        return None
    parts = ", ".join(f"{label} {text.percent(share)}" for label, share, _ in account_rows(summary))
    return f"{parts[0].upper()}{parts[1:]}. {what_was_checked(summary)}"


def what_was_checked(summary: Summary) -> str:
    """Say how many rules about speed and memory were tried, and whether arithmetic could be counted."""
    count = sum(rule.kind != "fault" for rule in rules_for(summary.profile))
    uncounted = "" if summary.account.arithmetic_is_known else " Arithmetic could not be counted, and is unexplained."
    return f"hotloop looked for {text.plural(count, 'cause')} of lost time or memory.{uncounted}"


def slowdown(summary: Summary) -> str | None:
    """For a long run, say whether it slowed, and from when."""
    profile, change = summary.profile, summary.profile.trend.speed
    if change is None:
        return None
    speeds = f"from {text.figure(change.first)} to {text.figure(change.last)} {profile.unit}s/s"
    if change.lost_cpu:
        return f"It slowed {speeds}, because it got less of a core, and not through its own work."
    rises = {cost: cost.last - cost.first for cost in profile.trend.rising[:_MOST_PHASES_NAMED]}
    large = [cost for cost, rise in rises.items() if rise >= _LEADING_SHARE * sum(rises.values())]
    places = [summary.place(cost.file, cost.line) for cost in large]
    if change.slowed_from is None:
        went = f"It went {speeds} over {text.long_duration(profile.span.seconds)}"
        if places:
            return f"{went}, but the cost rose at {text.listed(places)}."
        return f"{went}, with no sign that its own work got slower."
    where = f"The cost rose at {text.listed(places)}." if places else "No single line accounts for that."
    return f"It slowed {speeds}, beginning about {text.long_duration(change.slowed_from)} into the run. {where}"


def _of_kind(summary: Summary, kind: str) -> list[Finding]:
    return [finding for finding in summary.findings.major if finding.rule.kind == kind]


def _gain(summary: Summary) -> str:
    leading = [finding for finding in summary.findings.major if finding.share >= _LEADING_SHARE]
    about = "up to" if any(finding.diagnosis.is_upper_bound for finding in leading) else "about"
    return f"{about} {text.rough(summary.speedup)}× as fast"


def _causes(summary: Summary) -> Iterator[str]:
    if summary.speedup < _WORTHWHILE_SPEEDUP:
        if not _is_near_limit(summary) and summary.profile.timeline.basis != "stacks":
            yield "hotloop found no large waste of time."
        return
    top = _main_cause(summary)
    place = summary.place(top.file, top.focus_line)
    if summary.profile.outcome.ended == "crashed":
        yield f"Until then, the main waste was at {place}. {top.rule.summary}"
        return
    if _of_kind(summary, "fault"):
        yield f"It could also be {_gain(summary)}."
    if top.rule.kind == "fault":
        yield f"The main waste is the fault at {place}."
    elif top.rule.breadth in (Breadth.TREND, Breadth.LINE):  # such a rule's own summary says little
        yield f"The main cause is at {place}: {top.evidence}."
    else:
        yield f"The main cause is at {place}. {top.rule.summary}"


def _main_cause(summary: Summary) -> Finding:
    """Return the costliest finding. For a run that slowed, a growing cost matters more than its mean share shows."""
    findings = [finding for finding in summary.findings.major if finding.rule.breadth != Breadth.MACHINE]
    change = summary.profile.trend.speed
    growing = [finding for finding in findings if finding.diagnosis.certain_to_grow]
    return (growing if growing and change and change.slowed_from is not None else findings)[0]


def _memory(summary: Summary) -> Iterator[str]:
    problems = _of_kind(summary, "memory")
    if problems:
        worst = max(problems, key=lambda finding: finding.bytes or 0.0)
        yield f"Memory is wasted at {summary.place(worst.file, worst.focus_line)} ({worst.rule.name})."
    elif summary.profile.memory.leaked_bytes_per_step:
        yield "Its memory grows steadily, and hotloop could not find where."


def _machine(summary: Summary) -> Iterator[str]:
    for finding in summary.findings.major:
        if finding.rule.breadth == Breadth.MACHINE:
            yield f"It would also be faster on a free core: {finding.evidence}."


def _is_near_limit(summary: Summary) -> bool:
    is_crowded = any(finding.rule.breadth == Breadth.MACHINE for finding in summary.findings.major)
    is_far = summary.limit is not None and summary.limit.units_per_second > _FAR_FROM_THE_LIMIT * summary.speed
    return summary.account.is_near_limit and not is_far and not is_crowded


def _what_is_left(summary: Summary) -> Iterator[str]:
    account = summary.account
    if _is_near_limit(summary):
        needed = text.percent(account.simulator + account.arithmetic)
        yield f"The simulator and the networks' arithmetic take {needed} of the time."
    elif account.unexplained >= _LARGE_UNEXPLAINED_SHARE:
        yield f"{text.percent(account.unexplained)} of the time is unexplained{_where_unexplained(summary)}."
        limit = summary.limit
        if limit and summary.speedup < _WORTHWHILE_SPEEDUP and summary.speed:
            fraction = text.rough(limit.units_per_second / summary.speed)
            yield f"The hardware's limit is about {fraction}× this speed."
    if account.gaps:
        yield f"Causes may have been missed, because {text.listed(account.gaps)}."


def _where_unexplained(summary: Summary) -> str:
    named, covered = [], 0.0
    for phase, share in list(summary.account.unexplained_phases.items())[:_MOST_PHASES_NAMED]:
        named.append(f"`{phase}`")
        covered += share
        if covered >= _MOST_OF_THE_REST * summary.account.unexplained:
            return f", mostly in {text.listed(named)}"
    return ", and is spread over many phases"
