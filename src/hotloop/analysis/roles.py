"""Give each of the user's statements a phase, from its place in the data flow between stepping and learning.

What feeds the environment's step is acting. What feeds the loss is `replay` until a network or arithmetic has touched
it, and `forward` from there. A function that neither steps nor learns takes the phase of the line that calls it.
"""

import ast
from collections.abc import Iterable, Iterator

from hotloop.analysis.libraries import purpose_of_calls
from hotloop.analysis.marks import Marks
from hotloop.source import flow, syntax
from hotloop.source.program import Scope, Statement

Claims = Iterator[tuple[str, Iterable[Statement]]]  # a phase and its statements; the first claim on a statement wins

_WEIGHT_READERS = {"parameters", "named_parameters", "state_dict", "get_weights"}
_WEIGHT_ATTRIBUTES = {"weights", "variables", "trainable_variables", "trainable_weights"}
_SAMPLERS = {"sample", "choice", "choices", "randint", "integers", "randperm", "permutation", "shuffle"}
_SCHEDULE_MATHS = {"max", "min", "range", "exp", "interp"}


def roles_in(scope: Scope, marks: Marks) -> dict[Statement, str]:
    """Phases for a scope that steps or learns. Empty for any other."""
    loop = _Loop(scope, marks)
    if not loop.anchors:
        return {}
    roles: dict[Statement, str] = {}
    for claims in (loop.anchor_claims(), loop.collecting(), loop.learning(), loop.leftovers()):
        for role, statements in claims:
            roles = dict.fromkeys(statements, role) | roles
    for statement in reversed(scope.statements):  # a header goes with what it controls
        if statement not in roles:
            inner = {roles[other] for other in statement.body[1:] if other not in loop.anchors} - {"other"}
            roles[statement] = inner.pop() if len(inner) == 1 else "other"
    return roles


def feeds_network(scope: Scope, marks: Marks) -> set[Statement]:
    """In a function that acts: the statements that turn its arguments into the network's input."""
    networks = marks.among(scope.statements, "network")
    before = flow.upstream(networks) - flow.downstream(networks)
    return before & flow.downstream([s for s in before if s.reads.intersection(scope.parameters)])


def copies_weights(statement: Statement) -> bool:
    """It reads a network's weights, or works on some that were read, as an update of a target network does."""
    return any(map(_reads_weights, flow.upstream([statement])))


