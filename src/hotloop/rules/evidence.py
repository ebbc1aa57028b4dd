"""Evidence that several rules need."""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import pairwise

from hotloop import text
from hotloop.analysis import libraries
from hotloop.analysis.phases import Slice
from hotloop.analysis.profile import Profile
from hotloop.recording.events import NetworkCall, Operator, Value
from hotloop.rules.rule import Waste, all_but, wasted
from hotloop.source import syntax
from hotloop.source.program import Statement

_FEWEST_PASSES = 2  # on average: one function may serve single transitions and whole batches
_FEWEST_AGENTS = 8  # for batching their choices to be worth it
_TRIAL_ROWS = 64
_GATHER_SECONDS_PER_ROW = 1.5e-6  # pulling one transition's fields into the batch's arrays
_JOINING_SHARE = 0.8  # of such a line, which often works out the loss as well
_BATCHED_PASSES = 1.25  # the batched code runs each operator of one pass, plus a few to mask and index


def by_statement(profile: Profile, slices: Iterable[Slice]) -> list[tuple[Statement, list[Slice]]]:
    """Slices under the user's line that is to blame for them, costliest first."""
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
    """The call of a network object, if the statement shows one."""

    def is_network(call: ast.Call) -> bool:
        callee = profile.value(statement, call.func)
        names = {network.name for network in profile.detail.networks.values()}
        return callee is not None and callee.type == "object" and callee.name.rpartition(".")[2] in names

    return call_in(statement, is_network) or call_named(statement, "predict", "predict_on_batch", "fit", "forward")


def holds_arrays(value: Value | None) -> bool:
    return value is not None and (value.type == "array" or any(map(holds_arrays, value.items)))


def per_unit(profile: Profile, count: float, noun: str) -> str:
    """`3 calls per step`."""
    amount = text.plural(count / profile.units, noun)
    return f"{'once' if amount == '1 time' else amount} per {profile.unit}"


def cost_per_unit(profile: Profile, slices: Iterable[Slice]) -> str:
    return f"{text.duration(sum(part.seconds for part in slices) / profile.units)} per {profile.unit}"


def outside_networks(profile: Profile, statements: Iterable[Statement]) -> list[Slice]:
    """These statements' own work: what is neither under a probe nor in a network's call."""
    return [part for part in profile.slices_in(statements) if not part.probe and not libraries.runs_network(part.stack)]


def with_backward(
    profile: Profile, statements: Iterable[Statement], operators: Iterable[Operator]
) -> dict[Slice, float]:
    """These statements' time, and the part of the backward passes that their operators cause."""
    backward = wasted(profile.slices_of("backward"), profile.backward_share_of(operators))
    return backward | wasted(profile.slices_in(statements))


@dataclass(frozen=True)
class Loop:
    """A `for` or `while` statement, or a statement with a comprehension."""

    statement: Statement
    entries: float  # over the measured span
    passes: float  # per entry

    @property
    def body(self) -> list[Statement]:
        return self.statement.body


def loop_at(profile: Profile, statement: Statement, passes_seen: float = 0.0) -> Loop | None:
    """How often a loop ran. For a comprehension, give the number of passes that its contents were seen to make."""
    if statement.is_loop:
        first = next(inner for inner in statement.body[1:] if not isinstance(inner.node, ast.With))
        passes = _entries(profile, first, 0.0) if first.is_loop else profile.runs(first)
        entries = _entries(profile, statement, profile.runs(statement) - passes)
    elif any(isinstance(part, syntax.COMPREHENSIONS) for part in statement.parts):
        passes, entries = passes_seen, _entries(profile, statement, 0.0)
    else:
        return None
    return Loop(statement, entries, passes / entries) if entries > 0 else None


def _entries(profile: Profile, loop: Statement, fallback: float) -> float:
    """A plain neighbour runs once for each time the loop is entered, however the loop is left."""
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


def enclosing_loops(profile: Profile, statements: list[Statement], passes_seen: float) -> list[Loop]:
    """The loops around a stack's statements that take several passes and step no environment, innermost first."""
    around = [loop for statement in reversed(statements) for loop in dict.fromkeys([statement, *statement.loops])]
    loops = (loop_at(profile, s, passes_seen) for s in around if not profile.marks.among(s.body, "env"))
    return [loop for loop in loops if loop and loop.passes >= _FEWEST_PASSES]


