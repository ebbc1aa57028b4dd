"""A bar for work that is counted in episodes or trials. It shows only on a terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import rich.progress

from hotloop.train.run.display import new_bar, print_above


class CountingBar:
    """Shows how much of the work is done, with notices above it."""

    def __init__(self, bar: rich.progress.Progress, total: int) -> None:
        self._bar, self._task = bar, bar.add_task("", total=total)

    def show(self, done: float, description: str) -> None:
        self._bar.update(self._task, completed=done, description=description)

    def tell(self, notice: str) -> None:
        """Say something that should stay on the screen, or in a log."""
        print_above(self._bar, notice)


@contextmanager
def open_counter(total: int) -> Iterator[CountingBar]:
    """Yield a bar that counts to `total`. Away from a terminal, only its notices are printed."""
    bar = new_bar(refresh_per_second=4, speed_estimate_period=600)
    if not sys.stderr.isatty():
        yield CountingBar(bar, total)
        return
    with bar:
        yield CountingBar(bar, total)
