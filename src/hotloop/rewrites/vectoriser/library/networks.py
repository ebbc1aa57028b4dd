"""Call a network once on all the rows. `safety.axes` and `safety.modes` say whether that keeps the rows apart."""

from dataclasses import replace

from hotloop.recording.events import Shape, Value
from hotloop.rewrites.vectoriser.ir import trees, values
from hotloop.rewrites.vectoriser.ir.trees import Code
from hotloop.rewrites.vectoriser.ir.values import Batched, Composite, Operand, PerRow, RowSpec, Uniform, spec_of, varies
from hotloop.rewrites.vectoriser.library.table import RowCall
from hotloop.rewrites.vectoriser.operations import spelling
from hotloop.rewrites.vectoriser.operations.builder import BatchBuilder
from hotloop.rewrites.vectoriser.safety import axes
from hotloop.rewrites.vectoriser.safety.origins import TracedNetwork

_PREDICT_OPTIONS = {"verbose", "batch_size"}  # these make no difference to the result


def call_network(builder: BatchBuilder, network: TracedNetwork, owner: Code, call: RowCall, recorded: Value) -> Operand:
    """Batch a call of the network that `owner` names. `recorded` is one such call from the run."""
    result, *recorded_arguments = recorded.items
    arguments = list(call.arguments)
    for position, (argument, seen) in enumerate(zip(arguments, recorded_arguments, strict=False)):
        if isinstance(argument, PerRow) and argument.spec is None:
            arguments[position] = replace(argument, spec=spec_of(seen))
    first = _first_input(arguments)
    if first is None or not varies(first) or any(map(varies, call.keywords.values())):
        raise builder.decline("this network's first argument is not the row")
    given = builder.spec(first)
    outputs = _row_outputs(builder, recorded, given.shape)
    has_batch_axis = given.shape[:1] == (1,) and (len(given.shape) > 1 or network.is_keras)
    if network.is_keras and not has_batch_axis:
        raise builder.decline("this model is not given exactly one row")

    mixing = next(axes.reasons_to_mix_rows(network, has_batch_axis), None)
    if has_batch_axis and any(spec.shape[:1] != (1,) for spec in outputs):
        mixing = mixing or builder.decline("this network's output has no axis for the rows")
    can_map = not network.is_keras and given.library == "torch" and not call.keywords and all(map(varies, arguments))
    if mixing and not can_map:
        raise mixing
    uses_batch_axis = has_batch_axis and not mixing
    builder.differentiable.add(owner)
    codes = [_input(builder, argument, uses_batch_axis) for argument in arguments]
    if mixing and call.function:
        code = spelling.TORCH.method("vmap", call.function).call(*codes)
    elif call.name == "predict" and set(call.keywords) <= _PREDICT_OPTIONS:
        code = owner.method("predict_on_batch", codes[0])
    else:
        code = call.on_batch(builder, *codes)

    device = _output_device(builder, network, owner, first)

    def output(code: Code, spec: RowSpec) -> Batched:
        spec = replace(spec, has_graph=spec.library == "torch" and not builder.no_grad, device=device)
        return Batched(code, spec, spec.shape[1:] if uses_batch_axis else spec.shape, spec.library, builder.rows)

    if result.type != "tuple":
        return output(code, outputs[0])
    several = builder.computed(code, "outputs", reuse=False)
    return Composite(tuple(output(several.index(position), spec) for position, spec in enumerate(outputs)))


def _first_input(arguments: list[Operand]) -> Operand | None:
    first = next(iter(arguments), None)
    return next(iter(first.members), None) if isinstance(first, Composite) else first


def _input(builder: BatchBuilder, value: Operand, uses_batch_axis: bool) -> Code:
    if isinstance(value, Uniform):
        if value.spec and value.spec.shape:
            raise builder.decline("one of this network's inputs is the same for every row")
        return value.code
    if isinstance(value, Composite):
        return trees.list_of([_input(builder, member, uses_batch_axis) for member in value.members])
    batch = builder.batch(value)
    shape = batch.spec.shape
    if uses_batch_axis and shape[:1] != (1,):
        raise builder.decline("this network's inputs do not all hold one row")
    code = builder.arranged(batch, shape[1:] if uses_batch_axis else shape)
    subject = builder.subject(code)
    return builder.computed(code, f"{subject}_batch", f"{subject}_input")


def _row_outputs(builder: BatchBuilder, recorded: Value, shape: Shape) -> list[RowSpec]:
    """What the network gives for a row of this shape. The recorded call may have had a batch axis more or less."""
    result, seen_input = recorded.items[0], next(iter(recorded.items[1:]), None)
    while seen_input and seen_input.shape is None and seen_input.items and seen_input.items[0].shape:
        seen_input = seen_input.items[0]
    taken = spec_of(seen_input)
    specs = [spec_of(seen) for seen in (result.items if result.type == "tuple" else [result])]
    outputs = [spec for spec in specs if spec and spec.library != "python"]
    if not outputs or len(outputs) < len(specs) or taken is None:
        raise builder.decline("this network takes or returns something other than arrays")
    if taken.shape == shape:
        return outputs
    features = values.without_leading_one(shape) or shape
    batch_axis = shape[: len(shape) - len(features)]
    for skipped in (0, 1):
        if taken.shape[skipped:] == features:
            return [replace(spec, shape=batch_axis + spec.shape[skipped:]) for spec in outputs]
    raise builder.decline(f"this network was seen to take {list(taken.shape)}, where {list(shape)} was expected")


def _output_device(builder: BatchBuilder, network: TracedNetwork, owner: Code, given: Operand) -> Code | None:
    """The output is where the input is, unless the network moves that itself."""
    if network.is_keras or not builder.loop.file.chooses_devices:
        return None
    moves_its_input = any(statement.called_names & {"to", "cuda"} for statement in network.forward_code)
    if builder.spec(given).library == "torch" and not moves_its_input:
        return builder.batch(given).spec.device
    return trees.builtin("next", owner.method("parameters")).attribute("device")
