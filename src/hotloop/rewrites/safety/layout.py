"""Does anything depend on how a convolution's weights and outputs lie in memory?

In the channels-last layout a tensor has the same values at the same indexes. But `view` may fail on it, `flatten` and
`reshape` give a copy where they gave a view, and random numbers that fill it land on other entries.
"""

import ast
from collections.abc import Iterable, Iterator

from hotloop.rewrites.rewrite import Doubt
from hotloop.rewrites.safety import escapes, graphs
from hotloop.source import calls, effects, origins, syntax, uses
from hotloop.source.program import Place, Program, Statement
from hotloop.source.uses import ITEM, Trail, Use

PORTABLE_CHECKPOINTS = "with_portable_checkpoints"  # a helper that the fix for `unfused-optimizer` adds

_FEWEST_SOUND_CHANNELS = 8  # see `crashing_convolution`
_WEIGHT_LISTS = {"parameters": (ITEM,), "named_parameters": (ITEM, 1), "state_dict": (ITEM,)}
_COPIES_NOW = {"flatten", "reshape", "ravel", "contiguous", "reshape_as"}
_SEES_LAYOUT = {
    "view", "view_as", "stride", "as_strided", "data_ptr", "storage", "untyped_storage", "resize_", "is_contiguous",
    "parameters_to_vector", "vector_to_parameters",
}  # fmt: skip
_NOT_A_WEIGHT = {"shape", "size", "numel", "dim", "ndim", "dtype", "device", "requires_grad", "item", "tolist"}
_TAKES_ANY_LAYOUT = {"load_state_dict", "add_histogram", "add_param_group", "chain", "filter", "print", "OrderedDict"}


def crashing_convolution(program: Program) -> Statement | None:
    """Find a 1×1 convolution that may have a stride and few input channels, as a residual block's shortcut has.

    In the channels-last layout, the backward pass of such a layer corrupts the heap (seen in torch 2.13 on a CPU, with
    1 to 7 channels). A size that is not a literal may be anything.
    """
    for statement, call in program.calls_named("Conv2d", "LazyConv2d"):
        first = 0 if syntax.is_call(call, "Conv2d") else -1
        channels = _sizes(program, statement, syntax.argument(call, 0, "in_channels")) if first == 0 else None
        kernels = _sizes(program, statement, syntax.argument(call, first + 2, "kernel_size"))
        stride = syntax.argument(call, first + 3, "stride")
        has_stride = _sizes(program, statement, stride) != {1} if stride else bool(syntax.keyword(call, None))
        may_be_narrow = not channels or min(channels) < _FEWEST_SOUND_CHANNELS
        if has_stride and may_be_narrow and (not kernels or 1 in kernels):
            return statement
    return None


def _sizes(program: Program, statement: Statement, node: ast.expr | None) -> set[int] | None:
    values = origins.constants_of(program, Place(statement, node)) if node else None
    sizes = [size for value in values or () for size in (value if isinstance(value, tuple) else (value,))]
    return {size for size in sizes if isinstance(size, int)} or None


def doubts_about_weights(program: Program) -> Iterator[Doubt]:
    """Find the uses of weights, or of their gradients, that the layout would change."""
    building = _building(program)
    starts = [Use(*place) for place in program.mentions("weight") if isinstance(place.node, ast.Attribute)]
    starts += [Use(*call, nesting) for name, nesting in _WEIGHT_LISTS.items() for call in program.calls_named(name)]
    starts = [use for use in starts if use.statement not in building and not _is_assigned(use)]
    for use in uses.follow(program, starts, then=_keeps_layout, numeric=True).uses:
        call = use.call
        if call and syntax.called_name(call) in _COPIES_NOW:
            if escapes.is_changed_in_place(program, use.at(call)):
                yield Doubt(use.statement, "would make a copy of the weights, so writing to it would change nothing")
        elif call and _is_random(use.statement, call):
            yield Doubt(use.statement, "would put its random numbers on other weights")
        else:
            yield from escapes.doubts_about([use], "may depend on how the weights lie in memory")
    for statement, _ in program.calls_named("reset_parameters"):
        if statement not in building:
            yield Doubt(statement, "would put its random numbers on other weights")


def doubts_about_checkpoints(program: Program) -> Iterator[Doubt]:
    """Find the fused optimizers that load state. They ignore strides, so the old layout would mislead them."""
    for statement in program.statements:
        for call in statement.calls:
            fused = syntax.keyword(call, "fused")
            if fused and ast.unparse(fused.value) not in ("False", "None"):
                if syntax.is_call(statement.parent_of(call), PORTABLE_CHECKPOINTS):
                    continue
                found = uses.follow(program, [Use(statement, call)]).uses
                loads = [use for use in found if use.attribute == "load_state_dict"]
                yield from escapes.doubts_about(loads, "may load state that a fused optimizer saved in the old layout")


