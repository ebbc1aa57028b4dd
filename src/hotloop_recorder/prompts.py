"""The places where a script waits for a person, who in a shortened run is watching hotloop instead."""

from __future__ import annotations

import builtins
from typing import Any

from hotloop_recorder.imports import when_imported
from hotloop_recorder.patching import Function, hide_frame, replace
from hotloop_recorder.spool import Spool


def install(spool: Spool) -> None:
    replace(builtins, "input", lambda ask: _announcing(ask, spool))
    when_imported(
        "matplotlib.pyplot", lambda pyplot: replace(pyplot, "show", lambda show: _dismissing(show, pyplot, spool))
    )


def _announcing(ask: Function, spool: Spool) -> Function:
    """Let the launcher take its progress display off the screen while the script asks a question."""

    def wrapper(*args: Any) -> Any:
        spool.write("asking", prompt=str(args[0]) if args else "")
        try:
            return ask(*args)
        except BaseException as error:
            hide_frame(error)
            raise
        finally:
            spool.write("asking", prompt=None)

    return wrapper


def _dismissing(show: Function, pyplot: Any, spool: Spool) -> Function:
    """A `plt.show()` that would wait returns as if its windows had been closed."""

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        block = kwargs.get("block", args[0] if args else None)
        waits = not pyplot.isinteractive() if block is None else block
        if waits and pyplot.get_fignums() and getattr(pyplot.gcf().canvas, "required_interactive_framework", None):
            spool.write("guarded", kind="plot", text="plt.show()")
            return pyplot.close("all")
        try:
            return show(*args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            raise

    return wrapper
