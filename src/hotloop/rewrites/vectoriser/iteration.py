"""Read a loop's header: how many rows there are, and what its variables hold in each."""

from __future__ import annotations

import ast
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from hotloop.recording.events import Value
from hotloop.rewrites.tools import lookup
from hotloop.rewrites.vectoriser import indexing, shaping, text
from hotloop.rewrites.vectoriser.text import ROW
from hotloop.rewrites.vectoriser.values import NUMBER, Each, Group, Item, Rows, Same, form_of
from hotloop.source import flow, syntax
from hotloop.source.program import Statement

if TYPE_CHECKING:
    from hotloop.rewrites.vectoriser.translator import Translator

_SEQUENCES = ("list", "tuple", "deque", "range", "array", "tensor")
_DRAWS_A_LIST = ("random.sample", "random.choices")


@dataclass
class Header:
    drawn: list[tuple[ast.expr, str]]  # expressions that must run once, and the names that now hold their results
    replaced: Statement | None = None  # `pairs = zip(a, b)`, which the batched code no longer needs
    length: float | None = None  # in the recorded run
    never_empty: bool = False


def read(t: Translator) -> Header:
    header = Header([])
    iterable = t.loop.iterable
    header.replaced = _zip_behind(t, iterable)
    row = _row_of(t, header, vars(header.replaced.node)["value"] if header.replaced else iterable, t.loop.target)
    t.bind(t.loop.target, row)
    return header


def _zip_behind(t: Translator, iterable: ast.expr) -> Statement | None:
    loop = t.loop.statement
    found = flow.definitions(loop, iterable.id) if isinstance(iterable, ast.Name) else []
    value = getattr(found[0].node, "value", None) if len(found) == 1 and found[0].block is loop.block else None
    if not isinstance(value, ast.Call) or ast.unparse(value.func) not in ("zip", "enumerate"):
        return None
    if lookup.assigned_value(found[0], ast.unparse(iterable)) is not value:
        return None  # `states, actions = zip(*batch)` gives it one column
    between = loop.scope.statements[found[0].index + 1 : loop.index]
    untouched = not any((other.assigns | other.mutates) & found[0].reads for other in between)
    return found[0] if untouched and t.script.readers(found[0], ast.unparse(iterable)) == [loop] else None


def _row_of(t: Translator, header: Header, node: ast.expr, target: ast.expr) -> Item:
    name = ast.unparse(node.func) if isinstance(node, ast.Call) and not node.keywords else ""
    arguments = node.args if isinstance(node, ast.Call) else []
    parts = target.elts if isinstance(target, ast.Tuple | ast.List) else [target] * max(2, len(arguments))
    if name == "range" and len(arguments) < 3:
        start, stop = [Same("0", NUMBER, constant=0.0), *map(t.value, arguments)][-2:]
        if not isinstance(start, Same) or not isinstance(stop, Same):
            raise t.b.decline("this range is not the same for every row")
        count = stop.code if start.code == "0" else text.binary(stop.code, ast.Sub(), start.code)
        known = isinstance(start.constant, float) and isinstance(stop.constant, float)
        _count(t, header, count, stop.constant - start.constant if known else None)  # type: ignore[operator]
        header.never_empty |= start.code == "0" and (
            stop.code.isupper() or stop.code.isdigit() or "batch_size" in stop.code
        )
        is_natural = isinstance(start.constant, float) and start.constant >= 0
        if start.code == "0" or not isinstance(target, ast.Name):
            return Each(text.plus(start.code, ROW), NUMBER, offset=start.code if is_natural else None)
        numbers = text.call("range", start.code, stop.code)
        t.b.columns[numbers] = target.id
        return Each(f"{numbers}[{ROW}]", NUMBER, offset=start.code if is_natural else None)
    if name == "enumerate" and len(arguments) == 1:
        return Group((Each(ROW, NUMBER, offset="0"), _row_of(t, header, arguments[0], parts[-1])))
    if name == "zip" and len(parts) == len(arguments) and not any(isinstance(a, ast.Starred) for a in arguments):
        return Group(tuple(_row_of(t, header, *pair) for pair in zip(arguments, parts, strict=True)))
    return _item_of(t, header, node, target)


