"""Write a version out. No other part of `hotloop fix` touches the user's files."""

import contextlib
import itertools
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from hotloop.errors import HotloopError, UsageError
from hotloop.fix.version import Version
from hotloop.recording.files import RUNS_FOLDER


def check_output(output: Path, script: Path) -> None:
    """Refuse a bad path before the search, rather than after it."""
    if output.is_dir() or not output.parent.is_dir() or not os.access(output.parent, os.W_OK):
        raise UsageError(f"Cannot write {output}. Give --output a file in a folder that exists and is writable.")
    if not script.is_file():
        raise UsageError("--output needs a script that is a file. Use --write for a module or a folder.")
    if output.exists() and output.samefile(script):
        raise UsageError(f"--output would overwrite {script}. Use --write, which keeps a backup.")


def write_in_place(version: Version) -> dict[Path, Path]:
    """Returns each changed file's backup. Either every file is replaced, or none is."""
    targets = {Path(file).resolve(): file for file in version.changed}
    backups: dict[Path, Path] = {}
    with _explaining_errors(), contextlib.ExitStack() as undo:
        for path, file in targets.items():
            if not path.is_file() or path.read_bytes() != version.originals[file]:
                raise HotloopError(f"{path} changed while hotloop worked, so nothing was written. Run it again.")
            if not os.access(path, os.W_OK):
                raise HotloopError(f"{path} is read-only, so nothing was written. Make it writable, or use --output.")
        for path, file in targets.items():
            backups[path] = _back_up(path, version.originals[file])
            undo.callback(backups[path].unlink)
        for path, file in targets.items():
            _replace(path, version.contents[file])
            undo.callback(_replace, path, version.originals[file])
        undo.pop_all()
    return backups


def write_copy(version: Version, script: Path, output: Path) -> list[Path]:
    """The script goes to `output`. A fixed file that it imports goes to the same place relative to that."""
    home = script.resolve().parent
    contents = {Path(file).resolve(): content for file, content in version.contents.items()}
    copies = {output: contents.get(script.resolve()) or script.read_bytes()}
    for path in (Path(file).resolve() for file in version.changed):
        if path == script.resolve():
            continue
        if not path.is_relative_to(home) or output.resolve().parent == home:
            raise UsageError(
                f"A fix is in {path}, which a script at {output} would not import from a copy. "
                "Use --write, or give --output a file in another folder."
            )
        copies[output.parent / path.relative_to(home)] = contents[path]
    for path in copies:
        if path.resolve() in contents:
            raise UsageError(f"--output would overwrite {path}, which the script uses. Give it another name.")
    with _explaining_errors():
        for path, content in copies.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            if path != output and path.exists() and path.read_bytes() != content:
                _back_up(path, path.read_bytes())
            _replace(path.resolve(), content, like=script)
    return list(copies)


def keep_patch(patch: bytes) -> Path | None:
    """So that minutes of work need not be repeated. None where the project is read-only."""
    path = Path(RUNS_FOLDER, f"{time.strftime('%Y%m%d-%H%M%S')}-fix.patch")
    try:
        path.write_bytes(patch)
    except OSError:
        return None
    return path


def _back_up(path: Path, content: bytes) -> Path:
    for number in itertools.count(1):
        backup = path.with_name(f"{path.name}.orig{number if number > 1 else ''}")
        with contextlib.suppress(FileExistsError), backup.open("xb") as file:
            shutil.copymode(path, backup)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
            break
    return backup


def _replace(path: Path, content: bytes, like: Path | None = None) -> None:
    descriptor, staged = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        shutil.copymode(path if path.exists() or like is None else like, staged)
        os.replace(staged, path)
    finally:
        Path(staged).unlink(missing_ok=True)


@contextlib.contextmanager
def _explaining_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        problem = f"Cannot write {error.filename or 'the result'}: {error.strerror}"
        raise HotloopError(f"{problem}. Check the folder's permissions and free space.") from None
