"""The report in a terminal. All text goes through `Text`, so nothing of the user's is read as markup."""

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
from hotloop.report import words
from hotloop.report.notes import notes
from hotloop.report.summary import Summary
from hotloop.rules.rule import Finding

SortKey = Literal["total", "per-call", "calls"]

_WIDEST = 120
_BAR_CELLS = 20
_FINDINGS_IN_FULL = 2
_LINES = 4
_OPERATORS, _OPERATORS_WHEN_ASKED = 4, 10
_COLOURS = {"time": "yellow", "memory": "magenta", "fault": "red"}


@dataclass(frozen=True)
class View:
    sort: SortKey = "total"
    top: int | None = None  # rows in each table
    everything: bool = False


def print_report(summary: Summary, console: Console, view: View) -> None:
    width = min(console.width, _WIDEST)
    tables = filter(None, (_lines(summary, view), _operators(summary, view), _traffic(summary, view)))
    sections: tuple[Sequence[RenderableType], ...] = (
        [_plain(words.verdict(summary), "bold"), _plain(words.measurement(summary), "dim")],
        [_phases(summary, width, console.options.ascii_only)],
        list(_findings(summary, view, width)),
        *([table] for table in tables),
        [_answers(summary, view), *(_plain(note, "dim") for note in notes(summary))],
    )
    for section in filter(None, sections):
        console.print()
        for part in section:
            _print(console, part, width)
    more = "" if view.everything else " For more: hotloop report --all"
    console.print(_plain(f"Recorded in {summary.short(summary.folder)}.{more}", "dim"), soft_wrap=True)
    if summary.fast_path:
        console.print(
            _plain(f"\nA similar agent on the fast path ({'; '.join(summary.fast_path.differences)}):"), width=width
        )
        console.print(_plain(summary.fast_path.command, "cyan"), soft_wrap=True)


