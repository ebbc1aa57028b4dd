"""What to run, checked before anything starts."""

import importlib.util
import os
import re
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from hotloop.errors import UsageError
from hotloop.launch.permissions import Permissions
from hotloop.source import cells, notebook
from hotloop.text import size

_OLDEST_PYTHON = (3, 9)
_LARGEST_NOTEBOOK_BYTES = 1_000_000_000
_CHECK_SECONDS = 4.0
PATIENT_CHECK_SECONDS = 60.0  # so that the result of a CI check does not depend on how busy its machine is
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
elif kind != "folder":
    try:
        with open(name if kind == "file" else 0, "rb") as file:
            compile(file.read(), name, "exec")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        sys.exit("line %d: %s" % (getattr(error, "lineno", None) or 1, getattr(error, "msg", str(error) or "it is nested too deeply")))
"""  # noqa: E501


@dataclass(frozen=True)
class Job:
    """One script to run under the recorder: how to start it, for how long, and what it may touch."""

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
    replies: Path | None = None  # holds the answers to `input()` so far, and gets the new ones
    detail: Literal["after", "only", "never"] = "after"  # when the detail windows open, against the timing
    after: float = 0.0  # seconds of learning to let pass before the measuring begins
    permissions: Permissions = field(default_factory=Permissions)
    check_seconds: float | None = None  # the most that the checks for silent faults may take; 0 skips them
    is_rewritten: bool = False  # the witness edits or instruments the source as it is loaded

    @property
    def seconds_for_checks(self) -> float:
        """The time for the checks for silent faults. Whoever asks for a very short run gets short checks too."""
        return min(_CHECK_SECONDS, 2 * self.seconds) if self.check_seconds is None else self.check_seconds

    @property
    def may_experiment(self) -> bool:
        """Whether the run may be ruined at its end, because nothing that it does is kept or reaches anything else."""
        return not (self.full or self.allow_shell or self.permissions.allow_network or self.permissions.writable)

    @property
    def is_notebook(self) -> bool:
        return not self.is_module and cells.is_notebook(self.script)

    @property
    def command(self) -> list[str]:
        """Python reads a main script in native code, so a text that is not the file's needs the witness's runner."""
        runner = str(recorder_folder() / "witness" / "main.py")
        if self.is_module:
            start = ["-m", self.script]
        elif self.is_notebook:
            start = [runner, os.path.abspath(self.script)]
        elif self.is_rewritten and not os.path.isdir(self.script):
            start = [runner, self.script]
        else:
            start = [self.script]
        return [self.python, *start, *self.arguments]

    @property
    def project_folders(self) -> list[Path]:
        return [Path.cwd(), *([] if self.is_module else [Path(self.script).resolve().parent])]

    def check(self) -> None:
        """Raise a UsageError if the script cannot start. Its own interpreter compiles it or finds the module."""
        check_step(self.step_function)
        kind = "module" if self.is_module else self._kind_of_path()
        text = notebook_text(self.script) if kind == "notebook" else ""
        try:
            command = [self.python, "-W", "ignore", "-c", _CHECK, kind, self.script]
            check = subprocess.run(command, input=text.encode(), capture_output=True, timeout=60, check=False)
        except (OSError, subprocess.TimeoutExpired) as error:
            raise UsageError(f"Cannot run {self.python}: {error}. Give --python a Python interpreter.") from None
        if check.returncode:
            lines = check.stderr.decode(errors="replace").strip().splitlines()
            if lines and (error_at := re.fullmatch(r"line (\d+): (.*)", lines[-1])):
                spot = cells.spot(self.script, text.split("\n"), int(error_at[1]))
                raise UsageError(
                    f"{self.script}, {spot.words}: syntax error: {error_at[2]}. Mend it, then profile again."
                )
            raise UsageError(lines[-1] if lines else f"{self.python} is not a Python interpreter. Check --python.")

    def _kind_of_path(self) -> str:
        path = Path(self.script)
        if path.is_dir() and (path / "__main__.py").exists():
            return "folder"
        if path.is_dir():
            raise UsageError(f"{path} is a folder. Name the script in it that starts the training.")
        if not path.exists():
            raise UsageError(f"There is no file {path}. Check the path, or use -m for a module.")
        if not os.access(path, os.R_OK):
            raise UsageError(f"{path} is not readable. Check its permissions.")
        return "notebook" if self.is_notebook else "file"


def check_step(name: str | None) -> None:
    if name and not _STEP_FUNCTION.fullmatch(name):
        raise UsageError(f"--step takes FUNCTION, CLASS.METHOD or MODULE:CLASS.METHOD, not {name}.")


def notebook_text(path: str) -> str:
    """Return a notebook's code cells as one Python text."""
    try:
        if os.path.getsize(path) > _LARGEST_NOTEBOOK_BYTES:
            raise UsageError(f"{path} is over {size(_LARGEST_NOTEBOOK_BYTES)}. Clear its outputs, and save it again.")
        return notebook.read(Path(path).read_bytes()).text
    except (notebook.BadNotebook, OSError) as error:
        raise UsageError(f"Cannot run {path}: {error}. Open it in Jupyter, and save it again.") from None


def recorder_folder() -> Path:
    spec = importlib.util.find_spec("hotloop_recorder")
    assert spec and spec.origin
    return Path(spec.origin).parent
