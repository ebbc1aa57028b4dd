"""Find a rule's rewrite, and ask it for proposals."""

import importlib
import importlib.util
from collections.abc import Iterator

from hotloop.analysis.profile import Profile
from hotloop.rewrites.rewrite import Declined, Proposal, Rewrite
from hotloop.rules.rule import Finding, Rule


def rewrite_for(rule: Rule) -> Rewrite | None:
    name = f"hotloop.rewrites.{rule.name.replace('-', '_')}"
    return importlib.import_module(name).propose if importlib.util.find_spec(name) else None


def proposals_for(profile: Profile, finding: Finding) -> Iterator[Proposal | Declined]:
    """The alternatives in the rewrite's own order, and last its reason for offering no more, if it gives one."""
    try:
        rewrite = rewrite_for(finding.rule)
        yield from rewrite(profile, finding) if rewrite else ()
    except Declined as declined:
        yield declined
    except Exception as error:  # one rewrite's fault must not cost the user the other fixes
        why = f"hotloop's rewrite failed on this code ({type(error).__name__}: {error}); please report it"
        yield Declined(finding.file, finding.focus_line, why)
