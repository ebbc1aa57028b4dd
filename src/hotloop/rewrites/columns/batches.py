"""Find where a sampled batch of rows is taken apart into fields, and rewrite those places to read ready columns."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from hotloop.rewrites import lookup
from hotloop.rewrites.tools.draft import Draft
from hotloop.rewrites.tools.source_text import end_of, start_of
from hotloop.source import origins, syntax, uses
from hotloop.source.program import Place, Statement
from hotloop.source.uses import Use


@dataclass(frozen=True)
class Column:
    """An expression of the original text that gives one field of every row in a batch."""

    field: int
    start: Use  # from where to follow it to its uses
    stays_plain: bool = False  # the new text goes through its items, so they must be the stored objects themselves


class BatchReader:
    """Rewrites the readers of one sampled batch. `field_names` is empty unless the rows are named tuples."""

    def __init__(self, draft: Draft, field_count: int, field_names: list[str]) -> None:
        self._draft, self._field_count, self._field_names = draft, field_count, field_names

    def rewrite(self, batch: Use) -> Iterator[Column]:
        """Make each use of the batch read a list of columns in place of a list of rows, and yield those columns."""
        for use in uses.follow(self._draft.program, [batch]).uses:
            if use.is_in_object and not use.passed_to:
                continue
            made = origins.origins_of(self._draft.program, Place(use.statement, use.node))
            if use.nesting or any(node is not batch.node and not _calls_method(node) for _, node in made):
                raise lookup.declined(use.statement, "this may be given other rows than the sampled batch")
            yield from self._rewrite_use(use)

    def _rewrite_use(self, use: Use) -> Iterator[Column]:
        statement, parent, call = use.statement, use.parent, use.passed_to
        if call and syntax.is_call(call, "zip") and isinstance(parent, ast.Starred) and len(call.args) == 1:
            self._draft.edit(statement, start_of(call), start_of(use.node), "")
            self._draft.edit(statement, end_of(use.node), end_of(call), "")
            yield from (Column(field, use.at(call, (field,))) for field in range(self._field_count))
        elif call and syntax.is_call(call, "len"):
            self._draft.follow(statement, use.node, "[0]")
        elif isinstance(parent, ast.comprehension) and isinstance(use.node, ast.Name):
            yield self._rewrite_comprehension(use, parent)
        elif isinstance(parent, ast.For) and isinstance(use.node, ast.Name):
            yield from self._rewrite_loop(statement, parent)
        else:
            raise lookup.declined(statement, "this needs the batch as a list of rows")

    def _rewrite_comprehension(self, use: Use, loop: ast.comprehension) -> Column:
        """Turn `[row.state for row in batch]` into `batch[0]`."""
        statement, whole = use.statement, use.statement.parent_of(loop)
        keeps_all = all(ast.unparse(test) == f"{ast.unparse(loop.target)} is not None" for test in loop.ifs)
        if not (isinstance(whole, ast.ListComp) and len(whole.generators) == 1 and keeps_all):
            raise lookup.declined(statement, "this does more than pick one field of each row")
        field = self._fields_by_text(loop.target).get(ast.unparse(whole.elt))
        if field is None:
            raise lookup.declined(statement, "this does more than pick one field of each row")
        self._draft.replace(statement, whole, f"{ast.unparse(use.node)}[{field}]")
        return Column(field, use.at(whole))

    def _fields_by_text(self, row: ast.expr) -> dict[str, int]:
        """Map each way to write a field, given the target that a row is assigned to, to that field's position."""
        if isinstance(row, ast.Tuple | ast.List):
            return {
                ast.unparse(name): field for field, name in enumerate(row.elts) if len(row.elts) == self._field_count
            }
        name = ast.unparse(row)
        by_position = {f"{name}[{field}]": field for field in range(self._field_count)}
        return by_position | {f"{name}.{attribute}": field for field, attribute in enumerate(self._field_names)}

    def _rewrite_loop(self, loop: Statement, node: ast.For) -> Iterator[Column]:
        """Replace a loop that appends each field to a list of its own by one assignment for each list."""
        draft, batch = self._draft, ast.unparse(node.iter)
        fields = self._fields_by_text(node.target)
        values: dict[str, ast.expr] = {}  # what the loop's own variables stand for
        lists: dict[str, ast.expr] = {}
        for statement in loop.body[1:]:
            inner, call = statement.node, statement.bare_call
            if statement.parent is not loop or node.orelse:
                raise lookup.declined(statement, "this loop does more than sort the fields into lists")
            if isinstance(inner, ast.Assign) and ast.unparse(inner.value) == ast.unparse(node.target):
                fields |= self._fields_by_text(inner.targets[0])
            elif isinstance(inner, ast.Assign) and _is_new_variable(statement, {*fields, *values}):
                values[ast.unparse(inner.targets[0])] = inner.value
            elif call and syntax.is_call(call, "append") and ast.unparse(call.func) not in lists:
                lists[ast.unparse(call.func)] = call.args[0]
            else:
                raise lookup.declined(statement, "this loop does more than sort the fields into lists")
        if shared := lookup.read_outside(draft.program, [loop]):
            raise lookup.declined(loop, f"`{shared[0]}` is read after this loop")

        lines, emptied = [], []
        for method, item in lists.items():
            name = method.removesuffix(".append")
            empty = _empty_list(loop, name)
            item = _substituted(item, values)
            read = sorted(syntax.paths_in(item))
            if ast.unparse(item) in fields:
                lines.append(f"{name} = {batch}[{fields[ast.unparse(item)]}]")
                yield Column(fields[ast.unparse(item)], Use(*empty))
            elif len(read) == 1 and read[0] in fields and read[0].isidentifier():
                lines.append(f"{name} = [{ast.unparse(item)} for {read[0]} in {batch}[{fields[read[0]]}]]")
                yield Column(fields[read[0]], Use(*empty), stays_plain=True)
            else:
                raise lookup.declined(loop, f"`{name}` is made of more than one field")
            emptied.append(empty.statement)
        draft.rewrite([loop], lines)
        for statement in dict.fromkeys(emptied):
            if statement.assigns <= {method.removesuffix(".append") for method in lists}:
                draft.remove(statement)


def _calls_method(node: ast.expr) -> bool:
    """A call such as `memory.sample(n)` stays among a value's origins, beside what the user's method returns."""
    return (
        isinstance(node, ast.Call)
        and isinstance(node.func, ast.Attribute)
        and ast.unparse(node.func) != "random.sample"
    )


def _is_new_variable(statement: Statement, known: set[str]) -> bool:
    names = statement.assigns
    return len(names) == 1 and min(names).isidentifier() and names.isdisjoint(known) and not statement.calls


def _substituted(item: ast.expr, values: dict[str, ast.expr]) -> ast.expr:
    """Put a variable's value in its place, in `mask` and in `[mask]`."""
    if isinstance(item, ast.List):
        return ast.List([_substituted(part, values) for part in item.elts], ast.Load())
    return values.get(ast.unparse(item), item)


def _empty_list(loop: Statement, name: str) -> Place:
    """Return the `[]` with which a list starts, in the loop's own block."""
    earlier = [other for other in lookup.siblings(loop) if other.index < loop.index]
    touching = [other for other in earlier if any(name in inner.reads | inner.assigns for inner in other.body)]
    value = lookup.assigned_value(touching[-1], name) if touching and name.isidentifier() else None
    if value is None or ast.unparse(value) != "[]":
        raise lookup.declined(loop, f"`{name}` does not start as an empty list just before this loop")
    return Place(touching[-1], value)
