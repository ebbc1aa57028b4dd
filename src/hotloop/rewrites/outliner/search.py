"""Pick the regions of a program that are worth capturing."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from hotloop.analysis.profile import Profile
from hotloop.rewrites.outliner import motion
from hotloop.rewrites.outliner.capturable import Obstacle
from hotloop.rewrites.outliner.interface import Interface, interface_of
from hotloop.rewrites.outliner.kinds import Kinds
from hotloop.rewrites.outliner.regions import Region, RegionBuilder, Role
from hotloop.rules import evidence
from hotloop.source import origins
from hotloop.source.program import Scope, Statement

_SMALLEST_SHARE = 0.01  # of the time; once the update is captured, that can be a tenth of what is left
_RARE = 0.02  # calls for each step
_FEWEST_OPERATORS = 6  # in a call; fewer cost less than the call of a captured function


@dataclass
class Candidate:
    """A region that can be captured, and what it costs now."""

    interface: Interface
    share: float
    reached: set[Statement]  # its statements, and those that they may run
    learns: bool


@dataclass
class RegionSearch:
    """Finds the costliest regions that do not overlap. `obstacles` then says what kept other code out."""

    profile: Profile
    obstacles: dict[Statement, Obstacle] = field(default_factory=dict)
    _checked: dict[Scope, Obstacle | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.kinds = Kinds(self.profile)

    def best(self) -> list[Candidate]:
        """Return the chosen regions, the costliest first."""
        found = [candidate for block in self._blocks() for candidate in self._candidates_in(block)]
        found.sort(key=lambda candidate: (-candidate.share, -len(candidate.reached)))
        chosen: list[Candidate] = []
        for candidate in found:
            own = set(candidate.interface.region.statements)
            is_apart = all(
                own.isdisjoint(other.reached) and candidate.reached.isdisjoint(other.interface.region.statements)
                for other in chosen
            )
            if is_apart:
                chosen.append(candidate)
        return chosen

    def _blocks(self) -> list[list[Statement]]:
        """Return the blocks in which tensor operators ran, outside captured functions and a network's own `forward`."""
        blocks: dict[int, list[Statement]] = defaultdict(list)
        program = self.profile.program
        captured = set(origins.reached_from(program, filter(evidence.is_captured, program.statements)))
        for statement in program.statements:
            if statement.scope.name != "forward" and statement not in captured:
                blocks[id(statement.block)].append(statement)
        return [block for block in blocks.values() if any(map(self._works, block))]

    def _candidates_in(self, block: list[Statement]) -> Iterator[Candidate]:
        start = 0
        while start < len(block):
            candidate = self._longest_from(block[start:])
            if candidate:
                yield candidate
            start += len(candidate.interface.region.plan) if candidate else 1

    def _longest_from(self, statements: list[Statement]) -> Candidate | None:
        builder, regions = RegionBuilder(self.kinds, self._checked), []
        position = statements[0].block.index(statements[0].node)
        for statement, node in zip(statements, statements[0].block[position:], strict=False):
            if statement.node is not node:
                break  # a function is defined in between
            try:
                regions.append(builder.add(statement))
            except Obstacle as found:
                self.obstacles.setdefault(statement, found)
                break
        for region in filter(self._is_well_formed, reversed(regions)):
            try:
                return self._candidate(interface_of(self.kinds, region))
            except Obstacle as found:
                self.obstacles.setdefault(region.first, found)
        return None

    def _is_well_formed(self, region: Region) -> bool:
        """Tell whether it starts and ends with tensor work that ran. A lone `if` is better served by its own block."""
        ends = region.plan[0], region.plan[-1]
        if not all(end.has_tensor_work and self._works(end.statement) for end in ends):
            return False
        return len(region.plan) > 1 or not (ends[0].role is Role.SPLIT or isinstance(region.first.node, ast.If))

    def _works(self, statement: Statement) -> bool:
        profile = self.profile
        return bool(profile.operators_in(statement.body) or profile.marks.among(statement.body, "learn"))

    def _candidate(self, interface: Interface) -> Candidate | None:
        profile, region = self.profile, interface.region
        statements = region.captured
        share = profile.share_of(profile.slices_in(statements))
        calls = min(profile.runs(one.statement) or float("inf") for one in region.plan)
        operators = sum(row.calls for row in profile.operators_in(statements))
        # The share of acting grows as exploration decays, so a short run understates it.
        may_grow = bool(profile.marks.among(statements, "network")) and calls >= _RARE * profile.units
        if (share < _SMALLEST_SHARE and not may_grow) or operators < _FEWEST_OPERATORS * calls:
            return None
        reached = {*region.statements, *origins.reached_from(profile.program, statements)}
        if any(map(evidence.is_captured, reached)):
            return None
        learns = motion.runs_backward(profile.program, statements)
        if not learns and profile.marks.among(statements, "update"):
            return None  # a step on gradients that come from outside, which `fused=True` serves as well
        return Candidate(interface, share, reached, learns)
