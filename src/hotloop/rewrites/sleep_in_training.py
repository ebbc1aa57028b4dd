"""The fix puts a game's frame clock behind `WATCH = False`, and `time.sleep` behind `REAL_TIME = False`. It makes
`plt.pause` as rare as its plot, or else shortens it to a millisecond, as it does `cv2.waitKey`.

## Fix safety

A frame clock or a window's pause only paces what you see, so the fix is safe unless the game reads the time. It is
unsafe if the script uses pygame's ticks or timers, or if the game's `step` or `reset` reads a clock.

Skipping `time.sleep` is always unsafe, since the wait may pace a robot or a server.

The fix is declined when the clock's result is used, and when the wait is in a loop that polls for something.
"""

import ast
from collections.abc import Iterator

from hotloop.analysis.profile import Profile
from hotloop.rewrites import lookup
from hotloop.rewrites.rewrite import Declined, Proposal
from hotloop.rewrites.safety import clocks
from hotloop.rewrites.tools import header, plots
from hotloop.rewrites.tools.draft import Draft
from hotloop.rules.rule import Finding
from hotloop.source import syntax
from hotloop.source.program import Statement

_ONE_MILLISECOND = {"pause": 0.001, "waitKey": 1}  # in each function's own unit


def propose(profile: Profile, finding: Finding) -> Iterator[Proposal]:
    """Offer to shorten a wait that a window needs, and to skip any other."""
    statement, call = finding.diagnosis.statement, finding.diagnosis.node
    assert isinstance(call, ast.Call)
    if syntax.called_name(call) in _ONE_MILLISECOND:
        yield from _for_window(profile, finding, call)
    else:
        yield _behind_switch(profile, statement, call)


def _for_window(profile: Profile, finding: Finding, call: ast.Call) -> Iterator[Proposal]:
    statement, shortest = finding.diagnosis.statement, _ONE_MILLISECOND[syntax.called_name(call)]
    length = profile.number(statement, call.args[0]) if call.args else None
    can_shorten = length is None or length > shortest
    if syntax.is_call(call, "pause"):
        try:
            yield plots.throttled(profile, finding, statement)
        except Declined:
            if not can_shorten:
                raise
    elif not can_shorten:
        raise lookup.declined(statement, "this wait is as short as it can be, and the window needs it")
    if can_shorten:
        draft = Draft(profile.program)
        draft.keep_arguments(statement, call, [], [str(shortest)])
        doubts = clocks.doubts_about_speeding_up(profile.program)
        yield draft.safe_unless(
            doubts, "Pause for a millisecond, which is enough to redraw", "The picture moves faster."
        )


def _behind_switch(profile: Profile, statement: Statement, call: ast.Call) -> Proposal:
    if statement.bare_call is not call:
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
        return draft.proposal("unsafe", "Skip the sleep", changes)
    watch = header.watch_switch(draft, statement)
    draft.nest_all([statement], f"if {watch}:")
    return draft.safe_unless(
        clocks.doubts_about_speeding_up(profile.program),
        "Wait for the frame rate only when watching",
        f"The game runs at full speed unless {watch} is True.",
    )
