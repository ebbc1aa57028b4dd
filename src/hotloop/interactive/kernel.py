"""File a kernel's cells as one text, as those of an `.ipynb` file are, so that imports and data flow carry over."""

import ast
import os
import re
import sys
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from hotloop.recording.events import AnyEvent, Captured, CaptureFellBack, Frame, LineRuns, Source, Stacks, Window
from hotloop.recording.model import Log
from hotloop.source import cells, magics
from hotloop.source.parsing import tree_of

_NUMBERED_FILE = re.compile(r"<ipython-input-(\d+)-")
_MOST_CELLS = 300


def shell() -> Any:
    """IPython's, or None."""
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def current_cell() -> int:
    return len(shell().history_manager.input_hist_raw) - 1


def with_cells_joined(log: Log) -> Log:
    history = shell().history_manager
    typed: list[str] = history.input_hist_raw
    # A kernel names a cell's file after a hash, which differs from front end to front end, so we go by the text.
    by_text = {text.strip(): number for number, text in enumerate(history.input_hist_parsed) if text.strip()}
    numbers = {}
    for source in log.all(Source):
        named = _NUMBERED_FILE.match(os.path.basename(source.path))
        number = by_text.get(source.text.strip()) or (int(named[1]) if named else 0)
        if 0 < number < len(typed) and not (os.path.exists(source.path) and "ipykernel" not in source.path):
            numbers[source.path] = number
    kept = _current_cells(typed, set(numbers.values()))
    lines = cells.join(cells.KERNEL_FILE, kept)
    tops = cells.first_lines(lines)
    # IPython drops the blank lines at the top of a cell.
    shifts = {path: tops[number] - 1 + _blank_lines(kept[number]) for path, number in numbers.items()}
    events = [_moved(event, shifts) for event in log.events if not (isinstance(event, Source) and event.path in shifts)]
    return Log([Source(cells.KERNEL_FILE, "".join(f"{line}\n" for line in lines)), *events])


def _current_cells(typed: list[str], ran: set[int]) -> dict[int, list[str]]:
    """Those that ran in the block, and those that no later one has replaced."""
    kept: dict[int, list[str]] = {}
    defined: set[str] = set()
    for number in sorted({*range(1, len(typed))[-_MOST_CELLS:], *ran}, reverse=True):
        lines = magics.to_python(cells.lines_of(typed[number]))
        names = _definitions(lines)
        if number in ran or (names is not None and lines not in kept.values() and not (names and names <= defined)):
            kept[number] = lines
            defined |= names or set()
    return dict(reversed(kept.items()))


def _definitions(lines: list[str]) -> set[str] | None:
    """None for a cell that is not Python."""
    tree = tree_of("\n".join(lines))
    return {node.name for node in tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef)} if tree else None


def _blank_lines(lines: list[str]) -> int:
    return next((index for index, line in enumerate(lines) if line.strip()), 0)


def _moved(event: AnyEvent, shifts: Mapping[str, int]) -> AnyEvent:
    def place(row: Frame | LineRuns | Captured | CaptureFellBack) -> dict[str, Any]:
        return {"file": cells.KERNEL_FILE, "line": row.line + shifts[row.file]} if row.file in shifts else {}

    if isinstance(event, Stacks):
        return replace(event, frames=[frame._replace(**place(frame)) for frame in event.frames])
    if isinstance(event, Window):
        return replace(event, lines=[replace(row, **place(row)) for row in event.lines])
    if isinstance(event, Captured | CaptureFellBack):
        return replace(event, **place(event))
    return event
