"""Call each network once on the whole batch: with no loop at all where that can be done, or else ahead of the loop."""

from collections.abc import Iterator
from contextlib import suppress

from hotloop.analysis.profile import Profile
from hotloop.rewrites import vectoriser
from hotloop.rewrites.rewrite import Declined, Proposal
from hotloop.rewrites.tools.draft import Draft
from hotloop.rewrites.vectoriser.hoisting import Hoister
from hotloop.rewrites.vectoriser.loop import Loop
from hotloop.rewrites.vectoriser.removal import Remover
from hotloop.rules.rule import Finding


def propose(profile: Profile, finding: Finding) -> Iterator[Proposal]:
    loop = vectoriser.loop_of(profile, vectoriser.outermost_loops(profile, finding.diagnosis.region)[0])
    draft, removed = Draft(profile.program), False
    try:
        Remover(loop, draft).remove()
        proposal = draft.proposal("safe", "Replace the loop over the batch with operations on the whole batch")
    except Declined:
        pass  # hoisting asks less of the loop, so its reason for declining says more
    else:
        removed = True
        yield proposal
    try:
        yield _hoisted(profile, loop)
    except Declined:
        if not removed:
            raise


def _hoisted(profile: Profile, loop: Loop) -> Proposal:
    title = "Call each network once on the whole batch, ahead of the loop"
    with suppress(Declined):
        hoister = Hoister(loop, draft := Draft(profile.program))
        hoister.join_backward_passes()
        hoister.hoist()
        return draft.proposal("safe", f"{title}, and make one backward pass after it")
    Hoister(loop, draft := Draft(profile.program)).hoist()
    return draft.proposal("safe", title)
