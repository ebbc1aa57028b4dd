"""What an expression holds, going by the run where it ran and by the source where it did not."""

import ast
import math
from enum import Enum, auto

from hotloop.analysis.profile import Profile
from hotloop.recording.events import Value
from hotloop.rewrites.safety import graphs
from hotloop.source import calls, flow, names, origins, syntax
from hotloop.source.program import Place, Statement

TENSOR_READS = {"item", "tolist", "numpy"}  # these hand a tensor's values to Python
TENSOR_SIZES = {"size", "dim", "numel", "shape", "ndim"}
_ENDS_THE_GRAPH = {"detach", "data", "argmax", "argmin", "indices", "sample", "multinomial", "long", *TENSOR_SIZES}
_DISTRIBUTION_METHODS = {"sample", "rsample", "log_prob", "entropy"}
_TORCH_OBJECTS = ("torch.distributions.", "torch.no_grad", "torch.inference_mode", "torch.device", "torch.optim.")
_LONGEST_RECORD = 16  # items; a longer sequence is a batch of Python objects
_SETUP_METHODS = ("__init__", "to", "cpu", "cuda")


class ValueKind(Enum):
    """The kinds of value that `capture` tells apart."""

    TENSOR = auto()
    ARRAY = auto()
    FLOAT = auto()
    INTEGER = auto()
    FLAG = auto()
    RECORD = auto()  # a short tuple, list or dictionary, such as a sampled batch
    COLLECTION = auto()  # a long one
    NETWORK = auto()
    OBJECT = auto()
    UNKNOWN = auto()


NUMBERS = (ValueKind.FLOAT, ValueKind.INTEGER)
_NUMPY_ARITHMETIC = {"abs", "exp", "log", "log2", "maximum", "minimum", "power", "sqrt", "square", "tanh"}
_BUILTIN_RESULTS = {
    "float": ValueKind.FLOAT,
    "int": ValueKind.INTEGER,
    "len": ValueKind.INTEGER,
    "bool": ValueKind.FLAG,
    "isinstance": ValueKind.FLAG,
}
_BY_PRECEDENCE = (ValueKind.TENSOR, ValueKind.ARRAY, ValueKind.UNKNOWN, ValueKind.FLOAT, ValueKind.INTEGER)


def kind_of_value(seen: Value) -> ValueKind:
    """Classify a value that the run saw."""
    if seen.type in ("tensor", "array"):
        return ValueKind.TENSOR if seen.type == "tensor" else ValueKind.ARRAY
    if seen.name == "bool" or seen.name.startswith("numpy.bool"):
        return ValueKind.FLAG
    if seen.type == "number":
        return ValueKind.FLOAT if "float" in seen.name else ValueKind.INTEGER
    if seen.length is not None:
        is_short = seen.length <= _LONGEST_RECORD and seen.type in ("tuple", "list", "dict")
        holds_batches = any(kind_of_value(item) is ValueKind.COLLECTION for item in seen.items)
        return ValueKind.RECORD if is_short and not holds_batches else ValueKind.COLLECTION
    return ValueKind.NETWORK if seen.layers else ValueKind.OBJECT


def is_reference(node: ast.AST) -> bool:
    """Tell whether a node is a name or a chain of attributes, such as `self.alpha`."""
    return isinstance(node, ast.Name | ast.Attribute) and syntax.path_of(node) is not None


def operands_of(node: ast.AST) -> list[ast.expr]:
    """Return the values that a node is computed from. For the call of a method, the first is its receiver."""
    found: list[ast.expr] = []
    for child in ast.iter_child_nodes(node):
        is_method = isinstance(node, ast.Call) and child is node.func and isinstance(child, ast.Attribute)
        found += [child] if isinstance(child, ast.expr) and not is_method else operands_of(child)
    return found


