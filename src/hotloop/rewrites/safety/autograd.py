"""Would any weight be trained differently if a value lost its autograd graph?

The graph is followed from the value to every backward pass that it can reach. If there is none, the graph is unused.
Otherwise the network that made it is followed to its optimizers. The graph is still unneeded if there is no such
optimizer, or if each one clears that pass's gradients before it steps.
"""

import ast
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from hotloop.rewrites.rewrite import Doubt
from hotloop.rewrites.safety import escapes, graphs
from hotloop.source import effects, names, origins, syntax, uses
from hotloop.source.program import Place, Program, Scope, Statement
from hotloop.source.uses import ITEM, Trail, Use

_HOLDS_NETWORKS = {"Sequential", "ModuleList", "ModuleDict", "DataParallel", "compile", "script", "chain", "filter"}
_IGNORES_GRADIENTS = ("save", "dump", "copy_", "lerp_", "add_", "clip_grad_value_", "print", "add_histogram")


class NeededGradient(Doubt):
    """A doubt that is close to a certainty, since a backward pass may train a network through this graph."""


class _GraphSource(NamedTuple):
    """A call of a network, or the making of a tensor that requires a gradient."""

    value: Place
    weights: Place  # the network, or that tensor itself
    callers: Mapping[Scope, Place] = {}  # the calls by which its function was reached


def doubts_about_no_grad(program: Program, region: Sequence[Place]) -> Iterator[Doubt]:
    """Find what may miss a graph if these expressions, and all that they call, ran under `no_grad`."""
    forward_passes = list(_forward_passes(program, region, None, {}))
    for source in forward_passes:
        trail = graphs.follow_graph(program, [Use(*source.value)], source.callers)
        yield from _doubts_about_trail(program, trail, source.weights)

    nodes = {part for place in region for part in ast.walk(place.node)}
    followed = {source.value for source in forward_passes}
    for source, trail in _all_graphs(program):  # a graph from elsewhere may run through the region
        entering = [use for use in trail.visited if use.node in nodes and not use.is_in_object]
        if entering and source.value not in followed:
            yield from _doubts_about_trail(program, graphs.follow_graph(program, entering), source.weights)


def doubts_about_detaching(program: Program, detached: Iterable[Place]) -> Iterator[Doubt]:
    """Find what may miss the graphs of these values."""
    return _doubts_about_trail(program, graphs.follow_graph(program, [Use(*place) for place in detached]), None)


def _doubts_about_trail(program: Program, trail: Trail, network: Place | None) -> Iterator[Doubt]:
    backward_passes = [use.statement for use in trail.uses if graphs.starts_backward(use)]
    if backward_passes and network:
        yield from _doubts_about_training(program, network, backward_passes)
        for statement in backward_passes:
            yield Doubt(statement, "may have no graph left to differentiate", is_checkable=True)
    elif backward_passes:
        yield NeededGradient(backward_passes[0], "may differentiate this value, later in the run if not yet")
    for use in trail.uses:
        if escapes.is_printed_whole(use) and not use.is_in_object:
            yield Doubt(use.statement, "may show the tensor's `grad_fn`, which would be gone", is_checkable=True)
        elif not graphs.starts_backward(use):
            yield from escapes.doubts_about([use], "may need the value's gradient")


# Which networks are run


def _forward_passes(
    program: Program, region: Iterable[Place], owner: Place | None, callers: Mapping[Scope, Place]
) -> Iterator[_GraphSource]:
    """Yield the calls of networks in these expressions, and in the functions that they run.

    The online and the target network share one class, so a call of `self.layer` is put down to its `owner`: the object
    on which the method was called.
    """
    for statement, root in region:
        for call in (part for part in ast.walk(root) if isinstance(part, ast.Call)):
            is_network = graphs.runs_network(program, statement, call)
            callee = (
                graphs.network_of(statement, call) if is_network else Place(statement, syntax.receiver(call) or call)
            )
            if owner and ast.unparse(call.func).partition(".")[0] == "self":
                callee = owner
            if is_network:
                yield _GraphSource(Place(statement, call), callee, callers)
            for scope in origins.callees(program, statement, call):
                if scope not in callers:
                    inner_owner = callee if _is_in_network(program, scope) else None
                    inner_callers = {**callers, scope: Place(statement, call)}
                    yield from _forward_passes(program, _expressions(scope.statements), inner_owner, inner_callers)


def _expressions(statements: Iterable[Statement]) -> list[Place]:
    """Return the outermost expressions of those statements that record a graph."""
    recording = [statement for statement in statements if not graphs.is_graph_off(statement)]
    parts = [(statement, part) for statement in recording for part in syntax.header_of(statement.node)]
    return [Place(statement, part) for statement, part in parts if isinstance(part, ast.expr)]


def _is_in_network(program: Program, scope: Scope) -> bool:
    return "Module" in names.lineage(program, scope.owner or "")


@functools.lru_cache(maxsize=1)
def _all_graphs(program: Program) -> list[tuple[_GraphSource, Trail]]:
    """Return each place outside a `forward` method where a graph starts, with the way that the graph takes."""
    outside = [statement for statement in program.statements if statement.scope.name not in graphs.CALLED_METHODS]
    sources = [source for statement in outside for source in _graph_sources(program, statement)]
    return [(source, graphs.follow_graph(program, [Use(*source.value)])) for source in sources]


