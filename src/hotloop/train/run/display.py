"""Show how a run is going: a bar on a terminal, and a line now and then in a log."""

import sys
import time
from typing import TYPE_CHECKING, Any

from hotloop.text import printable
from hotloop.train.progress import TrainingProgress

if TYPE_CHECKING:
    from rich.progress import Progress

_SECONDS_BETWEEN_LINES = 10.0


class TrainingDisplay:
    """Shows nothing. `open_display` gives one that does."""

    def __enter__(self) -> "TrainingDisplay":
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def announce(self, activity: str) -> None:
        """Name something slow that is not training."""

    def tell(self, notice: str) -> None:
        """Say something that should stay on the screen."""

    def show(self, progress: TrainingProgress) -> None:
        """Show how far the run has come. This is called about ten times a second."""


class _ProgressLines(TrainingDisplay):
    def __init__(self, total_steps: int) -> None:
        self._total_steps = total_steps
        self._last_line_time = float("-inf")

    def tell(self, notice: str) -> None:
        print(printable(notice), file=sys.stderr)

    def show(self, progress: TrainingProgress) -> None:
        if time.monotonic() - self._last_line_time >= _SECONDS_BETWEEN_LINES or progress.steps >= self._total_steps:
            self._last_line_time = time.monotonic()
            print(f"step {progress.steps:,} of {self._total_steps:,}  {_figures(progress)}", file=sys.stderr)


class _ProgressBar(TrainingDisplay):
    def __init__(self, total_steps: int) -> None:
        self._bar = new_bar(auto_refresh=False)  # a drawing thread would contend with training for the GIL
        self._task = self._bar.add_task("starting", total=total_steps)

    def __enter__(self) -> TrainingDisplay:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.stop()

    def announce(self, activity: str) -> None:
        self._bar.update(self._task, description=activity, refresh=True)

    def tell(self, notice: str) -> None:
        print_above(self._bar, notice)

    def show(self, progress: TrainingProgress) -> None:
        self._bar.update(self._task, completed=progress.steps, description=_figures(progress), refresh=True)


def open_display(total_steps: int) -> TrainingDisplay:
    return _ProgressBar(total_steps) if sys.stderr.isatty() else _ProgressLines(total_steps)


def new_bar(**options: Any) -> "Progress":
    """Return a bar on standard error that is erased at its end. It takes further options of rich's `Progress`."""
    import rich.console
    import rich.progress

    return rich.progress.Progress(
        rich.progress.BarColumn(bar_width=20),
        rich.progress.TaskProgressColumn(),
        rich.progress.TimeRemainingColumn(compact=True),
        rich.progress.TextColumn("{task.description}", markup=False),
        console=rich.console.Console(stderr=True),
        redirect_stdout=False,
        transient=True,
        **options,
    )


def print_above(bar: "Progress", notice: str) -> None:
    bar.console.print(printable(notice), markup=False, highlight=False, emoji=False, soft_wrap=True)


def _figures(progress: TrainingProgress) -> str:
    returns = {"return": progress.recent_return, "best": progress.best_return}
    known = [f"{label} {format_return(value)}" for label, value in returns.items() if value is not None]
    return "  ".join([*known, f"{progress.steps_per_second:,.0f} steps/s"])


def format_return(value: float) -> str:
    return f"{value:,.1f}" if abs(value) >= 10 else f"{value:.2f}"
