"""`torch.distributions`, with the rows as a batch axis."""

from dataclasses import replace

from hotloop.rewrites.vectoriser import text
from hotloop.rewrites.vectoriser.builder import Builder
from hotloop.rewrites.vectoriser.operations.table import Call, operation
from hotloop.rewrites.vectoriser.values import Batch, Distribution, Item, core_of, varies


@operation("Categorical Bernoulli Normal")
def _distribution(b: Builder, call: Call) -> Item:
    given = [("", item) for item in call.arguments]
    given += [(f"{name}=", item) for name, item in call.keywords.items() if name != "validate_args"]
    first = b.batch(given[0][1], "torch")
    shape = first.form.shape
    draw = shape[:-1] if call.name == "Categorical" else shape
    if call.library != "torch" or any(b.form(item).shape not in (shape, ()) for _, item in given):
        raise b.decline("this distribution's parameters differ in shape")
    layout = core_of(draw) + shape[len(draw) :]
    codes = [
        label + (b.arranged(b.batch(item, "torch"), layout) if varies(item) else b.each(item).code)
        for label, item in given
    ]
    codes += [f"{name}={b.each(item).code}" for name, item in call.keywords.items() if name == "validate_args"]
    return Distribution(text.call(call.callee, *codes), replace(first.form, shape=draw), b.rows)


@operation("log_prob entropy")
def _ask_distribution(b: Builder, call: Call) -> Item:
    distribution = call.arguments[0]
    if not isinstance(distribution, Distribution) or distribution.rows is not b.rows:
        raise b.decline(f"`{call.name}` is asked of one distribution at a time")
    form, codes = distribution.draw, []
    for drawn in call.arguments[1:]:
        codes.append(b.arranged(b.batch(drawn, "torch", device=form.device), form.core))
        form = replace(form, shape=max(form.shape, b.form(drawn).shape, key=len))
    return Batch(text.method(distribution.code, call.name, *codes), form, form.core, "torch", b.rows)
