"""What the profiler's benchmarks share."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from hotloop.launch.job import Job
from hotloop.launch.record import Unwatched, record
from hotloop.report.profile.summary import Summary, summarise

ROOT = Path(__file__).resolve().parents[1]
EXAMPLES, CASES = ROOT / "examples", ROOT / "tests" / "cases"

os.environ.update(SDL_VIDEODRIVER="dummy", SDL_AUDIODRIVER="dummy", MPLBACKEND="Agg")


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        yield Path(folder)


def recorded(script: Path, *arguments: str, seconds: float = 15.0) -> Summary:
    return summarise(*record(Job(str(script), arguments, seconds=seconds), Unwatched()))


def marked_lines(script: Path) -> set[int]:
    """The numbers of the lines that a case marks as its cause."""
    return {number for number, line in enumerate(script.read_text().splitlines(), 1) if "# cause" in line}
