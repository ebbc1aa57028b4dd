"""Turn the stack of a measurement into the statement to blame."""

import ast

from hotloop.analysis import learning
from hotloop.analysis.marks import statements_in
from hotloop.analysis.profile import Profile
from hotloop.analysis.vitals import watched_log
from hotloop.recording.base import Located
from hotloop.source import syntax
from hotloop.source.program import Statement


def innermost(profile: Profile, event: Located) -> Statement | None:
    """Return the last of the user's statements on the event's stack, even if that is inside a network."""
    statements = statements_in(profile.program, watched_log(profile).stack(event.node))
    return statements[-1] if statements else None


def caller(profile: Profile, event: Located) -> Statement | None:
    """Return the user's statement on the event's stack, where a network's `forward` passes the blame to its caller."""
    return profile.blame(watched_log(profile).stack(event.node))


def assignments_to(profile: Profile, names: list[str]) -> list[Statement]:
    """Return the statements that give a value to a variable or an attribute with one of these names."""
    assignments = (s for s in profile.program.statements if isinstance(s.node, ast.Assign | ast.AnnAssign))
    return [s for s in assignments if not {syntax.last_name(path) for path in s.assigns}.isdisjoint(names)]


def handling_of_observation(step: Statement) -> list[Statement]:
    """Return the statements after a step that pass its observation on, in the same loop."""
    call = learning.step_call_in(step)
    if call is None or not step.loops:
        return []
    return [s for s in step.loops[0].body if s.index > step.index and call.observation in s.reads and len(s.body) == 1]