def _building(program: Program) -> set[Statement]:
    """Return the constructors and what only they call. If the layout mattered there, the check would see it."""
    building = {statement for statement in program.statements if statement.scope.name == "__init__"}
    building |= {statement for statement, _ in program.calls_named("Conv2d")}
    for scope in program.scopes:
        sites = [site[0] for site in (*calls.callers(program, scope), *calls.references(program, scope))]
        if sites and scope.name != "__init__" and building.issuperset(sites):
            building.update(scope.statements)
    return building


def _is_assigned(use: Use) -> bool:
    return not isinstance(getattr(use.node, "ctx", ast.Load()), ast.Load)


def _is_random(statement: Statement, call: ast.Call) -> bool:
    fills_at_random = syntax.is_call(call, "randn_like", "rand_like", "dropout")
    is_fixed_start = syntax.is_call(call, "constant_", "zeros_", "ones_")
    return fills_at_random or (effects.kind_of_call(statement, call) == "random" and not is_fixed_start)


def _keeps_layout(use: Use) -> Iterable[Use] | None:
    """Follow a tensor through operations that give the same values in any layout."""
    parent, call = use.parent, use.call
    name = use.operation
    if use.is_in_object or name in _COPIES_NOW | _SEES_LAYOUT:
        return None
    if name in _NOT_A_WEIGHT or use.is_tested or isinstance(parent, ast.Compare | ast.FormattedValue | ast.Subscript):
        return []
    if call is None:
        return _through_attribute(use.at(parent)) if isinstance(parent, ast.Attribute) else None
    if _is_random(use.statement, call):
        return None
    full_name = use.statement.imported_name(call.func)
    if (
        name in _TAKES_ANY_LAYOUT
        or escapes.is_pickled(use)
        or full_name.startswith(("torch.optim.", "torch.nn.utils."))
    ):
        return [use.at(call, use.nesting)] if name in ("chain", "filter", "OrderedDict") else []
    is_tensor_operation = use.attribute or name.endswith("_") or full_name.startswith("torch.")
    return [use.at(call)] if is_tensor_operation or effects.is_pure_call(use.statement, call) else None


def _through_attribute(use: Use) -> list[Use] | None:
    """`weight.data` and `weight.grad` share the layout, unless the script makes a gradient of its own."""
    node = use.statement.node
    if not (_is_assigned(use) and isinstance(node, ast.Assign)):
        return [use]
    is_gradient = syntax.last_name(ast.unparse(use.node)) == "grad"
    return None if is_gradient and ast.unparse(node.value) != "None" else []


def outputs_of_convolutions(program: Program) -> Trail:
    """Follow what the convolutions give, for as long as it has the new layout.

    The uses that are left are the calls of `view`, which a rewrite can mend, and those in `doubts_about_outputs`.
    """

    def first(use: Use) -> Iterable[Use] | None:
        call = use.passed_to
        if call and not use.is_in_object and _runs_library_layer(program, use.statement, call):
            return [] if _flattens(program, use.statement, call) else [use.at(call)]
        return None

    owners = {statement.scope.owner for statement, _ in program.calls_named("Conv2d")} - {None}
    starts = [
        Use(statement, call)
        for statement in program.statements
        for call in statement.calls
        if _runs_library_layer(program, statement, call) and not _flattens(program, statement, call)
        if statement.scope.owner in owners or "Conv2d" in _layers_of(program, statement, call)
    ]
    return uses.follow(program, starts, first=first, then=_keeps_layout, numeric=True)


def doubts_about_outputs(program: Program, outputs: Trail) -> Iterator[Doubt]:
    """Find the uses of the convolutions' outputs that the layout would change."""
    for use in outputs.uses:
        call = use.call
        if call and _is_random(use.statement, call):
            yield Doubt(use.statement, "would put its random numbers on other units")
        elif use.attribute in _SEES_LAYOUT - {"view"}:
            yield Doubt(use.statement, "may depend on how the tensor lies in memory", is_checkable=True)


def _runs_library_layer(program: Program, statement: Statement, call: ast.Call) -> bool:
    return graphs.runs_network(program, statement, call) and not origins.callees(program, statement, call)


def _layers_of(program: Program, statement: Statement, call: ast.Call) -> set[str]:
    """Return the names of the layers from which a called network is built, as far as its own line shows."""
    made = origins.origins_of(program, graphs.network_of(statement, call))
    return {syntax.called_name(part) for _, node in made for part in ast.walk(node) if isinstance(part, ast.Call)}


def _flattens(program: Program, statement: Statement, call: ast.Call) -> bool:
    return not _layers_of(program, statement, call).isdisjoint({"Flatten", "Linear"})
