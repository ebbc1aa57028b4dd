"""Give each of the user's statements a phase, from its place in the data flow between stepping and learning.

What feeds the environment's step is acting. What feeds the loss is `replay` until a network or arithmetic has touched
it, and `forward` from there. A function that neither steps nor learns takes the phase of the line that calls it.
"""

import ast
from collections.abc import Iterable

from hotloop.analysis.libraries import purpose_of_calls
from hotloop.analysis.marks import Marks
from hotloop.source import flow, syntax
from hotloop.source.program import Scope, Statement

_WEIGHT_READERS = {"parameters", "named_parameters", "state_dict", "get_weights"}
_WEIGHT_ATTRIBUTES = {"weights", "variables", "trainable_variables", "trainable_weights"}
_SAMPLERS = {"sample", "choice", "choices", "randint", "integers", "randperm", "permutation", "shuffle"}


def roles_in(scope: Scope, marks: Marks) -> dict[Statement, str]:
    """Phases for a scope that steps or learns. Empty for any other."""
    statements = scope.statements
    steps, learns = marks.among(statements, "env"), marks.among(statements, "learn")
    if not steps and not learns:
        return {}
    roles = {statement: "other" for statement in steps if statement in learns}

    def assign(role: str, chosen: Iterable[Statement]) -> None:
        for statement in chosen:
            roles.setdefault(statement, role)

    assign(
        "optimizer",
        [statement for statement in learns if marks.has(statement, "update") and not marks.has(statement, "network")],
    )
    assign("forward", learns)
    assign("act", steps)
    for role, chosen in (*_collecting(steps, learns, marks), *_learning(scope, steps, learns, marks)):
        assign(role, chosen)
    for role, chosen in _leftovers(scope, steps, learns, marks):
        assign(role, chosen)
    for statement in reversed(statements):  # a header goes with what it controls
        if statement not in roles:
            inner = {roles.get(other, "other") for other in statement.body[1:] if other not in (*steps, *learns)} - {
                "other"
            }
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


def _collecting(steps: list[Statement], learns: list[Statement], marks: Marks) -> list[tuple[str, set[Statement]]]:
    if not steps:
        return []
    statements = steps[0].scope.statements
    anchors = {*steps, *learns}
    loops = [step.loops[0] for step in steps if step.loops and step not in learns and not _is_reset(step)]
    inside = {statement for loop in loops for statement in loop.body} or set(statements)
    choosing = {
        source
        for step in steps
        if step not in learns and not _is_reset(step)
        for source in flow.upstream(
            [found for found in flow.feeding(step, _arguments(step)) if found not in anchors], anchors.__contains__
        )
    }
    networks = marks.among(choosing, "network")
    direct = {source for step in steps for source in flow.sources(step)} & choosing
    deciding = flow.downstream(networks or direct, lambda statement: statement not in choosing)

    observations = {name for step in steps for name in _observation_names(step)}
    seeing = [s for s in statements if s not in anchors and s.reads & observations and flow.sources(s) & set(steps)]
    observed = flow.downstream(
        seeing, lambda s: s in anchors or marks.has(s, "network") or _stores(s) and s not in choosing
    )
    results = flow.downstream(steps, lambda s: s in learns or _stores(s)) | choosing
    stores = {s for s in inside if _stores(s) and s not in choosing and flow.sources(s) & results}
    stores = {s for s in stores if not marks.has(s, "network") and not _is_score(s, loops)}

    first_choice = min((statement.index for statement in deciding), default=len(statements))
    last_step = (
        max(step.index for step in steps if not _is_reset(step) or len(steps) == 1) if loops or len(steps) == 1 else -1
    )
    on_the_way = {s for s in inside if first_choice <= s.index < last_step and (s not in stores or len(s.calls) > 1)}
    acting_networks = {s for s in marks.among(inside, "network") if s.index < last_step}
    preparing = {s for s in observed if s.calls and not _stores(s)} | (choosing & observed)
    return [
        ("act", deciding | acting_networks),
        (
            "preprocess",
            preparing
            | (
                flow.upstream(networks, anchors.__contains__)
                & {s for s in choosing if s.calls and not _is_scalar_work(s)}
            ),
        ),
        ("act", (choosing | on_the_way) - {s for s in on_the_way if purpose_of_calls(s)}),
        ("replay", stores),
    ]


