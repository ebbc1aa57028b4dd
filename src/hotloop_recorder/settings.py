"""What the launcher asks of the recorder. It travels as JSON in one environment variable."""

from __future__ import annotations

import json
import os
from typing import NamedTuple

VARIABLE = "HOTLOOP_RECORDER"


class Settings(NamedTuple):
    folder: str
    launcher_pid: int
    started: float  # seconds since the epoch; every recorded time counts from here
    seconds: float
    full: bool
    step_function: str | None
    allow_shell: bool = False
    main_package: str | None = None  # with -m, this package is the user's code even if it is installed
    detail: str = "after"  # when the detail windows open: `after` the timing, `never`, or `only` they, in a second run
    notebook: str | None = None
    is_block: bool = False  # the process goes on after the recording, and cannot be run a second time

    @classmethod
    def from_environment(cls) -> Settings:
        return cls(**json.loads(os.environ[VARIABLE]))
