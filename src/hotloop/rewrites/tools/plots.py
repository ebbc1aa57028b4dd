"""Draw a figure every few seconds, and once more when the training ends."""

import ast
import re

from hotloop import text
from hotloop.analysis.profile import Profile
from hotloop.rewrites.rewrite import Proposal
from hotloop.rewrites.tools import header, lookup, throttle
from hotloop.rewrites.tools.draft import Draft
from hotloop.rules.rule import Finding, seconds_in
from hotloop.source import flow, syntax
from hotloop.source.program import Statement

_LIBRARIES = re.compile(r"^(matplotlib|pylab|seaborn|plotly|IPython\.display)\.")
_SHOWS = {"savefig", "pause", "show", "draw", "draw_idle", "flush_events", "write_image", "write_html"}
_SAVES = {"savefig", "write_image", "write_html"}
_CLEARS = {"clf", "cla", "clear", "subplots", "close"}
_ADDS = {"plot", "scatter", "bar", "errorbar", "fill_between", "hist", "semilogy", "axvline", "lineplot"}
_EXITS = {"exit", "quit", "_exit"}
_SHARE = 0.01  # of the time that the figure may go on taking
_SHORTEST_SECONDS, _LONGEST_SECONDS = 10, 60


def is_plotting(statement: Statement) -> bool:
    return any(map(_LIBRARIES.search, statement.full_names)) or bool(statement.called_names & (_SHOWS | _ADDS))


def throttled(profile: Profile, finding: Finding, statement: Statement) -> Proposal:
    run = _figure_in_loop(profile, statement)
    first, loop = run[0], run[0].loops[-1]
    if throttle.is_throttled(first):
        raise lookup.declined(first, "this is already behind a timer")
    reached = lookup.reached_from(profile.program, lookup.within(run))
    _require_one_file(reached, run, loop)
    if _adds_to_figure(profile, reached, loop):
        run = _showing_alone(run)
    if effect := throttle.first_effect(profile, run):
        raise lookup.declined(effect, "this does more than draw, so it has to run every time")
    if shared := lookup.read_outside(run):
        raise lookup.declined(first, f"`{shared[0]}` is set here and read elsewhere")

    draft = Draft(profile.program)
    times = profile.runs(run[0]) or profile.span.total("resets") or 1.0
    affordable = throttle.rounded_up(seconds_in(finding.diagnosis.waste) / times / _SHARE)
    seconds = min(_LONGEST_SECONDS, max(_SHORTEST_SECONDS, affordable))
    interval = header.setting(draft, first, "PLOT_SECONDS", seconds, "how long to train between two plots")
    if len(lookup.within(run)) == 1:
        again = draft.text(run[0], run[0].node)
        throttle.nest_under_timer(draft, run, loop, "last_plotted", interval)
    else:
        again = _as_function(draft, run, loop)
        test, restart = throttle.timer(draft, run[0], loop, "last_plotted", interval)
        draft.rewrite(run, [test, f"    {again}", f"    {restart}"], with_comments=True)
    _repeat_at_the_end(profile, draft, run, loop, again)
    return draft.proposal(
        "safe",
        f"Plot every {text.plural(seconds, 'second')}, and when the training ends",
        f"The figure is redrawn every {seconds} s ({interval}), so after Ctrl-C or a crash it may be that old.",
    )


def _figure_in_loop(profile: Profile, statement: Statement) -> list[Statement]:
    """The statements of the training loop that make the figure: its own lines, or the call of a function that does."""
    seen = set()
    while not any(lookup.trains(profile, loop) for loop in statement.loops):
        seen.add(statement.scope)
        calls = [caller for caller, _ in lookup.callers(profile.program, statement.scope) if caller.scope not in seen]
        calls = [caller for caller in calls if profile.slices_in([caller]) or profile.runs(caller)] or calls
        if not calls:
            raise lookup.declined(
                statement, "no training loop was found around this, after which to draw the last figure"
            )
        statement = max(calls, key=lambda caller: len(caller.loops))
        if not lookup.bare_call(statement):
            raise lookup.declined(statement, "the result of the function that draws is used here")
    while statement.parent and not lookup.trains(profile, statement.parent) and statement.parent.is_loop:
        statement = statement.parent
    return _widened(statement)


def _widened(statement: Statement) -> list[Statement]:
    """Its neighbours that draw too, and those that only work out what is drawn."""
    scope = statement.scope.statements
    figures = {path for other in scope if is_plotting(other) for path in other.assigns}

    def draws(other: Statement) -> bool:
        call = lookup.bare_call(other)
        return is_plotting(other) or (call is not None and syntax.base_path(call) in figures)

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


def _require_one_file(reached: list[Statement], run: list[Statement], loop: Statement) -> None:
    changing = {path for statement in loop.body for path in statement.assigns}
    passed = any(statement.reads & changing for statement in run)
    for statement in reached:
        for call in statement.calls:
            if syntax.called_name(call) in _SAVES and call.args:
                paths = syntax.paths_in(call.args[0])
                sources = flow.upstream(flow.feeding(statement, paths))
                paths |= {path for source in sources for path in source.reads}
                varying = (
                    changing if statement.scope is loop.scope else set(statement.scope.parameters if passed else ())
                )
                stamped = any(re.search(r"time|date", name) for s in (statement, *sources) for name in s.full_names)
                if paths & varying or stamped:
                    raise lookup.declined(
                        statement, "each figure may go to a file of its own, and none should be dropped"
                    )


def _adds_to_figure(profile: Profile, reached: list[Statement], loop: Statement) -> bool:
    """Whether each pass adds its own points to a figure that stays, rather than drawing the whole history."""
    if any(statement.called_names & _CLEARS for statement in reached):
        return False
    renewed = {path for statement in loop.body for path in statement.assigns}
    histories = {syntax.last_name(path) for s in profile.program.statements for path in s.mutates - renewed}

    def is_history(statement: Statement, node: ast.expr) -> bool:
        value = profile.value(statement, node)
        is_given = value is not None and value.type == "list" and syntax.path_of(node) in statement.scope.parameters
        return is_given or syntax.last_name(syntax.path_of(node) or "") in histories

    return any(
        syntax.called_name(call) in _ADDS
        and not lookup.callees(profile.program, statement, call)
        and not any(is_history(statement, given) for given in call.args)
        for statement in reached
        for call in statement.calls
    )


def _showing_alone(run: list[Statement]) -> list[Statement]:
    showing = lookup.runs_of(s for s in run if s.called_names & _SHOWS and not s.called_names & _ADDS)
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


def _repeat_at_the_end(profile: Profile, draft: Draft, run: list[Statement], loop: Statement, again: str) -> None:
    for statement in loop.body:
        call = lookup.bare_call(statement)
        if isinstance(statement.node, ast.Return) or (call and syntax.called_name(call) in _EXITS):
            if draft.has_own_lines([statement]):
                draft.before(statement, [again])
            else:
                draft.surround(statement, statement.node, f"{again}; ", "")
    endless = isinstance(loop.node, ast.While) and isinstance(loop.node.test, ast.Constant)
    if endless and not any(isinstance(s.node, ast.Break) and s.loops[0] is loop for s in loop.body):
        return
    later = [s for s in lookup.siblings(loop) if s.index > loop.index and lookup.bare_call(s)]
    if not any(draft.text(statement, statement.node) == again for statement in later):
        draft.after(loop, ["", again])
