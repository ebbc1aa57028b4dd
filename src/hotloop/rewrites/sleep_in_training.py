"""Put a wait behind a named switch. A plot's pause goes with its plot, which is drawn less often."""

import ast
from collections.abc import Iterator

from hotloop.analysis.profile import Profile
from hotloop.rewrites.rewrite import Declined, Proposal
from hotloop.rewrites.tools import header, lookup, plots
from hotloop.rewrites.tools.draft import Draft
from hotloop.rules.rule import Finding
from hotloop.source import syntax
from hotloop.source.program import Statement


def propose(profile: Profile, finding: Finding) -> Iterator[Proposal]:
    statement, call = finding.diagnosis.statement, finding.diagnosis.node
    assert isinstance(call, ast.Call)
    name = syntax.called_name(call)
    if name == "pause":
        try:
            yield plots.throttled(profile, finding, statement)
        except Declined:
            if _is_at_most(profile, statement, call, 0.001):
                raise
    if name in ("pause", "waitKey"):
        shortest = 0.001 if name == "pause" else 1
        if not _is_at_most(profile, statement, call, shortest):
            draft = Draft(profile.program)
            draft.keep_arguments(statement, call, [], [str(shortest)])
            yield draft.proposal(
                "safe", "Pause for a millisecond, which is enough to redraw", "The picture moves faster."
            )
        elif name == "waitKey":
            raise lookup.declined(statement, "this wait is as short as it can be, and the window needs it")
        return

    if lookup.bare_call(statement) is not call:
        raise lookup.declined(statement, "the time that has passed is used here, so the game may depend on it")
    waiting = statement.loops[0] if statement.loops else None
    if waiting and isinstance(waiting.node, ast.While) and not lookup.trains(profile, waiting):
        raise lookup.declined(waiting, "this loop waits for something else, and would spin without its pause")
    draft = Draft(profile.program)
    if statement.full_name(call) == "time.sleep":
        pace = header.setting(draft, statement, "REAL_TIME", False, "set to True to wait between steps")
        draft.nest_all([statement], f"if {pace}:")
        changes = (
            f"The script no longer waits here unless {pace} is True. If the wait paces a robot or a server, keep it."
        )
        yield draft.proposal("unsafe", "Skip the sleep", changes)
    else:
        watch = header.watch_switch(draft, statement)
        draft.nest_all([statement], f"if {watch}:")
        yield draft.proposal(
            "safe", "Wait for the frame rate only when watching", f"The game runs at full speed unless {watch} is True."
        )


def _is_at_most(profile: Profile, statement: Statement, call: ast.Call, limit: float) -> bool:
    length = profile.number(statement, call.args[0]) if call.args else None
    return length is not None and length <= limit
