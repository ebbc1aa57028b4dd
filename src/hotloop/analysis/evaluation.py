"""Tell the steps that evaluate the agent from the steps that train it."""

import ast
import dataclasses
import itertools
from collections import Counter
from dataclasses import dataclass

import msgspec

from hotloop.analysis.call_tree import NETWORK_PROBES
from hotloop.analysis.libraries import runs_network
from hotloop.analysis.marks import statements_in
from hotloop.analysis.names import words_in
from hotloop.analysis.phases import Phases, Slice, seconds_of
from hotloop.analysis.timeline import Span, Timeline
from hotloop.recording.events import Frame, Tick
from hotloop.recording.model import Log, Stack
from hotloop.source.program import Program, Statement

_STRAY_SHARE = 0.01  # of an evaluation may go into keeping its score
_EVALUATION_WORDS = {"eval", "evaluate", "evaluation", "evaluator", "test", "testing", "validate", "validation"}


@dataclass(frozen=True)
class Evaluation:
    """The steps of the measured span that the agent did not learn from, and the time that they took."""

    nodes: frozenset[int]  # the call stacks that took them
    stack: Stack  # the busiest of these
    fork: int  # the depth at which that stack leaves the training loop's
    steps: int
    slices: list[Slice]
    recurs: bool  # training went on after it, and it then ran again

    def steps_in(self, tick: Tick) -> int:
        return sum(site.steps for site in tick.step_sites if site.node in self.nodes)

    def removed_from(self, timeline: Timeline) -> Timeline:
        """Return the timeline with only its training steps counted."""

        def training(span: Span) -> Span:
            counts = [max(0, tick.steps - self.steps_in(tick)) for tick in span.ticks]
            return Span([msgspec.structs.replace(t, steps=n) for t, n in zip(span.ticks, counts, strict=True)])

        return dataclasses.replace(timeline, settling=training(timeline.settling), measured=training(timeline.measured))


def evaluation_of(log: Log, span: Span, slices: list[Slice], program: Program, phases: Phases) -> Evaluation | None:
    """Find the stacks that step and do not train.

    Such a stack is either named as an evaluation, or it runs a network, stores nothing and is followed by no update.
    """
    steps: Counter[int] = Counter()
    updates: Counter[int] = Counter()
    for site in (site for tick in span.ticks for site in tick.step_sites):
        steps[site.node] += site.steps
        updates[site.node] += site.updates
    if len(steps) < 2:
        return None

    def is_named(node: int, other: int) -> bool:
        stack = log.stack(node)
        own_frames = stack[_fork(stack, log.stack(other)) :]
        return any(_words_of(frame, log, program) & _EVALUATION_WORDS for frame in own_frames)

    unnamed = [node for node in steps if not any(is_named(node, other) for other in steps)]
    if not unnamed:
        return None
    trainer = max(unnamed, key=lambda node: (updates[node], steps[node]))
    found: dict[int, list[Slice]] = {}
    for node, _ in steps.most_common():
        stack = log.stack(node)
        if node == trainer or _fork(stack, log.stack(trainer)) == len(stack):
            continue
        branch = _branch(stack, log.stack(trainer), slices, program)
        is_unlearned = updates[trainer] and not updates[node] and _only_plays(stack, branch, program, phases)
        if is_named(node, trainer) or is_unlearned:
            found[node] = branch
    if not found:
        return None
    busiest = log.stack(next(iter(found)))
    return Evaluation(
        nodes=frozenset(found),
        stack=busiest,
        fork=_fork(busiest, log.stack(trainer)),
        steps=sum(steps[node] for node in found),
        slices=list(dict.fromkeys(itertools.chain(*found.values()))),
        recurs=_recurs(span, set(found)),
    )


def _fork(stack: Stack, other: Stack) -> int:
    """Return how many frames two stacks share before they part."""
    shared = itertools.takewhile(lambda pair: pair[0] == pair[1], zip(stack, other, strict=False))
    return len(list(shared))


def _words_of(frame: Frame, log: Log, program: Program) -> frozenset[str]:
    """Return the words of a library function's name, or of what the user's line calls."""
    statement = program.at(frame.file, frame.line) if frame.is_users else None
    if statement is None:
        return words_in(log.qualified_name(frame))
    switched_on = [
        keyword.arg or ""
        for call in statement.calls
        for keyword in call.keywords
        if isinstance(keyword.value, ast.Constant) and keyword.value.value is True
    ]
    return words_in(" ".join([*statement.full_names, *switched_on]))


def _branch(stack: Stack, training: Stack, slices: list[Slice], program: Program) -> list[Slice]:
    """Return the slices that take the same turn as `stack` does where it leaves the training loop."""
    fork = _fork(stack, training)
    turn = stack[fork]
    own = statements_in(program, (turn,))
    trains = set(statements_in(program, training))
    region: set[Statement] = set(own)
    for statement in own:  # an evaluation may be written out in the training loop's own function
        for loop in statement.loops:
            if trains.isdisjoint(loop.body):
                region.update(loop.body)
    beyond = [part for part in slices if len(part.stack) > fork and part.stack[:fork] == stack[:fork]]
    return [
        part
        for part in beyond
        if part.stack[fork] == turn or region.intersection(statements_in(program, (part.stack[fork],)))
    ]


def _only_plays(stack: Stack, branch: list[Slice], program: Program, phases: Phases) -> bool:
    """Say whether the user's loop around a step runs a network and keeps none of its transitions."""
    stepping = statements_in(program, stack)[-1:]
    storing = seconds_of(part for part in branch if part.phase == "replay")
    if not stepping or not stepping[0].loops or storing > _STRAY_SHARE * seconds_of(branch):
        return False
    stores = any(phases.role(statement) == "replay" for statement in stepping[0].loops[0].body)
    return not stores and any(runs_network(part.stack) or part.probe in NETWORK_PROBES for part in branch)


def _recurs(span: Span, nodes: set[int]) -> bool:
    evaluating = [index for index, tick in enumerate(span.ticks) if any(s.node in nodes for s in tick.step_sites)]
    return any(tick.updates for tick in span.ticks[evaluating[0] + 1 : evaluating[-1]])
