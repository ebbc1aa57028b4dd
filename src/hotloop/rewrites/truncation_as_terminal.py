"""The fix gives the learner `terminated`, and leaves the merged flag to end the episode. In old `gym`, it reads
`TimeLimit.truncated` from the step's information.

## Fix safety

The fix is always unsafe, because it changes what is learned: targets bootstrap through the time limit. It is declined
for a vector environment, which has to be asked for the last observation, and where the stored flag also marks the ends
of episodes, as it does in GAE.
"""

import ast
import re
from collections.abc import Iterator

from hotloop.analysis import learning
from hotloop.analysis.profile import Profile
from hotloop.rewrites import lookup
from hotloop.rewrites.rewrite import Proposal
from hotloop.rewrites.tools.draft import Draft
from hotloop.rules.rule import Finding
from hotloop.source import flow, syntax, uses
from hotloop.source.program import Statement
from hotloop.source.uses import Use

_TRACE_DECAY = re.compile(r"lam|lmb|λ|tau", re.I)  # a second rate in a sum, and not a mask


def propose(profile: Profile, finding: Finding) -> Iterator[Proposal]:
    """Offer to swap the merged flag for the real ending, wherever it reaches the learner."""
    use = finding.diagnosis.statement
    _require_flag_only_masks(profile, use)
    step = _step_before(profile, use)
    later = [other for other in (step.statement.loops or [use])[0].body if other.index > step.statement.index]
    merged = _merged_flags(step, later)
    draft = Draft(profile.program)
    flag = _new_gym_flag(draft, step, use, later) if step.five_values else _old_gym_flag(draft, step)
    stores = [other for other in later if other.reads & merged and other.bare_call and _keeps(profile, other)]
    places = {node: owner for store in (use, *stores) for owner, node in _flag_reads(step, store, merged, later)}
    if not places:
        raise lookup.declined(use, "it is not clear how the end flag reaches this line")

    for node, owner in places.items():
        _require_no_bookkeeping(profile, owner, node)
        draft.replace(owner, node, flag)
    changes = (
        "A transition that ends on the time limit keeps the next state's value in its target. Episodes end as before."
    )
    yield draft.proposal("unsafe", "Bootstrap through the time limit", changes)


def _step_before(profile: Profile, use: Statement) -> learning.StepCall:
    steps = [step for step in learning.step_calls(profile) if step.statement in use.scope.statements[: use.index]]
    if not steps:
        raise lookup.declined(use, "the step that gives this flag is not above it in the same function")
    return steps[-1]


def _new_gym_flag(draft: Draft, step: learning.StepCall, use: Statement, later: list[Statement]) -> str:
    """After `done = done or truncated`, the step's own flag needs a name of its own."""
    name = step.terminated or ""
    setters = flow.definitions(use, name)
    if setters == [step.statement]:
        return name
    value = lookup.assigned_value(setters[0], name) if len(setters) == 1 and setters[0] in later else None
    if not value or not _is_merge(step, _without_cast(value)) or flow.definitions(setters[0], name) != [step.statement]:
        raise lookup.declined(use, f"`{name}` no longer holds what the step returned")
    flag = draft.fresh(step.statement, "terminated", "is_terminal")
    draft.before(setters[0], [f"{flag} = {name}"])
    return flag


def _keeps(profile: Profile, statement: Statement) -> bool:
    return profile.phases.role(statement) in ("replay", "forward", "optimizer")


def _is_merge(step: learning.StepCall, node: ast.AST) -> bool:
    """Recognise `terminated or truncated`, however it is spelled."""
    if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.Or):
        parts = node.values
    elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr | ast.Add):
        parts = [node.left, node.right]
    elif isinstance(node, ast.Call) and syntax.is_call(node, "logical_or", "max", "any") and node.args:
        parts = node.args[0].elts if isinstance(node.args[0], ast.List | ast.Tuple) else node.args
    else:
        return False
    return step.five_values and set(map(syntax.path_of, parts)) == {step.terminated, step.truncated}


def _merged_flags(step: learning.StepCall, later: list[Statement]) -> set[str]:
    if not step.five_values:
        return {step.terminated or ""}
    return {
        path
        for other in later
        for path in other.assigns
        if (value := lookup.assigned_value(other, path)) and _is_merge(step, _without_cast(value))
    }


def _without_cast(node: ast.expr) -> ast.expr:
    return node.args[0] if isinstance(node, ast.Call) and syntax.is_call(node, "bool") and node.args else node


