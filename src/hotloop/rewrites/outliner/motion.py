"""Which statements and expressions may change places with an update's tensor work."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field

from hotloop.rewrites.outliner.kinds import NUMBERS, Kinds, ValueKind, is_reference
from hotloop.source import effects, names, origins, syntax
from hotloop.source.program import Place, Program, Scope, Statement

# Two names may stand for the same memory, so a change in place also counts as a write of one of these keys.
_ANY_TENSOR, _ANY_CONTAINER = "<tensors>", "<containers>"
SHARED_KEYS = {_ANY_TENSOR, _ANY_CONTAINER}
_VIEWS = {
    "view", "view_as", "reshape", "flatten", "squeeze", "unsqueeze", "detach", "to", "cpu", "float", "contiguous",
    "numpy", "t", "transpose", "permute", "expand", "data", "T",
}  # fmt: skip
_LEARNING_STATE = {"grad", "weight", "bias", "parameters", "named_parameters", "param_groups", "state_dict"}
_MAKES_A_WEIGHT = {"Parameter", "requires_grad", "requires_grad_"}
_CLOCKS = ("time.time", "time.perf_counter", "time.monotonic", "datetime.")
_LOGGING_METHODS = {
    "format", "join", "flush", "items", "keys", "values", "get", "set_description", "set_postfix", "info", "debug",
    "append", "appendleft", "extend",
}  # fmt: skip
_DRAWS = {"sample", "rsample", "multinomial", "bernoulli"}
_MOVABLE_STATEMENTS = (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr, ast.If, ast.For, ast.Pass)
_ARRAYS = (ValueKind.TENSOR, ValueKind.ARRAY)
_DEEPEST_HELPER = 3


@dataclass(frozen=True)
class Footprint:
    """The variables that some code reads and writes. An attribute is known as `.name`, whatever object it is on."""

    reads: frozenset[str] = field(default_factory=frozenset)
    writes: frozenset[str] = field(default_factory=frozenset)

    def __or__(self, other: "Footprint") -> "Footprint":
        return Footprint(self.reads | other.reads, self.writes | other.writes)

    def conflicts_with(self, other: "Footprint") -> bool:
        """Tell whether the order of the two pieces of code can matter."""
        both_write = (self.writes & other.writes) - {_ANY_CONTAINER}  # each adds to a list that is its own
        return bool(both_write or self.writes & other.reads or self.reads & other.writes)


def key_of(path: str) -> str:
    """Return the key of a path in a footprint. All the entries of a dictionary share the dictionary's key."""
    path = path.partition("[")[0]
    return path if path.isidentifier() else f".{syntax.last_name(path)}"


def footprint_of(kinds: Kinds, statements: Iterable[Statement], skipped: Iterable[ast.expr] = ()) -> Footprint:
    """Return what these statements read and write, with all that they call, other than in the skipped parts."""
    hidden = {part for node in skipped for part in ast.walk(node)}
    found = Footprint()
    for statement in statements:
        found |= _footprint(kinds, statement, [part for part in statement.parts if part not in hidden], set())
        found |= Footprint(writes=_written(kinds, statement))
    return found


def footprint_of_expression(kinds: Kinds, statement: Statement, node: ast.expr) -> Footprint:
    """Return what one part of a statement reads and writes."""
    return _footprint(kinds, statement, list(ast.walk(node)), set())


def _footprint(kinds: Kinds, statement: Statement, parts: list[ast.AST], visited: set[Scope]) -> Footprint:
    reads = set()
    for part in parts:
        if isinstance(part, ast.expr) and is_reference(part) and names.is_read(Place(statement, part)):
            reads |= {key_of(syntax.path_of(part) or ""), *_shared_keys(kinds, statement, part)}
    found = Footprint(frozenset(reads))
    for scope in _functions_run_by(kinds.program, statement, parts) - visited:
        visited.add(scope)
        for inner in scope.statements:
            own = _footprint(kinds, inner, inner.parts, visited) | Footprint(writes=_writes_for_caller(kinds, inner))
            found |= Footprint(own.reads - scope.locals, own.writes - scope.locals)
    return found


def _writes_for_caller(kinds: Kinds, statement: Statement) -> frozenset[str]:
    """Return a called function's writes. A change to a value that it has made itself is seen by no other name."""
    made_here = statement.scope.locals - {"self", *statement.scope.parameters}
    roots = {(syntax.base_path(node) or "").partition(".")[0] for node in _changed_in_place(statement)}
    return _written(kinds, statement) - SHARED_KEYS if roots <= made_here else _written(kinds, statement)


