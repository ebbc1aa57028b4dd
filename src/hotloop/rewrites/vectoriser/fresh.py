"""An array that each pass makes anew and then fills, such as `np.zeros(4)`, becomes one array with a row for each."""

import ast
from dataclasses import replace

from hotloop.rewrites.vectoriser import text
from hotloop.rewrites.vectoriser.builder import Builder
from hotloop.rewrites.vectoriser.values import Batch, Each, Form, Item, Same
from hotloop.source import syntax

_FILLS = ("zeros", "ones")
_MAKES_AN_ARRAY = (*_FILLS, "empty", "full", "zeros_like", "ones_like", "copy", "clone", "array", "tensor")


def own_array(b: Builder, item: Same | Each) -> Item:
    """A batch that may be written into, or the item as it is if something else may hold its rows."""
    node = text.parse(item.code)
    while isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in ("to", "float"):
        node = node.func.value
    name = syntax.called_name(node) if isinstance(node, ast.Call) else ""
    if not isinstance(node, ast.Call) or name not in _MAKES_AN_ARRAY or not item.form or item.form.library == "python":
        return item
    if isinstance(item, Same) and name in _FILLS and (filled := _filled(b, item.code, node, item.form)):
        return filled
    batch = b.batch(item)
    b.forget(batch.code)
    return replace(batch, shadows=None)


def _filled(b: Builder, code: str, call: ast.Call, form: Form) -> Batch | None:
    """The same call, with the number of rows in front of its sizes."""
    sizes = call.args[0].elts if len(call.args) == 1 and isinstance(call.args[0], ast.Tuple | ast.List) else call.args
    if not sizes or len(sizes) != len(form.shape):
        return None
    drop = int(len(sizes) > 1 and form.shape[0] == 1)
    shape = ", ".join([b.rows.count, *(text.part(code, size) for size in sizes[drop:])])
    before, after = code.encode()[: call.args[0].col_offset], code.encode()[call.args[-1].end_col_offset :]
    return Batch(f"{before.decode()}({shape}){after.decode()}", form, form.shape[drop:], form.library, b.rows)
