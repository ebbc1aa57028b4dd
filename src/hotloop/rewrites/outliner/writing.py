"""Write a region's function, and the call that takes its place. The user's lines move with their comments."""

import ast

from hotloop.rewrites.outliner import naming
from hotloop.rewrites.outliner.interface import Interface, Output
from hotloop.rewrites.outliner.kinds import Kinds, is_reference
from hotloop.rewrites.outliner.masks import MaskedStore
from hotloop.rewrites.outliner.regions import Guard, PlannedStatement, Role
from hotloop.rewrites.tools import header
from hotloop.rewrites.tools.draft import Draft, Order, unused_name
from hotloop.rewrites.tools.source_text import INDENT, Node, end_of, indented, relevel, start_of, top_line_of
from hotloop.source import syntax
from hotloop.source.program import Place, Statement

_LONGEST_LINE = 110
_IGNORE_GRADIENT_MODE = ("item", "append", "numpy", "cpu", "int", "float")
Replacements = dict[Node, str]


def import_capture(draft: Draft, at: Statement) -> str:
    """Add the import of `capture` to a file, once, with a stand-in for where hotloop is missing. Return its name."""
    key = (at.file, "hotloop.capture")
    known = [name for name, full_name in at.imports.items() if full_name == "hotloop.capture"]
    if known:
        return known[0]
    if key not in draft.added:
        name = draft.added[key] = draft.fresh(at, "capture", "hotloop_capture")
        header.add_setup(
            draft,
            at,
            "try:",
            "    from hotloop import capture" + ("" if name == "capture" else f" as {name}"),
            "except ImportError:  # without hotloop, the captured functions run as plain PyTorch",
            f"    def {name}(function):",
            "        return function",
        )
    return draft.added[key]


