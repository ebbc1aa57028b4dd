"""The arguments of the commands that run a script."""

from typing import Annotated

import typer

from hotloop.errors import UsageError

CONTEXT = {"allow_interspersed_args": False}  # whatever follows the script belongs to the script

ScriptArgument = Annotated[
    str, typer.Argument(metavar="SCRIPT", help="The training script or notebook, or with -m a module.")
]
ScriptsArguments = Annotated[list[str] | None, typer.Argument(metavar="[ARGS]...", help="The script's own arguments.")]
ModuleOption = Annotated[bool, typer.Option("-m", help="Run a module, like python -m.")]
SecondsOption = Annotated[float, typer.Option(metavar="N", help="Steady-state time to measure, in whole cycles.")]
WaitOption = Annotated[float, typer.Option(metavar="N", help="Seconds to wait for learning, or for one cycle.")]
PythonOption = Annotated[
    str | None, typer.Option(metavar="EXE", help="The interpreter. Default: the active environment's.")
]
StepOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="The environment's step, as CLASS.METHOD or FUNCTION.")
]
AllowShellOption = Annotated[bool, typer.Option("--allow-shell", help="Run the script's shell commands.")]


def check_seconds(**options: float) -> None:
    for name, value in options.items():
        if not 0 < value <= 1e8:
            raise UsageError(f"--{name.replace('_', '-')} must be a positive number of seconds, not {value:g}.")
