"""Deal with child processes: guard Python children in turn, skip the user's other commands, and run libraries'."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Mapping
from types import FrameType
from typing import Any

from hotloop_recorder.frames import frames_from
from hotloop_recorder.guard import argv as command_line
from hotloop_recorder.guard import temporary
from hotloop_recorder.guard.native import PathTranslator
from hotloop_recorder.guard.overlay import Overlay
from hotloop_recorder.guard.standins import hide_guard_frames, substitute
from hotloop_recorder.guard.trackers import OFFLINE
from hotloop_recorder.imports import when_imported
from hotloop_recorder.patching import Function, replace
from hotloop_recorder.settings import VARIABLE

_BOOT = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "boot")
_PLAIN_SHELL = {"shell": True, "executable": None, "env": None, "cwd": None}

# Packages that run a command on their caller's behalf, so the command belongs to whoever called them.
_COMMAND_RUNNERS = frozenset(
    ("hotloop_recorder", "os", "subprocess", "pty", "asyncio", "threading", "concurrent", "multiprocessing")
) | {"contextlib", "sh", "plumbum", "pexpect", "ptyprocess", "invoke", "psutil", "joblib", "IPython"}


def install(overlay: Overlay, *, allow_shell: bool, is_user_file: Callable[[str], bool], scratch: str | None) -> None:
    """Patch every way in which the standard library starts a process."""
    children = _ChildProcessGuard(PathTranslator(overlay), allow_shell, is_user_file, scratch)
    handlers: dict[str, Function] = {
        "system": children.system,
        "execv": children.execv,
        "execve": children.execve,
        "posix_spawn": children.posix_spawn,
        "posix_spawnp": children.posix_spawn,
        "startfile": children.startfile,
    }
    originals = {name: getattr(os, name) for name in handlers if hasattr(os, name)}
    substitute({original: functools.partial(handlers[name], original) for name, original in originals.items()})
    when_imported("subprocess", lambda module: replace(module.Popen, "_execute_child", children.wrap_popen))
    when_imported("multiprocessing.process", lambda module: replace(module.BaseProcess, "start", children.wrap_start))


class _ChildProcessGuard:
    """Each public method stands in for one way to start a process, and is given the original function first."""

    def __init__(
        self, paths: PathTranslator, allow_shell: bool, is_user_file: Callable[[str], bool], scratch: str | None
    ) -> None:
        self._paths = paths
        self._scratch = scratch
        self._allow_shell = allow_shell
        self._is_user_file = is_user_file
        self._settings = os.environ.get(VARIABLE)
        self._skipped: set[tuple[str, str]] = set()

    def system(self, original: Function, /, command: Any) -> Any:
        self._restore_environment()
        line = self._shell_line(os.fsdecode(command), None, os.environ)
        return 0 if line is None else original(line)

    def startfile(self, original: Function, /, path: Any, *args: Any, **kwargs: Any) -> None:
        if self._arguments([os.fsdecode(path)], None, os.environ) is not None:
            original(path, *args, **kwargs)

    def execv(self, _: Function, path: Any, argv: Any, /) -> None:
        os.execve(path, argv, os.environ)

    def execve(self, original: Function, /, path: Any, argv: Any, env: Any) -> None:
        if not isinstance(path, int):
            os.stat(path)  # `execvp` tries each folder of PATH until this stops failing
            argv = self._program(path, argv, None, env)
        if argv is None:
            os._exit(0)  # as the command would have ended this process
        original(path, argv, self._environment(env))

    def posix_spawn(self, original: Function, path: Any, argv: Any, env: Any, /, **options: Any) -> Any:
        if _callers()[0].f_globals.get("__name__") == "subprocess":  # `wrap_popen` has dealt with it
            return original(path, argv, env, **options)
        argv = self._program(path, argv, None, env)
        if argv is None:
            return original("/bin/sh", ["sh", "-c", ":"], {})
        if options.get("file_actions"):
            options["file_actions"] = [self._file_action(action) for action in options["file_actions"]]
        return original(path, argv, self._environment(os.environ if env is None else env), **options)

    def _file_action(self, action: tuple[Any, ...]) -> tuple[Any, ...]:
        if action[0] != os.POSIX_SPAWN_OPEN:
            return action
        translate = self._paths.update if action[3] & (os.O_WRONLY | os.O_RDWR) else self._paths.read
        return (*action[:2], translate(os.fsdecode(action[2])), *action[3:])

    def wrap_popen(self, original: Function) -> Function:
        names = original.__code__.co_varnames[: original.__code__.co_argcount]  # they differ between versions

        def execute_child(*args: Any, **kwargs: Any) -> Any:
            try:
                return original(**self._popen_arguments({**dict(zip(names, args)), **kwargs}))
            except BaseException as error:
                hide_guard_frames(error)
                raise

        return execute_child

    def _popen_arguments(self, call: dict[str, Any]) -> dict[str, Any]:
        given, cwd = call["args"], call["cwd"] and os.fsdecode(call["cwd"])
        words = [os.fsdecode(word) for word in ([given] if isinstance(given, (str, bytes, os.PathLike)) else given)]
        if not words:
            return call
        env = os.environ if call["env"] is None else call["env"]
        if call["shell"]:
            line = self._shell_line(words[0], cwd, env)
            command = None if line is None else line if len(words) == 1 else [line, *words[1:]]
        else:
            argv = self._program(call["executable"] or words[0], words, cwd, env)
            command = given if argv == words else argv
        if command is None:  # a real process that does nothing, so that pipes, `wait` and `pid` all work
            has_input = call["p2cwrite"] != -1 and os.name == "posix"
            return {**call, "args": "cat >/dev/null" if has_input else "exit 0", **_PLAIN_SHELL}

        if call["env"] is None:
            self._restore_environment()
        else:
            call["env"] = self._environment(env)
        if cwd and os.path.isdir(cwd):
            call["cwd"] = self._paths.read(cwd)
        return {**call, "args": command}

    def wrap_start(self, original: Function) -> Function:
        def start(process: Any) -> Any:
            self._restore_environment()
            return original(process)

        return start

    def _shell_line(self, line: str, cwd: str | None, env: Mapping[Any, Any]) -> str | None:
        """Return the line to run in place of this one, or None to skip it."""
        words = command_line.split_simple(line)
        if words is None:
            return None if self._skips(line) else line
        argv = self._arguments(words, cwd, env, line)
        return None if argv is None else line if argv == words else command_line.join(argv)

    def _program(self, path: Any, argv: Any, cwd: str | None, env: Any) -> list[str] | None:
        """Do what `_arguments` does, for a call that names the program apart from its arguments."""
        name, *rest = map(os.fsdecode, argv)
        words = self._arguments([os.fsdecode(path), *rest], cwd, env or os.environ)
        return None if words is None else [name, *words[1:]]

    def _arguments(self, argv: list[str], cwd: str | None, env: Mapping[Any, Any], line: str = "") -> list[str] | None:
        """Return the arguments to run in place of these, or None to skip the command."""
        if command_line.is_guarded_python(argv, cwd, env):
            return command_line.with_script_found(argv, cwd, self._paths)
        if not self._comes_from_user():
            return command_line.with_files_redirected(argv, cwd, self._paths)
        if not self._allow_shell and command_line.make_folders(argv, cwd):
            return None
        return None if self._skips(line or command_line.join(argv)) else argv

    def _skips(self, line: str) -> bool:
        if self._allow_shell or not self._comes_from_user():
            return False
        self._notify_once("shell", line)
        if _result_is_used():
            self._notify_once("shell-output", line)
        return True

    def _notify_once(self, kind: str, line: str) -> None:
        if (kind, line) not in self._skipped:
            self._skipped.add((kind, line))
            self._paths.overlay.notify(kind, line)

    def _comes_from_user(self) -> bool:
        for frame in _callers():
            file = frame.f_code.co_filename
            if self._is_user_file(file) or file == "<string>" or frame.f_globals.get("__name__") == "__main__":
                return True
            if str(frame.f_globals.get("__name__")).partition(".")[0] not in _COMMAND_RUNNERS:
                return False
        return True  # as in Thread(target=os.system)

    def _environment(self, env: Mapping[Any, Any]) -> dict[str, str]:
        """Return a copy of the variables, with those added that a Python child needs to install the guard."""
        copy = {os.fsdecode(name): os.fsdecode(value) for name, value in env.items()}
        copy.update(self._needed(copy.get("PYTHONPATH", "")))
        copy.update({name: os.environ[name] for name in OFFLINE if name in os.environ})
        if self._scratch:
            copy[temporary.VARIABLE] = self._scratch
        return copy

    def _restore_environment(self) -> None:
        os.environ.update(self._needed(os.environ.get("PYTHONPATH", "")))

    def _needed(self, python_path: str) -> dict[str, str]:
        if self._settings is None:
            return {}
        others = [folder for folder in python_path.split(os.pathsep) if python_path and folder != _BOOT]
        return {VARIABLE: self._settings, "PYTHONPATH": os.pathsep.join([_BOOT, *others])}


def _result_is_used() -> bool:
    """Say whether the user's code keeps what the command's call returns, which is its status or a way to its output."""
    import dis

    for frame in _callers():
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _COMMAND_RUNNERS:
            later = (step.opname for step in dis.get_instructions(frame.f_code) if step.offset > frame.f_lasti)
            return next((name for name in later if name != "CALL"), "") != "POP_TOP"  # 3.11 calls in two steps
    return False


def _callers() -> list[FrameType]:
    """List the frames of the current call, innermost first, without the guard's own."""
    return [frame for frame in frames_from(sys._getframe()) if frame.f_globals.get("__package__") != __package__]
