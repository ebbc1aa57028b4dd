"""Decide whether a forced time limit was a fair test of the script.

The recorder sets the script's own step counters forward along with the limit's. That is not enough for a script that
would have ended the episode earlier by itself, or that counts in a way that cannot be set forward. The source is read
here only to clear such a script.
"""

import ast
from collections.abc import Iterator

from hotloop.analysis.profile import Profile
from hotloop.recording.learning_events import ForcedTimeLimits
from hotloop.source import syntax
from hotloop.source.program import Statement

_NEAR = 1  # step; a count may start at 0 or at 1
_SHORTEST_OWN_LIMIT = 5  # a smaller number in a comparison is not the length of an episode


def may_end_sooner(profile: Profile, forced: ForcedTimeLimits) -> bool:
    """Say whether the script may end its episodes before the environment's time limit can."""
    if forced.own_limit is not None and forced.own_limit < forced.limit:
        return True
    for statement, counts, bounds in _comparisons(profile, forced):
        is_sooner = any(bound is None or _SHORTEST_OWN_LIMIT <= bound < forced.limit - _NEAR for bound in bounds)
        if counts and is_sooner and _may_end_episode(statement):
            return True
    return False


def counts_unseen(profile: Profile, forced: ForcedTimeLimits) -> bool:
    """Say whether the script compares the limit with a count that was not set forward, such as a list's length."""
    for statement, counts, bounds in _comparisons(profile, forced):
        names_the_limit = any("max_episode_steps" in path for path in statement.reads)
        has_its_size = any(bound is not None and abs(bound - forced.limit) <= _NEAR for bound in bounds)
        if not counts and (names_the_limit or has_its_size) and _is_about_an_ending(statement):
            return True
    return False


def has_own_limit(profile: Profile, forced: ForcedTimeLimits) -> bool:
    """Say whether the script may end its episodes by a count of its own, at any length."""
    comparisons = _comparisons(profile, forced)
    return forced.own_limit is not None or any(counts and _may_end_episode(s) for s, counts, _ in comparisons)


def _comparisons(profile: Profile, forced: ForcedTimeLimits) -> Iterator[tuple[Statement, bool, list[float | None]]]:
    """Yield each comparison: its statement, whether it has a step counter, and the values of its other sides."""
    for statement in profile.program.statements:
        for comparison in (part for part in statement.parts if isinstance(part, ast.Compare)):
            sides = [comparison.left, *comparison.comparators]
            others = [side for side in sides if not _is_counter(side, forced)]
            yield statement, len(others) < len(sides), [_number(profile, statement, side) for side in others]


def _is_counter(side: ast.expr, forced: ForcedTimeLimits) -> bool:
    names = {syntax.last_name(path) for path in syntax.paths_in(side)}
    return not names.isdisjoint(forced.counters)


def _number(profile: Profile, statement: Statement, side: ast.expr) -> float | None:
    if isinstance(side, ast.BinOp) and isinstance(side.op, ast.Add | ast.Sub):
        left, right = (_number(profile, statement, part) for part in (side.left, side.right))
        if left is None or right is None:
            return None
        return left + right if isinstance(side.op, ast.Add) else left - right
    return profile.number(statement, side)


def _may_end_episode(statement: Statement) -> bool:
    """Say whether the statement is a loop's test, sets a flag, or guards a jump, a reset or an assignment of True."""
    if not isinstance(statement.node, ast.If):
        return not any("max_episode_steps" in path for path in statement.reads)
    inner = statement.body[1:]
    jumps = any(isinstance(s.node, ast.Break | ast.Return) or "reset" in s.called_names for s in inner)
    values = [getattr(s.node, "value", None) for s in inner]
    return jumps or any(isinstance(value, ast.Constant) and value.value is True for value in values)


def _is_about_an_ending(statement: Statement) -> bool:
    """Say whether it is anything but a test that only guards calls, such as an update once a buffer is large enough."""
    return not isinstance(statement.node, ast.If) or any(s.assigns for s in statement.body[1:])
