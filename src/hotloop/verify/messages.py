"""The messages between hotloop and the witness in a script's process, whose code is in `hotloop_recorder/witness`.

A plan says what the run is for. A position counts calls of `step`, or updates where there is no environment.
"""

from typing import Literal

import msgspec


class Schedule(msgspec.Struct):
    """When the first run began each stage of its shortened life, so that the second run can do the same."""

    late_at: int | None
    close_at: int | None
    patience: int  # the steps that a loop gets for its last pass
    flips: list[tuple[str, int, bool]]  # a comparison's text, a position, and the outcome that it was given there


class Length(msgspec.Struct, frozen=True):
    """The length of the ordinary training in a check, which ends with whichever of the two is reached first."""

    cycles: int
    seconds: float


class Plan(msgspec.Struct, frozen=True, kw_only=True):
    """What every kind of run is told."""

    has_steps: bool = True  # an environment can be seen
    has_optimizer: bool = True
    seed: int = 0


class ObservePlan(Plan, frozen=True, tag="observe"):
    """Go through a shortened life. With `follow`, be measured against the run in that folder."""

    length: Length
    forces_endings: bool = True
    opens_branches: bool = True
    is_thorough: bool = False  # also open the branches that may end the run or break it
    spared: tuple[str, ...] = ()  # the comparisons that are never flipped
    follow: str | None = None
    schedule: Schedule | None = None


class TimePlan(Plan, frozen=True, tag="time"):
    """Run up to the first cycle and answer `Timed`. From then on, run only when given a `Turn`."""


class RacePlan(Plan, frozen=True, tag="race"):
    """Train for `seconds`, or until the mean return of the last `window` episodes reaches `goal`."""

    seconds: float
    goal: float | None
    window: int


class Turn(msgspec.Struct, tag="turn"):
    """Run whole cycles for at least `seconds`, but stop the clock and answer after `pause_after` seconds."""

    seconds: float
    pause_after: float | None = None


class CompareFiles(msgspec.Struct, tag="compare"):
    """Compare each pair of this run's file and the other's. An alias is a name here, and the other run's for it."""

    pairs: list[tuple[str, str]]
    aliases: list[tuple[str, str]]


class Crash(msgspec.Struct):
    """An error that the script did not handle, and the innermost line of the user's that it came through."""

    message: str
    code: str = ""
    file: str = ""
    line: int = 0

    def __str__(self) -> str:
        return f"crashed at `{self.code}`: {self.message}" if self.code else f"crashed: {self.message}"

    @property
    def kind(self) -> str:
        return self.message.partition(":")[0]


class Gap(msgspec.Struct):
    """Euclidean sizes over all the arrays of one kind."""

    gap: float  # between the two runs
    size: float  # of the first run's
    change: float  # in the first run's weights since the mark before; for other kinds, their size
    widest: str  # the array with the largest gap


class StateMark(msgspec.Struct):
    """A moment at which the learner's state was written down or compared."""

    steps: int
    updates: int
    after: Literal["step", "update", "end"]
    gaps: dict[str, Gap] | None = None  # None where the other run made no such mark
    losses: list[float] = []  # since the last mark in common
    expected: list[float] = []


class FileCoverage(msgspec.Struct):
    """What ran in one file."""

    lines: dict[int, tuple[int, int]] = {}  # the first and the last position at which each line ran
    outcomes: set[tuple[int, int, bool]] = set()  # a condition's line and column, and a way that it went


class LoopCut(msgspec.Struct):
    """A loop that was ended early, and the number of passes that it would have made, if that is known."""

    header: str
    length: int | None


class Parting(msgspec.Struct):
    """The step at which a run's action, observation or reward first differed from the first run's."""

    step: int
    quantity: str
    detail: str


class Observation(msgspec.Struct, tag="observation"):
    """All that was seen in a shortened life."""

    position: int
    steps: int
    updates: int
    forced_endings: int
    endings: int
    schedule: Schedule
    marks: list[StateMark]
    is_finite: bool
    coverage: dict[str, FileCoverage]  # by real path
    cuts: list[LoopCut]
    forgiven: list[Crash]  # errors in the closing code, after which the next line was run
    files_read: list[str]
    unmatched: list[str]  # the arrays that the first run trained, and that have no counterpart here
    other_operands: dict[str, tuple[str, str]]  # by a comparison's text, its numbers here and in the first run
    parting: Parting | None = None
    ended: bool = False
    crash: Crash | None = None


class Interval(msgspec.Struct, frozen=True):
    """Some whole cycles of collecting and learning, timed."""

    seconds: float
    work: int  # steps, or updates where there is no environment
    updates: int
    resets: int = 0
    cycles: int = 1


class Timed(msgspec.Struct, tag="timed"):
    """The answer to a `Turn`. It has no interval if the run paused before one was complete."""

    position: int
    interval: Interval | None = None
    ended: bool = False
    crash: Crash | None = None


class Raced(msgspec.Struct, tag="raced"):
    """Each episode's end in seconds and in steps since the first step, and its return."""

    episodes: list[tuple[float, int, float]]
    seconds: float
    reached: bool = False
    ended: bool = False
    crash: Crash | None = None


class Mismatch(msgspec.Struct):
    """One way in which two files differ. `where` is the same in every run, and for every row of a log."""

    where: str
    detail: str
    is_certain: bool = True


class Compared(msgspec.Struct, tag="compared"):
    """The answer to `CompareFiles`, with a list for each pair."""

    mismatches: list[list[Mismatch]]


class WitnessFailure(msgspec.Struct, tag="failure"):
    """A fault in hotloop's own code."""

    traceback: str


Order = Turn | CompareFiles
Answer = Observation | Timed | Raced | Compared | WitnessFailure
