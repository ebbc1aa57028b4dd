"""What the launcher asks of the recorder. It travels as JSON in one environment variable."""

from __future__ import annotations

import json
import os
from typing import NamedTuple

VARIABLE = "HOTLOOP_RECORDER"
WITNESS_VARIABLE = "HOTLOOP_WITNESS"  # set for a run that the witness watches; it names the file that holds the plan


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
    allow_network: bool = False
    writable: tuple[str, ...] = ()  # places where a shortened run may really write
    may_experiment: bool = False  # nothing that the run does is kept, or reaches anything outside it
    check_seconds: float = 4.0  # that the learning checks may take
    scratch: str | None = None  # the run's own temporary folder
    after: float = 0.0  # seconds of learning to let pass before the measuring begins

    @classmethod
    def from_environment(cls) -> Settings:
        settings = cls(**json.loads(os.environ[VARIABLE]))
        return settings._replace(writable=tuple(settings.writable))
