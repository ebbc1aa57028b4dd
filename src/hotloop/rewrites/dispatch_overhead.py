"""Move the tensor work of the update and of the acting into functions, and decorate them with `hotloop.capture`.

What changes from step to step becomes an argument, and a delayed actor or target update becomes a flag. Logging and
`.item()` move to after the call. Rows that a mask picks are padded to a fixed shape. Where hotloop is not installed,
the decorator does nothing and the script runs as plain PyTorch. `hotloop fix --no-capture` leaves this fix out.

## Fix safety

The fix is safe. A captured function gives the plain one's results within rounding, or else it runs plain and says why.
The edit itself keeps every result, because:

- Every variable that other code may read, in any branch or file, is returned and assigned as before.
- A statement moves past the tensor work only if the two share no variable, and it touches no weight, gradient,
  optimizer or PyTorch random number. So if the update raises an error, the line that logs it is not written.
- A result is detached only if no backward pass can reach it. The one exception is a value such as
  `self.alpha = self.log_alpha.exp()` that the next update reads, for which the check must run each backward pass.
- Masked rows are padded only if they carry no gradient, and the network keeps its rows apart for the whole run.
"""

from collections.abc import Iterator
from dataclasses import replace

from hotloop.analysis.profile import Profile
from hotloop.rewrites import lookup
from hotloop.rewrites.outliner.search import Candidate, RegionSearch
from hotloop.rewrites.outliner.writing import FunctionWriter
from hotloop.rewrites.rewrite import Declined, Proposal
from hotloop.rewrites.tools.draft import Draft
from hotloop.rules.rule import Finding


def propose(profile: Profile, finding: Finding) -> Iterator[Proposal]:
    """Offer to capture every region that is worth it, and then only the updates."""
    search = RegionSearch(profile)
    chosen = search.best()
    if not chosen:
        raise _costliest_obstacle(search, finding)
    updates = [candidate for candidate in chosen if candidate.learns]
    yield replace(_proposal(search, chosen), is_partial=bool(finding.diagnosis.also) and not updates)
    if updates and len(updates) < len(chosen):
        yield _proposal(search, updates)


def _proposal(search: RegionSearch, chosen: list[Candidate]) -> Proposal:
    draft = Draft(search.profile.program)
    names = [FunctionWriter(draft, search.kinds, one.interface, one.learns).write() for one in chosen]
    doubts = [doubt for one in chosen for doubt in one.interface.doubts]
    listed = ", ".join(f"`{name}`" for name in dict.fromkeys(names))
    return draft.safe_unless(doubts, f"Capture the tensor work, in {listed}")


def _costliest_obstacle(search: RegionSearch, finding: Finding) -> Declined:
    profile = search.profile
    working = {line for row in profile.detail.operators for line in profile.statements_of(row)[-1:]}
    simple = [statement for statement in search.obstacles if len(statement.body) == 1 and statement in working]
    if not simple:
        return lookup.declined(finding.diagnosis.statement, "no run of statements here is only tensor work")
    return search.obstacles[max(simple, key=lambda statement: profile.share_of(profile.slices_in([statement])))]
