"""Whether code is pure tensor work, and which of its parts must be worked out by the caller and passed in."""

import ast
from collections.abc import Callable
from dataclasses import dataclass, field

from hotloop.rewrites import lookup
from hotloop.rewrites.outliner import motion
from hotloop.rewrites.outliner.kinds import TENSOR_READS, TENSOR_SIZES, Kinds, ValueKind, is_reference, operands_of
from hotloop.rewrites.rewrite import Declined
from hotloop.rules.speed.dispatch_overhead import CAPTURED_OPTIMIZERS
from hotloop.source import flow, names, origins, syntax
from hotloop.source.program import Place, Scope, Statement

_GRADIENT_MODES = ("torch.no_grad", "torch.inference_mode", "torch.enable_grad")
_PASSABLE = (ValueKind.TENSOR, ValueKind.FLAG, ValueKind.FLOAT, ValueKind.ARRAY)
_BUILTINS = {
    "abs", "dict", "enumerate", "float", "getattr", "hasattr", "int", "isinstance", "len", "list", "max", "min", "pow",
    "range", "reversed", "sum", "super", "tuple", "zip",
}  # fmt: skip
_NOT_TENSOR_WORK = ("torch.save", "torch.load", "torch.manual_seed", "torch.cuda.", "torch.set_", "torch.optim.")
_SHAPED_BY_VALUES = {"nonzero", "masked_select", "unique", "argwhere", "equal", "allclose", "register_hook"}
_NETWORK_METHODS = {"parameters", "named_parameters", "buffers", "zero_grad", "requires_grad_", "forward"}
_ARRAY_VIEWS = {"reshape", "flatten", "ravel", "squeeze", "transpose"}
_LARGE_ARGUMENT = 50_000  # numbers; copying more than this into every call costs more than indexing it outside
_MOST_PASSES, _MOST_UPDATES = 512, 4  # of a loop, since each pass is recorded and compiled anew


class Obstacle(Declined):
    """This statement cannot be inside a captured function."""


def obstacle(statement: Statement, why: str) -> Obstacle:
    return Obstacle(statement.file, statement.line, why)


