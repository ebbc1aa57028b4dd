"""Run torch on one thread."""

from collections.abc import Iterator

from hotloop.analysis.profile import Profile
from hotloop.rewrites.rewrite import Proposal
from hotloop.rewrites.tools import header, lookup
from hotloop.rewrites.tools.draft import Draft
from hotloop.rules.rule import Finding


def propose(profile: Profile, finding: Finding) -> Iterator[Proposal]:
    draft = Draft(profile.program)
    for statement in profile.program.statements:
        for call in statement.calls:
            if statement.full_name(call) == "torch.set_num_threads":
                draft.keep_arguments(statement, call, [], ["1"])
    if not draft:
        file = finding.diagnosis.statement.file
        last = lookup.in_order(statement for statement in profile.program.statements if statement.file == file)[-1]
        setter = header.imported(draft, last, "torch.set_num_threads")
        header.add_setup(draft, last, f"{setter}(1)  # this network is too small to gain from more")
    yield draft.proposal("safe", "Run torch on one thread")
