"""What a notebook expects of its kernel, without one: `get_ipython`, `display`, its own folder, and no windows."""

from __future__ import annotations

import builtins
import contextlib
import linecache
import os
import re
import runpy
import shlex
import string
import subprocess
import sys
import traceback
from collections.abc import Callable
from typing import Any

from hotloop_recorder.user_code import is_recorder_file

_MARKER = re.compile(r"# %% ── (cell \d+) ──\n")  # as in hotloop/source/cells.py
_VARIABLE = re.compile(r"\{([^{}]+)\}|\$(\w+)")
_PROGRAMS = ("pip", "uv", "conda", "mamba", "ls", "cat", "cp", "mv", "rm", "rmdir")
_SHELLS = ("bash", "sh", "shell", "sx", "system", "!")


def install(path: str, allow_shell: bool, notify: Callable[[str, str], None]) -> None:
    shell = _Shell(allow_shell, notify)
    vars(builtins).update(get_ipython=lambda: shell, display=lambda *values, **_: print(*values, sep="\n"))
    os.chdir(os.path.dirname(path))
    os.environ["MPLBACKEND"] = "Agg"  # a kernel's plots never block
    sys.excepthook = _print_traceback


class _Shell:
    """Magics that change what the code does are carried out. Those that only serve the front end do nothing."""

    def __init__(self, allow_shell: bool, notify: Callable[[str, str], None]) -> None:
        self._allow_shell = allow_shell
        self._notify = notify

    def system(self, command: str) -> None:
        if self._may_run(command := _expanded(command)):
            subprocess.run(command, shell=True, check=False)

    def getoutput(self, command: str) -> list[str]:
        return subprocess.getoutput(command).splitlines() if self._may_run(command := _expanded(command)) else []

    def run_line_magic(self, name: str, line: str) -> Any:
        if name in _PROGRAMS:
            program = f"{shlex.quote(sys.executable)} -m pip" if name == "pip" else name
            self.system(f"{program} {line}" if self._allow_shell else f"{name} {line}")
        elif name in ("sx", "system"):
            return self.getoutput(line)
        elif name == "mkdir":
            self.system(f"mkdir {line}")
        elif name == "cd":
            _change_folder(_expanded(line))
        elif name in ("env", "set_env"):
            variable, *value = re.split(r"\s*=\s*|\s+", _expanded(line), maxsplit=1)
            os.environ.update({variable: value[0]} if value else {})
            return os.environ.get(variable)
        elif name == "run":
            self._run_file(line)
        return os.getcwd() if name == "pwd" else None

    def magic(self, line: str) -> Any:
        name, _, rest = line.lstrip("%").partition(" ")
        return self.run_line_magic(name, rest)

    def run_cell_magic(self, name: str, line: str, body: str) -> None:
        if name in ("writefile", "file"):
            *options, path = shlex.split(_expanded(line))
            with open(os.path.expanduser(path), "a" if options else "w", encoding="utf-8") as file:
                file.write(body)
        elif name in (*_SHELLS, "script", "python", "python3") and self._may_run(f"%%{name} {line}".strip()):
            program = line if name == "script" else name if name in ("sh", "python", "python3") else "bash"
            subprocess.run(program, input=body.encode(), shell=True, check=False)

    def _may_run(self, command: str) -> bool:
        plain = set(command) <= set(string.ascii_letters + string.digits + " ./_-")
        if plain and command.startswith("mkdir ") and not self._allow_shell:  # later cells will save there
            for folder in [word for word in command.split()[1:] if word[0] != "-"]:
                with contextlib.suppress(OSError):
                    os.makedirs(folder)
        elif not self._allow_shell:
            self._notify("shell", command)
        return self._allow_shell

    def _run_file(self, line: str) -> None:
        words = shlex.split(_expanded(line))
        options = next((index for index, word in enumerate(words) if not word.startswith("-")), 0)
        path, *arguments = words[options:]
        if path.endswith(".ipynb"):
            raise NotImplementedError(f"hotloop cannot %run {path}. Export it as a script, and %run that.")
        names, argv = vars(sys.modules["__main__"]), sys.argv
        sys.argv = [path, *arguments]
        try:
            path = os.path.abspath(path if os.path.exists(path) else f"{path}.py")
            defined = runpy.run_path(path, names if "-i" in words[:options] else None, "__main__")
        finally:
            sys.argv = argv
        names.update({name: value for name, value in defined.items() if not name.startswith("__")})


def _change_folder(line: str) -> None:
    try:
        os.chdir(os.path.expanduser(line.removeprefix("-q ").strip("'\"") or "~"))
    except OSError as error:  # IPython carries on too
        print(error)


def _expanded(line: str) -> str:
    """With `{expression}` and `$name` filled in from the notebook's variables, as far as they can be."""

    def value(match: re.Match[str]) -> str:
        try:
            return str(eval(match[1] or match[2], vars(sys.modules["__main__"])))
        except Exception:
            return match[0]

    return _VARIABLE.sub(value, line)


def _print_traceback(kind: Any, error: BaseException, trace: Any) -> None:
    """The interpreter's own would quote lines of JSON."""
    print("Traceback (most recent call last):", file=sys.stderr)
    for frame, number in traceback.walk_tb(trace):
        file = frame.f_code.co_filename
        lines = linecache.getlines(file)[:number]
        markers = [(found[1], index) for index, line in enumerate(lines) if (found := _MARKER.fullmatch(line))]
        place = f"{markers[-1][0]}, line {number - markers[-1][1] - 2}" if markers else f"line {number}"
        if not is_recorder_file(file):
            print(f'  File "{file}", {place}, in {frame.f_code.co_name}', file=sys.stderr)
            print("".join(f"    {line.strip()}\n" for line in lines[-1:]), end="", file=sys.stderr)
    print("".join(traceback.format_exception_only(kind, error)), end="", file=sys.stderr)
