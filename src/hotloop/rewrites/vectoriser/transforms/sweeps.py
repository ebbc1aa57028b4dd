"""Run a loop whose passes depend on each other over plain floats, or over NumPy rows, and convert the results back."""

import ast

from hotloop.recording.events import Value
from hotloop.rewrites import lookup
from hotloop.rewrites.tools import header
from hotloop.rewrites.tools.draft import Draft
from hotloop.rewrites.tools.source_text import end_of
from hotloop.rewrites.vectoriser.frontend.loop import RowLoop
from hotloop.rewrites.vectoriser.ir.values import is_float, squeezed
from hotloop.rewrites.vectoriser.safety import graphs
from hotloop.source import flow, liveness, syntax
from hotloop.source.program import Place, Statement

_PLAIN_CALLS = {
    "range", "len", "reversed", "zip", "enumerate", "append", "appendleft", "insert", "item", "float", "int",
}  # fmt: skip
_PLAIN_STATEMENTS = (ast.For, ast.If, ast.Assign, ast.AugAssign, ast.Expr)
_GATHERERS = ("torch.stack", "torch.cat", "torch.tensor", "torch.FloatTensor", "torch.Tensor", "torch.as_tensor")


def rewrite(loop: RowLoop, draft: Draft) -> None:
    """Make the edits, or raise `Declined`."""
    at = loop.statement
    if loop.comprehension:
        raise lookup.declined(at, "this comprehension has no plainer form")
    _require_plain_arithmetic(loop)
    tensors = _tensors_read(loop)
    counters = liveness.writes(loop.target) if "range(" in ast.unparse(loop.iterable) else set()
    if not tensors or loop.read_afterwards - counters:
        raise lookup.declined(at, "code after this loop reads its variables as tensors")
    has_vector_rows = any(squeezed(_row_of(value)) for value in tensors.values())
    suffix = "array" if has_vector_rows else "list"
    names = {path: draft.fresh(at, f"{syntax.last_name(path.removesuffix('.data'))}_{suffix}") for path in tensors}
    draft.before(
        at, [f"{names[path]} = {_plain(draft, at, path, value, has_vector_rows)}" for path, value in tensors.items()]
    )
    _edit_body(loop, draft, names, has_vector_rows)

    like = next((path for path, value in tensors.items() if value.type == "tensor" and is_float(value.dtype)), None)
    after = []
    for path in sorted(loop.changed):
        seen = loop.file.seen_anywhere(at.line, path)
        if path in tensors and tensors[path].type == "tensor":
            maker = header.imported(draft, at, "torch.from_numpy") if has_vector_rows else f"{path}.new_tensor"
            shaped = "" if has_vector_rows or len(tensors[path].shape or ()) == 1 else f".view_as({path})"
            after.append(f"{path}.copy_({maker}({names[path]}){shaped})")
        elif (
            path not in tensors
            and like
            and not has_vector_rows
            and path.isidentifier()
            and seen
            and seen.type != "array"
        ):
            _edit_gatherers(loop, draft, path, like, max(map(_row_of, tensors.values()), key=len))
        elif seen is None or seen.type != "array":
            raise lookup.declined(at, f"`{path}` would have to be filled with tensors again, one by one")
    if after:
        draft.after(at, after)


def _require_plain_arithmetic(loop: RowLoop) -> None:
    for statement in loop.statement.body:
        if not isinstance(statement.node, _PLAIN_STATEMENTS) or statement.called_names - _PLAIN_CALLS:
            raise lookup.declined(statement, "this needs the tensor library, and each pass depends on the one before")
        for part in (statement.node, *statement.parts):
            if _divides_by_a_variable(part):
                raise lookup.declined(statement, "plain numbers would raise an error here where tensors give infinity")
            if isinstance(part, ast.UnaryOp | ast.BinOp) and isinstance(part.op, ast.Invert | ast.MatMult):
                raise lookup.declined(statement, "this operator means something else for plain numbers")
        if any(not path.isidentifier() for path in statement.assigns):
            raise lookup.declined(statement, "this keeps a tensor for later")


def _divides_by_a_variable(node: ast.AST) -> bool:
    match node:
        case ast.BinOp(op=sign, right=divisor) | ast.AugAssign(op=sign, value=divisor):
            return isinstance(sign, ast.Div | ast.FloorDiv | ast.Mod) and not isinstance(divisor, ast.Constant)
    return False


