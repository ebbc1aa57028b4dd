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
    # When the detail windows open: `after` the timing; `early` in it, for a block of unknown length; `never`; or `only`
    # they, in the second run of a script that ended too soon for them.
    detail: str
    notebook: str | None = None

    @classmethod
    def from_environment(cls) -> Settings:
        return cls(**json.loads(os.environ[VARIABLE]))
