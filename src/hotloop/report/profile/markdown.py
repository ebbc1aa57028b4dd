"""The report as Markdown, for a forum or a pull request. The user's text goes into code, or else is escaped."""

import re
from collections.abc import Iterable, Iterator, Sequence

from hotloop import text
from hotloop.report import manual
from hotloop.report.profile import words
from hotloop.report.profile.notes import notes
from hotloop.report.profile.prose import Prose, shareable
from hotloop.report.profile.suggestions import Suggestion, suggestion_for
from hotloop.report.profile.summary import Summary
from hotloop.report.profile.verdict import explanation, headline

_MARKUP = re.compile(r"[\\`*_<>&|~$#@]|\[(?![\d, ]*\])|\](?=[(\[:])|(?<=\w):(?=//)|(?<=www)\.|:(?=[\w+-]+:)")
_ROWS = 5
_SMALLEST_SHARE = 0.005
_BAR_CELLS = 20
_DIFFS = 3
_MOST_LINES = 60  # in a block of code
_LONGEST_LINE = 200


def to_markdown(summary: Summary) -> str:
    """Return the verdict, the findings with their first diffs, and the short tables."""
    prose = Prose(summary)

    def inline(sentence: str) -> str:
        return "".join(
            _code(part) if is_code else _MARKUP.sub(r"\\\g<0>", part) for part, is_code in prose.spans(sentence)
        )

    profile, answers = summary.profile, words.answers(summary)
    blocks = [f"## {inline(headline(summary))}", inline(explanation(summary))]
    blocks += [inline(words.measurement(summary)), _phases(summary)]
    for rank, finding in enumerate(summary.findings.major):
        cost = words.cost(summary, finding) or manual.SECTIONS[finding.rule.kind].lower().removesuffix("s")
        blocks.append(f"### {finding.rule.name} at {_code(summary.place(finding.file, finding.focus_line))}")
        blocks.append(_fenced([profile.program.text(finding.file, finding.focus_line).strip()], "python"))
        blocks.append(f"**{cost[0].upper()}{cost[1:]}:** {inline(finding.evidence)}. {inline(finding.mend)}")
        if rank < _DIFFS and (suggestion := suggestion_for(profile, finding)):
            caveat = f"`{suggestion.command}` would test this rewrite. {suggestion.proposal.changes}"
            blocks += [inline(caveat.strip()), _fenced(_diff(summary, suggestion), "diff")]
    blocks += [inline(words.minor_findings(summary) or ""), "### Where the time goes", _lines(summary)]
    blocks += [_functions(summary), _operators(summary)]
    remarks = [f"**{label}:** {inline(answer)}" for label, answer in answers.items()]
    blocks.append("\n".join(f"- {remark}" for remark in [*remarks, *map(inline, notes(summary))]))
    if profile.outcome.error_output:
        blocks.append(_fenced(profile.outcome.error_output.strip().split("\n")[-_MOST_LINES:], "text"))
    blocks.append(f"Profiled with {inline(words.setting(summary))}.")
    return "\n\n".join(filter(None, blocks)) + "\n"


def _phases(summary: Summary) -> str:
    rows = [(name, text.percent(x), "█" * round(x * _BAR_CELLS)) for name, x in summary.phases(_SMALLEST_SHARE)]
    return _table(("Phase", ">Time", ""), rows)


def _lines(summary: Summary) -> str:
    profile = summary.profile
    rows = [
        (
            _code(summary.place(cost.file, cost.line)),
            text.percent(cost.seconds / (profile.span.seconds or 1.0)),
            cost.phase,
            _code(profile.program.text(cost.file, cost.line).strip()),
        )
        for cost in profile.lines[:_ROWS]
    ]
    return _table(("Line", ">Time", "Phase", "Source"), rows)


def _functions(summary: Summary) -> str:
    profile = summary.profile
    rows = [
        (
            _code(words.function_name(function)),
            text.percent(profile.share_of(function.slices)),
            function.phase,
            _code(words.origin(summary, function)),
        )
        for function in profile.functions[:_ROWS]
    ]
    return _table(("Library function", ">Time", "Phase", "From"), rows)


def _operators(summary: Summary) -> str:
    rows = [
        (
            _code(row.name),
            *(text.duration(time) if time else "" for time in (row.seconds, row.seconds / row.calls)),
            f"{row.calls:,.0f}",
            _code(" ".join(map(text.shape, row.shapes))),
        )
        for row in summary.profile.operators.rows[:_ROWS]
    ]
    return _table(("Operator", ">Total", ">Per call", ">Calls", "Input shapes"), rows)


def _diff(summary: Summary, suggestion: Suggestion) -> Iterator[str]:
    for change in suggestion.changes:
        for hunk in change.hunks:
            yield f"@@ {summary.place(change.file, hunk[0][1])} @@"
            yield from (sign + change.text(sign, number) for sign, number in hunk)


def _table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Columns whose names start with `>` hold figures."""
    head = [[name.lstrip(">") for name in columns], ["--:" if name.startswith(">") else "---" for name in columns]]
    lines = ("| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in [*head, *rows])
    return "\n".join(lines) if rows else ""


def _code(content: str) -> str:
    content = _clipped(content)
    ticks, space = _backticks(content, 1), " " if "`" in content else ""
    return f"{ticks}{space}{content}{space}{ticks}" if content else ""


def _fenced(lines: Iterable[str], language: str) -> str:
    shown = [_clipped(line) for line in lines]
    if len(shown) > _MOST_LINES:
        shown[_MOST_LINES:] = [f"… {len(shown) - _MOST_LINES} more"]
    content = "\n".join(shown)
    fence = _backticks(content, 3)
    return f"{fence}{language}\n{content}\n{fence}"


def _backticks(content: str, fewest: int) -> str:
    """Return more backticks than the content has in a row, so that it cannot end its own code."""
    return "`" * max([fewest, *(len(run) + 1 for run in re.findall("`+", content))])


def _clipped(line: str) -> str:
    line = shareable(line)
    return line if len(line) <= _LONGEST_LINE else f"{line[: _LONGEST_LINE - 1]}…"
