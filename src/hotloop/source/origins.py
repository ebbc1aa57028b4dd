"""Follow a value back through assignments, arguments and returns, to the expressions that may have made it."""

import ast
import functools
from collections.abc import Iterable, Iterator

from hotloop.source import calls, flow, names, syntax
from hotloop.source.program import Place, Program, Scope, Statement

# These methods of a network give back the network itself.
SAME_OBJECT_METHODS = frozenset({"to", "cuda", "cpu", "train", "eval", "requires_grad_", "share_memory"})
_CALLED_METHODS = ("forward", "call", "__call__")
_FIXED_FUNCTIONS = {"join", "format", "str", "int", "float", "min", "max", "len", "Path", "device"}
_DEEPEST_TUPLE = 4
_UNSEEN_ARGUMENT = ast.Starred(ast.Name("arguments"))  # the origin of a parameter that code out of sight passes
_CACHED_ANSWERS = 4096

_Question = tuple[Place, tuple[int, ...]]  # an expression, and the position in it of the wanted item of a tuple


@functools.lru_cache(_CACHED_ANSWERS)
def origins_of(program: Program, place: Place, stop_at_factories: bool = False) -> list[Place]:
    """Return the expressions that may have made a value, in any file, whether or not they ran.

    Where the trail ends at something that cannot be followed, such as a loop's variable or an item of a list, that
    expression is itself among the answers. So the result is never empty, and never leaves a possibility out.

    A factory is a function that makes a new object on each call. Stopping at its calls tells those objects apart.
    """
    questions: list[_Question] = [(place, ())]
    found = []
    for question in questions:
        stops = stop_at_factories and not question[1] and _is_factory_call(program, question[0])
        earlier = [] if stops else list(_one_step_back(program, *question))
        if not earlier or _may_be_library_method(program, question[0]):
            found.append(question[0])
        questions += [
            other for other in dict.fromkeys(earlier) if other not in questions and len(other[1]) < _DEEPEST_TUPLE
        ]
    return list(dict.fromkeys(found)) or [place]


def constants_of(program: Program, place: Place) -> set[object] | None:
    """Return every value that an expression can have, if all of them are literals, and otherwise None."""
    try:
        return {ast.literal_eval(origin.node) for origin in origins_of(program, place)}
    except (ValueError, TypeError):
        return None


def is_fixed(program: Program, place: Place, seen: frozenset[Place] = frozenset()) -> bool:
    """Return whether an expression has one value for the whole run."""
    statement, node = place
    if isinstance(node, ast.Name | ast.Attribute):
        return place not in seen and _is_fixed_variable(program, place, seen | {place})
    if node is _UNSEEN_ARGUMENT:
        return False
    if isinstance(node, ast.Call) and syntax.called_name(node) not in _FIXED_FUNCTIONS:
        return False
    parts = [part.value if isinstance(part, ast.keyword) else part for part in ast.iter_child_nodes(node)]
    return all(is_fixed(program, Place(statement, part), seen) for part in parts if isinstance(part, ast.expr))


def _is_fixed_variable(program: Program, place: Place, seen: frozenset[Place]) -> bool:
    if syntax.path_of(place.node) == "self":
        return True
    if any(map(names.is_changed_in_place, names.same_variable(program, place))):
        return False
    found = origins_of(program, place)
    if len({ast.dump(origin.node) for origin in found}) > 1 or any(map(names.is_written, found)):
        return False
    origin = found[0]
    if isinstance(origin.node, ast.Name):
        return True  # a builtin, an import or a function
    if isinstance(origin.node, ast.Attribute):  # nothing assigns it, as with `args.folder`
        return is_fixed(program, Place(origin.statement, origin.node.value), seen)
    is_made_once = origin.node is not _UNSEEN_ARGUMENT and not calls.may_run_again(program, origin.statement)
    return (is_made_once and len(found) == 1) or all(is_fixed(program, other, seen) for other in found)


def callees(program: Program, statement: Statement, call: ast.Call) -> list[Scope]:
    """Return the user's functions that a call may run, constructors and `forward` methods included.

    `optimizer.step()` does not run the user's own `step` method, since `optimizer` is made by a library.
    """
    if made := calls.class_called(program, statement, call):
        return calls.methods(program, made, "__init__", "__post_init__")
    by_name = calls.callees(program, statement, call)
    receiver = syntax.receiver(call)
    if by_name and receiver and by_name[0].owner:
        return [scope for scope in by_name if _may_be_instance(program, Place(statement, receiver), scope.owner or "")]
    if by_name or statement.imported_name(call.func):
        return by_name
    scopes = []
    for origin in origins_of(program, Place(statement, call.func)):
        if isinstance(origin.node, ast.Call) and (made := calls.class_called(program, origin.statement, origin.node)):
            scopes += calls.methods(program, made, *_CALLED_METHODS)
        elif origin.node is not call.func and syntax.path_of(origin.node):
            scopes += calls.callees(program, origin.statement, ast.Call(origin.node, [], []))
    if syntax.path_of(call.func) == "self":
        scopes += calls.methods(program, statement.scope.owner or "", *_CALLED_METHODS)
    return scopes


def callers(program: Program, scope: Scope) -> list[tuple[Statement, ast.Call]]:
    """Return the calls that may run this function, with those of a network for its `forward` method."""
    if scope.name in _CALLED_METHODS:
        candidates = [(statement, call) for statement in program.statements for call in statement.calls]
    else:
        candidates = calls.callers(program, scope)
    return [found for found in candidates if scope.name == "__init__" or scope in callees(program, *found)]


