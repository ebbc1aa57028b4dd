"""Keep a copy of the files that the kernel cannot protect, so that whatever a run changes can be had back."""

import contextlib
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from hotloop import text
from hotloop.errors import UsageError
from hotloop.launch import places
from hotloop.launch.folders import as_text, runs_folder
from hotloop.launch.job import Job
from hotloop.launch.script import kernel_guards_files
from hotloop.launch.snapshot import Stamp, stamp_of, stamped_files
from hotloop.recording.events import Guarded

MOST_BYTES = 5_000_000_000
MOST_FILES = 100_000

_MOST_NOTICES = 100
_WAY_OUT = "Start hotloop in a smaller folder, or pass --no-backup to run without the copy."


@contextlib.contextmanager
def watching_project(job: Job) -> Iterator[list[Guarded]]:
    """Copy the files that are at risk. Afterwards, keep the copies of those that changed and delete the rest.

    Yield a list, which at the end gets a notice of each file that "changed", and of the "backup" that has them.
    """
    notices: list[Guarded] = []
    before = _files_at_risk(job) if job.permissions.backup and not job.full else {}
    if not before:
        yield notices
        return
    folder = Path(tempfile.mkdtemp(prefix=time.strftime("backup-%Y%m%d-%H%M%S-"), dir=runs_folder()))
    _copy_all(before, folder)
    try:
        yield notices
    finally:
        changed = sorted(path for path, stamp in before.items() if stamp_of(path) != stamp)
        _keep_only({_copy_of(path, folder) for path in changed}, folder)
        notices += [Guarded("changed", as_text(path)) for path in changed[:_MOST_NOTICES]]
        if changed:
            notices.append(Guarded("backup", as_text(folder)))


def _files_at_risk(job: Job) -> dict[Path, Stamp]:
    """List the files that the script could change. Landlock leaves shared memory and --allow-write's paths open."""
    projects = [folder.resolve() for folder in job.project_folders]
    if kernel_guards_files(job):
        projects = [folder for folder in projects if folder.is_relative_to(places.SHARED_MEMORY)]
    in_memory = (pair for pair in stamped_files([places.SHARED_MEMORY]) if _is_a_saved_file(pair[0]))

    files: dict[Path, Stamp] = {}
    total = 0
    for source in (stamped_files([*projects, *job.permissions.writable]), in_memory):
        for path, stamp in source:
            if path in files or _is_our_output(path):
                continue
            files[path] = stamp
            total += stamp.size
            if total > MOST_BYTES or len(files) > MOST_FILES:
                raise UsageError(
                    "hotloop copies the files that it cannot protect before it runs a script, and it stopped at "
                    f"{path.parent}: they are over {text.size(MOST_BYTES)} or {MOST_FILES:,} files. {_WAY_OUT}"
                )
    return files


def _is_a_saved_file(path: Path) -> bool:
    """Tell our user's `model.pt` from the segments and semaphores that running programs keep in shared memory."""
    has_extension = path.suffix[1:2].isalpha() and path.suffix[1:].isalnum()
    return has_extension and not path.name.startswith("sem.") and os.access(path, os.W_OK)


def _is_our_output(path: Path) -> bool:
    """Recognise the log of `hotloop profile train.py > profile.log`."""
    with contextlib.suppress(OSError):
        return any(os.path.samestat(path.stat(), os.fstat(stream)) for stream in (1, 2))
    return False


def _copy_all(files: dict[Path, Stamp], folder: Path) -> None:
    try:
        for path in files:
            copy = _copy_of(path, folder)
            copy.parent.mkdir(parents=True, exist_ok=True)
            with contextlib.suppress(FileNotFoundError, PermissionError):  # it has just gone, or is another user's
                shutil.copy2(path, copy)
    except BaseException as error:
        shutil.rmtree(folder, ignore_errors=True)
        if isinstance(error, OSError):
            raise UsageError(f"Cannot copy the project's files to {folder}: {error.strerror}. {_WAY_OUT}") from None
        raise


def _copy_of(path: Path, folder: Path) -> Path:
    """The backup is laid out like a run's outputs."""
    start = Path.cwd().resolve()
    if path.is_relative_to(start):
        return folder / path.relative_to(start)
    return Path(folder, "_elsewhere", path.drive.strip(":\\"), *path.parts[1:])


def _keep_only(kept: set[Path], folder: Path) -> None:
    for parent, _, names in os.walk(folder, topdown=False):
        for copy in (Path(parent, name) for name in names):
            if copy not in kept:
                with contextlib.suppress(OSError):
                    copy.unlink()
        with contextlib.suppress(OSError):  # it holds a copy that is kept
            os.rmdir(parent)
