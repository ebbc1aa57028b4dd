"""The fix detaches the value that is kept, or works it out under `torch.no_grad()`. The value stays a tensor.

## Fix safety

The fix is safe when the kept value, followed through every file, reaches no backward pass. It is unsafe if the value
may be differentiated later, or is saved or handed to code that hotloop cannot see. A line that prints the tensor whole
has to run in the check, since the text may lose its `grad_fn`. The fix is declined if the value may be a plain number.
"""

import ast
import itertools
from collections.abc import Iterator

from hotloop.analysis.profile import Profile
from hotloop.rewrites import lookup
from hotloop.rewrites.rewrite import Doubt, Proposal
from hotloop.rewrites.safety import autograd
from hotloop.rewrites.tools import no_grad
from hotloop.rewrites.tools.draft import Draft
from hotloop.rules.rule import Finding
from hotloop.source import calls, flow, origins, syntax
from hotloop.source.program import Place, Program, Statement


def propose(profile: Profile, finding: Finding) -> Iterator[Proposal]:
    """Offer to record no graph where the line runs a network itself, and otherwise to detach what it keeps."""
    program, draft = profile.program, Draft(profile.program)
    measuring, detached = [], []
    for statement in lookup.places(finding):
        if no_grad.network_calls(profile, statement) and no_grad.can_go_whole(profile, statement):
            measuring.append(statement)
            continue
        found = [place for kept in _kept(statement) for place in _with_graph(profile, statement, kept)]
        if not found:
            raise lookup.declined(statement, "it is not clear which of the values kept here has the graph")
        detached += found
    for place in dict.fromkeys(detached):
        draft.follow(*place, ".detach()")
    doubts = itertools.chain(
        autograd.doubts_about_no_grad(program, no_grad.nest(draft, measuring)),
        autograd.doubts_about_detaching(program, detached),
        _doubts_about_plain_values(program, detached),
    )
    yield draft.safe_unless(doubts, "Keep the value without its graph")


def _doubts_about_plain_values(program: Program, detached: list[Place]) -> Iterator[Doubt]:
    for place in detached:
        for statement, node in origins.origins_of(program, place):
            if isinstance(node, ast.Constant) or syntax.is_call(node, "item", "float"):
                yield Doubt(statement, "may give a plain value, which cannot be detached", is_checkable=True)


def _kept(statement: Statement) -> list[ast.expr]:
    node, call = statement.node, statement.bare_call
    if call:
        return syntax.argument_values(call)
    if not isinstance(node, ast.Assign | ast.AugAssign):
        return []
    terms = [term for term in syntax.operands(node.value, ast.Add) if isinstance(term, ast.expr)]
    return [term for term in terms if syntax.path_of(term) not in statement.assigns]


def _with_graph(profile: Profile, statement: Statement, node: ast.expr) -> list[Place]:
    """Return where to detach, so that `node` carries no graph."""
    if isinstance(node, ast.Tuple | ast.List | ast.Dict):
        parts = node.values if isinstance(node, ast.Dict) else node.elts
        return [place for part in parts for place in _with_graph(profile, statement, part)]
    if isinstance(node, ast.Call):
        if syntax.is_call(node, "item", "detach", "float", "numpy", "tolist"):
            return []
        if returns := _returned_after_learning(profile, statement, node):
            return returns
        if isinstance(node.func, ast.Name) and node.func.id[:1].isupper():  # a record, such as a named tuple
            parts = syntax.argument_values(node)
            return [place for part in parts for place in _with_graph(profile, statement, part)]
    reads_graph = any(no_grad.has_graph(profile.values(statement).get(path)) for path in syntax.paths_in(node))
    runs_network = any(call in ast.walk(node) for call in no_grad.network_calls(profile, statement))
    if not reads_graph and not runs_network:
        return []
    return _behind_name(profile, statement, node) if isinstance(node, ast.Name) else [Place(statement, node)]


def _behind_name(profile: Profile, statement: Statement, name: ast.Name) -> list[Place]:
    """A name may hold a plain number until the learning starts, so its value is best detached where it is made."""
    sources = {source: lookup.assigned_value(source, name.id) for source in flow.definitions(statement, name.id)}
    returned = [
        _returned_after_learning(profile, source, value)
        for source, value in sources.items()
        if isinstance(value, ast.Call)
    ]
    if returned and all(returned):
        return [place for places in returned for place in places]
    for source, value in sources.items():
        if isinstance(value, ast.Constant) and value.value is not None:
            raise lookup.declined(source, f"`{name.id}` may be a plain number, which cannot be detached")
    return [Place(statement, name)]


def _returned_after_learning(profile: Profile, statement: Statement, call: ast.Call) -> list[Place]:
    """Find `return loss` in the user's own update, which has no use for the graph after its backward pass."""
    return [
        place
        for scope in calls.callees(profile.program, statement, call)
        if any("backward" in inner.called_names for inner in scope.statements)
        for inner in scope.statements
        if isinstance(inner.node, ast.Return) and inner.node.value
        for place in _with_graph(profile, inner, inner.node.value)
    ]
