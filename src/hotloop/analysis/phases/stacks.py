"""Give a call stack its phase. `PASSES` are tried in order, and the first that gives an answer decides."""

import ast
from collections.abc import Callable
from dataclasses import dataclass

from hotloop.analysis import libraries
from hotloop.analysis.call_tree import CallTree
from hotloop.analysis.marks import Marks, statements_in
from hotloop.analysis.phases.frameworks import phase_in_framework
from hotloop.analysis.phases.roles import Roles, copies_weights
from hotloop.analysis.phases.slices import Slice, seconds_by_stack
from hotloop.analysis.timeline import Span
from hotloop.recording.events import CLOSURE_FRAME, Frame
from hotloop.recording.model import Log, Stack
from hotloop.source import syntax
from hotloop.source.program import Program, Statement

_PHASE_OF_PROBE = {
    "render": "render",
    "backward": "backward",
    "optimizer": "optimizer",
    "update": "update",
    "fit": "update",
}
_OUTPUT_PHASES = ("checkpoint", "logging")


@dataclass(frozen=True)
class StackInContext:
    """A call stack, the probe that it was in, and what is known about the program that it belongs to."""

    stack: Stack
    probe: str
    program: Program
    roles: Roles
    tree: CallTree

    @property
    def statements(self) -> list[Statement]:
        return statements_in(self.program, self.stack)

    @property
    def library_phase(self) -> str | None:
        """The phase of the outermost single-purpose function. An optimizer's closure is not the optimizer."""
        start = self.stack.index(CLOSURE_FRAME) if CLOSURE_FRAME in self.stack else 0
        for frame in self.stack[start:]:
            if frame.phase in _OUTPUT_PHASES:
                return frame.phase
            if phase := libraries.phase_of_frame(frame):
                return phase
        return None


def by_probe(sample: StackInContext) -> str | None:
    """Trust a probe that times exactly one phase."""
    return _PHASE_OF_PROBE.get(sample.probe)


def inside_environment(sample: StackInContext) -> str | None:
    """Give everything in the environment's step or reset to `env`, except for drawing."""
    if sample.probe != "env":
        return None
    draws = sample.library_phase == "render" or "render" in map(libraries.purpose_of_calls, sample.statements)
    return "render" if draws else "env"


def by_purpose_of_call(sample: StackInContext) -> str | None:
    """Go by the user's outermost line that prints, saves, draws or sleeps. A known library below it knows better."""
    purposes = (_purpose_of_frame(sample, frame) for frame in sample.stack if frame.is_users)
    purpose = next(filter(None, purposes), None)
    if purpose != "checkpoint" and sample.library_phase:
        return None
    return "render" if purpose == "sleep" else purpose


def by_library(sample: StackInContext) -> str | None:
    """Go by a library function that serves only one phase."""
    return sample.library_phase


def by_declaration(sample: StackInContext) -> str | None:
    """Go by the innermost function that a trainer has labelled with `hotloop.hooks.phase`."""
    return next((frame.phase for frame in reversed(sample.stack) if frame.phase), None)


def by_call_tree(sample: StackInContext) -> str | None:
    """Inside a framework's loop, go by what its functions call, unless the user's code below steps or learns.

    It must do so here: one decorator of the user's may wrap both the environment's step and the replay's sampling.
    """
    stack, tree = sample.stack, sample.tree
    depth = tree.framework_depth(stack)
    if depth is None:
        return None
    users = [at for at in range(depth, len(stack)) if stack[at].is_users]
    looping = tuple(stack[at] for at in users if tree.is_function_in_loop(stack, at))
    if any(map(sample.roles.of, statements_in(sample.program, looping))):
        return None
    return phase_in_framework(stack, tree.nodes_of(stack), depth)


def in_arguments_of_learner(sample: StackInContext) -> str | None:
    """In `learn(*sample_batch())`, give the helper or the comprehension that makes the arguments to `replay`."""
    nodes = sample.tree.nodes_of(sample.stack)
    depth = max((depth for depth, node in enumerate(nodes) if node.is_in_loop), default=len(nodes))
    if depth + 1 >= len(nodes) or nodes[depth].steps or nodes[depth + 1].runs_network:
        return None
    helper = sample.stack[depth + 1]
    for statement in statements_in(sample.program, sample.stack[depth : depth + 1]) if helper.is_users else ():
        nested = [call for call in statement.calls if _is_inside(statement, call, ast.Call)]
        if helper.function in ("<genexpr>", "<listcomp>", *map(syntax.called_name, nested)):
            return None if "backward" in statement.called_names else "replay"
    return None


def by_data_flow(sample: StackInContext) -> str:
    """Go by the innermost of the user's statements that has a role between stepping and learning."""
    phase = "other"
    for statement in sample.statements:
        if role := sample.roles.of(statement):
            phase = role
        elif phase == "act" and sample.roles.prepares_input(statement):
            phase = "preprocess"
        elif phase in ("other", "logging") and copies_weights(statement):
            phase = "optimizer"
    return phase


PASSES: tuple[Callable[[StackInContext], str | None], ...] = (
    by_probe,
    inside_environment,
    by_purpose_of_call,
    by_library,
    by_declaration,
    by_call_tree,
    in_arguments_of_learner,
    by_data_flow,
)


def _purpose_of_frame(sample: StackInContext, frame: Frame) -> str | None:
    statement = sample.program.at(frame.file, frame.line)
    if statement is None:
        return None
    if not sample.roles.steps_or_learns(statement):
        return libraries.purpose_of_calls(statement)
    if frame.function != "<lambda>":
        return None
    # In `train(lambda: print(score))`, the statement trains, and the lambda's own frame prints.
    calls = [call for call in statement.calls if _is_inside(statement, call, ast.Lambda)]
    return libraries.purpose_of_names(map(statement.full_name, calls))


def _is_inside(statement: Statement, node: ast.AST, kind: type[ast.AST]) -> bool:
    return any(isinstance(outer, kind) for outer in statement.parents_of(node))


class Phases:
    """The phases of one process's call stacks and statements."""

    def __init__(self, program: Program, marks: Marks, tree: CallTree) -> None:
        self._program = program
        self._roles = Roles(marks)
        self._tree = tree
        self._known: dict[tuple[Stack, str], str] = {}

    def slices(self, log: Log, span: Span) -> list[Slice]:
        """Divide a span's wall time among the call stacks that were sampled in it."""
        slices = []
        for node, probe, seconds in seconds_by_stack(span):
            stack = log.stack(node)
            statements = tuple(statements_in(self._program, stack))
            slices.append(Slice(stack, statements, probe, self.of(stack, probe), seconds))
        return slices

    def of(self, stack: Stack, probe: str = "") -> str:
        """Return the phase of a call stack that ran inside this probe, or outside all probes."""
        if (stack, probe) not in self._known:
            sample = StackInContext(stack, probe, self._program, self._roles, self._tree)
            self._known[stack, probe] = next(filter(None, (decide(sample) for decide in PASSES)))
        return self._known[stack, probe]

    def role(self, statement: Statement) -> str | None:
        """Return the phase of a statement in a function that steps or learns, and None in any other function."""
        return self._roles.of(statement)
