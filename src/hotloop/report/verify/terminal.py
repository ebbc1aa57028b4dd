"""`hotloop verify` in a terminal. All text goes through `Text`, so nothing of the user's is read as markup."""

import textwrap
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.text import Text

from hotloop.report.layout import WIDEST, plain
from hotloop.report.paths import short
from hotloop.report.verify import words
from hotloop.verify.results import EditedLine
from hotloop.verify.verification import Verification

_LABEL_WIDTH = 11
_MOST_LINES = 8
_COLOURS = {"same": "green", "different": "red", "unknown": "yellow"}


def print_verification(result: Verification, console: Console) -> None:
    width = min(console.width, WIDEST)
    for part in _parts(result, width):
        console.print(part, width=width)


def labelled_rows(width: int, **rows: str) -> Text:
    """Wrap each text beside its label. An empty text gets no row."""
    lines = []
    for label, content in rows.items():
        for index, line in enumerate(textwrap.wrap(content, max(20, width - _LABEL_WIDTH))):
            lines.append(Text.assemble((f"  {'' if index else label}".ljust(_LABEL_WIDTH), "dim"), plain(line)))
    return Text("\n").join(lines)


def _parts(result: Verification, width: int) -> Iterator[Text]:
    check = result.check
    yield plain(f"\n{words.verdict(result)}", f"bold {_COLOURS[check.verdict]}")
    training = ""
    if check.evidence and check.difference:
        training = f"The training itself is the same on {words.extent(check.evidence)}."
    elif check.evidence:
        training = words.checked(check.evidence)
    when = words.circumstances(check.difference) if check.difference else ""
    if rows := labelled_rows(width, When=when, Checked=training, Speed=words.speed(result)):
        yield rows
    if result.blame and result.blame.lines:
        title = "The edit to blame" if result.blame.is_certain else "No single edit is to blame. These had run by then"
        yield from _edits(title, result.blame.lines, width)
    if check.untested:
        yield from _edits("Edits that never took effect", check.untested, width)
    if notes := words.notes(result):
        yield plain("\n" + "\n".join(notes), "yellow")


def _edits(title: str, lines: Sequence[EditedLine], width: int) -> Iterator[Text]:
    yield plain(f"\n{title}", "bold underline")
    for line in lines[:_MOST_LINES]:
        code = plain(f"+ {line.code}", "green") if line.is_new else plain(f"- {line.code}", "red")
        yield Text("  ").join([plain(f"{short(line.file)}:{line.spot}", "cyan"), code])
        if line.why:
            yield plain(textwrap.indent(textwrap.fill(words.sentence(f"It {line.why}"), max(20, width - 4)), "    "))
    if len(lines) > _MOST_LINES:
        yield plain(f"and {len(lines) - _MOST_LINES} more, which --json lists", "dim")
