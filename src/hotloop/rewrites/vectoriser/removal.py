"""Remove a loop altogether: appends become batches, sums become `sum`, and side effects get a loop of their own."""

import ast

from hotloop.rewrites.tools import lookup
from hotloop.rewrites.tools.draft import Draft
from hotloop.rewrites.vectoriser import arithmetic, calls, collecting, helpers, iteration, shaping, text
from hotloop.rewrites.vectoriser.lines import Line
from hotloop.rewrites.vectoriser.loop import Loop, sets_weights
from hotloop.rewrites.vectoriser.script import locals_of
from hotloop.rewrites.vectoriser.text import ROW
from hotloop.rewrites.vectoriser.translator import Translator
from hotloop.rewrites.vectoriser.values import NUMBER, Batch, Each, Item, Lost, Same, codes_of, varies
from hotloop.source import syntax

_TRAINS = {"step", "zero_grad", "fit", "train_on_batch"}


class Remover(Translator):
    def __init__(self, loop: Loop, draft: Draft) -> None:
        super().__init__(loop, draft)
        body = loop.body[:-1] if loop.counter else loop.body
        self.body = shaping.with_shared_endings(shaping.without_jumps(body), self.invent)
        self.lists: dict[str, Item] = {}  # what each pass appends to each
        self._sums = self._find_sums()
        self.totals = {path for path in self._sums.values() if path.isidentifier()}
        set_in_body = shaping.writes(*self.body) - shaping.writes(loop.target)
        self._carried = shaping.needed_before(self.body, set()) & set_in_body
        self._effects = [node for node in self.body if self._is_effect(node)]
        self._effect_inputs: dict[str, Item] = {}
        self.filled = self.changed - shaping.changes(*self._effects) - set(self._sums.values())

    def remove(self) -> None:
        b, loop = self.b, self.loop
        opening = iteration.read(self)
        if loop.counter:
            self.frame.variables[loop.counter] = Each(ROW, NUMBER, offset="0")
        start = len(opening.drawn)
        self.run(self.body, loop.read_afterwards)
        b.place = (loop.statement.file, loop.statement.line)
        gathered = collecting.collect(self, self.lists)
        self._keep_effects()
        self._leave_last_row()
        if b.needs_a_row and not opening.never_empty and not gathered.fails_if_empty and not self._ends_in_backward():
            b.root[start:] = [Line(f"if {b.all_rows.count} > 0:", body=b.root[start:])]
        spare = loop.variables - loop.read_afterwards - self._carried - set(self._effect_inputs)
        b.finish(set(), set() if loop.comprehension else spare)
        if loop.is_whole_statement and (comment := loop.script.comments.get(loop.statement.line)):
            b.root.insert(0, Line("", comment=comment))
        collecting.write(self, gathered, opening.replaced)

    def _ends_in_backward(self) -> bool:
        """A sum over no rows would be a bare zero, so the script already counts on having some."""
        following = lookup.siblings(self.loop.statement)
        return bool(self.totals) and any(
            "backward" in s.called_names for s in following if s.index > self.loop.statement.index
        )

    def statement(self, node: ast.stmt, later: set[str]) -> None:
        call = node.value if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) else None
        if node in self._effects:
            self._defer(node)
        elif node in self._sums:
            self._add_up(node)
        elif (found := shaping.appended(node)) and not self.depth:
            self._append(*found)
        elif call and isinstance(call.func, ast.Attribute) and call.func.attr == "backward":
            self.backward(call, call.func.value)
        elif call and _sets_mode(call):
            self.once(node)
        else:
            super().statement(node, later)

    def backward(self, call: ast.Call, loss: ast.expr) -> None:
        """Gradients add up from row to row, so one pass over the sum gives the same."""
        item = self.value(loss)
        self.b.may_fail()
        if not isinstance(item, Batch) or call.args or any(keyword.arg != "retain_graph" for keyword in call.keywords):
            raise self.b.decline("this backward pass has no batched form")
        options = map(ast.unparse, call.keywords)
        self.b.emit(text.method(arithmetic.over_rows(self.b, item, "sum"), "backward", *options))

    def once(self, node: ast.stmt) -> None:
        """A statement that is the same for every row, and that now runs once in their place."""
        b = self.b
        b.may_fail()
        if b.rows is not b.all_rows:
            raise b.decline("this runs for some rows only")
        names = {
            name: self.value(ast.copy_location(ast.Name(name, ast.Load()), node))
            for name in shaping.reads(node) - shaping.writes(node)
            if name in self.frame.variables or self.depth
        }
        if any(map(varies, names.values())):
            raise b.decline("this needs one row at a time")
        b.emit(text.renamed(self._text(node), {name: text.atom(b.each(item).code) for name, item in names.items()}))
        self.frame.variables |= {name: Same(name) for name in shaping.writes(node)}

    def _text(self, node: ast.stmt) -> str:
        statement = self.script.statement_at(node.lineno)
        if statement is None or statement.node is not node or not self.b.draft.has_own_lines([statement]):
            return ast.unparse(ast.fix_missing_locations(node))
        lines = self.b.draft.lines_of([statement])
        lines = lines[len(lines) - (statement.last_line - statement.line + 1) :]
        return "\n".join([lines[0].removesuffix(self.script.comments.get(node.lineno, "")).rstrip(), *lines[1:]])

    # Lists and sums

    def _append(self, collection: ast.expr, value: ast.expr) -> None:
        b, path = self.b, self.script.source(collection)
        in_branch = (
            b.on_trust
            or b.rows is not b.all_rows
            or any(line.code.startswith(("if ", "else")) and line.body is b.block for line in b.root)
        )
        if in_branch or path in self.lists or path.partition(".")[0] in self.frame.assigned:
            raise b.decline(f"`{path}` does not get exactly one item for each row")
        self.lists[path] = self.held(self.value(value), f"new_{syntax.last_name(path)}")
        self.kept.append(self.lists[path])

    def _find_sums(self) -> dict[ast.stmt, str]:
        """The statements that add to a total which nothing else in the loop reads."""
        nodes = [node for top in self.body for node in ast.walk(top) if isinstance(node, ast.stmt)]
        found = {node: parts for node in nodes if (parts := _sum_parts(node))}
        sums = {}
        for node, (target, _, _) in found.items():
            path = syntax.base_path(target) or ""
            fellows = [other for other, parts in found.items() if ast.unparse(parts[0]) == ast.unparse(target)]
            uses = sum(syntax.path_of(part) == path for top in (self.loop.target, *self.body) for part in ast.walk(top))
            is_outside = not shaping.reads(target) & self.loop.variables - {path}
            if is_outside and uses == sum(1 if isinstance(other, ast.AugAssign) else 2 for other in fellows):
                sums[node] = path
        return sums

    def _add_up(self, node: ast.stmt) -> None:
        b = self.b
        b.may_fail()
        target, sign, term = _sum_parts(node) or (None, None, None)
        assert target and sign and term
        item = self.value(term)
        if isinstance(item, Same):
            total = b.rows.count if item.code == "1" else text.binary(b.rows.count, ast.Mult(), item.code)
        elif isinstance(item, Each) and arithmetic.is_plain(item):
            total = text.call("sum", b.listed(item))
        else:
            total = arithmetic.over_rows(b, b.batch(item), "sum")
        name = self.script.source(target)
        b.emit(
            f"{name} {text.symbol(sign)}= {total}"
            if isinstance(node, ast.AugAssign)
            else f"{name} = {text.binary(name, sign, total)}"
        )

    # Side effects

    def _is_effect(self, node: ast.stmt) -> bool:
        """Whether a statement only acts on the world, and gives the rest of the pass nothing."""
        if (
            node in self._sums
            or self.loop.comprehension
            or shaping.writes(node) - self._carried - self._loop_targets(node)
        ):
            return False
        parts = list(ast.walk(node))
        if any(
            isinstance(part, ast.Break | ast.Continue | ast.Return | ast.Yield) or part in self._sums for part in parts
        ):
            return False
        if shaping.changes(node) & self.loop.variables or shaping.reads(node) & set(self._invented):
            return False
        made = [part for part in parts if isinstance(part, ast.Call)]
        if any(self.learns(call) or _sets_mode(call) for call in made) or (shaping.appended(node) is not None):
            return False
        stores = [part for part in parts if isinstance(part, ast.Subscript) and isinstance(part.ctx, ast.Store)]
        arrays = (self.script.seen_anywhere(part.lineno, syntax.base_path(part) or "") for part in stores)
        if any(
            seen and seen.shape and len(seen.shape) > 0 and self._is_own_row(part)
            for part, seen in zip(stores, arrays, strict=True)
        ):
            return False
        return not isinstance(node, ast.Pass) and not (
            isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        )

    def _loop_targets(self, node: ast.stmt) -> set[str]:
        return shaping.writes(*(part.target for part in ast.walk(node) if isinstance(part, ast.For)))

    def _is_own_row(self, store: ast.Subscript) -> bool:
        while isinstance(store.value, ast.Subscript):
            store = store.value
        first = store.slice.elts[0] if isinstance(store.slice, ast.Tuple) else store.slice
        target, iterable = self.loop.target, ast.unparse(self.loop.iterable)
        counter = target.elts[0] if isinstance(target, ast.Tuple) and iterable.startswith("enumerate(") else target
        counters = shaping.writes(counter) if iterable.startswith(("range(", "enumerate(")) else set()
        return shaping.reads(first) in (counters, {self.loop.counter}) and bool(shaping.reads(first))

    def learns(self, call: ast.Call) -> bool:
        """Whether a call runs a network or a backward pass, itself or further down."""
        if calls.network_of(self, call) or syntax.called_name(call) in ("backward", "fit", "train_on_batch"):
            return True
        helper = helpers.called_by(self, call)
        reached = lookup.reached_from(self.script.profile.program, helper.scope.statements) if helper else []
        marks = self.script.profile.marks
        return bool(marks.among(reached, "network") or marks.among(reached, "learn"))

    def _defer(self, node: ast.stmt) -> None:
        self.check_effect(node)
        for name in sorted(shaping.reads(node) & set(self.frame.variables) - self._loop_targets(node)):
            item = self.value(ast.copy_location(ast.Name(name, ast.Load()), node))
            if (
                isinstance(item, Batch) and name in shaping.changes(*self.body[self.body.index(node) :])
            ) or self._effect_inputs.setdefault(name, item) != item:
                raise self.b.decline(f"`{name}` changes between this line and the end of the pass")
            self.kept.append(item)

    def check_effect(self, node: ast.stmt) -> None:
        """The effect will come after all the rows' arithmetic, so it must not change the networks."""
        statements = self.loop.statements_under(node)
        reached = lookup.reached_from(self.script.profile.program, statements)
        if any(sets_weights(statement) or statement.called_names & _TRAINS for statement in reached):
            raise self.b.decline("this changes a network between one row and the next")
        for statement in reached:
            is_elsewhere = statement.scope is not self.loop.statement.scope
            if is_elsewhere and (statement.reads - locals_of(statement.scope)) & self.loop.shared_variables:
                raise self.b.decline("a function that this calls reads the loop's own variables")

    def _keep_effects(self) -> None:
        b = self.b
        if not self._effects:
            return
        rows = {name: item for name, item in self._effect_inputs.items() if varies(item)}
        for name, item in self._effect_inputs.items():
            if not varies(item) and b.each(item).code != name:
                b.emit(f"{name} = {b.each(item).code}")
        sources = [b.all_rows.indices if codes_of(item) == [ROW] else b.unstacked(item) for item in rows.values()]
        source = text.call("zip", *sources) if len(sources) > 1 else next(iter(sources), b.all_rows.indices)
        with b.indented(f"for {', '.join(rows) or '_'} in {source}:"):
            for node in self._effects:
                b.emit(self._text(node))

    def _leave_last_row(self) -> None:
        """Code after the loop may read its variables, which then hold the last row."""
        b = self.b
        for name in sorted(self.loop.read_afterwards - self._carried - self.totals):
            item = self.frame.variables.get(name)
            if item and name in self._effect_inputs and codes_of(item) == codes_of(self._effect_inputs[name]):
                continue  # the effects' own loop leaves it so
            if item is None and name in shaping.writes(*self._effects):
                continue
            if item is None or isinstance(item, Lost):
                raise b.decline(f"`{name}` is read after the loop, and not every row sets it")
            if isinstance(item, Batch):
                last = f"{text.atom(b.arranged(item, item.form.shape))}[-1]"
                last = text.method(last, "tolist") if item.form.library == "python" else last
            else:
                last = text.renamed(b.each(item).code, {f"{column}[{ROW}]": f"{column}[-1]" for column in b.columns})
                last_row = text.binary(b.all_rows.count, ast.Sub(), "1")
                last = last_row if last == ROW else last.replace(ROW, f"({last_row})")
            if last != name:
                b.emit(f"{name} = {last}")
                b.needs_a_row = True