def _learning(
    scope: Scope, steps: list[Statement], learns: list[Statement], marks: Marks
) -> list[tuple[str, set[Statement]]]:
    statements = scope.statements
    weights = [s for s in statements if _reads_weights(s) and not marks.has(s, "network") and s not in learns]
    copying = flow.downstream(weights, lambda s: s in learns or marks.has(s, "network"))
    feeding = flow.upstream(learns, steps.__contains__)
    networks = marks.among(statements, "network")
    last_learn = max((learn.index for learn in learns), default=len(statements))
    networks = [s for s in networks if s.index < last_learn or s in feeding]
    sums = [s for s in feeding if _is_arithmetic(s) and not s.called_names & _SAMPLERS]
    computed = flow.downstream([*networks, *sums], lambda s: s in steps or (s.index > last_learn and s not in feeding))
    drawn = {s for s in feeding if s.called_names & _SAMPLERS and not marks.has(s, "network")}
    per_sample = {s for network in networks if network.loops for s in network.loops[0].body}
    per_sample = {s for s in per_sample if not any(map(per_sample.__contains__, (*steps, *learns)))}
    return [
        ("optimizer", copying),
        ("replay", drawn),
        ("forward", {s for s in computed if s in feeding or not _stores(s) or s in networks} | per_sample),
        ("replay", feeding),
    ]


def _leftovers(
    scope: Scope, steps: list[Statement], learns: list[Statement], marks: Marks
) -> list[tuple[str, set[Statement]]]:
    simple = [s for s in scope.statements if len(s.body) == 1]
    printing = [s for s in simple if purpose_of_calls(s) == "logging"]
    first_learn = min((learn.index for learn in learns), default=-1)
    losses = flow.downstream([*marks.among(simple, "network"), *learns])
    return [
        ("replay", {s for s in simple if not steps and s.index < first_learn and s.calls and not purpose_of_calls(s)}),
        ("logging", {s for s in simple if s in losses and s.index > first_learn >= 0}),
        ("logging", {s for s in flow.upstream(printing, {*steps, *learns}.__contains__) if len(s.body) == 1}),
        ("forward", {s for s in simple if steps and not s.loops and s.index > steps[-1].index and s.calls}),
    ]


def _arguments(step: Statement) -> set[str]:
    return {
        path for call in step.calls for argument in (*call.args, *call.keywords) for path in syntax.paths_in(argument)
    }


def _is_reset(step: Statement) -> bool:
    return any("reset" in name.lower() for name in step.called_names)


def _observation_names(step: Statement) -> set[str]:
    if not isinstance(step.node, ast.Assign):
        return set()
    target = step.node.targets[0]
    path = syntax.path_of(target.elts[0] if isinstance(target, ast.Tuple) and target.elts else target)
    return {path} if path else set()


def _stores(statement: Statement) -> bool:
    """It keeps something: an append, an indexed write, or a call made for its effect."""
    return bool(statement.mutates) or (isinstance(statement.node, ast.Expr) and bool(statement.calls))


def _is_score(statement: Statement, loops: list[Statement]) -> bool:
    return purpose_of_calls(statement) is not None or (
        bool(loops) and not any(loop in statement.loops for loop in loops)
    )


def _is_scalar_work(statement: Statement) -> bool:
    return bool(statement.called_names & {"max", "min", "range", "exp", "interp", *_SAMPLERS})


def _is_arithmetic(statement: Statement) -> bool:
    indexes = {
        id(inner) for part in statement.parts if isinstance(part, ast.Subscript) for inner in ast.walk(part.slice)
    }
    sums = [part for part in statement.parts if isinstance(part, ast.BinOp) and id(part) not in indexes]
    return (
        any(isinstance(part.op, ast.Mult | ast.MatMult | ast.Pow) for part in sums) or "dot" in statement.called_names
    )


def _reads_weights(statement: Statement) -> bool:
    names = {syntax.last_name(path) for path in statement.reads}
    return (
        bool(statement.called_names & _WEIGHT_READERS or names & _WEIGHT_ATTRIBUTES)
        and not purpose_of_calls(statement) == "checkpoint"
    )
