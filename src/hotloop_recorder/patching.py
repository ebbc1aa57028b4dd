"""Replace a library's function with a wrapper that the script cannot tell from it, and put it back."""

from __future__ import annotations

import contextlib
import functools
import gc
from collections.abc import Callable
from types import CellType, FunctionType
from typing import Any

Function = Callable[..., Any]

_MARK = "autograph_info__"  # TensorFlow does not rewrite a function that has it
_INHERITED = object()


def replace(owner: Any, name: str, wrap: Callable[[Function], Function]) -> None:
    """Set `owner.name` to `wrap(original)`. A name that this version of the library lacks is left alone."""
    with contextlib.suppress(AttributeError, TypeError):  # types written in C are read-only
        replace_or_raise(owner, name, wrap)


def replace_or_raise(owner: Any, name: str, wrap: Callable[[Function], Function]) -> None:
    """Do what `replace` does, but raise if the name exists and cannot be replaced."""
    if callable(original := getattr(owner, name, None)):
        assign(owner, name, disguise(wrap(original), original))


def assign(owner: Any, name: str, value: Any) -> None:
    """`setattr`, which `Patches` can undo."""
    before = vars(owner).get(name, _INHERITED)
    setattr(owner, name, value)
    if patches := Patches.current:
        patches.before.setdefault((owner, name), before)
        patches.assigned[id(value)] = value


def disguise(wrapper: Function, original: Function) -> Function:
    """Give the wrapper the original's name, so that it pickles and prints the same."""
    functools.update_wrapper(wrapper, original)
    setattr(wrapper, _MARK, None)
    if patches := Patches.current:
        patches.wrappers[id(wrapper)] = wrapper
    return wrapper


def is_disguised(function: Any) -> bool:
    return hasattr(function, _MARK)


def defines(cls: Any, name: str) -> bool:
    """Whether the class itself has a plain method of this name that no probe has wrapped yet."""
    method = vars(cls).get(name)
    return type(method) is FunctionType and not is_disguised(method)


def each_subclass(base: Any, visit: Callable[[Any], None]) -> None:
    """Visit the class, its subclasses so far, and those yet to be defined."""
    own_hook = vars(base).get("__init_subclass__")

    def on_subclass(cls: Any, /, **kwargs: Any) -> None:
        if own_hook:
            own_hook.__func__(cls, **kwargs)
        else:
            super(base, cls).__init_subclass__(**kwargs)
        visit(cls)

    assign(base, "__init_subclass__", classmethod(on_subclass))
    waiting = [base]
    while waiting:
        cls = waiting.pop()
        visit(cls)
        waiting += type.__subclasses__(cls)


def hide_frame(error: BaseException) -> None:
    """Drop the catching frame from the traceback. Follow it with a bare `raise`."""
    if error.__traceback__ is not None:
        error.__traceback__ = error.__traceback__.tb_next


class Patches:
    """The patches made since it was opened, for a recorder that ends before its process does."""

    current: Patches | None = None

    def __init__(self) -> None:
        self.before: dict[tuple[Any, str], Any] = {}
        self.assigned: dict[int, Any] = {}
        self.wrappers: dict[int, Any] = {}
        Patches.current = self

    def undo(self) -> None:
        """Put every original back."""
        Patches.current = None
        for (owner, name), before in self.before.items():
            now = id(vars(owner).get(name))
            if now in self.assigned or now in self.wrappers:  # if someone has replaced ours, theirs must stay
                _put_back(owner, name, before)
        self._unwrap_copies()
        for table in (self.before, self.assigned, self.wrappers):
            table.clear()

    def _unwrap_copies(self) -> None:
        """A module may have imported a wrapper by name. A library may have wrapped it, as torch does each `step`."""
        for holder in gc.get_objects():
            if type(holder) is CellType:
                with contextlib.suppress(ValueError):  # it is empty
                    if id(holder.cell_contents) in self.wrappers:
                        holder.cell_contents = self._original(holder.cell_contents)
            elif type(holder) is dict and ("__spec__" in holder or "__wrapped__" in holder):
                if id(holder.get("__wrapped__")) in self.wrappers:
                    holder.pop(_MARK, None)
                copies = [name for name, value in list(holder.items()) if id(value) in self.wrappers]
                holder.update({name: self._original(holder[name]) for name in copies})

    def _original(self, function: Any) -> Any:
        while id(function) in self.wrappers:
            function = function.__wrapped__
        return function


class TemporaryPatches:
    """Wraps a few methods for the length of a detail window or of the learning checks."""

    def __init__(self) -> None:
        self._before: dict[tuple[type, str], tuple[Any, Function]] = {}

    def wrap(self, owner: Any, name: str, wrap: Callable[[Function], Function]) -> None:
        """Replace `owner.name` with `wrap(original)`, once."""
        original = getattr(owner, name, None)
        if (owner, name) not in self._before and callable(original):
            wrapper = disguise(wrap(original), original)
            self._before[owner, name] = (vars(owner).get(name, _INHERITED), wrapper)
            setattr(owner, name, wrapper)

    def undo(self) -> None:
        """Put the originals back, except where someone else has replaced the wrapper since."""
        while self._before:
            (owner, name), (before, wrapper) = self._before.popitem()
            if vars(owner).get(name) is wrapper:
                _put_back(owner, name, before)


def _put_back(owner: Any, name: str, before: Any) -> None:
    if before is _INHERITED:
        delattr(owner, name)
    else:
        setattr(owner, name, before)
