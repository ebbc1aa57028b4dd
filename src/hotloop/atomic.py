"""Write files so that a reader, or a crash, sees either the old content or all of the new."""

import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from hotloop.errors import HotloopError


@contextmanager
def replacing(path: Path, *, like: Path | None = None, keep_as: Path | None = None) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` once the block has ended without an error.

    It gets the mode and owner of `like`, or else the mode of the file that it replaces. The old file is renamed to
    `keep_as`, if that is given. A link stays a link, and its target is replaced. A device or a pipe is written to.
    """
    with _staging_path(path) as staged:
        if path.is_char_device() or path.is_fifo():
            with path.open("wb") as stream:
                yield stream
            return
        with _durable_file(staged, path, like) as file:
            yield file
        if keep_as is not None and path.exists():
            path.resolve().replace(keep_as)
        staged.replace(path.resolve())


def write_atomically(path: Path, content: bytes, *, like: Path | None = None) -> None:
    with replacing(path, like=like) as file:
        file.write(content)


def replace_together(contents: Mapping[Path, bytes]) -> None:
    """Replace existing files, keeping their modes and owners. None changes unless all of them could be written."""
    with ExitStack() as stack:
        staged = {}
        for path, content in contents.items():
            staged[path] = stack.enter_context(_staging_path(path))
            with _durable_file(staged[path], path, like=path) as file:
                file.write(content)
        for path in contents:
            staged[path].replace(path.resolve())


@contextmanager
def _staging_path(path: Path) -> Iterator[Path]:
    """Yield a free name beside `path`, and turn any failure to write into a message that names `path`."""
    staged = path.resolve().with_name(f".{secrets.token_hex(8)}.partial")
    try:
        yield staged
    except OSError as error:
        way_out = "Check the free space and the permissions, or use another folder."
        raise HotloopError(f"Cannot write {path}: {error.strerror}. {way_out}") from None
    finally:
        with suppress(OSError):
            staged.unlink()


@contextmanager
def _durable_file(staged: Path, path: Path, like: Path | None) -> Iterator[BinaryIO]:
    with staged.open("xb") as file:
        if like is not None:
            _copy_owner(like, staged)
        if like is not None or path.exists():
            shutil.copymode(like or path, staged)
        yield file
        file.flush()
        os.fsync(file.fileno())


def _copy_owner(source: Path, target: Path) -> None:
    wanted, given = source.stat(), target.stat()
    if (wanted.st_uid, wanted.st_gid) != (given.st_uid, given.st_gid):
        try:
            os.chown(target, wanted.st_uid, wanted.st_gid)
        except PermissionError:
            raise HotloopError(
                f"{source} belongs to another user or group, and writing it would change that. Work on a copy of it."
            ) from None