def reached_from(program: Program, statements: Iterable[Statement]) -> list[Statement]:
    """Return these statements, and those of every function, constructor and network of the user's that they may run."""
    return calls.reached_from(program, statements, callees)


def _may_be_instance(program: Program, place: Place, class_name: str) -> bool:
    statement, node = place
    own_class = statement.scope.home_of("self").owner
    if own_class and syntax.path_of(node) == "self":
        return names.are_related(program, own_class, class_name)
    if own_class and syntax.is_call(node, "super"):
        return class_name in names.lineage(program, own_class)[1:]
    for maker, made in origins_of(program, place):
        if isinstance(made, ast.Constant | ast.List | ast.ListComp | ast.Dict | ast.DictComp | ast.Set | ast.Tuple):
            continue
        if not isinstance(made, ast.Call):
            return True
        if own := calls.class_called(program, maker, made):
            if class_name in names.lineage(program, own) or "Wrapper" in "".join(names.lineage(program, own)):
                return True
        elif not maker.imported_name(made.func) or _may_wrap_users_class(maker.imported_name(made.func)):
            return True
    return False


def _may_wrap_users_class(library_function: str) -> bool:
    """`gym.make` can give the user's registered environment, and a copy or a loaded file can be anything."""
    package, name = library_function.partition(".")[0], syntax.last_name(library_function)
    return name in ("load", "compile") or package not in ("torch", "numpy", "tensorflow", "keras", "collections")


def _is_factory_call(program: Program, place: Place) -> bool:
    scopes = calls.callees(program, place.statement, place.node) if isinstance(place.node, ast.Call) else []
    returned = [question[0] for question in _one_step_back(program, place, ())] if scopes else []
    made = [origin for value in returned for origin in origins_of(program, value)]
    return bool(made) and all(isinstance(node, ast.Call) and maker.scope in scopes for maker, node in made)


def _may_be_library_method(program: Program, place: Place) -> bool:
    """`memory.sample()` may be the user's method of that name, but it need not be, so the call stays an origin."""
    statement, node = place
    receiver = syntax.receiver(node) if isinstance(node, ast.Call) else None
    if not isinstance(node, ast.Call) or receiver is None or syntax.path_of(receiver) == "self":
        return False
    return any(scope.owner for scope in calls.callees(program, statement, node))


def _one_step_back(program: Program, place: Place, wanted: tuple[int, ...]) -> Iterator[_Question]:
    statement, node = place
    if isinstance(node, ast.IfExp):
        yield from ((Place(statement, side), wanted) for side in (node.body, node.orelse))
    elif isinstance(node, ast.BoolOp):
        yield from ((Place(statement, side), wanted) for side in node.values)
    elif isinstance(node, ast.NamedExpr):
        yield Place(statement, node.value), wanted
    elif isinstance(node, ast.Tuple | ast.List) and wanted:
        if wanted[0] < len(node.elts) and not any(isinstance(item, ast.Starred) for item in node.elts):
            yield Place(statement, node.elts[wanted[0]]), wanted[1:]
    elif isinstance(node, ast.Call):
        yield from _returned_by(program, statement, node, wanted)
    elif isinstance(node, ast.Name | ast.Attribute) and names.is_written(place):
        yield from _assigned_to(place, wanted)
    elif isinstance(node, ast.Name | ast.Attribute):
        writes = [other for other in names.same_variable(program, place) if names.is_written(other)]
        yield from ((write, wanted) for write in writes if names.can_reach(write, place))
        if isinstance(node, ast.Name) and not statement.binder_of(node):
            yield from ((given, wanted) for given in _arguments_behind(program, statement, node.id))


def _assigned_to(target: Place, wanted: tuple[int, ...]) -> Iterator[_Question]:
    statement, node = target
    parent = statement.parent_of(node)
    while isinstance(parent, ast.Tuple | ast.List) and not any(isinstance(item, ast.Starred) for item in parent.elts):
        wanted = (parent.elts.index(node), *wanted)
        node, parent = parent, statement.parent_of(parent)
    if isinstance(parent, ast.Assign | ast.AnnAssign | ast.NamedExpr) and parent.value:
        yield Place(statement, parent.value), wanted
    elif isinstance(parent, ast.withitem):
        yield Place(statement, parent.context_expr), wanted


def _arguments_behind(program: Program, statement: Statement, name: str) -> Iterator[Place]:
    scope = statement.scope.home_of(name)
    if name not in scope.parameters or (scope is statement.scope and flow.is_always_assigned(statement, name)):
        return
    sites = calls.callers(program, scope)
    for caller, call in sites:
        if given := calls.argument_for(scope, call, name):
            yield Place(caller, given)
        elif default := calls.default_of(scope, name):
            yield Place(scope.statements[0], default)
    if not sites or calls.references(program, scope):
        yield Place(scope.statements[0], _UNSEEN_ARGUMENT)


def _returned_by(
    program: Program, statement: Statement, call: ast.Call, wanted: tuple[int, ...]
) -> Iterator[_Question]:
    receiver = syntax.receiver(call)
    scopes = calls.callees(program, statement, call)
    if receiver and not scopes and syntax.called_name(call) in SAME_OBJECT_METHODS:
        yield Place(statement, receiver), wanted
    for scope in scopes:
        for inner in scope.statements:
            if isinstance(inner.node, ast.Return) and inner.node.value:
                yield Place(inner, inner.node.value), wanted
