"""Hand native code, which opens files out of Python's sight, the paths that the overlay has chosen."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable
from typing import Any

from hotloop_recorder.guard import real
from hotloop_recorder.guard.overlay import Overlay
from hotloop_recorder.guard.standins import hide_guard_frames
from hotloop_recorder.patching import Function, replace_or_raise

Translate = Callable[[str], str]
Choose = Callable[[tuple[Any, ...], dict[str, Any]], Translate]

REMOTE_REFUSAL = "hotloop does not write to remote storage without --full"


class PathTranslator:
    """Turns the script's path into the real one to use. A missing path stays missing, so the library fails as usual."""

    def __init__(self, overlay: Overlay) -> None:
        self.overlay = overlay
        self.view = overlay.view

    def read(self, path: str) -> str:
        """Return the file to read for this path."""
        if not self.view.has_diverged() or "://" in path:
            return path
        try:
            entry = self.view.find(path)
        except (FileNotFoundError, NotADirectoryError):
            return self.missing(path)
        if entry.mode:
            return entry.source
        was_removed = real.mode_of(entry.path)
        return self.missing(path) if was_removed else path  # which may be a pattern, such as frame%03d.png

    def overwrite(self, path: str) -> str:
        """Return the file to write, for a writer that discards the earlier contents."""
        return self._write(path, keep=False)

    def update(self, path: str) -> str:
        """Return the file to write, holding a copy of the earlier contents."""
        return self._write(path, keep=True)

    def database(self, path: str) -> str:
        """Do what `update` does, and copy a database's companion files too, such as its write-ahead log."""
        target = self.update(path)
        if not target.startswith(self.view.layout.nowhere):
            for suffix in ("-wal", "-journal", ".db", ".dir", ".pag"):
                companion = self.overlay.find(self.view.layout.original_of(target) + suffix)
                if companion.mode and not companion.is_folder:
                    self.overlay.writable(companion)
        return target

    def folder(self, path: str) -> str:
        """Return the folder to fill, for a writer that makes a folder and adds files to it."""
        os.makedirs(path, exist_ok=True)
        return self.overlay.folder_for_outputs(self.overlay.find(path))

    def missing(self, path: str) -> str:
        return os.path.join(self.view.layout.nowhere, os.path.basename(path))

    def _write(self, path: str, *, keep: bool) -> str:
        path = path.removeprefix("file://")
        if "://" in path:
            self.overlay.notify("refused", path)
            raise PermissionError(errno.EACCES, REMOTE_REFUSAL, path)
        try:
            return self.overlay.writable(self.overlay.find(path), keep=keep)
        except (FileNotFoundError, NotADirectoryError):
            return self.missing(path)


def attach(patch: Callable[[Any, Any], None], paths: PathTranslator, module: Any) -> None:
    """Patch a library. If this version of it does not take the patch, the report says so and the script goes on."""
    try:
        patch(paths, module)
    except (AttributeError, TypeError):
        paths.overlay.notify("unredirected", module.__name__.partition(".")[0])


def redirect(owner: Any, name: str, position: int, keyword: str, translate: Translate) -> None:
    """Translate the path that `owner.name` takes at this position, or by this keyword."""
    replace_or_raise(owner, name, translating(position, keyword, lambda args, kwargs: translate))


def translating(position: int, keyword: str, choose: Choose) -> Callable[[Function], Function]:
    """Build a wrapper in which the other arguments choose the translation. Open files are left alone."""

    def wrap(original: Function) -> Function:
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            given = argument(args, kwargs, position, keyword, None)
            path = actual = ""
            try:
                if isinstance(given, (str, bytes, os.PathLike)):
                    path = os.fsdecode(given)
                    actual = path and choose(args, kwargs)(path)
                if actual != path:
                    value = os.fsencode(actual) if isinstance(given, bytes) else actual
                    if position < len(args):
                        args = (*args[:position], value, *args[position + 1 :])
                    else:
                        kwargs[keyword] = value
                return original(*args, **kwargs)
            except BaseException as error:
                if actual and actual != path:
                    _restore_path(error, actual, path)
                hide_guard_frames(error)
                raise

        return wrapper

    return wrap


def argument(args: tuple[Any, ...], kwargs: dict[str, Any], position: int, keyword: str, default: Any) -> Any:
    return args[position] if position < len(args) else kwargs.get(keyword, default)


def _restore_path(error: BaseException, actual: str, path: str) -> None:
    def restore(text: Any) -> Any:
        if not isinstance(text, str):
            return text
        return text.replace(actual, path).replace(os.path.dirname(actual), os.path.dirname(path) or os.curdir)

    error.args = tuple(map(restore, error.args))
    for name in ("strerror", "filename", "_message"):  # the last is TensorFlow's
        if isinstance(getattr(error, name, None), str):
            setattr(error, name, restore(getattr(error, name)))
