"""Keep a loop's optimizer step for each row, and take the waste out of each pass."""

import ast
from contextlib import suppress

from hotloop.recording.events import Value
from hotloop.rewrites.rewrite import Declined
from hotloop.rewrites.tools import lookup, no_grad
from hotloop.rewrites.tools.draft import Draft
from hotloop.rewrites.vectoriser import networks, shaping
from hotloop.rewrites.vectoriser.hoisting import Hoister, loses_its_graph
from hotloop.rewrites.vectoriser.loop import Loop
from hotloop.source import syntax
from hotloop.source.program import Statement


def cheapen(loop: Loop, draft: Draft) -> list[str]:
    """Make the edits, and say what they save."""
    savings = []
    hoisted: set[ast.Call] = set()
    with suppress(Declined):
        hoisted = Hoister(loop, draft, lambda network: _is_fixed(loop, network)).hoist()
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
            and no_grad.can_go_whole(loop.script.profile, statement)
        ]
        if idle:
            no_grad.nest(draft, idle)
            savings.append("build no graph for the targets")
    return savings


def _is_fixed(loop: Loop, network: Value) -> bool:
    """Whether the loop leaves this network's weights alone."""
    profile = loop.script.profile
    own = [call for call in profile.detail.network_calls if call.network == network.id]
    if not networks.is_keras(network):
        return bool(own) and not any(call.trained for call in own)
    named = {
        path.rpartition(".")[0]
        for statement in lookup.reached_from(profile.program, loop.statement.body)
        for path in statement.reads
        if path.endswith((".fit", ".train_on_batch", ".trainable_variables", ".trainable_weights"))
        if (seen := profile.values(statement).get(path.rpartition(".")[0])) is None or seen.id == network.id
    }
    return bool(own) and not named


def _torch_network(loop: Loop, statement: Statement, call: ast.Call) -> Value | None:
    seen = loop.script.profile.value(statement, call.func)
    has_weights = seen is not None and seen.id in loop.script.profile.detail.networks
    return seen if seen and has_weights and not networks.is_keras(seen) else None


def _built_a_graph(loop: Loop, statement: Statement) -> bool:
    values = loop.script.profile.values(statement).values()
    return any(value.type == "call" and value.items[0].graph for value in values)


def _share_forward_pass(loop: Loop, draft: Draft, calls: dict[ast.Call, Statement]) -> list[ast.Call]:
    """`net(s).detach()` for the target and `net(s)` for the loss are one forward pass."""
    for first, above in calls.items():
        cut = lookup.parent(above, first)
        network = _torch_network(loop, above, first)
        if not isinstance(cut, ast.Attribute) or cut.attr not in ("detach", "data") or network is None:
            continue
        if networks.depends_on_mode(network):
            continue
        for second, below in calls.items():
            if below.index <= above.index or below.block is not above.block or ast.dump(first) != ast.dump(second):
                continue
            between = above.scope.statements[above.index : below.index]
            inputs = shaping.reads(first)
            is_safe = not any(
                (s.assigns | s.mutates) & inputs
                or s.called_names & {"step", "train", "eval"}
                or loop.script.profile.marks.has(s, "update")
                for s in between
            )
            is_plain = all(isinstance(argument, ast.Name) for argument in first.args) and not first.keywords
            conditional = (ast.IfExp, ast.BoolOp, ast.Lambda, *syntax.COMPREHENSIONS)
            if (
                is_safe
                and is_plain
                and not any(isinstance(outer, conditional) for outer in lookup.parents(above, first))
            ):
                name = draft.fresh(above, "prediction", "predicted")
                draft.before(above, [f"{name} = {draft.text(above, first)}"])
                whole = cut if cut.attr == "data" else lookup.parent(above, cut)
                assert isinstance(whole, ast.expr)
                draft.replace(above, whole, f"{name}.detach().clone()")
                draft.replace(below, second, name)
                return [first, second]
    return []
