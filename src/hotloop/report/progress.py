"""The status line of a command that runs scripts many times."""

import sys
import time

from rich.console import Console
from rich.live import Live
from rich.text import Text

from hotloop import text
from hotloop.launch.output import Line
from hotloop.launch.progress import Progress
from hotloop.report.layout import plain


class StatusLine:
    """Says what is going on, and for how long, on standard error. The script's own output is not shown."""

    def __init__(self) -> None:
        self.console = Console(stderr=True, highlight=False)
        self._began = time.monotonic()
        self._activity = ""
        # Once a second, since redrawing takes time from the script that is being timed.
        self._live = Live(
            console=self.console,
            get_renderable=self._status,
            transient=True,
            refresh_per_second=1,
            redirect_stdout=False,
            redirect_stderr=False,
        )

    def doing(self, activity: str) -> None:
        self._activity = activity
        if self.console.is_terminal:
            self._live.start(refresh=True)
        else:
            self.console.print(self._status(), soft_wrap=True)

    def show(self, progress: Progress, latest_output: str) -> None:
        pass

    def echo(self, line: Line) -> None:
        pass

    def ask(self, prompt: str | None) -> None:
        if prompt is not None and sys.stdin and sys.stdin.isatty():
            self._live.stop()
            print(text.printable(prompt), end="", file=sys.stderr, flush=True)

    def close(self) -> None:
        self._live.stop()

    def _status(self) -> Text:
        minutes, seconds = divmod(int(time.monotonic() - self._began), 60)
        return plain(f"{minutes}:{seconds:02}  {self._activity}", "dim")
