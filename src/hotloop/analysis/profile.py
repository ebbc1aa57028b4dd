"""Everything that is known about a run, and the questions that rules and reports ask of it."""

import ast
import dataclasses
from collections.abc import Iterable
from functools import cached_property
from pathlib import PurePath

from hotloop.analysis import gpu, tables
from hotloop.analysis.call_tree import CallTree
from hotloop.analysis.collections import collections_of
from hotloop.analysis.detail import detail_of
from hotloop.analysis.evaluation import evaluation_of
from hotloop.analysis.functions import FunctionCost, LibraryFunctions
from hotloop.analysis.marks import Marks, statements_in
from hotloop.analysis.memory import MemoryUse, memory_of
from hotloop.analysis.phases import Phases, Slice, seconds_of, shares_of
from hotloop.analysis.timeline import timeline_of
from hotloop.analysis.trends import Trend, trend_of
from hotloop.analysis.workers import WorkerProcess, with_workers_steps, workers_of
from hotloop.recording.events import Environment, Located, MatrixRate, NetworkCall, Operator, Outcome, Source, Value
from hotloop.recording.model import Recording, Stack, lead_of
from hotloop.source import project, syntax
from hotloop.source.program import Program, Statement

_OPERATOR_OVERHEAD_SECONDS = 3e-6  # what autograd spends around each backward operator


