"""Grow a run of statements for as long as its tensor work can become one function.

Each statement gets a role. Tensor work goes into the function. A statement that only prepares a value runs before the
call, and one that only logs or counts runs after it. An `if` or a `with` that holds both kinds is split in two.
"""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from hotloop.rewrites.outliner import masks, motion
from hotloop.rewrites.outliner.capturable import CaptureCheck, Obstacle, obstacle, sets_gradient_mode
from hotloop.rewrites.outliner.kinds import Kinds, ValueKind, is_reference, operands_of
from hotloop.rewrites.outliner.masks import MaskedStore
from hotloop.rewrites.outliner.motion import Footprint
from hotloop.rewrites.tools.source_text import end_of, start_of
from hotloop.source import effects, origins, syntax
from hotloop.source.program import Place, Scope, Statement

_NO_ARITHMETIC = {"cpu", "data", "detach", "to", "flatten", "squeeze", "view", "reshape", "clone"}
_GIVES_FRACTIONS = {"exp", "mean", "sigmoid", "softplus", "sqrt", "std", "log"}


class Role(Enum):
    """Where a statement goes."""

    INSIDE = auto()
    BEFORE = auto()
    AFTER = auto()
    SPLIT = auto()


@dataclass(frozen=True)
class Guard:
    """An `if` around a statement, and which of its arms the statement is in."""

    statement: Statement
    is_true_arm: bool


@dataclass
class PlannedStatement:
    """A statement of the region, and what becomes of it."""

    statement: Statement
    role: Role
    parts: list[ast.expr] = field(default_factory=list)  # of one that goes after: the tensors that are made inside
    body: "list[PlannedStatement]" = field(default_factory=list)  # of one that is split
    orelse: "list[PlannedStatement]" = field(default_factory=list)

    def walk(self) -> "Iterator[PlannedStatement]":
        yield self
        for inner in (*self.body, *self.orelse):
            yield from inner.walk()

    @property
    def has_tensor_work(self) -> bool:
        return any(inner.role is Role.INSIDE or inner.parts for inner in self.walk())


@dataclass
class Region:
    """Neighbouring statements whose tensor work can become one function."""

    plan: list[PlannedStatement] = field(default_factory=list)
    own: set[str] = field(default_factory=set)  # the names and attributes that the function assigns
    hoisted: dict[Place, list[Guard]] = field(default_factory=dict)  # parts that become arguments
    masked: dict[Statement, MaskedStore] = field(default_factory=dict)
    numbers: dict[str, list[Statement]] = field(default_factory=dict)  # `alpha = x.item()`, kept a tensor while inside
    inside_footprint: Footprint = field(default_factory=Footprint)
    after_footprint: Footprint = field(default_factory=Footprint)
    is_closed: bool = False  # a statement that goes after cannot wait, so no more tensor work can follow

    def copy(self) -> "Region":
        return replace(
            self,
            plan=list(self.plan),
            own=set(self.own),
            hoisted=dict(self.hoisted),
            masked=dict(self.masked),
            numbers={name: list(statements) for name, statements in self.numbers.items()},
        )

    @property
    def first(self) -> Statement:
        return self.plan[0].statement

    @property
    def planned(self) -> list[PlannedStatement]:
        return [inner for top in self.plan for inner in top.walk()]

    @property
    def statements(self) -> list[Statement]:
        """Every statement in it, whatever its role."""
        return [inner for top in self.plan for inner in top.statement.body]

    @property
    def inside(self) -> list[Statement]:
        """The statements that go into the function whole."""
        return [inner for one in self.planned if one.role is Role.INSIDE for inner in one.statement.body]

    @property
    def parts(self) -> list[Place]:
        """The tensor expressions that the function computes for statements that go after its call."""
        return [Place(one.statement, part) for one in self.planned for part in one.parts]

    @property
    def computed_nodes(self) -> set[ast.AST]:
        """Every node of those expressions."""
        return {node for place in self.parts for node in ast.walk(place.node)}

    @property
    def captured(self) -> list[Statement]:
        """The statements that go into the function, whole or in part."""
        return [*self.inside, *(place.statement for place in self.parts)]


def children(statement: Statement, block: list[ast.stmt]) -> list[Statement]:
    """Return the statements of one block under a compound statement."""
    found = [inner for inner in statement.body if inner.block is block]
    if len(found) != len(block):
        raise obstacle(statement, "this defines a function")
    return found


