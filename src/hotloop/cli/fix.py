"""`hotloop fix`: rewrite a slow script, check that it makes the same updates, and measure the gain."""

import contextlib
import shlex
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hotloop.cli import outputs, reporting, running
from hotloop.errors import HotloopError, UsageError
from hotloop.text import printable

if TYPE_CHECKING:
    from hotloop.fix.results import FixResult
    from hotloop.fix.saving import KeptPatch
    from hotloop.launch.job import Job
    from hotloop.recording.model import Recording

CONTEXT = running.CONTEXT


def fix(
    script: running.ScriptArgument,
    arguments: running.ScriptsArguments = None,
    unsafe: Annotated[bool, typer.Option("--unsafe", help="Also apply fixes that change what is learned.")] = False,
    no_capture: Annotated[
        bool, typer.Option("--no-capture", help="Keep to rewrites that do not use `hotloop.capture`.")
    ] = False,
    write: Annotated[bool, typer.Option("--write", help="Change the files in place, and keep backups.")] = False,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the fixed script here.")] = None,
    check_learning: Annotated[
        bool, typer.Option("--check-learning", help="Compare returns before and after, in equal wall time.")
    ] = False,
    seeds: Annotated[int, typer.Option(min=1, metavar="N", help="Seeds for --check-learning.")] = 3,
    learning_seconds: Annotated[
        float, typer.Option(metavar="N", help="Length of each run of --check-learning.")
    ] = 60.0,
    module: running.ModuleOption = False,
    seconds: running.SecondsOption = 3.0,
    wait: running.WaitOption = 120.0,
    python: running.PythonOption = None,
    step: running.StepOption = None,
    allow_shell: running.AllowShellOption = False,
    allow_network: running.AllowNetworkOption = False,
    allow_write: running.AllowWriteOption = None,
    no_backup: running.NoBackupOption = False,
    json_path: outputs.JsonOption = None,
    html_path: Annotated[
        Path | None, typer.Option("--html", metavar="FILE", help="Write the result as a web page too.")
    ] = None,
    ignore: reporting.IgnoreOption = None,
) -> None:
    """Rewrite a slow script, check that it makes the same updates, and measure the gain."""
    from hotloop.fix import saving
    from hotloop.fix.rounds import CAPTURE_RULE
    from hotloop.launch.interpreter import find_python
    from hotloop.launch.job import Job

    began = time.monotonic()
    running.check_seconds(seconds=seconds, wait=wait, learning_seconds=learning_seconds)
    if write and output:
        raise UsageError("--write and --output do not go together. Choose one.")
    ignored = reporting.checked_rules(ignore)
    left_alone = [*ignored, CAPTURE_RULE] if no_capture else ignored
    forms = reporting.Forms(json_path, html_path)
    job = Job(
        script,
        tuple(arguments or ()),
        module,
        find_python(python),
        seconds,
        wait,
        allow_shell=allow_shell,
        step_function=step,
        permissions=running.permissions(allow_network, allow_write, no_backup),
        check_seconds=None if unsafe else 0,  # no safe fix mends a silent fault
    )
    job.check()
    if output:
        saving.check_output(output, Path(script))
    result, original = _search(job, unsafe, left_alone, seeds if check_learning else 0, learning_seconds)
    try:
        _finish(result, job, write, output, forms.json, began)
    finally:
        if forms.html and original:
            from hotloop.report.fix.html import to_html

            page = to_html(original, *_masked(result, job), ignored)
            outputs.write_result(forms.html, page.encode(), "Give --html another file.")


def _search(
    job: "Job", unsafe: bool, ignored: list[str], seeds: int, learning_seconds: float
) -> tuple["FixResult", "Recording | None"]:
    from hotloop.fix.search import Search
    from hotloop.report.fix.terminal import FixProgress
    from hotloop.verify.race import race
    from hotloop.verify.runner import open_runner
    from hotloop.verify.script import Script
    from hotloop.verify.sharing import masked, masking_errors
    from hotloop.verify.trial import TrialFailed

    running.interrupt_on_termination()
    original = Script(job)
    progress = FixProgress(lambda fix: masked(fix, original))
    with masking_errors(original), contextlib.closing(progress), open_runner(job) as runner:
        search = Search(runner, job, progress, unsafe, ignored)
        result = search.run()
        try:
            if seeds and result.applied and not result.interrupted:
                scripts = {"the original": original, "the result": Script(job, result.version.changed)}
                result.learning = race(runner, scripts, None, learning_seconds, seeds, progress.doing)
        except KeyboardInterrupt:
            result.interrupted = True
        except TrialFailed as failure:
            result.learning_failure = str(failure)
    result.notices = runner.notices
    return result, search.original


def _masked(result: "FixResult", job: "Job") -> tuple["FixResult", str]:
    """Return the result and its diff as they may be shown."""
    from hotloop.report.paths import short
    from hotloop.verify.script import Script
    from hotloop.verify.sharing import masked

    readable = result.version.readable()
    diff = readable.diff({file: short(file) for file in readable.changed}).decode(errors="replace")
    return masked((result, diff), Script(job, result.version.contents))


def _finish(
    result: "FixResult", job: "Job", write: bool, output: Path | None, json_path: Path | None, began: float
) -> None:
    from hotloop.fix import saving
    from hotloop.report.fix.json import to_json
    from hotloop.report.fix.terminal import print_result, written_lines
    from hotloop.report.layout import standard_output

    version = result.version
    shown, diff = _masked(result, job)
    print_result(shown, diff, standard_output())
    for offer in result.offers:
        if offer.offered and (patch := saving.keep_patch(offer.offered, offer.cause.rule)):
            print(printable(f"To apply the unchecked fix for {offer.cause.rule} yourself: {_command_for(patch)}"))

    written: list[saving.Written] = []
    patch = saving.keep_patch(version) if diff else None
    is_complete = not (result.interrupted or result.learning_failure)
    try:
        if write and is_complete:
            written = saving.write_in_place(version)
        elif output and is_complete:
            written = saving.write_copy(version, Path(job.script), output)
        for line in written_lines(written, job.script):
            print(printable(line))
    finally:
        if diff and not written:
            by_hand = f", or now: {_command_for(patch)}" if patch else "."
            print(printable(f"No file was changed. To apply the fixes, run again with --write{by_hand}"))
        paths = [file.path for file in written]
        outputs.write_result(json_path, to_json(shown, job.script, diff, paths, time.monotonic() - began))
    if result.learning_failure:
        raise HotloopError(f"In --check-learning the script {shown.learning_failure}. Nothing was written.")
    if result.interrupted:
        raise typer.Exit(1)


def _command_for(patch: "KeptPatch") -> str:
    from hotloop.report.paths import short

    elsewhere = "" if patch.root == Path.cwd() else f" -d {shlex.quote(str(patch.root))}"
    return f"patch -p1 --binary{elsewhere} < {shlex.quote(short(patch.path))}"