def _shared_keys(kinds: Kinds, statement: Statement, node: ast.expr) -> list[str]:
    kind, parent = kinds.of(statement, node), statement.parent_of(node)
    is_only_added_to = isinstance(parent, ast.Attribute) and syntax.changes_in_place(parent.attr)
    is_measured = syntax.is_call(parent, "len") and kind is not ValueKind.TENSOR
    if (kind is ValueKind.COLLECTION and not is_only_added_to) or is_measured:
        return [_ANY_CONTAINER]
    return [_ANY_TENSOR] if kind in _ARRAYS else []


def _written(kinds: Kinds, statement: Statement) -> frozenset[str]:
    keys = {key_of(path) for path in statement.assigns | statement.mutates} - set(statement.imports)
    for changed in _changed_in_place(statement):
        kind = kinds.of(statement, changed)
        if kind in (ValueKind.COLLECTION, ValueKind.RECORD):
            keys.add(_ANY_CONTAINER)
        elif kind not in NUMBERS and not may_be_weights(kinds, statement, changed):
            keys |= {_ANY_TENSOR} if kind in _ARRAYS else {_ANY_CONTAINER}
    return frozenset(keys)


def _changed_in_place(statement: Statement) -> list[ast.expr]:
    changed = [statement.node.target] if isinstance(statement.node, ast.AugAssign) else []
    found: list[ast.expr] = [node for node in changed if not isinstance(node, ast.Subscript)]
    for part in statement.parts:
        match part:
            case ast.Subscript(ctx=ast.Store() | ast.Del()):
                found.append(part.value)
            case ast.Attribute() if syntax.changes_in_place(part.attr) and not statement.imported_name(part):
                found.append(part.value)
    return found


def _functions_run_by(program: Program, statement: Statement, parts: Iterable[ast.AST]) -> set[Scope]:
    """Return the user's functions that these nodes may call, properties included."""
    found: set[Scope] = set()
    for part in parts:
        if isinstance(part, ast.Call):
            found.update(origins.callees(program, statement, part))
        elif isinstance(part, ast.Attribute):
            found.update(
                scope for scope in program.scopes if scope.name == part.attr and "property" in scope.decorators
            )
    return found


def runs_backward(program: Program, statements: Iterable[Statement]) -> bool:
    """Tell whether these statements, or the user's code that they may run, make a backward pass."""
    return any("backward" in inner.called_names for inner in origins.reached_from(program, statements))


def without_views(node: ast.expr) -> ast.expr:
    """Return the tensor that an expression such as `weights.detach().view(-1)` shares its memory with."""
    if isinstance(node, ast.Call) and syntax.called_name(node) in _VIEWS and (tensor := syntax.receiver(node)):
        return without_views(tensor)
    return without_views(node.value) if isinstance(node, ast.Attribute) and node.attr in _VIEWS else node


def may_be_weights(kinds: Kinds, statement: Statement, node: ast.expr) -> bool:
    """Tell whether a value may be, hold or share the memory of something that an optimizer or a network changes."""
    places = [Place(statement, node)]
    for at, part in places:
        part = without_views(part)
        seen = kinds.seen(at, part) if is_reference(part) else None
        if seen and (seen.layers or seen.name.startswith("torch.optim.")):
            return True
        if seen and seen.type == "number":
            continue
        if _is_named_as_weights(kinds, Place(at, part)):
            return True
        following = [Place(at, part.value)] if isinstance(part, ast.Subscript) else []
        following += origins.origins_of(kinds.program, Place(at, part))
        if isinstance(at.node, ast.For) and names.is_written(Place(at, part)):
            following += [Place(at, call) for call in at.calls]
        places += [place for place in dict.fromkeys(following) if place not in places]
    return False


def _is_named_as_weights(kinds: Kinds, place: Place) -> bool:
    statement, node = place
    if isinstance(node, ast.Call):
        words = {syntax.called_name(node), *(keyword.arg for keyword in node.keywords)}
        is_layer = (
            statement.full_name(node).startswith(("torch.nn.", "torch.optim.")) and syntax.called_name(node).istitle()
        )
        return is_layer or not words.isdisjoint(_MAKES_A_WEIGHT | _LEARNING_STATE)
    if getattr(node, "attr", "") in _LEARNING_STATE:
        return True
    if not is_reference(node) or statement.imported_name(node):
        return False
    mentions = names.same_variable(kinds.program, place)
    is_buffer = (
        isinstance(node, ast.Attribute)
        and kinds.of(*place) is ValueKind.TENSOR
        and not any(map(names.is_written, mentions))
    )
    is_field = isinstance(node, ast.Attribute) and kinds.of(statement, node.value) is ValueKind.RECORD
    is_made_one = any(getattr(at.parent_of(part), "attr", "") in _MAKES_A_WEIGHT for at, part in mentions)
    return is_made_one or (is_buffer and not is_field)


