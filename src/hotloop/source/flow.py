"""Find which statements of one function feed which."""

import ast
from collections.abc import Callable, Iterable

from hotloop.source.program import Statement


def definitions(statement: Statement, path: str) -> list[Statement]:
    """Return the statements whose write to `path` may still stand when `statement` runs."""
    found = []
    loops = [statement, *statement.loops] if statement.is_loop else statement.loops
    for earlier in reversed(statement.scope.statements[: statement.index]):
        if path in earlier.assigns or path in earlier.mutates:
            found.append(earlier)
            if _replaces(earlier, path) and statement.always_follows(earlier):
                loops = [loop for loop in loops if loop.index > earlier.index]
                break
    if loops:  # nothing inside them settles it, so a later write may come round again
        later = [other for other in loops[-1].body if other.index >= statement.index]
        found += [other for other in later if path in other.assigns or path in other.mutates]
    return found


def is_always_assigned(statement: Statement, name: str) -> bool:
    """Return whether a name is always assigned before the statement runs, so that an argument's value is gone."""
    return any(_replaces(other, name) and statement.always_follows(other) for other in statement.scope.statements)


def _replaces(statement: Statement, path: str) -> bool:
    return path in statement.assigns and not isinstance(statement.node, ast.AugAssign)


def sources(statement: Statement) -> set[Statement]:
    """Return the statements that it reads from directly."""
    cache = vars(statement)
    if "_sources" not in cache:
        cache["_sources"] = {source for path in statement.reads for source in definitions(statement, path)}
    found: set[Statement] = cache["_sources"]
    return found


def upstream(starts: Iterable[Statement], stop: Callable[[Statement], bool] = lambda _: False) -> set[Statement]:
    """Return these statements and all that feed them, short of any at which `stop` is true."""
    found = set(starts)
    waiting = list(found)
    while waiting:
        for source in sources(waiting.pop()) - found:
            if not stop(source):
                found.add(source)
                waiting.append(source)
    return found


def downstream(starts: Iterable[Statement], stop: Callable[[Statement], bool] = lambda _: False) -> set[Statement]:
    """Return these statements and all that they feed, short of any at which `stop` is true."""
    found = set(starts)
    others = [other for scope in {start.scope for start in found} for other in scope.statements if not stop(other)]
    while new := [other for other in others if other not in found and sources(other) & found]:
        found.update(new)
    return found


def feeding(statement: Statement, paths: Iterable[str]) -> list[Statement]:
    """Return the definitions of these paths, as seen from the statement."""
    return [source for path in paths for source in definitions(statement, path)]
