"""Put network calls whose gradients train nothing under `torch.no_grad()`."""

from collections.abc import Iterator

from hotloop.analysis.profile import Profile
from hotloop.rewrites.rewrite import Proposal
from hotloop.rewrites.tools import lookup, no_grad
from hotloop.rewrites.tools.draft import Draft
from hotloop.rules.rule import Finding
from hotloop.source.program import Statement


def propose(profile: Profile, finding: Finding) -> Iterator[Proposal]:
    """All the calls at once; then, in case a gradient is needed after all, those that no backward pass reaches."""
    everywhere = lookup.places(finding)
    differentiated = {profile.site_of(call) for call in profile.detail.network_calls if call.differentiated}
    unused = [statement for statement in everywhere if statement not in differentiated]
    copier = next(filter(_passes_gradients_on, profile.program.statements), None)
    if copier and not unused:
        raise lookup.declined(copier, "gradients are handed on here, so they may train another network")
    choices = [unused] if copier else [everywhere, unused] if unused and unused != everywhere else [everywhere]
    for statements in choices:
        draft = Draft(profile.program)
        no_grad.turn_off(profile, draft, statements)
        yield draft.proposal("safe", "Record no graph for network calls that train nothing")


def _passes_gradients_on(statement: Statement) -> bool:
    """`shared.grad = local.grad`, as in A3C."""
    return any(path.endswith((".grad", "._grad")) for path in statement.assigns) and any(
        path.endswith(".grad") and path not in statement.assigns for path in statement.reads
    )