def _flag_reads(
    step: learning.StepCall, statement: Statement, merged: set[str], later: list[Statement]
) -> list[tuple[Statement, ast.expr]]:
    """Find where the merged flag enters a statement: directly, through a mask, or by the branch that it is on."""
    reads = [
        (statement, part)
        for part in statement.parts
        if isinstance(part, ast.expr) and not isinstance(getattr(part, "ctx", None), ast.Store)
        if syntax.path_of(part) in merged or _is_merge(step, part)
    ]
    for source in flow.sources(statement):
        if source in later and source.index < statement.index and not source.assigns & merged:
            if _shapes_reward(step, source):
                continue
            found = _flag_reads(step, source, merged, later)
            if found and (ending := _ends_episode(source, later)):
                raise lookup.declined(ending, "this ends the episode by the same value that the learner is given")
            reads += found
    branch = statement.parent
    if branch in later and branch and isinstance(branch.node, ast.If) and _is_ending_value(step, statement):
        found = [(branch, node) for owner, node in _flag_reads(step, branch, merged, []) if owner is branch]
        if found and not all(
            isinstance(other.node, ast.Assign) and other.assigns == statement.assigns for other in branch.body[1:]
        ):
            raise lookup.declined(branch, "this branch both ends the episode and stops the bootstrap")
        reads += found
    return reads


def _shapes_reward(step: learning.StepCall, statement: Statement) -> bool:
    """A reward that depends on the episode's end is the user's design, and stays as it is."""
    return any(path == step.reward or "reward" in syntax.last_name(path).lower() for path in statement.assigns)


def _is_ending_value(step: learning.StepCall, statement: Statement) -> bool:
    """Recognise `next_state = None`, `mask = 0` and `target = reward`."""
    value = statement.node.value if isinstance(statement.node, ast.Assign) else None
    return value is not None and (isinstance(value, ast.Constant) or syntax.path_of(value) == step.reward)


def _ends_episode(source: Statement, later: list[Statement]) -> Statement | None:
    """Return the test that leaves the episode by a value that this statement sets."""
    for test in (*source.loops[:1], *later):
        leaves = any(
            isinstance(other.node, ast.Break | ast.Return) or "reset" in other.called_names for other in test.body
        )
        if test.reads & source.assigns and (test.is_loop or (isinstance(test.node, ast.If) and leaves)):
            return test
    return None


def _old_gym_flag(draft: Draft, step: learning.StepCall) -> str:
    statement = step.statement
    assert isinstance(statement.node, ast.Assign) and isinstance(statement.node.targets[0], ast.Tuple)
    target = statement.node.targets[0].elts[3]
    info = draft.text(statement, target)
    if not info.strip("_"):
        info = draft.fresh(statement, "info", "step_info")
        draft.replace(statement, target, info)
    name = draft.fresh(statement, "terminated", "is_terminal")
    draft.after(
        statement,
        [f"{name} = {step.terminated} and not {info}.get({draft.quoted(statement, 'TimeLimit.truncated')}, False)"],
    )
    return name


def _require_flag_only_masks(profile: Profile, use: Statement) -> None:
    """Decline where the flag also ends a sum over several steps, which would run on into the next episode."""
    if profile.environment and profile.environment.kind in ("vector", "subprocess"):
        raise lookup.declined(
            use, "a vector environment resets itself, so the last observation has to be fetched by hand"
        )
    for found in learning.discountings(profile):
        loop = found.statement.loops[:1]
        branches = any(isinstance(other.node, ast.If) for outer in loop for other in outer.body)
        factors = [factor for factor in found.future if not _TRACE_DECAY.search(syntax.path_of(factor) or "")]
        if not found.bootstraps and (len(factors) > 1 or branches):
            raise lookup.declined(found.statement, "the stored flag may also mark where episodes end in this sum")


def _require_no_bookkeeping(profile: Profile, statement: Statement, flag: ast.expr) -> None:
    """Decline if a function that gets the flag, directly or not, uses it to notice the end of an episode."""
    for use in uses.follow(profile.program, [Use(statement, flag)]).uses:
        test = use.statement
        is_parameter = syntax.path_of(use.node) in test.scope.parameters and not use.nesting
        keeps_books = any(inner.bare_call or not all(map(str.isidentifier, inner.assigns)) for inner in test.body)
        if is_parameter and isinstance(test.node, ast.If) and keeps_books:
            name = ast.unparse(use.node)
            raise lookup.declined(test, f"`{name}` also tells this function that an episode is over")
