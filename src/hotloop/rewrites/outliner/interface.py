"""Work out what a region's function takes and returns, and where it is defined."""

import ast
from dataclasses import dataclass, field

from hotloop.rewrites import lookup
from hotloop.rewrites.outliner import motion
from hotloop.rewrites.outliner.capturable import obstacle
from hotloop.rewrites.outliner.kinds import Kinds, ValueKind, definitions, is_reference, targets_in
from hotloop.rewrites.outliner.regions import PlannedStatement, Region, Role, is_set_by_constructor
from hotloop.rewrites.rewrite import Doubt
from hotloop.rewrites.safety import autograd
from hotloop.source import calls, flow, liveness, names, origins, syntax
from hotloop.source.program import Place, Statement

_REFLECTION = {"locals", "globals", "eval", "exec", "super"}
_RETURNABLE = (ValueKind.TENSOR, ValueKind.FLOAT, ValueKind.INTEGER, ValueKind.FLAG)


@dataclass(frozen=True)
class Output:
    """A value that the function returns: a variable that later code reads, or a part of a statement that goes after."""

    path: str = ""
    part: ast.expr | None = None
    is_detached: bool = False
    is_optional: bool = False  # not every call assigns it, and the function then returns None in its place


@dataclass
class Interface:
    """The parameters and results of a region's function."""

    region: Region
    anchor: Statement | None  # it is defined just above this loop, or else beside the function that holds the region
    inputs: list[str] = field(default_factory=list)  # the variables that are passed in, other than the hoisted parts
    outputs: list[Output] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)  # those that a check by running can settle

    @property
    def is_method(self) -> bool:
        scope = self.region.first.scope
        return self.anchor is None and scope.owner is not None and "self" in scope.locals


def interface_of(kinds: Kinds, region: Region) -> Interface:
    """Return the function's interface. Raises `Obstacle` if a value could not pass through it unchanged."""
    first = region.first
    runs_once = bool(first.loops) and not calls.may_run_again(kinds.program, first.loops[-1])
    interface = Interface(region, first.loops[-1] if runs_once else None)
    if interface.anchor is None and first.scope.parent is None:
        raise obstacle(first, "this runs only once")
    _require_private_variables(kinds, region)
    reads = _ExposedReads(region)
    assigned = reads.walk(region.plan, set(), is_certain=True)
    interface.inputs = [path for path in reads.found if _must_be_passed(kinds, interface, reads.found[path])]
    interface.inputs.sort(key=lambda path: _where_defined(first, path))
    for path in sorted(region.own, key=lambda path: (_writers(region, path)[0].index, _column(region, path))):
        if _is_needed_later(kinds, interface, path):
            _add_variable(kinds, interface, path, is_always_assigned=path in assigned)
    for place in region.parts:
        interface.outputs.append(Output(part=place.node, is_detached=_must_detach(kinds, interface, [place])))
    for path in interface.inputs:
        _check_input(kinds, interface, path, reads)
    for place in region.hoisted:
        _require_no_graph(kinds, interface, place)
    return interface


class _ExposedReads:
    """Finds the variables that the function may read before it has assigned them."""

    def __init__(self, region: Region) -> None:
        self.found: dict[str, Place] = {}
        self.certain: set[str] = set()  # those that every call reads
        self._region, self._own = region, region.own
        padded = [node for store in region.masked.values() for node in store.ragged]
        self._skipped = {
            *padded,
            *(place.node for place in region.hoisted if syntax.path_of(place.node) not in region.own),
        }

    def walk(self, plan: list[PlannedStatement], assigned: set[str], is_certain: bool) -> set[str]:
        """Return the variables that are sure to have been assigned afterwards."""
        for planned in plan:
            statement = planned.statement
            if planned.role is Role.AFTER:
                for part in planned.parts:
                    self._read(statement, part, assigned, is_certain)
            elif planned.role is not Role.BEFORE:
                assigned = self._statement(planned, assigned, is_certain)
        return assigned

    def _statement(self, planned: PlannedStatement, assigned: set[str], is_certain: bool) -> set[str]:
        statement, node = planned.statement, planned.statement.node
        for part in syntax.header_of(node):
            self._read(statement, part, assigned, is_certain)
        arms = [planned.body, planned.orelse]
        if planned.role is Role.INSIDE:
            blocks = getattr(node, "body", []), getattr(node, "orelse", [])
            arms = [[PlannedStatement(s, Role.INSIDE) for s in statement.body if s.block is block] for block in blocks]
        if isinstance(node, ast.If):
            return self.walk(arms[0], assigned, False) & self.walk(arms[1], assigned, False)
        if isinstance(node, ast.For):
            self.walk(arms[0], assigned | statement.assigns, False)
            return assigned
        return self.walk(arms[0], assigned | statement.assigns, is_certain)

    def _read(self, statement: Statement, node: ast.AST, assigned: set[str], is_certain: bool) -> None:
        if node in self._skipped:
            return
        path = syntax.path_of(node) or ""
        if isinstance(node, ast.Name | ast.Attribute) and (isinstance(node, ast.Name) or path in self._own):
            is_bound_here = isinstance(node, ast.Name) and statement.binder_of(node)
            if names.is_read(Place(statement, node)) and path not in assigned and not is_bound_here:
                self.found.setdefault(path, Place(statement, node))
                if is_certain and not any(writer.index < statement.index for writer in _writers(self._region, path)):
                    self.certain.add(path)
            return
        is_certain = is_certain and not isinstance(node, ast.IfExp | ast.BoolOp | ast.Lambda)
        for child in ast.iter_child_nodes(node):
            self._read(statement, child, assigned, is_certain)