def _print(console: Console, part: RenderableType, width: int) -> None:
    """Line by line, without the spaces that tables are padded with."""
    for segments in console.render_lines(part, console.options.update(width=width), pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        console.print(line, soft_wrap=True)


def _plain(content: str, style: str = "", one_line: bool = False) -> Text:
    safe = text.printable(content.expandtabs(4))
    return Text(safe, style=style, no_wrap=one_line, overflow="ellipsis" if one_line else "fold")


def _table(*columns: str, header: bool = True) -> Table:
    """Columns whose names start with `>` hold figures. The last takes the room that is left."""
    table = Table(box=None, pad_edge=False, show_header=header, header_style="bold", expand=True)
    for column in columns:
        last = column is columns[-1]
        table.add_column(
            column.lstrip(">"),
            justify="right" if column.startswith(">") else "left",
            no_wrap=not last,
            ratio=1 if last else None,
        )
    return table


def _phases(summary: Summary, width: int, ascii_only: bool) -> RenderableType:
    shares = sorted(summary.profile.shares.items(), key=lambda pair: -pair[1])
    full, empty = ("#", ".") if ascii_only else ("█", "░")
    cells = []
    for phase, share in shares:
        if share >= 0.005:
            filled = round(share * _BAR_CELLS)
            bar = [(full * filled, "cyan"), (empty * (_BAR_CELLS - filled), "dim")]
            cells.append(Text.assemble(f"{phase:<11}", *bar, f"{text.percent(share):>5}"))
    columns = max(1, (width + 3) // (len(cells[0]) + 3))
    rows = -(-len(cells) // columns)
    return Text("\n").join(Text("   ").join(cells[row::rows]) for row in range(rows))


def _findings(summary: Summary, view: View, width: int) -> Iterator[RenderableType]:
    major = summary.findings.major
    groups = {"time": "Speed", "memory": "Memory", "fault": "Silent faults"}
    kinds = sorted(groups, key=lambda kind: not (major and major[0].share >= 0.1 and major[0].rule.kind == kind))
    for kind in kinds:
        findings = [finding for finding in major if finding.rule.kind == kind]
        if findings:
            yield _plain(groups[kind], "bold underline")
        for rank, finding in enumerate(findings):
            in_full = (
                view.everything or kind != "time" or (rank < _FINDINGS_IN_FULL and (rank == 0 or finding.gain >= 1.15))
            )
            yield _heading(summary, finding, finding is major[0], brief=not in_full)
            if in_full:
                yield from _explanation(summary, finding, width)
    if summary.findings.minor:
        seen = dict.fromkeys(
            f"{found.rule.name} {summary.place(found.file, found.focus_line)}" for found in summary.findings.minor
        )
        names = seen if view.everything else dict.fromkeys(found.rule.name for found in summary.findings.minor)
        yield _plain(f"Seen, at under 2% each: {', '.join(names)}.", "dim")


def _heading(summary: Summary, finding: Finding, is_first: bool, brief: bool) -> Text:
    cost = ""
    if finding.gpu_only:
        cost = "a cost that only a GPU would pay"
    elif finding.rule.kind == "time" or finding.share >= 0.02:
        gain = f"about {text.rough(finding.gain)}×" if finding.gain >= 1.05 else "a little"
        expected = f"mending it should give {gain}" if is_first else f"{gain} more after that"
        cost = f"wastes {text.percent(finding.share)}; {expected}"
    parts = [
        _plain(finding.rule.name, f"bold {_COLOURS[finding.rule.kind]}"),
        _plain(summary.place(finding.file, finding.focus_line), "cyan"),
    ]
    parts += [_plain(cost)] * bool(cost) + [_plain(finding.mend, "dim")] * brief
    return Text("  ", no_wrap=brief, overflow="ellipsis").join(parts)


def _explanation(summary: Summary, finding: Finding, width: int) -> Iterator[RenderableType]:
    source = {line: summary.profile.program.text(finding.file, line) for line in (finding.line, finding.focus_line)}
    if not re.match(r"\s*(for|while) ", source[finding.line]):
        source = {finding.focus_line: source[finding.focus_line]}
    indent = min(len(line) - len(line.lstrip()) for line in source.values())
    for number, line in source.items():
        yield Text.assemble(
            (f"{number:>5} | ", "dim"), _plain(line[indent:].rstrip()), no_wrap=True, overflow="ellipsis"
        )
    start, end = (_plain(source[finding.focus_line][indent:column]).cell_len for column in finding.columns)
    carets = " " * min(start, width - 12) + "^" * max(1, min(end, width - 8) - start)
    marker = Text.assemble(("      | ", "dim"), (carets, _COLOURS[finding.rule.kind]), no_wrap=True, overflow="crop")
    also = ", ".join(
        str(line) if file == finding.file else summary.place(file, line) for file, line in finding.also[:5]
    )
    evidence = _plain(finding.evidence + (f" (also line {also})" if also else ""))
    if marker.cell_len + 1 + evidence.cell_len <= width:
        yield Text.assemble(marker, " ", evidence)
    else:
        yield from (marker, Padding(evidence, (0, 0, 0, 8), expand=False))
    yield Padding(_plain(finding.mend, "green"), (0, 0, 0, 8), expand=False)


def _lines(summary: Summary, view: View) -> Table | None:
    profile = summary.profile
    table = _table("Costliest lines", ">time", "phase", "")
    for cost in profile.lines[: view.top or _LINES * (3 if view.everything else 1)]:
        source = _plain(profile.program.text(cost.file, cost.line).strip(), "dim", one_line=True)
        share = text.percent(cost.seconds / (profile.span.seconds or 1.0))
        table.add_row(_plain(summary.place(cost.file, cost.line)[-40:], "cyan"), share, cost.phase, source)
    return table if table.rows else None


def _operators(summary: Summary, view: View) -> Table | None:
    operators = summary.profile.operators
    on_gpu = any(row.gpu_seconds for row in operators.rows)

    def key(row: OperatorCost) -> float:
        seconds = max(row.seconds, row.gpu_seconds)
        return -{"total": seconds, "per-call": seconds / row.calls, "calls": row.calls}[view.sort]

    title = {
        "window": "Operators (scaled up)",
        "script": "Operators (your profiler)",
        "counts": "Operators (not timed)",
    }
    table = _table(title[operators.source], ">total", ">per call", *[">on GPU"] * on_gpu, ">calls", "input shapes")
    asked = view.everything or operators.source == "script"
    for row in sorted(operators.rows, key=key)[: view.top or (_OPERATORS_WHEN_ASKED if asked else _OPERATORS)]:
        times = [row.seconds, row.seconds / row.calls, *[row.gpu_seconds] * on_gpu]
        shapes = _plain(" ".join(map(text.shape, row.shapes)), "dim", one_line=True)
        table.add_row(
            _plain(row.name[:36]), *(text.duration(time) if time else "" for time in times), f"{row.calls:,.0f}", shapes
        )
    return table if table.rows else None


def _traffic(summary: Summary, view: View) -> Table | None:
    profile = summary.profile
    if not (view.everything or profile.gpu.name):
        return None
    table = _table(f"GPU traffic per {profile.unit}", ">launches", ">transfers", ">syncs", "")
    lines = sorted(
        profile.gpu.lines.items(), key=lambda item: -(item[1].launches + 3 * (item[1].transfers + item[1].syncs))
    )
    for (file, line), traffic in lines[: view.top or (10 if view.everything else 3)]:
        counts = (text.figure(count / profile.units) for count in (traffic.launches, traffic.transfers, traffic.syncs))
        source = _plain(profile.program.text(file, line).strip(), "dim", one_line=True)
        table.add_row(_plain(summary.place(file, line)[-40:], "cyan"), *counts, source)
    return table if table.rows else None


def _answers(summary: Summary, view: View) -> Table:
    table = _table("", " ", header=False)
    for label, answer in (
        ("Estimate", words.outlook(summary)),
        ("GPU", words.gpu(summary)),
        ("Memory", words.memory(summary)),
    ):
        if answer:
            table.add_row(_plain(label, "bold"), _plain(answer))
    return table
