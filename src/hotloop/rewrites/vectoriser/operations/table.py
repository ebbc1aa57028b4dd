"""A call of a library's function or method, and the table that says how to batch each."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from hotloop.recording.events import Shape
from hotloop.rewrites.vectoriser import text
from hotloop.rewrites.vectoriser.builder import Builder
from hotloop.rewrites.vectoriser.values import Batch, Constant, Form, Group, Item, Library, Same, is_float, varies


@dataclass(frozen=True)
class Call:
    name: str
    library: Library  # whose function it is; for a method, the receiver's
    callee: str  # as the user wrote it, and empty for a method
    arguments: list[Item]  # a method's receiver comes first
    keywords: dict[str, Item]

    def get(self, position: int, *names: str) -> Item | None:
        by_name = next((self.keywords[name] for name in names if name in self.keywords), None)
        return self.arguments[position] if position < len(self.arguments) else by_name

    def takes_only(self, b: Builder, count: int, *names: str) -> None:
        if len(self.arguments) > count or not set(self.keywords) <= set(names):
            raise b.decline(f"`{self.name}` has no batched form with these arguments")

    def written(self, b: Builder, *first: str) -> str:
        """The same call, on other first arguments. The rest must be the same for every row."""
        rest = [*self.arguments[len(first) :], *self.keywords.values()]
        if any(map(varies, rest)):
            raise b.decline(f"an option of `{self.name}` differs from row to row")
        labels = [""] * (len(self.arguments) - len(first)) + [f"{name}=" for name in self.keywords]
        codes = [*first, *(label + b.each(item).code for label, item in zip(labels, rest, strict=True))]
        return text.call(self.callee, *codes) if self.callee else text.method(codes[0], self.name, *codes[1:])


Operation = Callable[[Builder, Call], Item]
OPERATIONS: dict[str, Operation] = {}


def operation(names: str) -> Callable[[Operation], Operation]:
    def register(function: Operation) -> Operation:
        OPERATIONS.update(dict.fromkeys(names.split(), function))
        return function

    return register


def constant(item: Item | None) -> Constant:
    if isinstance(item, Group):
        members = tuple(map(constant, item.items))
        return None if None in members else members
    return item.constant if isinstance(item, Same) else None


def subject_of(b: Builder, call: Call) -> Batch:
    """The first argument, as an array of the library that the call belongs to."""
    if call.library == "python":
        return b.batch(call.arguments[0])
    form = b.form(call.arguments[0])
    default = "float32" if call.library == "tensorflow" and form.library == "python" else ""
    batch = b.batch(call.arguments[0], call.library, default)
    return replace(batch, form=replace(batch.form, library=call.library))


def axis_of(b: Builder, given: Item | None, rank: int) -> int | None:
    if given is None or (isinstance(given, Same) and given.code == "None"):
        return None
    number = constant(given)
    if not isinstance(number, float) or not -rank <= number < rank:
        raise b.decline("the axis here is not a known number")
    return int(number) % rank


def retyped(batch: Batch, dtype: str | None = None, graph: bool | None = None, device: str | None = None) -> Batch:
    form = batch.form
    dtype = form.dtype if dtype is None else dtype
    graph = (form.graph if graph is None else graph) and (is_float(dtype) or not dtype)
    return replace(batch, form=Form(form.library, form.shape, dtype, graph, form.device if device is None else device))


def in_shape(batch: Batch, shape: Shape) -> Batch:
    return replace(batch, form=replace(batch.form, shape=shape), mean="")