@dataclass(frozen=True)
class SampleLoop:
    """A loop that calls networks on one row at a time."""

    loop: Loop
    calls: list[NetworkCall]
    updates: bool  # it takes an optimizer step on each pass

    @property
    def calls_per_entry(self) -> float:
        return sum(call.calls for call in self.calls) / self.loop.entries

    def busiest(self, profile: Profile) -> Statement:
        """The line in the loop that runs a network most."""
        counts: dict[Statement, float] = defaultdict(float)
        for call in self.calls:
            inside = [s for s in profile.statements_of(call) if s in self.loop.body]
            counts[inside[0]] += call.calls
        return max(counts, key=counts.__getitem__)

    def waste(self, profile: Profile) -> Waste:
        loop = self.loop
        whole = with_backward(profile, loop.body, [] if self.updates else _operators_fed_by(profile, loop))
        whole |= wasted(_freeing(profile, loop)) | wasted(_joining(profile, loop), _JOINING_SHARE)
        one_pass = sum(part.seconds * fraction for part, fraction in whole.items()) / (loop.entries * loop.passes)
        arithmetic = 0.0
        for call in self.calls:
            trial = profile.detail.trial(f"batched {'training' if call.differentiated else 'forward'}", call.network)
            arithmetic += call.calls * max(0.0, trial.after - trial.before) / _TRIAL_ROWS if trial else 0.0
        once = one_pass * (1.0 if self.updates else _BATCHED_PASSES) + loop.passes * _GATHER_SECONDS_PER_ROW
        return all_but(whole, loop.entries * once + arithmetic)


def _joining(profile: Profile, loop: Loop) -> list[Slice]:
    """The lines after the loop that join the lists of tensors which it filled."""
    filled = {path for statement in loop.body for path in statement.mutates}
    later = loop.statement.scope.statements[loop.body[-1].index + 1 :]
    joins = [line for line in later if line.called_names & {"stack", "cat"} and line.reads & filled]
    return outside_networks(profile, joins)


def _freeing(profile: Profile, loop: Loop) -> list[Slice]:
    """The own time of the lines that call the loop's function, which frees a graph for each row as it returns."""
    callers = {
        caller
        for part in profile.slices_in(loop.body)
        for caller, inside in pairwise(part.statements)
        if inside.scope is loop.statement.scope and len(caller.calls) == 1
    }
    return [part for part in profile.slices_in(callers) if part.stack[-1].is_users and part.statements[-1] in callers]


def _operators_fed_by(profile: Profile, loop: Loop) -> list[Operator]:
    """The loop's own operators, and those that stack its results one by one."""
    gathering = [
        row
        for row in profile.detail.operators
        if row.stage == "backward" and row.calls >= loop.entries * loop.passes / 2
    ]
    return list({id(row): row for row in (*profile.operators_in(loop.body), *gathering)}.values())


def sample_loops(profile: Profile) -> list[SampleLoop]:
    loops: dict[Statement, tuple[Loop, list[NetworkCall]]] = {}
    for call in profile.detail.network_calls:
        if call.rows == 1 and (around := enclosing_loops(profile, profile.statements_of(call), call.calls)):
            loops.setdefault(around[0].statement, (around[0], []))[1].append(call)
    return [
        SampleLoop(loop, calls, bool(profile.marks.among(loop.body, "update")))
        for loop, calls in loops.values()
        if _batches_one_network(loop, calls)
        and not (profile.phases.role(loop.statement) == "act" and loop.passes < _FEWEST_AGENTS)
    ]


def _batches_one_network(loop: Loop, calls: list[NetworkCall]) -> bool:
    """False for a loop over agents that each have a network of their own."""
    counts: dict[int, float] = defaultdict(float)
    for call in calls:
        counts[call.network] += call.calls
    return max(counts.values()) / loop.entries >= max(_FEWEST_PASSES, loop.passes / 2)
