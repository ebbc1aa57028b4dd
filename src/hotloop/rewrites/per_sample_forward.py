"""Call each network once on the whole batch: with no loop at all where that can be done, or else ahead of the loop."""

from collections.abc import Iterator

from hotloop.analysis.profile import Profile
from hotloop.rewrites import vectoriser
from hotloop.rewrites.rewrite import Declined, Proposal
from hotloop.rewrites.tools.draft import Draft
from hotloop.rewrites.vectoriser.hoisting import Hoister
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
    draft = Draft(profile.program)
    try:
        Hoister(loop, draft).hoist()
    except Declined:
        if removed:
            return
        raise
    yield draft.proposal("safe", "Call each network once on the whole batch, ahead of the loop")
