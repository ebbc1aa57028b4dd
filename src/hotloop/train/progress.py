"""Show how a run is going: a bar on a terminal, and a line now and then in a log."""

import sys
import time
from dataclasses import dataclass

from hotloop.text import printable

_SECONDS_BETWEEN_LINES = 10.0


@dataclass
class Progress:
    """A run's running totals."""

    steps: int = 0
    updates: int = 0
    evaluated_step: int = 0
    seconds: float = 0.0
    """Spent in rounds: no start-up, compiling, evaluation or saving."""
    recent_return: float | None = None
    """The mean of the last 100 training episodes, exploration included."""
    best_return: float | None = None
    """The best evaluation so far."""

    @property
    def steps_per_second(self) -> float:
        return self.steps / self.seconds if self.seconds else 0.0


class Display:
    """Shows nothing."""

    def __enter__(self) -> "Display":
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def announce(self, activity: str) -> None:
        """Name something slow that is not training."""

    def tell(self, notice: str) -> None:
        """Say something that should stay on the screen."""

    def show(self, progress: Progress) -> None:
        """Called about ten times a second."""


class _Lines(Display):
    def __init__(self, total_steps: int) -> None:
        self._total_steps = total_steps
        self._last_line_time = float("-inf")

    def tell(self, notice: str) -> None:
        print(printable(notice), file=sys.stderr)

    def show(self, progress: Progress) -> None:
        if time.monotonic() - self._last_line_time >= _SECONDS_BETWEEN_LINES or progress.steps >= self._total_steps:
            self._last_line_time = time.monotonic()
            print(f"step {progress.steps:,} of {self._total_steps:,}  {_figures(progress)}", file=sys.stderr)


class _Bar(Display):
    def __init__(self, total_steps: int) -> None:
        import rich.console
        import rich.progress

        self._bar = rich.progress.Progress(
            rich.progress.BarColumn(bar_width=20),
            rich.progress.TaskProgressColumn(),
            rich.progress.TimeRemainingColumn(compact=True),
            rich.progress.TextColumn("{task.description}", markup=False),
            console=rich.console.Console(stderr=True),
            auto_refresh=False,  # a drawing thread would contend with training for the GIL
            redirect_stdout=False,
            transient=True,
        )
        self._task = self._bar.add_task("starting", total=total_steps)

    def __enter__(self) -> Display:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.stop()

    def announce(self, activity: str) -> None:
        self._bar.update(self._task, description=activity, refresh=True)

    def tell(self, notice: str) -> None:
        self._bar.console.print(printable(notice), markup=False, highlight=False, emoji=False, soft_wrap=True)

    def show(self, progress: Progress) -> None:
        self._bar.update(self._task, completed=progress.steps, description=_figures(progress), refresh=True)


def open_display(total_steps: int) -> Display:
    return _Bar(total_steps) if sys.stderr.isatty() else _Lines(total_steps)


def _figures(progress: Progress) -> str:
    returns = {"return": progress.recent_return, "best": progress.best_return}
    known = [f"{label} {format_return(value)}" for label, value in returns.items() if value is not None]
    return "  ".join([*known, f"{progress.steps_per_second:,.0f} steps/s"])


def format_return(value: float) -> str:
    return f"{value:,.1f}" if abs(value) >= 10 else f"{value:.2f}"
