"""Compile a function with Numba, and keep the result between runs."""

import hashlib
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning, so that they can be detected.
# Without Numba's runtime, compiled code cannot allocate, and its array views cost no reference counting.
_OPTIONS: dict[str, Any] = {
    "_nrt": False,
    "fastmath": {"contract", "reassoc", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}
_NUMBA_CONFIG: Any = numba.config


def kernel(function: Function, *, nogil: bool = False) -> Function:
    """Compiled code that Python calls. It is cached on disk, together with everything that it calls."""
    folder = _cache_folder()
    users_folder = _NUMBA_CONFIG.CACHE_DIR
    _NUMBA_CONFIG.CACHE_DIR = str(folder)  # read once, as the function is wrapped
    try:
        compiled = numba.njit(cache=folder is not None, nogil=nogil, **_OPTIONS)(function)
    finally:
        _NUMBA_CONFIG.CACHE_DIR = users_folder
    _load_without_the_compiler(getattr(compiled, "_cache", None))
    return cast(Function, compiled)


def concurrent_kernel(function: Function) -> Function:
    """A kernel that lets other threads run meanwhile."""
    return kernel(function, nogil=True)


def subroutine(function: Function) -> Function:
    """Compiled code that only compiled code may call. Having no Python wrapper, it compiles sooner."""
    options: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True}
    return cast(Function, numba.njit(**options)(function))


def specialised(compiled: Function, *example_arguments: Any) -> Function:
    """A kernel for arguments of exactly these types. It skips Numba's dispatch, which takes 7 µs over a few tuples."""
    signature = tuple(map(numba.typeof, example_arguments))
    return cast(Function, cast(Any, compiled).compile(signature))


def _load_without_the_compiler(disk_cache: Any) -> None:
    """Before it reads its cache, Numba spends a second importing all that it could compile. Kernels need none of it."""

    def load(signature: Any, context: Any) -> Any:
        with suppress(OSError):
            return disk_cache._load_overload(signature, context)

    if hasattr(disk_cache, "_load_overload"):
        disk_cache.load_overload = load


@cache
def _cache_folder() -> Path | None:
    """A writable folder named after the sources, if there is one.

    Numba by itself notices an edit only to a function's own file, and would keep running a stale copy of its callees.
    """
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        source = path.read_bytes()
        if b"hotloop.train.jit" in source or b"numba" in source:  # every file with compiled code imports one of them
            digest.update(source)
    try:
        user_cache = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA")
        folder = Path(
            _NUMBA_CONFIG.CACHE_DIR or user_cache or Path.home() / ".cache", "hotloop", digest.hexdigest()[:16]
        )
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except (OSError, RuntimeError):  # RuntimeError: the user has no home
        return None
    return folder
