"""The sentences about a check and a timing, for the terminal and for JSON alike."""

from collections.abc import Iterable

from hotloop import text
from hotloop.recording.events import Guarded
from hotloop.report.paths import short
from hotloop.report.protection import protection_notes
from hotloop.verify.results import Difference, Evidence
from hotloop.verify.timing import Timing
from hotloop.verify.verification import Verification

UNREPEATABLE = "The usual causes are threads, worker processes, and a simulator with a generator of its own."

_MOST_NAMED = 3


def times(gain: float) -> str:
    return f"{gain:.2f}×" if 0.1 <= gain < 2 else f"{text.figure(gain)}×"


def sentence(words: str) -> str:
    words = words.strip()
    return words[:1].upper() + words[1:] + ("" if words.endswith((".", "?", "!")) or not words else ".")


def gain(timing: Timing, unit: str) -> str:
    if timing.is_rough:
        return f"{times(timing.gain)}, but one long interval of {timing.rounds} decides that, so a whole run may differ"
    speeds = f"{text.figure(timing.before)} → {text.figure(timing.after)} {unit}s/s"
    spread = f"{times(timing.low)} to {times(timing.high)} over " if timing.high < 10 * timing.gain else ""
    return f"{times(timing.gain)}, {speeds} ({spread}{text.plural(timing.rounds, 'turn')} each)"


def extent(evidence: Evidence) -> str:
    """Say how much was checked, as in `40 updates and 168 steps`."""
    counts = ((evidence.updates, "update"), (evidence.steps, "step"))
    return text.listed([text.plural(count, noun) for count, noun in counts if count])


def checked(evidence: Evidence) -> str:
    """Say what was compared, and what the run was led through."""
    branches = text.plural(len(evidence.opened), "late branch") + " opened"
    led_through = [text.plural(evidence.forced_endings, "forced ending")] if evidence.forced_endings else []
    led_through += [branches] if evidence.opened else []
    with_what = f", with {text.listed(led_through)}" if led_through else ""
    return f"The same {text.listed(evidence.compared)} on {extent(evidence)}{with_what}."


def circumstances(difference: Difference) -> str:
    """Say which late branches had been opened, since a real run would come to the difference later."""
    if not difference.after_opening:
        return ""
    comparisons = text.listed([f"`{comparison}`" for comparison in difference.after_opening], _MOST_NAMED)
    return f"The check had flipped {comparisons} in both versions by then, so a real run may differ only later."


def verdict(result: Verification) -> str:
    check = result.check
    if check.verdict == "same" and check.evidence:
        return f"Same: checked on {extent(check.evidence)}, through to the end of the script."
    if check.untested:
        return f"Unknown: the runs agree, but {text.plural(len(check.untested), 'edited line')} never took effect."
    return sentence(f"{check.verdict}: {check.reason}")


def speed(result: Verification) -> str:
    timing = result.timing
    if timing is None:
        return sentence(f"Not timed: {result.why_untimed}") if result.why_untimed else ""
    within_noise = " That is within the noise." if timing.low <= 1 <= timing.high else ""
    return f"{gain(timing, result.unit)}.{within_noise}"


def notes(result: Verification) -> list[str]:
    advice = [] if result.check.is_repeatable else [UNREPEATABLE]
    return [*advice, *result.check.notes, *protection(result.notices)]


def protection(notices: Iterable[Guarded]) -> list[str]:
    return list(protection_notes(notices, None, short))
