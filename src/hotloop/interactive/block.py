"""`with hotloop.profile() as run:`"""

import io
import json
import os
import sys
import time
from collections.abc import Iterable
from types import FrameType, TracebackType
from typing import Any

import psutil
from rich.console import Console

from hotloop.errors import HotloopError, UsageError
from hotloop.interactive import kernel
from hotloop.interactive.setup import locate_setup
from hotloop.launch import arithmetic, folders, gpu
from hotloop.launch.job import Job, check_step
from hotloop.masking.records import masked_recording
from hotloop.recording import files
from hotloop.recording.events import Ending, MatrixRate, Outcome, Usage
from hotloop.recording.model import Recording, lead_of
from hotloop.recording.spool import LauncherSpool, SpoolReader
from hotloop.report.layout import WIDEST, standard_output
from hotloop.report.profile.json import to_json
from hotloop.report.profile.summary import Summary, summarise
from hotloop.report.profile.terminal import View, print_report
from hotloop.rules import rule_named
from hotloop.source import cells
from hotloop_recorder.block import Block
from hotloop_recorder.settings import VARIABLE, Settings

_EXPECTED_SECONDS = 5.0  # sets the pace of the samples
_TEXT_ROWS = 50


def profile(*, step: str | None = None, ignore: Iterable[str] = (), show: bool = True) -> "Run":
    """Profile the block of a `with` statement, which runs to its end as usual.

    Args:
        step: The environment's step, as `CLASS.METHOD` or `FUNCTION`, if hotloop does not find it.
        ignore: Rules to silence.
        show: Whether to show the report when the block ends: as a page in Jupyter, and elsewhere as text.
    """
    return Run(step, [ignore] if isinstance(ignore, str) else ignore, show)


class Run:
    """A profiled block. After the block, `str(run)` is its report, and Jupyter shows it as a page."""

    def __init__(self, step: str | None, ignore: Iterable[str], show: bool) -> None:
        check_step(step)
        self._step = step
        self._ignored = [rule_named(name).name for name in ignore]
        self._show = show
        self._block: Block | None = None
        self._summary: Summary | None = None

    @property
    def report(self) -> dict[str, Any]:
        """What `hotloop profile --json` writes."""
        return dict(json.loads(to_json(self._finished())))

    @property
    def html(self) -> str:
        """What `hotloop profile --html` writes."""
        from hotloop.report.profile.html import to_html

        return to_html(self._finished())

    def __str__(self) -> str:
        if self._summary is None:
            return "<hotloop run, with no report yet>"
        text = io.StringIO()
        console = Console(file=text, width=WIDEST, height=_TEXT_ROWS, color_system=None, force_jupyter=False)
        print_report(self._summary, console, View())
        return text.getvalue().strip("\n")

    __repr__ = __str__

    def _repr_html_(self) -> str | None:
        from hotloop.report.profile.html import to_iframe

        return to_iframe(self._summary) if self._summary else None

    def __enter__(self) -> "Run":
        if VARIABLE in os.environ:  # `hotloop profile` or `fix` is watching the whole script already
            return self
        if Block.current:
            raise UsageError("Another block is being profiled. Take out the inner `hotloop.profile()`.")
        caller = sys._getframe(1)
        name = cells.label(cells.KERNEL_FILE, kernel.current_cell()) if kernel.shell() else caller.f_code.co_filename
        job = Job(name, seconds=_EXPECTED_SECONDS, full=True, step_function=self._step)
        self._folder, self._started, self._pid = folders.new_folder(job), time.time(), os.getpid()
        self._spool = LauncherSpool(self._folder)
        self._spool.write(folders.launch_event(job, self._started))
        self._looked_at, self._summary = 0.0, None
        settings = Settings(
            str(self._folder), self._pid, self._started, job.seconds, job.full, self._step, is_block=True
        )
        self._block = Block(settings, _floor(caller), self._look)
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        block, self._block = self._block, None
        if block is None or os.getpid() != self._pid:
            return
        ended = _ending(error)
        block.end(error if ended == "crashed" else None)
        self._summary = summarise(self._recording(ended), self._folder, self._ignored)
        if self._show and hasattr(kernel.shell(), "kernel"):
            sys.modules["IPython.display"].display(self)
        elif self._show:
            print_report(self._summary, standard_output(), View())

    def _look(self) -> None:
        elapsed = time.time() - self._started
        if elapsed - self._looked_at > elapsed / 20:
            self._looked_at = elapsed
            self._spool.write(Usage(round(elapsed, 3), psutil.Process().memory_info().rss, gpu.utilisation()))

    def _recording(self, ended: Ending) -> Recording:
        reader = SpoolReader(self._folder)
        reader.read()
        log = kernel.with_cells_joined(lead_of(reader.logs)) if kernel.shell() else lead_of(reader.logs)
        locate_setup(log)
        if (log.steps or log.updates) and (rate := arithmetic.matrix_rate(sys.executable)):
            self._spool.write(MatrixRate(rate))
        self._spool.write(Outcome(ended))
        recording = Recording(self._spool.log, [log])
        files.save(masked_recording(recording), self._folder)
        return recording

    def _finished(self) -> Summary:
        if VARIABLE in os.environ:
            raise HotloopError("The block has no report of its own, because hotloop is running the whole script.")
        if self._summary is None:
            raise UsageError("There is no report yet. Ask for it after the `with` block.")
        return self._summary


def _floor(caller: FrameType) -> FrameType | None:
    """The frame that runs the cell or the script. What lies below it belongs to the kernel or a test runner."""
    frame: FrameType | None = caller
    if caller.f_globals.get("__name__", "").startswith("hotloop."):
        return caller
    while frame and frame.f_globals is caller.f_globals:
        frame = frame.f_back
    return frame


def _ending(error: BaseException | None) -> Ending:
    if isinstance(error, KeyboardInterrupt):
        return "interrupted"
    return "finished" if error is None or (isinstance(error, SystemExit) and not error.code) else "crashed"
