"""What the witness in a trial reports. Its files are `hotloop_recorder/witness`."""

import msgspec


class Gap(msgspec.Struct):
    """Euclidean sizes over all the arrays of one kind."""

    gap: float  # between the two runs
    size: float  # of the first run's
    change: float  # in the first run's weights since the mark before; for other kinds, their size
    widest: str  # the array with the largest gap


class Mark(msgspec.Struct):
    steps: int
    updates: int
    after: str
    gaps: dict[str, Gap] | None = None  # None where the other run made no such mark
    losses: list[float] = []  # since the last mark in common
    expected: list[float] = []


class Ran(msgspec.Struct):
    lines: dict[int, int] = {}  # how often each ran
    spots: list[tuple[int, int, int, int]] = []  # line, end line, column, end column, on lines that hold a choice


class Crash(msgspec.Struct):
    message: str
    line: str | None = ""


class Answer(msgspec.Struct):
    seconds: float = 0.0
    steps: int = 0  # in a timed stretch
    updates: int = 0
    resets: int = 0
    cycles: int = 0
    position: int = 0  # steps so far, or updates where there is no environment
    total_updates: int = 0
    forced: int = 0
    trajectory: list[list[float]] = []  # a few numbers for each step since the last answer
    marks: list[Mark] = []
    finite: bool = True
    tape_bytes: int = 0
    unmoved_weights: int = 0
    coverage: dict[str, Ran] = {}  # by real path, since the start
    returns: list[float | None] = []
    ended: bool = False
    error: Crash | None = None
    failure: str = ""  # a fault in the witness itself
