"""How often the user's loops ran, and which of them call a network on one row at a time."""

import ast
import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise

from hotloop.analysis.phases import Slice
from hotloop.analysis.profile import Profile
from hotloop.recording.events import NetworkCall, Operator
from hotloop.rules.evidence import outside_networks, with_backward
from hotloop.rules.rule import Waste, all_but, seconds_in, wasted
from hotloop.source import flow, syntax
from hotloop.source.program import Statement

_MATRIX_PRODUCTS = ("addmm", "mm", "MatMul")
_FEWEST_PASSES = 2  # on average: one function may serve single transitions and whole batches
_FEWEST_AGENTS = 8  # for batching their choices to be worth it
_TRIAL_ROWS = 64
_GATHER_SECONDS_PER_ROW = 1.5e-6  # pulling one transition's fields into the batch's arrays
_JOINING_SHARE = 0.8  # of such a line, which often works out the loss as well
_BATCHED_PASSES = 1.25  # the batched code runs each operator of one pass, plus a few to mask and index


@dataclass(frozen=True)
class CountedLoop:
    """A `for` or `while` statement, or a statement with a comprehension."""

    statement: Statement
    entries: float  # over the measured span
    passes: float  # per entry

    @property
    def body(self) -> list[Statement]:
        return self.statement.body


def loop_at(profile: Profile, statement: Statement, passes_seen: float = 0.0) -> CountedLoop | None:
    """Count a loop's passes. For a comprehension, give the number that its contents were seen to make."""
    if statement.is_loop:
        first = next(inner for inner in statement.body[1:] if not isinstance(inner.node, ast.With))
        passes = _entries(profile, first, 0.0) if first.is_loop else profile.runs(first)
        entries = _entries(profile, statement, profile.runs(statement) - passes)
    elif any(isinstance(part, syntax.COMPREHENSIONS) for part in statement.parts):
        passes, entries = passes_seen, _entries(profile, statement, 0.0)
    else:
        return None
    return CountedLoop(statement, entries, passes / entries) if entries > 0 else None


def _entries(profile: Profile, loop: Statement, fallback: float) -> float:
    """Return how often the loop was entered, which is how often a simple statement in the same block ran.

    The header's own count would depend on how the loop is left.
    """
    for other in loop.scope.statements:
        plain = len(other.body) == 1 and not any(
            isinstance(part, (*syntax.COMPREHENSIONS, ast.Lambda)) for part in other.parts
        )
        follows_exit = other.index < loop.index and any(
            isinstance(between.node, ast.Return | ast.Continue | ast.Break)
            for between in loop.scope.statements[other.index : loop.index]
        )
        if other.block is loop.block and plain and not follows_exit and profile.runs(other):
            return profile.runs(other)
    return fallback


def enclosing_loops(profile: Profile, statements: list[Statement], passes_seen: float) -> list[CountedLoop]:
    """Return the loops around a stack that take several passes and step no environment, innermost first."""
    around = [loop for statement in reversed(statements) for loop in dict.fromkeys([statement, *statement.loops])]
    loops = (loop_at(profile, s, passes_seen) for s in around if not profile.marks.among(s.body, "env"))
    return [loop for loop in loops if loop and loop.passes >= _FEWEST_PASSES]


@dataclass(frozen=True)
class SampleLoop:
    """A loop that calls networks on one row at a time."""

    loop: CountedLoop
    calls: list[NetworkCall]
    updates: bool  # it takes an optimizer step on each pass

    @property
    def calls_per_entry(self) -> float:
        return sum(call.calls for call in self.calls) / self.loop.entries

    def busiest(self, profile: Profile) -> Statement:
        """Return the line in the loop that runs a network most."""
        counts: dict[Statement, float] = defaultdict(float)
        for call in self.calls:
            inside = [s for s in profile.statements_of(call) if s in self.loop.body]
            counts[inside[0]] += call.calls
        return max(counts, key=counts.__getitem__)

    def waste(self, profile: Profile) -> Waste:
        """Return the loop's time and its part of the backward pass, less what one batched pass would take."""
        loop = self.loop
        whole = with_backward(profile, loop.body, [] if self.updates else _operators_fed_by(profile, loop))
        whole |= wasted(_freeing(profile, loop)) | wasted(_joining(profile, loop), _JOINING_SHARE)
        one_pass = seconds_in(whole) / (loop.entries * loop.passes)
        arithmetic = 0.0
        for call in self.calls:
            trial = profile.detail.trial(f"batched {'training' if call.differentiated else 'forward'}", call.network)
            arithmetic += call.calls * max(0.0, trial.after - trial.before) / _TRIAL_ROWS if trial else 0.0
        once = one_pass * (1.0 if self.updates else _BATCHED_PASSES) + loop.passes * _GATHER_SECONDS_PER_ROW
        return all_but(whole, loop.entries * once + arithmetic)


