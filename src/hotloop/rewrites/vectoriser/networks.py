"""Call a network once on all the rows, unless that would let the rows affect each other."""

import ast
from collections.abc import Iterator
from dataclasses import replace

from hotloop.recording.events import Shape, Value
from hotloop.rewrites.rewrite import Declined
from hotloop.rewrites.vectoriser import text
from hotloop.rewrites.vectoriser.builder import Builder
from hotloop.rewrites.vectoriser.operations import Call, constant
from hotloop.rewrites.vectoriser.values import Batch, Each, Form, Group, Item, Same, form_of, varies
from hotloop.source import flow, syntax
from hotloop.source.program import Program, Scope, Statement

_ALONG_AN_AXIS = {
    "softmax", "log_softmax", "mean", "sum", "max", "min", "amax", "amin", "std", "var", "norm", "normalize", "argmax",
    "cat", "concat", "concatenate", "stack", "chunk", "split", "squeeze", "unsqueeze", "expand_dims", "flatten",
    "cumsum", "logsumexp", "gather", "median", "prod", "unbind", "reduce_mean", "reduce_sum",
    "reduce_max", "reduce_min",
}  # fmt: skip
_JOINING = {"concatenate", "flatten"}  # in Keras these work on the last axis unless told otherwise
_REARRANGING = {"view", "reshape", "permute", "transpose", "t", "repeat", "expand", "dot", "outer", "hstack", "vstack"}
_RANDOM = ("dropout", "rand", "sample", "normal_", "multinomial", "bernoulli", "gumbel")
_RECURRENT = ("LSTM", "GRU", "RNN", "MultiheadAttention", "TransformerEncoderLayer")
_FLAT_ROWS_ONLY = ("Flatten", "Unflatten", "Conv1d", "GroupNorm")  # they read an input's axes by their number
_PREDICT_OPTIONS = {"verbose", "batch_size"}


def is_keras(network: Value) -> bool:
    return "training" not in network.settings or any("keras" in layer.name for layer in network.layers)


def depends_on_mode(network: Value) -> bool:
    """Whether `train()` and `eval()` make a difference to it."""
    return any(word in layer.name for layer in network.layers for word in ("Dropout", "BatchNorm", "RReLU"))


def call(b: Builder, network: Value, owner: str, given: Call, recorded: Value | None) -> Item:
    """`recorded` is one such call from the run: its result, then its arguments."""
    b.may_fail()
    if recorded is None:
        raise b.decline("the run never showed what this network returns")
    _check_layers(b, network, given)
    arguments = [
        replace(item, form=form_of(seen)) if isinstance(item, Each) and item.form is None else item
        for item, seen in zip(given.arguments, [*recorded.items[1:], *[None] * len(given.arguments)], strict=False)
    ]
    first = (
        arguments[0].items[0]
        if arguments and isinstance(arguments[0], Group) and arguments[0].items
        else next(iter(arguments), None)
    )
    if first is None or not varies(first) or any(map(varies, given.keywords.values())):
        raise b.decline("this network's first argument is not the row")
    shape = b.form(first).shape
    has_axis = len(shape) > 1 and shape[0] == 1
    outputs = _row_outputs(b, recorded, shape)
    if is_keras(network) and not (has_axis or shape == (1,)):
        raise b.decline("this model is not given exactly one row")
    has_axis |= is_keras(network)
    mixing = next(_mixing(b, network, has_axis, outputs), None)
    if mixing and (is_keras(network) or b.form(first).library != "torch" or given.keywords):
        raise mixing
    folds = has_axis and not mixing
    b.differentiable.add(owner)
    codes = [_argument(b, item, folds) for item in arguments]
    if mixing:
        if not all(map(varies, arguments)):
            raise mixing
        code = text.call(text.call(f"{b.module('torch')}.vmap", given.callee), *codes)
    elif given.name == "predict" and set(given.keywords) <= _PREDICT_OPTIONS:
        code = text.call(f"{owner}.predict_on_batch", codes[0])
    else:
        code = given.written(b, *codes)
    return _results(b, code, _device(b, network, owner, first), outputs, recorded.items[0].type == "tuple", folds)