def _graph_sources(program: Program, statement: Statement) -> Iterator[_GraphSource]:
    tensors = []
    for part in statement.parts:
        if isinstance(part, ast.Attribute) and part.attr in ("requires_grad", "requires_grad_"):
            is_turned_on = "True" in ast.unparse(statement.node) or "requires_grad_()" in ast.unparse(statement.node)
            tensors += origins.origins_of(program, Place(statement, part.value)) if is_turned_on else []
    for call in statement.calls:
        if syntax.is_call(call, "Parameter") or syntax.keyword(call, "requires_grad"):
            tensors.append(Place(statement, call))
        elif not graphs.is_graph_off(statement) and graphs.runs_network(program, statement, call):
            yield _GraphSource(Place(statement, call), graphs.network_of(statement, call))
    yield from (_GraphSource(tensor, tensor) for tensor in tensors if isinstance(tensor.node, ast.Call))


# What is done with a network's gradients


def _doubts_about_training(program: Program, network: Place, backward_passes: list[Statement]) -> Iterator[Doubt]:
    made = origins.origins_of(program, network, stop_at_factories=True)
    if syntax.path_of(network.node) == "self":
        classes = [name for name in program.classes if network.statement.scope.owner in names.lineage(program, name)]
        made = [*(Place(*found) for found in program.calls_named(*classes)), *_selves(program, classes)]
    elif not all(isinstance(node, ast.Call | ast.Constant | ast.GeneratorExp) for _, node in made):
        yield Doubt(network.statement, "runs a network that may be trained somewhere out of sight")
        return
    trail = uses.follow(program, [Use(*origin) for origin in made], first=_past_copies, then=_through_network)
    readers, clearings = [], [use.statement for use in trail.visited if use.attribute == "zero_grad"]
    for use in trail.uses:
        call = use.passed_to
        if call and _makes_optimizer(use.statement, call):
            joined = syntax.receiver(call) if syntax.is_call(call, "add_param_group") else None
            optimizers = origins.origins_of(program, Place(use.statement, joined or call))
            found = uses.follow(program, [Use(*optimizer) for optimizer in optimizers]).uses
            steps = [other for other in found if other.attribute == "step" or syntax.is_call(other.passed_to, "step")]
            if not steps:
                yield Doubt(use.statement, "may train this network somewhere out of sight")
            readers += steps
            clearings += [other.statement for other in found if other.attribute == "zero_grad"]
        elif use.attribute in ("grad", "_grad") or syntax.is_call(call, "grad", "clip_grad_norm_"):
            readers.append(use)
        elif call and not _ignores_gradients(use.statement, call):
            yield Doubt(use.statement, "is given the network, and may use its gradients")
    for reader in readers:
        yield from _doubts_about_reader(program, network, reader.statement, clearings, backward_passes)


def _selves(program: Program, classes: list[str]) -> list[Place]:
    return [place for place in program.mentions("self") if place.statement.scope.owner in classes]


def _doubts_about_reader(
    program: Program, network: Place, reader: Statement, clearings: list[Statement], backward_passes: list[Statement]
) -> Iterator[Doubt]:
    """Judge an optimizer's step, or another statement that reads the network's gradients."""
    since = _since_clearing(reader, clearings)
    if since is not None and set(origins.reached_from(program, since)).isdisjoint(backward_passes):
        return
    if since is not None and _is_another_agents(network, reader):
        for caller, _ in origins.callers(program, reader.scope):
            yield Doubt(caller, "may pass an agent to its own update", is_checkable=True)
    else:
        yield NeededGradient(reader, "may train the network through this graph, later in the run if not yet")


def _is_another_agents(network: Place, reader: Statement) -> bool:
    """Recognise `partner.model(x)` in a method that is given `partner`, and that steps only `self.optimizer`."""
    scope = network.statement.scope
    holder, is_attribute, _ = ast.unparse(network.node).partition(".")
    reads_own = any(path.startswith("self.") for path in reader.reads) and holder not in reader.reads
    return reader.scope is scope and bool(is_attribute) and holder in scope.parameters and reads_own


def _past_copies(use: Use) -> Iterable[Use] | None:
    return [] if syntax.is_call(use.passed_to, "deepcopy") else None


def _through_network(use: Use) -> Iterable[Use] | None:
    """Go from a network to its parts, its weights, and the larger networks that it is part of."""
    parent, call = use.parent, use.method_call
    if call and use.attribute in ("parameters", "modules", "children"):
        return [use.at(call, (ITEM,))]
    if call and use.attribute.startswith("named_"):
        return [use.at(call, (ITEM, 1))]
    if call:
        return [use.at(call, use.nesting)] if use.attribute in origins.SAME_OBJECT_METHODS else []
    if use.passed_to and syntax.called_name(use.passed_to) in _HOLDS_NETWORKS:
        return [use.at(use.passed_to, use.nesting if use.nesting[:1] == (ITEM,) else ())]
    if isinstance(parent, ast.Attribute | ast.Subscript) and use.attribute not in ("grad", "_grad"):
        return [] if use.attribute in graphs.ENDS_GRAPH else [use.at(parent)]
    return None


def _makes_optimizer(statement: Statement, call: ast.Call) -> bool:
    return "optim" in statement.full_name(call).lower() or syntax.is_call(call, "add_param_group")


def _ignores_gradients(statement: Statement, call: ast.Call) -> bool:
    is_setup = statement.imported_name(call.func).startswith(("torch.nn.init.", "torch._foreach_"))
    return syntax.is_call(call, *_IGNORES_GRADIENTS) or is_setup or effects.is_pure_call(statement, call)


def _since_clearing(reader: Statement, clearings: list[Statement]) -> list[Statement] | None:
    """Return what may run between the last `zero_grad` and this statement, or None if none always comes first."""
    earlier = [clearing.index for clearing in clearings if reader.always_follows(clearing)]
    if not earlier:
        return None
    repeated = [inner for loop in reader.loops if loop.index > max(earlier) for inner in loop.body]
    return [*reader.scope.statements[max(earlier) : reader.index + 1], *repeated]
