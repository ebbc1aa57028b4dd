"""Expressions as one-line text, which is how the vectoriser carries code about."""

import ast
import re
from collections.abc import Iterable, Mapping

ROW = "_row_"  # stands for the row's index until a comprehension gives it a name

_SYMBOLS: dict[type[ast.AST], tuple[str, int]] = {
    ast.Or: ("or", 1), ast.And: ("and", 2), ast.Not: ("not", 3),
    ast.Eq: ("==", 4), ast.NotEq: ("!=", 4), ast.Lt: ("<", 4), ast.LtE: ("<=", 4), ast.Gt: (">", 4),
    ast.GtE: (">=", 4), ast.Is: ("is", 4), ast.IsNot: ("is not", 4), ast.In: ("in", 4), ast.NotIn: ("not in", 4),
    ast.BitOr: ("|", 5), ast.BitXor: ("^", 6), ast.BitAnd: ("&", 7), ast.LShift: ("<<", 8), ast.RShift: (">>", 8),
    ast.Add: ("+", 9), ast.Sub: ("-", 9),
    ast.Mult: ("*", 10), ast.Div: ("/", 10), ast.FloorDiv: ("//", 10), ast.Mod: ("%", 10), ast.MatMult: ("@", 10),
    ast.USub: ("-", 11), ast.UAdd: ("+", 11), ast.Invert: ("~", 11), ast.Pow: ("**", 12),
}  # fmt: skip
_COMPARISON, _ATOM = 4, 13
_OPPOSITES: dict[type[ast.AST], ast.cmpop] = {
    ast.Is: ast.IsNot(), ast.IsNot: ast.Is(), ast.Eq: ast.NotEq(), ast.NotEq: ast.Eq(),
}  # fmt: skip


def parse(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def part(text: str, node: ast.expr) -> str:
    return text.encode()[node.col_offset : node.end_col_offset].decode()


def symbol(operator: ast.AST) -> str:
    return _SYMBOLS[type(operator)][0]


def _binding(text: str) -> int:
    node = parse(text)
    if node.col_offset:
        return _ATOM  # it is in brackets already
    if isinstance(node, ast.BinOp | ast.UnaryOp | ast.BoolOp):
        return _SYMBOLS[type(node.op)][1]
    if isinstance(node, ast.Compare):
        return _COMPARISON
    return 0 if isinstance(node, ast.IfExp | ast.Lambda | ast.NamedExpr) else _ATOM


def bound(text: str, strength: int) -> str:
    return text if _binding(text) >= strength else f"({text})"


def atom(text: str) -> str:
    """The text, in brackets if a `.` or a `[` could not follow it."""
    return bound(text, _ATOM)


def binary(left: str, operator: ast.AST, right: str) -> str:
    sign, strength = _SYMBOLS[type(operator)]
    left_strength = strength + (isinstance(operator, ast.Pow) or strength == _COMPARISON)
    return f"{bound(left, left_strength)} {sign} {bound(right, strength + 1)}"


def unary(operator: ast.unaryop, operand: str) -> str:
    sign, strength = _SYMBOLS[type(operator)]
    return f"{sign}{' ' * isinstance(operator, ast.Not)}{bound(operand, strength)}"


def negated(condition: str) -> str:
    node = parse(condition)
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        return part(condition, node.operand)
    if isinstance(node, ast.Compare) and len(node.ops) == 1 and type(node.ops[0]) in _OPPOSITES:
        return binary(part(condition, node.left), _OPPOSITES[type(node.ops[0])], part(condition, node.comparators[0]))
    return unary(ast.Not(), condition)


def plus(left: str, right: str) -> str:
    if left.isdigit() and right.isdigit():
        return str(int(left) + int(right))
    node = parse(left)
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub) and part(left, node.right) == right:
        return part(left, node.left)
    return right if left == "0" else left if right == "0" else binary(left, ast.Add(), right)


def call(callee: str, *arguments: str) -> str:
    return f"{callee}({', '.join(filter(None, arguments))})"


def method(receiver: str, name: str, *arguments: str) -> str:
    return call(f"{atom(receiver)}.{name}", *arguments)


def is_path(text: str) -> bool:
    return re.fullmatch(r"[^\W\d]\w*(\.\w+)*", text) is not None


def _name(name: str) -> str:
    return rf"(?<![\w.\"']){re.escape(name)}(?![\w\"']|=(?!=))"  # neither an attribute, a key nor a keyword


def mentions(text: str, name: str) -> int:
    return len(re.findall(_name(name), text))


def renamed(text: str, names: Mapping[str, str]) -> str:
    if not names:
        return text
    return re.sub("|".join(map(_name, names)), lambda match: names[match.group()], text)


def unused_name(wanted: Iterable[str], taken: set[str]) -> str:
    """The first of these names that is free, or else the first with a number."""
    names = list(wanted)
    numbered = (f"{names[0]}_{number}" for number in range(2, len(taken) + 3))
    return next(name for name in (*names, *numbered) if name not in taken)


def plurals(name: str) -> list[str]:
    """Names for many of a thing: `states` for `state`, and `s_batch` for `s`."""
    is_noun = len(re.split(r"_", name)[-1]) > 3 and not re.search(r"(s|ed|x|y|h|ing|\d|ll|er|prime|next)$", name)
    return [*([f"{name}s"] if is_noun else []), f"{name.rstrip('_')}_batch", f"all_{name}"]
