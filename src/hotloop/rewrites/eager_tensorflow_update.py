"""The fix adds `@tf.function` to the update. Where the function also samples or logs, the fix moves only the tapes and
the optimizer's step into a new compiled function.

## Fix safety

Python code in a compiled function runs only once, while it is traced. The fix is therefore safe when the update, with
all that it calls, uses no NumPy, no Python randomness and no printing, changes no Python state, and reads nothing that
may get a new value once the training has begun. Values that do change are passed in as arguments where that is
possible.

Otherwise the fix is declined. That includes a change that has not happened yet, such as a target network that is
replaced after 10,000 steps, or a discount that is lowered for a second round. The fix is unsafe if the script freezes
or thaws layers once the training has begun.
"""

import ast
import re
from collections.abc import Iterator

from hotloop.analysis.profile import Profile
from hotloop.rewrites import lookup
from hotloop.rewrites.rewrite import Declined, Doubt, Proposal
from hotloop.rewrites.safety import stages
from hotloop.rewrites.tools import header
from hotloop.rewrites.tools.draft import Draft
from hotloop.rewrites.tools.source_text import end_of
from hotloop.rules.rule import Finding
from hotloop.source import flow, origins, syntax
from hotloop.source.program import Statement

_PYTHON_MODULES = re.compile(r"^(numpy|random|time|scipy|math|logging|wandb|tensorflow\.summary)\.")
_PYTHON_CALLS = {
    "print", "float", "int", "bool", "next", "numpy", "item", "tolist", "astype", "predict", "predict_on_batch",
    "fit", "train_on_batch", "get_weights", "set_weights", "step", "pop", "popleft", "choice", "integers", "add_scalar",
}  # fmt: skip
_LAST_CALLS = {"apply_gradients", "apply", "minimize", "gradient"}


def propose(profile: Profile, finding: Finding) -> Iterator[Proposal]:
    """Offer the whole function if all of it can be traced, or else a new one made of the part that can."""
    tape = finding.diagnosis.statement
    if obstacle := _obstacle(profile, run := _update(tape)):
        raise obstacle
    draft = Draft(profile.program)
    options = "(reduce_retracing=True)" if _rows_vary(profile, run) else ""
    decorator = f"@{header.imported(draft, tape, 'tensorflow.function')}{options}"
    function = tape.scope.node
    if isinstance(function, ast.FunctionDef) and _can_decorate(profile, tape, function):
        draft.insert(tape, function.lineno, [decorator], draft.indent(tape, function.lineno))
    else:
        block = lookup.siblings(run[0])
        while run[0] is not block[0] and _belongs(profile, wider := [block[block.index(run[0]) - 1], *run]):
            run = wider
        _extract(profile, draft, run, decorator)
    yield draft.safe_unless(_doubts_about_freezing(profile, tape), "Compile the update with `tf.function`")


def _doubts_about_freezing(profile: Profile, tape: Statement) -> Iterator[Doubt]:
    for statement in profile.program.statements:
        sets_trainable = "trainable" in map(syntax.last_name, statement.assigns)
        if sets_trainable and stages.may_follow(profile.program, statement, tape):
            yield Doubt(statement, "changes which weights are trained, which the compiled update would not notice")


def _can_decorate(profile: Profile, tape: Statement, function: ast.FunctionDef) -> bool:
    """Return whether the whole function can be traced once. A number as an argument is traced for each value."""
    if any("function" in ast.unparse(decorator) for decorator in function.decorator_list):
        raise lookup.declined(tape, "this is compiled already, so eager execution must be switched on elsewhere")
    scope = tape.scope
    top = [statement for statement in scope.statements if not statement.parent]
    given = [profile.values(reader).get(name) for name in scope.parameters for reader in scope.statements]
    if any(value and value.type not in ("array", "tensor", "object") for value in given):
        return False
    return not _obstacle(profile, top) and not _miscast(profile, top, scope.parameters)


def _update(tape: Statement) -> list[Statement]:
    """Return the statements from the first tape to the last optimizer step that is in the same block."""
    ends = [statement for statement in tape.scope.statements[tape.index :] if statement.called_names & _LAST_CALLS]
    for first in (tape, *tape.ancestors):
        if lasts := [found for end in ends if (found := lookup.beside(end, first))]:
            return lookup.span(first, lasts[-1])
    raise lookup.declined(tape, "the gradients of this tape are taken in another function")


def _belongs(profile: Profile, run: list[Statement]) -> bool:
    """Return whether the first statement works out a tensor for the others, and can be traced with them."""
    first = run[0]
    feeds = isinstance(first.node, ast.Assign) and any(first in flow.sources(other) for other in lookup.within(run[1:]))
    return feeds and not _obstacle(profile, run)


