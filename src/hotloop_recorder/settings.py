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
    allow_shell: bool
    step_function: str | None
    main_package: str | None  # with -m, this package is the user's code even if it is installed
    detail_only: bool  # the second run of a script that ended before any detail window opened

    @classmethod
    def from_environment(cls) -> Settings:
        return cls(**json.loads(os.environ[VARIABLE]))
