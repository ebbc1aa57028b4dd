"""Make the batch's arrays float32 from the start."""

import math
from collections.abc import Iterator

from hotloop.analysis.profile import Profile
from hotloop.rewrites.rewrite import Proposal
from hotloop.rewrites.tools import float32, lookup
from hotloop.rewrites.tools.draft import Draft
from hotloop.rules.rule import Finding
from hotloop.source import syntax
from hotloop.source.program import Statement


def propose(profile: Profile, finding: Finding) -> Iterator[Proposal]:
    rows = {call.rows for call in profile.detail.network_calls if call.rows > 1}
    batches = [
        (statement, path, math.prod(value.shape))
        for statement in profile.program.statements
        for path, value in profile.values(statement).items()
        if value.type == "array"
        and value.dtype == "float64"
        and value.shape
        and value.shape[0] in rows
        and path in statement.reads
    ]
    largest = max((size for *_, size in batches), default=0)
    draft = Draft(profile.program)
    done: set[tuple[Statement, str]] = set()
    for statement, path, size in batches:
        if size >= largest / 10:  # rewards and flags are too small to matter, and may be summed in float64
            _narrow_source(profile, draft, statement, path, done)
    if not draft:
        raise lookup.declined(finding.diagnosis.statement, "the place where these arrays become float64 was not found")
    yield draft.proposal("safe", "Put the batches together in float32")


def _narrow_source(
    profile: Profile, draft: Draft, reader: Statement, path: str, done: set[tuple[Statement, str]]
) -> None:
    """Follow the array back to where it is made, which may be the replay's own storage."""
    for source in lookup.assignments(profile.program, reader, path):
        value = lookup.assigned_value(source, path)
        if value is None or (source, syntax.last_name(path)) in done:
            continue
        done.add((source, syntax.last_name(path)))
        if not float32.narrow(profile, draft, source, value):
            for earlier in syntax.paths_in(value):
                known = profile.values(source).get(earlier)
                if known and (known.type, known.dtype) == ("array", "float64"):
                    _narrow_source(profile, draft, source, earlier, done)