def _sets_mode(call: ast.Call) -> bool:
    is_method = isinstance(call.func, ast.Attribute)
    return is_method and syntax.called_name(call) in ("train", "eval") and not call.args and not call.keywords


def _sum_parts(node: ast.stmt) -> tuple[ast.expr, ast.operator, ast.expr] | None:
    """The total, the sign and the term of `total += term` or `total = total - term`."""
    if isinstance(node, ast.AugAssign) and isinstance(node.op, ast.Add | ast.Sub):
        return None if isinstance(node.value, ast.List) else (node.target, node.op, node.value)
    if not isinstance(node, ast.Assign) or len(node.targets) != 1:
        return None
    total = ast.unparse(node.targets[0])

    def rest(value: ast.expr) -> tuple[ast.operator, ast.expr] | None:
        if not isinstance(value, ast.BinOp) or not isinstance(value.op, ast.Add | ast.Sub):
            return None
        if ast.unparse(value.left) == total:
            return value.op, value.right
        if isinstance(value.op, ast.Add) and ast.unparse(value.right) == total:
            return value.op, value.left
        if inner := rest(value.left):
            sign = ast.Add() if type(inner[0]) is type(value.op) else ast.Sub()
            return inner[0], ast.copy_location(ast.BinOp(inner[1], sign, value.right), value)
        return None

    found = rest(node.value)
    return (node.targets[0], *found) if found else None
