"""What a rule is, what it returns, and the finding that the user sees."""

import ast
import inspect
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal

from hotloop.analysis.phases import Slice
from hotloop.analysis.profile import Profile
from hotloop.source.program import Statement

Kind = Literal["time", "memory", "fault"]
Waste = Mapping[Slice, float]  # the fraction of each slice that a mend would win back


class Breadth(IntEnum):
    """How much a rule covers. A broad rule stands back wherever a narrower one explains the same cost."""

    SPECIFIC = 0  # one known mistake
    TREND = 1  # any cost that rises
    AREA = 2  # a whole part of the loop, such as the environment
    LINE = 3  # any costly line
    RESIDUAL = 4  # an overhead on whatever the other findings leave; it never stands back, and is costed after them
    MACHINE = 5  # the same, for a cause that lies outside the script


@dataclass(frozen=True)
class Diagnosis:
    """A rule's claim. Its share of the time is settled later, against the other rules' claims."""

    statement: Statement
    evidence: str
    waste: Waste = field(default_factory=dict)
    node: ast.AST | None = None  # what to underline, if not the whole statement
    region: Sequence[Statement] = ()  # the statements that the mend touches, if more than that one
    also: Sequence[Statement] = ()  # other places with the same cause
    mend: str = ""  # if this case needs other words than the rule's
    bytes: float | None = None
    would_stall_gpu: bool = False  # and this run used none
    is_root_cause: bool = False  # it wins a near tie with a rule that claims the same time
    certain_to_grow: bool = False  # it is reported however little it costs now, since a short run understates it
    is_upper_bound: bool = False  # the waste is nearly all of the cost, since no particular mend is known
    slows_everything: bool = False  # it claims a little of every line, and so explains none of them
    keeps_growing: bool = False  # `bytes` is a leak's growth per 1,000 steps, and not a size


Check = Callable[[Profile], Iterable[Diagnosis]]


@dataclass(frozen=True)
class Rule:
    """One cause: its lasting name, its usual mend, and the function that looks for it."""

    name: str
    kind: Kind
    mend: str
    find: Check
    breadth: Breadth
    from_stacks: bool  # call stacks are evidence enough, so `hotloop attach` can use it

    @property
    def manual(self) -> str:
        """The docstring of the rule's file, in Markdown."""
        return inspect.cleandoc(sys.modules[self.find.__module__].__doc__ or "")

    @property
    def summary(self) -> str:
        return " ".join(self.manual.partition("\n\n")[0].split())


def rule(
    name: str, kind: Kind, mend: str, breadth: Breadth = Breadth.SPECIFIC, from_stacks: bool = False
) -> Callable[[Check], Rule]:
    """Make a rule of a file's `find` function. The file's docstring is its manual page.

    Users' programs and stored reports rely on `name`, so it must stay the same when the file is renamed.
    """
    return lambda find: Rule(name, kind, mend, find, breadth, from_stacks)


@dataclass(frozen=True)
class Finding:
    """A diagnosis with its place in the source and its settled cost, as the user sees it."""

    rule: Rule
    diagnosis: Diagnosis
    file: str
    line: int  # the lines that the mend touches
    end_line: int
    focus_line: int  # the one to underline, between these columns
    columns: tuple[int, int]
    also: list[tuple[str, int]]
    evidence: str
    mend: str
    share: float  # of the measured time that mending it would win back
    gain: float  # the speed-up to expect once the costlier findings are mended
    bytes: float | None
    gpu_only: bool  # it would stall a GPU, and costs this CPU too little to matter


def wasted(slices: Iterable[Slice], fraction: float = 1.0) -> dict[Slice, float]:
    """Claim this fraction of each of these slices."""
    return dict.fromkeys(slices, min(1.0, max(0.0, fraction)))


def all_but(slices: Waste, seconds_left: float) -> dict[Slice, float]:
    """Waste these parts of slices, except for what the mended code would still take."""
    total = seconds_in(slices)
    won = max(0.0, 1 - seconds_left / total) if total else 0.0
    return {part: fraction * won for part, fraction in slices.items()}


def seconds_in(waste: Waste) -> float:
    return sum(part.seconds * fraction for part, fraction in waste.items())
