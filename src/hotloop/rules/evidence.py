"""Evidence that several rules need."""

import ast
import math
from collections import defaultdict
from collections.abc import Callable, Iterable

from hotloop import text
from hotloop.analysis import libraries
from hotloop.analysis.phases import Slice, seconds_of
from hotloop.analysis.profile import Profile
from hotloop.recording.events import Operator, Value
from hotloop.rules.rule import wasted
from hotloop.source import syntax
from hotloop.source.program import Statement

_LARGE_DATA_ITEMS = 50


def by_statement(profile: Profile, slices: Iterable[Slice]) -> list[tuple[Statement, list[Slice]]]:
    """Group slices under the user's line that is to blame for them, costliest first."""
    groups: dict[Statement, list[Slice]] = defaultdict(list)
    for part in slices:
        if statement := profile.blame(part.stack):
            groups[statement].append(part)
    return sorted(groups.items(), key=lambda group: -profile.share_of(group[1]))


def call_in(statement: Statement, wanted: Callable[[ast.Call], object]) -> ast.Call | None:
    return next((call for call in statement.calls if wanted(call)), None)


def call_named(statement: Statement, *names: str) -> ast.Call | None:
    return call_in(statement, lambda call: syntax.called_name(call) in names)


def network_call_in(profile: Profile, statement: Statement) -> ast.Call | None:
    """Return the call of a network object, if the statement shows one."""
    direct = call_in(statement, lambda call: profile.is_network(statement, call.func))
    return direct or call_named(statement, "predict", "predict_on_batch", "fit", "forward")


def is_captured(statement: Statement) -> bool:
    """Tell whether a statement's function is decorated with `hotloop.capture`."""
    imported = (statement.imports.get(name, name) for name in statement.scope.decorators)
    return any(name in ("capture", "hotloop.capture") for name in imported)


def holds_arrays(value: Value | None) -> bool:
    return value is not None and (value.type == "array" or any(map(holds_arrays, value.items)))


def per_unit(profile: Profile, count: float, noun: str) -> str:
    """Return words such as `3 calls per step`."""
    amount = text.plural(count / profile.units, noun)
    return f"{'once' if amount == '1 time' else amount} per {profile.unit}"


def cost_per_unit(profile: Profile, slices: Iterable[Slice]) -> str:
    """Return words such as `3 ms per step`, or a share of the time where steps could not be counted."""
    if profile.timeline.basis == "stacks":
        return f"{text.percent(profile.share_of(slices))} of the time"
    return f"{text.duration(seconds_of(slices) / profile.units)} per {profile.unit}"


def cost_and_frequency(profile: Profile, line: Statement, slices: list[Slice]) -> str:
    """Return words such as `3 ms each time, every 4 steps`, or the cost per step of a line that was not counted."""
    runs = profile.runs(line)
    if not runs:
        return cost_per_unit(profile, slices)
    gap = round(profile.units / runs)
    often = f"every {text.plural(gap, profile.unit)}" if gap > 1 else per_unit(profile, runs, "time")
    return f"{text.duration(seconds_of(slices) / runs)} each time, {often}"


def largest_data(profile: Profile, line: Statement) -> str:
    """Describe the largest collection or array that a line names, as `` `rows` (5,000 items) ``, if any is large."""
    sized = {
        path: value
        for path, value in profile.values(line).items()
        if path in line.reads and (value.length or math.prod(value.shape or ())) >= _LARGE_DATA_ITEMS
    }
    if not sized:
        return ""
    path, value = max(sized.items(), key=lambda pair: pair[1].length or math.prod(pair[1].shape or ()))
    size = f"shape {text.shape(value.shape)}" if value.shape else text.plural(value.length or 0, "item")
    return f"`{path}` ({size})"


def memory_growth(profile: Profile) -> str:
    """Return words for the measured growth of the memory, with the time in which it would fill the computer's."""
    memory = profile.memory
    if not memory.bytes_per_step:
        return ""
    growth = f"memory grows {text.size(1000 * memory.bytes_per_step)} per 1,000 {profile.unit}s"
    if not memory.leaked_bytes_per_step:
        return growth
    per_second = memory.leaked_bytes_per_step * profile.units / profile.span.seconds
    seconds = max(0, profile.launch.memory_bytes - memory.peak_bytes) / per_second
    return f"{growth}, and at this rate fills the computer's in {text.long_duration(seconds)}"


def outside_networks(profile: Profile, statements: Iterable[Statement]) -> list[Slice]:
    """Return these statements' own work, which is neither under a probe nor in a network's call."""
    return [part for part in profile.slices_in(statements) if not part.probe and not libraries.runs_network(part.stack)]


def with_backward(
    profile: Profile, statements: Iterable[Statement], operators: Iterable[Operator]
) -> dict[Slice, float]:
    """Return these statements' time, and the part of the backward passes that their operators cause."""
    backward = wasted(profile.slices_of("backward"), profile.backward_share_of(operators))
    return backward | wasted(profile.slices_in(statements))