class Profile:
    """The analysis of a recording, from the view of the process that learns most.

    With `read_file`, its program also holds the files that the script imports but in which it spent no time. With
    `peer` and the main profile's `program`, it is the profile of a process that trains beside the main one.
    """

    def __init__(
        self,
        recording: Recording,
        read_file: project.Reader | None = None,
        peer: WorkerProcess | None = None,
        program: Program | None = None,
    ) -> None:
        self.recording = recording
        self.launch = recording.launch
        self.outcome = recording.launcher.last(Outcome) or Outcome("interrupted", reason="killed")
        self.log = peer.log if peer else lead_of(recording.processes)
        self.timeline = timeline_of(self.log)
        if peer:
            self.timeline = dataclasses.replace(self.timeline, measured=peer.span)
        span = self.timeline.measured
        self.workers = [] if peer else workers_of(recording, self.log, span)
        self.env_workers = [worker for worker in self.workers if worker.only_steps]

        self.detail = detail_of(lead_of(recording.second_run) if recording.second_run and not peer else self.log, span)
        self.program = program or _program_of(recording, read_file)
        self.marks = Marks(self.program, self.log, self.detail)
        tree = CallTree(self.log, self.detail)
        self.phases = Phases(self.program, self.marks, tree)
        self.libraries = LibraryFunctions(self.program, self.log, tree)

        self.gpu = gpu.gpu_of(self.log, recording.launcher, span, self.detail)
        slices = gpu.with_gpu_wait(self.phases.slices(self.log, span), self.gpu, self.detail)
        self.slices = with_workers_steps(slices, self.env_workers, self.phases)
        self.evaluation = evaluation_of(self.log, span, self.slices, self.program, self.phases)
        if self.evaluation:
            self.timeline = self.evaluation.removed_from(self.timeline)
        self.span = self.timeline.measured

    # The headline figures, which are about the whole job

    @cached_property
    def processes(self) -> list["Profile"]:
        """This profile, and one for each other process that acts or learns."""
        peers = [worker for worker in self.workers if worker not in self.env_workers]
        return [self, *(Profile(self.recording, peer=peer, program=self.program) for peer in peers)]

    @cached_property
    def job_slices(self) -> list[Slice]:
        """The slices of all the training processes, scaled so that each has an equal part of the measured time."""
        each = self.span.seconds / len(self.processes)
        return [part.scaled(each / (one.span.seconds or 1.0)) for one in self.processes for part in one.slices]

    @cached_property
    def steps_per_second(self) -> float:
        """The training steps of all processes. Those of an evaluation are left out."""
        speed = sum(process.span.rate("steps") for process in self.processes)
        if any(found.kind == "subprocess" for found in self.log.all(Environment)):
            return speed  # the vector environment has counted its workers' steps
        return speed + sum(worker.span.rate("steps") for worker in self.env_workers)

    @cached_property
    def updates_per_second(self) -> float:
        if self.marks.array_updates and self.span.seconds:
            return min(map(self._array_updates, self.marks.array_updates)) / self.span.seconds
        return sum(process.span.rate("updates") for process in self.processes)

    def _array_updates(self, statement: Statement) -> float:
        """A loop over a network's layers makes one update, however many layers it has."""
        loop = statement.loops[0] if statement.loops else None
        stored = [part for part in statement.parts if isinstance(getattr(part, "ctx", None), ast.Store)]
        keys = {syntax.path_of(getattr(part, "slice", part)) for part in stored}
        if loop and keys & loop.assigns:
            return max(0.0, self.runs(loop) - self.runs(loop.body[1]))
        return self.runs(statement)

    @property
    def unit(self) -> str:
        """The word that figures are given per: `step`, or `update` where no environment was found."""
        return "step" if self.span.steps or not self.span.updates else "update"

    @property
    def units(self) -> float:
        return self.span.steps or self.span.updates or 1.0

    @property
    def watched_step_calls(self) -> float:
        return self.span.total("step_calls") - self.detail.unwatched_steps

    @property
    def watched_units(self) -> float:
        """The units that the detail's counts stand for, which is what tells a frequent line from a rare one."""
        watched = self.watched_step_calls
        return self.units * watched / self.span.total("step_calls") if watched else self.units

    @cached_property
    def shares(self) -> dict[str, float]:
        return shares_of(self.job_slices)

    @cached_property
    def lines(self) -> list[tables.LineCost]:
        return tables.costliest_lines(self.job_slices)

    @cached_property
    def functions(self) -> list[FunctionCost]:
        return self.libraries.costliest(self.job_slices)

    @cached_property
    def operators(self) -> tables.OperatorTable:
        return tables.operator_table(self.log, self.detail)

    @cached_property
    def memory(self) -> MemoryUse:
        return memory_of(self.recording, self.timeline, collections_of(self.log, self.program, self.detail))

    @cached_property
    def trend(self) -> Trend:
        return trend_of(self.span, lambda part: self.phases.slices(self.log, part))

    @property
    def environment(self) -> Environment | None:
        return self.log.last(Environment)

    @property
    def flops_per_core(self) -> float | None:
        """How fast one of this computer's cores multiplies matrices, if that was measured."""
        rate = self.recording.launcher.last(MatrixRate)
        return rate.flops_per_core if rate else None

    # From evidence to the user's statements

    def statements_at(self, event: Located) -> list[Statement]:
        return statements_in(self.program, self.log.stack(event.node))

    def innermost_lines(self, events: Iterable[Located]) -> list[Statement]:
        """Return the user's innermost statement for each of these events that has one."""
        return [line for event in events for line in self.statements_at(event)[-1:]]

    def statements_of(self, row: Operator | NetworkCall) -> list[Statement]:
        return statements_in(self.program, self.detail.log.stack(row.node))

    def blame(self, stack: Stack) -> Statement | None:
        frame = tables.blamed_frame(stack)
        return self.program.at(frame.file, frame.line) if frame else None

    def site_of(self, row: Operator | NetworkCall) -> Statement | None:
        return self.blame(self.detail.log.stack(row.node))

    def phase_of(self, row: Operator | NetworkCall) -> str:
        return self.phases.of(self.detail.log.stack(row.node), getattr(row, "stage", ""))

    # From a statement to its evidence, all over the measured span

    def slices_in(self, statements: Iterable[Statement]) -> list[Slice]:
        wanted = set(statements)
        return [part for part in self.slices if not wanted.isdisjoint(part.statements)]

    def slices_of(self, *phases: str) -> list[Slice]:
        return [part for part in self.slices if part.phase in phases]

    def share_of(self, slices: Iterable[Slice]) -> float:
        return seconds_of(slices) / (self.span.seconds or 1.0)

    def operators_in(self, statements: Iterable[Statement]) -> list[Operator]:
        """Return the operators that ran under these statements, with the backward ones that undo them."""
        wanted = set(statements)
        return [row for row, found in self._operator_statements if not wanted.isdisjoint(found)]

    def has_operators(self, statements: Iterable[Statement]) -> bool:
        """Say whether a tensor operator ran under any of these statements."""
        return not self._statements_with_operators.isdisjoint(statements)

    @cached_property
    def _statements_with_operators(self) -> set[Statement]:
        return {statement for _, statements in self._operator_statements for statement in statements}

    @cached_property
    def _operator_statements(self) -> list[tuple[Operator, list[Statement]]]:
        return [(row, self.statements_of(row)) for row in self.detail.operators]

    def backward_share_of(self, operators: Iterable[Operator]) -> float:
        """Return the part of the backward passes that these operators make up.

        TensorFlow's are neither timed nor traced back to their forward lines, so the forward ones are counted there.
        """
        stage = "backward" if any(row.seconds for row in self.detail.operators) else ""

        def weight(rows: Iterable[Operator]) -> float:
            counted = (row for row in rows if row.stage == stage and row.node >= 0)
            return sum(row.seconds + row.calls * _OPERATOR_OVERHEAD_SECONDS for row in counted)

        return weight(operators) / (weight(self.detail.operators) or 1.0)

    def runs(self, statement: Statement) -> float:
        """Return how often it ran. Python reports some lines of a long statement twice, so the least is taken."""
        counts = [
            self.detail.runs.get((statement.file, line)) for line in range(statement.line, statement.end_line + 1)
        ]
        return min(filter(None, counts), default=0.0)

    def values(self, statement: Statement) -> dict[str, Value]:
        lines = range(statement.line, statement.end_line + 1)
        return {
            name: value for line in lines for name, value in self.detail.values.get((statement.file, line), {}).items()
        }

    def value(self, statement: Statement, node: ast.AST) -> Value | None:
        return self.values(statement).get(syntax.path_of(node) or "")

    def is_network(self, statement: Statement, node: ast.AST) -> bool:
        """Say whether a name held one of the networks that the run saw."""
        known, names = self.value(statement, node), {network.name for network in self.detail.networks.values()}
        return known is not None and known.type == "object" and syntax.last_name(known.name) in names

    def number(self, statement: Statement, node: ast.AST) -> float | None:
        """Return the value of a literal, or of a name that held a number."""
        if isinstance(node, ast.Constant) and isinstance(node.value, int | float):
            return float(node.value)
        known = self.value(statement, node)
        return known.number if known else None


def _program_of(recording: Recording, read_file: project.Reader | None) -> Program:
    logs = (*recording.second_run, *recording.processes)
    sources = {source.path: source.text for log in logs for source in log.all(Source)}
    if read_file is None:
        return Program(sources)
    launch = recording.launch
    start = PurePath(launch.directory)
    import_root = start if launch.is_module else (start / launch.script).parent
    return Program(project.with_imported_files(sources, import_root, read_file))
