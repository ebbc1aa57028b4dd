"""What the user sees while the script runs."""

import math
import re
import sys

from rich.console import Console
from rich.live import Live
from rich.text import Text

from hotloop import text
from hotloop.launch.output import STDERR, Line
from hotloop.launch.progress import Progress

_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")
_SECONDS_BETWEEN_LINES = 10.0  # where there is no terminal to redraw
_STAGES = {
    "startup": "Starting the script",
    "warmup": "Waiting for learning to begin",
    "settling": "Letting the first cycles settle",
    "steady": "Measuring",
    "detail": "Looking at operators and values",
    "second-run": "Running it once more, for operators and values",
}


class LiveProgress:
    def __init__(self, seconds: float, redraw: bool, after: float = 0.0) -> None:
        self._seconds = seconds
        self._after = after
        self._console = Console(stderr=True, highlight=False)
        self._live = Live(
            console=self._console, transient=True, auto_refresh=False, redirect_stdout=False, redirect_stderr=False
        )
        self._redraw = redraw and self._console.is_terminal
        self._asking = False
        self._prompts: list[str] = []  # already shown, and still to come through the script's output
        self._said_stage, self._said_at = "", 0.0

    def show(self, progress: Progress, latest_output: str) -> None:
        if self._asking or progress.stage not in _STAGES:
            return
        if self._redraw:
            lines = [(self._status(progress), "bold"), (_clean(latest_output).expandtabs(4), "dim")]
            self._live.update(Text("\n", no_wrap=True, overflow="ellipsis").join(Text(*line) for line in lines))
            self._live.start()
            self._live.refresh()
        elif self._is_line_due(progress):
            self._said_stage, self._said_at = progress.stage, progress.elapsed
            self._console.print(Text(f"hotloop: {self._status(progress)}"), soft_wrap=True)

    def echo(self, line: Line) -> None:
        self._live.stop()
        shown = line.text
        while self._prompts and shown.startswith(self._prompts[0]):
            shown = shown.removeprefix(self._prompts.pop(0))
        print(_clean(shown), file=sys.stderr if line.stream == STDERR else sys.stdout, flush=True)

    def ask(self, prompt: str | None) -> None:
        self._asking = prompt is not None
        if prompt is not None and sys.stdin and sys.stdin.isatty():
            self._live.stop()
            self._prompts.append(prompt)
            print(_clean(prompt), end="", file=sys.stderr, flush=True)

    def close(self) -> None:
        self._live.stop()

    def _is_line_due(self, progress: Progress) -> bool:
        pause = max(_SECONDS_BETWEEN_LINES, progress.elapsed / 2)
        return progress.stage != self._said_stage or progress.elapsed - self._said_at > pause

    def _status(self, progress: Progress) -> str:
        status = _STAGES[progress.stage]
        if progress.stage == "settling" and self._after:
            status = f"Training for {self._after:,.0f} s before measuring"
        if progress.stage == "steady":
            whole_cycle = ", finishing the cycle" if progress.measured > self._seconds + 1 else ""
            goal = f" of {self._seconds:g}" if math.isfinite(self._seconds) else ""
            status += f" {progress.measured:.0f}{goal} s{whole_cycle}"
        else:
            hurried = ", window off" if progress.hurried and progress.stage == "warmup" else ""
            status += f" ({progress.elapsed:.0f} s{hurried})"
        if progress.stage in ("warmup", "settling", "steady"):
            status += f": {text.plural(progress.steps, 'step')} at {text.figure(progress.steps_per_second)}/s"
            if progress.updates:
                status += f", {text.plural(progress.updates, 'update')} at {text.figure(progress.updates_per_second)}/s"
        return status


def _clean(output: str) -> str:
    return text.printable(_COLOUR_CODE.sub("", output))
