"""Tell whether a tensor that carried no gradient while it was watched may carry one later in the run."""

import ast
from collections.abc import Iterator

from hotloop.analysis.profile import Profile
from hotloop.rewrites import lookup
from hotloop.rewrites.safety.graphs import is_graph_off, runs_network
from hotloop.source import names, origins, syntax
from hotloop.source.program import Place, Statement

_CUTS_THE_GRAPH = {"detach", "data", "item", "numpy", "tolist", "argmax", "sample", "shape", "size", "len", "float"}
_NEW_TENSORS = {"tensor", "zeros", "ones", "zeros_like", "ones_like", "empty_like", "from_numpy", "FloatTensor"}


def require_no_graph(profile: Profile, place: Place) -> None:
    """Raise `Declined` if turning this tensor into plain numbers could ever lose a gradient."""
    if source := _source_of_a_graph(profile, place):
        name = ast.unparse(place.node)
        raise lookup.declined(source, f"a gradient can pass from here through `{name}`, and plain numbers carry none")


def _source_of_a_graph(profile: Profile, start: Place) -> Statement | None:
    """A call of a network whose graph can reach this value, along some way through the source that never cuts it."""
    places = [start]
    for place in places:
        if _is_cut(place):
            continue
        if _calls_a_network(profile, place):
            return place.statement
        places += [other for other in dict.fromkeys(_inputs_of(profile, place)) if other not in places]
    return None


def _is_cut(place: Place) -> bool:
    statement, node = place
    is_computed_here = not isinstance(node, ast.Name | ast.Attribute)
    if is_computed_here and is_graph_off(statement):
        return True
    if isinstance(node, ast.Call):
        is_cast = syntax.is_call(node, "float") and syntax.receiver(node) is not None
        is_tensor_method = not (syntax.is_call(node, "sample") and (node.args or node.keywords))
        return syntax.called_name(node) in _CUTS_THE_GRAPH | _NEW_TENSORS and not is_cast and is_tensor_method
    return isinstance(node, ast.Compare) or (isinstance(node, ast.Attribute) and node.attr in ("data", "shape"))


def _calls_a_network(profile: Profile, place: Place) -> bool:
    statement, node = place
    if not isinstance(node, ast.Call):
        return False
    seen = profile.value(statement, node.func)
    if seen and seen.layers:
        return True
    if not profile.runs(statement) and runs_network(profile.program, statement, node):
        return True  # the run shows nothing of this line, so any object that it calls may be a network
    makers = origins.origins_of(profile.program, Place(statement, node.func))
    is_layer = any(
        isinstance(made, ast.Call) and maker.full_name(made).startswith("torch.nn.") for maker, made in makers
    )
    return is_layer or any(scope.name == "forward" for scope in origins.callees(profile.program, statement, node))


def _inputs_of(profile: Profile, place: Place) -> Iterator[Place]:
    statement, node = place
    if statement.imported_name(node):
        return
    yield from origins.origins_of(profile.program, place)
    if isinstance(node, ast.Name | ast.Attribute):
        for mention in names.same_variable(profile.program, place):
            yield from _stored_in(mention)
    is_followed_into = isinstance(node, ast.Call) and origins.callees(profile.program, statement, node)
    if not is_followed_into:
        yield from (Place(statement, part) for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr))


def _stored_in(mention: Place) -> Iterator[Place]:
    """What this mention puts into its variable: `values[step] = value`, `total += term` or `values.append(value)`."""
    statement, node = mention
    if syntax.path_of(node) in statement.mutates or (
        isinstance(statement.node, ast.AugAssign) and names.is_written(mention)
    ):
        value = getattr(statement.node, "value", None)
        if isinstance(statement.node, ast.Expr) and isinstance(value, ast.Call):
            yield from (Place(statement, argument) for argument in value.args)
        elif value is not None:
            yield Place(statement, value)
    elif isinstance(statement.node, ast.For) and names.is_written(mention):
        yield Place(statement, statement.node.iter)