def _obstacle(profile: Profile, run: list[Statement]) -> Declined | None:
    """Return the first thing in these statements, or in what they call, that tracing would freeze."""
    inside, inputs = lookup.within(run), _inputs(run)
    for statement in origins.reached_from(profile.program, inside):
        own = inside if statement in inside else statement.scope.statements
        local = {path for other in own for path in other.assigns if path.isidentifier()}
        from_modules = set(filter(_PYTHON_MODULES.search, statement.full_names))
        if python := (statement.called_names & _PYTHON_CALLS) | from_modules:
            return lookup.declined(statement, f"`{min(python)}` would run only once, while the function is traced")
        if (statement.assigns | statement.mutates) - local or isinstance(statement.node, ast.Global | ast.Nonlocal):
            return lookup.declined(statement, "this changes Python state, which only the tracing would do")
        if isinstance(statement.node, ast.Break | ast.Continue) and statement.loops[0] not in own:
            return lookup.declined(statement, "this leaves a loop from the middle of the update")
        given = inputs if statement in inside else statement.scope.parameters
        for path in sorted(statement.reads - local - set(given)):
            if _may_change(profile, statement, path, run[0]):
                return lookup.declined(statement, f"`{path}` changes during training, and would freeze into the trace")
    return None


def _may_change(profile: Profile, reader: Statement, path: str, update: Statement) -> bool:
    """Return whether what the reader finds at this path may change after the update has first run."""
    program, name = profile.program, syntax.last_name(path)
    if reader.imports.get(path.partition(".")[0], "").startswith(("tensorflow", "keras")):
        return False
    writers = lookup.assignments(program, reader, path)
    writers += [other for other in program.statements if name in map(syntax.last_name, other.mutates)]
    # A constructor that runs later builds another object, for which the method is traced anew.
    later = (writer for writer in writers if writer.scope.name != "__init__")
    return any(stages.may_follow(program, writer, update) for writer in later)


def _inputs(run: list[Statement]) -> list[str]:
    """Return the local names that the statements read, in that order. At the top level, those are the loop's."""
    scope, inside = run[0].scope, lookup.within(run)
    around = (run[0].loops or run)[-1].body if isinstance(scope.node, ast.Module) else scope.statements

    def comes_from_outside(statement: Statement, name: str) -> bool:
        sources = [source for source in flow.definitions(statement, name) if name in source.assigns]
        is_replaced = any(name in earlier.assigns for earlier in inside if earlier.index < statement.index)
        is_argument = name in scope.parameters and not is_replaced
        return is_argument or any(source in around and source not in inside for source in sources)

    names = [
        (part.lineno, part.col_offset, part.id)
        for statement in inside
        for part in statement.parts
        if isinstance(part, ast.Name) and part.id in statement.reads and comes_from_outside(statement, part.id)
    ]
    return list(dict.fromkeys(name for *_, name in sorted(names)))


def _rows_vary(profile: Profile, run: list[Statement]) -> bool:
    """Return whether batches are cut from episodes, so that each new length would be traced again."""
    inside = set(lookup.within(run))
    rows = {call.rows for call in profile.detail.network_calls if not inside.isdisjoint(profile.statements_of(call))}
    samples = any(
        other.called_names & {"sample", "choice", "choices", "randint", "integers"}
        and profile.phases.role(other) == "replay"
        for other in profile.program.statements
    )
    return len(rows) > 1 or not samples


def _dtype(profile: Profile) -> str:
    return "float64" if any(network.dtype == "float64" for network in profile.detail.networks.values()) else "float32"


def _miscast(profile: Profile, run: list[Statement], names: list[str]) -> set[str]:
    """Return the inputs that need a cast. Eager TensorFlow casts arrays and floats to fit, and a trace does not."""
    return {
        name
        for statement in lookup.within(run)
        for name, value in profile.values(statement).items()
        if name in names and name in statement.reads
        if (value.type == "number" and value.name.startswith("float"))
        or (value.type == "array" and value.dtype.startswith("float") and value.dtype != _dtype(profile))
    }


def _as_tensor(profile: Profile, draft: Draft, at: Statement, name: str) -> str:
    constant, dtype = (header.imported(draft, at, f"tensorflow.{part}") for part in ("constant", _dtype(profile)))
    return f"{constant}({name}, {dtype})"


def _extract(profile: Profile, draft: Draft, run: list[Statement], decorator: str) -> None:
    first, function = run[0], run[0].scope.node
    if leaving := next((other for other in lookup.within(run) if isinstance(other.node, ast.Return)), None):
        raise lookup.declined(leaving, "this returns from the middle of the update")
    inputs, outputs = _inputs(run), ", ".join(lookup.read_outside(profile.program, run))
    casts = {name: _as_tensor(profile, draft, first, name) for name in _miscast(profile, run, inputs)}
    name = draft.fresh(first, "compiled_update")
    is_method = isinstance(function, ast.FunctionDef) and any(own.arg == "self" for own in function.args.args[:1])
    lines = [decorator, f"def {name}({', '.join(['self', *inputs] if is_method else inputs)}):"]
    lines += [f"    {line}" for line in (*draft.lines_of(run), *([f"return {outputs}"] if outputs else []))]
    call = f"{'self.' if is_method else ''}{name}({', '.join(casts.get(given, given) for given in inputs)})"
    draft.rewrite(run, [f"{outputs} = {call}" if outputs else call], with_comments=True)
    if isinstance(function, ast.FunctionDef) and (is_method or (function.col_offset and not first.scope.owner)):
        draft.insert(first, end_of(function)[0] + 1, ["", *lines], draft.indent(first, function.lineno))
    else:
        header.add_above(draft, first, lines)
