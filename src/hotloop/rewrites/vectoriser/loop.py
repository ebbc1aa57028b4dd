"""The loop to be batched, which is a `for` statement or a comprehension."""

import ast
from dataclasses import dataclass
from functools import cached_property

from hotloop.rewrites.rewrite import Declined
from hotloop.rewrites.vectoriser import shaping, text
from hotloop.rewrites.vectoriser.script import Script
from hotloop.source import syntax
from hotloop.source.program import Statement

Comprehension = ast.ListComp | ast.GeneratorExp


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
