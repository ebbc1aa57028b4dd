"""A notebook's cells as one text, so that imports and data flow carry from cell to cell as they do in a script.

Each cell stands under a marker and a blank line. The text alone thus says which cell a line is in, however it was
edited and wherever it is stored.
"""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

KERNEL_FILE = "<cells>"  # what the cells of a running kernel are filed under

_NEWLINE = re.compile(r"\r\n|\r|\n")
_FIRST_PROMPT = re.compile(r"\s*(>>>|In \[\d+\]:)\s")
_PROMPT = re.compile(r"^\s*(>>>|In \[\d+\]:|\.{3,}:?)( |$)")
_MARKER = re.compile(r"# %% ── (?:cell |In\[)(\d+)\]? ──")


class Spot(NamedTuple):
    """A line as its author counts it."""

    line: int
    cell: int | None = None  # its place among all of a file's cells, or a kernel's execution count
    label: str = ""  # `cell 3` or `In[3]`

    @property
    def words(self) -> str:
        return f"{self.label}, line {self.line}" if self.label else f"line {self.line}"

    def __str__(self) -> str:
        return f"{self.label}:{self.line}" if self.label else str(self.line)


def is_notebook(file: str) -> bool:
    return file.lower().endswith(".ipynb")


def label(file: str, cell: int) -> str:
    """Return what the user calls a cell: `cell 3` in a file, and `In[3]` in a running kernel."""
    return f"In[{cell}]" if file == KERNEL_FILE else f"cell {cell}"


def lines_of(source: str) -> list[str]:
    """Split a cell into lines, without the pasted prompts and the common indentation that IPython ignores."""
    lines = _NEWLINE.split(source)
    if _FIRST_PROMPT.match(source):
        lines = [_PROMPT.sub("", line) for line in lines]
    first = next((line for line in lines if line.strip() and not line.lstrip().startswith(("#", "%%"))), "")
    return [line.removeprefix(first.removesuffix(first.lstrip())) for line in lines]


def join(file: str, cells: Mapping[int, Sequence[str]]) -> list[str]:
    """Return the lines of all the cells, each cell under its marker."""
    lines = []
    for cell, own in cells.items():
        lines += [f"# %% ── {label(file, cell)} ──", "", *unmarked(own)]
    return lines


def unmarked(lines: Sequence[str]) -> list[str]:
    """Add a space to any comment of the user's that would pass for a marker."""
    return [f"{line} " if _MARKER.fullmatch(line) else line for line in lines]


def split(lines: Sequence[str]) -> dict[int, list[str]]:
    """Undo `join`, after edits. Whatever has come to stand above the first marker is the first cell's."""
    cells: dict[int, list[str]] = {}
    own: list[str] = []
    for line in lines:
        if marker := _MARKER.fullmatch(line):
            own = cells[int(marker[1])] = [] if cells else own
        else:
            own.append(line)
    return {cell: own[1:] if own[:1] == [""] else own for cell, own in cells.items()}


def first_lines(lines: Sequence[str]) -> dict[int, int]:
    """Return the line of the text on which each cell begins."""
    return {int(marker[1]): index + 3 for index, line in enumerate(lines) if (marker := _MARKER.fullmatch(line))}


def spot(file: str, lines: Sequence[str], line: int) -> Spot:
    """Return the cell that a line of the joined text is in, and its number there."""
    if is_notebook(file) or file == KERNEL_FILE:
        for above in range(min(line, len(lines)), 0, -1):
            if marker := _MARKER.fullmatch(lines[above - 1]):
                return Spot(line - above - 1, int(marker[1]), label(file, int(marker[1])))
    return Spot(line)
