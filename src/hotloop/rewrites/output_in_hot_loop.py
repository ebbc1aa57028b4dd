"""The fix depends on the kind of output:

- A terminal is shown one line in 100 (`PRINT_EVERY`), or one a second where the loop has no counter (`PRINT_SECONDS`).
- A file or a pipe gets every line. With `--unsafe`, the lines go through a buffer in place of a flush for each.
- A figure is drawn every 10 to 60 seconds (`PLOT_SECONDS`), and again when the training ends.
- A progress bar is no longer redrawn on every call.

## Fix safety

A safe fix drops nothing that is kept. Only what is shown live becomes rarer.

The fix is unsafe in these cases:

- Something copies the terminal into a log, such as your own replacement for `sys.stdout`, or Weights & Biases.
- A flush is taken out. The last lines then wait in a buffer, where no reader sees them and a kill would lose them.
- The script reads its figure back.
- A printed value comes from a network, which may draw random numbers or update its statistics.
- The last saved figure would show other data than it does now, as when only every tenth episode is plotted.
- Metrics, or lines for a file or a pipe, are recorded less often (`LOG_EVERY`, `PRINT_EVERY`).

The fix is declined when the line does more than report, when each figure has a file of its own, and for a saved model.
"""

import ast
from collections.abc import Iterator

from hotloop.analysis.profile import Profile
from hotloop.rewrites import lookup
from hotloop.rewrites.rewrite import Doubt, Proposal
from hotloop.rewrites.safety import graphs, streams
from hotloop.rewrites.tools import buffering, header, plots, throttle
from hotloop.rewrites.tools.draft import Draft
from hotloop.rules.rule import Finding
from hotloop.source import origins, syntax
from hotloop.source.program import Program, Statement

_EVERY = 100
_METRICS = ("add_scalar", "add_scalars", "add_histogram", "scalar", "log", "log_metric", "info", "debug")
_BAR_METHODS = ("set_description", "set_description_str", "set_postfix", "set_postfix_str")
_KERAS_METHODS = ("predict", "fit")


def propose(profile: Profile, finding: Finding) -> Iterator[Proposal]:
    """Offer what suits the kind of output, with the choice that loses nothing first."""
    statement, places = finding.diagnosis.statement, lookup.places(finding)
    if any(map(plots.is_plotting, [statement, *finding.diagnosis.region])):
        yield plots.throttled(profile, finding, statement)
    elif stream := buffering.standard_stream(statement):
        yield from _for_prints(
            profile, [other for other in places if buffering.standard_stream(other) == stream], stream
        )
    elif _is_metric(statement):
        draft = Draft(profile.program)
        runs = _runs_with(places, [other for other in _neighbours(places) if _is_metric(other)])
        how_often = _thin_out(profile, draft, runs, "LOG")
        yield draft.proposal("unsafe", "Log less often", f"These values are logged {how_often}; the rest are lost.")
    elif not statement.called_names.isdisjoint(_BAR_METHODS):
        yield _quiet_bars(
            profile, places, _BAR_METHODS, "refresh", "False", "The bar is redrawn when it next advances."
        )
    elif not statement.called_names.isdisjoint(_KERAS_METHODS):
        yield _quiet_bars(profile, places, _KERAS_METHODS, "verbose", "0", "Keras prints no bar for each call.")
    else:
        yield _for_files(profile, statement, places)


def _is_metric(statement: Statement) -> bool:
    return syntax.is_call(statement.bare_call, *_METRICS)


def _neighbours(statements: list[Statement]) -> list[Statement]:
    return lookup.in_order(other for statement in statements for other in lookup.siblings(statement))


def _runs_with(statements: list[Statement], candidates: list[Statement]) -> list[list[Statement]]:
    """Return those runs of neighbouring candidates that hold one of the statements."""
    return [run for run in lookup.runs_of(candidates) if not set(run).isdisjoint(statements)]


def _quiet_bars(
    profile: Profile, statements: list[Statement], methods: tuple[str, ...], option: str, value: str, changes: str
) -> Proposal:
    draft = Draft(profile.program)
    for statement in statements:
        for call in statement.calls:
            if syntax.is_call(call, *methods):
                draft.set_keyword(statement, call, option, value)
    return draft.proposal("safe", "Stop redrawing the progress bar on every call", changes)


