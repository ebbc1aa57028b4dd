"""The tape: one call's operators, over numbered blocks of memory. Both back ends start from it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from math import prod
from typing import Any, NamedTuple, Protocol, TypeVar

import torch

Found = TypeVar("Found")
CPU = torch.device("cpu")
# These raise an error for some values, such as an index that is out of range, even if their result is never used.
_CHECK_VALUES = {
    "binary_cross_entropy", "embedding", "gather", "index", "index_add", "index_put", "index_select",
    "nll_loss_forward", "scatter", "scatter_add", "take",
}  # fmt: skip


class Storage(Enum):
    """Who provides a buffer's memory."""

    FIXED = auto()
    """A tensor that outlives the call: a weight, an optimizer's moment, a constant or a staged input."""
    PER_CALL = auto()
    """A tensor that each call hands over: an argument or a gradient."""
    TEMPORARY = auto()
    """The back end."""


@dataclass(eq=False)
class Buffer:
    """A flat block of `size` elements."""

    size: int
    dtype: torch.dtype
    device: torch.device
    storage: Storage = Storage.TEMPORARY
    memory: torch.Tensor | None = None
    """A fixed buffer's elements, as a tensor of one dimension."""

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def padded_bytes(self, alignment: int) -> int:
        """Return its size in bytes, rounded up to a multiple of the alignment."""
        return -(-self.nbytes // alignment) * alignment


class View(NamedTuple):
    """A tensor on the tape. Offsets and strides count elements."""

    buffer: Buffer
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def dtype(self) -> torch.dtype:
        return self.buffer.dtype

    @property
    def numel(self) -> int:
        return prod(self.shape)

    @property
    def span(self) -> int:
        """How many elements lie between the first and the last, both included."""
        if not self.numel:
            return 0
        return 1 + sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))

    @property
    def is_contiguous(self) -> bool:
        expected = _contiguous_strides(self.shape)
        return all(
            size == 1 or stride == other for size, stride, other in zip(self.shape, self.strides, expected, strict=True)
        )

    @staticmethod
    def of_new_buffer(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> "View":
        """Return a contiguous temporary."""
        return View(Buffer(prod(shape), dtype, device), 0, tuple(shape), _contiguous_strides(shape))

    @staticmethod
    def of_whole(buffer: Buffer) -> "View":
        return View(buffer, 0, (buffer.size,), (1,))

    def overlaps(self, other: "View") -> bool:
        """Whether two views might share an element."""
        if self.buffer is not other.buffer:
            return False
        return self.offset < other.offset + other.span and other.offset < self.offset + self.span

    def broadcast_to(self, shape: Sequence[int]) -> "View":
        strides = [0 if size == 1 else stride for size, stride in zip(self.shape, self.strides, strict=True)]
        return View(self.buffer, self.offset, tuple(shape), (0,) * (len(shape) - len(strides)) + tuple(strides))

    def permuted(self, axes: Sequence[int]) -> "View":
        shape, strides = tuple(self.shape[axis] for axis in axes), tuple(self.strides[axis] for axis in axes)
        return View(self.buffer, self.offset, shape, strides)

    def with_axis(self, axis: int) -> "View":
        """Insert an axis of size 1, as `unsqueeze` does."""
        shape, strides = (*self.shape[:axis], 1, *self.shape[axis:]), (*self.strides[:axis], 0, *self.strides[axis:])
        return View(self.buffer, self.offset, shape, strides)

    def narrowed(self, axis: int, start: int, length: int) -> "View":
        shape = (*self.shape[:axis], length, *self.shape[axis + 1 :])
        return View(self.buffer, self.offset + start * self.strides[axis], shape, self.strides)

    def at(self, axis: int, index: int) -> "View":
        """Take one index of an axis, and drop that axis, as `select` does."""
        return self.narrowed(axis, index, 1).permuted([each for each in range(len(self.shape)) if each != axis])

    def over(self, memory: torch.Tensor) -> torch.Tensor:
        """Return this view as a tensor, given one that starts at the buffer's first element."""
        return memory.as_strided(self.shape, self.strides, int(memory.storage_offset()) + self.offset)


def _contiguous_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))


class Step(Protocol):
    """What the passes need to know of a step, on the tape or in a back end."""

    @property
    def reads(self) -> Sequence[View]: ...

    @property
    def writes(self) -> Sequence[View]: ...

    @property
    def has_effect(self) -> bool:
        """Whether it must run even if nothing uses what it writes."""


