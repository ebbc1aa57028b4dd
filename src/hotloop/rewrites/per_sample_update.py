"""One optimizer step on the whole batch, which is unsafe; or the same small steps, each made cheaper."""

from collections.abc import Iterator

from hotloop.analysis.profile import Profile
from hotloop.rewrites import vectoriser
from hotloop.rewrites.rewrite import Declined, Proposal
from hotloop.rewrites.tools.draft import Draft
from hotloop.rewrites.vectoriser import steps
from hotloop.rewrites.vectoriser.merging import Merger
from hotloop.rules import evidence
from hotloop.rules.rule import Finding


def propose(profile: Profile, finding: Finding) -> Iterator[Proposal]:
    statement = vectoriser.outermost_loops(profile, finding.diagnosis.region)[0]
    loop = vectoriser.loop_of(profile, statement)
    counted = evidence.loop_at(profile, statement)
    many = f"{counted.passes:.0f}" if counted else "many"
    draft, reason = Draft(profile.program), None
    try:
        Merger(loop, draft).remove()
        merged = draft.proposal(
            "unsafe",
            "Take one optimizer step on the whole batch",
            f"{many} steps on one transition each become one step on their mean loss, and every target comes from "
            "the weights before it. The learning rate may need raising.",
        )
    except Declined as declined:
        reason = declined
    else:
        yield merged
    draft = Draft(profile.program)
    if savings := steps.cheapen(loop, draft):
        yield draft.proposal("safe", f"Make each step cheaper: {', '.join(savings)}")
    if reason:
        raise reason