@dataclass
class CaptureCheck:
    """Checks the statements of one function. It raises `Obstacle` at the first that is not tensor work."""

    kinds: Kinds
    own: set[str]  # the variables that the captured code has assigned
    can_hoist: Callable[[Statement, ast.expr], bool] = lambda *_: False
    hoisted: list[Place] = field(default_factory=list)  # the parts that the caller must work out
    checked: dict[Scope, Obstacle | None] = field(default_factory=dict)  # the user's functions that were looked into
    is_callee: bool = False  # its parameters come from captured code, and are not changing inputs

    def statement(self, statement: Statement) -> None:
        """Check a simple statement, or the header of a compound one."""
        node = statement.node
        match node:
            case ast.Assign() | ast.AnnAssign() | ast.AugAssign():
                for target in syntax.targets_of(node):
                    self._target(statement, target)
                if node.value:
                    self.expression(statement, node.value)
            case ast.Expr(value=value):
                self.expression(statement, value)
            case ast.Return(value=ast.expr() as value) if self.is_callee:
                self.expression(statement, value)
            case ast.If() | ast.Assert():
                self.test(statement, node.test)
            case ast.For(orelse=[]):
                self._loop(statement, node)
            case ast.With() if sets_gradient_mode(statement):
                pass
            case ast.Pass():
                pass
            case ast.Return() | ast.Continue() | ast.Break() if self.is_callee:
                pass
            case _:
                raise obstacle(statement, "this is not tensor work")

    def test(self, statement: Statement, node: ast.expr) -> None:
        """Check a condition. One that changes as training goes on is passed in whole, as a flag."""
        if self._tests_a_tensor(statement, node):
            raise obstacle(statement, "this branches on a tensor's value")
        count = len(self.hoisted)
        reason = self._reason_to_stay_outside(statement, node)
        if reason or len(self.hoisted) > count:
            del self.hoisted[count:]
            if not self.can_hoist(statement, node):
                raise obstacle(statement, reason or "this condition changes from one call to the next")
            self.hoisted.append(Place(statement, node))

    def expression(self, statement: Statement, node: ast.expr) -> None:
        if reason := self._reason_to_stay_outside(statement, node):
            raise obstacle(statement, reason)

    def _tests_a_tensor(self, statement: Statement, node: ast.expr) -> bool:
        if isinstance(node, ast.BoolOp | ast.UnaryOp):
            return any(self._tests_a_tensor(statement, operand) for operand in operands_of(node))
        return self.kinds.of(statement, node) is ValueKind.TENSOR

    def _loop(self, statement: Statement, node: ast.For) -> None:
        count = len(self.hoisted)
        self.expression(statement, node.iter)
        most = _MOST_UPDATES if motion.runs_backward(self.kinds.program, statement.body) else _MOST_PASSES
        if len(self.hoisted) > count or self._passes(statement, node) > most:
            raise obstacle(statement, "this loop makes too many passes to be recorded as one")

    def _passes(self, statement: Statement, node: ast.For) -> float:
        profile = self.kinds.profile
        if any("parameters" in name for name in statement.called_names):
            return 1.0  # as many as there are weights, which an optimizer's step goes through as well
        match node.iter:
            case ast.Call(func=ast.Name(id="range"), args=[stop]) if number := profile.number(statement, stop):
                return number
        counts = [profile.runs(inner) for inner in statement.body if inner.parent is statement]
        passes = min(filter(None, counts), default=0.0)
        return passes / max(profile.runs(statement) - passes, 1.0)

    def _target(self, statement: Statement, target: ast.expr) -> None:
        if isinstance(target, ast.Tuple | ast.List):
            for item in target.elts:
                self._target(statement, item)
        elif isinstance(target, ast.Name):
            if self.is_callee and target.id not in statement.scope.locals:
                raise obstacle(statement, f"this changes the global `{target.id}`")
        elif isinstance(target, ast.Subscript):
            self._require_own_or_lasting(statement, target.value)
            if reason := self._index(statement, target) or self._reason_to_stay_outside(statement, target.slice):
                raise obstacle(statement, reason)
        elif isinstance(target, ast.Attribute) and target.attr != "requires_grad":
            if syntax.path_of(target) not in self.own:
                raise obstacle(statement, f"this changes `{ast.unparse(target)}`")
        elif not isinstance(target, ast.Attribute):
            raise obstacle(statement, "this is not tensor work")

    def _require_own_or_lasting(self, statement: Statement, changed: ast.expr) -> None:
        """Captured code may change in place what it has made, and tensors that last, but not what it is passed."""
        path = syntax.base_path(changed) or ""
        if path.partition(".")[0] in self.own or not path:
            return
        while not is_reference(changed):
            changed = operands_of(changed)[0]
        is_tensor = self.kinds.of(statement, changed) is ValueKind.TENSOR
        if not is_tensor or self.kinds.moves(statement, changed):
            raise obstacle(statement, f"this changes `{path}` in place")

    # Expressions. Each method returns the reason why a node cannot be inside, or an empty string.

    def _reason_to_stay_outside(self, statement: Statement, node: ast.expr) -> str:
        """Hoist the smallest parts that must be worked out outside and whose values can be passed in."""
        count = len(self.hoisted)
        reason = self._own_reason(statement, node)
        if not reason and not is_reference(node):
            reasons = [self._reason_to_stay_outside(statement, operand) for operand in self._operands(statement, node)]
            reason = next(filter(None, reasons), "")
        is_passable = self.kinds.of(statement, node) in _PASSABLE
        if (
            reason
            and is_passable
            and self.kinds.size(statement, node) <= _LARGE_ARGUMENT
            and self.can_hoist(statement, node)
        ):
            self.hoisted[count:] = [Place(statement, node)]
            return ""
        return reason

    def _operands(self, statement: Statement, node: ast.expr) -> list[ast.expr]:
        is_library_call = isinstance(node, ast.Call) and statement.imported_name(node.func)
        return operands_of(node)[1:] if is_library_call else operands_of(node)

    def _own_reason(self, statement: Statement, node: ast.expr) -> str:
        kinds = self.kinds
        if is_reference(node):
            return self._variable(statement, node)
        match node:
            case ast.Call():
                return self._call(statement, node)
            case ast.Subscript():
                return self._index(statement, node)
            case ast.IfExp() | ast.BoolOp() | ast.UnaryOp(op=ast.Not()):
                tests = [node.test] if isinstance(node, ast.IfExp) else operands_of(node)
                if any(self._tests_a_tensor(statement, test) for test in tests):
                    return "this branches on a tensor's value"
            case ast.BinOp() | ast.UnaryOp() | ast.Compare():
                if any(kinds.of(statement, operand) is ValueKind.ARRAY for operand in operands_of(node)):
                    return "this computes with NumPy"  # which it does even if the other side is a tensor
            case ast.JoinedStr() | ast.NamedExpr() | ast.Yield() | ast.YieldFrom() | ast.Await():
                return "this is not tensor work"
        return ""

    def _variable(self, statement: Statement, node: ast.expr) -> str:
        kinds, path = self.kinds, syntax.path_of(node) or ""
        root: ast.expr = node
        while not isinstance(root, ast.Name):
            root = operands_of(root)[0]
        is_own = any(f"{path}.".startswith(f"{own}.") for own in self.own)
        if is_own or statement.binder_of(root) or statement.imported_name(node).partition(".")[0] in ("torch", "numpy"):
            return ""
        kind = kinds.of(statement, node)
        if kind is ValueKind.COLLECTION or (kind is ValueKind.TENSOR and is_ragged(kinds, statement, node)):
            return f"`{path}` is a batch of Python objects, or changes its length"
        if (
            self.is_callee
            and root.id in statement.scope.parameters
            and (root is node or not kinds.moves(statement, node))
        ):
            return ""
        if kind is ValueKind.ARRAY and (root is not node or self.is_callee):
            is_field = kinds.of(statement, root) is ValueKind.RECORD
            return "" if is_field else f"`{path}` is a NumPy array that may change"
        if kind is ValueKind.NETWORK or path == "self" or not kinds.moves(statement, node):
            return ""
        if root is not node and kinds.of(statement, root) in (ValueKind.RECORD, ValueKind.TENSOR, ValueKind.ARRAY):
            return self._variable(statement, root)
        if (
            root is node
            and not self.is_callee
            and (kind in (*_PASSABLE, ValueKind.RECORD) or self._is_setup(statement, node))
        ):
            is_large = kinds.size(statement, node) > _LARGE_ARGUMENT
            is_indexed = isinstance(statement.parent_of(node), ast.Subscript)
            return f"`{path}` is too large to pass in" if is_large and is_indexed else ""
        return f"`{path}` changes from one call to the next"

    def _is_setup(self, statement: Statement, node: ast.expr) -> bool:
        """Tell whether this is an optimizer, a device, or an object of the user's such as one of several agents."""
        seen = self.kinds.seen(statement, node)
        is_users = seen is not None and syntax.last_name(seen.name) in self.kinds.program.classes
        return is_users or (seen is not None and seen.name.startswith(("torch.optim.", "torch.device")))

    def _index(self, statement: Statement, node: ast.Subscript) -> str:
        indices = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        if any(is_mask(self.kinds, statement, index) for index in indices):
            return "this picks rows by a mask, so its shape changes"
        picks_values = any(self.kinds.of(statement, index) is not ValueKind.OBJECT for index in indices)
        is_array = self.kinds.of(statement, node.value) is ValueKind.ARRAY
        return "this computes with NumPy" if is_array and picks_values else ""

    def _call(self, statement: Statement, call: ast.Call) -> str:
        kinds, name, receiver = self.kinds, syntax.called_name(call), syntax.receiver(call)
        full_name, refusal = statement.imported_name(call.func), f"`{ast.unparse(call.func)[-40:]}` is not tensor work"
        given = {kinds.of(statement, argument) for argument in call.args}
        if name in _SHAPED_BY_VALUES or (name == "where" and len(call.args) == 1):
            return "the shape of this result depends on a tensor's values"
        if full_name.startswith("torch."):
            return refusal if full_name.startswith(_NOT_TENSOR_WORK) else ""
        if full_name.startswith(("math.", "numpy.")) and "random" not in full_name:
            return "" if ValueKind.TENSOR not in given and kinds.of(statement, call) is ValueKind.FLOAT else refusal
        owner = kinds.of(statement, receiver) if receiver and not full_name else None
        if receiver and owner is ValueKind.TENSOR:
            is_from_outside = is_reference(receiver) and not self.is_callee and syntax.path_of(receiver) not in self.own
            if (
                name == "detach"
                and is_from_outside
                and kinds.moves(statement, receiver)
                and kinds.has_graph(statement, receiver)
            ):
                return "this tensor has a graph from outside the function"
            if name.endswith("_"):
                self._require_own_or_lasting(statement, receiver)
            return "this reads a tensor's value" if name in TENSOR_READS else ""
        if owner is ValueKind.ARRAY:
            return "" if name in _ARRAY_VIEWS else "this computes with NumPy"
        seen = kinds.seen(statement, receiver) if receiver and is_reference(receiver) else None
        if seen and seen.name.startswith("torch.optim."):
            is_known = (
                syntax.last_name(seen.name) in CAPTURED_OPTIMIZERS and name in ("step", "zero_grad") and not call.args
            )
            return "" if is_known else refusal
        scopes = origins.callees(kinds.program, statement, call)
        if seen:  # a policy and a replay may both have a `sample`
            classes = names.lineage(kinds.program, syntax.last_name(seen.name))
            scopes = [scope for scope in scopes if scope.owner in classes] or scopes
        for scope in scopes:
            self.function(scope)
        if scopes or kinds.runs_network(statement, call):
            return ""
        if receiver is None:
            reads_tensor = name in ("float", "int", "max", "min") and ValueKind.TENSOR in given
            is_made_inside = name in self.own  # as `criterion = nn.SmoothL1Loss()` is
            return "" if (name in _BUILTINS and not reads_tensor) or is_made_inside else refusal
        if owner is ValueKind.NETWORK:
            return "" if name in _NETWORK_METHODS else refusal
        is_own = (syntax.base_path(receiver) or "").partition(".")[0] in self.own or isinstance(receiver, ast.Call)
        is_unseen_step = seen is None and name in ("step", "zero_grad", "parameters") and not call.args
        is_lookup = owner is ValueKind.RECORD and name in ("get", "values", "items", "keys")
        is_tensor_work = (is_own and name not in TENSOR_READS) or is_unseen_step or is_lookup or name in TENSOR_SIZES
        return "" if is_tensor_work else refusal

    def function(self, scope: Scope) -> None:
        """Check the statements that ran in one of the user's functions. `capture` itself watches over the rest."""
        if scope not in self.checked:
            self.checked[scope] = None
            assigned = {path for statement in scope.statements for path in statement.assigns} & scope.locals
            inner = CaptureCheck(self.kinds, assigned, checked=self.checked, is_callee=True)
            try:
                for statement in filter(self.kinds.profile.runs, scope.statements):
                    inner.statement(statement)
            except Obstacle as found:
                self.checked[scope] = found
        if found_before := self.checked[scope]:
            raise found_before


