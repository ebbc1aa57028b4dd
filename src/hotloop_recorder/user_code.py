"""Tell the user's own files from libraries."""

from __future__ import annotations

import contextlib
import functools
import glob
import os
import sys
from types import FunctionType, ModuleType

from hotloop_recorder.inspection import is_a, module_of

_RECORDER = os.path.dirname(os.path.abspath(__file__)) + os.sep
_HOTLOOP = os.path.join(os.path.dirname(os.path.dirname(_RECORDER)), "hotloop", "")
_STANDARD_LIBRARY = os.path.dirname(os.path.realpath(os.__file__)) + os.sep
_PACKAGE_FOLDERS = ("site-packages", "dist-packages")


def is_recorder_file(path: str) -> bool:
    return path.startswith(_RECORDER)


@functools.cache
def _installed_in(folder: str) -> frozenset[str]:
    """The top-level files and packages that an installer put in this folder, as its records list them."""
    names: set[str] = set()
    for record in glob.glob(os.path.join(glob.escape(folder), "*.dist-info", "RECORD")):
        with contextlib.suppress(OSError), open(record, encoding="utf-8", errors="replace") as rows:
            names.update(row.partition(",")[0].partition("/")[0] for row in rows)
    return frozenset(names)


def _installed_path(path: str) -> str | None:
    """An installed file's name from its package down. `pip install --target` and clusters install in any folder."""
    parts = path.replace(os.sep, "/").split("/")
    starts = [index + 1 for index, part in enumerate(parts) if part in _PACKAGE_FOLDERS]
    if starts:
        return "/".join(parts[starts[-1] :])
    for folder in [os.path.join(entry, "") for entry in sys.path if type(entry) is str and entry]:
        inner = path[len(folder) :].replace(os.sep, "/")
        if path.startswith(folder) and inner.partition("/")[0] in _installed_in(folder):
            return inner
    return None


@functools.cache
def library_path(path: str) -> str:
    """A library file's name from its package down, such as `torch/optim/adam.py`."""
    if installed := _installed_path(path):
        return installed
    if path.startswith(_STANDARD_LIBRARY):
        return path[len(_STANDARD_LIBRARY) :].replace(os.sep, "/")
    return os.path.realpath(path).replace(_STANDARD_LIBRARY, "").replace(os.sep, "/") if os.path.isabs(path) else path


class UserCode:
    """Knows which files, classes and loaded modules are the user's. With `-m`, the main package always is."""

    def __init__(self, main_package: str | None) -> None:
        self._main_package = main_package
        self._known: dict[str, bool] = {}
        self._seen_modules: set[str] = set()
        self._modules: list[ModuleType] = []

    def has_file(self, path: str) -> bool:
        known = self._known.get(path)
        if known is None:
            known = self._known[path] = self._decide(path)
        return known

    def has_class(self, cls: type) -> bool:
        return module_of(cls) in self.module_names()

    def module_names(self) -> set[str]:
        return {module.__name__ for module in self.modules()}

    def modules(self) -> list[ModuleType]:
        """The user's modules that are loaded so far, with `__main__` first."""
        if len(sys.modules) != len(self._seen_modules):
            loaded = sys.modules.copy()
            for name in loaded.keys() - self._seen_modules - {"__main__"}:
                # Not getattr: a lazy module would answer by importing things.
                module = loaded[name]
                path = vars(module).get("__file__") if type(module) is ModuleType else None
                if isinstance(path, str) and self.has_file(path):
                    self._modules.append(module)
            self._seen_modules = set(loaded)
        return [sys.modules["__main__"], *self._modules]

    def files_of(self, module: ModuleType) -> set[str]:
        """A notebook's module has no file, but each function that it defines knows its own."""
        if path := vars(module).get("__file__"):
            return {path}
        values = list(vars(module).values())
        classes = [value for value in values if is_a(value, type) and value.__module__ == module.__name__]
        values += [member for cls in classes for member in list(vars(cls).values())]
        functions = [value for value in values if type(value) is FunctionType and value.__globals__ is vars(module)]
        return set(filter(self.has_file, {function.__code__.co_filename for function in functions}))

    def _decide(self, path: str) -> bool:
        if path.startswith("<"):
            return path.startswith("<ipython-input-")
        if path.startswith((_RECORDER, _HOTLOOP)) or "__autograph_generated" in path:
            return False
        if path.endswith((".so", ".pyd", ".pyx", "sitecustomize.py")):
            return False
        if installed := _installed_path(path):
            return installed.split("/")[0].removesuffix(".py") == self._main_package
        return not (path.startswith(_STANDARD_LIBRARY) or os.path.realpath(path).startswith(_STANDARD_LIBRARY))
