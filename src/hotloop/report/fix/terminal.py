"""`hotloop fix` in a terminal. All text goes through `Text`, so nothing of the user's is read as markup."""

from collections.abc import Callable, Iterator, Sequence

from rich.console import Console, RenderableType
from rich.text import Text

from hotloop import text
from hotloop.fix.results import Cause, Fix, FixResult
from hotloop.fix.saving import Written
from hotloop.report.fix import words
from hotloop.report.layout import WIDEST, plain
from hotloop.report.paths import short
from hotloop.report.progress import StatusLine
from hotloop.report.verify.terminal import labelled_rows
from hotloop.report.verify.words import gain, sentence, times
from hotloop.text import listed

_DIFF_STYLES = {"+++": "bold", "---": "bold", "@@": "cyan", "+": "green", "-": "red"}
_MOST_NAMED = 5


class FixProgress(StatusLine):
    """Also shows each fix as it is kept or dropped, after `mask` has hidden its secrets."""

    def __init__(self, mask: Callable[[Fix], Fix]) -> None:
        super().__init__()
        self._mask = mask

    def decided(self, fix: Fix) -> None:
        fix = self._mask(fix)
        factor = times(fix.timing.gain) if fix.timing else ""
        if fix.applied:
            outcome, detail = plain(f"kept {factor}", "bold green"), fix.title
        else:
            outcome, detail = plain("dropped", "bold yellow"), f"{fix.why_not} ({factor})" if factor else fix.why_not
        self.console.print(Text("  ").join([outcome, _heading(fix.cause), plain(detail)]), soft_wrap=True)


def print_result(result: FixResult, diff: str, console: Console) -> None:
    if diff:
        console.print()
    for line in diff.split("\n")[:-1]:
        style = next((style for start, style in _DIFF_STYLES.items() if line.startswith(start)), "")
        console.print(plain(line.removesuffix("\r"), style), soft_wrap=True)
    width = min(console.width, WIDEST)
    for part in _sections(result, width):
        console.print(part, width=width)


def _sections(result: FixResult, width: int) -> Iterator[RenderableType]:
    waiting = [fix for fix in result.fixes if fix.needs_unsafe]
    failed = [fix for fix in result.fixes if fix.safety == "unsafe" and not fix.applied and not fix.needs_unsafe]
    for title, fixes in (("Fixes", result.applied), ("What --unsafe would do", waiting)):
        if fixes:
            yield plain(f"\n{title}", "bold underline")
        for fix in fixes:
            yield Text("  ").join([_heading(fix.cause), plain(fix.safety, "green" if fix.safety == "safe" else "red")])
            yield labelled_rows(
                width,
                Why=sentence(fix.cause.evidence),
                Fix=sentence(fix.title),
                Changes=sentence(fix.changes),
                Check=words.check(fix, result.unit),
                Gain=gain(fix.timing, result.unit) if fix.timing else "",
            )
    left = [(left.cause, words.why_left(left)) for left in result.left]
    causes = [*(fix.cause for fix in result.applied), *(cause for cause, _ in left)]
    shown = {(cause.rule, cause.spot) for cause in causes}
    left += [(fix.cause, fix.why_not) for fix in failed if (fix.cause.rule, fix.cause.spot) not in shown]
    if left:
        yield plain("\nLeft", "bold underline")
    for cause, why in left:
        cost = f"wastes {text.percent(cause.share)}" if cause.kind == "time" else cause.kind
        yield Text("  ").join([_heading(cause), plain(cost)])
        yield labelled_rows(width, Why=sentence(cause.evidence), Left=sentence(why), Advice=cause.mend)
    yield ""
    for note in words.notes(result):
        yield plain(note, "yellow")
    if result.learning:
        yield plain(words.learning(result.learning))
    yield plain(words.verdict(result), "bold")


def _heading(cause: Cause) -> Text:
    return Text("  ").join([plain(cause.rule, "bold"), plain(f"{short(cause.file)}:{cause.spot}", "cyan")])


def written_lines(written: Sequence[Written], script: str) -> Iterator[str]:
    """Yield a sentence about each file that `--write` or `--output` wrote. The script comes first among copies."""
    copies = [file for file in written[1:] if not file.is_fixed and not file.backup]
    for file in written:
        name = short(file.path)
        earlier = f" The earlier {file.path.name} is {short(file.backup)}." if file.backup else ""
        if file.is_fixed:
            yield f"Wrote {name}.{earlier}"
        elif file not in copies:
            yield f"{name} is an unchanged copy{f' of {script}' if file is written[0] else ''}.{earlier}"
    if copies:
        yield f"Copied the files that it imports: {listed([short(file.path) for file in copies], _MOST_NAMED)}."
