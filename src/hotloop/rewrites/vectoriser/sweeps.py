"""Run a loop whose passes depend on each other over plain floats, or over NumPy rows, and convert the results back."""

import ast

from hotloop.recording.events import Value
from hotloop.rewrites.rewrite import Declined
from hotloop.rewrites.tools import header, lookup
from hotloop.rewrites.tools.draft import Draft
from hotloop.rewrites.vectoriser import shaping
from hotloop.rewrites.vectoriser.loop import Loop
from hotloop.rewrites.vectoriser.values import core_of, is_float
from hotloop.source import flow, syntax
from hotloop.source.program import Statement

_PLAIN_CALLS = {
    "range",
    "len",
    "reversed",
    "zip",
    "enumerate",
    "append",
    "appendleft",
    "insert",
    "item",
    "float",
    "int",
}
_PLAIN_STATEMENTS = (ast.For, ast.If, ast.Assign, ast.AugAssign, ast.Expr)
_GATHERERS = ("torch.stack", "torch.cat", "torch.tensor", "torch.FloatTensor", "torch.Tensor", "torch.as_tensor")


def rewrite(loop: Loop, draft: Draft) -> None:
    at = loop.statement
    if loop.comprehension:
        raise lookup.declined(at, "this comprehension has no plainer form")
    _require_plain_arithmetic(loop)
    tensors = _tensors_read(loop)
    rows = [_row_of(value) for value in tensors.values()]
    is_wide = any(core_of(row) for row in rows)
    if not tensors or (
        loop.read_afterwards - {name for name in shaping.writes(loop.target) if "range(" in ast.unparse(loop.iterable)}
    ):
        raise lookup.declined(at, "code after this loop reads its variables as tensors")
    written = shaping.changes(at.node)
    like = next((path for path, value in tensors.items() if value.type == "tensor" and is_float(value.dtype)), None)
    names = {
        path: path
        if path in loop.variables
        else draft.fresh(at, f"{syntax.last_name(path)}_{'array' if is_wide else 'values'}")
        for path in tensors
    }
    draft.before(
        at,
        [
            f"{names[path]} = {_plain(draft, at, path, value, is_wide, path in written)}"
            for path, value in tensors.items()
        ],
    )
    _edit_body(loop, draft, names, is_wide)
    after = []
    for path in sorted(written):
        if path in tensors and tensors[path].type == "tensor":
            maker = header.imported(draft, at, "torch.from_numpy") if is_wide else f"{path}.new_tensor"
            shaped = "" if is_wide or len(tensors[path].shape or ()) == 1 else f".view_as({path})"
            after.append(f"{path}.copy_({maker}({names[path]}){shaped})")
        elif path not in tensors and like and not is_wide and path.isidentifier():
            _edit_gatherers(loop, draft, path, like, max(rows, key=len))
        else:
            raise lookup.declined(at, f"`{path}` would have to be filled with tensors again, one by one")
    if after:
        draft.after(at, after)


def _require_plain_arithmetic(loop: Loop) -> None:
    for statement in loop.statement.body:
        if not isinstance(statement.node, _PLAIN_STATEMENTS) or statement.called_names - _PLAIN_CALLS:
            raise lookup.declined(statement, "this needs the tensor library, and each pass depends on the one before")
        for part in statement.parts:
            if (
                isinstance(part, ast.BinOp)
                and isinstance(part.op, ast.Div)
                and not isinstance(part.right, ast.Constant)
            ):
                raise lookup.declined(statement, "plain numbers would raise an error here where tensors give infinity")
            if isinstance(part, ast.UnaryOp | ast.BinOp) and isinstance(part.op, ast.Invert | ast.MatMult):
                raise lookup.declined(statement, "this operator means something else for plain numbers")
        if any(not path.isidentifier() for path in statement.assigns):
            raise lookup.declined(statement, "this keeps a tensor for later")


