"""The lists that a loop appended to: each becomes one array, if that is all that later code wanted it for."""

import ast
from dataclasses import dataclass, field, replace

from hotloop.recording.events import Shape
from hotloop.rewrites.tools import lookup
from hotloop.rewrites.vectoriser import arithmetic, lines, text
from hotloop.rewrites.vectoriser.operations import OPERATIONS, Call
from hotloop.rewrites.vectoriser.translator import Translator
from hotloop.rewrites.vectoriser.values import Batch, Each, Form, Group, Item, Same
from hotloop.source import flow, syntax
from hotloop.source.program import Statement

_STACKS = {"torch.stack", "numpy.stack", "numpy.array", "numpy.asarray", "tensorflow.stack", "keras.ops.stack"}
_JOINS = {"torch.cat", "torch.concat", "torch.vstack", "numpy.concatenate", "numpy.vstack", "tensorflow.concat"}
_CONVERTS = {"torch.tensor", "torch.as_tensor", "torch.FloatTensor", "torch.Tensor", "tensorflow.convert_to_tensor"}
_TAKES_ARRAYS = {"numpy.array", "numpy.asarray", "numpy.mean", "numpy.sum", "numpy.max", "numpy.abs", "numpy.squeeze"}


@dataclass(frozen=True)
class _Use:
    statement: Statement
    node: ast.expr
    code: str  # what takes the node's place; empty to leave it as it is
    shape: Shape | None = None  # in which it needs each row


@dataclass
class Collected:
    uses: list[_Use] = field(default_factory=list)
    emptied: dict[Statement, set[str]] = field(default_factory=dict)  # `a, b = [], []`, and the names now set later
    names: dict[str, str] = field(default_factory=dict)

    @property
    def fails_if_empty(self) -> bool:
        return bool(self.emptied or self.uses)


def collect(t: Translator, lists: dict[str, Item]) -> Collected:
    b, loop, collected = t.b, t.loop, Collected()
    for name, item in lists.items():
        start = None if loop.comprehension else _emptied_at(t, name)
        if start is None and not loop.comprehension:
            b.emit(text.call(f"{name}.extend", b.unstacked(item)))
            continue
        if start:
            collected.emptied.setdefault(start, set()).add(name)
        places = _places(t, name)
        if isinstance(item, Each) and item.form and item.form.shape and b.is_stacked(item):
            batch: Batch | None = b.batch(item)
        else:
            batch = item if isinstance(item, Batch) else None
        found = [_use(t, name, batch, *place) for place in places] if batch else [None]
        uses = [use for use in found if use]
        shapes = {use.shape for use in uses if use.shape is not None}
        if batch and len(uses) == len(found) and len(shapes) <= 1:
            code = b.arranged(batch, next(iter(shapes), batch.held))
            collected.uses += uses
        else:
            code = b.unstacked(item)
            code = code if code.startswith("[") or code.endswith(".tolist()") else text.call("list", code)
        if loop.comprehension and not collected.uses and not loop.is_whole_statement:
            collected.uses.append(_Use(loop.statement, loop.comprehension, name))
        if b.is_placeholder(code) and code not in collected.names and not lines.mentions(b.root, name):
            collected.names[code] = name
            b.pin(code, name)
        else:
            b.emit(f"{name} = {code}")
    return collected


def _emptied_at(t: Translator, name: str) -> Statement | None:
    """The `name = []` that the loop starts from, if nothing looks at the list in between."""
    loop = t.loop.statement
    for earlier in reversed(loop.scope.statements[: loop.index] if name.isidentifier() else []):
        if name in earlier.assigns:
            is_empty = ast.unparse(lookup.assigned_value(earlier, name) or ast.Pass()) in ("[]", "list()")
            is_simple = isinstance(earlier.node, ast.Assign) and len(earlier.node.targets) == 1
            between = loop.scope.statements[earlier.index + 1 : loop.index]
            leaves = any(isinstance(s.node, ast.Return | ast.Continue | ast.Break) for s in between)
            return earlier if is_empty and is_simple and earlier.block is loop.block and not leaves else None
        if name in earlier.reads:
            return None
    return None


def _places(t: Translator, name: str) -> list[tuple[Statement, ast.expr]]:
    loop = t.loop
    if loop.comprehension and not loop.is_whole_statement:
        return [(loop.statement, loop.comprehension)]
    return [
        (reader, part)
        for reader in loop.script.readers(loop.statement, name)
        for part in reader.parts
        if isinstance(part, ast.Name)
        and part.id == name
        and (isinstance(part.ctx, ast.Load) or isinstance(reader.node, ast.AugAssign))
    ]