class FunctionWriter:
    """Makes the edits for one region."""

    def __init__(self, draft: Draft, kinds: Kinds, interface: Interface, learns: bool) -> None:
        self._draft, self._kinds, self._interface, self._learns = draft, kinds, interface, learns
        self._region, self._at = interface.region, interface.region.first
        nodes = (part for statement in self._region.statements for part in statement.parts)
        self._taken = {part.id for part in nodes if isinstance(part, ast.Name)}
        self._arguments: dict[str, str] = {}  # by parameter, what the caller passes
        self._inside: Replacements = {}  # how parts of the user's lines read inside the function
        self._after: Replacements = {}  # and how they read after its call
        self._padded: dict[str, str] = {}  # the name of each ragged tensor's padded form
        self._padding: list[str] = []  # the lines that make those
        self._variables: dict[str, str] = {}  # what each of the region's variables is called inside

    def write(self) -> str:
        """Make the edits, and return the function's name."""
        draft, at = self._draft, self._at
        decorator = f"@{import_capture(draft, at)}"
        if self._is_whole_function():
            function = at.scope.node
            assert isinstance(function, ast.FunctionDef)
            line = top_line_of(function)
            draft.insert(at, line, [decorator], draft.indent(at, line))
            return function.name
        self._name_inputs()
        name = draft.fresh(at, *naming.for_function(self._kinds, self._interface, self._learns))
        self._define([decorator, *self._definition(name)])
        call = self._call(f"self.{name}" if self._interface.is_method else name)
        draft.rewrite([one.statement for one in self._region.plan], call, with_comments=not self._keeps_first_comment)
        return name

    def _is_whole_function(self) -> bool:
        """Tell whether the region is all that its function does, so that the function can be decorated as it is."""
        interface, region, scope = self._interface, self._region, self._at.scope
        needs_edits = interface.anchor or region.hoisted or region.masked or region.numbers
        if needs_edits or scope.decorators - {"no_grad"} or scope.name.startswith("__"):
            return False
        if scope.parent is None or scope.parent.parent or not set(interface.inputs) <= set(scope.parameters):
            return False
        covered = {*region.inside, *(one.statement for one in region.planned if one.role is Role.SPLIT)}
        rest = [other for other in scope.statements if other not in covered and not syntax.is_bare_literal(other.node)]
        outputs = {output.part or output.path: output for output in interface.outputs}
        if not rest:
            return not outputs
        if len(rest) > 1 or not isinstance(rest[0].node, ast.Return) or rest[0].node.value is None:
            return False
        returned = rest[0].node.value
        for value in returned.elts if isinstance(returned, ast.Tuple) else [returned]:
            tensor = syntax.receiver(value) if isinstance(value, ast.Call) and syntax.is_call(value, "item") else value
            output = outputs.pop(tensor.id if isinstance(tensor, ast.Name) else tensor or "", None)
            if output is None or (output.is_detached and tensor is value):
                return False
        return not outputs

    # Names

    def _new_name(self, *wishes: str) -> str:
        """Return a name for use inside the function only."""
        name = unused_name(wishes, self._taken)
        self._taken.add(name)
        return name

    def _name_inputs(self) -> None:
        region = self._region
        for path in sorted(region.own):
            self._variables[path] = path if path.isidentifier() else self._new_name(syntax.last_name(path))
        for path in self._interface.inputs:
            self._arguments[self._variables.get(path, path)] = path
        for statement in region.captured:
            for part in statement.parts:
                if isinstance(part, ast.Attribute) and syntax.path_of(part) in region.own:
                    self._inside[part] = self._variables[ast.unparse(part)]
        for place, guards in region.hoisted.items():
            if syntax.path_of(place.node) not in region.own:
                wishes = naming.for_parameter(self._kinds, place)
                self._inside[place.node] = self._pass(self._hoisted_text(place, guards), wishes)
        for statements in region.numbers.values():
            for statement in statements:
                read = vars(statement.node)["value"]
                self._inside[read] = f"{self._text(read.func.value, self._inside)}.detach().squeeze()"
        for statement, store in region.masked.items():
            self._inside[statement.node] = self._fixed_shape(store)

    def _pass(self, argument: str, wishes: list[str]) -> str:
        """Return the parameter that holds this argument."""
        for name, given in self._arguments.items():
            if given == argument:
                return name
        name = self._new_name(*wishes)
        self._arguments[name] = argument
        return name

    def _hoisted_text(self, place: Place, guards: list[Guard]) -> str:
        statement, node = place
        if not isinstance(statement.node, ast.If) or node is not statement.node.test:
            return self._draft.text(statement, node)
        tests: list[ast.expr] = [vars(guard.statement.node)["test"] for guard in guards]
        tests = [
            test if guard.is_true_arm else ast.UnaryOp(ast.Not(), test)
            for guard, test in zip(guards, tests, strict=True)
        ]
        text = ast.unparse(ast.BoolOp(ast.And(), [*tests, node])) if tests else self._draft.text(statement, node)
        return text if isinstance(node, ast.Compare) and not tests else f"bool({text})"

    def _fixed_shape(self, store: MaskedStore) -> str:
        draft, at = self._draft, self._at
        mask, values = draft.atom(at, store.mask), store.values.id
        for rows in store.ragged:
            name = draft.text(at, rows)
            if name not in self._padded:
                padded = self._padded[name] = draft.fresh(at, f"padded_{name}")
                self._padding += [
                    f"{padded} = {name}.new_zeros(len({mask}), *{name}.shape[1:])",
                    f"{padded}[{mask}] = {name}",
                ]
                self._arguments[padded] = padded
            self._inside[rows] = self._padded[name]
        self._inside |= {pick: self._text(pick.value, self._inside) for pick in store.picks}
        if store.extra_axes:
            mask = f"{mask}[:{', None' * store.extra_axes}]"
        value = self._text(store.value, self._inside)
        if isinstance(store.value, ast.Constant):
            return f"{values} = {values}.masked_fill({mask}, {value})"
        return f"{values} = {header.imported(draft, at, 'torch.where')}({mask}, {value}, {values})"

    # The user's text

    def _text(self, node: Node, replacements: Replacements) -> str:
        """Return a node as the user wrote it, with some of its parts replaced."""
        if node in replacements:
            return replacements[node]
        found = [part for part in ast.walk(node) if part in replacements]
        text, position = "", start_of(node)
        for part in sorted(
            (part for part in replacements if part in found), key=lambda part: (start_of(part), found.index(part))
        ):
            if start_of(part) >= position:  # and so it is not inside another
                text += self._draft.between(self._at, position, start_of(part)) + replacements[part]
                position = end_of(part)
        return text + self._draft.between(self._at, position, end_of(node))

    def _lines(self, statement: Statement, text: str, last_line: int, with_comments: bool = True) -> list[str]:
        """Return the lines of a statement's new text, out of its indentation and with the comments around it."""
        draft, program = self._draft, self._draft.program
        indent, above = draft.indent(statement), []
        starts_its_line = not draft.between(statement, (statement.line, 0), start_of(statement.node)).strip()
        if with_comments and starts_its_line and statement is not self._at:
            above = draft.lines_above(statement, statement.line)
        elif with_comments and starts_its_line and not self._keeps_first_comment:
            first = draft.first_line(statement, statement.node)
            above = [program.text(statement.file, line).strip() for line in range(first, statement.line)]
        comment = ""
        if last_line == statement.last_line:
            rest = program.text(statement.file, last_line).encode()[end_of(statement.node)[1] :].decode().rstrip()
            comment = rest if rest.lstrip().startswith("#") and with_comments else ""
        lines = [line.rstrip().removeprefix(indent) for line in (text + comment).split("\n")]
        return [*above, *(relevel(line, draft.level(statement), INDENT) for line in lines)]

    @property
    def _keeps_first_comment(self) -> bool:
        """Tell whether the comment above the region is a heading for what follows it too, and so stays."""
        return len(self._region.plan) == 1

    def _header(self, statement: Statement, replacements: Replacements, with_comments: bool) -> list[str]:
        node = statement.node
        if isinstance(node, ast.If):
            test = self._text(node.test, replacements)
            text = f"if ({test}):" if "\n" in test else f"if {test}:"
        else:
            text = f"with {self._text(vars(node)['items'][0].context_expr, {})}:"
        return self._lines(statement, text, statement.line, with_comments)

    def _half(self, plan: list[PlannedStatement], role: Role) -> list[str]:
        """Return the lines that go inside the function, or those that go after its call."""
        replacements = self._inside if role is Role.INSIDE else self._after
        lines: list[str] = []
        for one in plan:
            statement = one.statement
            if one.role is role:
                text = self._text(statement.node, replacements)
                lines += self._lines(
                    statement, text.removeprefix("el") if text.startswith("elif") else text, statement.last_line
                )
            elif one.role is Role.AFTER and role is Role.INSIDE:
                for part in (part for part in one.parts if part is not self._only_part):
                    value = self._bracketed(part)
                    lines += self._lines(statement, f"{self._after[part]} = {value}", 0, with_comments=False)
            elif one.role is Role.SPLIT:
                body, orelse = self._half(one.body, role), self._half(one.orelse, role)
                if role is Role.AFTER and not isinstance(statement.node, ast.If) and self._needs_no_mode(one):
                    lines += body
                elif body or orelse:
                    lines += [*self._header(statement, replacements, role is Role.INSIDE), *indented(body or ["pass"])]
                    lines += ["else:", *indented(orelse)] if orelse else []
        return _trimmed(lines)

    def _needs_no_mode(self, block: PlannedStatement) -> bool:
        """Tell whether the statements that leave a `with torch.no_grad():` meet only the tensors computed in it."""
        computed = {inner for one in block.walk() for part in one.parts for inner in ast.walk(part)}
        after = [inner for one in block.walk() if one.role is Role.AFTER for inner in one.statement.body]
        harmless = all(
            part in computed or not self._kinds.has_graph(statement, part)
            for statement in after
            for part in statement.parts
            if isinstance(part, ast.Name | ast.Attribute) and isinstance(part.ctx, ast.Load)
        )
        calls = [call for statement in after for call in statement.calls if call not in computed]
        return harmless and all(syntax.is_call(call, *_IGNORE_GRADIENT_MODE) for call in calls)

    def _bracketed(self, part: ast.expr) -> str:
        text = self._text(part, self._inside)
        return f"({text})" if "\n" in text and not isinstance(part, ast.Call) else text

    # The function

    @property
    def _only_part(self) -> ast.expr | None:
        """Return the function's one result, if the call can simply stand in its place."""
        region, outputs = self._region, self._interface.outputs
        after = [one for one in region.planned if one.role is Role.AFTER]
        is_last = len(after) == 1 and after[0] is region.plan[-1]
        return outputs[0].part if len(outputs) == 1 and is_last else None

    def _definition(self, name: str) -> list[str]:
        interface, only_part = self._interface, self._only_part
        for output in interface.outputs:
            if output.part and output.part is not only_part:
                self._after[output.part] = self._draft.fresh(self._at, *naming.for_result(self._region, output.part))
        optional = [self._variables[output.path] for output in interface.outputs if output.is_optional]
        body = [" = ".join([*optional, "None"])] if optional else []
        body += self._half(self._region.plan, Role.INSIDE)
        if results := [self._result(output) for output in interface.outputs]:
            last = self._region.plan[-1].statement
            text = results[0] if len(results) == 1 else "(" + ", ".join(results) + ")"
            fits = len(results) == 1 or len(text) <= _LONGEST_LINE
            body += (
                self._lines(last, f"return {', '.join(results)}", 0, False)
                if fits
                else _wrapped("return (", results, ")")
            )
        parameters = ["self", *self._arguments] if interface.is_method else list(self._arguments)
        return [*_wrapped(f"def {name}(", parameters, "):"), *indented(body)]

    def _result(self, output: Output) -> str:
        if output.part and output.part is self._only_part:
            text = self._bracketed(output.part)
            if output.is_detached and isinstance(output.part, ast.BinOp | ast.UnaryOp):
                text = f"({text})"
        else:
            text = self._after[output.part] if output.part else self._variables[output.path]
        if not output.is_detached:
            return text
        may_be_no_tensor = output.is_optional or output.path in self._interface.inputs
        is_tensor = header.imported(self._draft, self._at, "torch.is_tensor") if may_be_no_tensor else ""
        return f"{text}.detach() if {is_tensor}({text}) else {text}" if may_be_no_tensor else f"{text}.detach()"

    def _define(self, lines: list[str]) -> None:
        draft, at, anchor = self._draft, self._at, self._interface.anchor
        if anchor is None and not self._interface.is_method:
            header.add_above(draft, at, lines)
            return
        node = anchor.node if anchor else at.scope.node
        assert isinstance(node, ast.stmt)
        line = draft.first_line(at, node)
        is_first_here = draft.added.setdefault((at.file, f"function above {line}"), lines[1]) == lines[1]
        gap = [""] if is_first_here and draft.program.text(at.file, line - 1).strip() else []
        draft.insert(at, line, [*gap, *lines, ""], draft.indent(at, node.lineno), Order.BEFORE_LINE)

    # The call

    def _call(self, function: str) -> list[str]:
        region, outputs = self._region, self._interface.outputs
        positional = all(is_reference(place.node) for place in region.hoisted)
        arguments = [
            given if position < len(self._interface.inputs) or positional else f"{name}={given}"
            for position, (name, given) in enumerate(self._arguments.items())
        ]
        lines = []
        for one in region.plan:
            if one.role is Role.BEFORE:
                lines += self._lines(one.statement, self._text(one.statement.node, {}), one.statement.last_line)
        lines += self._padding
        if part := self._only_part:
            self._after[part] = f"{function}({', '.join(arguments)})"
            return _trimmed([*lines, *self._half(region.plan, Role.AFTER)])
        targets, fixes = [], []
        for output in outputs:
            target = self._after[output.part] if output.part else output.path
            if output.is_optional:
                target = self._draft.fresh(self._at, f"new_{syntax.last_name(output.path)}")
                value = f"{target}.item()" if output.path in region.numbers else target
                fixes += [f"if {target} is not None:", f"{INDENT}{output.path} = {value}"]
            elif output.path in region.numbers:
                fixes.append(f"{target} = float({target})")
            targets.append(target)
        assignment = f"{', '.join(targets)} = " if targets else ""
        lines += _wrapped(f"{assignment}{function}(", arguments, ")")
        return _trimmed([*lines, *fixes, *self._half(region.plan, Role.AFTER)])


def _trimmed(lines: list[str]) -> list[str]:
    return _trimmed(lines[1:]) if lines[:1] == [""] else lines


def _wrapped(opening: str, items: list[str], closing: str) -> list[str]:
    """Return a bracketed list on one line, or with an item to a line if that would be too long."""
    line = opening + ", ".join(items) + closing
    if len(line) <= _LONGEST_LINE:
        return [line]
    return [opening, *(f"{INDENT}{item}," for item in items), closing]
