"""Which of the user's statements were seen to step an environment, run a network, or learn."""

import ast
from collections import defaultdict
from collections.abc import Iterable

from hotloop.analysis.call_tree import LEARNING_PROBES, NETWORK_PROBES
from hotloop.analysis.detail import Detail
from hotloop.analysis.libraries import runs_network
from hotloop.recording.events import Tick
from hotloop.recording.model import Log, Stack
from hotloop.source import syntax
from hotloop.source.program import Program, Statement


class Marks:
    """A statement has a mark if that happened in it, or anywhere in what it calls."""

    def __init__(self, program: Program, log: Log, detail: Detail) -> None:
        self._program = program
        self._marks: dict[Statement, set[str]] = defaultdict(set)
        # Where no library learns, these statements do: they nudge a table or an array of weights.
        self.array_updates = [] if log.updates else [s for s in program.statements if _updates_array(s, detail)]
        self._array_networks = (
            {s for s in program.statements if _multiplies_matrices(s)} if self.array_updates else set()
        )
        for source in {log, detail.log}:
            for node, probe in {sample[:2] for tick in source.all(Tick) for sample in tick.samples}:
                self._mark_sample(source.stack(node), probe)
        for call in detail.network_calls:
            if not call.is_keras_update:
                self._mark(statements_in(program, detail.log.stack(call.node)), "network")
        self._mark(self.array_updates, "learn", "update")

    def has(self, statement: Statement, mark: str) -> bool:
        """The marks are env, network, learn (any part of learning), backward, and update (a change of weights)."""
        return mark in self._marks.get(statement, ())

    def among(self, statements: Iterable[Statement], mark: str) -> list[Statement]:
        return [statement for statement in statements if self.has(statement, mark)]

    def _mark_sample(self, stack: Stack, probe: str) -> None:
        statements = statements_in(self._program, stack)
        if probe == "env":
            self._mark(statements, "env")
        elif probe in LEARNING_PROBES:
            self._mark(statements, "learn", "backward" if probe == "backward" else "update")
        elif probe in NETWORK_PROBES or runs_network(stack) or self._array_networks.intersection(statements):
            self._mark(statements, "network")
        elif any(statement in self.array_updates for statement in statements):
            self._mark(statements, "learn")

    def _mark(self, statements: list[Statement], *marks: str) -> None:
        for statement in statements:
            self._marks[statement].update(marks)


def statements_in(program: Program, stack: Stack) -> list[Statement]:
    """Return the user's statements on a stack, outermost first."""
    found = (program.at(frame.file, frame.line) for frame in stack if frame.is_users)
    return list(dict.fromkeys(statement for statement in found if statement))


def _multiplies_matrices(statement: Statement) -> bool:
    products = statement.called_names & {"dot", "matmul", "einsum"}
    return bool(products) or any(isinstance(part, ast.MatMult) for part in statement.parts)


def _updates_array(statement: Statement, detail: Detail) -> bool:
    """Recognise `table[s, a] += rate * error` and `weights = weights - rate * gradient`."""
    node = statement.node
    target: ast.expr
    terms: list[ast.AST]
    if isinstance(node, ast.AugAssign) and isinstance(node.op, ast.Add | ast.Sub):
        target, terms = node.target, [node.value]
    elif (
        isinstance(node, ast.Assign)
        and isinstance(node.value, ast.BinOp)
        and isinstance(node.value.op, ast.Add | ast.Sub)
    ):
        target, terms = node.targets[0], syntax.operands(node.value, ast.Add, ast.Sub)
        if syntax.base_path(target) not in statement.reads and not isinstance(target, ast.Subscript):
            return False
    else:
        return False
    products = [term for term in terms if len(syntax.operands(term, ast.Mult, ast.Div)) > 1]
    values = detail.values.get((statement.file, statement.line), {})
    changed = values.get(syntax.base_path(target) or "")
    factors = [
        values.get(syntax.path_of(part) or "") for term in products for part in syntax.operands(term, ast.Mult, ast.Div)
    ]
    constants = [part.value for term in products for part in ast.walk(term) if isinstance(part, ast.Constant)]
    numbers = [value.number for value in factors if value] + constants
    has_rate = any(isinstance(number, float) and 0 < abs(number) <= 1 for number in numbers)
    reads_itself = isinstance(node, ast.AugAssign) or _reads_own_entry(statement, target)
    return has_rate and reads_itself and changed is not None and changed.type in ("array", "dict", "list", "object")


def _reads_own_entry(statement: Statement, target: ast.expr) -> bool:
    """Say whether the new value is built on the old one, directly or through a name that was just given it."""
    entry = ast.unparse(target)
    earlier = [s for s in statement.scope.statements[: statement.index] if s.assigns & statement.reads]
    values = [getattr(source.node, "value", None) for source in (statement, *earlier)]
    return any(ast.unparse(part) == entry for value in values if value for part in ast.walk(value))
