"""Compile the update with `tf.function`, leaving outside it whatever would run once and freeze into the trace."""

import ast
import re
from collections.abc import Iterator

from hotloop.analysis.profile import Profile
from hotloop.rewrites.rewrite import Declined, Proposal
from hotloop.rewrites.tools import header, lookup
from hotloop.rewrites.tools.draft import Draft, end_of
from hotloop.rules.rule import Finding
from hotloop.source import flow, syntax
from hotloop.source.program import Statement

_PYTHON_MODULES = re.compile(r"^(numpy|random|time|scipy|math|logging|wandb|tensorflow\.summary)\.")
_PYTHON_CALLS = {
    "print", "float", "int", "bool", "next", "numpy", "item", "tolist", "astype", "predict", "predict_on_batch",
    "fit", "train_on_batch", "get_weights", "set_weights", "step", "pop", "popleft", "choice", "integers", "add_scalar",
}  # fmt: skip
_DATA = ("array", "tensor", "list", "tuple", "deque", "dict")
_TITLE = "Compile the update with `tf.function`"


def propose(profile: Profile, finding: Finding) -> Iterator[Proposal]:
    """The whole function if all of it can be traced, or else a new one made of the part that can."""
    tape = finding.diagnosis.statement
    others = [other for other in finding.diagnosis.also if other.scope is not tape.scope]
    draft = Draft(profile.program)
    for first in {statement.scope: statement for statement in reversed([tape, *others])}.values():
        _compile(profile, draft, first)
    yield draft.proposal("safe", _TITLE)


def _compile(profile: Profile, draft: Draft, tape: Statement) -> None:
    function = tape.scope.node
    if any("function" in ast.unparse(decorator) for decorator in getattr(function, "decorator_list", ())):
        raise lookup.declined(
            tape, "this is in a `tf.function` already, so eager execution must be switched on elsewhere"
        )
    run = _update(tape)
    if obstacle := _obstacle(profile, run):
        raise obstacle
    top = [statement for statement in tape.scope.statements if not statement.parent]
    decorator = (
        "@"
        + header.imported(draft, tape, "tensorflow.function")
        + ("(reduce_retracing=True)" if _rows_vary(profile, run) else "")
    )
    takes_arrays = all(
        (value := profile.values(reader).get(name)) is None or value.type in ("array", "tensor", "object")
        for name in tape.scope.parameters
        for reader in tape.scope.statements
    )
    if (
        isinstance(function, ast.FunctionDef)
        and takes_arrays
        and not _obstacle(profile, top)
        and not _casts(profile, draft, top, tape.scope.parameters)
    ):
        draft.insert(tape, function.lineno, [decorator], draft.indent(tape, function.lineno))
        return
    block = lookup.siblings(run[0])
    while run[0] is not block[0] and _belongs(profile, wider := [block[block.index(run[0]) - 1], *run]):
        run = wider
    _extract(profile, draft, run, decorator)


def _update(tape: Statement) -> list[Statement]:
    """From the first tape to the last optimizer step that is in the same block."""
    ends = [
        s
        for s in tape.scope.statements[tape.index :]
        if s.called_names & {"apply_gradients", "apply", "minimize", "gradient"}
    ]
    for first in (tape, *tape.ancestors):
        if lasts := [found for end in ends if (found := lookup.beside(end, first))]:
            return lookup.span(first, lasts[-1])
    raise lookup.declined(tape, "the gradients of this tape are taken in another function")


def _belongs(profile: Profile, run: list[Statement]) -> bool:
    """Whether the first statement works out a tensor for the others, and can be traced with them."""
    first = run[0]
    feeds = isinstance(first.node, ast.Assign) and any(first in flow.sources(other) for other in lookup.within(run[1:]))
    return feeds and not _obstacle(profile, run)


