"""The command line. Each command's file parses, calls and prints; it imports its heavy parts when it runs."""

import codecs
import io
import sys

import typer

from hotloop.cli import explain, fix, profile, report, train
from hotloop.errors import HotloopError
from hotloop.text import printable

_ASCII = {"×": "x", "µ": "u", "ε": "epsilon", "γ": "gamma", "…": "~", "±": "+/-", "→": "->"}

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command(context_settings=profile.CONTEXT)(profile.profile)
app.command(context_settings=profile.CONTEXT)(fix.fix)
app.command()(report.report)
app.command()(explain.explain)
app.command()(train.train)


@app.callback()
def _options() -> None:
    """Find out why reinforcement-learning training is slow, and make it fast."""


def _in_ascii(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    return "".join(_ASCII.get(letter, "?") for letter in error.object[error.start : error.end]), error.end


def main() -> None:
    codecs.register_error("hotloop-ascii", _in_ascii)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="hotloop-ascii")
    try:
        app(prog_name="hotloop")
    except HotloopError as error:
        print(f"hotloop: {printable(str(error))}", file=sys.stderr)
        sys.exit(error.exit_status)