def _require_private_variables(kinds: Kinds, region: Region) -> None:
    """The region's variables become the function's own, so nothing that it calls may look at them."""
    own = set(region.statements)
    shared = {motion.key_of(path) for path in region.own - region.first.scope.locals}
    for statement in origins.reached_from(kinds.program, region.captured):
        is_reflective = statement in own and statement.full_names & _REFLECTION
        is_nested = statement.scope.parent is region.first.scope
        keys = shared | region.own if is_nested else shared
        used = {motion.key_of(path) for path in (statement.reads | statement.assigns) - statement.scope.locals}
        if is_reflective or (statement not in own and used & keys):
            raise obstacle(statement, "this uses a variable that would become the captured function's own")


def _must_be_passed(kinds: Kinds, interface: Interface, read: Place) -> bool:
    """Tell whether the function cannot just read a variable from the scope around it."""
    region, scope, path = interface.region, read.statement.scope, syntax.path_of(read.node) or ""
    if path in region.own:
        return True
    if interface.anchor:
        is_shared = path not in scope.locals and kinds.moves(*read) and kinds.of(*read) is not ValueKind.NETWORK
        return is_shared or any(path in statement.assigns for statement in interface.anchor.body)
    is_global = scope.home_of(path).parent is None
    if not is_global:
        return not (path == "self" and interface.is_method)
    return kinds.moves(*read) and kinds.of(*read) is not ValueKind.NETWORK


def _writers(region: Region, path: str) -> list[Statement]:
    return [statement for statement in region.inside if path in statement.assigns]


def _where_defined(statement: Statement, path: str) -> tuple[int, int]:
    """Return a key that orders variables as the user's code introduces them."""
    parameters = statement.scope.parameters
    if path in parameters:
        return -1, parameters.index(path)
    targets = definitions(statement, path)
    return (targets[0].statement.index, targets[0].node.col_offset) if targets else (statement.index, 0)


def _column(region: Region, path: str) -> int:
    return targets_in(_writers(region, path)[0], path)[0].node.col_offset


def _is_view_of_input(region: Region, statement: Statement, node: ast.expr | None) -> bool:
    """Tell whether a tensor shares the memory of one from outside the function, which `capture` cannot return."""
    if node is None or not is_reference(motion.without_views(node)):
        return False
    path = syntax.path_of(motion.without_views(node)) or ""
    sources = [source for source in flow.definitions(statement, path) if source.index < statement.index]
    own = [source for source in sources if source in region.inside]
    return not own or any(_is_view_of_input(region, source, lookup.assigned_value(source, path)) for source in own)


def _is_needed_later(kinds: Kinds, interface: Interface, path: str) -> bool:
    region = interface.region
    scope = region.first.scope
    if not path.isidentifier() or (scope.parent and path not in scope.locals):
        return True
    if path in interface.inputs and set(_writers(region, path)) & set(flow.definitions(region.first, path)):
        return True  # the next call starts from it
    inside, computed = set(region.inside), region.computed_nodes
    for writer in _writers(region, path):
        for reader in liveness.readers(kinds.program, writer, path):
            mentions = [part for part in reader.parts if isinstance(part, ast.Name) and part.id == path]
            reads = [mention for mention in mentions if names.is_read(Place(reader, mention))]
            if reader not in inside and not computed.issuperset(reads):
                return True
    other_files = (
        mention
        for writer in _writers(region, path)
        for target in targets_in(writer, path)
        for mention in names.same_variable(kinds.program, target)
    )
    return any(mention.statement.file != region.first.file for mention in other_files)


