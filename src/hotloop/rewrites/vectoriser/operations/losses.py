"""A loss on one row becomes a loss for each row, on the same scale."""

from dataclasses import replace

from hotloop.recording.events import Value
from hotloop.rewrites.vectoriser import arithmetic, text
from hotloop.rewrites.vectoriser.builder import Builder
from hotloop.rewrites.vectoriser.operations.table import Call, constant, operation
from hotloop.rewrites.vectoriser.values import Batch, Item, Same

_TORCH_FUNCTIONS = {
    "MSELoss": "mse_loss", "L1Loss": "l1_loss", "SmoothL1Loss": "smooth_l1_loss", "HuberLoss": "huber_loss",
}  # fmt: skip
_KERAS_CLASSES = ("Huber", "MeanSquaredError", "MeanAbsoluteError", "LogCosh")


def is_loss(seen: Value) -> bool:
    return ".loss" in seen.name and seen.name.startswith(("torch.", "keras.", "tf_keras.", "tensorflow."))


def loss_named(full_name: str) -> Value | None:
    """What `nn.MSELoss()` makes."""
    name = full_name.rpartition(".")[2]
    if full_name.startswith("torch.") and name in _TORCH_FUNCTIONS:
        return Value("object", name=f"torch.nn.modules.loss.{name}", settings={"reduction": "mean"})
    return None


def call_object(b: Builder, loss: Value, call: Call) -> Item:
    name = loss.name.rpartition(".")[2]
    call.takes_only(b, 2)
    reduction = str(loss.settings.get("reduction"))
    if name in _TORCH_FUNCTIONS:
        options = [f"{key}={value}" for key in ("beta", "delta") if (value := loss.settings.get(key, 1.0)) != 1.0]
        function = f"{b.module('torch.nn.functional')}.{_TORCH_FUNCTIONS[name]}"
        return _torch_loss(b, call, function, options, reduction)
    if name in _KERAS_CLASSES and reduction in ("sum_over_batch_size", "auto", "mean"):
        return _keras_loss(b, call, f"{call.callee}.call", averages=True)
    raise b.decline(f"the loss `{name}` has no batched form here")


@operation("mse_loss l1_loss smooth_l1_loss huber_loss")
def _call_function(b: Builder, call: Call) -> Item:
    call.takes_only(b, 2, "reduction", "beta", "delta")
    given = call.keywords.get("reduction", Same("mean"))
    options = [f"{key}={b.each(item).code}" for key, item in call.keywords.items() if key != "reduction"]
    if any(text.ROW in option for option in options) or constant(given) is not None or len(call.arguments) != 2:
        raise b.decline(f"`{call.name}` has no batched form with these arguments")
    return _torch_loss(b, call, call.callee, options, b.each(given).code.strip("\"'"))


def _torch_loss(b: Builder, call: Call, function: str, options: list[str], reduction: str) -> Batch:
    if reduction not in ("mean", "sum", "none"):
        raise b.decline("this loss's reduction is not known")
    whole = []

    def write(codes: list[str], _library: str) -> str:
        whole.append(call.written(b, *codes))
        return text.call(function, *codes, *options, 'reduction="none"')

    errors = arithmetic.combine(b, call.arguments, write, "torch")
    if reduction == "none":
        return errors
    return replace(arithmetic.reduced(b, errors, reduction, None), mean=whole[0] * (reduction == "mean"), shadows=None)


@operation("mse MSE mean_squared_error mae MAE mean_absolute_error huber")
def _call_keras_function(b: Builder, call: Call) -> Item:
    call.takes_only(b, 2)
    return _keras_loss(b, call, call.callee, averages=False)


def _keras_loss(b: Builder, call: Call, function: str, averages: bool) -> Batch:
    """Keras averages over the last axis, and a loss object then over the rest."""
    shapes = [b.form(item).shape for item in call.arguments]
    libraries = {b.form(item).library for item in call.arguments} & {"torch", "tensorflow"}
    if len(shapes) != 2 or len(libraries) != 1 or not shapes[0]:
        raise b.decline("this loss has no batched form with these arguments")
    shape = max(shapes, key=len)
    layout = (*(size for size in shape[:-1] if size != 1), shape[-1])
    library = libraries.pop()
    batches = [b.batch(item, library, "float32") for item in call.arguments]
    codes = [b.arranged(batch, layout) for batch in batches]
    rows = b.result(text.call(function, *codes), batches[0], shape[:-1], layout[:-1])
    rows = replace(rows, form=replace(rows.form, library=library, graph=True))
    if not averages:
        return rows
    return replace(arithmetic.reduced(b, rows, "mean", None), mean=text.call(call.callee, *codes), shadows=None)