def _guards_in(statement: Statement, block: list[ast.stmt], outer: list[Guard]) -> list[Guard]:
    """Return the guards around one block of a compound statement, given those around the statement itself."""
    node = statement.node
    return [*outer, Guard(statement, block is node.body)] if isinstance(node, ast.If) else outer


class RegionBuilder:
    """Adds one statement at a time. `add` raises `Obstacle`, and leaves the region as it was, if one does not fit."""

    def __init__(self, kinds: Kinds, checked: dict[Scope, Obstacle | None]) -> None:
        self.kinds, self.program, self._checked = kinds, kinds.program, checked
        self.region = Region()
        self._first: Statement | None = None

    def add(self, statement: Statement) -> Region:
        """Return the region that ends with this statement."""
        before, self.region = self.region, self.region.copy()
        self._first = before.first if before.plan else statement
        try:
            planned = self._plan(statement, [], is_top=True)
        except Obstacle:
            self.region = before
            raise
        self.region.plan.append(planned)
        return self.region

    def _plan(self, statement: Statement, guards: list[Guard], is_top: bool = False) -> PlannedStatement:
        if self.region.is_closed:
            raise obstacle(statement, "this must wait for the statement before it")
        saved = self.region
        try:
            self.region = saved.copy()
            self._take_inside(statement, guards)
            return PlannedStatement(statement, Role.INSIDE)
        except Obstacle as found:
            self.region, reason = saved, found
        if is_top and self._can_go_before(statement):
            return PlannedStatement(statement, Role.BEFORE)
        if isinstance(statement.node, ast.If) or sets_gradient_mode(statement):
            try:
                self.region = saved.copy()
                return self._split(statement, guards)
            except Obstacle:
                self.region = saved
        return self._put_after(statement, guards, reason)

    # Inside

    def _take_inside(self, statement: Statement, guards: list[Guard]) -> None:
        region, footprint = self.region, motion.footprint_of(self.kinds, statement.body)
        if footprint.conflicts_with(region.after_footprint):
            raise obstacle(statement, "this depends on a statement that cannot be captured")
        self._check(statement, guards)
        value = statement.node.value if isinstance(statement.node, ast.Assign) else None
        values = value.elts if isinstance(value, ast.Tuple) else [value]
        if not guards and all(one and Place(statement, one) in region.hoisted for one in values):
            raise obstacle(statement, "this only prepares a value")

    def _check(self, statement: Statement, guards: list[Guard]) -> None:
        region, node = self.region, statement.node
        check = self._checker(guards)
        if isinstance(node, ast.For):  # a later pass may read what an earlier one assigned
            region.inside_footprint |= motion.footprint_of(self.kinds, statement.body)
        if store := masks.masked_store(self.kinds, statement, region.own):
            self._check_masked(statement, store, guards)
        elif (tensor := self._number_read_by(statement)) is not None:
            check.expression(statement, tensor)
            region.numbers.setdefault(next(iter(statement.assigns)), []).append(statement)
        else:
            self._check_use_of_numbers(statement)
            attributes = self._tensor_attributes_set_by(statement)
            check.own = region.own | attributes
            check.statement(statement)
        region.hoisted |= dict.fromkeys(check.hoisted, guards)
        region.own |= {path for path in statement.assigns if path.isidentifier()}
        region.own |= self._tensor_attributes_set_by(statement)
        region.inside_footprint |= motion.footprint_of(self.kinds, [statement])
        for block in syntax.blocks_of(node):
            for inner in children(statement, block):
                self._check(inner, _guards_in(statement, block, guards))

    def _checker(self, guards: list[Guard]) -> CaptureCheck:
        def can_hoist(statement: Statement, node: ast.expr) -> bool:
            return self._can_hoist(statement, node, guards)

        return CaptureCheck(self.kinds, set(self.region.own), can_hoist, checked=self._checked)

    def _can_hoist(self, statement: Statement, node: ast.expr, guards: list[Guard]) -> bool:
        """Tell whether a part has the same value before the call, and can be worked out there without failing."""
        if not self._is_invariant(statement, node):
            return False
        if isinstance(statement.node, ast.If) and node is statement.node.test:
            # It is passed as `outer and inner`, so that it is evaluated only if it was before.
            return all(self._is_invariant(guard.statement, vars(guard.statement.node)["test"]) for guard in guards)
        may_not_run = bool(guards) or statement.may_skip(node)
        return not may_not_run or self._always_has_a_value(statement, node)

    def _is_invariant(self, statement: Statement, node: ast.expr) -> bool:
        region, inner = self.region, set(ast.walk(node))
        variables = [part for part in inner if isinstance(part, ast.Name)]
        if any((binder := statement.binder_of(name)) and binder not in inner for name in variables):
            return False
        footprint = motion.footprint_of_expression(self.kinds, statement, node)
        changed = region.inside_footprint.writes | region.after_footprint.writes
        if is_reference(node) and footprint.reads & changed <= motion.SHARED_KEYS:
            return True  # the function gets the object itself, and so sees any change to it
        if footprint.reads & changed:
            return False
        return motion.is_pure(self.kinds, statement, node)

    def _always_has_a_value(self, statement: Statement, node: ast.expr) -> bool:
        path = syntax.path_of(node)
        if not path or not is_reference(node):
            return False
        region = self.region
        is_passed_anyway = any(
            syntax.path_of(place.node) == path and not guards for place, guards in region.hoisted.items()
        )
        return is_passed_anyway or is_set_by_constructor(self.kinds, statement, path)

    def _tensor_attributes_set_by(self, statement: Statement) -> set[str]:
        """Return `self.alpha` for `self.alpha = tensor`. It becomes a variable, which the caller stores."""
        match statement.node:
            case ast.Assign(targets=[ast.Attribute(value=ast.Name(id="self")) as target], value=value):
                is_tensor = self.kinds.of(statement, value) is ValueKind.TENSOR
                return {ast.unparse(target)} if is_tensor or self._number_read_by(statement) else set()
        return set()

    def _number_read_by(self, statement: Statement) -> ast.expr | None:
        """Return the tensor of `alpha = tensor.item()`, if captured code has already computed with `alpha`."""
        match statement.node:
            case ast.Assign(targets=[target], value=ast.Call(func=ast.Attribute(value=tensor, attr="item"))):
                path = syntax.path_of(target) or ""
                is_variable = isinstance(target, ast.Name) or (path.count(".") == 1 and path.startswith("self."))
                assert self._first is not None
                earlier = statement.scope.statements[self._first.index : statement.index]
                uses = [(other, part) for other in earlier for part in _reads_of(other, path)]
                is_float = isinstance(tensor, ast.Call) and syntax.called_name(tensor) in _GIVES_FRACTIONS
                was_float = bool(uses) and all(self.kinds.of(*use) is ValueKind.FLOAT for use in uses)
                if is_variable and is_float and was_float and all(self._is_scale_factor(*use) for use in uses):
                    return tensor
        return None

    def _is_scale_factor(self, statement: Statement, node: ast.expr) -> bool:
        """Tell whether a number only meets a float tensor here, where a tensor with no axes does the same."""
        outer = statement.parent_of(node)
        if isinstance(outer, ast.UnaryOp) and isinstance(outer.op, ast.USub):
            return self._is_scale_factor(statement, outer)
        is_arithmetic = isinstance(outer, ast.BinOp) and isinstance(outer.op, ast.Add | ast.Sub | ast.Mult | ast.Div)
        return is_arithmetic and any(self.kinds.of(statement, side) is ValueKind.TENSOR for side in operands_of(outer))

    def _check_use_of_numbers(self, statement: Statement) -> None:
        for path in self.region.numbers:
            if path in statement.assigns or not all(
                self._is_scale_factor(statement, use) for use in _reads_of(statement, path)
            ):
                raise obstacle(statement, f"this needs `{path}` as a Python number")

    def _check_masked(self, statement: Statement, store: MaskedStore, guards: list[Guard]) -> None:
        padded = [*store.ragged, store.mask] if store.ragged else []
        if not all(self._can_hoist(statement, node, guards) for node in padded):
            raise obstacle(statement, "this picks rows by a mask, so its shape changes")
        for call in statement.calls:
            for scope in origins.callees(self.program, statement, call):
                self._checker(guards).function(scope)
        self.region.masked[statement] = store

    # Before and after

    def _can_go_before(self, statement: Statement) -> bool:
        footprint = motion.footprint_of(self.kinds, [statement])
        passed = (self.region.inside_footprint, self.region.after_footprint)
        is_free = not any(footprint.conflicts_with(other) for other in passed)
        return bool(self.region.plan) and is_free and motion.may_run_early(self.kinds, statement)

    def _split(self, statement: Statement, guards: list[Guard]) -> PlannedStatement:
        node, planned = statement.node, PlannedStatement(statement, Role.SPLIT)
        assert isinstance(node, ast.If | ast.With)
        if isinstance(node, ast.If):
            if not self._is_invariant(statement, node.test):  # it is evaluated for each half
                raise obstacle(statement, "this condition changes inside the function")
            check = self._checker(guards)
            check.test(statement, node.test)
            self.region.hoisted |= dict.fromkeys(check.hoisted, guards)
            test = motion.footprint_of_expression(self.kinds, statement, node.test)
            self.region.inside_footprint |= test
            self.region.after_footprint |= test
        for block, arm in zip(syntax.blocks_of(node), (planned.body, planned.orelse), strict=False):
            arm += [self._plan(inner, _guards_in(statement, block, guards)) for inner in children(statement, block)]
        if not planned.has_tensor_work or (isinstance(node, ast.If) and self.region.is_closed):
            raise obstacle(statement, "this is not tensor work")
        return planned

    def _put_after(self, statement: Statement, guards: list[Guard], reason: Obstacle) -> PlannedStatement:
        region = self.region
        is_simple = isinstance(statement.node, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Expr | ast.Return)
        parts = self._parts_of(statement) if is_simple and not guards else []
        can_wait = motion.may_run_late(self.kinds, statement, parts)
        if not parts and not (can_wait and region.own):
            raise reason
        region.is_closed = not can_wait
        for part in parts:
            region.inside_footprint |= motion.footprint_of_expression(self.kinds, statement, part)
        region.after_footprint |= motion.footprint_of(self.kinds, statement.body, skipped=parts)
        return PlannedStatement(statement, Role.AFTER, parts)

    def _parts_of(self, statement: Statement) -> list[ast.expr]:
        """Return the largest tensor expressions of a statement that can be computed inside, just ahead of it."""
        parts: list[ast.expr] = []
        waiting = [value] if (value := getattr(statement.node, "value", None)) else []
        while waiting:
            node = waiting.pop(0)
            if self.kinds.of(statement, node) is ValueKind.TENSOR and self._take_part(statement, node, parts):
                parts.append(node)
            elif not isinstance(node, syntax.CONDITIONALS):
                waiting[:0] = operands_of(node)
        return parts

    def _take_part(self, statement: Statement, node: ast.expr, taken: list[ast.expr]) -> bool:
        region, kinds = self.region, self.kinds
        footprint = motion.footprint_of_expression(self.kinds, statement, node)
        calls = [part for part in ast.walk(node) if isinstance(part, ast.Call)]
        runs_network = any(
            kinds.runs_network(statement, c) or origins.callees(self.program, statement, c) for c in calls
        )
        continues_work = bool(syntax.paths_in(node) & region.own) and _computes(node)
        if not (runs_network or continues_work) or footprint.conflicts_with(region.after_footprint):
            return False
        if syntax.paths_in(node) & set(region.numbers):
            return False
        computed = {inner for part in taken for inner in ast.walk(part)}
        earlier = [call for call in statement.calls if call not in computed and end_of(call) <= start_of(node)]
        if not all(effects.is_pure_call(statement, call) or syntax.is_call(call, "item") for call in earlier):
            return False
        check = self._checker([])
        try:
            check.expression(statement, node)
        except Obstacle:
            return False
        if Place(statement, node) in check.hoisted:
            return False
        region.hoisted |= {place: [] for place in check.hoisted}
        return True


def is_set_by_constructor(kinds: Kinds, statement: Statement, path: str) -> bool:
    """Tell whether a path such as `self.alpha` is always assigned by its class's `__init__`."""
    scopes = [
        scope for scope in kinds.program.scopes if (scope.owner, scope.name) == (statement.scope.owner, "__init__")
    ]
    return any(path in other.assigns and not other.ancestors for scope in scopes for other in scope.statements)


def _reads_of(statement: Statement, path: str) -> list[ast.expr]:
    loaded = [part for part in statement.parts if isinstance(part, ast.Name | ast.Attribute)]
    return [part for part in loaded if isinstance(part.ctx, ast.Load) and syntax.path_of(part) == path]


def _computes(node: ast.expr) -> bool:
    """Tell whether an expression does more than hand over a tensor, as `action.detach().cpu()` does."""
    if isinstance(node, ast.Call) and syntax.called_name(node) in _NO_ARITHMETIC and (inner := syntax.receiver(node)):
        return _computes(inner)
    if isinstance(node, ast.Attribute | ast.Subscript):
        return _computes(node.value)
    return not isinstance(node, ast.Name)
