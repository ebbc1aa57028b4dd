"""Follow a value forward to everything that is done with it, in every file, whether or not that code ran.

The value is followed through variables, attributes, arguments, returns and containers. Whatever else happens to it is
a `Use`, which the caller judges. One that hands the value to a library, or to a file that was never seen, is a use
like any other, so nothing is lost from sight without being reported.
"""

import ast
import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from hotloop.source import calls, flow, names, origins, syntax
from hotloop.source.program import Place, Program, Scope, Statement

# The way down from an expression to the value. (ITEM, 2) is a list of tuples that have the value in third place.
Nesting = tuple[int | str, ...]
ITEM = "any item"
ATTRIBUTE = "an attribute"

_DEEPEST_NESTING = 5
_KEEP_ITEMS = {"list", "tuple", "set", "sorted", "reversed", "iter", "deque", "sample", "choices", "islice", "tqdm"}
_COPIES = {"copy", "deepcopy", "dict"}
_TAKE_ONE_ITEM = {"choice", "next", "pop", "popleft", "get", "max", "min"}
_IGNORE_ITEMS = {"len", "shuffle", "keys", "clear", "isinstance", "hasattr", "bool", "maxlen", "reverse", "super"}


@dataclass(frozen=True)
class Use:
    """An expression that is the value, or that holds it."""

    statement: Statement
    node: ast.expr
    nesting: Nesting = ()

    @property
    def parent(self) -> ast.AST:
        return self.statement.parent_of(self.node)

    @property
    def attribute(self) -> str:
        """Return `shape` for `value.shape`, `detach` for `value.detach()`, and otherwise an empty string."""
        return self.parent.attr if isinstance(self.parent, ast.Attribute) else ""

    @property
    def method_call(self) -> ast.Call | None:
        """Return the call of which it is the receiver."""
        outer = self.statement.parent_of(self.parent)
        return outer if self.attribute and isinstance(outer, ast.Call) and outer.func is self.parent else None

    @property
    def passed_to(self) -> ast.Call | None:
        """Return the call of which it is an argument."""
        outer = self.parent
        if isinstance(outer, ast.keyword | ast.Starred):
            outer = self.statement.parent_of(outer)
        return outer if isinstance(outer, ast.Call) and outer.func is not self.node else None

    @property
    def call(self) -> ast.Call | None:
        """Return the call of which it is the receiver or an argument."""
        return self.method_call or self.passed_to

    @property
    def operation(self) -> str:
        """Return `sum` for both `value.sum()` and `np.sum(value)`, `T` for `value.T`, or else an empty string."""
        return self.attribute or (syntax.called_name(self.passed_to) if self.passed_to else "")

    @property
    def is_in_object(self) -> bool:
        """Return whether the expression is an object with the value among its attributes, or holds such objects."""
        return ATTRIBUTE in self.nesting

    @property
    def is_tested(self) -> bool:
        """Return whether only its truth is asked for, or whether it is None."""
        parent = self.parent
        if isinstance(parent, ast.Compare):
            return all(isinstance(operator, ast.Is | ast.IsNot) for operator in parent.ops)
        is_negated = isinstance(parent, ast.UnaryOp) and isinstance(parent.op, ast.Not)
        return is_negated or getattr(parent, "test", None) is self.node

    def at(self, node: ast.expr, nesting: Nesting = ()) -> "Use":
        """Return another expression of the same statement."""
        return Use(self.statement, node, nesting[:_DEEPEST_NESTING])


# Given a use, return the expressions that the value lives on in (none, if it ends harmlessly), or None to report it.
Carry = Callable[[Use], Iterable[Use] | None]


@dataclass
class Trail:
    """Where a value goes."""

    uses: list[Use] = field(default_factory=list)  # those that are left to be judged
    visited: set[Use] = field(default_factory=set)  # every expression on the way

    def passes(self, node: ast.AST) -> bool:
        """Return whether the value goes through this expression."""
        return any(use.node is node for use in self.visited)


