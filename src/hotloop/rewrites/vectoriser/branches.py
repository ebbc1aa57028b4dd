"""An `if` becomes a mask where both arms are harmless on every row, and otherwise a choice of rows."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from hotloop.rewrites.rewrite import Declined
from hotloop.rewrites.vectoriser import arithmetic, lines, shaping, text
from hotloop.rewrites.vectoriser.builder import Builder
from hotloop.rewrites.vectoriser.lines import Line
from hotloop.rewrites.vectoriser.text import ROW
from hotloop.rewrites.vectoriser.values import OUTSIDE, Batch, Each, Form, Item, Library, Lost, Rows, Same, is_float

if TYPE_CHECKING:
    from hotloop.rewrites.vectoriser.translator import Translator

_SELECTIONS = ((False, False), (False, True), (True, False), (True, True))  # which arms run on their own rows only
_ENDINGS = re.compile(r"done|term|end|over|final|fell|dead|finish|\bd\b")


@dataclass
class _Arm:
    variables: dict[str, Item | Lost]
    rows: Rows
    block: list[Line]


def either(t: Translator, node: ast.IfExp, hint: str = "chosen") -> Item:
    name = t.invent(hint)
    arms = [[shaping.assigning(name, value)] for value in (node.body, node.orelse)]
    run(t, ast.copy_location(ast.If(node.test, *arms), node), {name})
    return t.value(ast.Name(name, ast.Load()))


def run(t: Translator, node: ast.If, later: set[str]) -> None:
    b = t.b
    test = t.condition(node.test)
    merged = sorted(shaping.writes(node) & later - t.totals)
    if isinstance(test, Same) and (settled := re.fullmatch(r"(\d+) (==|!=|<|>) (\d+)", test.code)):
        left, right = int(settled[1]), int(settled[3])  # such as a question about the row's number of axes
        holds = {"==": left == right, "!=": left != right, "<": left < right, ">": left > right}[settled[2]]
        t.run(node.body if holds else node.orelse, later)
        return
    if isinstance(test, Same):
        _for_all_rows(t, node, test, merged, later)
        return
    test = b.named(arithmetic.truth(b, test), "mask") if isinstance(test, Batch) else test
    for selects in _SELECTIONS:
        try:
            with t.undone_if_declined():
                _split(t, node, test, selects, merged, later)
            return
        except Declined:
            if all(selects):
                raise


def _split(
    t: Translator, node: ast.If, test: Item, selects: tuple[bool, bool], merged: list[str], later: set[str]
) -> None:
    b, before = t.b, t.frame.variables
    arms: dict[int, _Arm] = {}
    start = len(b.block)
    for side in sorted((0, 1), key=selects.__getitem__):
        t.frame.variables = dict(before)
        block = (node.body, node.orelse)[side]
        if selects[side]:
            with only_rows(b, test, side == 0):
                t.run(block, later)
                arms[side] = _Arm(t.frame.variables, b.rows, b.block)
        else:
            with b.trusting():
                t.run(block, later)
            arms[side], start = _Arm(t.frame.variables, b.rows, b.block), len(b.block)
    t.locate(node)
    t.frame.variables = before | {
        name: Lost(f"`{name}` is set for some rows only") for name in shaping.writes(node) - t.totals
    }
    t.frame.variables |= {
        name: item for arm in arms.values() for name, item in arm.variables.items() if isinstance(item, Lost)
    }
    for name in merged:
        first, second = (arms[side].variables.get(name) for side in (0, 1))
        if first is None or second is None or isinstance(first, Lost) or isinstance(second, Lost):
            continue
        t.frame.merged.add(name)
        if isinstance(first, Same | Each) and isinstance(second, Same | Each) and not isinstance(test, Batch):
            t.frame.variables[name] = _conditional(b.each(test), first, second)
        elif not any(selects):
            t.define(name, _masked(b, test, first, second), node.lineno)
        else:
            selected, b.block[start:] = b.block[start:], []
            t.frame.variables[name] = _filled(t, name, [(arms[0], first), (arms[1], second)], len(merged) == 1)
            start = len(b.block)
            b.block += selected


@contextmanager
def only_rows(b: Builder, test: Item, wanted: bool) -> Iterator[None]:
    """Work on the rows for which the test comes out as wanted, if there are any."""
    b.may_fail()
    outer = b.rows
    if isinstance(test, Batch):
        flags, flag = b.arranged(test, ()), "flag"
        flags = text.method(text.method(flags, "numpy") if test.library == "tensorflow" else flags, "tolist")
        words, condition = b.subject(test.code) + test.code, flag if wanted else f"not {flag}"
        index = "i"
        code = f"[i for i, flag in enumerate({flags}) if {condition}]"
    else:
        each = b.each(test).code
        condition = words = each if wanted else text.negated(each)
        index = b.index_name(condition)
        column = next((name for name in b.columns if text.mentions(condition, f"{name}[{ROW}]")), "")
        item = b.columns.get(column, "")
        short = text.renamed(condition, {f"{column}[{ROW}]": item})
        words += f" {b.subject(condition)}"
        if outer is not b.all_rows:
            row = b.index_name(f"{condition} {index}")
            clause = text.bound(condition, 1).replace(ROW, row)
            code = f"[{index} for {index}, {row} in enumerate({outer.indices}) if {clause}]"
        elif column and ROW not in short and not text.mentions(condition, item) and item != index:
            code = f"[{index} for {index}, {item} in enumerate({column}) if {text.bound(short, 1)}]"
        else:
            code = f"[{index} for {index} in {outer.indices} if {text.bound(condition, 1).replace(ROW, index)}]"
    is_about_endings = bool(_ENDINGS.search(words.lower())) or " None" in condition
    is_live = "is not None" in condition or condition.startswith("not ")
    name = b.placeholder(*[("ended", "live")[is_live]] * is_about_endings, "rows", "other_rows")
    b.assign(name, code)
    indices = name
    if outer is not b.all_rows:
        indices = b.placeholder("places", "batch_places")
        b.assign(indices, f"[{outer.indices}[i] for i in {name}]")
    b.rows = Rows(f"len({name})", indices, name, outer)
    try:
        with b.indented(f"if {name}:"):
            yield
    finally:
        b.rows = outer


def _conditional(test: Same | Each, first: Same | Each, second: Same | Each) -> Item:
    if first.code == second.code:
        return first
    code = f"{text.bound(first.code, 1)} if {text.bound(test.code, 1)} else {second.code}"
    alike = (
        first.form
        and second.form
        and (first.form.library, first.form.shape) == (second.form.library, second.form.shape)
    )
    numbers = all(
        side.form and not side.form.shape and side.form.library in ("python", "numpy") for side in (first, second)
    )
    return Each(code, first.form if alike else Form("python") if numbers else None)


def _common(b: Builder, items: list[Item]) -> tuple[Form, Library]:
    """What a variable is like after the `if`, and the library that holds its rows."""
    forms = [b.form(item) for item in items]
    if forms[0].core != forms[1].core:
        raise b.decline("the two arms give this variable different shapes")
    pairs = list(zip(forms, items, strict=True))
    form, item = max(
        pairs,
        key=lambda pair: (
            pair[0].graph,
            pair[0].library == "torch",
            isinstance(pair[1], Batch),
            pair[0].library != "python",
        ),
    )
    library = item.library if isinstance(item, Batch) else "numpy" if form.library == "python" else form.library
    dtype = next((f.dtype for f in (form, *forms) if is_float(f.dtype)), "")
    if not dtype:
        are_whole = all(
            f.dtype
            or (isinstance(i, Same) and i.code.isdigit())
            or (isinstance(i, Each) and i.seen and "int" in i.seen.name)
            for f, i in pairs
        )
        dtype = next(f.dtype for f in forms if f.dtype) if are_whole and any(f.dtype for f in forms) else "float32"
    if b.no_grad and any(f.graph for f in forms):
        raise b.decline("a value with a gradient passes through `no_grad` for some rows only")
    shape = max((f.shape for f in forms), key=len)
    return Form(form.library, shape, dtype, any(f.graph for f in forms), max(f.device for f in forms)), library


def _shadows(b: Builder, items: list[Item]) -> object:
    """A row of the merged variable may be the very object that something else holds."""
    is_own = (
        b.form(item).library == "python"
        or (isinstance(item, Batch) and not item.shadows and not isinstance(item.memory, str))
        for item in items
    )
    return None if all(is_own) else OUTSIDE


def _masked(b: Builder, test: Item, first: Item, second: Item) -> Batch:
    form, library = _common(b, [first, second])
    with b.trusting():
        mask = arithmetic.truth(b, test, library, form.device)
        sides = [
            side
            if isinstance(side, Same) and not b.form(side).shape
            else _shaped(b.batch(side, library, form.dtype, form.device), form)
            for side in (first, second)
        ]
        if mask.code.startswith("~") and text.is_path(mask.code[1:]):
            mask, sides = replace(mask, code=mask.code[1:]), sides[::-1]
        result = arithmetic.chosen(b, mask, sides[0], sides[1])
    return replace(result, form=form, shadows=_shadows(b, [first, second]))


def _shaped(batch: Batch, form: Form) -> Batch:
    return replace(batch, form=replace(batch.form, shape=form.shape, library=form.library))


def _filled(t: Translator, name: str, sides: list[tuple[_Arm, Item]], alone: bool) -> Batch:
    """Start from the arm that ran on every row, or from nothing, and write the other rows in."""
    b = t.b
    form, library = _common(b, [item for _, item in sides])
    if library == "tensorflow":
        raise b.decline("TensorFlow cannot fill some rows of a tensor")
    whole = b.placeholder(*t.hints(name))
    base = next((item for arm, item in sides if arm.rows is b.rows), None)
    held = form.core
    if base is None:
        options = f"dtype={b.dtype(library, form.dtype)}", form.device and f"device={form.device}"
        sizes = f"({', '.join([b.rows.count, *map(str, held)])})" if held else b.rows.count
        b.assign(whole, text.call(f"{b.module(library)}.zeros", sizes, *options))
    else:
        with b.trusting():
            start = b.batch(base, library, form.dtype, form.device)
        held = start.held
        code = b.arranged(start, held)
        if not _is_spare(t, start, base, code):
            code = text.method(code, "clone" if library == "torch" else "copy")
        b.forget(start.code)
        for line in b.block:
            line.passing |= line.defines == code
        b.assign(whole, code)
    if form.graph:
        b.differentiable.add(whole)
    outer = b.rows, b.block
    for arm, item in sides:
        if arm.rows is not outer[0]:
            b.rows, b.block = arm.rows, arm.block
            try:
                with b.forgetting():
                    rows = b.arranged(b.batch(item, library, form.dtype, form.device), held)
                for line in b.block:
                    line.passing |= line.defines == rows
                b.emit(f"{whole}[{arm.rows.name}] = {rows}")
                if alone and isinstance(base, Each):
                    _reuse(b, arm.block, base, library, form, f"{whole}[{arm.rows.name}]")
            finally:
                b.rows, b.block = outer
    return Batch(whole, form, held, library, b.rows, shadows=_shadows(b, [item for _, item in sides]))


def _is_spare(t: Translator, start: Batch, base: Item, code: str) -> bool:
    """Whether nothing else can see this array, so that it can be written into."""
    b = t.b
    if isinstance(base, Batch) and (
        base.form.graph or base.shadows or isinstance(base.memory, str) or t.holders(base.memory)
    ):
        return False
    return not text.is_path(code) or (
        b.is_placeholder(code) and lines.mentions(b.root, code) == 1 and not t.is_held(code)
    )


def _reuse(b: Builder, block: list[Line], base: Each, library: Library, form: Form, instead: str) -> None:
    """The arm need not stack again what the variable already holds for its rows."""
    again: list[Line] = []
    b.block = again
    with b.forgetting():
        b.batch(base, library, form.dtype, form.device)
    b.block = block
    for line in lines.walk(block):
        if line.passing and len(again) == 1 and line.value == again[0].value:
            name, line.code, line.defines, line.dropped = line.defines, "", "", True
            lines.rename(block, {name: instead})


def _for_all_rows(t: Translator, node: ast.If, test: Same, merged: list[str], later: set[str]) -> None:
    """The condition is a setting, so the `if` stays and each arm is batched."""
    b, before = t.b, t.frame.variables
    arms = []
    for opening, block in ((f"if {test.code}:", node.body), ("else:", node.orelse)):
        t.frame.variables = dict(before)
        with b.indented(opening):
            t.run(block, later)
            arms.append(_Arm(t.frame.variables, b.rows, b.block))
    t.locate(node)
    t.frame.variables = before | {name: Lost(f"`{name}` is not always set") for name in shaping.writes(node) - t.totals}
    t.frame.variables |= {name: item for arm in arms for name, item in arm.variables.items() if isinstance(item, Lost)}
    for name in merged:
        items = [item for arm in arms if (item := arm.variables.get(name)) and not isinstance(item, Lost)]
        if len(items) < 2:
            continue
        t.frame.merged.add(name)
        if (
            isinstance(items[0], Same | Each)
            and isinstance(items[1], Same | Each)
            and not any("_step_" in line.defines for arm in arms for line in lines.walk(arm.block))
        ):
            chosen = b.each(_conditional(test, items[0], items[1]))
            t.frame.variables[name] = arithmetic.plain(chosen.code, chosen.form)
            continue
        form, library = _common(b, items)
        whole, outer = b.placeholder(*t.hints(name)), b.block
        for arm, item in zip(arms, items, strict=True):
            b.block = arm.block
            try:
                with b.forgetting():
                    code = b.arranged(b.batch(item, library, form.dtype, form.device), form.core)
                for line in b.block:
                    line.passing |= line.defines == code
                b.assign(whole, code)
            finally:
                b.block = outer
        t.frame.variables[name] = Batch(whole, form, form.core, library, b.rows, shadows=_shadows(b, items))
