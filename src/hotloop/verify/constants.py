"""Work out the numbers that a version's source fixes: its literals, its settings, and the limits that it sets."""

import ast
import contextlib
import operator
import re
from collections.abc import Callable, Iterator
from typing import Any

from hotloop.source import syntax
from hotloop.source.program import Statement
from hotloop.verify import inert
from hotloop.verify.edits import Listing

_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: operator.pow,
}
_LIMITING_CALL = re.compile(r"^(min|max|minimum|maximum|fmin|fmax|nan_to_num_?|hardtanh)$|^(clip|clamp)")
_LIMITING_OPTIONS = ("maxlen", "maxsize", "clipnorm", "clipvalue", "global_clipnorm", "beta", "delta")
_NOT_LIMITS = ("dim", "axis", "keepdim", "keepdims", "out", "key", "dtype", "foreach")
_MIRRORED = {"Gt": "Lt", "GtE": "LtE", "Lt": "Gt", "LtE": "GtE"}
_SMALL_WHOLE_NUMBERS = (0, 1, 2)  # these serve as indexes, axes and squares everywhere


class Constants:
    """The settings of one version. A setting is a variable or an attribute that training never assigns."""

    def __init__(self, side: Listing) -> None:
        self._values: dict[str, list[ast.expr]] = {}
        self._moving: set[str] = set()
        for statement in side.statements:
            node = statement.node
            names = set(map(syntax.last_name, statement.assigns))
            if not side.is_setup(statement) or statement.loops or statement.is_loop:
                self._moving |= names
            elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value and len(names) == 1:
                self._values.setdefault(names.pop(), []).append(node.value)

    def is_setting(self, name: str) -> bool:
        return name in self._values and name not in self._moving

    def value_of(self, node: ast.AST, depth: int = 5) -> object | None:
        """The value of an expression of literals and settings, or its text if that is all we know. Otherwise None."""
        if isinstance(node, ast.Constant):
            return node.value if isinstance(node.value, int | float) else repr(node.value)
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            return self._fold(ast.Sub(), [ast.Constant(0), node.operand], depth)
        if isinstance(node, ast.BinOp):
            return self._fold(node.op, [node.left, node.right], depth)
        if isinstance(node, ast.Call) and syntax.is_call(node, "int", "float") and len(node.args) == 1:
            return self.value_of(node.args[0], depth)
        if isinstance(node, ast.Tuple | ast.List):
            items = tuple(self.value_of(item, depth) for item in node.elts)
            return None if None in items else items
        name = syntax.last_name(syntax.path_of(node) or "")
        if not name or name in self._moving or (isinstance(node, ast.Name) and name not in self._values):
            return None
        assigned = self._values.get(name, [])
        value = self.value_of(assigned[0], depth - 1) if len(assigned) == 1 and depth else None
        return name if value is None else value

    def limits_in(self, statement: Statement) -> Iterator[tuple[str, object]]:
        """Yield the kind and the value of each bound, which has no effect until the run comes up against it."""
        for part in statement.parts:
            for kind, bound in _bounds_of(part):
                if (value := self.value_of(bound)) is not None and not (kind != "limit" and value == 0):
                    yield kind, value
            if is_limiting(part) and isinstance(part, ast.Call) and "grad" in syntax.called_name(part):
                yield "limit", syntax.called_name(part)

    def _fold(self, operation: ast.operator, operands: list[ast.expr], depth: int) -> object | None:
        left, right = (self.value_of(operand, depth) for operand in operands)
        if left is None or right is None:
            return None
        if isinstance(left, int | float) and isinstance(right, int | float) and type(operation) in _ARITHMETIC:
            with contextlib.suppress(ArithmeticError):
                folded: object = _ARITHMETIC[type(operation)](float(left), float(right))
                return folded
        return f"({left} {type(operation).__name__} {right})"


def is_limiting(node: ast.AST) -> bool:
    """Whether this is a call such as `clip` or `max(x, floor)`."""
    if not isinstance(node, ast.Call) or not _LIMITING_CALL.search(syntax.called_name(node)):
        return False
    is_reduction = syntax.called_name(node) in ("min", "max") and (syntax.receiver(node) or len(node.args) < 2)
    return not is_reduction


def literals_in(statement: Statement) -> set[float]:
    """The numbers written in a statement, other than the small ones and those of options for speed."""
    return {
        float(part.value)
        for part in statement.parts
        if isinstance(part, ast.Constant) and isinstance(part.value, int | float)
        if part.value not in _SMALL_WHOLE_NUMBERS and abs(part.value) < 1e300
        if not inert.is_in_speed_option(statement, part)
    }


def _bounds_of(node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    if isinstance(node, ast.Call) and is_limiting(node):
        options = [keyword.value for keyword in node.keywords if keyword.arg not in _NOT_LIMITS]
        yield from (("limit", argument) for argument in (*node.args, *options))
    elif isinstance(node, ast.keyword) and node.arg in _LIMITING_OPTIONS:
        yield "limit", node.value
    elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mod) and not isinstance(node.left, ast.Constant):
        yield "period", node.right
    elif isinstance(node, ast.Slice) and isinstance(node.lower, ast.UnaryOp):
        yield "window", node.lower
    elif isinstance(node, ast.Compare):
        operands = [node.left, *node.comparators]
        for index, relation in enumerate(node.ops):
            name = type(relation).__name__
            if name in _MIRRORED:
                yield name, operands[index + 1]
                yield _MIRRORED[name], operands[index]