def follow(
    program: Program,
    starts: Iterable[Use],
    *,
    first: Carry | None = None,
    then: Carry | None = None,
    numeric: bool = False,
) -> Trail:
    """Find every use of the values at `starts`.

    The caller adds what it knows about libraries: `first` is asked about each expression before Python's own ways of
    passing a value on are tried, and `then` about each that they leave unexplained.

    With `numeric`, the value is a tensor or an array, and so are its items, its slices and sums that it is part of.
    """
    trail, walker = Trail(), _Walker(program, numeric)
    waiting = list(starts)
    while waiting:
        use = waiting.pop()
        if use in trail.visited:
            continue
        trail.visited.add(use)
        answers = (step(use) for step in (first, walker.next_from, then) if step)
        following = next((answer for answer in answers if answer is not None), None)
        if following is None:
            trail.uses.append(use)
        else:
            waiting.extend(following)
    trail.uses.sort(key=lambda use: (use.statement.file, use.statement.line, use.node.col_offset))
    return trail


@functools.lru_cache(maxsize=1)
def record_fields(program: Program) -> dict[str, list[str]]:
    """Return the fields of each named tuple and data class that the user defines."""
    records = {}
    for statement, call in program.calls_named("namedtuple"):
        given = syntax.argument(call, 1, "field_names")
        words = [part.value for part in ast.walk(given or call) if isinstance(part, ast.Constant)]
        for path in statement.assigns:
            records[syntax.last_name(path)] = " ".join(map(str, words)).replace(",", " ").split()
    for name, statement in program.classes.items():
        declared = [inner.node.target for inner in statement.body if isinstance(inner.node, ast.AnnAssign)]
        if declared and not calls.methods(program, name, "__init__"):
            records[name] = [ast.unparse(target) for target in declared]
    return records


