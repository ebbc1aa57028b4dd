"""Replace a library's function with a wrapper that the script cannot tell from it."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]


def replace(owner: Any, name: str, wrap: Callable[[Function], Function]) -> None:
    """Set `owner.name` to `wrap(original)`. A name that this version of the library lacks is left alone."""
    original = getattr(owner, name, None)
    if callable(original):
        with contextlib.suppress(AttributeError, TypeError):  # types written in C are read-only
            setattr(owner, name, disguise(wrap(original), original))


def disguise(wrapper: Function, original: Function) -> Function:
    """Give the wrapper the original's name, so that it pickles and prints the same."""
    functools.update_wrapper(wrapper, original)
    wrapper.autograph_info__ = None  # type: ignore[attr-defined]  # TensorFlow must not rewrite it
    return wrapper


def hide_frame(error: BaseException) -> None:
    """Drop the catching frame from the traceback. Follow it with a bare `raise`."""
    if error.__traceback__ is not None:
        error.__traceback__ = error.__traceback__.tb_next
