"""The sentences of `hotloop fix`, for the terminal and for JSON alike."""

import statistics

from hotloop import text
from hotloop.fix.results import Fix, FixResult, Left
from hotloop.report.paths import short
from hotloop.report.verify.words import UNREPEATABLE, checked, gain, protection, times
from hotloop.verify.race import Race, final_return


def check(fix: Fix, unit: str) -> str:
    """Say what is known about a fix's effect on learning."""
    if fix.evidence:
        return checked(fix.evidence)
    if fix.timing is None:
        return ""
    before, after = map(text.figure, fix.timing.updates_per_step)
    has_updates = unit == "step" and any(fix.timing.updates_per_step)
    rate = f" Updates per step: {before} before, {after} after." if has_updates else ""
    return f"It runs to its end and its losses stay finite; learning not checked.{rate}"


def why_left(left: Left) -> str:
    where = f" ({short(left.blocker[0])}:{left.blocker[1]})" if left.blocker else ""
    return f"{left.why.rstrip('.')}{where}"


def verdict(result: FixResult) -> str:
    count = len(result.applied)
    if not count:
        return "No fix was applied." if result.fixes or result.left or result.interrupted else "Nothing worth mending."
    fixes = f"{count} {'fix' if count == 1 else 'fixes'}"
    timing = result.applied[0].timing if count == 1 else result.overall
    measured = gain(timing, result.unit) if timing else f"{times(result.speedup)} (their product)"
    evidence = [fix.evidence for fix in result.applied if fix.evidence]
    if len(evidence) == count:
        updates, steps = min(each.updates for each in evidence), min(each.steps for each in evidence)
        extent = text.plural(updates, "update") if updates else text.plural(steps, "step")
        return f"{fixes}, {'checked on' if count == 1 else 'each checked on at least'} {extent}: {measured}."
    return f"{fixes}: {measured}{'' if result.learning else '; learning not checked'}."


def learning(found: Race) -> str:
    before, after = (
        [score for score in map(final_return, runs) if score is not None] for runs in (found.first, found.second)
    )
    if not before or not after:
        return f"No episode's return was seen in {found.seconds:g} s. Give --learning-seconds a larger number."

    def described(scores: list[float]) -> str:
        return f"{text.figure(statistics.fmean(scores))} ({', '.join(map(text.figure, scores))})"

    if min(after) > max(before):
        outcome = "Every seed of the result beat every seed of the original."
    elif max(after) < min(before):
        outcome = "Every seed of the result did worse than every seed of the original."
    else:
        outcome = "The seeds overlap, so neither is shown to learn better."
    return (
        f"Return after {found.seconds:g} s of training: {described(before)} before, {described(after)} after. {outcome}"
    )


def notes(result: FixResult) -> list[str]:
    found = []
    if result.interrupted:
        found.append("Interrupted. The fixes that had landed are shown, and no file was written.")
    if result.unrepeatable:
        found.append(f"No safe fix can be checked, because {result.unrepeatable}. {UNREPEATABLE}")
    found += dict.fromkeys(note for fix in result.applied if fix.check for note in fix.check.notes)
    return found + protection(result.notices)
