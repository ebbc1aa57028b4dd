"""The folder that a run writes to. A run never replaces another run's files."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from hotloop.errors import UsageError

POLICY_FILE = "policy.safetensors"
SETTINGS_FILE = "settings.toml"
RESULT_FILE = "result.json"
PROGRESS_FILE = "progress.csv"
EVENT_FILES = "events.out.tfevents.*.hotloop"
CHECKPOINT_FILE = "checkpoint.npz"
PREVIOUS_CHECKPOINT_FILE = "checkpoint.previous.npz"
_LOCK_FILE = ".lock"
_HALF_WRITTEN_FILES = ".*.partial"
_RUN_FILES = (POLICY_FILE, SETTINGS_FILE, RESULT_FILE, PROGRESS_FILE, CHECKPOINT_FILE, PREVIOUS_CHECKPOINT_FILE)


class RunFolder:
    """A place for one run. Nothing is created before `locked`, so a run that fails to start leaves it free."""

    def __init__(self, path: Path, *, numbered: bool = False, resume: bool = False) -> None:
        """With `numbered`, the folder is a new one of `path-1`, `path-2`, ... or, to `resume`, the last of them."""
        if numbered and resume and (latest := _latest_numbered(path)):
            path, numbered = latest, False
        self.path = path
        self._numbered = numbered
        self.resumes = resume and not numbered and os.path.isfile(path / SETTINGS_FILE)
        """Whether there is a run to go on with."""
        self._check_unused()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Create the folder and keep other runs out. The lock ends with the process, however that ends."""
        import filelock

        try:
            if self._numbered:
                self.path, self._numbered = _create_numbered(self.path), False
            self.path.mkdir(parents=True, exist_ok=True)
            lock = filelock.FileLock(self.path / _LOCK_FILE, timeout=0).acquire()
        except filelock.Timeout:
            raise UsageError(
                f"Another run is using {self.path}. Wait for it, or choose another --out folder."
            ) from None
        except OSError as error:
            raise UsageError(f"Cannot write to {self.path}: {error.strerror}. Choose another --out folder.") from None
        with lock:
            self._check_unused()
            if self.resumes:
                for leftover in self.path.glob(_HALF_WRITTEN_FILES):  # a kill may have left most of a checkpoint
                    leftover.unlink()
            yield

    def holds(self, name: str) -> bool:
        return os.path.lexists(self.path / name)

    def release(self) -> None:
        """Let another run have the folder, as this one failed before it saved anything worth keeping."""
        for path in (self.path / SETTINGS_FILE, self.path / PROGRESS_FILE, *self.path.glob(EVENT_FILES)):
            path.unlink(missing_ok=True)

    def _check_unused(self) -> None:
        if not self._numbered and not self.resumes and any(map(self.holds, _RUN_FILES)):
            advice = "Add --resume to go on with it, or choose" if self.holds(SETTINGS_FILE) else "Choose"
            raise UsageError(f"{self.path} already holds a run. {advice} another --out folder.")


def _latest_numbered(stem: Path) -> Path | None:
    prefix, numbers = f"{stem.name}-", []
    with suppress(OSError):
        suffixes = [name.removeprefix(prefix) for name in os.listdir(stem.parent) if name.startswith(prefix)]
        numbers = [int(suffix) for suffix in suffixes if suffix.isdecimal()]
    return stem.with_name(f"{prefix}{max(numbers)}") if numbers else None


def _create_numbered(stem: Path) -> Path:
    stem.parent.mkdir(parents=True, exist_ok=True)
    latest = _latest_numbered(stem)
    for number in count(1 if latest is None else int(latest.name.rpartition("-")[2]) + 1):
        path = stem.with_name(f"{stem.name}-{number}")
        with suppress(FileExistsError):
            path.mkdir()
            break
    return path
