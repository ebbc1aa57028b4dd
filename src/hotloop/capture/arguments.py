"""Split a call's arguments into what may change freely, and a signature that selects a variant."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from hotloop import text

FLOATS = frozenset({float, np.float64, np.float32})
CONSTANTS = frozenset({type(None), bool, int, str, np.bool_, np.int32, np.int64, torch.dtype, torch.device})
_NUMERIC_KINDS = "biuf"


class CallArguments:
    """The leaves of a call's arguments, by kind. Calls with equal signatures have matching leaves."""

    __slots__ = ("args", "arrays", "is_method", "kwargs", "numbers", "objects", "parts", "signature", "tensors")

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any], is_method: bool = False) -> None:
        self.args, self.kwargs, self.is_method = args, kwargs, is_method
        self.tensors: list[torch.Tensor] = []
        self.arrays: list[np.ndarray[Any, Any]] = []
        self.numbers: list[float] = []
        self.objects: list[Any] = [args[0]] if is_method else []
        """Networks, optimizers and whatever else is known by its identity, and is guarded like a global."""
        self.parts: list[Any] = []
        self._add_all(args[1:] if is_method else args)
        if kwargs:
            self.parts.append(tuple(kwargs))
            self._add_all(kwargs.values())
        self.signature = tuple(self.parts)

    def call(self, function: Callable[..., Any]) -> Any:
        return function(*self.args, **self.kwargs)

    def describe(self) -> str:
        """Return the shapes and the flags that tell this call from others, for a report."""
        leaves: list[Any] = [*self.tensors, *self.arrays]
        shapes = [text.shape(leaf.shape) for leaf in leaves]
        constants = [repr(part[1]) for part in self.parts if type(part) is tuple and part[0] in CONSTANTS]
        return ", ".join([*shapes, *constants])

    def _add_all(self, values: Any) -> None:
        parts = self.parts
        for value in values:
            kind = type(value)
            if kind is torch.Tensor and not value.requires_grad:
                self.tensors.append(value)
                parts.append(kind)
            elif kind is np.ndarray and value.dtype.kind in _NUMERIC_KINDS:
                self.arrays.append(value)
                parts.append((kind, value.shape, value.dtype, value.flags.c_contiguous))
            elif kind in FLOATS:
                self.numbers.append(value)
                parts.append(kind)
            elif kind in CONSTANTS:
                parts.append((kind, value))
            elif kind is tuple or kind is list:
                parts.append((kind, len(value)))
                self._add_all(value)
            elif (children := children_of(value)) is not None:
                parts.append((kind, tuple(children)))
                if kind is not dict:
                    self.objects.append(kind)
                self._add_all(children.values())
            else:
                self.objects.append(value)
                parts.append((object, id(value)))


def children_of(value: Any) -> dict[Any, Any] | None:
    """Return the contents of a tuple, a list, a dict or a dataclass by index or by name, and None for anything else."""
    kind = type(value)
    if kind is dict:
        return value  # type: ignore[no-any-return]
    if kind is tuple or kind is list or is_named_tuple(value):
        return dict(enumerate(value))
    fields = getattr(kind, "__dataclass_fields__", None)
    if fields is None or isinstance(value, torch.nn.Module):
        return None
    if hasattr(value, "__dict__"):
        return dict(vars(value))
    return {name: getattr(value, name) for name in fields if hasattr(value, name)}


def parts_of(value: Any) -> dict[Any, Any] | None:
    """Do as `children_of` does, but also open other kinds of tuple, such as the one that `x.max(1)` returns."""
    return dict(enumerate(value)) if isinstance(value, tuple) else children_of(value)


def leaves_of(value: Any) -> Iterator[Any]:
    """Yield everything inside a value that is not itself a container."""
    parts = parts_of(value)
    if parts is None:
        yield value
    else:
        for part in parts.values():
            yield from leaves_of(part)


def is_named_tuple(value: Any) -> bool:
    return isinstance(value, tuple) and hasattr(value, "_fields")


def substitute(value: Any, replacement: Callable[[Any], Any]) -> Any:
    """Replace each leaf, in the order of `CallArguments`.

    Only tuples are copied. Other containers are changed in place, so that a function which writes to one still
    reaches its caller's object.
    """
    children = children_of(value)
    if children is None:
        return replacement(value)
    replaced = {key: substitute(child, replacement) for key, child in children.items()}
    changed = {key: child for key, child in replaced.items() if child is not children[key]}
    if changed and isinstance(value, tuple):
        return tuple.__new__(type(value), replaced.values())
    for key, child in changed.items():
        if isinstance(value, list | dict):
            value[key] = child
        else:
            object.__setattr__(value, key, child)
    return value