def _tensors_read(loop: RowLoop) -> dict[str, Value]:
    """The tensors and lists of them that come from outside the loop. One that is used whole has the type `row`."""
    found = {}
    for statement in loop.statement.body:
        for part in statement.parts:
            path, outer = syntax.path_of(part), statement.parent_of(part)
            if path is None or (isinstance(outer, ast.Attribute) and outer.attr == "data"):
                continue
            if path.partition(".")[0] in loop.variables:
                _require_plain_start(loop, statement, path)
                continue
            seen = loop.file.seen_anywhere(statement.line, path.removesuffix(".data"))
            is_list = seen is not None and seen.type == "list" and path not in loop.changed
            item = seen.items[0] if seen and is_list and seen.items else seen
            if seen is None or item is None or item.type != "tensor":
                continue
            if (item.graph and not path.endswith(".data")) or item.name == "tensorflow":
                why = f"`{path}` carries a gradient, and each pass depends on the one before"
                raise lookup.declined(statement, why)
            if isinstance(part, ast.expr):
                graphs.require_no_graph(loop.file.profile, Place(statement, part))
            is_indexed = isinstance(outer, ast.Subscript) and outer.value is part
            if is_indexed or is_list or statement.is_loop:
                found[path] = seen
            else:
                found.setdefault(path, Value("row", seen.shape, seen.dtype))
    return found


def _require_plain_start(loop: RowLoop, statement: Statement, name: str) -> None:
    """The run saw what later passes left in a carried variable, so go by what it starts as."""
    if name in liveness.needed_before(loop.body, set()) - liveness.writes(loop.target):
        sources = [source for source in flow.definitions(loop.statement, name) if source not in loop.statement.body]
        if not sources or not all(isinstance(lookup.assigned_value(s, name), ast.Constant) for s in sources):
            raise lookup.declined(statement, f"`{name}` may start as a tensor with a gradient")


def _row_of(value: Value) -> tuple[int, ...]:
    """The shape of what one pass reads of this value."""
    if value.type == "list":
        return value.items[0].shape or ()
    shape = value.shape or ()
    return shape[1:] if value.type == "tensor" else shape


def _plain(draft: Draft, at: Statement, path: str, value: Value, has_vector_rows: bool) -> str:
    whole = f"{header.imported(draft, at, 'torch.stack')}({path})" if value.type == "list" else path
    if has_vector_rows:
        return f"{whole}.cpu().numpy()"
    if value.type == "row":
        return f"{whole}.item()"
    return f"{whole}.flatten().tolist()" if _row_of(value) else f"{whole}.tolist()"


def _edit_body(loop: RowLoop, draft: Draft, names: dict[str, str], has_vector_rows: bool) -> None:
    for statement in loop.statement.body:
        for part in statement.parts:
            path = syntax.path_of(part) or ""
            if isinstance(part, ast.expr) and path in names:
                if syntax.path_of(statement.parent_of(part)) not in names:
                    draft.replace(statement, part, names[path])
            elif isinstance(part, ast.Slice) and not statement.is_loop:
                raise lookup.declined(statement, "this slice needs a tensor")
            elif not has_vector_rows:
                _edit_for_floats(draft, statement, part)


def _edit_for_floats(draft: Draft, statement: Statement, node: ast.AST) -> None:
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "item":
        start, end = end_of(node.func.value), end_of(node)
        if draft.between(statement, start, end) != ".item()":
            raise lookup.declined(statement, "this line needs its tensors")
        draft.edit(statement, start, end, "")
    elif isinstance(node, ast.Subscript) and (
        isinstance(node.slice, ast.Tuple) or isinstance(node.value, ast.Subscript)
    ):
        raise lookup.declined(statement, "this index needs a tensor")


def _edit_gatherers(loop: RowLoop, draft: Draft, name: str, like: str, row: tuple[int, ...]) -> None:
    """A list that held one-element tensors now holds floats, so whatever gathers it must make a tensor of those."""
    for reader in loop.readers(name):
        for part in reader.parts:
            if not isinstance(part, ast.Name) or part.id != name or not isinstance(part.ctx, ast.Load):
                continue
            outer = reader.parent_of(part)
            if isinstance(outer, ast.Attribute) and outer.attr == "reverse":
                continue
            given = outer if isinstance(outer, ast.Subscript) and isinstance(outer.slice, ast.Slice) else part
            call = reader.parent_of(given)
            function = loop.file.full_name(call.func) if isinstance(call, ast.Call) else ""
            if not isinstance(call, ast.Call) or function not in _GATHERERS or reader.scope is not loop.statement.scope:
                raise lookup.declined(reader, f"this reads the items of `{name}` as tensors")
            if function in ("torch.stack", "torch.cat"):
                if len(call.args) > 1 or call.keywords:
                    raise lookup.declined(reader, f"this joins `{name}` along another axis")
                ones = row[1:] if function == "torch.cat" else row
                tensor = f"{like}.new_tensor({draft.text(reader, given)})"
                draft.replace(reader, call, f"{tensor}.view{(-1, *ones)}" if ones else tensor)