def _sees_weights(kinds: Kinds, statement: Statement, node: ast.AST) -> bool:
    """Tell whether one node of a statement reads weights. To name a setting or a method of a network does not."""
    if getattr(node, "attr", "") in _LEARNING_STATE:
        return True
    if not isinstance(node, ast.expr) or not is_reference(node) or not names.is_read(Place(statement, node)):
        return False
    parent = statement.parent_of(node)
    is_owner = isinstance(parent, ast.Attribute) and (
        kinds.of(statement, node) is ValueKind.NETWORK or syntax.path_of(node) == "self"
    )
    return not is_owner and getattr(parent, "func", None) is not node and may_be_weights(kinds, statement, node)


def _is_array_method(kinds: Kinds, statement: Statement, call: ast.Call) -> bool:
    """Tell whether a call is of a method of a tensor or an array that only computes its result."""
    receiver, name = syntax.receiver(call), syntax.called_name(call)
    is_on_array = receiver is not None and kinds.of(statement, receiver) in _ARRAYS
    return is_on_array and name not in (*_DRAWS, "backward") and not syntax.changes_in_place(name)


def _only_computes(kinds: Kinds, statement: Statement, parts: list[ast.AST], may_log: bool, depth: int = 0) -> bool:
    """Tell whether these nodes, and what they call, leave weights and generators alone, and at most log."""
    for part in parts:
        binds_or_suspends = isinstance(part, ast.NamedExpr | ast.Yield | ast.YieldFrom | ast.Await)
        if binds_or_suspends or _sees_weights(kinds, statement, part):
            return False
        if isinstance(part, ast.Call) and not _is_harmless_call(kinds, statement, part, may_log):
            return False
    body = [inner for scope in _functions_run_by(kinds.program, statement, parts) for inner in scope.statements]
    return all(
        depth < _DEEPEST_HELPER and _only_computes(kinds, inner, inner.parts, may_log, depth + 1) for inner in body
    )


def _is_harmless_call(kinds: Kinds, statement: Statement, call: ast.Call, may_log: bool) -> bool:
    name, full_name = syntax.called_name(call), statement.full_name(call)
    if kinds.runs_network(statement, call) or name.startswith(("save", "dump")):
        return False
    if (
        effects.is_pure_call(statement, call)
        or full_name in ("map", "slice")
        or _is_array_method(kinds, statement, call)
    ):
        return True
    if origins.callees(kinds.program, statement, call):
        return True  # its body is judged in turn
    is_logging = effects.kind_of_call(statement, call) in ("print", "file") or name in _LOGGING_METHODS
    return may_log and (is_logging or full_name.startswith(_CLOCKS))


def is_pure(kinds: Kinds, statement: Statement, node: ast.expr) -> bool:
    """Tell whether an expression only computes a value, from nothing that learning changes."""
    changes_nothing = not footprint_of_expression(kinds, statement, node).writes
    return changes_nothing and _only_computes(kinds, statement, list(ast.walk(node)), may_log=False)


def _rebinds_weights(statement: Statement) -> bool:
    return any(
        key_of(path)[1:] in (*_LEARNING_STATE, "data", "requires_grad", "training") for path in statement.assigns
    )


def may_run_early(kinds: Kinds, statement: Statement) -> bool:
    """Tell whether a statement only computes values and names them, as counting a step or converting a batch does."""
    node = statement.node
    if not isinstance(node, ast.Assign | ast.AugAssign) or statement.mutates:
        return False
    is_in_place = isinstance(node, ast.AugAssign) and kinds.of(statement, node.target) not in NUMBERS
    return not is_in_place and not _rebinds_weights(statement) and is_pure(kinds, statement, node.value)


def may_run_late(kinds: Kinds, statement: Statement, computed: Iterable[ast.expr] = ()) -> bool:
    """Tell whether a statement only logs or counts, so that it does the same after the optimizer's step as before.

    The `computed` parts stay in their place, so they may read anything, as long as their results are new tensors.
    """
    computed = list(computed)
    skipped = {part for node in computed for part in ast.walk(node)}
    if any(may_be_weights(kinds, statement, node) for node in computed):
        return False
    for inner in statement.body:
        parts = [part for part in inner.parts if part not in skipped]
        is_plain = isinstance(inner.node, _MOVABLE_STATEMENTS) and not _rebinds_weights(inner)
        if not is_plain or not _only_computes(kinds, inner, parts, may_log=True):
            return False
    return True
