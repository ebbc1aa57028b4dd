"""Keep compiled kernels on disk between runs.

Numba's own cache is not safe here. It notices an edit only to a kernel's own file, and so runs stale copies of what
the kernel calls. It numbers its files without a lock, so that two processes can swap their code. And a full disk
stops it. In this cache a file's name is a hash of everything that the code depends on, and it appears all at once.
"""

# mypy: allow-untyped-calls
import hashlib
import pickle
import platform
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
from llvmlite import binding
from numba.core import codegen, compiler, serialize

from hotloop.kernels.cache_folder import load_code, store_code

_NUMBA_CONFIG: Any = numba.config
_DIGEST_LENGTH = 20


class KernelCache:
    """The stored code of one kernel. Numba calls these methods in place of its own cache's."""

    cache_path = None

    def __init__(self, function: Callable[..., Any]) -> None:
        self._module, self._name = function.__module__, function.__qualname__

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the kernel for these types of argument, or None if it has to be compiled."""
        stored = load_code(self._file_name(signature))
        return None if stored is None else compiler.CompileResult._rebuild(context, *pickle.loads(stored))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        store_code(self._file_name(signature), serialize.dumps(compiled._reduce()))

    def _file_name(self, signature: Any) -> str:
        package = ".".join(self._module.split(".")[:2])  # such as hotloop.train
        overload = _digest(self._module, str(signature))
        return f"{_build_digest(package)}/{self._name}-{overload}.kernel"


def target_features() -> str:
    """Return the CPU features that code is compiled for: this machine's, unless Numba's settings name others."""
    chosen = _NUMBA_CONFIG.CPU_FEATURES
    return str(codegen.get_host_cpu_features() if chosen is None else chosen)


@cache
def _build_digest(package: str) -> str:
    """Hash what decides a package's machine code: its sources and this one's, the CPU, and the compiler."""
    folders = {Path(__file__).parent, Path(str(sys.modules[package].__file__)).parent}
    sources = [path.read_text("utf-8") for folder in sorted(folders) for path in sorted(folder.rglob("*.py"))]
    cpu = _NUMBA_CONFIG.CPU_NAME or binding.get_host_cpu_name()
    target = binding.get_process_triple(), *platform.libc_ver(), cpu, target_features()
    return _digest(*sources, *target, sys.version, numba.__version__, llvmlite.__version__)


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:_DIGEST_LENGTH]