def _item_of(t: Translator, header: Header, node: ast.expr, target: ast.expr) -> Item:
    b, path, code = t.b, syntax.path_of(node), t.script.source(node)
    seen = t.script.seen(node.lineno, path) if path else None
    if path and (seen is None or seen.type not in _SEQUENCES):
        raise b.decline(f"`{code}` was not seen to be a list or an array")
    if path in t.changed:
        raise b.decline(f"the loop changes `{code}` while it runs over it")
    if isinstance(node, ast.Call) and (call := t.script.seen(node.lineno, f"{syntax.path_of(node.func)}()")):
        seen = call.items[0] if call.items[0].type in _SEQUENCES else None
    draws = isinstance(node, ast.Call) and t.script.full_name(node.func) in _DRAWS_A_LIST
    if not path or (seen and seen.type == "deque"):
        name = b.placeholder("batch", "rows", "items")
        is_list = draws or (seen and seen.type not in ("deque", "tuple")) or isinstance(node, ast.ListComp)
        b.assign(name, code if is_list else text.call("list", code))
        header.drawn.append((node, name))
        code = name
    if code != path or (seen and seen.type == "list"):
        b.lists.add(code)
    header.never_empty |= _is_fixed_sample(t, node)
    _count(t, header, text.call("len", code), _length(seen))
    form = form_of(seen)
    if form and form.library != "python":
        return indexing.rows_of(b, Same(code, form, seen), Each(ROW, NUMBER, offset="0"), fits=True)
    b.columns[code] = target.id if isinstance(target, ast.Name) else "transition"
    item = seen.items[0] if seen and seen.items else None
    return Each(f"{code}[{ROW}]", form_of(item), item)


def _is_fixed_sample(t: Translator, node: ast.expr) -> bool:
    if path := syntax.path_of(node):
        sources = [getattr(source.node, "value", None) for source in flow.definitions(t.loop.statement, path)]
    else:
        sources = [node]
    return bool(sources) and all(
        isinstance(source, ast.Call)
        and t.script.full_name(source.func) in _DRAWS_A_LIST
        and "min(" not in ast.unparse(source)
        for source in sources
    )


def _length(seen: Value | None) -> float | None:
    return None if seen is None else seen.shape[0] if seen.shape else seen.length


def _count(t: Translator, header: Header, count: str, length: float | None) -> None:
    b = t.b
    if not b.all_rows.count:
        b.rows = b.all_rows = Rows(count, text.call("range", count))
        header.length = t.length = length
    elif length is None or length != header.length:
        raise b.decline("the sequences that are zipped here were not seen to be equally long")


def fits(t: Translator, sequence: Same) -> bool:
    """Whether it has exactly one entry for each row."""
    count, loop = t.b.all_rows.count, t.loop.statement
    sources = [lookup.assigned_value(source, count) for source in flow.definitions(loop, count)]
    is_steady = all(source is not None and ast.unparse(source).startswith("len(") for source in sources)
    is_seen = t.length is not None and _length(sequence.seen) == t.length
    return count == text.call("len", sequence.code) or (is_seen and (is_steady or count.isupper()))


def unpacked(t: Translator, row: Each, targets: list[ast.expr]) -> list[Item]:
    """The fields of a row. Where the rows are a list of their own, each field gets one too."""
    b = t.b
    if any(isinstance(target, ast.Starred) for target in targets):
        raise b.decline("a starred name takes part of the row")
    seen = [*(row.seen.items if row.seen and row.seen.type == "tuple" else ()), *[None] * len(targets)]
    fields = [Each(f"{text.atom(row.code)}[{at}]", form_of(seen[at]), seen[at]) for at in range(len(targets))]
    if b.rows is not b.all_rows or b.on_trust or b.block is not b.root or len(targets) < 2:
        return list(fields)
    items = [target.id if isinstance(target, ast.Name) else "field" for target in targets]
    used = shaping.reads(*t.loop.body) | t.loop.read_afterwards | {"field"}
    names = [b.placeholder(*text.plurals(item)) if item in used else "_" for item in items]
    names = [
        b.placeholder("unused") if name == "_" and "_" in t.loop.read_afterwards | used else name for name in names
    ]
    b.emit(f"{', '.join(names)} = zip(*{b.listed(row)})")
    b.columns |= {name: item for name, item in zip(names, items, strict=True) if name != "_"}
    b.needs_a_row = True
    return [replace(field, code=f"{name}[{ROW}]") for field, name in zip(fields, names, strict=True)]
