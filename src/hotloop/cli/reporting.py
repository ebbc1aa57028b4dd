"""The options and the last step that `profile` and `report` share."""

import os
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hotloop.errors import UsageError

if TYPE_CHECKING:
    from hotloop.recording.model import Recording


class Sort(str, Enum):
    total = "total"
    per_call = "per-call"
    calls = "calls"


JsonOption = Annotated[Path | None, typer.Option("--json", metavar="FILE", help="Write the report as JSON too.")]
SortOption = Annotated[Sort, typer.Option(help="The order of the operator table.")]
TopOption = Annotated[int | None, typer.Option(min=1, metavar="N", help="Rows in each table.")]
AllOption = Annotated[bool, typer.Option("--all", help="Show every finding in full, and longer tables.")]
IgnoreOption = Annotated[list[str] | None, typer.Option(metavar="RULE", help="Silence a rule. Can be repeated.")]


def checked_rules(names: list[str] | None) -> list[str]:
    from hotloop.rules import rule_named

    return [rule_named(name.strip()).name for given in names or () for name in given.split(",")]


def check_json_path(path: Path | None) -> None:
    """Refuse a bad path before the run, rather than after it."""
    if path is None:
        return
    if path.is_dir() or not path.parent.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise UsageError(f"Cannot write {path}. Give --json a file in a folder that exists and is writable.")
    if path.suffix in (".py", ".ipynb") and path.exists():
        raise UsageError(f"--json would overwrite {path}. Give it a file name of its own, such as report.json.")


def show(
    recording: "Recording",
    folder: Path,
    ignored: list[str],
    json_path: Path | None,
    sort: Sort,
    top: int | None,
    everything: bool,
) -> None:
    from rich.console import Console

    from hotloop.report.json import to_json
    from hotloop.report.summary import summarise
    from hotloop.report.terminal import View, print_report

    summary = summarise(recording, folder, ignored)
    if json_path is not None:
        try:
            json_path.write_bytes(to_json(summary))
        except OSError as error:
            raise UsageError(
                f"Cannot write {json_path}: {error.strerror}. Try again with: hotloop report --json FILE"
            ) from None
    console = Console(highlight=False)
    if not console.is_terminal and "COLUMNS" not in os.environ:
        console.width = 120
    print_report(summary, console, View(sort.value, top, everything))
