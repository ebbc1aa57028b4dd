"""What is computed for one element: a small tree of arithmetic over the elements of views."""

from collections.abc import Iterator
from typing import Any

import torch

from hotloop.capture.tape import View

NATIVE_DTYPES = (torch.float32, torch.float64, torch.int64, torch.int32, torch.uint8, torch.bool)
_COSTS = {"constant": 0, "div": 4, "sqrt": 4, "exp": 20, "log": 25, "tanh": 30}


class NotNative(Exception):
    """An operator has no native form for these arguments, so PyTorch will run it."""


class Expression:
    """An operation and its operands. Python's arithmetic on expressions builds larger ones."""

    def __init__(self, operation: str, dtype: torch.dtype, *operands: "Expression") -> None:
        if dtype not in NATIVE_DTYPES:
            raise NotNative
        self.operation, self.dtype, self.operands = operation, dtype, operands

    def to(self, dtype: torch.dtype) -> "Expression":
        if dtype == torch.uint8 and self.dtype.is_floating_point:  # a direct conversion would be to a signed byte
            return self.to(torch.int32).to(dtype)
        return self if dtype == self.dtype else Expression("convert", dtype, self)

    def like(self, other: "Operand") -> "Expression":
        """Return a number as a constant of this expression's dtype, and an expression as it is."""
        return other if isinstance(other, Expression) else Constant(other, self.dtype)

    def apply(self, operation: str, *others: "Operand") -> "Expression":
        return Expression(operation, self.dtype, self, *map(self.like, others))

    def compare(self, relation: str, other: "Operand") -> "Expression":
        return Expression(relation, torch.bool, self, self.like(other))

    def is_nan(self) -> "Expression":
        return self.compare("ne", self)

    def loads(self) -> Iterator["Load"]:
        for operand in self.operands:
            yield from operand.loads()

    def cost(self) -> int:
        """Estimate how many instructions this takes."""
        return _COSTS.get(self.operation, 1) + sum(operand.cost() for operand in self.operands)

    def __add__(self, other: "Operand") -> "Expression":
        return self.apply("add", other)

    def __sub__(self, other: "Operand") -> "Expression":
        return self.apply("sub", other)

    def __mul__(self, other: "Operand") -> "Expression":
        return self if other == 1 else self.apply("mul", other)

    def __truediv__(self, other: "Operand") -> "Expression":
        return self.apply("div", other)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: float) -> "Expression":
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> "Expression":
        return self.like(other) / self

    def __neg__(self) -> "Expression":
        return self.apply("neg")

    def __abs__(self) -> "Expression":
        return self.apply("abs")

    def __and__(self, other: "Operand") -> "Expression":
        return self.apply("and", other)

    def __or__(self, other: "Operand") -> "Expression":
        return self.apply("or", other)

    def __invert__(self) -> "Expression":
        return self.apply("xor", -1)

    def __lt__(self, other: "Operand") -> "Expression":
        return self.compare("lt", other)

    def __le__(self, other: "Operand") -> "Expression":
        return self.compare("le", other)

    def __gt__(self, other: "Operand") -> "Expression":
        return self.compare("gt", other)

    def __ge__(self, other: "Operand") -> "Expression":
        return self.compare("ge", other)


Operand = Expression | float


class Constant(Expression):
    """The same number for every element."""

    def __init__(self, value: float, dtype: torch.dtype) -> None:
        super().__init__("constant", dtype)
        self.value = value


class Load(Expression):
    """The element of a view, broadcast as in PyTorch. With a `shift`, it is the one so many places further on."""

    def __init__(self, view: View, shift: Expression | None = None) -> None:
        super().__init__("load", view.dtype, *(() if shift is None else (shift,)))
        self.view = view

    def loads(self) -> Iterator["Load"]:
        yield self
        yield from super().loads()


def where(condition: Expression, if_true: Operand, if_false: Operand) -> Expression:
    """Choose between two operands, of which at least one is an expression."""
    typed: Any = if_true if isinstance(if_true, Expression) else if_false
    return Expression("select", typed.dtype, condition, typed.like(if_true), typed.like(if_false))


def maximum(left: Expression, right: Operand) -> Expression:
    """Return the larger of two values, or NaN if either is NaN."""
    return where((left > right) | left.is_nan(), left, right)


def minimum(left: Expression, right: Operand) -> Expression:
    """Return the smaller of two values, or NaN if either is NaN."""
    return where((left < right) | left.is_nan(), left, right)


def clamp(value: Expression, lowest: Operand, highest: Operand) -> Expression:
    """Limit a value to bounds that are not NaN. A value that is NaN stays so."""
    value = where(value < lowest, lowest, value)
    return where(value > highest, highest, value)
