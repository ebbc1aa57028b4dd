"""What to run, checked before anything starts."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from hotloop.errors import UsageError

_OLDEST_PYTHON = (3, 9)
_TOOL_ENVIRONMENT_MARKERS = ("pipx_metadata.json", "uv-receipt.toml")
_STEP_FUNCTION = re.compile(r"([\w.]+:)?\w+(\.\w+)?")

# Run by the script's own interpreter, whose grammar and installed packages may differ from ours.
_CHECK = f"""
import sys
if sys.version_info < {_OLDEST_PYTHON}:
    sys.exit("%s is Python %d.%d, and hotloop needs 3.9 or newer." % (sys.executable, *sys.version_info[:2]))
kind, name = sys.argv[1:]
if kind == "module":
    import importlib.util
    if importlib.util.find_spec(name.split(".")[0]) is None:
        sys.exit("%s has no module named %s. Check the name, or choose the environment with --python." % (sys.executable, name))
elif kind == "file":
    try:
        with open(name, "rb") as file:
            compile(file.read(), name, "exec")
    except (SyntaxError, ValueError) as error:
        line, problem = getattr(error, "lineno", None) or 1, getattr(error, "msg", error)
        sys.exit("%s, line %d: syntax error: %s. Mend it, then profile again." % (name, line, problem))
"""  # noqa: E501


@dataclass(frozen=True)
class Job:
    script: str  # a path, or a module's name
    arguments: tuple[str, ...] = ()
    is_module: bool = False
    python: str = sys.executable
    seconds: float = 15.0
    wait: float = 120.0
    full: bool = False
    allow_shell: bool = False
    step_function: str | None = None
    variables: tuple[tuple[str, str], ...] = ()  # added to the script's environment

    @property
    def command(self) -> list[str]:
        return [self.python, *(["-m"] if self.is_module else []), self.script, *self.arguments]

    def check(self) -> None:
        if self.step_function and not _STEP_FUNCTION.fullmatch(self.step_function):
            raise UsageError(f"--step takes FUNCTION, CLASS.METHOD or MODULE:CLASS.METHOD, not {self.step_function}.")
        kind = "module" if self.is_module else self._kind_of_path()
        try:
            command = [self.python, "-W", "ignore", "-c", _CHECK, kind, self.script]
            check = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=60, check=False)
        except (OSError, subprocess.TimeoutExpired) as error:
            raise UsageError(f"Cannot run {self.python}: {error}. Give --python a Python interpreter.") from None
        if check.returncode:
            lines = check.stderr.decode(errors="replace").strip().splitlines()
            raise UsageError(lines[-1] if lines else f"{self.python} is not a Python interpreter. Check --python.")

    def _kind_of_path(self) -> str:
        path = Path(self.script)
        if path.is_dir() and (path / "__main__.py").exists():
            return "folder"
        if path.is_dir():
            raise UsageError(f"{path} is a folder. Name the script in it that starts the training.")
        if not path.exists():
            raise UsageError(f"There is no file {path}. Check the path, or use -m for a module.")
        if path.suffix == ".ipynb":
            raise UsageError(f"{path} is a notebook. Export it first: jupyter nbconvert --to script {path}")
        if not os.access(path, os.R_OK):
            raise UsageError(f"{path} is not readable. Check its permissions.")
        return "file"


def find_python(named: str | None) -> str:
    """The interpreter that was named, or else the one that `python` means to the user."""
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


def _interpreter_in(folder: str) -> str | None:
    return shutil.which("python", path=os.pathsep.join(os.path.join(folder, part) for part in ("bin", "Scripts", "")))
