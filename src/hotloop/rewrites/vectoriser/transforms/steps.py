"""Keep a loop's optimizer step for each row, and take the waste out of each pass."""

import ast
from contextlib import suppress

from hotloop.recording.events import Value
from hotloop.rewrites.rewrite import Declined
from hotloop.rewrites.tools import no_grad
from hotloop.rewrites.tools.draft import Draft
from hotloop.rewrites.vectoriser.frontend.loop import RowLoop
from hotloop.rewrites.vectoriser.safety import modes, origins
from hotloop.rewrites.vectoriser.safety.origins import TracedNetwork
from hotloop.rewrites.vectoriser.transforms.hoisting import CallHoister, loses_its_graph
from hotloop.source import liveness
from hotloop.source.calls import reached_from
from hotloop.source.program import Statement


def cheapen(loop: RowLoop, draft: Draft) -> list[str]:
    """Make whichever edits apply, and return a phrase for each that says what it saves."""
    savings = []
    hoisted: set[ast.Call] = set()
    with suppress(Declined):
        hoisted = CallHoister(loop, draft, lambda network: _is_fixed(loop, network)).hoist()
        savings.append("call the networks that it does not train once for the whole batch")
    calls = {
        call: statement
        for statement in loop.statement.body[1:]
        for call in statement.calls
        if _torch_network(loop, statement, call) and not any(call in ast.walk(outer) for outer in hoisted)
    }
    with suppress(Declined):
        if shared := _share_forward_pass(loop, draft, calls):
            savings.append("run the same forward pass once")
            calls = {call: statement for call, statement in calls.items() if call not in shared}
        idle = [
            statement
            for statement in dict.fromkeys(calls.values())
            if all(loses_its_graph(statement, call) for call, at in calls.items() if at is statement)
            and _built_a_graph(loop, statement)
            and no_grad.can_go_whole(loop.file.profile, statement)
        ]
        if idle:
            no_grad.nest(draft, idle)
            savings.append("build no graph for the targets")
    return savings


def _is_fixed(loop: RowLoop, traced: TracedNetwork) -> bool:
    """Tell whether the loop leaves this network's weights alone, for the whole run."""
    profile, network = loop.file.profile, traced.seen
    own = [call for call in profile.detail.network_calls if call.network == network.id]
    if not origins.is_keras(network):
        return bool(own) and not any(call.trained for call in own) and not traced.may_be_optimized
    named = {
        path.rpartition(".")[0]
        for statement in reached_from(profile.program, loop.statement.body)
        for path in statement.reads
        if path.endswith((".fit", ".train_on_batch", ".trainable_variables", ".trainable_weights"))
        if (seen := profile.values(statement).get(path.rpartition(".")[0])) is None or seen.id == network.id
    }
    return bool(own) and not named


def _torch_network(loop: RowLoop, statement: Statement, call: ast.Call) -> Value | None:
    seen = loop.file.profile.value(statement, call.func)
    has_weights = seen is not None and seen.id in loop.file.profile.detail.networks
    return seen if seen and has_weights and not origins.is_keras(seen) else None


def _built_a_graph(loop: RowLoop, statement: Statement) -> bool:
    values = loop.file.profile.values(statement).values()
    return any(value.type == "call" and value.items[0].graph for value in values)


def _share_forward_pass(loop: RowLoop, draft: Draft, calls: dict[ast.Call, Statement]) -> list[ast.Call]:
    """`net(s).detach()` for the target and `net(s)` for the loss are one forward pass."""
    for first, above in calls.items():
        cut = above.parent_of(first)
        network = _torch_network(loop, above, first)
        if not isinstance(cut, ast.Attribute) or cut.attr not in ("detach", "data") or network is None:
            continue
        if modes.depends_on_mode(network):
            continue
        for second, below in calls.items():
            if below.index <= above.index or below.block is not above.block or ast.dump(first) != ast.dump(second):
                continue
            between = above.scope.statements[above.index : below.index]
            inputs = liveness.reads(first)
            is_safe = not any(
                (other.assigns | other.mutates) & inputs
                or other.called_names & {"step", "train", "eval"}
                or loop.file.profile.marks.has(other, "update")
                for other in between
            )
            is_plain = all(isinstance(argument, ast.Name) for argument in first.args) and not first.keywords
            if is_safe and is_plain and not above.may_skip(first):
                name = draft.fresh(above, "prediction", "predicted")
                draft.before(above, [f"{name} = {draft.text(above, first)}"])
                whole = cut if cut.attr == "data" else above.parent_of(cut)
                assert isinstance(whole, ast.expr)
                draft.replace(above, whole, f"{name}.detach().clone()")
                draft.replace(below, second, name)
                return [first, second]
    return []