def _argument(b: Builder, item: Item, folds: bool) -> str:
    if isinstance(item, Same):
        if item.form and item.form.shape:
            raise b.decline("one of this network's inputs is the same for every row")
        return item.code
    if isinstance(item, Group):
        return f"[{', '.join(_argument(b, member, folds) for member in item.items)}]"
    batch = b.batch(item)
    if folds and batch.form.shape[:1] != (1,):
        raise b.decline("this network's inputs do not all hold one row")
    code = b.arranged(batch, batch.form.shape[folds:])
    subject = b.subject(code)
    return b.temporary(code, f"{subject}_batch", f"{subject}_input")


def _row_outputs(b: Builder, recorded: Value, shape: Shape) -> list[Form]:
    """The recorded call may be from another line, with a batch axis more or less than this one."""
    result = recorded.items[0]
    forms = [form_of(seen) for seen in (result.items if result.type == "tuple" else [result])]
    seen_input = recorded.items[1] if len(recorded.items) > 1 else None
    while seen_input and seen_input.shape is None and seen_input.items and seen_input.items[0].shape:
        seen_input = seen_input.items[0]
    before = form_of(seen_input)
    outputs = [form for form in forms if form and form.library != "python"]
    if not outputs or len(outputs) < len(forms) or before is None:
        raise b.decline("this network takes or returns something other than arrays")
    if before.shape == shape:
        return outputs
    lead = shape[:1] if shape[:1] == (1,) and len(shape) > 1 else ()
    for batched in (0, 1):
        if before.shape[batched:] == shape[len(lead) :]:
            return [replace(form, shape=lead + form.shape[batched:]) for form in outputs]
    raise b.decline(f"this network was seen to take {list(before.shape)}, where {list(shape)} was expected")


def _device(b: Builder, network: Value, owner: str, given: Item) -> str:
    """Where the output is: with the input, unless the network moves that itself."""
    if is_keras(network) or not b.script.chooses_devices:
        return ""
    moves = any(s.called_names & {"to", "cuda"} for s in _forward_statements(b.script.profile.program, network))
    if b.form(given).library == "torch" and not moves:
        return b.batch(given).form.device
    return f"next({owner}.parameters()).device"


def _results(b: Builder, code: str, device: str, outputs: list[Form], several: bool, folds: bool) -> Item:
    name = b.temporary(code, "outputs", reuse=False) if several else code
    batches = tuple(
        Batch(
            f"{name}[{index}]" if several else name,
            replace(form, graph=form.library == "torch" and not b.no_grad, device=device),
            form.shape[folds:],
            form.library,
            b.rows,
        )
        for index, form in enumerate(outputs)
    )
    return Group(batches) if several else batches[0]


def _check_layers(b: Builder, network: Value, given: Call) -> None:
    asked = given.keywords.get("training")
    keras_trains = asked is not None and constant(asked) != 0
    for layer in network.layers:
        kind = layer.name.rpartition(".")[2]
        if keras_trains if is_keras(network) else layer.settings.get("training"):
            if "BatchNorm" in kind:
                raise b.decline("this network has batch norm in training mode, which would mix the rows")
            if (
                any(word in kind for word in ("Dropout", "Noise", "RReLU"))
                and layer.settings.get("p", layer.settings.get("rate")) != 0
            ):
                raise b.decline("this network has dropout in training mode, so a batch would draw other masks")
    for statement in _forward_statements(b.script.profile.program, network):
        ran = b.script.profile.runs(statement) or not statement.ancestors
        if ran and any(
            word in name.lower()
            for name in statement.called_names
            if not _is_layer(b, statement, name)
            for word in _RANDOM
        ):
            raise Declined(statement.file, statement.line, "the network draws random numbers here, row by row")
        if ran and any(path.startswith("self.") for path in statement.assigns | statement.mutates):
            raise Declined(statement.file, statement.line, "the network keeps state here from one call to the next")


def _is_layer(b: Builder, statement: Statement, name: str) -> bool:
    seen = b.script.profile.values(statement).get(f"self.{name}")
    return bool(seen and seen.layers)


