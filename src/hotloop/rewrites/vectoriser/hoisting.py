"""Keep the loop, and move its network calls in front of it. This needs no grasp of the rest of the body."""

import ast
from collections.abc import Callable
from contextlib import suppress

from hotloop.recording.events import Value
from hotloop.rewrites.rewrite import Declined
from hotloop.rewrites.tools import lookup
from hotloop.rewrites.tools.draft import Draft
from hotloop.rewrites.vectoriser import (
    arithmetic,
    backward,
    branches,
    calls,
    helpers,
    iteration,
    lines,
    networks,
    shaping,
    text,
)
from hotloop.rewrites.vectoriser.loop import Loop, sets_weights
from hotloop.rewrites.vectoriser.translator import Translator
from hotloop.rewrites.vectoriser.values import Batch, Each, Group, Item, Lost, Same
from hotloop.source import syntax
from hotloop.source.program import Statement

_LEAVING = (ast.Continue, ast.Break, ast.Return)  # rows after a `break` are computed, and never taken
_CUTS_THE_GRAPH = ("item", "detach", "data", "argmax")


class Hoister(Translator):
    def __init__(self, loop: Loop, draft: Draft, is_fixed: Callable[[Value], bool] = lambda _: True) -> None:
        super().__init__(loop, draft)
        self._is_fixed = is_fixed
        self._results: dict[ast.Call, Item] = {}
        self._feeds: dict[ast.Call, str] = {}  # the iterator that hands each pass its row
        self._reasons: list[Declined] = []
        self._under_setting = 0
        self._goes_backward = any(statement.called_names & {"backward", "grad"} for statement in loop.reached)

    def join_backward_passes(self) -> None:
        """One pass after the loop lets the rows share a graph."""
        backward.rewrite(self.loop, self.b.draft)
        self._goes_backward = False

    def may_batch(self, network: Value) -> bool:
        switches = any(statement.called_names & {"train", "eval"} for statement in self.loop.reached)
        return self._is_fixed(network) and not (switches and networks.depends_on_mode(network))

    def value(self, node: ast.expr) -> Item:
        return self._results[node] if isinstance(node, ast.Call) and node in self._results else super().value(node)

    def hints(self, name: str) -> list[str]:
        return super().hints(name)[1:]

    def hoist(self) -> set[ast.Call]:
        b, loop = self.b, self.loop
        for statement in loop.reached:
            if sets_weights(statement):
                raise Declined(statement.file, statement.line, "this changes a network between one row and the next")
        opening = iteration.read(self)
        if opening.replaced and opening.drawn:
            raise b.decline("what this loop runs over can be read only once")
        body = shaping.without_jumps(loop.body, _LEAVING)
        self.run(body, set())
        if not self._feeds:
            b.place = (loop.statement.file, loop.statement.line)
            raise next(iter(self._reasons), b.decline("no network call in this loop can be moved out of it"))
        for line in lines.walk(b.root):
            line.comment = ""
        _drop_blanks(b.root)
        if b.needs_a_row and not opening.never_empty:
            start = len(opening.drawn)
            b.root[start:] = [lines.Line(f"if {b.all_rows.count} > 0:", body=b.root[start:])]
        names = b.finish({*self._feeds.values(), *(name for _, name in opening.drawn)}, set())
        b.draft.before(loop.statement, b.rendered())
        for node, name in opening.drawn:
            b.draft.replace(loop.statement, node, names[name])
        inner = {part for call in self._feeds for part in ast.walk(call) if part is not call}
        for call, name in self._feeds.items():
            if call not in inner:
                b.draft.replace(loop.statement, call, f"next({names[name]})" + ".clone()" * self._is_written(call))
        return set(self._feeds)

    def _is_written(self, call: ast.Call) -> bool:
        """torch lets no row of a batch be changed in place while the others carry gradients."""
        result = self._results[call]
        statement = self.loop.script.statement_at(call.lineno)
        if not isinstance(result, Batch) or result.form.library != "torch" or not result.form.graph or not statement:
            return False
        updated = {name for s in self.loop.statement.body if isinstance(s.node, ast.AugAssign) for name in s.assigns}
        return bool(statement.assigns & (shaping.changes(*self.loop.body) | updated))

    def statement(self, node: ast.stmt, later: set[str]) -> None:
        if self.depth or (self.b.on_trust and isinstance(node, ast.Assign | ast.AugAssign | ast.If)):
            super().statement(node, later)
            return
        self.b.may_fail()
        wanted = [part for part in ast.walk(node) if isinstance(part, ast.Call) and self._runs_network(part)]
        jumps = any(isinstance(part, _LEAVING) for part in ast.walk(node))
        if isinstance(node, ast.If) and wanted:
            self._branch(node.test, lambda: self.run(node.body, later), lambda: self.run(node.orelse, later))
        elif self.no_grad_in(node) and not jumps:
            super().statement(node, later)
            return
        elif isinstance(node, ast.Assign | ast.AugAssign | ast.Expr | ast.If | ast.AnnAssign):
            for part in syntax.header_of(node) if wanted else ():
                self._capture(part)
            only_names = not shaping.changes(node) and all(
                isinstance(part, ast.Assign | ast.If) for part in ast.walk(node) if isinstance(part, ast.stmt)
            )
            with suppress(Declined), self.undone_if_declined():
                if only_names:
                    super().statement(node, later)
                    return
        elif jumps:
            raise self.b.decline("a pass can end here, in a way that hotloop cannot follow")
        self._lose(node)

    def _lose(self, node: ast.stmt) -> None:
        """Whatever this statement sets or changes is known only inside the loop."""
        variables = self.frame.variables
        names = shaping.writes(node) | shaping.changes(node) & set(variables)
        changed = shaping.changes(node) | (shaping.writes(node) if isinstance(node, ast.AugAssign) else set())
        for item in [variables[name] for name in changed if name in variables]:
            is_stored = isinstance(item, Each) and not (
                item.form and not item.form.shape and item.form.library != "torch"
            )
            if is_stored and isinstance(item, Each) and not item.code.endswith(")"):
                raise self.b.decline("this changes a stored value in place, and another row may hold the same one")
            shared = (item.memory, item.shadows or item.memory) if isinstance(item, Batch) else ()
            names |= {
                name
                for name, other in variables.items()
                if other == item
                or (isinstance(other, Batch) and (other.memory in shared or other.shadows in shared[:1]))
            }
        variables |= {name: Lost(f"`{name}` is worked out one row at a time") for name in names}

    def _branch(self, test: ast.expr, *arms: Callable[[], None]) -> None:
        b, before = self.b, self.frame.variables
        self._capture(test)
        try:
            with self.undone_if_declined():
                flag = self.condition(test)
                flag = b.named(arithmetic.truth(b, flag), "mask") if isinstance(flag, Batch) else flag
        except Declined as reason:
            self._reasons.append(reason)
            return
        for arm, wanted in zip(arms, (True, False), strict=True):
            self.frame.variables = dict(before)
            if isinstance(flag, Same):
                opening = b.indented(f"if {flag.code if wanted else text.negated(flag.code)}:")
            else:
                opening = branches.only_rows(b, flag, wanted)  # type: ignore[assignment]
            self._under_setting += isinstance(flag, Same)
            with opening:
                arm()
            self._under_setting -= isinstance(flag, Same)
        self.frame.variables = before

    def _capture(self, node: ast.AST) -> None:
        """Batch the network calls that this expression is sure to make, innermost first."""
        if isinstance(node, ast.IfExp):
            self._branch(node.test, lambda: self._capture(node.body), lambda: self._capture(node.orelse))
            return
        if isinstance(node, (ast.Lambda, *syntax.COMPREHENSIONS)):
            return
        for child in node.values[:1] if isinstance(node, ast.BoolOp) else ast.iter_child_nodes(node):
            self._capture(child)
        if not isinstance(node, ast.Call) or not self._runs_network(node):
            return
        if not self.script.seen(node.lineno, f"{syntax.path_of(node.func)}()") and self._under_setting:
            return  # a setting keeps the run from it, so there is nothing to gain and nothing could be checked
        if node in self._feeds:  # a `continue` put it in two arms, and one iterator cannot serve both
            raise self.b.decline("this call is reached along two paths")
        try:
            with self.undone_if_declined():
                self._feed(node)
        except Declined as reason:
            self._reasons.append(reason)

    def _feed(self, call: ast.Call) -> None:
        b = self.b
        subject = self._subject(call)
        result = self.held(self.value(call), f"{subject}_batch")
        members = result.items if isinstance(result, Group) else (result,)
        if not all(isinstance(member, Batch) for member in members):
            raise b.decline("this call's result is not an array")
        statement = self.script.statement_at(call.lineno)
        has_graph = any(b.form(member).graph for member in members)
        if has_graph and self._goes_backward and not (statement and loses_its_graph(statement, call)):
            raise b.decline("each pass runs backward through this call, and a batch's graph is freed by the first")
        rows = [b.unstacked(member) for member in members]
        name = b.placeholder(f"{subject}_rows", f"more_{subject}_rows")
        b.assign(name, text.call("zip" if isinstance(result, Group) else "iter", *rows))
        self._results[call], self._feeds[call] = result, name

    def _subject(self, call: ast.Call) -> str:
        statement = self.script.statement_at(call.lineno)
        names = (
            shaping.writes(statement.node) if statement and getattr(statement.node, "value", None) is call else set()
        )
        found = calls.network_of(self, call)
        callee = syntax.last_name(syntax.path_of(found[0] if found else call.func) or "output")
        return min(names) if names else callee

    def _runs_network(self, call: ast.Call) -> bool:
        if found := calls.network_of(self, call):
            return self._is_fixed(found[1])
        helper = helpers.called_by(self, call)
        marks = self.script.profile.marks
        return bool(
            helper
            and marks.among(helper.scope.statements, "network")
            and not marks.among(helper.scope.statements, "learn")
        )


def loses_its_graph(statement: Statement, call: ast.Call) -> bool:
    """Whether a call's result is cut from the graph within its own line."""
    outers = lookup.parents(statement, call)
    return any(isinstance(outer, ast.Attribute) and outer.attr in _CUTS_THE_GRAPH for outer in outers)


def _drop_blanks(block: list[lines.Line]) -> None:
    block[:] = [line for line in block if line.code]
    for line in block:
        _drop_blanks(line.body or [])