def _for_files(profile: Profile, first: Statement, statements: list[Statement]) -> Proposal:
    draft, neighbours = Draft(profile.program), _neighbours(statements)
    is_synced = any("os.fsync" in statement.full_names for statement in neighbours)
    if is_synced or not buffering.buffer_files(draft, neighbours):
        raise lookup.declined(first, "what this writes would be lost if it were skipped, so choose how often yourself")
    return _buffered(draft, first)


def _buffered(draft: Draft, writer: Statement) -> Proposal:
    doubt = Doubt(writer, "now writes each line at once, so that a kill loses none")
    return draft.safe_unless([doubt], "Write the log through a buffer", "Lines are written a few kilobytes at a time.")


def _for_prints(profile: Profile, statements: list[Statement], stream: str) -> Iterator[Proposal]:
    program = profile.program
    neighbours = [other for other in _neighbours(statements) if buffering.standard_stream(other) == stream]
    writers = lookup.within(statement for run in _runs_with(statements, neighbours) for statement in run)
    runs = lookup.runs_of(writer for writer in writers if not buffering.is_flush(writer))

    buffered = Draft(program)
    goes_to_a_file = bool(buffering.buffer_standard_stream(buffered, writers, stream))
    if not (buffered and goes_to_a_file):  # otherwise there is no terminal to spare
        draft = Draft(program)
        how_often = _thin_out(profile, draft, runs, "PRINT", kept_stream=stream)
        changes = f"A terminal is shown the line {how_often}. A file or a pipe still gets every line."
        doubts = [*streams.doubts_about_thinning(program), *_doubts_about_networks(program, writers)]
        yield draft.safe_unless(doubts, "Print less often", changes)
    if buffered:
        yield _buffered(buffered, statements[0])

    draft = Draft(program)
    how_often = _thin_out(profile, draft, runs, "PRINT")
    changes = f"The line is printed {how_often}, even to a file or a pipe; the rest are lost."
    yield draft.proposal("unsafe", "Print less often, wherever the lines go", changes)


def _doubts_about_networks(program: Program, statements: list[Statement]) -> Iterator[Doubt]:
    for statement in origins.reached_from(program, statements):
        if any(graphs.runs_network(program, statement, call) for call in statement.calls):
            yield Doubt(statement, "may run a network, which can draw random numbers or update its statistics")


def _thin_out(profile: Profile, draft: Draft, runs: list[list[Statement]], prefix: str, kept_stream: str = "") -> str:
    """Make each run rare, by the loop's own counter if it has one and otherwise by the clock, and say how rare.

    With `kept_stream`, the run becomes rare only while that stream is a terminal.
    """
    descriptions = {}
    for run in runs:
        first = run[0]
        _require_only_reports(profile, run)
        counter = throttle.counter_of(first.parent) if first.parent and first.parent.is_loop else None
        if counter and lookup.trains(profile, first.loops[0]):
            every = header.setting(draft, first, f"{prefix}_EVERY", _EVERY, f"set to 1 to {prefix.lower()} every time")
            condition = f"{counter} % {every} == 0"
            descriptions[every] = f"once in {_EVERY} passes ({every})"
        else:
            seconds = header.setting(draft, first, f"{prefix}_SECONDS", 1, f"set to 0 to {prefix.lower()} every time")
            if first.loops and isinstance(first.scope.node, ast.Module):
                condition, restart = throttle.timer(draft, first, first.loops[-1], f"last_{prefix.lower()}", seconds)
                draft.after(run[-1], [f"    {restart}"])
            else:
                condition = throttle.when_due(draft, first, seconds)
            descriptions[seconds] = f"once a second ({seconds})"
        if kept_stream:
            condition = throttle.or_not_shown(draft, first, condition, kept_stream)
        draft.nest(run, f"if {condition}:")
    return " or ".join(descriptions.values())


def _require_only_reports(profile: Profile, run: list[Statement]) -> None:
    if throttle.is_throttled(run[0]):
        raise lookup.declined(run[0], "this is already rare")
    effect = throttle.first_effect(profile, run, own_calls=_METRICS if _is_metric(run[0]) else ())
    if effect or lookup.read_outside(profile.program, run):
        raise lookup.declined(effect or run[0], "this does more than report, so it has to run every time")