@dataclass(eq=False)
class Operator:
    """A call of an ATen operator, with views in place of tensors."""

    target: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any] = field(default_factory=dict)
    results: tuple[View | None, ...] = ()
    """The new tensors that it returns. None stands for anything else that it returns."""
    mutated: tuple[View, ...] = ()
    grad_enabled: bool = False
    """Recurrent layers look at this to decide whether to keep what their backward pass needs."""

    @staticmethod
    def in_place(target: Any, view: View, *args: Any, **kwargs: Any) -> "Operator":
        """Return a call of an operator such as `copy_`, which changes its first argument and returns it."""
        return Operator(target, (view, *args), kwargs, results=(None,), mutated=(view,))

    @property
    def name(self) -> str:
        return str(self.target.overloadpacket.__name__)

    @property
    def reads(self) -> list[View]:
        return list(find_nested((self.args, self.kwargs), View))

    @property
    def writes(self) -> list[View]:
        return [*self.mutated, *self.returned]

    @property
    def returned(self) -> list[View]:
        return [view for view in self.results if view is not None]

    @property
    def is_random(self) -> bool:
        return torch.Tag.nondeterministic_seeded in self.target.tags

    @property
    def has_effect(self) -> bool:
        return self.is_random or not self.writes or self.name.removesuffix("_") in _CHECK_VALUES

    def with_views(self, replacement: Callable[[View], View]) -> "Operator":
        """Return the same step with each of its views replaced."""
        fields = ("args", "kwargs", "results", "mutated")
        return replace(self, **{name: replace_nested(getattr(self, name), View, replacement) for name in fields})


@dataclass(eq=False)
class Assertion:
    """Raise an error unless a one-element boolean tensor is true."""

    holds: View
    error: type[Exception]
    message: str

    writes = ()
    has_effect = True

    @property
    def reads(self) -> list[View]:
        return [self.holds]

    def with_views(self, replacement: Callable[[View], View]) -> "Assertion":
        return replace(self, holds=replacement(self.holds))


@dataclass
class Tape:
    """One call's steps, with what goes in and what comes out."""

    steps: list[Operator | Assertion]
    per_call: list[View]
    """The tensors that each call hands over, in order."""
    results: list[View]
    """The tensors that are read once the steps have run."""

    @cached_property
    def device(self) -> torch.device:
        """The GPU that any step uses, or else the CPU."""
        devices = (view.buffer.device for view in views_of(self.steps))
        return next((device for device in devices if device.type != "cpu"), CPU)

    @property
    def operators(self) -> list[Operator]:
        return [step for step in self.steps if isinstance(step, Operator)]

    @cached_property
    def generators(self) -> list[torch.Generator]:
        """The random generators that are passed to operators. The default ones are not among them."""
        return list(find_nested([(step.args, step.kwargs) for step in self.operators], torch.Generator))

    @cached_property
    def temporary_bytes(self) -> int:
        """The most memory that a back end can need for it."""
        buffers = {view.buffer for step in self.steps for view in step.writes}
        return sum(each.nbytes for each in buffers if each.storage is Storage.TEMPORARY)

    @cached_property
    def written_state(self) -> list[Buffer]:
        """The fixed buffers that the steps change."""
        buffers = dict.fromkeys(view.buffer for step in self.steps for view in step.writes)
        return [buffer for buffer in buffers if buffer.storage is Storage.FIXED]


class RunPlainInstead(Exception):
    """A back end met an error and has undone its work, so that the plain function can raise the error in its place."""


class Replayer(Protocol):
    """A tape that a back end has made ready to run."""

    left_to_pytorch: list[str]
    """The names of the operators that PyTorch still runs one by one."""

    def run(self, per_call: list[torch.Tensor]) -> list[torch.Tensor]:
        """Return the tape's results. The next run may overwrite them."""


def views_of(steps: Iterable[Step]) -> list[View]:
    """Return every view that these steps read or write, in order."""
    return [view for step in steps for view in (*step.reads, *step.writes)]


def find_nested(value: Any, kind: type[Found]) -> Iterator[Found]:
    """Yield everything of one kind in an operator's arguments, however deeply it is nested."""
    if isinstance(value, kind):
        yield value
    elif isinstance(value, list | tuple):
        for each in value:
            yield from find_nested(each, kind)
    elif isinstance(value, dict):
        yield from find_nested(list(value.values()), kind)


def has_nested(value: Any, kind: type) -> bool:
    return any(True for _ in find_nested(value, kind))


def replace_nested(value: Any, kind: type, replacement: Callable[[Any], Any]) -> Any:
    """Return a copy of an operator's arguments in which everything of one kind is replaced."""
    if isinstance(value, kind):
        return replacement(value)
    if type(value) in (list, tuple):
        return type(value)(replace_nested(each, kind, replacement) for each in value)
    if type(value) is dict:
        return {key: replace_nested(each, kind, replacement) for key, each in value.items()}
    return value


def has_mask(indices: Sequence[View | torch.Tensor | None]) -> bool:
    """Whether any of an indexing operator's indices is a mask, so that the number of elements depends on its values."""
    return any(index is not None and index.dtype in (torch.bool, torch.uint8) for index in indices)


def as_sequence(returned: Any) -> Sequence[Any]:
    """Return what an operator returned in the order of `Operator.results`."""
    return returned if isinstance(returned, list | tuple) else (returned,)
