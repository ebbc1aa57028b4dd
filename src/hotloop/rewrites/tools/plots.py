"""Draw a figure every few seconds, and once more when the training ends."""

import ast
import re

from hotloop import text
from hotloop.analysis.profile import Profile
from hotloop.rewrites import lookup
from hotloop.rewrites.rewrite import Proposal
from hotloop.rewrites.safety import figures
from hotloop.rewrites.tools import header, throttle
from hotloop.rewrites.tools.draft import Draft
from hotloop.rules.rule import Finding, seconds_in
from hotloop.source import calls, flow, origins, syntax
from hotloop.source.program import Place, Program, Statement

_LIBRARIES = re.compile(r"^(matplotlib|pylab|seaborn|plotly|IPython\.display)\.")
_SHOWS = {"savefig", "pause", "show", "draw", "draw_idle", "flush_events", "write_image", "write_html"}
_SAVES = {"savefig", "write_image", "write_html"}
_CLEARS = {"clf", "cla", "clear", "subplots", "close"}
_ADDS = {"plot", "scatter", "bar", "errorbar", "fill_between", "hist", "semilogy", "axvline", "lineplot"}
_EXITS = {"exit", "quit", "_exit"}
_SHARE = 0.01  # of the time that the figure may go on taking
_SHORTEST_SECONDS, _LONGEST_SECONDS = 10, 60


def is_plotting(statement: Statement) -> bool:
    """Return whether the statement draws on a figure, shows one or saves one."""
    return any(map(_LIBRARIES.search, statement.full_names)) or bool(statement.called_names & (_SHOWS | _ADDS))


def throttled(profile: Profile, finding: Finding, statement: Statement) -> Proposal:
    """Put the figure that this statement helps to make behind a timer, and draw it again when the training ends."""
    program = profile.program
    run = _figure_in_loop(profile, statement)
    first, loop = run[0], run[0].loops[-1]
    if throttle.is_throttled(first):
        raise lookup.declined(first, "this is already behind a timer")
    reached = origins.reached_from(program, lookup.within(run))
    files = _files_saved(program, reached)
    if _adds_to_figure(profile, reached, loop):
        run = _showing_alone(run)
    if effect := throttle.first_effect(profile, run, own_calls=_SAVES):
        raise lookup.declined(effect, "this does more than draw, so it has to run every time")
    if shared := lookup.read_outside(program, run):
        raise lookup.declined(first, f"`{shared[0]}` is set here and read elsewhere")

    draft = Draft(program)
    seconds = _affordable_interval(profile, finding, run[0])
    interval = header.setting(draft, first, "PLOT_SECONDS", seconds, "how long to train between two plots")
    is_due, restart = throttle.timer(draft, run[0], loop, "last_plotted", interval)
    if len(lookup.within(run)) == 1:
        again = draft.text(run[0], run[0].node)
        draft.nest(run, f"if {is_due}:")
        draft.after(run[-1], [f"    {restart}"])
    else:
        again = _as_function(draft, run, loop)
        draft.rewrite(run, [f"if {is_due}:", f"    {again}", f"    {restart}"], with_comments=True)
    doubts = list(figures.doubts_about_skipping(program, files))
    if _repeat_at_the_end(draft, loop, again):
        doubts += figures.doubts_about_last_figure(program, run, loop, is_saved=bool(files))
    return draft.safe_unless(
        doubts,
        f"Plot every {text.plural(seconds, 'second')}, and when the training ends",
        f"The figure is redrawn every {seconds} s ({interval}), so after Ctrl-C or a crash it may be that old.",
    )


def _affordable_interval(profile: Profile, finding: Finding, statement: Statement) -> int:
    """Return the seconds between two figures at which drawing takes about 1% of the time."""
    times_drawn = profile.runs(statement) or profile.span.total("resets") or 1.0
    seconds = throttle.rounded_up(seconds_in(finding.diagnosis.waste) / times_drawn / _SHARE)
    return min(_LONGEST_SECONDS, max(_SHORTEST_SECONDS, seconds))


def _figure_in_loop(profile: Profile, statement: Statement) -> list[Statement]:
    """Return the training loop's statements that make the figure: its own lines, or the call of a function."""
    seen = set()
    while not any(lookup.trains(profile, loop) for loop in statement.loops):
        seen.add(statement.scope)
        callers = [caller for caller, _ in calls.callers(profile.program, statement.scope) if caller.scope not in seen]
        callers = [caller for caller in callers if profile.slices_in([caller]) or profile.runs(caller)] or callers
        if not callers:
            raise lookup.declined(
                statement, "no training loop was found around this, after which to draw the last figure"
            )
        statement = max(callers, key=lambda caller: len(caller.loops))
        if not statement.bare_call:
            raise lookup.declined(statement, "the result of the function that draws is used here")
    while statement.parent and not lookup.trains(profile, statement.parent) and statement.parent.is_loop:
        statement = statement.parent
    return _widened(statement)


