"""`hotloop profile`: run a script under the recorder, and report."""

import contextlib
import math
import sys
from typing import Annotated

import typer

from hotloop.cli import reporting
from hotloop.errors import UsageError
from hotloop.text import printable

# Whatever follows the script belongs to the script.
CONTEXT = {"allow_interspersed_args": False}


def profile(
    script: Annotated[str, typer.Argument(metavar="SCRIPT", help="The training script, or with -m a module.")],
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[ARGS]...", help="The script's own arguments.")
    ] = None,
    module: Annotated[bool, typer.Option("-m", help="Run SCRIPT as a module, like python -m.")] = False,
    seconds: Annotated[float, typer.Option(metavar="N", help="Steady-state time to measure, in whole cycles.")] = 15.0,
    wait: Annotated[float, typer.Option(metavar="N", help="Seconds to wait for learning, or for one cycle.")] = 120.0,
    full: Annotated[bool, typer.Option("--full", help="Run to the end, and let the script write its files.")] = False,
    python: Annotated[
        str | None, typer.Option(metavar="EXE", help="The interpreter. Default: the active environment's.")
    ] = None,
    step: Annotated[
        str | None, typer.Option(metavar="NAME", help="The environment's step, as CLASS.METHOD or FUNCTION.")
    ] = None,
    allow_shell: Annotated[bool, typer.Option("--allow-shell", help="Run the script's shell commands.")] = False,
    show_output: Annotated[bool, typer.Option("--show-output", help="Show all that the script prints.")] = False,
    json_path: reporting.JsonOption = None,
    html_path: reporting.HtmlOption = None,
    markdown_path: reporting.MarkdownOption = None,
    trace_path: reporting.TraceOption = None,
    ignore: reporting.IgnoreOption = None,
    sort: reporting.SortOption = reporting.Sort.total,
    top: reporting.TopOption = None,
    everything: reporting.AllOption = False,
) -> None:
    """Find out where an unmodified script spends its time, and why."""
    from hotloop.launch.job import Job, find_python
    from hotloop.launch.record import record
    from hotloop.recording.events import Outcome
    from hotloop.report.live import LiveProgress

    for name, value in (("--seconds", seconds), ("--wait", wait)):
        if not 0 < value <= 1e8 or math.isnan(value):
            raise UsageError(f"{name} must be a positive number of seconds, not {value:g}.")
    ignored = reporting.checked_rules(ignore)
    outputs = reporting.Outputs(json_path, html_path, markdown_path, trace_path)
    job = Job(script, tuple(arguments or ()), module, find_python(python), seconds, wait, full, allow_shell, step)

    with contextlib.closing(LiveProgress(math.inf if full else seconds, redraw=not full)) as progress:
        recording, folder = record(job, progress, show_output)
    outcome = recording.launcher.all(Outcome)[-1]
    if outcome.error_output:
        print(printable(outcome.error_output), file=sys.stderr)
    reporting.show(recording, folder, ignored, outputs, sort, top, everything)
    if outcome.ended == "crashed":
        raise typer.Exit(1)
