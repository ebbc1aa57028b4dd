"""Give every run the answers that the user typed at `input()` in the first."""

from __future__ import annotations

import builtins
import json
import os
from typing import Any

from hotloop_recorder.guard import real
from hotloop_recorder.patching import Function, hide_frame, replace

VARIABLE = "HOTLOOP_REPLIES"  # names a file that holds the answers so far, as lines of JSON
FILE_NAME = "replies"


def install(folder: str) -> None:
    """New answers are added to a file in the run's folder."""
    if VARIABLE not in os.environ:
        return
    known = [json.loads(line) for line in real.read(os.environ[VARIABLE]).splitlines()]

    def wrap(ask: Function) -> Function:
        def wrapper(*args: Any) -> Any:
            if known:
                return known.pop(0)
            try:
                reply = ask(*args)
            except BaseException as error:
                hide_frame(error)
                raise
            real.append(os.path.join(folder, FILE_NAME), json.dumps(reply).encode() + b"\n")
            return reply

        return wrapper

    replace(builtins, "input", wrap)
