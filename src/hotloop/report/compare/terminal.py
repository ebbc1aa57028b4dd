"""`hotloop compare` in a terminal."""

from collections.abc import Iterator, Sequence
from typing import Any

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from hotloop import text
from hotloop.compare.comparison import Comparison, Row
from hotloop.report import layout
from hotloop.report.compare import words
from hotloop.report.layout import plain
from hotloop.report.paths import short
from hotloop.report.verify.words import times

_ROWS = 4
_WORTH_A_ROW = 0.02  # of the difference, or where there is none, of the time
_AMOUNTS = (">A", ">B", ">of the gap")
_NARROWEST_TABLE = 70  # for a column of source or shapes


def print_comparison(comparison: Comparison, console: Console, top: int | None = None) -> None:
    width = min(console.width, layout.WIDEST)
    differs = comparison.ratio.differs_from(1)
    accounts = [_lines(comparison, top, width), _operators(comparison, top, width)] if differs else []
    sections: list[Sequence[RenderableType]] = [
        [plain(words.verdict(comparison), "bold"), plain(words.certainty(comparison), "dim")],
        [_sides(comparison)],
        *([table] for table in (_work(comparison), _phases(comparison), *accounts) if table.rows),
        list(_findings(comparison)),
        [plain(note, "dim") for note in words.notes(comparison)],
    ]
    layout.show_sections(console, sections, width)
    console.print()
    for side in (comparison.a, comparison.b):
        closing = f"For all of {words.label(comparison, side)}: hotloop report {short(side.folder)}"
        console.print(plain(closing, "dim"), soft_wrap=True)


def _sides(comparison: Comparison) -> Table:
    table = layout.table("", ">", "", header=False)
    for side in (comparison.a, comparison.b):
        speed = f"{text.figure(1 / side.cost(comparison.unit))} {comparison.unit}s/s"
        table.add_row(plain(words.label(comparison, side), "bold"), speed, plain(side.name, "cyan"))
    return table


def _work(comparison: Comparison) -> Table:
    table, (a, b) = layout.table("Work", ">A", ">B", ""), comparison.work
    if a.environment and b.environment and a.environment != b.environment:
        table.add_row("environment", plain(a.environment[:24]), plain(b.environment[:24]))
    measures = {
        "updates per step": (a.updates, b.updates) if comparison.unit == "step" else (None, None),
        "batch size": (a.batch_size, b.batch_size),
        "parameters": (a.parameters, b.parameters),
        f"MFLOP per {comparison.unit}": (a.flops and a.flops / 1e6, b.flops and b.flops / 1e6),
    }
    for name, (first, second) in measures.items():
        if first or second:
            change = times(second / first) if first and second and abs(second / first - 1) > 0.05 else ""
            table.add_row(name, *("?" if x is None else text.figure(x) for x in (first, second)), plain(change, "bold"))
    return table


def _amounts(comparison: Comparison, row: Row[Any]) -> list[str]:
    share = comparison.share_of(row)
    sign = "-" if share < 0 else ""
    part = f"{sign}{text.percent(abs(share))}" if comparison.ratio.differs_from(1) else ""
    return [*(text.duration(seconds) if seconds else "-" for seconds in (row.a, row.b)), part]


def _worth_showing(comparison: Comparison, rows: Sequence[Row[Any]], top: int | None) -> list[Row[Any]]:
    return list(rows[:top]) if top else [row for row in rows[:_ROWS] if abs(comparison.share_of(row)) >= _WORTH_A_ROW]


def _phases(comparison: Comparison) -> Table:
    differs, total = comparison.ratio.differs_from(1), comparison.total
    table = layout.table(f"Time per {comparison.unit}", *_AMOUNTS[:2], _AMOUNTS[2] if differs else ">", "")
    for row in comparison.phases if differs else sorted(comparison.phases, key=lambda row: -row.a):
        is_costly = max(row.a, row.b) >= _WORTH_A_ROW * max(total.a, total.b)
        if is_costly or (differs and abs(comparison.share_of(row)) >= _WORTH_A_ROW):
            table.add_row(row.key, *_amounts(comparison, row))
    table.add_row("all", *_amounts(comparison, total)[:2], style="bold")
    return table


def _lines(comparison: Comparison, top: int | None, width: int) -> Table:
    """A line is named on the side where it costs more. If the other side words it differently, that follows."""
    table = layout.table("Lines", *_AMOUNTS, "")
    for row in _worth_showing(comparison, comparison.lines, top):
        shown: list[str] = []
        places = list(zip((comparison.a, comparison.b), row.key, strict=True))
        for side, place in reversed(places) if row.b > row.a else places:
            if place and (source := side.first.program.text(*place).strip()) not in shown:
                where = f"{words.label(comparison, side)} {words.place_in(side, place)}"
                name = plain(where, "dim" if shown else "cyan")
                amounts = [""] * 3 if shown else _amounts(comparison, row)
                table.add_row(name, *amounts, plain(source if width >= _NARROWEST_TABLE else "", "dim", one_line=True))
                shown.append(source)
    return table


def _operators(comparison: Comparison, top: int | None, width: int) -> Table:
    is_wide = width >= _NARROWEST_TABLE
    table = layout.table("Operators", *_AMOUNTS, "input shapes" if is_wide else "")
    for row in _worth_showing(comparison, comparison.operators, top):
        shapes = " ".join(map(text.shape, row.key[1])) if is_wide else ""
        table.add_row(plain(row.key[0][:36]), *_amounts(comparison, row), plain(shapes, "dim", one_line=True))
    return table


def _findings(comparison: Comparison) -> Iterator[RenderableType]:
    for side in (comparison.slower, comparison.faster):
        if findings := comparison.only_in(side):
            yield plain(f"Only {words.label(comparison, side)} has", "bold underline")
        for finding in findings:
            is_about_time = finding.rule.kind == "time" or finding.share >= _WORTH_A_ROW
            cost = f"wastes {text.percent(finding.share)}" if is_about_time else finding.rule.kind
            place = plain(words.place_in(side, (finding.file, finding.focus_line)), "cyan")
            yield Text("  ").join([plain(finding.rule.name, "bold yellow"), place, plain(cost)])
            yield Padding(plain(finding.evidence), (0, 0, 0, 4), expand=False)
            yield Padding(plain(finding.mend, "green"), (0, 0, 0, 4), expand=False)