class _Loop:
    """One scope's share of the training loop."""

    def __init__(self, scope: Scope, marks: Marks) -> None:
        self._marks = marks
        self._all = scope.statements
        self._env = marks.among(self._all, "env")
        self._learns = marks.among(self._all, "learn")
        self.anchors = {*self._env, *self._learns}
        self._steps = [s for s in self._env if s not in self._learns and not _is_reset(s)]
        self._networks = set(marks.among(self._all, "network"))

    def anchor_claims(self) -> Claims:
        """These cover only the time around the probes, such as working out a call's arguments."""
        yield "other", (s for s in self._env if s in self._learns)
        yield "optimizer", (s for s in self._marks.among(self._learns, "update") if s not in self._networks)
        yield "forward", self._learns
        yield "act", self._env

    def collecting(self) -> Claims:
        if not self._env:
            return
        is_anchor = self.anchors.__contains__
        arguments = {source for step in self._steps for source in flow.feeding(step, _arguments(step))} - self.anchors
        choosing = flow.upstream(arguments, is_anchor)
        networks = choosing & self._networks
        deciding = flow.downstream(networks or arguments, lambda s: s not in choosing)

        inside = {s for step in self._steps for loop in step.loops[:1] for s in loop.body} or set(self._all)
        last_step = max((step.index for step in self._steps), default=-1)
        yield "act", deciding | {s for s in inside & self._networks if s.index < last_step}

        def ends_preparation(statement: Statement) -> bool:
            keeps = _keeps(statement) and statement not in choosing
            return keeps or is_anchor(statement) or statement in self._networks

        names = {name for step in self._env for name in _observation_names(step)}
        seeing = [s for s in self._all if s.reads & names and flow.sources(s).intersection(self._env)]
        observed = flow.downstream((s for s in seeing if not ends_preparation(s)), ends_preparation)
        yield "preprocess", (s for s in observed if s in choosing or (s.calls and s in inside))
        inputs = flow.upstream(networks, is_anchor) & inside
        yield "preprocess", (s for s in inputs if s.calls and not s.called_names & (_SAMPLERS | _SCHEDULE_MATHS))

        results = flow.downstream(self._env, lambda s: s in self._learns or _keeps(s)) | choosing
        stores = {s for s in inside - choosing - self._networks if _keeps(s) and flow.sources(s) & results}
        first_choice = min((statement.index for statement in deciding), default=last_step)
        on_the_way = {s for s in inside if first_choice <= s.index < last_step and not purpose_of_calls(s)}
        yield "act", choosing | {s for s in on_the_way if s not in stores or len(s.calls) > 1}
        yield "replay", (s for s in stores if not purpose_of_calls(s))

    def learning(self) -> Claims:
        def computes(statement: Statement) -> bool:
            is_compiled_blend = isinstance(statement.node, ast.Expr) and _reads_weights(statement)
            return statement in self._learns or (statement in self._networks and not is_compiled_blend)

        yield "optimizer", flow.downstream((s for s in self._all if _reads_weights(s) and not computes(s)), computes)

        feeding = flow.upstream(self._learns, self._env.__contains__)
        yield "replay", (s for s in feeding - self._networks if s.called_names & _SAMPLERS)

        last_learn = max((learn.index for learn in self._learns), default=len(self._all))
        networks = {s for s in self._networks - self.anchors if s.index < last_learn or s in feeding}
        starts = networks | {s for s in feeding if _is_arithmetic(s) and not s.called_names & _SAMPLERS}
        computed = flow.downstream(starts, lambda s: s in self._env or (s.index > last_learn and s not in feeding))
        yield "forward", (s for s in computed if s in feeding or s in networks or not _keeps(s))
        for loop in (network.loops[0] for network in networks if network.loops):
            if self.anchors.isdisjoint(loop.body):  # a loop over samples
                yield "forward", loop.body
        yield "replay", feeding

    def leftovers(self) -> Claims:
        simple = [s for s in self._all if len(s.body) == 1]
        calling = [s for s in simple if s.calls and not purpose_of_calls(s)]
        first_learn = min((learn.index for learn in self._learns), default=len(self._all))
        if not self._env:
            yield "replay", (s for s in calling if s.index < first_learn)
        results = flow.downstream([*self._networks, *self._learns])
        yield "logging", (s for s in simple if s in results and s.index > first_learn)
        printed = flow.upstream((s for s in simple if purpose_of_calls(s) == "logging"), self.anchors.__contains__)
        yield "logging", printed.intersection(simple)
        if self._steps and self._steps[-1].loops:  # what follows the rollout, in a function that only collects
            yield "replay", (s for s in calling if not s.loops and s.index > self._steps[-1].index and not self._learns)


def _arguments(step: Statement) -> set[str]:
    given = [argument for call in step.calls for argument in (*call.args, *call.keywords)]
    return {path for argument in given for path in syntax.paths_in(argument)}


def _is_reset(step: Statement) -> bool:
    return any("reset" in name.lower() for name in step.called_names)


def _observation_names(step: Statement) -> set[str]:
    if not isinstance(step.node, ast.Assign):
        return set()
    target = step.node.targets[0]
    path = syntax.path_of(target.elts[0] if isinstance(target, ast.Tuple) and target.elts else target)
    return {path} if path else set()


def _keeps(statement: Statement) -> bool:
    """An append, an indexed write, or a call made for its effect."""
    return bool(statement.mutates) or (isinstance(statement.node, ast.Expr) and bool(statement.calls))


def _is_arithmetic(statement: Statement) -> bool:
    subscripts = [part for part in statement.parts if isinstance(part, ast.Subscript)]
    in_indexes = {inner for subscript in subscripts for inner in ast.walk(subscript.slice)}
    operators = [part.op for part in statement.parts if isinstance(part, ast.BinOp) and part not in in_indexes]
    return "dot" in statement.called_names or any(isinstance(op, ast.Mult | ast.MatMult | ast.Pow) for op in operators)


def _reads_weights(statement: Statement) -> bool:
    names = {syntax.last_name(path) for path in statement.reads if "." in path}
    reads = statement.called_names & _WEIGHT_READERS or names & _WEIGHT_ATTRIBUTES
    return bool(reads) and purpose_of_calls(statement) != "checkpoint"
