"""Find the statements that do nothing but draw while the agent trains."""

import ast
from collections.abc import Iterable

from hotloop.analysis import libraries
from hotloop.analysis.profile import Profile
from hotloop.rewrites import lookup
from hotloop.source import calls, syntax
from hotloop.source.program import Statement


def render_calls(profile: Profile, steps: list[Statement], blamed: set[Statement]) -> list[Statement]:
    """Return the training's bare calls of `render`, except those that an environment's `render_mode` decides."""
    loops = {loop for step in steps for loop in step.loops}
    return [
        statement
        for statement in profile.program.statements
        if syntax.is_call(statement.bare_call, "render")
        and (statement in blamed or loops.intersection(statement.loops))
        and not any(path.endswith("render_mode") for outer in statement.ancestors for path in outer.reads)
    ]


def own_drawing(profile: Profile, statement: Statement, blamed: set[Statement]) -> list[Statement]:
    """Return the call of a hand-written game's drawing function, or else the lines that draw."""
    call = statement.bare_call
    if call and (syntax.is_call(call, "render") or calls.callees(profile.program, statement, call)):
        return [] if _changes_game(profile, statement) else [statement]
    callers = [caller for caller, _ in calls.callers(profile.program, statement.scope) if profile.runs(caller)]
    if callers and all(_only_draws(other) or _only_prepares(other) for other in statement.scope.statements):
        return [caller for caller in callers if caller.bare_call]
    drawing = {outer for found in blamed for outer in (found, *found.ancestors) if _only_draws(outer)}
    outermost = {found for found in drawing if found.parent not in drawing}
    neighbours = {other for found in outermost for other in lookup.siblings(found) if _only_draws(other)}
    return [other for run in lookup.runs_of(neighbours) if outermost.intersection(run) for other in run]


def flag_behind(profile: Profile, statement: Statement) -> tuple[Statement, ast.Call, str] | None:
    """Return the training's one call that decides `if render: self.render()`, and that parameter's name."""
    guard = statement.parent
    name = ast.unparse(guard.node.test) if guard and isinstance(guard.node, ast.If) else ""
    if not guard or name not in statement.scope.parameters or statement.block is not vars(guard.node)["body"]:
        return None
    stacks = profile.slices_in([statement])
    callers = [
        found
        for found in calls.callers(profile.program, statement.scope)
        if any(found[0] in part.statements for part in stacks)
    ]
    return (*callers[0], name) if len(callers) == 1 and len(guard.body) == 2 else None


def behind_test_of(statements: Iterable[Statement], name: str) -> list[Statement]:
    """Return those of the statements that stand directly under an `if` that reads this name or attribute.

    The branch for another mode than "human" is left out, since it never ran while a window was open.
    """
    found = []
    for statement in statements:
        guard = statement.parent
        if guard and isinstance(guard.node, ast.If) and name in map(syntax.last_name, guard.reads):
            modes = {part.value for part in guard.parts if isinstance(part, ast.Constant) and part.value}
            is_other_mode = bool(modes) and "human" not in modes and statement.block is guard.node.body
            if not is_other_mode:
                found.append(statement)
    return found


def _changes_game(profile: Profile, statement: Statement) -> bool:
    """Return whether a drawing function also sets something that the rest of the game reads."""
    reached = calls.reached_from(profile.program, [statement])
    written = {path for other in reached for path in other.assigns | other.mutates if not path.isidentifier()}
    rest = (other for other in profile.program.statements if other not in reached and profile.runs(other))
    return any(other.reads & written for other in rest)


def _only_prepares(statement: Statement) -> bool:
    """Recognise a line such as `text = font.render(...)`, which sets a local name by drawing or with no call."""
    if not isinstance(statement.node, ast.Assign) or statement.mutates:
        return False
    is_local = all(map(str.isidentifier, statement.assigns))
    return is_local and (not statement.calls or libraries.purpose_of_calls(statement) == "render")


def _only_draws(statement: Statement) -> bool:
    if any(name.startswith("pygame.event") for name in statement.full_names):
        return False  # the window has to answer its close button
    if len(statement.body) > 1:
        return isinstance(statement.node, ast.For | ast.If) and all(map(_only_draws, statement.body[1:]))
    draws = libraries.purpose_of_calls(statement) == "render" or "fill" in statement.called_names
    return draws and statement.bare_call is not None
