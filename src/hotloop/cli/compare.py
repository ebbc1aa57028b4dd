"""`hotloop compare`: say why one program is slower than another."""

import contextlib
import math
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hotloop.cli import outputs, reporting, running
from hotloop.errors import UsageError
from hotloop.text import printable

if TYPE_CHECKING:
    from hotloop.compare.comparison import Comparison
    from hotloop.compare.rounds import Entry

_SIDE = 'A script, a notebook or a recording. Put arguments in quotes with it: "train.py --seed 1".'


def compare(
    a: Annotated[str, typer.Argument(metavar="A", help=_SIDE)],
    b: Annotated[str, typer.Argument(metavar="B", help="The same, for the other side.")],
    fail_if_slower: Annotated[
        float | None,
        typer.Option(metavar="PERCENT", help="Exit with 1 if B takes this much longer than A, or has a new fault."),
    ] = None,
    fail_on_fault: Annotated[
        bool, typer.Option("--fail-on-fault", help="Exit with 1 if B has a silent fault that A has not.")
    ] = False,
    to_return: Annotated[
        float | None, typer.Option(metavar="R", help="Train both until they reach this return, and compare the times.")
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, metavar="N", help="Seeds for --to-return.")] = 5,
    learning_seconds: Annotated[float, typer.Option(metavar="N", help="The longest run of --to-return.")] = 300.0,
    rounds: Annotated[int, typer.Option(min=1, metavar="N", help="The most runs of each script.")] = 5,
    seconds: running.SecondsOption = 3.0,
    wait: running.WaitOption = 120.0,
    python: Annotated[
        list[str] | None, typer.Option(metavar="EXE", help="The interpreter. Give it twice for A's and B's.")
    ] = None,
    step: running.StepOption = None,
    allow_shell: running.AllowShellOption = False,
    allow_network: running.AllowNetworkOption = False,
    allow_write: running.AllowWriteOption = None,
    no_backup: running.NoBackupOption = False,
    json_path: outputs.JsonOption = None,
    top: reporting.TopOption = None,
) -> None:
    """Find out why one program is slower than another, or which reaches a return sooner."""
    from hotloop.compare.rounds import entry_for
    from hotloop.launch.interpreter import find_python
    from hotloop.launch.job import PATIENT_CHECK_SECONDS, Job

    running.check_seconds(seconds=seconds, wait=wait, learning_seconds=learning_seconds)
    outputs.check_path(json_path)
    if fail_if_slower is not None and not 0 <= fail_if_slower < math.inf:
        raise UsageError(f"--fail-if-slower takes a percentage of 0 or more, not {fail_if_slower:g}.")
    if to_return is not None and not math.isfinite(to_return):
        raise UsageError(f"--to-return takes the return to reach, such as 200, not {to_return:g}.")
    if to_return is not None and fail_on_fault:
        raise UsageError("--to-return looks for no faults, so it takes no --fail-on-fault. Run the two separately.")
    pythons = [find_python(named) for named in python or ()] or [find_python(None)]
    if len(pythons) > 2:
        raise UsageError("Give --python once for both sides, or twice: for A, and then for B.")
    threshold = None if fail_if_slower is None else 1 + fail_if_slower / 100
    is_gate = fail_on_fault or threshold is not None
    settings = Job(
        "",
        seconds=seconds,
        wait=wait,
        allow_shell=allow_shell,
        step_function=step,
        permissions=running.permissions(allow_network, allow_write, no_backup),
        check_seconds=PATIENT_CHECK_SECONDS if is_gate else 0,
    )
    sides = entry_for(a, replace(settings, python=pythons[0])), entry_for(b, replace(settings, python=pythons[-1]))
    if to_return is not None:
        failed = _race(sides, to_return, learning_seconds, seeds, threshold, json_path)
    else:
        comparison = _compare_speeds(sides, rounds, threshold, top, json_path)
        failed = is_gate and _fails_gate(comparison, threshold)
    if failed:
        raise typer.Exit(1)


def _compare_speeds(
    sides: tuple["Entry", "Entry"], rounds: int, threshold: float | None, top: int | None, json_path: Path | None
) -> "Comparison":
    from hotloop.compare import rounds as runner
    from hotloop.report.compare.json import to_json
    from hotloop.report.compare.terminal import print_comparison
    from hotloop.report.layout import standard_output
    from hotloop.report.progress import StatusLine

    with contextlib.closing(StatusLine()) as progress:
        comparison = runner.compare(*sides, progress, rounds, threshold or 1.0)
    print_comparison(comparison, standard_output(), top)
    outputs.write_result(json_path, to_json(comparison))
    return comparison


def _fails_gate(comparison: "Comparison", threshold: float | None) -> bool:
    """Print the gate's decision. A new silent fault fails it, however fast B is."""
    from hotloop.report.compare import words

    ratio = comparison.ratio
    is_slower = threshold is not None and ratio.value > threshold and ratio.differs_from(1)
    decisions = [words.fault_gate(comparison)]
    if threshold is not None:
        decisions.append(words.gate(comparison, threshold, is_slower))
    failures = [decision for decision in decisions if decision.startswith("Failed")]
    print(*map(printable, failures or decisions), sep="\n", file=sys.stderr)
    return is_slower or bool(comparison.gained_faults)


def _race(
    sides: tuple["Entry", "Entry"], goal: float, seconds: float, seeds: int, limit: float | None, json_path: Path | None
) -> bool:
    """Race the sides to a return, and say whether B is slower than the limit allows."""
    from hotloop.compare.racing import race_to_return
    from hotloop.report.compare import race
    from hotloop.report.layout import standard_output
    from hotloop.report.progress import StatusLine

    running.interrupt_on_termination()
    with contextlib.closing(StatusLine()) as progress:
        result = race_to_return(*sides, goal, seconds, seeds, progress)
    race.print_race(result, standard_output())
    outputs.write_result(json_path, race.to_json(result))
    if limit is None:
        return False
    print(race.gate(result, limit), file=sys.stderr)
    return result.is_slower(limit)
