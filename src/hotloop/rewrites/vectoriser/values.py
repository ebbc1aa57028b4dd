"""What an expression in the loop's body becomes once all rows are taken together."""

from dataclasses import dataclass, field
from typing import Literal

from hotloop.recording.events import Shape, Value

Library = Literal["python", "numpy", "torch", "tensorflow"]
Constant = float | bool | tuple["Constant", ...] | None

OUTSIDE = object()  # the memory of things that outlive a pass, such as the replay's own arrays


@dataclass(frozen=True)
class Form:
    """What one row's value is like."""

    library: Library
    shape: Shape = ()
    dtype: str = ""  # empty for Python's numbers, which take their partner's
    graph: bool = False
    device: str = ""  # code that names it, in a script that chooses devices; empty for the default one

    @property
    def core(self) -> Shape:
        return core_of(self.shape)

    @property
    def is_number(self) -> bool:
        return self.library == "python" and not self.shape


NUMBER = Form("python")


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows that the code at hand works on: all of them, or those that take a branch."""

    count: str
    indices: str  # their places in the whole batch
    name: str = ""  # the list of their places among the parent's rows
    parent: "Rows | None" = None


@dataclass(frozen=True)
class Same:
    """The same for every row."""

    code: str
    form: Form | None = None
    seen: Value | None = None
    constant: Constant = None  # what it held in the recorded run


@dataclass(frozen=True)
class Each:
    """A Python object for each row, not yet stacked. Its code mentions `text.ROW`, and has no side effects."""

    code: str
    form: Form | None = None
    seen: Value | None = None
    offset: str | None = None  # it is the row's own index plus this, which is not negative


@dataclass(frozen=True)
class Batch:
    """One array whose first axis runs over the rows."""

    code: str
    form: Form
    held: Shape  # the other axes: the row's shape, give or take axes of size 1
    library: Library  # the array's own, since a row's Python number may be held in a tensor
    rows: Rows
    memory: object = field(default_factory=object)  # shared with its views
    shadows: object = None  # a row would be a view of this memory, and the batch is only a copy of it
    mean: str = ""  # shorter code for its mean over the rows


@dataclass(frozen=True)
class Group:
    """A tuple or a list, written out."""

    items: "tuple[Item, ...]"
    fields: tuple[str, ...] = ()
    is_list: bool = False


@dataclass(frozen=True)
class Distribution:
    """A `torch.distributions` object with the rows as its first batch axis."""

    code: str
    draw: Form  # of one row's sample
    rows: Rows


@dataclass(frozen=True)
class Lost:
    """A variable whose value the batched code does not have."""

    why: str


Item = Same | Each | Batch | Group | Distribution


def core_of(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def is_float(dtype: str) -> bool:
    return "float" in dtype


def form_of(seen: Value | None) -> Form | None:
    if seen is None:
        return None
    if seen.type == "number" or seen.name.startswith(("numpy.bool", "numpy.uint")):
        return NUMBER  # NumPy's single numbers too, which share a replay's columns with Python's
    if seen.type in ("array", "tensor") and seen.shape is not None and seen.dtype != "object":
        library: Library = "numpy" if seen.type == "array" else "tensorflow" if seen.name == "tensorflow" else "torch"
        return Form(library, seen.shape, seen.dtype, seen.graph)
    if seen.type in ("list", "tuple") and seen.items and seen.length and not seen.fields:
        inner = [form_of(item) for item in seen.items]
        if inner[0] and inner[0].library in ("python", "numpy") and all(f and f.shape == inner[0].shape for f in inner):
            return Form("python", (seen.length, *inner[0].shape))
    return None


def constant_of(seen: Value | None) -> Constant:
    if seen and seen.type in ("tuple", "list") and seen.length == len(seen.items):
        items = tuple(map(constant_of, seen.items))
        return None if None in items else items
    return seen.number if seen else None


def varies(item: Item) -> bool:
    return any(map(varies, item.items)) if isinstance(item, Group) else not isinstance(item, Same)


def codes_of(item: Item | Lost) -> list[str]:
    if isinstance(item, Group):
        return [code for member in item.items for code in codes_of(member)]
    return [] if isinstance(item, Lost) else [item.code]
