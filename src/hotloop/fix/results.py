"""What a search found. Lines are those of the files on disk."""

from dataclasses import dataclass, field

from hotloop.fix.proof import Proof
from hotloop.fix.timing import Timing
from hotloop.fix.version import Version
from hotloop.rewrites.rewrite import Safety
from hotloop.rules.rule import Kind
from hotloop.source.cells import Spot


@dataclass(frozen=True)
class Cause:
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
    proof: Proof | None = None
    timing: Timing | None = None
    why_not: str = ""
    needs_unsafe: bool = False


@dataclass(frozen=True)
class Left:
    cause: Cause
    why: str
    blocker: tuple[str, Spot] | None = None  # the line that stopped the rewrite


@dataclass(frozen=True)
class Learning:
    """Each seed's mean return over the last episodes of an equal time, or None where no episode ended."""

    seconds: float
    before: list[float | None]
    after: list[float | None]


@dataclass
class Result:
    version: Version
    unit: str = "step"
    fixes: list[Fix] = field(default_factory=list)
    left: list[Left] = field(default_factory=list)
    overall: Timing | None = None  # the original against the final version
    unrepeatable: str = ""  # how two runs of the same text differed
    interrupted: bool = False
    learning: Learning | None = None
    learning_failure: str = ""  # why there is none, though it was asked for
    changed_files: list[str] = field(default_factory=list)  # by a writer that escaped the guard

    @property
    def applied(self) -> list[Fix]:
        return [fix for fix in self.fixes if fix.applied]

    @property
    def speedup(self) -> float:
        if self.overall:
            return self.overall.gain
        product = 1.0
        for fix in self.applied:
            product *= fix.timing.gain if fix.timing else 1.0
        return product
