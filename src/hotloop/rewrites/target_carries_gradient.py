"""The fix works out the next state's value under `torch.no_grad()`. If that value is also trained, it is detached in
the target alone.

## Fix safety

The fix is always unsafe, because it changes what is learned: the target becomes a constant. It is declined when a line
runs a network more than once, and it is not clear which call is the target.
"""

import ast
from collections.abc import Iterator

from hotloop.analysis import learning
from hotloop.analysis.profile import Profile
from hotloop.rewrites import lookup
from hotloop.rewrites.rewrite import Proposal
from hotloop.rewrites.safety import graphs
from hotloop.rewrites.tools import no_grad
from hotloop.rewrites.tools.draft import Draft
from hotloop.rules.rule import Finding
from hotloop.source import names
from hotloop.source.program import Place, Program, Statement
from hotloop.source.uses import Use


def propose(profile: Profile, finding: Finding) -> Iterator[Proposal]:
    """Offer to cut the gradient of the call that is discounted, and of no other."""
    statement = finding.diagnosis.statement
    draft = Draft(profile.program)
    calls = no_grad.network_calls(profile, statement)
    futures = [factor for found in learning.discountings(profile) for factor in found.future]
    discounted = {part for factor in futures for part in ast.walk(factor)}
    reads = _reads_with_graph(profile.program, statement)
    if len(calls) > 1:  # as in `r + gamma * net(after) - net(before)`, where the second must keep its gradient
        if discounted.isdisjoint(calls):
            raise lookup.declined(
                statement, "this line runs a network more than once, and it is not clear which call is the target"
            )
        no_grad.lift(draft, statement, [call for call in calls if call in discounted])
    elif len(reads) > 1 and discounted.isdisjoint(calls):  # the value is also trained, as the next step's own
        if not any(read.node in discounted for read in reads):
            raise lookup.declined(statement, "this value is used twice, and it is not clear which use is the target")
        for read in reads:
            if read.node in discounted:
                draft.follow(*read, ".detach()")
    else:
        no_grad.turn_off(profile, draft, [statement])
    yield draft.proposal(
        "unsafe",
        "Stop the gradient at the TD target",
        "The target becomes a constant: an update moves this state's value, and no longer the next state's too.",
    )


def _reads_with_graph(program: Program, statement: Statement) -> list[Place]:
    """Return the reads of what the statement assigns from which a backward pass can be reached."""
    writes = [Place(statement, part) for part in statement.parts if isinstance(part, ast.Name | ast.Attribute)]
    return [
        read
        for write in filter(names.is_written, writes)
        for read in names.reads_of(program, write)
        if any(map(graphs.starts_backward, graphs.follow_graph(program, [Use(*read)]).uses))
    ]
