"""Build the acting distribution with `validate_args=False`."""

import ast
from collections.abc import Iterator

from hotloop.analysis.profile import Profile
from hotloop.rewrites.rewrite import Proposal
from hotloop.rewrites.tools import header
from hotloop.rewrites.tools.draft import Draft
from hotloop.rules.rule import Finding
from hotloop.source.program import Statement

_TITLE = "Skip the distribution's checks of its arguments"
_CHANGES = "A NaN in the policy's output is no longer reported where the distribution is built."


def propose(profile: Profile, finding: Finding) -> Iterator[Proposal]:
    first = finding.diagnosis.statement
    blamed = {first, *(found for part in finding.diagnosis.waste for found in part.statements[-1:])}
    draft = Draft(profile.program)
    for statement in blamed:
        for call in statement.calls:
            if _builds_distribution(profile, statement, call):
                draft.set_keyword(statement, call, "validate_args", "False")
    if not draft:  # it is built out of sight, as in a library's policy
        distribution = header.imported(draft, first, "torch.distributions")
        header.add_setup(draft, first, f"{distribution}.Distribution.set_default_validate_args(False)")
    yield draft.proposal("safe", _TITLE, _CHANGES)


def _builds_distribution(profile: Profile, statement: Statement, call: ast.Call) -> bool:
    callee = profile.value(statement, call.func)
    name = callee.name if callee and callee.type == "callable" else statement.full_name(call)
    own = name.rpartition(".")[2]
    return name.startswith("torch.distributions.") and own[:1].isupper() and not own.endswith("Transform")