class _Walker:
    """Takes one step along a value's way. Each method returns where the value goes, or None for a use to judge."""

    def __init__(self, program: Program, numeric: bool) -> None:
        self._program, self._numeric = program, numeric
        self._records = record_fields(program)

    def next_from(self, use: Use) -> Iterable[Use] | None:
        """Return the expressions that hold the value after this one, or None if the use has to be judged."""
        node, parent = use.node, use.parent
        if isinstance(parent, ast.Expr) or (use.nesting and use.is_tested):
            return []
        if isinstance(parent, ast.withitem):
            return self._bind(use.at(parent.optional_vars, use.nesting)) if parent.optional_vars else []
        if use.passed_to:
            return self._into_call(use, use.passed_to)
        if isinstance(parent, ast.Attribute):
            return self._through_attribute(use, parent)
        if isinstance(parent, ast.Assign | ast.AnnAssign | ast.NamedExpr):
            targets = syntax.targets_of(parent)
            if isinstance(parent, ast.NamedExpr):
                return [use.at(parent, use.nesting), *self._bind(use.at(parent.target, use.nesting))]
            if not (use.nesting or self._numeric) and any(isinstance(t, ast.Tuple | ast.List) for t in targets):
                return None
            return [found for target in targets for found in self._bind(use.at(target, use.nesting))]
        if isinstance(parent, ast.Return | ast.Yield):
            return self._out_of_function(use, isinstance(parent, ast.Yield))
        if isinstance(parent, ast.BoolOp) or (isinstance(parent, ast.IfExp) and parent.test is not node):
            return [use.at(parent, use.nesting)]
        if isinstance(parent, ast.Tuple | ast.List | ast.Set | ast.Dict | ast.Starred) or _is_element(parent, node):
            return self._into_container(use)
        if isinstance(parent, ast.Call) and use.is_in_object:
            return []  # a network of the user's is called, and its attributes are followed by name
        return self._out_of_container(use) if use.nesting or self._numeric else None

    def _into_container(self, use: Use) -> Iterable[Use] | None:
        container, nesting = use.parent, use.nesting
        key: int | str = ITEM
        if isinstance(container, ast.Starred):
            container, nesting = use.statement.parent_of(container), nesting[1:]
        elif isinstance(container, ast.Tuple | ast.List):
            is_spread = any(isinstance(item, ast.Starred) for item in container.elts)
            key = ITEM if is_spread else container.elts.index(use.node)
        elif isinstance(container, ast.Dict):
            if use.node not in container.values:
                return None
            given = container.keys[container.values.index(use.node)]
            key, nesting = (_key_of(given), nesting) if given else (ITEM, nesting[1:])
        assert isinstance(container, ast.expr)
        return [use.at(container, (key, *nesting))]

    def _out_of_container(self, use: Use) -> Iterable[Use] | None:
        node, parent, inner = use.node, use.parent, use.nesting[1:]
        if use.nesting[:1] == (ATTRIBUTE,):
            return [] if isinstance(parent, ast.Subscript | ast.For | ast.comprehension) else None
        if isinstance(parent, ast.Subscript) and parent.value is node:
            if not isinstance(parent.ctx, ast.Load):
                return []
            if isinstance(parent.slice, ast.Slice):
                return [use.at(parent, (ITEM, *inner) if use.nesting else ())]
            return [use.at(parent, inner)] if _may_match(use.nesting, _key_of(parent.slice)) else []
        if isinstance(parent, ast.For | ast.comprehension) and parent.iter is node:
            return self._bind(use.at(parent.target, inner))
        if isinstance(parent, ast.BinOp | ast.UnaryOp) and not isinstance(parent.op, ast.Not):
            return [use.at(parent, (ITEM, *inner) if use.nesting else ())]
        if isinstance(parent, ast.AugAssign):
            updated = use.at(parent.target, (ITEM, *inner) if use.nesting else ())
            return [*self._bind(updated), *self._store_in(updated)]
        return None

    def _through_attribute(self, use: Use, attribute: ast.Attribute) -> Iterable[Use] | None:
        if not use.nesting:
            return None
        name, call, (key, *rest) = attribute.attr, use.method_call, use.nesting
        if key == ATTRIBUTE:
            is_inherited = call is not None and not origins.callees(self._program, use.statement, call)
            is_own = any(names.is_written(place) for place in self._program.mentions(name))
            return None if name == "__dict__" or (is_inherited and not is_own) else []
        positions = {fields.index(name) for fields in self._records.values() if name in fields}
        if positions and not call:
            return [use.at(attribute, tuple(rest))] if key == ITEM or key in positions else []
        if name in _IGNORE_ITEMS or name in syntax.ADDING_METHODS | syntax.MERGING_METHODS:
            return []
        if call and name in ("pop", "popleft", "get"):
            return [use.at(call, tuple(rest))]
        if call and name in ("copy", "values", "_asdict", "_replace"):
            return [use.at(call, (ITEM, *rest))]
        if call and name == "items":
            return [use.at(call, (ITEM, 1, *rest))]
        return None

    def _into_call(self, use: Use, call: ast.Call) -> Iterable[Use] | None:
        name, receiver = syntax.called_name(call), syntax.receiver(call)
        is_spread = isinstance(use.parent, ast.Starred) or (isinstance(use.parent, ast.keyword) and not use.parent.arg)
        if name in self._records:
            return [use.at(call, self._nesting_in_record(use, call, is_spread))]
        found = [
            place
            for scope in origins.callees(self._program, use.statement, call)
            for place in self._into_parameters(use, call, scope, is_spread)
        ]
        is_method = receiver is not None and not use.statement.imported_name(call.func)
        if receiver and is_method and name in syntax.ADDING_METHODS and not self._is_users_object(use.at(receiver)):
            return [*found, *self._store_in(use.at(receiver, (ITEM, *use.nesting)))]
        if origins.callees(self._program, use.statement, call):
            return found
        if receiver and is_method and name in syntax.MERGING_METHODS and (use.nesting or self._numeric):
            return self._store_in(use.at(receiver, (ITEM, *use.nesting[1:])))
        is_standard = use.statement.full_name(call).partition(".")[0] in (name, "random", "copy", "collections")
        return self._through_builtin(use, call, is_spread) if is_standard else None

    def _through_builtin(self, use: Use, call: ast.Call, is_spread: bool) -> Iterable[Use] | None:
        name, inner = syntax.called_name(call), use.nesting[1:]
        if name in _COPIES and (use.nesting or self._numeric):
            return [use.at(call, use.nesting)]
        if name in _IGNORE_ITEMS and use.nesting:
            return []
        if use.nesting[:1] == (ATTRIBUTE,) or not (use.nesting or self._numeric):
            return None
        if name in _KEEP_ITEMS:
            return [use.at(call, (ITEM, *inner))]
        if name in _TAKE_ONE_ITEM:
            return [use.at(call, inner if len(call.args) == 1 else use.nesting)]
        if name == "enumerate":
            return [use.at(call, (ITEM, 1, *inner))]
        if name == "zip" and is_spread:  # rows become columns
            return [use.at(call, (*(inner[:1] or (ITEM,)), ITEM, *inner[1:]))]
        if name == "zip" and use.node in call.args:
            return [use.at(call, (ITEM, call.args.index(use.node), *inner))]
        return None

    def _nesting_in_record(self, use: Use, call: ast.Call, is_spread: bool) -> Nesting:
        if is_spread:
            keeps_order = len(call.args) == 1 and isinstance(use.parent, ast.Starred) and use.nesting
            return use.nesting if keeps_order else (ITEM, *use.nesting[1:])
        fields = self._records[syntax.called_name(call)]
        if isinstance(use.parent, ast.keyword):
            return (fields.index(use.parent.arg) if use.parent.arg in fields else ITEM, *use.nesting)
        return (call.args.index(use.node), *use.nesting)

    def _into_parameters(self, use: Use, call: ast.Call, scope: Scope, is_spread: bool) -> Iterator[Use]:
        assert isinstance(scope.node, syntax.FUNCTIONS)
        given = use.parent if isinstance(use.parent, ast.Starred) else use.node
        nesting = use.nesting[1:] if is_spread else use.nesting
        taken = [name for name in scope.parameters if calls.argument_for(scope, call, name) is given]
        if given is use.parent and use.nesting and isinstance(position := use.nesting[0], int):
            taken = taken[position : position + 1]
        for name in taken:
            yield from self._reads_of_parameter(scope, name, nesting)
        rest = scope.node.args.kwarg if isinstance(use.parent, ast.keyword) else scope.node.args.vararg
        extra = call.args[len(calls.positional_parameters(scope, call)) :]
        key = extra.index(given) if given in extra and not is_spread else ITEM
        if rest and (is_spread or not taken):
            yield from self._reads_of_parameter(scope, rest.arg, (key, *nesting))

    def _reads_of_parameter(self, scope: Scope, name: str, nesting: Nesting) -> Iterator[Use]:
        for place in filter(names.is_read, names.mentions_of_local(self._program, scope, name)):
            if place.statement.scope is not scope or not flow.is_always_assigned(place.statement, name):
                yield Use(*place, nesting[:_DEEPEST_NESTING])

    def _out_of_function(self, use: Use, yields: bool) -> Iterable[Use] | None:
        program, scope = self._program, use.statement.scope
        nesting = (ITEM, *use.nesting)[:_DEEPEST_NESTING] if yields else use.nesting
        if not scope.decorators.isdisjoint({"property", "cached_property"}):
            return [Use(*place, nesting) for place in calls.references(program, scope)]
        sites = origins.callers(program, scope)
        inherits = any(base not in program.classes for base in names.lineage(program, scope.owner or "")[1:])
        if calls.references(program, scope) or (not sites and (inherits or scope.name.startswith("__"))):
            return None  # code that is out of sight calls it
        return [Use(statement, call, nesting) for statement, call in sites]

    def _bind(self, target: Use) -> list[Use]:
        """Return where the value goes once it is assigned to this target."""
        node, nesting = target.node, target.nesting
        if isinstance(node, ast.Tuple | ast.List):
            is_spread = any(isinstance(item, ast.Starred) for item in node.elts)
            items = [item for position, item in enumerate(node.elts) if is_spread or _may_match(nesting, position)]
            return [found for item in items for found in self._bind(target.at(item, nesting[1:]))]
        if isinstance(node, ast.Starred):
            return self._bind(target.at(node.value, (ITEM, *nesting)))
        if isinstance(node, ast.Subscript):
            is_slice = isinstance(node.slice, ast.Slice | ast.Tuple)
            inside = (ITEM, *nesting[1:]) if is_slice else (_key_of(node.slice), *nesting)
            return self._store_in(target.at(node.value, inside))
        found = [Use(*read, nesting) for read in names.reads_of(self._program, Place(target.statement, node))]
        if isinstance(node, ast.Attribute):
            found += self._store_in(target.at(node.value, (ATTRIBUTE,)))
        return found

    def _store_in(self, holder: Use) -> list[Use]:
        """Follow the value now that it is inside an object, which every other name for that object sees."""
        statement, node = holder.statement, holder.node
        if syntax.path_of(node) == "self" and (owner := statement.scope.home_of("self").owner):
            return self._instances_of(owner, holder.nesting)
        found = []
        for origin in origins.origins_of(self._program, Place(statement, node)):
            made = Use(*origin, holder.nesting)
            if isinstance(origin.node, ast.Subscript) and origin.node is node:
                found += self._store_in(made.at(origin.node.value, (_key_of(origin.node.slice), *holder.nesting)))
            elif origin.node in origin.statement.parts and not names.is_written(origin):
                found.append(made)
        if isinstance(node, ast.Name | ast.Attribute):
            mentions = names.same_variable(self._program, Place(statement, node))
            later = [place for place in mentions if names.is_read(place) and self._shares_origin(place, holder)]
            found += [Use(*place, holder.nesting) for place in later]
        return found

    def _shares_origin(self, place: Place, holder: Use) -> bool:
        own = origins.origins_of(self._program, Place(holder.statement, holder.node))
        return not set(own).isdisjoint(origins.origins_of(self._program, place))

    def _instances_of(self, class_name: str, nesting: Nesting) -> list[Use]:
        program = self._program
        classes = [name for name in program.classes if names.are_related(program, name, class_name)]
        selves = [place for place in program.mentions("self") if place.statement.scope.home_of("self").owner in classes]
        made = [Place(statement, call) for statement, call in program.calls_named(*classes)]
        return [Use(*place, nesting) for place in (*selves, *made)]

    def _is_users_object(self, use: Use) -> bool:
        return syntax.path_of(use.node) == "self" or all(
            isinstance(node, ast.Call) and calls.class_called(self._program, statement, node)
            for statement, node in origins.origins_of(self._program, Place(use.statement, use.node))
        )


def _is_element(parent: ast.AST, node: ast.expr) -> bool:
    """Return whether the node is what a comprehension collects."""
    return isinstance(parent, syntax.COMPREHENSIONS) and node is not getattr(parent, "key", None)


def _key_of(index: ast.expr) -> int | str:
    """Return the position or the key that an index stands for, or ITEM if it may be any."""
    value = index.value if isinstance(index, ast.Constant) else None
    return value if isinstance(value, int | str) else ITEM


def _may_match(nesting: Nesting, key: int | str) -> bool:
    return not nesting or ITEM in (nesting[0], key) or nesting[0] == key
