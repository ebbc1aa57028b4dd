"""Choose the Python that runs the script."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

from hotloop.errors import UsageError

_TOOL_ENVIRONMENT_MARKERS = ("pipx_metadata.json", "uv-receipt.toml")
# None of this imports PyTorch, which takes seconds.
_FINDS_CAPTURE = """
import importlib.metadata, llvmlite
from hotloop.capture.function import supports_torch
raise SystemExit(not supports_torch(importlib.metadata.version("torch")))
"""


def find_python(named: str | None) -> str:
    """Return the interpreter that was named, or else the one that `python` means to the user."""
    if named:
        found = _interpreter_in(named) if Path(named).is_dir() else shutil.which(named)
        if found is None:
            raise UsageError(
                f"There is no Python at {named}. Give --python an interpreter, or an environment's folder."
            )
        return os.path.abspath(found)
    conda = os.environ.get("CONDA_PREFIX") if os.environ.get("CONDA_DEFAULT_ENV") != "base" else None
    active = os.environ.get("VIRTUAL_ENV") or conda
    if active and (found := _interpreter_in(active)):
        return found
    if any(Path(sys.prefix, marker).exists() for marker in _TOOL_ENVIRONMENT_MARKERS):
        return shutil.which("python") or shutil.which("python3") or sys.executable
    return sys.executable


@functools.cache
def can_capture(python: str) -> bool:
    """Say whether this interpreter has hotloop with its `capture` extra, and a version of PyTorch that it supports."""
    return subprocess.run([python, "-c", _FINDS_CAPTURE], cwd=os.sep, capture_output=True).returncode == 0


def _interpreter_in(folder: str) -> str | None:
    return shutil.which("python", path=os.pathsep.join(os.path.join(folder, part) for part in ("bin", "Scripts", "")))
