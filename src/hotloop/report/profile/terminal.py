"""The report in a terminal. The short form gives the leading finding of each kind in full, and `--all` gives all."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from hotloop import text
from hotloop.analysis.tables import OperatorCost
from hotloop.report import layout, manual
from hotloop.report.layout import plain
from hotloop.report.profile import words
from hotloop.report.profile.notes import notes
from hotloop.report.profile.summary import Summary
from hotloop.report.profile.verdict import verdict
from hotloop.rules.learning import gravest_first
from hotloop.rules.rule import Finding

SortKey = Literal["total", "per-call", "calls"]

_BAR_CELLS = 20
_SMALLEST_PHASE = 0.005
_LEADING_SHARE = 0.1  # a finding this costly puts its kind first
_NARROWEST_TABLE = 60  # for a column of source or shapes
_SHORTEST_MEND = 30  # cells; any less says nothing
_LONGEST_PLACE, _LONGEST_NAME = 40, 50
_MOST_OTHER_PLACES = 5
_GUTTER = 8  # cells, for a line's number and the bar after it
_ROWS, _ROWS_WHEN_ASKED = 3, 10
_LAUNCHES_PER_ROUND_TRIP = 3  # a transfer or a synchronisation costs about this many launches
_OPERATOR_TITLES = {
    "window": "Operators (scaled up)",
    "script": "Operators (your profiler)",
    "counts": "Operators (not timed)",
}
_COLOURS = {"time": "yellow", "memory": "magenta", "fault": "red"}


@dataclass(frozen=True)
class View:
    """What the options `--sort`, `--top` and `--all` ask for."""

    sort: SortKey = "total"
    top: int | None = None
    everything: bool = False

    @property
    def rows(self) -> int:
        """The number of rows in each table."""
        return self.top or (_ROWS_WHEN_ASKED if self.everything else _ROWS)


def print_report(summary: Summary, console: Console, view: View) -> None:
    """Print the report. Paths and commands are not wrapped, so that they can be copied."""
    width = min(console.width, layout.WIDEST)
    tables = (_lines(summary, view), _functions(summary, view), _operators(summary, view), _traffic(summary, view))
    sections: list[Sequence[RenderableType]] = [
        [plain(verdict(summary), "bold"), plain(words.measurement(summary), "dim")],
        [_phases(summary, width, console.options.ascii_only)],
        list(_findings(summary, view, width)),
        *([table if width >= _NARROWEST_TABLE else _narrowed(table)] for table in tables if table.rows),
        [_answers(summary), *(plain(note, "dim") for note in notes(summary))],
    ]
    layout.show_sections(console, sections, width)
    console.print(plain(f"Recorded in {summary.short(summary.folder)}.", "dim"), soft_wrap=True)
    if not view.everything:
        layout.show(console, plain("For more: hotloop report --all, or --html FILE", "dim"), width)
    if summary.fast_path:
        differences = "; ".join(summary.fast_path.differences)
        layout.show(console, plain(f"\nA similar agent on the fast path ({differences}):"), width)
        console.print(plain(summary.fast_path.command, "cyan"), soft_wrap=True)


def _narrowed(table: Table) -> Table:
    """Let the first column give way to the figures, and drop the last."""
    table.columns.pop()
    table.columns[0].ratio = 1
    return table


def _phases(summary: Summary, width: int, ascii_only: bool) -> RenderableType:
    full, empty = ("#", ".") if ascii_only else ("█", "░")
    length = max(0, min(_BAR_CELLS, width - len("checkpoint  100%")))
    cells = []
    for phase, share in summary.phases(_SMALLEST_PHASE):
        filled = round(share * length)
        bar = [(full * filled, "cyan"), (empty * (length - filled), "dim")]
        cells.append(Text.assemble(f"{phase:<11}", *bar, f"{text.percent(share):>5}"))
    columns = max(1, (width + 3) // (len(cells[0]) + 3))
    rows = math.ceil(len(cells) / columns)
    return Text("\n").join(Text("   ").join(cells[row::rows]) for row in range(rows))


def _findings(summary: Summary, view: View, width: int) -> Iterator[RenderableType]:
    major = summary.findings.major
    leading_kind = major[0].rule.kind if major and major[0].share >= _LEADING_SHARE else None
    for kind in sorted(manual.SECTIONS, key=lambda kind: (kind != "fault", kind != leading_kind)):
        findings = gravest_first(major) if kind == "fault" else [one for one in major if one.rule.kind == kind]
        if findings:
            yield plain(manual.SECTIONS[kind], "bold underline")
        for finding in findings:
            if view.everything or finding is findings[0] or finding is major[0]:
                yield _heading(summary, finding, mend_within=0)
                yield from _explanation(summary, finding, width)
            else:
                yield _heading(summary, finding, mend_within=width)
    if minor := words.minor_findings(summary, with_places=view.everything):
        yield plain(minor, "dim")


def _heading(summary: Summary, finding: Finding, mend_within: int) -> Text:
    parts = [
        plain(finding.rule.name, f"bold {_COLOURS[finding.rule.kind]}"),
        plain(summary.place(finding.file, finding.focus_line), "cyan"),
        plain(words.cost(summary, finding)),
    ]
    heading, mend = Text("  ").join(filter(None, parts)), plain(f"  {finding.mend}", "dim")
    if (room := mend_within - heading.cell_len) >= _SHORTEST_MEND:
        mend.truncate(room, overflow="ellipsis")
        heading.append(mend)
    return heading


def _explanation(summary: Summary, finding: Finding, width: int) -> Iterator[RenderableType]:
    program = summary.profile.program
    source = {line: program.text(finding.file, line) for line in (finding.line, finding.focus_line)}
    if not re.match(r"\s*(for|while) ", source[finding.line]):
        source = {finding.focus_line: source[finding.focus_line]}
    indent = min(len(line) - len(line.lstrip()) for line in source.values())
    for number, line in source.items():
        yield Text.assemble(
            (f"{program.spot(finding.file, number).line:>5} | ", "dim"),
            plain(line[indent:].rstrip()),
            no_wrap=True,
            overflow="ellipsis",
        )
    start, end = (plain(source[finding.focus_line][indent:column]).cell_len for column in finding.columns)
    room = width - _GUTTER
    carets = " " * min(start, room - 1) + "^" * max(1, min(end, room) - start)
    marker = Text.assemble(("      | ", "dim"), (carets, _COLOURS[finding.rule.kind]), no_wrap=True, overflow="crop")
    evidence = plain(finding.evidence + _other_places(summary, finding))
    if marker.cell_len + 1 + evidence.cell_len <= width:
        yield Text.assemble(marker, " ", evidence)
    else:
        yield from (marker, Padding(evidence, (0, 0, 0, _GUTTER), expand=False))
    yield Padding(plain(finding.mend, "green"), (0, 0, 0, _GUTTER), expand=False)


def _other_places(summary: Summary, finding: Finding) -> str:
    places = [
        str(summary.profile.program.spot(file, line)) if file == finding.file else summary.place(file, line)
        for file, line in finding.also[:_MOST_OTHER_PLACES]
    ]
    if not places:
        return ""
    return f" (also line {', '.join(places)})" if places[0].isdigit() else f" (also {', '.join(places)})"


def _place(summary: Summary, file: str, line: int) -> Text:
    return plain(summary.place(file, line)[-_LONGEST_PLACE:], "cyan")


def _source(summary: Summary, file: str, line: int) -> Text:
    return plain(summary.profile.program.text(file, line).strip(), "dim", one_line=True)


def _lines(summary: Summary, view: View) -> Table:
    profile = summary.profile
    table = layout.table("Costliest lines", ">time", "phase", "")
    for cost in profile.lines[: view.rows]:
        share = text.percent(cost.seconds / (profile.span.seconds or 1.0))
        table.add_row(_place(summary, cost.file, cost.line), share, cost.phase, _source(summary, cost.file, cost.line))
    return table


def _functions(summary: Summary, view: View) -> Table:
    """List the library functions. The short form has them only under a framework, and then has twice the rows."""
    profile = summary.profile
    table = layout.table("Costliest library functions", ">time", "phase", "from")
    if view.everything or words.hides_its_lines(profile):
        for function in profile.functions[: view.top or max(view.rows, 2 * _ROWS)]:
            name = plain(words.function_name(function)[:_LONGEST_NAME])
            share = text.percent(profile.share_of(function.slices))
            table.add_row(name, share, function.phase, plain(words.origin(summary, function), "cyan", one_line=True))
    return table


def _operators(summary: Summary, view: View) -> Table:
    operators = summary.profile.operators
    on_gpu = any(row.gpu_seconds for row in operators.rows)

    def size(row: OperatorCost) -> float:
        seconds = max(row.seconds, row.gpu_seconds)
        return {"total": seconds, "per-call": seconds / row.calls, "calls": row.calls}[view.sort]

    gpu_column = [">on GPU"] if on_gpu else []
    title = _OPERATOR_TITLES[operators.source]
    table = layout.table(title, ">total", ">per call", *gpu_column, ">calls", "input shapes")
    # A script that runs its own profiler is run for this table, so it gets the long one.
    rows = view.top or (_ROWS_WHEN_ASKED if operators.source == "script" else view.rows)
    for row in sorted(operators.rows, key=size, reverse=True)[:rows]:
        times = [row.seconds, row.seconds / row.calls, *([row.gpu_seconds] if on_gpu else [])]
        durations = [text.duration(time) if time else "" for time in times]
        shapes = plain(" ".join(map(text.shape, row.shapes)), "dim", one_line=True)
        table.add_row(plain(row.name[:_LONGEST_PLACE]), *durations, f"{row.calls:,.0f}", shapes)
    return table


def _traffic(summary: Summary, view: View) -> Table:
    profile = summary.profile
    table = layout.table(f"GPU traffic per {profile.unit}", ">launches", ">transfers", ">syncs", "")

    def cost(place: tuple[str, int]) -> float:
        traffic = profile.gpu.lines[place]
        return traffic.launches + _LAUNCHES_PER_ROUND_TRIP * (traffic.transfers + traffic.syncs)

    places = sorted(profile.gpu.lines, key=cost, reverse=True) if view.everything or profile.gpu.name else []
    for place in places[: view.rows]:
        traffic = profile.gpu.lines[place]
        counts = (text.figure(count / profile.units) for count in (traffic.launches, traffic.transfers, traffic.syncs))
        table.add_row(_place(summary, *place), *counts, _source(summary, *place))
    return table


def _answers(summary: Summary) -> Table:
    table = layout.table("", "", header=False)
    for label, answer in words.answers(summary).items():
        table.add_row(plain(label, "bold"), plain(answer))
    return table
