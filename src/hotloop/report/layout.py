"""What every report in a terminal is built from. All text goes through `Text`, so none of it is read as markup."""

import os
from collections.abc import Iterable, Sequence

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from hotloop import text

WIDEST = 120
_ROWS_WITHOUT_A_TERMINAL = 50


def standard_output() -> Console:
    """A file or a pipe has no size, and is taken for a large window."""
    console = Console(highlight=False)
    if not console.is_terminal:
        width = console.width if "COLUMNS" in os.environ else WIDEST
        console.size = (width, console.height if "LINES" in os.environ else _ROWS_WITHOUT_A_TERMINAL)
    return console


def plain(content: str, style: str = "", one_line: bool = False) -> Text:
    safe = text.printable(content.expandtabs(4))
    return Text(safe, style=style, no_wrap=one_line, overflow="ellipsis" if one_line else "fold")


def table(*columns: str, header: bool = True) -> Table:
    """Columns whose names start with `>` hold figures. The last takes the room that is left."""
    grid = Table(box=None, pad_edge=False, show_header=header, header_style="bold", expand=True)
    for number, column in enumerate(columns, start=1):
        last = number == len(columns)
        grid.add_column(
            column.lstrip(">"),
            justify="right" if column.startswith(">") else "left",
            no_wrap=not last,
            ratio=1 if last else None,
        )
    return grid


def show(console: Console, part: RenderableType, width: int) -> None:
    """Print a part without the spaces that tables are padded with."""
    for segments in console.render_lines(part, console.options.update(width=width), pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        console.print(line, soft_wrap=True)


def show_sections(console: Console, sections: Iterable[Sequence[RenderableType]], width: int) -> None:
    """Print each section that has any parts, after a blank line."""
    for section in filter(None, sections):
        console.print()
        for part in section:
            show(console, part, width)