def _widened(statement: Statement) -> list[Statement]:
    """Add the neighbours that draw too, and those that only work out what is drawn."""
    scope = statement.scope.statements
    canvases = {path for other in scope if is_plotting(other) for path in other.assigns}

    def draws(other: Statement) -> bool:
        call = other.bare_call
        return is_plotting(other) or (call is not None and syntax.base_path(call) in canvases)

    def serves(other: Statement) -> bool:
        if len(other.body) > 1:
            return isinstance(other.node, ast.If | ast.For) and all(map(serves, other.body[1:]))
        readers = [reader for reader in scope if other in flow.sources(reader)]
        feeds = isinstance(other.node, ast.Assign) and bool(readers) and all(map(draws, readers))
        return draws(other) or (feeds and not other.mutates and all(map(str.isidentifier, other.assigns)))

    while statement.parent and not statement.parent.is_loop and serves(statement.parent):
        around = lookup.siblings(statement.parent)
        at = around.index(statement.parent)
        if not any(map(draws, around[max(0, at - 1) : at + 2])):
            break
        statement = statement.parent
    block = lookup.siblings(statement)
    first = last = block.index(statement)
    while first and serves(block[first - 1]):
        first -= 1
    while last + 1 < len(block) and serves(block[last + 1]):
        last += 1
    return block[first : last + 1]


def _files_saved(program: Program, statements: list[Statement]) -> list[Place]:
    """Return the paths to which these statements save a figure. Each must be the same every time."""
    files = []
    for statement in statements:
        for call in statement.calls:
            if syntax.called_name(call) in _SAVES:
                path = syntax.argument(call, 0, "fname")
                if path is None or not origins.is_fixed(program, Place(statement, path)):
                    raise lookup.declined(
                        statement, "each figure may go to a file of its own, and none should be dropped"
                    )
                files.append(Place(statement, path))
    return files


def _adds_to_figure(profile: Profile, reached: list[Statement], loop: Statement) -> bool:
    """Return whether each pass adds its own points to a figure that stays, rather than drawing the whole history."""
    if any(statement.called_names & _CLEARS for statement in reached):
        return False
    renewed = {path for statement in loop.body for path in statement.assigns}
    histories = {syntax.last_name(path) for other in profile.program.statements for path in other.mutates - renewed}

    def is_history(statement: Statement, node: ast.expr) -> bool:
        value = profile.value(statement, node)
        is_given = value is not None and value.type == "list" and syntax.path_of(node) in statement.scope.parameters
        return is_given or syntax.last_name(syntax.path_of(node) or "") in histories

    return any(
        syntax.called_name(call) in _ADDS
        and not calls.callees(profile.program, statement, call)
        and not any(is_history(statement, given) for given in call.args)
        for statement in reached
        for call in statement.calls
    )


def _showing_alone(run: list[Statement]) -> list[Statement]:
    showing = lookup.runs_of(other for other in run if other.called_names & _SHOWS and not other.called_names & _ADDS)
    if len(showing) != 1:
        raise lookup.declined(run[0], "each call adds its own points to the figure, so skipping one would lose them")
    return showing[0]


def _as_function(draft: Draft, run: list[Statement], loop: Statement) -> str:
    name = draft.fresh(run[0], "draw_plot", "draw_progress")
    lines = [f"def {name}():", *(f"    {line}" for line in draft.lines_of(run))]
    if isinstance(loop.scope.node, ast.Module) and not loop.parent:
        header.add_above(draft, loop, lines)
    else:
        gap = [""] if draft.program.text(loop.file, draft.first_line(loop, loop.node) - 1).strip() else []
        draft.before(loop, [*gap, *lines, ""])
    return f"{name}()"


def _repeat_at_the_end(draft: Draft, loop: Statement, again: str) -> bool:
    """Draw the figure wherever the loop ends. Return False if the script does that itself already."""
    exits = [
        statement
        for statement in loop.body
        if isinstance(statement.node, ast.Return) or syntax.is_call(statement.bare_call, *_EXITS)
    ]
    for statement in exits:
        if draft.has_own_lines([statement]):
            draft.before(statement, [again])
        else:
            draft.surround(statement, statement.node, f"{again}; ", "")
    is_endless = isinstance(loop.node, ast.While) and isinstance(loop.node.test, ast.Constant)
    breaks = any(isinstance(inner.node, ast.Break) and inner.loops[0] is loop for inner in loop.body)
    later = [other for other in lookup.siblings(loop) if other.index > loop.index and other.bare_call]
    if (is_endless and not breaks) or any(draft.text(other, other.node) == again for other in later):
        return bool(exits)
    draft.after(loop, ["", again])
    return True
