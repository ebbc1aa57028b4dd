"""Keep compiled code in files that appear all at once. This module does not import Numba.

A file starts with a checksum, since damaged machine code would crash the process, or worse.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from hotloop.atomic import write_atomically
from hotloop.errors import HotloopError

_VARIABLES = ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "LOCALAPPDATA")
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def load_code(name: str) -> bytes | None:
    """Return what is stored under a name, or None if it is missing or damaged."""
    try:
        stored = (_folder() / name).read_bytes()
    except (OSError, RuntimeError):
        return None
    checksum, code = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return code if hashlib.sha256(code).digest() == checksum else None


def store_code(name: str, code: bytes) -> None:
    """Store code under a name. If the folder is full or cannot be written, the next run compiles it again."""
    with suppress(OSError, RuntimeError, HotloopError):
        path = _folder() / name
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, hashlib.sha256(code).digest() + code)


def _folder() -> Path:
    """Return the folder that holds all of hotloop's compiled code. It may not exist, and may be deleted at any time.

    This raises RuntimeError if no variable names a folder and the user has no home.
    """
    chosen = next(filter(None, map(os.environ.get, _VARIABLES)), None)
    return Path(chosen or Path.home() / ".cache", "hotloop")
