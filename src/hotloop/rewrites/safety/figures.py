"""Is anything lost if a figure is drawn only now and then, and once more when its loop ends?"""

import ast
from collections.abc import Iterator

from hotloop.rewrites import lookup
from hotloop.rewrites.rewrite import Doubt
from hotloop.rewrites.safety import pictures
from hotloop.source import origins, syntax
from hotloop.source.program import Place, Program, Statement

_JUMPS = (ast.Break, ast.Continue, ast.Return)
_TAKES_PATH_ONLY = ("print", "format", "makedirs", "mkdir", "dirname", "exists", "isfile", "remove")


def doubts_about_skipping(program: Program, files: list[Place]) -> Iterator[Doubt]:
    """Find what needs every figure. `files` holds the paths to which the figure is saved."""
    for statement in pictures.pixel_readers(program):
        yield Doubt(statement, "may need each of the figures")
    for file in files:
        for statement in _other_users_of_path(program, file):
            if "savefig" not in statement.called_names:
                yield Doubt(statement, "may need each of the figures")


def _other_users_of_path(program: Program, path: Place) -> Iterator[Statement]:
    """Yield the statements that hand the same path to something else."""

    def spellings(place: Place) -> set[str]:
        return {ast.dump(origin.node) for origin in origins.origins_of(program, place)}

    wanted = spellings(path)
    for statement in program.statements:
        for call in statement.calls:
            if syntax.is_call(call, *_TAKES_PATH_ONLY) or origins.callees(program, statement, call):
                continue
            given = [node for node in (*call.args, syntax.receiver(call)) if node and node is not path.node]
            if any(wanted & spellings(Place(statement, node)) for node in given):
                yield statement


def doubts_about_last_figure(
    program: Program, run: list[Statement], loop: Statement, is_saved: bool
) -> Iterator[Doubt]:
    """Find what may change the figure's data after it is last drawn, so that drawing it at the end gives another.

    A figure that is only shown may be more up to date than it was, as long as it can still be drawn.
    """
    drawing = lookup.within(run)
    shown = {syntax.last_name(path) for inner in origins.reached_from(program, drawing) for path in inner.reads}
    variables = {path for inner in drawing for path in inner.reads - inner.assigns}
    for statement in loop.body[1:]:
        if statement in drawing:
            continue
        changed = {path for inner in origins.reached_from(program, [statement]) for path in inner.mutates}
        adds_data = not shown.isdisjoint(map(syntax.last_name, changed))
        if statement.index > run[0].index and not variables.isdisjoint(statement.assigns):
            yield Doubt(statement, "changes what the figure shows after it is drawn, so the last figure would differ")
        elif is_saved and adds_data and not _is_always_drawn_after(statement, run[0]):
            yield Doubt(statement, "may add data after the figure is last saved, which the new last figure would show")


def _is_always_drawn_after(statement: Statement, drawing: Statement) -> bool:
    neighbour = lookup.beside(statement, drawing)
    if neighbour is None or neighbour.index > drawing.index:
        return False
    between = lookup.within(lookup.span(neighbour, drawing)[:-1])
    jumps = [other for other in between if isinstance(other.node, _JUMPS) and other.index > statement.index]
    return all(not isinstance(jump.node, ast.Return) and jump.loops[0] in between for jump in jumps)
