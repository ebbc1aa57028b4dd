"""Find the edited code that a check never ran. Two runs that agree say nothing about a branch that neither took."""

import ast
from collections.abc import Callable, Iterator

from hotloop.source import syntax
from hotloop.source.program import Statement
from hotloop.verify import inert
from hotloop.verify.edits import Edits, Listing, is_header, text_of
from hotloop.verify.results import EditedLine

_NO_LINE_OF_THEIR_OWN = (ast.Try, ast.ClassDef)


def unreached(edits: Edits, is_argued: bool) -> list[EditedLine]:
    """List the edited statements that never ran, and the edited conditions that went only one way.

    With `is_argued`, a rewrite has shown from the source that its helpers, prints and plots are right, and that what
    it moved into a helper means the same there.
    """
    is_harmless: Callable[[Statement], bool] = inert.only_reports if is_argued else inert.is_inert
    found = []
    for side, other in edits.sides:
        for statement in side.edited:
            if is_harmless(statement) or side.is_dead(statement) or isinstance(statement.node, _NO_LINE_OF_THEIR_OWN):
                continue
            if is_argued and _belongs_to_a_helper(edits, side, statement):
                continue
            if side.ran(statement):
                found += [side.line_for(statement, why) for why in _one_sided(side, other, statement)]
            elif not (is_argued and side.is_new and _ran_elsewhere(edits, statement)):
                found.append(side.line_for(statement, "never ran"))
    return found


def has_run_anywhere(edits: Edits, statement: Statement) -> bool:
    """Whether a statement of some earlier text ran in either version. One that neither has was itself edited."""
    copies = [
        side.ran(own)
        for side in (edits.old, edits.new)
        for own in side.statements
        if own.scope.name == statement.scope.name and text_of(own) == text_of(statement)
    ]
    return any(copies) or not copies


def _belongs_to_a_helper(edits: Edits, side: Listing, statement: Statement) -> bool:
    """Whether a statement is in a function that the rewrite added, takes its result, or was moved into it."""
    if side.is_new:
        return statement.scope in side.own_scopes or _takes_optional_result(side, statement)
    return _was_outlined(edits, statement)


def _was_outlined(edits: Edits, statement: Statement) -> bool:
    """Whether a new function holds this statement word for word, in the same branch of the same condition.

    An `if` also counts where its condition is now passed to a new function, as a flag.
    """
    helpers = {scope.name for scope in edits.new.own_scopes}
    calls = [call for own in edits.new.edited for call in own.calls if syntax.called_name(call) in helpers]
    flags = {ast.dump(keyword.value) for call in calls for keyword in call.keywords}
    if isinstance(statement.node, ast.If) and ast.dump(statement.node.test) in flags:
        return True

    def identity(own: Statement) -> tuple[object, ...]:
        parent = own.parent
        return text_of(own), parent and (text_of(parent), own.block is getattr(parent.node, "body", None))

    return any(own.scope in edits.new.own_scopes and identity(own) == identity(statement) for own in edits.new.edited)


def _takes_optional_result(side: Listing, statement: Statement) -> bool:
    """Recognise `if result is not None:`, where a new function gives None for a variable that it did not assign."""
    match statement.node:
        case ast.If(test=ast.Compare(ast.Name(name), [ast.IsNot()], [ast.Constant(None)]), orelse=[]):
            helpers = {scope.name for scope in side.own_scopes}
            setters = [own for own in statement.scope.statements if name in own.assigns]
            return bool(setters) and all(helpers.intersection(own.called_names) for own in setters)
    return False


def _one_sided(side: Listing, other: Listing, statement: Statement) -> Iterator[str]:
    """An `if` with no `else` has a second branch all the same."""
    tests = {ast.dump(choice.test) for known in other.statements for choice in _choices(known)}
    for choice in _choices(statement):
        outcomes = side.outcomes(statement.file, choice)
        is_kept = ast.dump(choice.test) in tests and (isinstance(choice, ast.If) or _is_in(other, choice))
        if len(outcomes) != 1 or is_kept or _is_switch(side, choice.test) or _sets_speed(statement, choice):
            continue
        if isinstance(choice, ast.If) and (outcomes == {False} or _guards_emptiness(side, statement, choice)):
            continue  # the statements under it are named if they never ran
        yield f"never ran with `{ast.unparse(choice.test)}` {'false' if True in outcomes else 'true'}"


def _choices(statement: Statement) -> list[ast.If | ast.IfExp]:
    return [node for node in (statement.node, *statement.parts) if isinstance(node, ast.If | ast.IfExp)]


def _is_in(side: Listing, choice: ast.AST) -> bool:
    return any(ast.dump(known) == ast.dump(choice) for statement in side.statements for known in _choices(statement))


def _sets_speed(statement: Statement, choice: ast.If | ast.IfExp) -> bool:
    return isinstance(choice, ast.IfExp) and getattr(statement.parent_of(choice), "arg", "") in inert.SPEED_OPTIONS


def _is_switch(side: Listing, test: ast.expr) -> bool:
    """Whether a constant at the top of a file decides, as in `if WATCH`, so that the other way cannot be taken."""
    if not isinstance(test, ast.Name):
        return False
    setters = [statement for statement in side.statements if test.id in statement.assigns]
    return len(setters) == 1 and setters[0].scope.parent is None and not setters[0].reads and not setters[0].loops


def _guards_emptiness(side: Listing, statement: Statement, choice: ast.If) -> bool:
    """Recognise `if rows:` or `if alive.any():` around batched work on rows that the edit itself has selected."""
    test = choice.test
    if isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Gt) and ast.unparse(test.comparators[0]) == "0":
        test = test.left
        if not syntax.is_call(test, "len", "numel", "sum"):
            return False
    if isinstance(test, ast.Call) and syntax.is_call(test, "len", "any", "numel", "sum"):
        test = test.args[0] if test.args else syntax.receiver(test) or test
    if choice.orelse or not isinstance(test, ast.Name):
        return False
    is_used_below = any(test.id in inner.reads for inner in statement.body[1:])
    return is_used_below and any(test.id in edited.assigns for edited in side.edited)


def _ran_elsewhere(edits: Edits, statement: Statement) -> bool:
    """Whether the same statement, or the function that it only calls, ran at another place."""
    ran = [own for side in (edits.old, edits.new) for own in side.statements if side.ran(own) and not is_header(own)]
    if any(text_of(own) == text_of(statement) for own in ran):
        return True
    call = statement.bare_call
    return call is not None and any(own.scope.name == syntax.called_name(call) for own in ran)