def is_mask(kinds: Kinds, statement: Statement, node: ast.expr) -> bool:
    """Tell whether an index is an array of booleans."""
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Invert):
        return is_mask(kinds, statement, node.operand)
    if kinds.of(statement, node) not in (ValueKind.TENSOR, ValueKind.ARRAY):
        return False
    seen = kinds.seen(statement, node)
    return isinstance(node, ast.Compare) or syntax.is_call(node, "bool") or (seen is not None and seen.dtype == "bool")


def is_ragged(kinds: Kinds, statement: Statement, node: ast.expr) -> bool:
    """Tell whether a tensor holds only the rows that passed a filter, so that its length changes."""
    path = syntax.path_of(node) or ""
    for source in flow.definitions(statement, path):
        for part in ast.walk(lookup.assigned_value(source, path) or ast.Pass()):
            if isinstance(part, ast.comprehension) and part.ifs:
                return True
            if isinstance(part, ast.Subscript) and is_mask(kinds, source, part.slice):
                return True
    return False


def sets_gradient_mode(statement: Statement) -> bool:
    """Tell whether a statement is `with torch.no_grad():` or the like."""
    items = statement.node.items if isinstance(statement.node, ast.With) else []
    return (
        len(items) == 1 and not items[0].optional_vars and statement.full_names in [{mode} for mode in _GRADIENT_MODES]
    )