def _joining(profile: Profile, loop: CountedLoop) -> list[Slice]:
    """Return the time of the lines after the loop that join the lists of tensors which it filled."""
    filled = {path for statement in loop.body for path in statement.mutates}
    later = loop.statement.scope.statements[loop.body[-1].index + 1 :]
    joins = [line for line in later if line.called_names & {"stack", "cat"} and line.reads & filled]
    return outside_networks(profile, joins)


def _freeing(profile: Profile, loop: CountedLoop) -> list[Slice]:
    """Return the callers' own time, since the loop's function frees a graph for each row as it returns."""
    callers = {
        caller
        for part in profile.slices_in(loop.body)
        for caller, inside in pairwise(part.statements)
        if inside.scope is loop.statement.scope and len(caller.calls) == 1
    }
    return [part for part in profile.slices_in(callers) if part.stack[-1].is_users and part.statements[-1] in callers]


def _operators_fed_by(profile: Profile, loop: CountedLoop) -> list[Operator]:
    """Return the loop's own operators, and those that stack its results one by one."""
    gathering = [
        row
        for row in profile.detail.operators
        if row.stage == "backward" and row.calls >= loop.entries * loop.passes / 2
    ]
    return list({id(row): row for row in (*profile.operators_in(loop.body), *gathering)}.values())


def sample_loops(profile: Profile) -> list[SampleLoop]:
    """Return the loops that call one network on a single row in each pass, and that could call it once."""
    loops: dict[Statement, tuple[CountedLoop, list[NetworkCall]]] = {}
    for call in profile.detail.network_calls:
        around = enclosing_loops(profile, profile.statements_of(call), call.calls) if call.rows == 1 else []
        if around and _is_on_one_row(profile, call):
            loops.setdefault(around[0].statement, (around[0], []))[1].append(call)
    return [
        SampleLoop(loop, calls, bool(profile.marks.among(loop.body, "update")))
        for loop, calls in loops.values()
        if _batches_one_network(loop, calls)
        and not _feeds_itself(profile, loop, calls)
        and not (profile.phases.role(loop.statement) == "act" and loop.passes < _FEWEST_AGENTS)
    ]


def _is_on_one_row(profile: Profile, call: NetworkCall) -> bool:
    """Check the row count against the matrix products under the call, since an input may be any object."""
    stack = profile.detail.log.stack(call.node)
    if profile.libraries.is_in_framework(stack):
        return False
    products = [row for row in profile.detail.operators if row.name in _MATRIX_PRODUCTS and row.stage != "backward"]
    inside = [row for row in products if profile.detail.log.stack(row.node)[: len(stack)] == stack]
    if not inside:
        return bool(call.shape)
    return any(math.prod(row.output[:-1]) == 1 for row in inside)


def _feeds_itself(profile: Profile, loop: CountedLoop, calls: list[NetworkCall]) -> bool:
    """Say whether a network's input comes from its output in an earlier pass, as a recurrent network's state does."""
    if profile.marks.among(loop.body, "update"):
        return False
    body = set(loop.body[1:])
    for line in body.intersection(line for call in calls for line in profile.statements_of(call)):
        assigned = [source for source in flow.sources(line) & body if source.assigns & line.reads]
        is_running_sum = isinstance(line.node, ast.AugAssign)
        if not is_running_sum and line in flow.upstream(assigned, lambda other: other not in body or not other.assigns):
            return True
    return False


def _batches_one_network(loop: CountedLoop, calls: list[NetworkCall]) -> bool:
    """Say whether one network runs in most passes, which is not so when each agent has its own."""
    counts: dict[int, float] = defaultdict(float)
    for call in calls:
        counts[call.network] += call.calls
    return max(counts.values()) / loop.entries >= max(_FEWEST_PASSES, loop.passes / 2)
