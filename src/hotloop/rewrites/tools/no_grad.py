"""Turn autograd off for a network's call, and for nothing else that needs it."""

import ast
from collections.abc import Iterable

from hotloop.analysis.profile import Profile
from hotloop.recording.events import Value
from hotloop.rewrites import lookup
from hotloop.rewrites.tools import header
from hotloop.rewrites.tools.draft import Draft
from hotloop.rewrites.tools.source_text import end_of, start_of
from hotloop.source import effects, flow, syntax
from hotloop.source.program import Place, Statement


def has_graph(value: Value | None) -> bool:
    """Return whether a recorded value, or anything in it, carried autograd history."""
    return value is not None and (value.graph or any(map(has_graph, value.items)))


def turn_off(profile: Profile, draft: Draft, statements: list[Statement]) -> list[Place]:
    """Put each statement under `no_grad`, or only its network calls if it also carries a gradient that is needed.

    Returns the expressions that no longer record a graph.
    """
    whole = [statement for statement in statements if can_go_whole(profile, statement, statements)]
    region = nest(draft, whole)
    for statement in statements:
        if statement not in whole:
            found = network_calls(profile, statement)
            lift(draft, statement, found)
            region += [Place(statement, call) for call in found]
    return region


def can_go_whole(profile: Profile, statement: Statement, others: Iterable[Statement] = ()) -> bool:
    """Return False if it reads a tensor with a graph, or writes into one, unless that graph comes from `others`."""
    values, losing_graphs = profile.values(statement), {statement, *others}
    appended_to = {syntax.base_path(call) for call in statement.calls if syntax.is_call(call, "append")}
    for path in statement.reads - appended_to:
        sources = set(flow.definitions(statement, path)) - {statement}
        if has_graph(values.get(path)) and not (sources and sources <= losing_graphs):
            return False
    return len(statement.body) == 1 and not profile.marks.has(statement, "learn")


def nest(draft: Draft, statements: list[Statement]) -> list[Place]:
    """Put whole statements under `no_grad`, and return the expressions that they compute."""
    for file in {statement.file for statement in statements}:
        here = [statement for statement in statements if statement.file == file]
        draft.nest_all(here, _opening(draft, here[0]))
    return [Place(statement, node) for statement in statements for node in _computed_by(statement)]


def _computed_by(statement: Statement) -> list[ast.expr]:
    call = statement.bare_call
    if call and syntax.is_call(call, "append") and isinstance(call.func, ast.Attribute):
        return call.args  # what the list already holds keeps its graph
    return [part for part in syntax.header_of(statement.node) if isinstance(part, ast.expr)]


def _opening(draft: Draft, statement: Statement) -> str:
    return f"with {header.imported(draft, statement, 'torch.no_grad')}():"


def network_calls(profile: Profile, statement: Statement) -> list[ast.Call]:
    """Return the outermost calls of a network that the run saw, or of one of its methods."""

    def is_network(node: ast.expr | None) -> bool:
        return node is not None and profile.is_network(statement, node)

    found = [call for call in statement.calls if is_network(call.func) or is_network(syntax.receiver(call))]
    return [call for call in found if not any(outer in found for outer in statement.parents_of(call))]


def lift(draft: Draft, statement: Statement, calls: list[ast.Call]) -> None:
    """Move the calls into a `no_grad` block above the statement, or detach those that cannot be moved.

    A call stays where it is if it does not always run, or if another call comes first, since their order may matter.
    """
    if not calls:
        raise lookup.declined(
            statement, "this line also carries a gradient that is needed, and its network call cannot be told apart"
        )
    can_lift = draft.has_own_lines([statement]) and not statement.is_loop
    lifted = []
    for call in calls:
        is_conditional = statement.may_skip(call)
        earlier = [other for other in statement.calls if other not in calls and end_of(other) <= start_of(call)]
        if can_lift and not is_conditional and all(effects.is_pure_call(statement, other) for other in earlier):
            name = draft.fresh(statement, f"{syntax.called_name(call)}_output")
            lifted.append(f"    {name} = {draft.text(statement, call)}")
            draft.replace(statement, call, name)
        else:
            draft.follow(statement, call, ".detach()")
    if lifted:
        draft.before(statement, [_opening(draft, statement), *lifted])