def _add_variable(kinds: Kinds, interface: Interface, path: str, is_always_assigned: bool) -> None:
    region = interface.region
    targets = [target for writer in _writers(region, path) for target in targets_in(writer, path)]
    is_number = path in region.numbers
    for statement, target in targets:
        if not is_number and kinds.of(statement, target) not in _RETURNABLE:
            raise obstacle(statement, f"later code needs `{path}`, which is not a tensor")
        if _is_view_of_input(region, statement, lookup.assigned_value(statement, path)):
            raise obstacle(statement, f"later code needs `{path}`, which shares the memory of another tensor")
    is_optional = not is_always_assigned and path not in interface.inputs
    is_detached = not is_number and _must_detach(kinds, interface, targets)
    interface.outputs.append(Output(path, is_detached=is_detached, is_optional=is_optional))


def _must_detach(kinds: Kinds, interface: Interface, places: list[Place]) -> bool:
    """Tell whether a result must be cut from its graph. Raises `Obstacle` if later code may need that graph."""
    region = interface.region
    places = [place for place in places if kinds.has_graph(*place) and not _is_spent(kinds, region, place)]
    if not places:
        return False
    path = syntax.path_of(places[0].node) or ""
    if path in interface.inputs and not path.isidentifier() and not _comes_from_network(kinds, places):
        # As with `self.alpha = self.log_alpha.exp()`, the next update sends a gradient back through it.
        why = f"may send a gradient back through `{path}`, which would be detached"
        backward_passes = [statement for statement in region.inside if "backward" in statement.called_names]
        interface.doubts += [Doubt(statement, why, is_checkable=True) for statement in backward_passes]
        return True
    for doubt in autograd.doubts_about_detaching(kinds.program, _later_reads(kinds, region, places)):
        if not doubt.is_checkable:
            raise obstacle(doubt.statement, f"this {doubt.why}")
        interface.doubts.append(doubt)
    return True


def _later_reads(kinds: Kinds, region: Region, places: list[Place]) -> list[Place]:
    """Return the mentions outside the function that see these values."""
    found, inside = [], set(region.inside)
    computed = region.computed_nodes
    for place in places:
        if not names.is_written(place):
            found.append(place)
            continue
        reads = names.reads_of(kinds.program, place)
        found += [read for read in reads if read.statement not in inside and read.node not in computed]
    return found


def _is_spent(kinds: Kinds, region: Region, place: Place) -> bool:
    """Tell whether a backward pass in the function goes through this value, which `capture` then accepts as it is."""
    backward_passes = [statement for statement in region.captured if motion.runs_backward(kinds.program, [statement])]
    fed = flow.upstream(backward_passes, stop=lambda statement: statement not in region.inside)
    if not names.is_written(place):
        sources = flow.feeding(place.statement, syntax.paths_in(place.node))
        return place.statement in backward_passes or not fed.isdisjoint(sources)
    path = syntax.path_of(place.node)
    is_cut = any({f"{path}.detach", f"{path}.data"} & statement.reads for statement in region.inside)
    return place.statement in fed and not is_cut and isinstance(place.node, ast.Name)


def _comes_from_network(kinds: Kinds, places: list[Place]) -> bool:
    sources = flow.upstream(place.statement for place in places)
    return any(kinds.runs_network(statement, call) for statement in sources for call in statement.calls)


def _check_input(kinds: Kinds, interface: Interface, path: str, reads: _ExposedReads) -> None:
    first, place = interface.region.first, reads.found[path]
    is_bound = path in liveness.bound_before(first) or is_set_by_constructor(kinds, first, path)
    is_prepared = any(one.role is Role.BEFORE and path in one.statement.assigns for one in interface.region.plan)
    if path not in reads.certain and not is_bound and not is_prepared:
        raise obstacle(place.statement, f"`{path}` may have no value yet when the function is called")
    _require_no_graph(kinds, interface, place)


def _require_no_graph(kinds: Kinds, interface: Interface, place: Place) -> None:
    """A graph that was built outside cannot be replayed. A weight has none, and a carried value will be detached."""
    is_carried = any(out.is_detached and out.path == syntax.path_of(place.node) for out in interface.outputs)
    is_weight = is_reference(place.node) and not kinds.moves(*place)
    if kinds.has_graph(*place) and not is_carried and not is_weight:
        raise obstacle(place.statement, f"`{ast.unparse(place.node)}` has a graph from outside the function")