def _tensors_read(loop: Loop) -> dict[str, Value]:
    """The tensors, and the lists of them, that come from outside the loop."""
    inside, found = set(loop.statement.body), {}
    written = shaping.changes(loop.statement.node)
    for statement in loop.statement.body:
        for path in sorted(statement.reads):
            sources = [source for source in flow.definitions(statement, path) if source not in inside]
            if path.partition(".")[0] in loop.variables and not (
                sources and path in shaping.needed_before(loop.body, set()) - shaping.writes(loop.target)
            ):
                continue
            seen = loop.script.seen_anywhere(statement.line, path)
            if path in loop.variables:  # the run saw what later passes left in it, so go by where it starts
                starts = [lookup.assigned_value(source, path) for source in sources]
                if all(isinstance(start, ast.Constant) for start in starts):
                    continue
                raise lookup.declined(statement, f"`{path}` may start as a tensor with a gradient")
            item = seen.items[0] if seen and seen.type == "list" and seen.items and path not in written else seen
            if seen is None or item is None or item.type != "tensor":
                continue
            if item.graph or item.name == "tensorflow":
                raise lookup.declined(
                    statement, f"`{path}` carries a gradient, and each pass depends on the one before"
                )
            is_indexed = any(
                isinstance(part, ast.Subscript) and syntax.path_of(part.value) == path for part in statement.parts
            )
            is_iterated = statement.is_loop
            found[path] = (
                seen if is_indexed or is_iterated or seen.type == "list" else Value("row", seen.shape, seen.dtype)
            )
    return found


def _row_of(value: Value) -> tuple[int, ...]:
    if value.type == "list":
        return value.items[0].shape or ()
    return (value.shape or ())[value.type == "tensor" :]


def _plain(draft: Draft, at: Statement, path: str, value: Value, is_wide: bool, is_written: bool) -> str:
    whole = f"{header.imported(draft, at, 'torch.stack')}({path})" if value.type == "list" else path
    if is_wide:
        return f"{whole}.cpu().numpy()"
    if value.type == "row":
        return f"{whole}.item()"
    return f"{whole}{'.flatten()' * bool(_row_of(value))}.tolist()"


def _edit_body(loop: Loop, draft: Draft, names: dict[str, str], is_wide: bool) -> None:
    for statement in loop.statement.body:
        for part in statement.parts:
            path = syntax.path_of(part)
            if isinstance(part, ast.expr) and path in names:
                draft.replace(statement, part, names[path or ""])
            elif isinstance(part, ast.Call) and syntax.called_name(part) == "item" and not is_wide:
                receiver = vars(part.func)["value"]
                if (
                    draft.between(
                        statement,
                        (receiver.end_lineno, receiver.end_col_offset),
                        (part.end_lineno or 0, part.end_col_offset or 0),
                    )
                    != ".item()"
                ):
                    raise lookup.declined(statement, "this line needs its tensors")
                draft.edit(
                    statement,
                    (receiver.end_lineno, receiver.end_col_offset),
                    (part.end_lineno or 0, part.end_col_offset or 0),
                    "",
                )
            elif (
                isinstance(part, ast.Subscript)
                and not is_wide
                and (isinstance(part.slice, ast.Tuple) or isinstance(part.value, ast.Subscript))
            ):
                raise lookup.declined(statement, "this index needs an array")
            elif isinstance(part, ast.Slice) and not statement.is_loop:
                raise lookup.declined(statement, "this slice needs an array")


def _edit_gatherers(loop: Loop, draft: Draft, name: str, like: str, row: tuple[int, ...]) -> None:
    """A list that held one-element tensors now holds floats, so whatever gathers it must make a tensor of those."""
    for reader in loop.script.readers(loop.statement, name):
        for part in reader.parts:
            if not isinstance(part, ast.Name) or part.id != name or not isinstance(part.ctx, ast.Load):
                continue
            outer = lookup.parent(reader, part)
            if isinstance(outer, ast.Attribute) and outer.attr == "reverse":
                continue
            given = outer if isinstance(outer, ast.Subscript) and isinstance(outer.slice, ast.Slice) else part
            call = lookup.parent(reader, given)
            function = loop.script.full_name(call.func) if isinstance(call, ast.Call) else ""
            if not isinstance(call, ast.Call) or function not in _GATHERERS or reader.scope is not loop.statement.scope:
                raise Declined(reader.file, reader.line, f"this reads the items of `{name}` as tensors")
            if function in ("torch.stack", "torch.cat"):
                if len(call.args) > 1 or call.keywords:
                    raise Declined(reader.file, reader.line, f"this joins `{name}` along another axis")
                ones = ", 1" * (len(row) - (function == "torch.cat"))
                draft.replace(
                    reader, call, f"{like}.new_tensor({draft.text(reader, given)})" + f".view(-1{ones})" * bool(ones)
                )
