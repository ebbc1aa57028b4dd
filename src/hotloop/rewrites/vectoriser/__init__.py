"""Rewrite a loop over rows as code on whole batches, from its data flow and the shapes that the run saw.

`translator` walks the body once, with each variable standing for all the rows (`values`). `removal`, `merging` and
`hoisting` are the three things that can be done with the result. `steps` keeps an optimizer step for each row.
`sweeps`, `discounting` and `backward` serve loops whose passes depend on each other.
"""

from collections.abc import Iterable

from hotloop.analysis.profile import Profile
from hotloop.rewrites.vectoriser.loop import Loop, loop_at
from hotloop.rewrites.vectoriser.script import Script
from hotloop.source.program import Statement


def outermost_loops(profile: Profile, region: Iterable[Statement]) -> list[Statement]:
    """The loops and comprehensions that a finding's region is made of."""
    statements = set(region)
    return sorted((s for s in statements if s.parent not in statements), key=lambda statement: statement.index)


def loop_of(profile: Profile, statement: Statement) -> Loop:
    return loop_at(Script(profile, statement.file), statement)
