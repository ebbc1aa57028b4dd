"""A finding as the page shows it: its source, its diff, and its rule's manual."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from markdown_it import MarkdownIt
from markupsafe import Markup

from hotloop.fix.version import Version
from hotloop.report.profile.html.code import Code, common_indent
from hotloop.report.profile.prose import shareable
from hotloop.report.profile.suggestions import Change, Suggestion, suggestion_for
from hotloop.report.profile.summary import Summary
from hotloop.rules.rule import Finding, Rule

_LINES_AROUND = 2
_MOST_LINES_ABOVE = 5  # that are shown without a gap
_MOST_DIFF_LINES = 150
_MOST_BYTES = 400_000  # later findings are only named
_BYTES_AROUND_A_ROW = 100
_MASKED = re.compile(r"\*{3}")  # no Python code has three stars in a row


@dataclass(frozen=True)
class CodeRow:
    """One row of an excerpt or a diff."""

    kind: str  # plain, focus, added, removed or gap
    number: int | None
    html: Markup


@dataclass(frozen=True)
class Card:
    """A finding with everything that the page shows about it."""

    finding: Finding
    excerpt: list[CodeRow]
    suggestion: Suggestion | None
    diff: list[CodeRow]
    patch: str | None  # the same diff, for `git apply`
    manual: Markup


def cards_of(summary: Summary, code: Mapping[str, Code]) -> Iterator[Card]:
    """Yield a card for each finding, for as long as the page has room."""
    room = _MOST_BYTES
    for finding in summary.findings.major:
        suggestion = suggestion_for(summary.profile, finding)
        diff = [row for change in suggestion.changes for row in _diff(summary, change, code)] if suggestion else []
        if len(diff) > _MOST_DIFF_LINES:
            more = Markup("{} more lines").format(len(diff) - _MOST_DIFF_LINES)
            diff[_MOST_DIFF_LINES:] = [CodeRow("gap", None, more)]
        patch = _patch(summary, suggestion) if suggestion else None
        excerpt = list(_excerpt(summary, finding, code[finding.file]))
        card = Card(finding, excerpt, suggestion, diff, patch, _manual(finding.rule))
        room -= len(patch or "")
        room -= len(card.manual) + sum(len(row.html.encode()) + _BYTES_AROUND_A_ROW for row in card.excerpt + diff)
        if room < 0:
            return
        yield card


def _excerpt(summary: Summary, finding: Finding, code: Code) -> Iterator[CodeRow]:
    """Yield the line, the first of those that the mend touches, and a little around them."""
    focus = finding.focus_line
    first = finding.line if focus - finding.line <= _MOST_LINES_ABOVE else focus - _LINES_AROUND
    near = range(first, min(finding.end_line, focus + _LINES_AROUND) + 1)
    numbers = sorted({finding.line, focus, *near})
    indent = common_indent(code.lines[number - 1] for number in numbers)
    for number in numbers:
        if number - 1 not in numbers and number != numbers[0]:
            yield CodeRow("gap", None, Markup())
        marked = finding.columns if number == focus else (0, 0)
        spot = summary.profile.program.spot(finding.file, number)
        yield CodeRow("focus" if number == focus else "plain", spot.line, code.html(number, marked, indent))


def _diff(summary: Summary, change: Change, code: Mapping[str, Code]) -> Iterator[CodeRow]:
    old, new = code[change.file], Code(change.new)
    for hunk in change.hunks:
        indent = common_indent(change.text(sign, number) for sign, number in hunk)
        yield CodeRow("gap", None, Markup("{}").format(shareable(summary.place(change.file, hunk[0][1]))))
        for sign, number in hunk:
            if sign == "+":
                yield CodeRow("added", None, new.html(number, indent=indent))
            else:
                spot = summary.profile.program.spot(change.file, number)
                yield CodeRow("removed" if sign == "-" else "plain", spot.line, old.html(number, indent=indent))


def _patch(summary: Summary, suggestion: Suggestion) -> str | None:
    """Return a unified diff, with paths from the folder where the script ran.

    There is none for a notebook, whose file is JSON, nor where a masked secret would be written into the source.
    """
    names = {change.file: summary.short(change.file).replace(os.sep, "/") for change in suggestion.changes}
    if any(not name.endswith(".py") or os.path.isabs(name) or not name.isprintable() for name in names.values()):
        return None
    old = {change.file: "\n".join(change.old).encode() for change in suggestion.changes}
    new = {change.file: "\n".join(change.new).encode() for change in suggestion.changes}
    patch = Version(old, new).diff(names).decode()
    return None if _MASKED.search(patch) else patch


def _manual(rule: Rule) -> Markup:
    """Render all but the manual's first paragraph, which the card already has."""

    def highlighted(source: str, *_: str) -> str:
        code = Code(source.rstrip().split("\n"))
        return "\n".join(code.html(number + 1) for number in range(len(code.lines)))

    renderer = MarkdownIt("js-default", {"highlight": highlighted}).disable(["link", "image"])
    return Markup(renderer.render(rule.manual.partition("\n\n")[2]))
