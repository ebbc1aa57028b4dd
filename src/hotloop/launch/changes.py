"""Finds the files that changed during a run, which is how a native writer that escaped the guard comes to light."""

from __future__ import annotations

import contextlib
import os
import time
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

TIME_LIMIT = 2.0  # seconds for a snapshot; a home folder may hold millions of files

_SKIPPED = frozenset({".git", ".hg", ".svn", ".hotloop", "__pycache__", "node_modules"})
_ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")


class Stamp(NamedTuple):
    size: int
    modified_ns: int
    mode: int
    inode: int


@dataclass(frozen=True)
class Snapshot:
    files: dict[str, Stamp]
    folders: dict[str, bool]  # every folder that was met, and whether it was read to the end
    ignore: Path
    complete: bool  # False if time ran out, in which case the deepest folders are not watched


def snapshot(folders: Iterable[Path], ignore: Path, *, time_limit: float = TIME_LIMIT) -> Snapshot:
    """Stamp the files under `folders`, shallowest first. `ignore` is a folder or file to leave out."""
    roots = dict.fromkeys(str(folder.resolve()) for folder in folders)
    return _scan(roots, ignore.resolve(), time.monotonic() + time_limit, {})


def changed_files(before: Snapshot) -> list[Path]:
    """The files that were changed, made or removed since the snapshot, in the folders that it covered."""
    watched = [folder for folder, was_read in before.folders.items() if was_read]
    after = _scan(watched, before.ignore, time.monotonic() + 3 * TIME_LIMIT, before.folders)
    changed = {path for path, stamp in after.files.items() if before.files.get(path) != stamp}
    changed.update(
        path for path in before.files.keys() - after.files.keys() if after.folders.get(os.path.dirname(path))
    )
    return sorted(Path(path) for path in changed if not _is_our_output(path))


def _is_our_output(path: str) -> bool:
    """As after `hotloop profile train.py > profile.log`."""
    with contextlib.suppress(OSError):
        return any(os.path.samestat(os.stat(path), os.fstat(stream)) for stream in (1, 2))
    return False


def _scan(roots: Iterable[str], ignore: Path, deadline: float, already_met: dict[str, bool]) -> Snapshot:
    files: dict[str, Stamp] = {}
    folders = dict.fromkeys(roots, False)
    waiting, ignored = deque(folders), str(ignore)
    while waiting:
        folder = waiting.popleft()
        for entry in _entries(folder):
            if time.monotonic() > deadline:
                return Snapshot(files, folders, ignore, complete=False)
            if entry.path == ignored or entry.name in _SKIPPED:
                continue
            try:
                if not entry.is_dir(follow_symlinks=False):
                    files[entry.path] = _stamp(entry)
                elif entry.path not in folders and entry.path not in already_met and not _is_environment(entry.path):
                    folders[entry.path] = False
                    waiting.append(entry.path)
            except OSError:  # it went away as we looked
                continue
        folders[folder] = True
    return Snapshot(files, folders, ignore, complete=True)


def _entries(folder: str) -> Iterator[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            yield from entries
    except OSError:
        return


def _stamp(entry: os.DirEntry[str]) -> Stamp:
    """A link to a file is stamped as that file, since a write through the link changes it."""
    info = entry.stat(follow_symlinks=entry.is_file())
    return Stamp(info.st_size, info.st_mtime_ns, info.st_mode, info.st_ino)


def _is_environment(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, marker)) for marker in _ENVIRONMENT_MARKERS)
