"""The loop to be batched, which is a `for` statement or a comprehension."""

import ast
from dataclasses import dataclass
from functools import cached_property

from hotloop.rewrites.rewrite import Declined
from hotloop.rewrites.tools import lookup
from hotloop.rewrites.vectoriser import shaping, text
from hotloop.rewrites.vectoriser.script import Script, locals_of
from hotloop.source import flow, syntax
from hotloop.source.program import Statement

Comprehension = ast.ListComp | ast.GeneratorExp
_SETS_WEIGHTS = {"load_state_dict", "set_weights", "copy_", "assign", "mul_", "lerp_"}


@dataclass(frozen=True)
class Loop:
    script: Script
    statement: Statement
    target: ast.expr
    iterable: ast.expr
    body: list[ast.stmt]
    comprehension: Comprehension | None = None
    collector: str = ""  # the list that a comprehension is taken to append to

    @cached_property
    def variables(self) -> set[str]:
        return shaping.writes(self.target, *self.body)

    @cached_property
    def shared_variables(self) -> set[str]:
        """Those that a function can read too, because they are globals."""
        return set() if self.comprehension else self.variables - locals_of(self.statement.scope)

    @cached_property
    def changed(self) -> set[str]:
        """What the loop writes into, of the things that outlive it. `agent.update(...)` is only a method's name."""
        own = self.variables | set(self.script.imports)
        assigned = {path for statement in self.statement.body for path in statement.assigns}
        return {
            path
            for path in shaping.changes(*self.body)
            if path.partition(".")[0] not in own
            and (
                path in assigned
                or getattr(self.script.seen_anywhere(self.statement.line, path), "type", "") != "object"
            )
        }

    @cached_property
    def reached(self) -> list[Statement]:
        """Its statements, and those of the user's functions that they may call."""
        return lookup.reached_from(self.script.profile.program, self.statement.body[self.comprehension is None :])

    @cached_property
    def changed_by_calls(self) -> set[str]:
        """The attributes and globals that those functions write, by their last names."""
        names = set()
        for statement in self.reached:
            if statement.scope is not self.statement.scope:
                own = locals_of(statement.scope)
                paths = statement.assigns | statement.mutates - set(self.script.imports)
                names |= {
                    syntax.last_name(path) for path in paths if path not in own and statement.scope.name != "__init__"
                }
        return names

    @cached_property
    def counter(self) -> str:
        """A name that numbers the rows by hand: zero before the loop, and one more at the end of each pass."""
        name = next(iter(shaping.writes(self.body[-1])), "")
        if ast.unparse(self.body[-1]) not in (f"{name} += 1", f"{name} = {name} + 1") or name in self.read_afterwards:
            return ""
        if name in shaping.writes(self.target, *self.body[:-1]) or shaping.without_jumps(self.body) is not self.body:
            return ""
        starts = [s for s in flow.definitions(self.statement, name) if s not in self.statement.body]
        values = [lookup.assigned_value(start, name) for start in starts if start.block is self.statement.block]
        is_zero = len(starts) == len(values) == 1 and values[0] is not None and ast.unparse(values[0]) == "0"
        return name if is_zero and name in shaping.reads(*self.body[:-1]) else ""

    @property
    def is_whole_statement(self) -> bool:
        """False for a comprehension whose statement does more than give it a name."""
        is_named = getattr(self.statement.node, "value", None) is self.comprehension
        return self.comprehension is None or (is_named and self.collector in self.statement.assigns)

    @cached_property
    def read_afterwards(self) -> set[str]:
        if self.comprehension:
            return set()
        return {name for name in self.variables if self.script.readers(self.statement, name)}

    def statements_under(self, node: ast.stmt) -> list[Statement]:
        lines = {part.lineno for part in ast.walk(node) if isinstance(part, ast.stmt) and hasattr(part, "lineno")}
        return [found for line in sorted(lines) if (found := self.script.statement_at(line))]


def sets_weights(statement: Statement) -> bool:
    return bool(statement.called_names & _SETS_WEIGHTS) or any(path.endswith(".data") for path in statement.assigns)


def loop_at(script: Script, statement: Statement) -> Loop:
    node = statement.node
    if isinstance(node, ast.For) and not node.orelse:
        return Loop(script, statement, node.target, node.iter, node.body)
    found = [part for part in statement.parts if isinstance(part, syntax.COMPREHENSIONS)]
    if statement.is_loop or len(statement.body) > 1 or not found:
        raise Declined(statement.file, statement.line, "only a plain `for` loop or a comprehension can be batched")
    comprehension = max(found, key=lambda part: sum(isinstance(inner, ast.Call) for inner in ast.walk(part)))
    conditional = (ast.IfExp, ast.BoolOp, ast.Lambda, *syntax.COMPREHENSIONS)
    around = [part for part in statement.parts if part is not comprehension and comprehension in ast.walk(part)]
    clause = comprehension.generators[0]
    if (
        not isinstance(comprehension, Comprehension)
        or len(comprehension.generators) > 1
        or clause.ifs
        or any(isinstance(part, conditional) for part in around)
    ):
        raise Declined(statement.file, statement.line, "this comprehension filters, nests, or does not always run")
    name = text.unused_name(["per_row"], script.names_in(statement.scope))
    value = getattr(node, "value", None)
    is_result = value is comprehension or (isinstance(value, ast.Call) and value.args[:1] == [comprehension])
    if isinstance(node, ast.Assign) and is_result and len(node.targets) == 1 and isinstance(node.targets[0], ast.Name):
        name = name if node.targets[0].id in shaping.reads(node) else node.targets[0].id
    body = [shaping.appending(name, comprehension.elt)]
    return Loop(script, statement, clause.target, clause.iter, body, comprehension, name)
