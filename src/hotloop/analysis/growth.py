"""What gets bigger, or dearer, as the run goes on."""

import ast
import itertools
import statistics
from collections import defaultdict
from dataclasses import dataclass

from hotloop.analysis.detail import Detail
from hotloop.analysis.tables import blamed_frame
from hotloop.analysis.timeline import Span
from hotloop.recording.events import Census, Holder, Usage
from hotloop.recording.model import Log
from hotloop.source import syntax
from hotloop.source.program import Program, Statement

_ADDERS = {"append", "appendleft", "extend", "insert"}
_REMOVERS = {"pop", "popleft", "clear", "remove", "popitem"}
_PARTS = 3
_SMALLEST_RISE = 1.25
_SMALLEST_SHARE = 0.05


@dataclass(frozen=True)
class Collection:
    holder: Holder  # as last seen
    items_per_step: float  # per update, where there are no steps
    capacity: int | None
    emptied: bool  # the source takes items out, or starts it afresh
    writers: list[Statement]

    @property
    def name(self) -> str:
        return syntax.last_name(self.holder.path)

    @property
    def bytes_per_step(self) -> float:
        return self.items_per_step * self.holder.item_bytes

    @property
    def bytes_at_capacity(self) -> float | None:
        return self.capacity * self.holder.item_bytes if self.capacity else None


@dataclass(frozen=True)
class RisingCost:
    file: str
    line: int
    first: float  # seconds per cycle's worth of calls, early and late in the measured span
    last: float


@dataclass(frozen=True)
class Growth:
    memory_bytes: int
    bytes_per_step: float | None
    collections: list[Collection]
    rising: list[RisingCost]

    @property
    def replays(self) -> list[Collection]:
        """The bounded collections that take in an item on most steps, largest first."""
        found = [
            found
            for found in self.collections
            if (found.capacity or 0) >= 500 and found.writers and (found.holder.kind == "array" or found.holder.length >= 16)
            and (found.items_per_step > 0.2 or found.holder.length == found.capacity)
        ]  # fmt: skip
        return sorted(found, key=lambda replay: -(replay.bytes_at_capacity or 0))


