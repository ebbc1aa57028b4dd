"""Read hints from the names of functions and files."""

import functools

from hotloop.analysis.libraries import TENSOR_LIBRARIES
from hotloop.recording.events import Frame
from hotloop.text import split_name

# How the names of decorators and of generated code begin.
_PLUMBING_PREFIXES = ("<", "wrap", "_wrap", "decorate", "error_handler", "inner", "new_f")


@functools.cache
def words_in(name: str) -> frozenset[str]:
    return frozenset(split_name(name))


def words_of_file(frame: Frame) -> frozenset[str]:
    """Return the words of a file's name, and for a library those of its folders below the package."""
    parts = frame.file.replace("\\", "/").removesuffix(".py").split("/")
    return words_in(" ".join(parts[-1:] if frame.is_users else parts[1:]))


def is_plumbing(frame: Frame) -> bool:
    """Say whether a library's function only passes a call on, so that its name tells the reader nothing."""
    is_private = frame.function.startswith("_") and not frame.function.endswith("__")
    is_inner_working = is_private and frame in TENSOR_LIBRARIES
    return is_inner_working or (not frame.is_users and frame.function.startswith(_PLUMBING_PREFIXES))
