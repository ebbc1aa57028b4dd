"""Save and open recordings."""

import gzip
import zlib
from pathlib import Path

import msgspec

from hotloop.errors import UsageError
from hotloop.recording.events import AnyEvent, Launch
from hotloop.recording.model import FORMAT, Log, Recording
from hotloop.recording.spool import LAUNCHER_FILE, SECOND_RUN_FOLDER, SpoolReader

RUNS_FOLDER = ".hotloop"
FILE_NAME = "recording.json.gz"

_LARGEST_BYTES = 500_000_000  # unpacked


class _Header(msgspec.Struct):
    hotloop_recording: int


class _File(_Header):
    launcher: list[AnyEvent]
    processes: list[list[AnyEvent]]
    second_run: list[list[AnyEvent]]


def save(recording: Recording, folder: Path) -> Path:
    """Pack a run into one file, and then remove the spools that it came from."""
    content = _File(
        FORMAT,
        recording.launcher.events,
        [log.events for log in recording.processes],
        [log.events for log in recording.second_run],
    )
    partial = folder / f"{FILE_NAME}.partial"
    partial.write_bytes(gzip.compress(msgspec.json.encode(content), 6))
    path = partial.replace(folder / FILE_NAME)
    SpoolReader(folder, "*.jsonl").delete()
    return path


def latest_run(directory: Path) -> Path:
    runs = [path.parent for name in (FILE_NAME, LAUNCHER_FILE) for path in (directory / RUNS_FOLDER).glob(f"*/{name}")]
    if not runs:
        raise UsageError(
            f"There is no recording in {directory / RUNS_FOLDER}. Name one, or run: hotloop profile SCRIPT"
        )
    return max(runs, key=lambda folder: folder.name)


def is_recording(path: Path) -> bool:
    """By its name, or for a folder by what is in it."""
    return any((path / name).exists() for name in (FILE_NAME, LAUNCHER_FILE)) if path.is_dir() else path.suffix == ".gz"


def load(path: Path) -> Recording:
    """Open a recording, or a run's folder, even one whose launcher was killed before it could pack it."""
    if path.is_dir() and not (path / FILE_NAME).exists():
        recording = _from_spools(path)
    else:
        recording = _from_file(path / FILE_NAME if path.is_dir() else path)
    launches = recording.launcher.all(Launch)
    if not launches:
        raise UsageError(f"{path} holds no recording. Name a folder in {RUNS_FOLDER}/, or its {FILE_NAME}.")
    _check_format(launches[0].format, path)
    return recording


def _from_spools(folder: Path) -> Recording:
    readers = [SpoolReader(folder, LAUNCHER_FILE), SpoolReader(folder), SpoolReader(folder / SECOND_RUN_FOLDER)]
    for reader in readers:
        reader.read()
    return Recording(next(iter(readers[0].logs), Log()), readers[1].logs, readers[2].logs)


def _from_file(path: Path) -> Recording:
    try:
        with gzip.open(path) as file:
            data = file.read(_LARGEST_BYTES + 1)
        if len(data) > _LARGEST_BYTES:
            raise UsageError(f"{path} unpacks to over {_LARGEST_BYTES // 10**6} MB, which no recording does.")
        _check_format(msgspec.json.decode(data, type=_Header).hotloop_recording, path)
        content = msgspec.json.decode(data, type=_File)
    except (gzip.BadGzipFile, EOFError, zlib.error, msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise UsageError(f"{path} is cut off, or is not a recording ({error}). Profile the script again.") from None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Recordings are in {RUNS_FOLDER}/.") from None
    return Recording(Log(content.launcher), list(map(Log, content.processes)), list(map(Log, content.second_run)))


def _check_format(version: int, path: Path) -> None:
    if version > FORMAT:
        raise UsageError(f"{path} has format {version}, and this hotloop reads up to {FORMAT}. Upgrade hotloop.")