def growth_of(log: Log, launcher: Log, span: Span, program: Program, detail: Detail) -> Growth:
    usage = [usage for usage in launcher.all(Usage) if usage.time <= span.end + 0.5]
    during = [usage for usage in usage if usage.time >= span.start and usage.memory_bytes]
    pace = span.rate("steps") or span.rate("updates")
    slope = None
    if len(during) >= 6 and pace:  # the median slope, since a big batch comes and goes
        pairs = zip(during, during[len(during) // 2 :], strict=False)
        slope = statistics.median((b.memory_bytes - a.memory_bytes) / ((b.time - a.time) or 1) for a, b in pairs) / pace
    censuses = log.all(Census)
    collections = (
        [_collection(holder, censuses, program, detail) for holder in censuses[-1].holders] if censuses else []
    )
    return Growth(max((usage.memory_bytes for usage in usage), default=0), slope, collections, _rising(log, span))


def _collection(holder: Holder, censuses: list[Census], program: Program, detail: Detail) -> Collection:
    clock = "steps" if censuses[-1].steps else "updates"
    lengths = [
        (getattr(census, clock), next((other.length for other in census.holders if other.id == holder.id), 0))
        for census in censuses
    ]
    # The steady state's rate if it shows one, and otherwise the whole run's: a list may grow only once an episode.
    rates = [(holder.length - length) / (lengths[-1][0] - at) for at, length in lengths[:-1] if at < lengths[-1][0]]
    rate = next((rate for rate in reversed(rates) if rate > 0), 0.0)

    def means_it(statement: Statement, node: ast.AST) -> bool:
        path = syntax.base_path(node) or ""
        seen = detail.values.get((statement.file, statement.line), {}).get(path)
        return syntax.last_name(path) == syntax.last_name(holder.path) or (seen is not None and seen.id == holder.id)

    writers, emptied, capacity, assignments = [], False, holder.capacity, 0
    for statement in program.statements:
        for part in statement.parts:
            context = getattr(part, "ctx", None)
            if (
                isinstance(part, ast.Call)
                and isinstance(part.func, ast.Attribute)
                and means_it(statement, part.func.value)
            ):
                writers += [statement] * (part.func.attr in _ADDERS)
                emptied |= part.func.attr in _REMOVERS
            elif (
                isinstance(part, ast.Subscript)
                and not isinstance(context, ast.Load)
                and means_it(statement, part.value)
            ):
                writers += [statement] * isinstance(context, ast.Store)
                emptied |= isinstance(context, ast.Del)
            elif isinstance(context, ast.Store) and syntax.path_of(part) and means_it(statement, part):
                assignments += 1
                emptied |= bool(statement.loops)
            elif isinstance(part, ast.Compare) and holder.capacity is None:
                limit = (
                    _limit_in(part, statement, detail)
                    if any(
                        _is_len(side) and means_it(statement, side.args[0]) for side in (part.left, *part.comparators)
                    )
                    else None
                )  # type: ignore[attr-defined]
                if limit and limit >= holder.length - 1 and _guards_a_change(statement):
                    capacity = limit
    return Collection(holder, rate, capacity, emptied or assignments > 1, list(dict.fromkeys(writers)))


def _is_len(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and syntax.called_name(node) == "len" and bool(node.args)


def _guards_a_change(statement: Statement) -> bool:
    return any(
        inner.called_names & (_ADDERS | _REMOVERS) or isinstance(inner.node, ast.Delete) for inner in statement.body
    )


def _limit_in(comparison: ast.Compare, statement: Statement, detail: Detail) -> int | None:
    values = detail.values.get((statement.file, statement.line), {})
    for side in (comparison.left, *comparison.comparators):
        known = values.get(syntax.path_of(side) or "")
        number = side.value if isinstance(side, ast.Constant) else known and known.number
        if isinstance(number, int | float):
            return int(number)
    return None


def _rising(log: Log, span: Span) -> list[RisingCost]:
    """Lines whose cost per step climbs through the span, against the rest of the script, so that noise cancels."""
    ticks = [tick for tick in span.ticks if tick.samples]
    if span.total("cycles") < 10 * _PARTS or len(ticks) < 2 * _PARTS:
        return []
    ends = [span.start + span.seconds * (index + 1) / _PARTS for index in range(_PARTS - 1)]
    parts = [
        Span(list(group)) for _, group in itertools.groupby(ticks, lambda tick: sum(tick.time > end for end in ends))
    ]
    costs: dict[tuple[str, int], list[float]] = defaultdict(lambda: [0.0] * len(parts))
    for index, part in enumerate(parts):
        for node, _, seconds in (sample for tick in part.ticks for sample in tick.samples):
            if frame := blamed_frame(log.stack(node)):
                costs[frame.file, frame.line][index] += seconds
    clock = "steps" if all(part.steps for part in parts) else "updates"
    if len(parts) < _PARTS or not all(part.total(clock) and part.seconds for part in parts):
        return []
    rising = []
    for (file, line), seconds in costs.items():
        shares = [min(0.99, cost / part.seconds) for cost, part in zip(seconds, parts, strict=True)]
        odds = [share / (1 - share) for share in shares]
        each = [cost / part.total(clock) for cost, part in zip(seconds, parts, strict=True)]
        climbs = (
            odds == sorted(odds) and odds[-1] > _SMALLEST_RISE * odds[0] and each[-1] > _SMALLEST_RISE * each[0] > 0
        )
        if climbs and shares[-1] >= _SMALLEST_SHARE and seconds[0] > 0.25:
            rising.append(RisingCost(file, line, each[0], each[-1]))
    return sorted(rising, key=lambda cost: cost.first - cost.last)
