"""Answer questions about the user's code that reach beyond one statement."""

import ast
from collections.abc import Iterable

from hotloop.analysis.profile import Profile
from hotloop.recording.events import Value
from hotloop.rewrites.rewrite import Declined
from hotloop.rules.rule import Finding
from hotloop.source import calls, names, syntax
from hotloop.source.program import Place, Program, Scope, Statement

_TRAINING_CALLS = {"step", "backward", "fit", "train_on_batch", "apply_gradients"}


def declined(statement: Statement, why: str) -> Declined:
    """Return the refusal to raise when this statement is in the way."""
    return Declined(statement.file, statement.line, why)


def places(finding: Finding) -> list[Statement]:
    """Return every statement with the finding's cause, in the order of the source."""
    return in_order([finding.diagnosis.statement, *finding.diagnosis.also])


def in_order(statements: Iterable[Statement]) -> list[Statement]:
    """Return each of the statements once, in the order of the source."""
    return sorted(set(statements), key=lambda statement: (statement.file, statement.line, statement.node.col_offset))


def module_of(program: Program, statement: Statement) -> ast.Module:
    """Return the tree of the file that a statement is in."""
    tree = program.top_of(statement.file).node
    assert isinstance(tree, ast.Module)
    return tree


def siblings(statement: Statement) -> list[Statement]:
    """Return the statements of its block, itself among them."""
    return [other for other in statement.scope.statements if other.block is statement.block]


def span(first: Statement, last: Statement) -> list[Statement]:
    """Return two statements of one block, and those between them."""
    return [other for other in siblings(first) if first.index <= other.index <= last.index]


def within(statements: Iterable[Statement]) -> list[Statement]:
    """Return these statements and all that are under them."""
    return [inner for statement in statements for inner in statement.body]


def beside(statement: Statement, other: Statement) -> Statement | None:
    """Return the statement, or the one around it, that is in the same block as `other`."""
    return next((outer for outer in (statement, *statement.ancestors) if outer.block is other.block), None)


def runs_of(statements: Iterable[Statement]) -> list[list[Statement]]:
    """Return the statements, grouped where one follows another directly."""
    runs: list[list[Statement]] = []
    for statement in in_order(statements):
        at = statement.block.index(statement.node)
        if runs and at and runs[-1][-1].node is statement.block[at - 1]:
            runs[-1].append(statement)
        else:
            runs.append([statement])
    return runs


def trains(profile: Profile, statement: Statement) -> bool:
    """Return whether it steps an environment or learns, by the samples or by the names of its calls."""
    if any(profile.marks.among(statement.body, mark) for mark in ("env", "learn")):
        return True
    return any(inner.called_names & _TRAINING_CALLS for inner in calls.reached_from(profile.program, statement.body))


def assignments(program: Program, statement: Statement, path: str) -> list[Statement]:
    """Return the statements that give a path a value: anywhere for an attribute, and in its scope for a name."""
    if not path.isidentifier():
        name = syntax.last_name(path)
        return [
            other
            for other in program.statements
            if any(syntax.last_name(own) == name and (own != name or other.is_in_class) for own in other.assigns)
        ]
    own = [other for other in statement.scope.statements if path in other.assigns]
    if path in statement.scope.parameters or (own and _is_local(statement.scope, path)):
        return own
    return [
        other
        for other in program.statements
        if other.file == statement.file and path in other.assigns and not _is_local(other.scope, path)
    ]


def _is_local(scope: Scope, name: str) -> bool:
    declared = any(isinstance(other.node, ast.Global) and name in other.node.names for other in scope.statements)
    return not declared and not isinstance(scope.node, ast.Module)


def assigned_value(statement: Statement, path: str) -> ast.expr | None:
    """Return what a plain assignment gives to the path, which may be one of several: `a, b = 1, 2`."""
    node = statement.node
    if not isinstance(node, ast.Assign | ast.AnnAssign):
        return None
    for target in syntax.targets_of(node):
        pairs = [(target, node.value)]
        if isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple):
            pairs = list(zip(target.elts, node.value.elts, strict=False))
        for name, value in pairs:
            if syntax.last_name(syntax.path_of(name) or "") == syntax.last_name(path):
                return value
    return None


def value_of(profile: Profile, statement: Statement, node: ast.AST) -> Value | None:
    """Return what a path held, or what a call returned if the line makes that call only once."""
    if not isinstance(node, ast.Call):
        return profile.value(statement, node)
    callee = syntax.path_of(node.func)
    seen = profile.values(statement).get(f"{callee}()")
    is_only = sum(syntax.path_of(call.func) == callee for call in statement.calls) == 1
    return seen.items[0] if seen and seen.items and is_only else None


def read_outside(program: Program, statements: list[Statement]) -> list[str]:
    """Return the variables that these statements set, and that other statements may go on to read."""
    inside = within(statements)
    writes = [Place(statement, part) for statement in inside for part in statement.parts if isinstance(part, ast.Name)]
    return sorted(
        {
            ast.unparse(write.node)
            for write in filter(names.is_written, writes)
            if any(read.statement not in inside for read in names.reads_of(program, write))
        }
    )