def _mixing(b: Builder, network: Value, has_axis: bool, outputs: list[Form]) -> Iterator[Declined]:
    """Reasons to doubt that the network treats a leading axis as separate rows."""
    for statement in _forward_statements(b.script.profile.program, network):
        if why := _why_mixed(statement, has_axis):
            yield Declined(statement.file, statement.line, f"{why}, which would mix the rows of a batch")
    for layer in network.layers:
        kind = layer.name.rpartition(".")[2]
        axis = layer.settings.get("dim", layer.settings.get("start_dim", layer.settings.get("axis", -1)))
        is_torch = layer.name.startswith("torch.")
        if ("Softmax" in kind or "Flatten" in kind) and (axis == 0 or (not has_axis and axis != -1)):
            yield b.decline(f"this network's {kind} layer works across the first axis, which would mix the rows")
        if is_torch and (kind in _RECURRENT or (not has_axis and kind in _FLAT_ROWS_ONLY)):
            yield b.decline(f"this network's {kind} layer would read the rows of a batch as one input")
    if has_axis and any(form.shape[:1] != (1,) for form in outputs):
        yield b.decline("this network's output has no axis for the rows")
    for statement in _keras_graph_statements(b.script.profile.program) if is_keras(network) else ():
        for call in statement.calls:
            is_symbolic = (
                statement.full_name(call).startswith(("keras", "tensorflow")) or "Lambda" in statement.called_names
            )
            if is_symbolic and syntax.called_name(call) in _ALONG_AN_AXIS - _JOINING and _mixes(call, has_axis=True):
                why = f"the network uses `{ast.unparse(call)}`, which would mix the rows of a batch"
                yield Declined(statement.file, statement.line, why)


def _keras_graph_statements(program: Program) -> Iterator[Statement]:
    """The statements that may shape a model which is put together from layers and not written as a class."""
    for statement in program.statements:
        if "Lambda" in statement.called_names:
            yield statement
        elif "Model" in statement.called_names:
            yield from flow.upstream([statement])


def _why_mixed(statement: Statement, has_axis: bool) -> str:
    for part in statement.parts:
        if _mixes(part, has_axis):
            return f"the network uses `{ast.unparse(part)}`"
    return ""


def _mixes(node: ast.AST, has_axis: bool) -> bool:
    if isinstance(node, ast.Subscript):
        first = node.slice.elts[0] if isinstance(node.slice, ast.Tuple) else node.slice
        looks_up = (syntax.path_of(node.value) or "").startswith("self.") or ast.unparse(node.value).endswith(
            (".shape", ".size()")
        )
        return not looks_up and ast.unparse(first) not in (("...", ":") if has_axis else ("...",))
    if isinstance(node, ast.Attribute):
        return node.attr == "T" or (not has_axis and node.attr in ("shape", "ndim", "dim", "size"))
    if not isinstance(node, ast.Call):
        return False
    name = syntax.called_name(node)
    if (syntax.path_of(node.func) or "") == f"self.{name}":
        return False  # a layer, which is judged by its own settings
    if name in _REARRANGING:
        sizes = [ast.unparse(size) for size in node.args]
        keeps_rows = len(sizes) > 1 and (sizes[0] in ("-1", "0") or sizes[0].endswith((".size(0)", ".shape[0]")))
        return not (has_axis and keeps_rows and name != "transpose" and (sizes[0] != "0" or name == "permute"))
    if name not in _ALONG_AN_AXIS:
        return False
    given = [keyword.value for keyword in node.keywords if keyword.arg in ("dim", "axis", "start_dim")]
    axes = [ast.unparse(axis) for axis in given or node.args[-1:]]
    return (
        not axes
        or axes[0] not in (("-1", "1", "2", "3") if has_axis else ("-1",))
        or (name == "squeeze" and not has_axis)
    )


def _forward_statements(program: Program, network: Value) -> list[Statement]:
    """The user's own code that a call of the network runs."""
    classes = {layer.name.rpartition(".")[2] for layer in network.layers}
    for statement in reversed(list(program.statements)):
        if isinstance(statement.node, ast.ClassDef) and statement.node.name in classes:
            classes |= {ast.unparse(base).rpartition(".")[2] for base in statement.node.bases}
    scopes: list[Scope] = [
        scope for scope in program.scopes if scope.owner in classes and scope.name in ("forward", "call")
    ]
    for scope in scopes:
        for call in (call for statement in scope.statements for call in statement.calls):
            scopes += [s for s in program.callees(call) if s not in scopes and (s.owner is None or s.owner in classes)]
    return [statement for scope in scopes for statement in scope.statements]