def _obstacle(profile: Profile, run: list[Statement]) -> Declined | None:
    """The first thing in these statements, or in what they call, that tracing would freeze."""
    inside, inputs = lookup.within(run), _inputs(run)
    for statement in lookup.reached_from(profile.program, inside):
        own = inside if statement in inside else statement.scope.statements
        local = {path for other in own for path in other.assigns if path.isidentifier()}
        python = sorted(statement.called_names & _PYTHON_CALLS) + sorted(
            filter(_PYTHON_MODULES.search, statement.full_names)
        )
        if python:
            return lookup.declined(statement, f"`{python[0]}` would run only once, while the function is traced")
        lasting = {path for path in statement.assigns | statement.mutates if path not in local}
        if lasting or isinstance(statement.node, ast.Global | ast.Nonlocal):
            return lookup.declined(
                statement, "this changes Python state, which would happen only while the function is traced"
            )
        if (
            statement in inside
            and isinstance(statement.node, ast.Break | ast.Continue)
            and statement.loops[0] not in inside
        ):
            return lookup.declined(statement, "this leaves a loop from the middle of the update")
        given = inputs if statement in inside else statement.scope.parameters
        for path in sorted(statement.reads - local - set(given)):
            if _changes(profile, statement, path):
                return lookup.declined(statement, f"`{path}` changes during training, and would freeze into the trace")
    return None


def _changes(profile: Profile, statement: Statement, path: str) -> bool:
    value = profile.values(statement).get(path)
    if value and value.type == "callable":
        return False
    name = syntax.last_name(path)
    writers = lookup.assignments(profile.program, statement, path)
    if value is None or value.type in _DATA:
        writers += [s for s in profile.program.statements if any(syntax.last_name(own) == name for own in s.mutates)]
    in_setup = [
        s
        for s in writers
        if s.scope.name == "__init__"
        or (s.scope.name == "<module>" and not any(lookup.trains(profile, loop) for loop in s.loops))
    ]
    others = [s for s in writers if s not in in_setup]
    return any(map(profile.runs, others)) if value and value.type == "object" else bool(others)


def _inputs(run: list[Statement]) -> list[str]:
    """The local names that the statements read, in that order. At the top level: those that the loop sets."""
    scope, inside = run[0].scope, lookup.within(run)
    around = (run[0].loops or run)[-1].body if isinstance(scope.node, ast.Module) else scope.statements
    names = [
        (part.lineno, part.col_offset, part.id)
        for statement in inside
        for part in statement.parts
        if isinstance(part, ast.Name) and part.id in statement.reads
        if any(
            source in around and source not in inside and part.id in source.assigns
            for source in flow.definitions(statement, part.id)
        )
        or (part.id in scope.parameters and not any(part.id in s.assigns for s in inside if s.index < statement.index))
    ]
    return list(dict.fromkeys(name for *_, name in sorted(names)))


def _rows_vary(profile: Profile, run: list[Statement]) -> bool:
    """Whether batches are cut from episodes, so that each new length would be traced again."""
    inside = set(lookup.within(run))
    rows = {call.rows for call in profile.detail.network_calls if not inside.isdisjoint(profile.statements_of(call))}
    samples = any(
        s.called_names & {"sample", "choice", "choices", "randint", "integers"} and profile.phases.role(s) == "replay"
        for s in profile.program.statements
    )
    return len(rows) > 1 or not samples


def _casts(profile: Profile, draft: Draft, run: list[Statement], names: list[str]) -> dict[str, str]:
    """Eager TensorFlow gives a NumPy array the dtype of the tensor that it meets. A compiled function does not."""
    dtype = "float64" if any(network.dtype == "float64" for network in profile.detail.networks.values()) else "float32"
    casts = {}
    for name in names:
        value = next(filter(None, (profile.values(s).get(name) for s in lookup.within(run) if name in s.reads)), None)
        is_float = value and value.type == "array" and value.dtype.startswith("float") and value.dtype != dtype
        is_fraction = value and value.type == "number" and value.number is not None and not value.number.is_integer()
        if is_float or is_fraction:
            convert, kind = (header.imported(draft, run[0], f"tensorflow.{part}") for part in ("constant", dtype))
            casts[name] = f"{convert}({name}, {kind})"
    return casts


def _extract(profile: Profile, draft: Draft, run: list[Statement], decorator: str) -> None:
    first, function = run[0], run[0].scope.node
    if leaving := next((s for s in lookup.within(run) if isinstance(s.node, ast.Return)), None):
        raise lookup.declined(leaving, "this returns from the middle of the update")
    inputs, outputs = _inputs(run), ", ".join(lookup.read_outside(run))
    casts = _casts(profile, draft, run, inputs)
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
