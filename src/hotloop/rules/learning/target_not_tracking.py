"""The target network does not follow the online network at a distance.

A target that is never updated keeps its random first values, so the agent learns little beyond the next reward. One
that shares its weights moves with every update, so it steadies nothing.

```python
# Wrong
target_net = q_net

# Right
target_net = copy.deepcopy(q_net)
...
if step % 500 == 0:
    target_net.load_state_dict(q_net.state_dict())
```

It is also reported when the target is blended with itself, and when the copy goes the wrong way.

Not reported: a copy that is rare and not yet due, and an agent that has no target network.
"""

import ast
from collections.abc import Iterator

from hotloop import text
from hotloop.analysis.profile import Profile
from hotloop.analysis.vitals import measured
from hotloop.recording.learning_events import TargetNetwork, ValueTargets
from hotloop.rules.learning import places
from hotloop.rules.rule import Diagnosis, rule
from hotloop.source import syntax
from hotloop.source.program import Program, Scope, Statement

_ROUNDING = 1e-5  # of the weights' norm
_WRITERS = {"load_state_dict", "set_weights", "parameters", "named_parameters", "state_dict", "weights", "variables"}
_SET_UP = {"load_state_dict", "set_weights", "eval", "train", "to", "cuda", "requires_grad_", "compile", "summary"}
_READERS = {"predict", "predict_on_batch", "forward", "eval", "train"}


@rule("target-not-tracking", "fault", "Copy or blend the online weights into the target network as training goes on.")
def find(profile: Profile) -> Iterator[Diagnosis]:
    if not measured(profile, ValueTargets):
        return
    for event in measured(profile, TargetNetwork):
        diagnosis = _shared(profile, event) if event.shared else _stuck(profile, event)
        if diagnosis:
            yield diagnosis
            return


def _shared(profile: Profile, event: TargetNetwork) -> Diagnosis | None:
    """A script that copies weights into a target means it to be separate, unless a setting chooses to share them."""
    assignments = places.assignments_to(profile, event.names)
    made = [statement for statement in assignments if not statement.calls] or assignments
    rivals = [other for other in assignments if made and other.scope is made[0].scope]
    is_chosen = len(made) != 1 or len(rivals) != 1 or any(isinstance(part, ast.IfExp) for part in made[0].parts)
    if is_chosen or not any(_mentions(s, event.names) & _WRITERS for s in profile.program.statements):
        return None
    return Diagnosis(
        made[0],
        f"{event.names[0]} and {event.online} are the same {event.weights:,} weights, "
        "so the target moves with every update and steadies nothing",
        mend="Give the target network weights of its own, with `copy.deepcopy` or `keras.models.clone_model`.",
    )


def _stuck(profile: Profile, event: TargetNetwork) -> Diagnosis | None:
    seen_at = places.caller(profile, event)
    if seen_at is None or event.movement > _ROUNDING:
        return None
    if event.copied_backward and not event.written:
        return Diagnosis(
            seen_at,
            f"the target's {event.weights:,} weights are written into {event.online}, which undoes its training",
            mend="Swap the two networks: the online weights go into the target.",
        )
    if event.distance <= _ROUNDING or event.written_from_online:
        return None
    gap = f"it is {text.figure(100 * event.distance)}% away from {event.online}"
    if event.written_from_itself:
        return Diagnosis(seen_at, f"the target is blended with itself and never moves: {gap}, so its values go stale")
    made = places.assignments_to(profile, event.names)
    if event.written or event.sees_trained_states or not made or _may_be_written(profile.program, event.names):
        return None
    evidence = f"nothing updates this target network while training: {gap}, so its values go stale"
    return Diagnosis(made[0], evidence, also=[seen_at])


def _mentions(statement: Statement, names: list[str]) -> set[str]:
    """Return what the statement does with the network: an attribute's name, `()`, or `passes` for anything else."""
    uses = set()
    for part in statement.parts:
        is_named = getattr(part, "id", getattr(part, "attr", None)) in names
        if is_named and isinstance(getattr(part, "ctx", None), ast.Load):
            parent = statement.parent_of(part)
            if isinstance(parent, ast.Call) and parent.func is part:
                uses.add("()")
            else:
                uses.add(parent.attr if isinstance(parent, ast.Attribute) else "passes")
    return uses


def _may_be_written(program: Program, names: list[str]) -> bool:
    """Say whether any code that can run during training may change the network, or keeps a way to."""
    repeated = _repeated_scopes(program)
    is_called = False
    for statement in program.statements:
        uses = _mentions(statement, names)
        is_called |= bool(uses & {"()", *_READERS})
        if statement.loops or statement.scope in repeated:
            is_rebound = any(syntax.last_name(path) in names for path in statement.assigns)
            others = uses - {"()", *_READERS}
            if is_rebound or (others and not (others == {"passes"} and _is_followed(program, statement, names))):
                return True
        elif statement.assigns and uses - {"()", *_SET_UP} and not statement.is_loop:
            return True  # such as a list of its parameters, which a later loop may write to
    return not is_called  # a library may own it


def _is_followed(program: Program, statement: Statement, names: list[str]) -> bool:
    """Say whether the network is only handed to the script's own functions, which know it by one of its names."""
    for call in statement.calls:
        positions = [i for i, arg in enumerate(call.args) if syntax.last_name(syntax.path_of(arg) or "") in names]
        callees = program.callees(call)
        if positions and callees:
            return all(set(scope.parameters[i : i + 1]) & set(names) for scope in callees for i in positions)
    return False


def _repeated_scopes(program: Program) -> set[Scope]:
    """Return the functions that may run again and again: any that is named in a loop, or in another such function."""
    repeated: set[Scope] = set()
    named_anywhere = {syntax.last_name(path) for statement in program.statements for path in statement.reads}
    hooks = {scope.name for scope in program.scopes if scope.owner and scope.name not in named_anywhere}
    wanted = {name for name in hooks if name.startswith(("on_", "_on_", "forward", "__call__", "run"))}
    while True:
        statements = (s for s in program.statements if s.loops or s.scope in repeated)
        wanted |= {syntax.last_name(path) for s in statements for path in s.reads}
        found = {scope for scope in program.scopes if scope.name in wanted}
        if found == repeated:
            return repeated
        repeated = found
