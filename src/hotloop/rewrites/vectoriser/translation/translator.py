"""Run through a loop's statements once, with every variable standing for all the rows."""

import ast

from hotloop.rewrites.vectoriser.frontend import normalise
from hotloop.rewrites.vectoriser.ir import values
from hotloop.rewrites.vectoriser.ir.lines import CodeLine
from hotloop.rewrites.vectoriser.ir.values import Batched, Composite, Operand, PerRow, Unavailable, Uniform
from hotloop.rewrites.vectoriser.operations import arithmetic, indexing
from hotloop.rewrites.vectoriser.translation import branches, expressions, loop_header
from hotloop.rewrites.vectoriser.translation.state import TranslationState
from hotloop.source import liveness

_NO_GRADIENTS = ("torch.no_grad", "torch.inference_mode")


class Translator(TranslationState):
    """Handles assignments, branches and `no_grad`. A subclass decides what becomes of every other statement."""

    def value(self, node: ast.expr) -> Operand:
        return expressions.evaluate(self, node)

    def condition(self, node: ast.expr) -> Operand:
        return expressions.condition(self, node)

    def run(self, block: list[ast.stmt], later: set[str]) -> None:
        for index, node in enumerate(block):
            self.locate(node)
            trailing = self._copy_comments(node)
            start = len(self.builder.block)
            self.statement(node, liveness.needed_before(block[index + 1 :], later))
            if trailing and len(self.builder.block) > start and not isinstance(node, ast.If):
                self.builder.block[-1].comment = trailing
            elif trailing:
                self.builder.block.insert(start, CodeLine(comment=trailing))

    def _copy_comments(self, node: ast.stmt) -> str:
        """Emit the comments and the blank line above a statement, and return the comment at its end."""
        if self.is_in_helper or normalise.is_synthetic(node):
            return ""
        builder, comments = self.builder, self.file.comments
        for line in builder.draft.lines_above(self.loop.statement, node.lineno):
            if line or (builder.block and builder.block[-1].node and not builder.is_speculative):
                builder.emit(CodeLine(comment=line))
        last = node.lineno if isinstance(node, ast.If | ast.With | ast.For) else node.end_lineno or 0
        return "  ".join(comments[at] for at in range(node.lineno, last + 1) if at in comments)

    def statement(self, node: ast.stmt, later: set[str]) -> None:
        """Translate one statement. `later` holds the names that the code after it may read."""
        match node:
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.IfExp() as choice):
                self.frame.merged.add(name)
                self.define(name, branches.conditional_value(self, choice, self.invented.get(name, name)), node.lineno)
            case ast.Assign():
                value = self.value(node.value)
                if len(node.targets) > 1:
                    value = self.snapshot(value)
                for target in node.targets:
                    self.bind(target, value)
            case ast.AnnAssign(value=ast.expr() as given):
                self.bind(node.target, self.value(given))
            case ast.AugAssign():
                self._augment(node)
            case ast.If():
                branches.translate_if(self, node, later)
            case ast.With() if manager := self.no_grad_in(node):
                with self.builder.without_gradients(self.builder.code(self.value(manager)).call()):
                    self.run(node.body, later)
            case _ if normalise.does_nothing(node):
                pass
            case ast.Expr():
                self.value(node.value)
            case _:
                keyword = ast.unparse(ast.fix_missing_locations(node)).split()[0].rstrip(":")
                raise self.decline(f"`{keyword}` has no batched form")

    def no_grad_in(self, node: ast.stmt) -> ast.expr | None:
        """The `torch.no_grad` of a `with torch.no_grad():`."""
        match node:
            case ast.With(items=[ast.withitem(context_expr=ast.Call(func=function, args=[], keywords=[]))]):
                return function if self.file.full_name(function) in _NO_GRADIENTS else None
        return None

    # Assignment

    def bind(self, target: ast.expr, value: Operand) -> None:
        if isinstance(target, ast.Name):
            self.define(target.id, value, getattr(target, "lineno", self.builder.place[1]))
        elif isinstance(target, ast.Subscript):
            self._store(*expressions.subscripted(self, target), value)
        elif isinstance(target, ast.Tuple | ast.List):
            for part, member in zip(target.elts, self._unpacked(value, target.elts), strict=True):
                self.bind(part, member)
        else:
            raise self.decline(f"`{ast.unparse(target)}` is set for each row")

    def _unpacked(self, value: Operand, targets: list[ast.expr]) -> list[Operand]:
        if isinstance(value, PerRow):
            return list(loop_header.unpacked(self, value, targets))
        if isinstance(value, Composite) and len(value.members) == len(targets):
            return list(value.members)
        if isinstance(value, Batched) and value.spec.shape[:1] == (len(targets),):
            whole = self.builder.named(value)
            return [indexing.load(self.builder, whole, [values.literal_size(at)]) for at in range(len(targets))]
        raise self.decline("this value cannot be unpacked for all the rows at once")

    def _store(self, base: Operand, indices: list[indexing.Index], value: Operand) -> None:
        if not isinstance(base, Batched) or not self._may_write_into(base):
            raise self.decline("this writes into something that is not one array with a row for each pass")
        is_copied = any(isinstance(kept, Batched) and kept.copy_of == base.memory for kept in self.kept)
        if base.memory in self.builder.borrowed or is_copied:
            raise self.decline("this changes an array that an earlier line kept a view of")
        indexing.store(self.builder, base, indices, value)
        for frame in self.frames:
            for name, other in frame.variables.items():
                if isinstance(other, Batched) and other.copy_of == base.memory:
                    frame.variables[name] = Unavailable(f"`{name}` is a view of an array that has changed since")

    def _may_write_into(self, base: Batched) -> bool:
        return base.outside_path in self.filled if base.outside_path else bool(self.holders(base.memory))

    def _augment(self, node: ast.AugAssign) -> None:
        """`x += y` makes a new number, but changes an array in place."""
        builder, target = self.builder, node.target
        if isinstance(target, ast.Subscript):
            base, indices = expressions.subscripted(self, target)
            old = indexing.load(builder, base, indices) if isinstance(base, Batched) else base
            self._store(base, indices, arithmetic.binary(builder, old, node.op, self.value(node.value)))
            return
        if not isinstance(target, ast.Name):
            raise self.decline(f"`{ast.unparse(target)}` carries over from one row to the next")
        old = self.value(normalise.variable(target.id, target))
        new = arithmetic.binary(builder, old, node.op, self.value(node.value))
        spec = builder.spec(old)
        is_immutable = spec.is_plain_number or spec.library == "tensorflow"
        if is_immutable or self._is_only_holder(target.id, old):
            self.define(target.id, new, node.lineno)
            return
        if isinstance(old, Batched) and old.outside_path and old.outside_path not in self.loop.changed:
            self.filled.add(old.outside_path)
        self._store(old, [], new)

    def _is_only_holder(self, name: str, value: Operand) -> bool:
        if isinstance(value, Uniform):
            return not value.code.is_reference  # each pass makes it anew
        if not isinstance(value, Batched) or not value.is_private:
            return False
        is_kept = any(isinstance(kept, Batched) and kept.memory == value.memory for kept in self.kept)
        return self.holders(value.memory) == [name] and not is_kept
