"""Divide the measured time into slices, each with a stack and a phase."""

from collections import defaultdict
from dataclasses import dataclass

from hotloop.analysis import libraries, roles
from hotloop.analysis.marks import Marks, statements_in
from hotloop.analysis.timeline import Span
from hotloop.recording.model import Log, Stack
from hotloop.source.program import Program, Scope, Statement

PHASES = (
    "env", "render", "preprocess", "act", "replay", "forward", "backward", "optimizer", "update",
    "gpu-wait", "logging", "checkpoint", "other",
)  # fmt: skip
_PHASE_OF_PROBE = {
    "render": "render",
    "backward": "backward",
    "optimizer": "optimizer",
    "update": "update",
    "fit": "update",
}


@dataclass(frozen=True, eq=False)
class Slice:
    stack: Stack
    statements: tuple[Statement, ...]  # the user's, outermost first
    probe: str
    phase: str
    seconds: float


class Phases:
    def __init__(self, program: Program, marks: Marks) -> None:
        self._program = program
        self._marks = marks
        self._roles: dict[Scope, dict[Statement, str]] = {}
        self._inputs: dict[Scope, set[Statement]] = {}

    def slices(self, log: Log, span: Span) -> list[Slice]:
        """Each probe's exact total is shared among its samples, and the rest of the time among the other samples."""
        weights: dict[str, dict[int, float]] = defaultdict(lambda: defaultdict(float))
        for tick in span.ticks:
            for node, probe, seconds in tick.samples:
                weights[probe][node] += max(0.0, seconds)
        totals = {probe: max(0.0, seconds) for probe, seconds in span.probe_seconds().items()}
        thread_seconds = sum(tick.seconds * tick.threads for tick in span.ticks)
        totals[""] = max(0.0, thread_seconds - sum(totals.values()))
        to_wall = span.seconds / (sum(totals.values()) or 1.0)

        slices = []
        for probe, total in totals.items():
            shares = {node: weight for node, weight in weights[probe].items() if weight}
            shares = shares or dict.fromkeys(weights[probe] or [-1], 1.0)
            scale = total * to_wall / sum(shares.values())
            for node, weight in shares.items() if total else ():
                stack = log.stack(node)
                statements = tuple(statements_in(self._program, stack))
                slices.append(Slice(stack, statements, probe, self.of(stack, probe), weight * scale))
        return slices

    def of(self, stack: Stack, probe: str = "") -> str:
        if probe in _PHASE_OF_PROBE:
            return _PHASE_OF_PROBE[probe]
        statements = statements_in(self._program, stack)
        library = libraries.phase_of_library(stack)
        purposes = [
            purpose for s in statements if (purpose := libraries.purpose_of_calls(s)) and not self._is_anchor(s)
        ]
        if probe == "env":
            drawing = library == "render" or any(libraries.purpose_of_calls(s) == "render" for s in statements)
            return "render" if drawing else "env"
        if purposes and (purposes[0] == "checkpoint" or not library):
            return "render" if purposes[0] == "sleep" else purposes[0]
        return library or libraries.phase_in_library_loop(stack) or self._by_flow(statements)

    def role(self, statement: Statement) -> str | None:
        """The phase of a statement in a function that steps or learns."""
        if statement.scope not in self._roles:
            self._roles[statement.scope] = roles.roles_in(statement.scope, self._marks)
        return self._roles[statement.scope].get(statement)

    def _is_anchor(self, statement: Statement) -> bool:
        return self._marks.has(statement, "env") or self._marks.has(statement, "learn")

    def _by_flow(self, statements: list[Statement]) -> str:
        phase = "other"
        for statement in statements:
            if role := self.role(statement):
                phase = role
            elif phase == "act" and self._prepares_input(statement):
                phase = "preprocess"
            elif phase in ("other", "logging") and roles.copies_weights(statement):
                phase = "optimizer"
        return phase

    def _prepares_input(self, statement: Statement) -> bool:
        if statement.scope not in self._inputs:
            self._inputs[statement.scope] = roles.feeds_network(statement.scope, self._marks)
        return statement in self._inputs[statement.scope]


def shares_of(slices: list[Slice]) -> dict[str, float]:
    """Every phase's share of the time. They sum to 1."""
    total = sum(part.seconds for part in slices)
    if not total:
        return {phase: float(phase == "other") for phase in PHASES}
    return {phase: sum(part.seconds for part in slices if part.phase == phase) / total for phase in PHASES}
