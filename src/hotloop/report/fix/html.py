"""`hotloop fix` as a web page: the original's profile, led by what was done about it."""

from collections.abc import Collection, Iterator
from pathlib import Path

from hotloop.fix.results import Cause, FixResult
from hotloop.recording.model import Recording
from hotloop.report.fix import words
from hotloop.report.paths import short
from hotloop.report.profile import html
from hotloop.report.profile.html.fix_section import FixCard, FixSection
from hotloop.report.profile.summary import summarise
from hotloop.report.verify.words import gain, sentence


def to_html(original: Recording, result: FixResult, diff: str, ignored: Collection[str]) -> str:
    """Return the page. The result and the diff must have been masked."""
    notes = [*words.notes(result), *([words.learning(result.learning)] if result.learning else [])]
    section = FixSection(words.verdict(result), list(_cards(result)), notes, diff)
    return html.to_html(summarise(original, Path(original.launch.directory), ignored), section)


def _cards(result: FixResult) -> Iterator[FixCard]:
    for fix in result.applied:
        measured = gain(fix.timing, result.unit) if fix.timing else ""
        check = words.check(fix, result.unit)
        yield _card(fix.cause, fix.safety, Fix=fix.title, Changes=fix.changes, Check=check, Gain=measured)
    for fix in result.fixes:
        if fix.needs_unsafe:
            yield _card(fix.cause, "left", Left="it needs `--unsafe`", Fix=fix.title, Changes=fix.changes)
    for left in result.left:
        yield _card(left.cause, "left", Left=words.why_left(left), Advice=left.cause.mend)


def _card(cause: Cause, tag: str, **texts: str) -> FixCard:
    sentences = {label: sentence(text) for label, text in texts.items() if text}
    return FixCard(cause.rule, f"{short(cause.file)}:{cause.spot}", tag, sentences)
