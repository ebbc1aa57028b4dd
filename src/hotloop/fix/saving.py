"""Write a version out. No other part of `hotloop fix` touches the user's files."""

import contextlib
import itertools
import os
import shutil
import time
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from hotloop.atomic import replace_together, write_atomically
from hotloop.errors import HotloopError, UsageError
from hotloop.fix.version import Version
from hotloop.launch.folders import runs_folder
from hotloop.launch.job import Job
from hotloop.verify.script import Script


class Written(NamedTuple):
    """A file that was written, and where its earlier content is now, if it had any."""

    path: Path
    backup: Path | None
    is_fixed: bool = True  # otherwise it is a plain copy


class KeptPatch(NamedTuple):
    """A saved diff, and the folder from which its paths start."""

    path: Path
    root: Path


def check_output(output: Path, script: Path) -> None:
    """Refuse a bad path before the search, rather than after it."""
    if os.path.isdir(output) or not os.path.isdir(output.parent) or not os.access(output.parent, os.W_OK):
        raise UsageError(f"Cannot write {output}. Give --output a file in a folder that exists and is writable.")
    if not script.is_file():
        raise UsageError("--output needs a script that is a file. Use --write for a module or a folder.")
    if output.exists() and output.samefile(script):
        raise UsageError(f"--output would overwrite {script}. Use --write, which keeps a backup.")
    if str(output.resolve()) in Script(Job(str(script))).sources():
        raise UsageError(f"--output would overwrite {output}, which the script imports. Give it another name.")
    if output.exists() and not (output.is_file() and output.suffix == script.suffix):
        raise UsageError(f"--output would overwrite {output}, which is no script. Give it another name.")


def write_in_place(version: Version) -> list[Written]:
    """Replace every changed file, or none of them."""
    contents = {Path(file).resolve(): content for file, content in version.changed.items()}
    for file in version.changed:
        path = Path(file).resolve()
        if not path.is_file() or path.read_bytes() != version.originals[file]:
            raise HotloopError(f"{path} changed while hotloop worked, so nothing was written. Run it again.")
        if not os.access(path, os.W_OK):
            raise HotloopError(f"{path} is read-only, so nothing was written. Make it writable, or use --output.")
    backups = _write_all(contents, {})
    return [Written(path, backups[path]) for path in contents]


def write_copy(version: Version, script: Path, output: Path) -> list[Written]:
    """Write the script to `output`. In another folder, the files that it imports go along, so that it runs there."""
    main = script.resolve()
    fixed = {Path(file).resolve(): content for file, content in version.changed.items()}
    sources = {output.resolve(): main} | _imports_to_copy(version, main, output.resolve().parent, fixed)
    for path in sources:
        if path in sources.values() or path in fixed:
            raise UsageError(f"--output would overwrite {path}, which the script uses. Give it another name or folder.")
    contents = {path: fixed[source] if source in fixed else source.read_bytes() for path, source in sources.items()}
    backups = _write_all(contents, sources)
    return [Written(path, backups.get(path), source in fixed) for path, source in sources.items()]


def keep_patch(version: Version, name: str = "fix") -> KeptPatch | None:
    """Save a version's diff, so that minutes of work need not be repeated. Return None in a read-only project."""
    if folder := runs_folder():
        path = _free_name(folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{name}{number}.patch" for number in _numbers())
        root = _folder_holding(version.changed)
        with contextlib.suppress(HotloopError):
            write_atomically(path, version.diff({file: os.path.relpath(file, root) for file in version.changed}))
            return KeptPatch(path, root)
    return None


def _folder_holding(files: Collection[str]) -> Path:
    """Prefer the working directory. `patch` refuses a file outside the folder where it runs."""
    folders = [Path(os.path.abspath(file)).parent for file in files]
    if all(folder.is_relative_to(Path.cwd()) for folder in folders):
        return Path.cwd()
    return Path(os.path.commonpath(folders))


def _imports_to_copy(version: Version, main: Path, folder: Path, fixed: dict[Path, bytes]) -> dict[Path, Path]:
    """Map the place of each copy to the file that it is a copy of."""
    home = main.parent
    for path in fixed.keys() - {main}:
        if folder == home or not path.is_relative_to(home):
            raise UsageError(
                f"A fix is in {path}, which a script in {folder} would not import from a copy. "
                "Use --write, or give --output a file in another folder."
            )
    if folder == home:
        return {}
    imported = map(Path, Script(Job(str(main))).sources(map(os.path.realpath, version.contents)))
    return {folder / path.relative_to(home): path for path in imported if path != main and path.is_relative_to(home)}


def _write_all(contents: dict[Path, bytes], modes_from: dict[Path, Path]) -> dict[Path, Path]:
    """Write every file, with a backup of each that had other content, or else leave all as it was."""
    backups: dict[Path, Path] = {}
    try:
        with contextlib.ExitStack() as undo:
            earlier = {path: path.read_bytes() for path in contents if path.exists()}
            replaced = {path: contents[path] for path in earlier if earlier[path] != contents[path]}
            for path in replaced:
                backups[path] = _free_name(path.with_name(f"{path.name}.orig{number}") for number in _numbers())
                write_atomically(backups[path], earlier[path], like=path)
                undo.callback(_restore, path, backups[path])
            for path in contents.keys() - earlier.keys():
                path.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(path, contents[path])
                undo.callback(path.unlink)
                shutil.copymode(modes_from[path], path)
            replace_together(replaced)
            undo.pop_all()
    except OSError as error:
        problem = f"Cannot write {error.filename or 'the result'}: {error.strerror}"
        raise HotloopError(f"{problem}. Check the folder's permissions and free space.") from None
    return backups


def _restore(path: Path, backup: Path) -> None:
    """A rename needs no free space, and the backup has the file's mode and owner."""
    if path.read_bytes() == backup.read_bytes():
        backup.unlink()
    else:
        backup.replace(path)


def _numbers() -> Iterable[str]:
    return itertools.chain([""], map(str, itertools.count(2)))


def _free_name(paths: Iterable[Path]) -> Path:
    return next(path for path in paths if not os.path.lexists(path))
