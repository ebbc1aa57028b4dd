"""The folder that a run writes to. It never replaces another run's files, or leaves half of one of its own."""

import os
from contextlib import suppress
from itertools import count
from pathlib import Path

from hotloop.errors import HotloopError, UsageError

POLICY_FILE = "policy.safetensors"
SETTINGS_FILE = "settings.toml"
RESULT_FILE = "result.json"


class RunFolder:
    """A place for one run. Nothing is created before `claim`, so a run that fails to start leaves it free."""

    def __init__(self, path: Path, *, numbered: bool = False) -> None:
        """With `numbered`, the folder is the first of `path-1`, `path-2`, ... that does not exist."""
        self.path = path
        self._numbered = numbered
        if not numbered and any(os.path.lexists(path / name) for name in (POLICY_FILE, SETTINGS_FILE, RESULT_FILE)):
            raise self._already_used()

    def claim(self, settings_toml: str) -> None:
        """Create the settings file. Of two runs that race for the folder, only one can."""
        try:
            if self._numbered:
                self.path = _create_numbered(self.path)
            self.path.mkdir(parents=True, exist_ok=True)
            with open(self.path / SETTINGS_FILE, "x", encoding="utf-8", errors="replace") as file:
                file.write(settings_toml)
        except OSError as error:
            if os.path.lexists(self.path / SETTINGS_FILE):
                raise self._already_used() from None
            raise UsageError(f"Cannot write to {self.path}: {error.strerror}. Choose another --out folder.") from None

    def release(self) -> None:
        """Let another run have the folder, as this one failed before it saved a policy."""
        (self.path / SETTINGS_FILE).unlink(missing_ok=True)

    def _already_used(self) -> UsageError:
        return UsageError(f"{self.path} already holds a run. Choose another --out folder, or delete that one.")


def _create_numbered(stem: Path) -> Path:
    stem.parent.mkdir(parents=True, exist_ok=True)
    for number in count(1):
        path = stem.with_name(f"{stem.name}-{number}")
        with suppress(FileExistsError):
            path.mkdir()
            break
    return path


def write_atomically(path: Path, content: bytes) -> None:
    """A reader, or a crash, sees the old file or the new one."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with open(partial, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        with suppress(OSError):
            partial.unlink()
        raise HotloopError(f"Cannot write {path}: {error.strerror}. Free some space or use another folder.") from None
