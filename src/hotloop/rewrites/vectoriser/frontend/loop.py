"""The loop to be batched, which is a `for` statement or a comprehension."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from hotloop.analysis.profile import Profile
from hotloop.rewrites import lookup
from hotloop.rewrites.tools.draft import unused_name
from hotloop.rewrites.vectoriser.frontend import normalise
from hotloop.rewrites.vectoriser.frontend.observed import ObservedFile
from hotloop.source import calls, flow, liveness, syntax
from hotloop.source.program import Statement

Comprehension = ast.ListComp | ast.GeneratorExp
_SETS_WEIGHTS = {"load_state_dict", "set_weights", "copy_", "assign", "mul_", "lerp_"}


@dataclass(frozen=True)
class RowLoop:
    """A loop that makes one pass for each row of a batch. A comprehension is read as a loop that appends."""

    file: ObservedFile
    statement: Statement
    target: ast.expr
    iterable: ast.expr
    body: list[ast.stmt]
    comprehension: Comprehension | None = None
    collector: str = ""  # the list that a comprehension is taken to append to

    @cached_property
    def variables(self) -> set[str]:
        """The names that a pass binds."""
        return liveness.writes(self.target, *self.body)

    @cached_property
    def shared_variables(self) -> set[str]:
        """Those of its variables that a function can read too, because they are globals."""
        return set() if self.comprehension else self.variables - self.statement.scope.locals

    @cached_property
    def changed(self) -> set[str]:
        """Return what the loop writes into, of the things that outlive it."""
        own = self.variables | set(self.file.imports)
        assigned = {path for statement in self.statement.body for path in statement.assigns}
        changed = set()
        for path in liveness.changes(*self.body):
            seen = self.file.seen_anywhere(self.statement.line, path)
            is_own_method = seen is not None and seen.type == "object"  # `agent.update(...)` is not a dictionary's
            if path.partition(".")[0] not in own and (path in assigned or not is_own_method):
                changed.add(path)
        return changed

    @cached_property
    def reached(self) -> list[Statement]:
        """The statements of its body, and those of the user's functions that they may call."""
        body = self.statement.body if self.comprehension else self.statement.body[1:]
        return calls.reached_from(self.file.program, body)

    @cached_property
    def changed_by_calls(self) -> set[str]:
        """The attributes and globals that those functions write, by their last names."""
        names = set()
        for statement in self.reached:
            if statement.scope is not self.statement.scope and statement.scope.name != "__init__":
                paths = statement.assigns | (statement.mutates - set(self.file.imports))
                names |= set(map(syntax.last_name, paths - statement.scope.locals))
        return names

    @cached_property
    def counter(self) -> str:
        """A name that numbers the rows by hand: zero before the loop, and one more at the end of each pass."""
        *others, last = self.body
        name = incremented_by(last)
        if not name or name in self.read_afterwards or name not in liveness.reads(*others):
            return ""
        if name in liveness.writes(self.target, *others) or normalise.without_jumps(self.body) is not self.body:
            return ""
        starts = [start for start in flow.definitions(self.statement, name) if start not in self.statement.body]
        if len(starts) != 1 or starts[0].block is not self.statement.block:
            return ""
        return name if is_zero(lookup.assigned_value(starts[0], name)) else ""

    @property
    def is_whole_statement(self) -> bool:
        """False for a comprehension whose statement does more than give it a name."""
        is_named = getattr(self.statement.node, "value", None) is self.comprehension
        return self.comprehension is None or (is_named and self.collector in self.statement.assigns)

    @cached_property
    def read_afterwards(self) -> set[str]:
        """Those of its variables whose last values other code may read."""
        return set() if self.comprehension else {name for name in self.variables if self.readers(name)}

    def readers(self, name: str) -> list[Statement]:
        """The statements outside the loop that may read what it left in a name."""
        return liveness.readers(self.file.program, self.statement, name)

    def statements_under(self, node: ast.stmt) -> list[Statement]:
        """The user's statements that a node of the normalised body is made of."""
        lines = {part.lineno for part in ast.walk(node) if isinstance(part, ast.stmt) and hasattr(part, "lineno")}
        return [found for line in sorted(lines) if (found := self.file.statement_at(line))]


def incremented_by(node: ast.stmt) -> str:
    """The name in `name += 1` or `name = name + 1`, and an empty string for any other statement."""
    match node:
        case ast.AugAssign(target=ast.Name(id=name), op=ast.Add(), value=ast.Constant(value=1)):
            return name
        case ast.Assign(targets=[ast.Name(id=name)], value=ast.BinOp(ast.Name(id=old), ast.Add(), ast.Constant(1))):
            return name if name == old else ""
    return ""


def is_zero(node: ast.expr | None) -> bool:
    return isinstance(node, ast.Constant) and type(node.value) is int and node.value == 0


def sets_weights(statement: Statement) -> bool:
    """Tell whether a statement may change a network other than by an optimizer's step."""
    return bool(statement.called_names & _SETS_WEIGHTS) or any(path.endswith(".data") for path in statement.assigns)


def outermost_loops(region: Iterable[Statement]) -> list[Statement]:
    """The loops and comprehensions that a finding's region is made of."""
    statements = set(region)
    outermost = (statement for statement in statements if statement.parent not in statements)
    return sorted(outermost, key=lambda statement: statement.index)


def loop_at(profile: Profile, statement: Statement) -> RowLoop:
    """The loop that a statement is, or the main comprehension in it."""
    file, node = ObservedFile(profile, statement.file), statement.node
    if isinstance(node, ast.For) and not node.orelse:
        return RowLoop(file, statement, node.target, node.iter, node.body)
    found = [part for part in statement.parts if isinstance(part, syntax.COMPREHENSIONS)]
    if statement.is_loop or len(statement.body) > 1 or not found:
        raise lookup.declined(statement, "only a plain `for` loop or a comprehension can be batched")
    comprehension = max(found, key=lambda part: sum(isinstance(inner, ast.Call) for inner in ast.walk(part)))
    clause, *inner_clauses = comprehension.generators
    if not isinstance(comprehension, Comprehension) or inner_clauses or clause.ifs or statement.may_skip(comprehension):
        raise lookup.declined(statement, "this comprehension filters, nests, or does not always run")
    name = _collector(file, statement, comprehension)
    body = [normalise.appending(name, comprehension.elt)]
    return RowLoop(file, statement, clause.target, clause.iter, body, comprehension, name)


def _collector(file: ObservedFile, statement: Statement, comprehension: Comprehension) -> str:
    """The name that the statement gives to the comprehension, or to a call on it. Failing that, a new one."""
    match statement.node:
        case ast.Assign(targets=[ast.Name(id=name)], value=ast.Call(args=[value, *_]) | value):
            if value is comprehension and name not in liveness.reads(statement.node):
                return name
    return unused_name(["per_row"], file.names_in(statement.scope))
