"""The command line. Each command's file parses, calls and prints; it imports its heavy parts when it runs.

A file here is a command if it has a function of its own name. Its `CONTEXT`, if any, holds Click's context settings.
"""

import errno
import pkgutil
import sys
from importlib import import_module

import typer

from hotloop.cli import streams
from hotloop.errors import HotloopError
from hotloop.text import printable

_ORDER = ("profile", "fix", "compare", "report", "explain", "train", "eval", "play", "plot", "sweep")  # of --help

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


def _add_commands() -> None:
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    for name in [*(name for name in _ORDER if name in names), *(name for name in names if name not in _ORDER)]:
        module = import_module(f"{__name__}.{name}")
        if command := getattr(module, name, None):
            app.command(short_help=command.__doc__, context_settings=getattr(module, "CONTEXT", None))(command)


_add_commands()


@app.callback()
def _options() -> None:
    """Find out why reinforcement-learning training is slow, and make it fast."""


def main() -> None:
    streams.prepare()
    try:
        app(prog_name="hotloop")
    except HotloopError as error:
        print(f"hotloop: {printable(str(error))}", file=sys.stderr)
        sys.exit(error.exit_status)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        print("hotloop: The disk is full. Free some space, and run it again.", file=sys.stderr)
        sys.exit(1)
