"""Turn an optimizer step for each row into one step on the mean loss. This changes learning."""

import ast
from dataclasses import replace

from hotloop.rewrites.tools.draft import Draft
from hotloop.rewrites.vectoriser import arithmetic, calls, shaping, text
from hotloop.rewrites.vectoriser.loop import Loop
from hotloop.rewrites.vectoriser.removal import Remover
from hotloop.rewrites.vectoriser.values import Batch, Group, Item, Same, varies
from hotloop.source import syntax

_STEPS = {"step", "apply_gradients", "apply", "fit", "train_on_batch"}
_AROUND_A_STEP = {*_STEPS, "zero_grad", "gradient", "clip_grad_norm_", "clip_grad_value_", "clip_grad_norm", "clamp_"}


class Merger(Remover):
    def __init__(self, loop: Loop, draft: Draft) -> None:
        self._stepped = False
        super().__init__(loop, draft)

    def remove(self) -> None:
        super().remove()
        if not self._stepped:
            raise self.b.decline("the optimizer's step was not found in this loop")

    def learns(self, call: ast.Call) -> bool:
        return super().learns(call) or syntax.called_name(call) in _AROUND_A_STEP

    def check_effect(self, node: ast.stmt) -> None:
        """The results change anyway, so an effect may as well come after the step."""

    def statement(self, node: ast.stmt, later: set[str]) -> None:
        made = [part for part in ast.walk(node) if isinstance(part, ast.Call)]
        names = set(map(syntax.called_name, made))
        value = getattr(node, "value", None)
        if isinstance(value, ast.Call) and syntax.called_name(value) in ("fit", "train_on_batch"):
            self._fit(node, value)
        elif isinstance(node, ast.With) and "GradientTape" in ast.unparse(node.items[0]) and len(node.items) == 1:
            self.frame.variables |= {name: Same(name) for name in shaping.writes(node.items[0])}
            with self.b.indented(f"with {ast.unparse(node.items[0])}:", always_runs=True):
                self.run(node.body, later)
        elif isinstance(node, ast.Assign) and (name := self._loss_set_by(node)):
            loss = self.b.batch(self.value(node.value))
            self.b.emit(f"{name} = {arithmetic.over_rows(self.b, loss, 'mean')}")
            self.frame.variables[name] = Same(name, loss.form)
        elif names & _AROUND_A_STEP and not any(Remover.learns(self, call) for call in made):
            self.once(node)
            self._stepped |= bool(names & _STEPS)
        else:
            super().statement(node, later)

    def _loss_set_by(self, node: ast.Assign) -> str:
        """The name of the loss that is differentiated, if this is the only line to set it."""
        statement = self.script.statement_at(node.lineno)
        name = ast.unparse(node.targets[0])
        if statement is None or not name.isidentifier() or self.b.rows is not self.b.all_rows or self.b.on_trust:
            return ""
        others = statement.scope.statements if self.depth else self.loop.statement.body
        if self.depth and name in self.loop.script.names_in(self.loop.statement.scope):
            return ""
        uses = [ast.unparse(call) for other in others for call in other.calls]
        is_loss = any(use.startswith(f"{name}.backward(") or f".gradient({name}," in use for use in uses)
        return name if is_loss and [other for other in others if name in other.assigns] == [statement] else ""

    def backward(self, call: ast.Call, loss: ast.expr) -> None:
        b, item = self.b, self.value(loss)
        b.may_fail()
        if b.rows is not b.all_rows or call.args:
            raise b.decline("only some rows are learned from")
        mean = item.code if isinstance(item, Same) else arithmetic.over_rows(b, b.batch(item), "mean")
        b.emit(text.method(mean, "backward", *map(ast.unparse, call.keywords)))

    def _fit(self, node: ast.stmt, call: ast.Call) -> None:
        b = self.b
        b.may_fail()
        if b.rows is not b.all_rows:
            raise b.decline("only some rows are learned from")
        assert isinstance(call.func, ast.Attribute)
        predict = ast.copy_location(ast.Attribute(call.func.value, "predict", ast.Load()), call.func)
        found = calls.network_of(self, ast.copy_location(ast.Call(predict, [], []), call))
        if found is None:
            raise b.decline("this does not train a Keras model")
        model = b.each(self.value(call.func.value)).code
        given = {keyword.arg: self.value(keyword.value) for keyword in call.keywords}
        rows = [*map(self.value, call.args), *(given.pop(name) for name in ("x", "y") if name in given)]
        if len(rows) != 2:
            raise b.decline("this call takes more than inputs and targets")
        options = {name: self._rows(item) if varies(item) else b.each(item).code for name, item in given.items()}
        options.pop("batch_size", None)
        is_one_step = options.get("epochs", "1") == "1" and set(options) <= {
            "epochs",
            "verbose",
            "shuffle",
            "sample_weight",
        }
        method = call.func.attr
        if method == "fit" and is_one_step and isinstance(node, ast.Expr):
            method, options = (
                "train_on_batch",
                {name: code for name, code in options.items() if name == "sample_weight"},
            )
        elif method == "fit":
            options["batch_size"] = b.rows.count
        code = text.method(model, method, *map(self._rows, rows), *(f"{name}={code}" for name, code in options.items()))
        self._stepped = True
        if isinstance(node, ast.Expr):
            b.emit(code)
            return
        result = b.placeholder(*(self.hints(name)[0] for name in shaping.writes(node)), "history")
        b.emit(f"{result} = {code}")
        for target in getattr(node, "targets", ()):
            self.bind(target, Same(result))

    def _rows(self, item: Item) -> str:
        b = self.b
        if isinstance(item, Group):
            return f"[{', '.join(map(self._rows, item.items))}]"
        batch: Batch = b.batch(item)
        if batch.form.shape[:1] != (1,):
            raise b.decline("this call is not given exactly one row")
        return b.named(replace(batch, code=b.arranged(batch, batch.form.shape[1:]))).code