def _use(t: Translator, name: str, batch: Batch, statement: Statement, node: ast.expr) -> _Use | None:
    """How a use of the list reads once the name holds an array. None if it needs a real list."""
    loop, b = t.loop, t.b
    call = lookup.parent(statement, node)
    inside = set(loop.statement.body)
    other_sources = [s for s in flow.definitions(statement, name) if s not in inside and s is not _emptied_at(t, name)]
    if (
        not isinstance(call, ast.Call)
        or call.args[:1] != [node]
        or statement.scope is not loop.statement.scope
        or (other_sources and node is not loop.comprehension)
    ):
        return None
    function = loop.script.full_name(call.func) or ast.unparse(call.func)
    shape, library = batch.form.shape, batch.library
    options = [ast.unparse(part) for part in (*call.args[1:], *call.keywords)]
    is_along_rows = options in ([], ["0"], ["dim=0"], ["axis=0"])
    is_native = function.startswith((library, "keras"))
    is_number = batch.form.library == "python"
    unchanged = _Use(statement, node, name * (node is loop.comprehension), shape)
    if function == "len":
        return replace(unchanged, shape=None)
    if function in _STACKS and is_native and is_along_rows and not is_number:
        return _Use(statement, call, name, shape)
    if function in _JOINS and is_native and is_along_rows and shape[:1] == (1,):
        return _Use(statement, call, name, shape if "vstack" in function and len(shape) == 1 else shape[1:])
    if function == "numpy.vstack" and is_native and is_along_rows and len(shape) == 1:
        return _Use(statement, call, name, shape)
    if function == "sum" and not options:
        total = replace(batch, code=name, held=shape)
        return _Use(statement, call, arithmetic.over_rows(b, replace(total, mean=""), "sum"), shape)
    if (
        library == "numpy"
        and function in _TAKES_ARRAYS | _CONVERTS
        and not (is_number and function in _CONVERTS and not options and "Tensor" not in function)
    ):
        return unchanged
    if library == "torch" and function in _CONVERTS and not batch.form.core:
        keywords: dict[str, Item] = {k.arg or "": Same(loop.script.source(k.value)) for k in call.keywords}
        if set(keywords) <= {"dtype", "device"} and len(call.args) == 1:
            moved = lookup.parent(statement, call)
            device = batch.form.device * (not isinstance(moved, ast.Attribute) or moved.attr not in ("to", "cuda"))
            numbers = replace(batch, code=name, held=(), form=Form("python", (), batch.form.dtype, device=device))
            made = OPERATIONS["tensor"](b, Call(syntax.called_name(call), "torch", "", [Group((numbers,))], keywords))
            code = b.batch(made).code
            return _Use(statement, call, text.method(code, "detach") if batch.form.graph else code, ())
    return None


def write(t: Translator, collected: Collected, replaced: Statement | None) -> None:
    """Put the finished lines in the loop's place, and bring the code around it into step."""
    b, draft, loop = t.b, t.b.draft, t.loop
    code = b.rendered()
    if loop.is_whole_statement:
        draft.rewrite([loop.statement], code or ["pass"])
    else:
        draft.before(loop.statement, code)
    for use in collected.uses:
        node = use.statement.node
        if (
            isinstance(node, ast.Assign)
            and node.value is use.node
            and [ast.unparse(part) for part in node.targets] == [use.code]
        ):
            draft.remove(use.statement)
        elif use.code:
            is_bare = isinstance(use.node, ast.GeneratorExp)  # its brackets are the call's
            draft.replace(use.statement, use.node, f"({use.code})" if is_bare else b.spelled(use.code))
    gone = [statement for statement, names in collected.emptied.items() if statement.assigns <= names]
    _remove(t, [*gone, *filter(None, [replaced])])
    for statement, names in collected.emptied.items():
        if statement not in gone:
            _drop_names(t, statement, names)


def _remove(t: Translator, statements: list[Statement]) -> None:
    """Where they were a paragraph of their own, one of its blank lines goes too."""
    draft, text_of = t.b.draft, t.script.lines
    for run in lookup.runs_of(statements):
        for statement in run:
            draft.remove(statement)
        above, below = run[0].line - 1, run[-1].last_line + 1
        if draft.has_own_lines(run) and not text_of[above - 1].strip() and not text_of[below - 1].strip():
            draft.edit(run[0], (below, 0), (below + 1, 0), "")


def _drop_names(t: Translator, statement: Statement, names: set[str]) -> None:
    node, draft = statement.node, t.b.draft
    if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Tuple) and isinstance(node.value, ast.Tuple):
        pairs = zip(node.targets[0].elts, node.value.elts, strict=True)
        kept = [[draft.text(statement, part) for part in pair] for pair in pairs if ast.unparse(pair[0]) not in names]
        draft.replace(statement, node, " = ".join(", ".join(side) for side in zip(*kept, strict=True)))
