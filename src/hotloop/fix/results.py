"""What a search found. Lines are those of the files on disk."""

import math
from dataclasses import dataclass, field

from hotloop.fix.version import Version
from hotloop.recording.events import Guarded
from hotloop.rewrites.rewrite import Safety
from hotloop.rules.rule import Kind
from hotloop.source.cells import Spot
from hotloop.verify.race import Race
from hotloop.verify.results import Check, Evidence
from hotloop.verify.timing import Timing


@dataclass(frozen=True)
class Cause:
    """A finding, at its place in the original text."""

    rule: str
    kind: Kind
    file: str
    spot: Spot
    evidence: str
    mend: str
    share: float  # of the time, when it was found


@dataclass(frozen=True)
class Fix:
    """A proposal that was tried, or held back for being unsafe."""

    cause: Cause
    safety: Safety
    title: str
    changes: str
    applied: bool
    check: Check | None = None
    timing: Timing | None = None
    why_not: str = ""
    needs_unsafe: bool = False
    offered: Version | None = None  # where the check could not decide: the change from the result so far

    @property
    def evidence(self) -> Evidence | None:
        """What was compared, if the check found it to be the same."""
        return self.check.evidence if self.check and self.check.verdict == "same" else None


@dataclass(frozen=True)
class Left:
    """A finding that was not mended."""

    cause: Cause
    why: str
    blocker: tuple[str, Spot] | None = None  # the line that stopped the rewrite


@dataclass
class FixResult:
    """All that `hotloop fix` found."""

    version: Version
    unit: str = "step"
    fixes: list[Fix] = field(default_factory=list)
    left: list[Left] = field(default_factory=list)
    estimate: float | None = None  # the speed-up that the original's profile promised
    overall: Timing | None = None  # the original against the final version
    unrepeatable: str = ""  # how two runs of the same text differed
    interrupted: bool = False
    learning: Race | None = None
    learning_failure: str = ""  # why there is none, though it was asked for
    notices: list[Guarded] = field(default_factory=list)

    @property
    def applied(self) -> list[Fix]:
        return [fix for fix in self.fixes if fix.applied]

    @property
    def offers(self) -> list[Fix]:
        """The fixes that could not be checked, for findings that nothing else has mended."""
        left = {(left.cause.rule, left.cause.spot) for left in self.left}
        first_choices: dict[tuple[str, Spot], Fix] = {}
        for fix in self.fixes:
            if fix.offered and (key := (fix.cause.rule, fix.cause.spot)) in left:
                first_choices.setdefault(key, fix)
        return list(first_choices.values())

    @property
    def speedup(self) -> float:
        if self.overall:
            return self.overall.gain
        return math.prod((fix.timing.gain for fix in self.applied if fix.timing), start=1.0)
