"""The files that the commands around training write."""

from pathlib import Path

from hotloop.cli.reporting import check_path
from hotloop.errors import HotloopError, UsageError

_KEPT_FILES = (".safetensors", ".npz", ".toml", ".csv", "result.json")


def check_picture_path(path: Path, suffixes: tuple[str, ...]) -> None:
    if path.suffix.lower() not in suffixes:
        raise UsageError(f"--output takes its format from the name. End {path} with {' or '.join(suffixes)}.")
    check_path(path, "--output", f"out{suffixes[0]}")


def check_result_path(path: Path | None) -> None:
    """A slip of the tab key must not cost a run its policy."""
    check_path(path, "--json", "out.json")
    if path is None or not path.exists() or not path.name.endswith(_KEPT_FILES):
        return
    if path.suffix != ".json" or path.with_name("settings.toml").exists():
        raise UsageError(f"--json would overwrite {path}. Give it a file name of its own, such as out.json.")


def write_result(path: Path | None, content: bytes) -> None:
    try:
        if path is not None:
            path.write_bytes(content)
    except OSError as error:
        raise HotloopError(f"Cannot write {path}: {error.strerror}. Give --json another file.") from None
