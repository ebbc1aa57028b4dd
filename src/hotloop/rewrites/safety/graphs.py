"""Follow a tensor's autograd graph forward, to the backward passes that it can reach."""

import ast
import builtins
import functools
from collections.abc import Iterable, Mapping

from hotloop.rewrites.safety import escapes
from hotloop.source import calls, effects, names, origins, syntax, uses
from hotloop.source.program import Place, Program, Scope, Statement
from hotloop.source.uses import Trail, Use

CALLED_METHODS = frozenset({"forward", "__call__"})
# The results of these methods, attributes and functions have no graph.
ENDS_GRAPH = frozenset({
    "detach", "detach_", "data", "item", "numpy", "tolist", "shape", "size", "dim", "ndim", "numel", "dtype", "device",
    "argmax", "argmin", "argsort", "indices", "long", "int", "bool", "any", "all", "isnan", "isfinite", "eq", "sample",
    "multinomial", "bernoulli", "one_hot", "zeros_like", "ones_like", "rand_like", "randn_like", "empty_like",
    "tensor", "Tensor", "FloatTensor", "LongTensor", "from_numpy",
})  # fmt: skip
_GRAPH_OFF = {"no_grad", "inference_mode"}
_ASKS_FOR_GRAPH = {"grad", "grad_fn", "requires_grad", "retain_grad", "register_hook", "is_leaf"}
_TAKES_TENSORS = {"log_prob", "gather", "mul", "add", "sub", "div", "matmul", "where", "expand_as", "view_as"}
_GIVES_VALUES_AND_INDICES = {"max", "min", "topk", "sort", "median"}
# These take a tensor's numbers alone: a logger, a plot, or an environment's step.
_READS_NUMBERS = {"add_scalar", "add_scalars", "add_histogram", "log", "info", "debug", "format", "step", "set_postfix"}
_NUMBER_PACKAGES = {"numpy", "math", "random", "statistics", "matplotlib"}
_NUMBER_BUILTINS = {"float", "int", "bool", "len", "round", "range", "isinstance", "type"}


def follow_graph(program: Program, starts: Iterable[Use], callers: Mapping[Scope, Place] | None = None) -> Trail:
    """Find the backward passes, and the uses that cannot be judged, that these values' graphs can reach.

    A helper may serve both acting and training. `callers` names the one call of each such function that is meant, so
    that its result is followed to that call alone.
    """

    def first(use: Use) -> Iterable[Use] | None:
        call, scope = use.passed_to, use.statement.scope
        if is_graph_off(use.statement) and isinstance(use.parent, ast.BinOp | ast.UnaryOp | ast.AugAssign):
            return []
        if _is_formatted_as_number(use):
            return []
        if call and not use.is_in_object and runs_network(program, use.statement, call):
            return [] if is_graph_off(use.statement) else [use.at(call)]
        if isinstance(use.parent, ast.Return) and callers and scope in callers:
            return [Use(*callers[scope], use.nesting)]
        return None

    return uses.follow(program, starts, first=first, then=functools.partial(_through_library, program), numeric=True)


def starts_backward(use: Use) -> bool:
    """Return whether a backward pass starts from this value."""
    return not use.is_in_object and syntax.is_call(use.call, "backward", "grad")


def is_graph_off(statement: Statement) -> bool:
    """Return whether the statement stands under `no_grad` or `inference_mode`, with no `enable_grad` further in."""
    managers = [outer.called_names for outer in statement.ancestors if isinstance(outer.node, ast.With)]
    for called in (*managers, statement.scope.decorators):
        if "enable_grad" in called:
            return False
        if called & _GRAPH_OFF:
            return True
    return False


def runs_network(program: Program, statement: Statement, call: ast.Call) -> bool:
    """Return whether a call may be that of a network: what it calls is an object, and not a function or a method."""
    callee = call.func
    if isinstance(callee, ast.Attribute):
        is_assigned = any(map(names.is_written, names.same_variable(program, Place(statement, callee))))
        return callee.attr in CALLED_METHODS or (is_assigned and _calls_object(program, statement, call))
    is_builtin = isinstance(callee, ast.Name) and hasattr(builtins, callee.id)
    return not is_builtin and _calls_object(program, statement, call)


def network_of(statement: Statement, call: ast.Call) -> Place:
    """Return the network in `net(x)` or `net.forward(x)`."""
    receiver = syntax.receiver(call) if syntax.called_name(call) in CALLED_METHODS else None
    return Place(statement, receiver or call.func)


def _is_formatted_as_number(use: Use) -> bool:
    """Recognise `"loss %.2f" % loss`."""
    parent = use.parent
    template = parent.left.value if isinstance(parent, ast.BinOp) and isinstance(parent.left, ast.Constant) else None
    return isinstance(template, str) and "%s" not in template and "%r" not in template


def _calls_object(program: Program, statement: Statement, call: ast.Call) -> bool:
    imported = statement.imported_name(call.func)
    if (imported and not program.file_of(imported.rpartition(".")[0])) or calls.class_called(program, statement, call):
        return False
    if calls.callees(program, statement, call) or syntax.called_name(call) in uses.record_fields(program):
        return False
    return not all(map(_is_not_network, origins.origins_of(program, Place(statement, call.func))))


def _is_not_network(origin: Place) -> bool:
    """Recognise a loss such as `nn.MSELoss()`, a lambda, and a library's function under another name."""
    statement, node = origin
    if isinstance(node, ast.Call):
        return syntax.called_name(node).endswith("Loss")
    return isinstance(node, ast.Lambda) or bool(statement.imported_name(node))


def _through_library(program: Program, use: Use) -> Iterable[Use] | None:
    parent, call = use.parent, use.call
    if use.is_in_object or starts_backward(use) or use.attribute in _ASKS_FOR_GRAPH or escapes.is_printed_whole(use):
        return None
    if use.is_tested or isinstance(parent, ast.Compare | ast.Subscript | ast.FormattedValue | ast.Slice):
        return []
    name = use.operation
    if name in ENDS_GRAPH or (call and is_graph_off(use.statement)):
        return []
    if call is None:
        return [use.at(parent)] if isinstance(parent, ast.Attribute) else None
    package = use.statement.imported_name(call.func).partition(".")[0]
    is_tensor_method = not package and (use.attribute or name in _TAKES_TENSORS)
    if is_tensor_method or package == "torch":
        return None if syntax.is_call(call, "save") else _through_torch(use, call)
    if package in _NUMBER_PACKAGES or name in _READS_NUMBERS | _NUMBER_BUILTINS:
        return []
    return [use.at(call)] if not package and _only_computes(program, use.statement, call) else None


def _only_computes(program: Program, statement: Statement, call: ast.Call) -> bool:
    """Recognise a builtin such as `sum`, and a loss that the script keeps in a variable."""
    made = origins.origins_of(program, Place(statement, call.func))
    return effects.is_pure_call(statement, call) or all(map(_is_not_network, made))


def _through_torch(use: Use, call: ast.Call) -> list[Use]:
    """The result of a tensor operation has the graph. In `q.max(1)`, only the first of the two results does."""
    options = call.args if use.attribute else call.args[1:]
    has_axis = syntax.keyword(call, "dim") or any(isinstance(node, ast.Constant | ast.UnaryOp) for node in options)
    if syntax.called_name(call) in _GIVES_VALUES_AND_INDICES and has_axis:
        return [use.at(call, (0,))]
    return [use.at(call)]