class Kinds:
    """Answers questions about the values of one profiled program."""

    def __init__(self, profile: Profile) -> None:
        self.profile, self.program = profile, profile.program
        self._kinds: dict[Place, ValueKind] = {}
        self._moves: dict[Place, bool] = {}

    def seen(self, statement: Statement, node: ast.AST) -> Value | None:
        """Return what a path held or a call returned on this line. For a line that never ran, ask the nearest one."""
        if isinstance(node, ast.Call):
            call = self.profile.values(statement).get(f"{syntax.path_of(node.func)}()")
            return call.items[0] if call and call.items else None
        path = syntax.path_of(node)
        if path is None or not isinstance(getattr(node, "ctx", None), ast.Load | ast.Store):
            return None
        if isinstance(node, ast.Name) and statement.binder_of(node):
            return None
        if self.profile.runs(statement) and (value := self.profile.values(statement).get(path)):
            return value
        nearest = sorted(statement.scope.statements, key=lambda other: abs(other.index - statement.index))
        readers = (other for other in nearest if path in other.reads)
        return next((value for other in readers if (value := self.profile.values(other).get(path))), None)

    def size(self, statement: Statement, node: ast.AST) -> int:
        """Return how many numbers an array held, or 0 if that is not known."""
        seen = self.seen(statement, node)
        return math.prod(seen.shape) if seen and seen.shape else 0

    # Kinds

    def of(self, statement: Statement, node: ast.expr) -> ValueKind:
        """Return the kind of an expression's value. For a name that is assigned, that is the kind of its new value."""
        place = Place(statement, node)
        if place not in self._kinds:
            self._kinds[place] = ValueKind.UNKNOWN  # for a definition that refers to itself
            self._kinds[place] = self._infer(statement, node)
        return self._kinds[place]

    def _infer(self, statement: Statement, node: ast.expr) -> ValueKind:
        if names.is_written(Place(statement, node)) and not isinstance(statement.node, ast.AugAssign):
            return self._assigned(statement, node)
        if seen := self.seen(statement, node):
            mentions = names.same_variable(self.program, Place(statement, node)) if is_reference(node) else []
            may_grow = seen.type == "list" and any(map(names.is_changed_in_place, mentions))
            return ValueKind.COLLECTION if may_grow and self.moves(statement, node) else kind_of_value(seen)
        match node:
            case ast.Constant(value=bool()):
                return ValueKind.FLAG
            case ast.Constant(value=int() | float() as number):
                return ValueKind.INTEGER if isinstance(number, int) else ValueKind.FLOAT
            case ast.Constant() | ast.Slice() | ast.Lambda():
                return ValueKind.OBJECT
            case ast.Name():
                return self._defined(statement, node.id)
            case ast.Attribute():
                return self._attribute(statement, node)
            case ast.Subscript():
                return self._item(statement, node)
            case ast.Call():
                return self._result(statement, node)
            case ast.Tuple() | ast.List() | ast.Dict():
                return ValueKind.RECORD
            case ast.Compare(ops=[ast.Is() | ast.IsNot() | ast.In() | ast.NotIn()]) | ast.UnaryOp(op=ast.Not()):
                return ValueKind.FLAG
            case ast.BinOp() | ast.UnaryOp() | ast.Compare() | ast.BoolOp():
                return self._combined(statement, node, operands_of(node))
            case ast.IfExp():
                return self._combined(statement, node, [node.body, node.orelse])
        return ValueKind.COLLECTION if isinstance(node, syntax.COMPREHENSIONS) else ValueKind.UNKNOWN

    def _combined(self, statement: Statement, node: ast.expr, operands: list[ast.expr]) -> ValueKind:
        found = [self.of(statement, operand) for operand in operands]
        strongest = next((kind for kind in _BY_PRECEDENCE if kind in found), found[0])
        if strongest in (ValueKind.TENSOR, ValueKind.ARRAY):
            return strongest
        if isinstance(node, ast.Compare):
            return ValueKind.FLAG
        return ValueKind.FLOAT if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div) else strongest

    def _assigned(self, statement: Statement, target: ast.expr) -> ValueKind:
        value, parent = getattr(statement.node, "value", None), statement.parent_of(target)
        if isinstance(statement.node, ast.For):
            weights = any(syntax.is_call(call, "parameters") for call in statement.calls)
            return ValueKind.TENSOR if weights else ValueKind.UNKNOWN
        if value is None or not isinstance(parent, ast.Tuple | ast.List):
            return self.of(statement, value) if value else ValueKind.UNKNOWN
        position = parent.elts.index(target)
        if isinstance(value, ast.Tuple) and len(value.elts) == len(parent.elts):
            return self.of(statement, value.elts[position])
        seen = self.seen(statement, value)
        if seen and position < len(seen.items):
            return kind_of_value(seen.items[position])
        return ValueKind.TENSOR if self.of(statement, value) is ValueKind.TENSOR else ValueKind.UNKNOWN

    def _defined(self, statement: Statement, name: str) -> ValueKind:
        found = {self.of(*place) for place in definitions(statement, name)} - {ValueKind.UNKNOWN}
        return found.pop() if len(found) == 1 else ValueKind.UNKNOWN

    def _attribute(self, statement: Statement, node: ast.Attribute) -> ValueKind:
        if statement.imported_name(node):
            return ValueKind.OBJECT
        owner = self.of(statement, node.value)
        if owner not in (ValueKind.TENSOR, ValueKind.ARRAY):
            is_field = owner is ValueKind.RECORD and self._holds_tensors(statement, node.value)
            return ValueKind.TENSOR if is_field or node.attr in ("weight", "bias", "grad") else ValueKind.UNKNOWN
        if node.attr in ("shape", "device", "dtype"):
            return ValueKind.RECORD if node.attr == "shape" else ValueKind.OBJECT
        return ValueKind.INTEGER if node.attr == "ndim" else owner

    def _holds_tensors(self, statement: Statement, node: ast.expr) -> bool:
        seen = self.seen(statement, node)
        return seen is not None and bool(seen.items) and all(item.type == "tensor" for item in seen.items)

    def _item(self, statement: Statement, node: ast.Subscript) -> ValueKind:
        owner = self.of(statement, node.value)
        if owner in (ValueKind.TENSOR, ValueKind.ARRAY):
            return owner
        if getattr(node.value, "attr", "") == "shape" or syntax.is_call(node.value, "size"):
            return ValueKind.INTEGER
        return ValueKind.TENSOR if self._holds_tensors(statement, node.value) else ValueKind.UNKNOWN

    def _result(self, statement: Statement, call: ast.Call) -> ValueKind:
        name, full_name, receiver = syntax.called_name(call), statement.imported_name(call.func), syntax.receiver(call)
        if full_name.startswith("torch."):
            is_class = name[:1].isupper() and not name.endswith("Tensor") and name != "Variable"
            if is_class or full_name.startswith(_TORCH_OBJECTS):
                return ValueKind.OBJECT
            return ValueKind.FLAG if name == "is_tensor" else ValueKind.TENSOR
        if full_name.startswith(("numpy.", "math.")):
            takes_numbers = all(self.of(statement, given) in NUMBERS for given in call.args)
            is_scalar = full_name.startswith("math.") or (name in _NUMPY_ARITHMETIC and takes_numbers)
            return ValueKind.FLOAT if is_scalar else ValueKind.ARRAY
        if receiver is None and name in ("min", "max", "abs", "sum", "pow") and call.args:
            return self._combined(statement, call, call.args)
        if receiver is None and name in _BUILTIN_RESULTS:
            return _BUILTIN_RESULTS[name]
        owner = self.of(statement, receiver) if receiver else ValueKind.UNKNOWN
        if owner in (ValueKind.TENSOR, ValueKind.ARRAY):
            special = {"item": ValueKind.FLOAT, "numpy": ValueKind.ARRAY, "tolist": ValueKind.COLLECTION}
            return ValueKind.INTEGER if name in TENSOR_SIZES else special.get(name, owner)
        is_draw = name in _DISTRIBUTION_METHODS and not origins.callees(self.program, statement, call)
        if self.runs_network(statement, call) or (is_draw and not full_name and len(call.args) <= 1):
            return ValueKind.TENSOR
        scopes = origins.callees(self.program, statement, call)
        returns = [inner for scope in scopes for inner in scope.statements if isinstance(inner.node, ast.Return)]
        results = {self.of(inner, value) for inner in returns if (value := getattr(inner.node, "value", None))}
        return results.pop() if len(results) == 1 else ValueKind.UNKNOWN

    def runs_network(self, statement: Statement, call: ast.Call) -> bool:
        """Tell whether a call is of a network, a layer or a loss object."""
        if seen := self.seen(statement, call.func):
            return bool(seen.layers) or syntax.called_name(call) == "forward"
        return graphs.runs_network(self.program, statement, call)

    # What changes over a run

    def moves(self, statement: Statement, node: ast.expr) -> bool:
        """Tell whether a variable or an attribute may be given other values as training goes on."""
        place = Place(statement, node)
        if place not in self._moves:
            self._moves[place] = True  # one that is made from its own last value does
            is_made_anew = any(map(self._is_made_anew, origins.origins_of(self.program, place)))
            self._moves[place] = is_made_anew and not self._is_set_up_once(place)
        return self._moves[place]

    def _is_set_up_once(self, place: Place) -> bool:
        if (
            isinstance(place.node, ast.Name)
            and place.node.id in place.statement.scope.home_of(place.node.id).parameters
        ):
            return False
        writes = [other.statement for other in names.same_variable(self.program, place) if names.is_written(other)]
        return bool(writes) and all(map(self._is_setup, writes))

    def _is_setup(self, statement: Statement) -> bool:
        is_once = statement.scope.name in _SETUP_METHODS or not calls.may_run_again(self.program, statement)
        return is_once and not statement.is_loop

    def _is_made_anew(self, origin: Place) -> bool:
        statement, node = origin
        if isinstance(node, ast.Constant | ast.Starred) or statement.imported_name(node):
            return False
        if is_reference(node) and not names.is_written(origin):
            return False  # nothing in the source assigns it, as with `args.gamma`
        if self._is_setup(statement):
            return False
        if self.of(statement, node) is ValueKind.INTEGER and not names.is_written(origin):
            parts = list(ast.walk(node))
            measured = [part.value for part in parts if isinstance(part, ast.Attribute) and part.attr in TENSOR_SIZES]
            measured += [
                part.args[0]
                for part in parts
                if isinstance(part, ast.Call) and syntax.is_call(part, "len") and part.args
            ]
            is_size = bool(measured) and all(self.of(statement, part) is ValueKind.TENSOR for part in measured)
            is_formula = not any(isinstance(part, ast.Call) for part in parts)
            variables = [part for part in parts if isinstance(part, ast.expr) and is_reference(part)]
            return not is_size and (not is_formula or any(self.moves(statement, part) for part in variables))
        return True

    # Gradients

    def has_graph(self, statement: Statement, node: ast.expr, asked: frozenset[Place] = frozenset()) -> bool:
        """Tell whether a tensor carries an autograd graph, as far as the run and the source show."""
        place = Place(statement, node)
        if place in asked:
            return False
        asked |= {place}
        if names.is_written(place):
            if isinstance(node, ast.Attribute) and (kept := self.seen(statement, node)):
                return kept.graph  # what the last call left there
            value = getattr(statement.node, "value", None)
            return value is not None and self.has_graph(statement, value, asked)
        if is_reference(node) and (seen := self.seen(statement, node)) and seen.type != "object":
            return seen.graph or any(item.graph for item in seen.items)
        if isinstance(node, ast.Name):
            return any(self.has_graph(*source, asked) for source in definitions(statement, node.id))
        last = syntax.called_name(node) if isinstance(node, ast.Call) else getattr(node, "attr", "")
        if graphs.is_graph_off(statement) or isinstance(node, ast.Compare):
            return False
        if isinstance(node, ast.Call) and (seen := self.seen(statement, node)):
            # A policy's own `sample` may keep the graph, where a distribution's does not.
            ends_graph = last in _ENDS_THE_GRAPH and not origins.callees(self.program, statement, node)
            return not ends_graph and (seen.graph or any(item.graph for item in seen.items))
        if last in _ENDS_THE_GRAPH:
            return False
        if isinstance(node, ast.Call) and self.runs_network(statement, node):
            return True
        return any(self.has_graph(statement, operand, asked) for operand in operands_of(node))


def definitions(statement: Statement, path: str) -> list[Place]:
    """Return the assignment targets that may have given a path its value at this statement."""
    return [target for source in flow.definitions(statement, path) for target in targets_in(source, path)]


def targets_in(statement: Statement, path: str) -> list[Place]:
    """Return the places in a statement that assign this path."""
    found = [Place(statement, part) for part in statement.parts if isinstance(part, ast.Name | ast.Attribute)]
    return [place for place in found if syntax.path_of(place.node) == path and names.is_written(place)]
