"""Follow float arguments through a recorded call, so that they may change on later calls.

The function gets a float that remembers how it was computed from the arguments. Where it meets a tensor, it becomes an
input of the tape. Where it decides something, as in `if rate > 0`, the outcome becomes a condition of the recording.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Formula = Callable[[Sequence[float]], Any]
"""Computes a value from a call's float arguments."""


class NumberConditions:
    """What the float arguments must satisfy for a recording to hold."""

    def __init__(self) -> None:
        self.outcomes: list[tuple[Formula, Any]] = []
        self.is_recording = True

    def require(self, formula: Formula, outcome: Any) -> None:
        if self.is_recording:
            self.outcomes.append((formula, outcome))

    def hold(self, numbers: Sequence[float]) -> bool:
        try:
            return not self.outcomes or all(formula(numbers) == outcome for formula, outcome in self.outcomes)
        except (ArithmeticError, ValueError, TypeError):  # the plain function will raise it in the right place
            return False


class MovingNumber(float):
    """A float argument, or a float that was computed from some."""

    __array_ufunc__ = None  # NumPy's scalars then leave mixed arithmetic to this class
    value: float
    """The plain number, with its own type, which may be one of NumPy's."""
    formula: Formula
    conditions: NumberConditions

    def __new__(cls, value: Any, formula: Formula, conditions: NumberConditions) -> "MovingNumber":
        number = super().__new__(cls, value)
        number.value, number.formula, number.conditions = value, formula, conditions
        return number

    def pinned(self) -> float:
        """Return the plain value, which from now on must be the same on every replay."""
        self.conditions.require(self.formula, self.value)
        return self.value

    def __getattr__(self, name: str) -> Any:
        """Offer what a NumPy scalar has and a float lacks, such as `item`."""
        if name.startswith("__") or not hasattr(self.value, name):
            raise AttributeError(f"{type(self.value).__name__!r} object has no attribute {name!r}")
        return getattr(self.pinned(), name)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self.value), (self.pinned(),)


def apply(function: Callable[..., Any], *operands: Any) -> Any:
    """Call a pure function of numbers, of which some are moving, and keep track of the result."""
    conditions = next(each.conditions for each in operands if isinstance(each, MovingNumber))
    result = function(*(each.value if isinstance(each, MovingNumber) else each for each in operands))

    def formula(numbers: Sequence[float]) -> Any:
        return function(*(each.formula(numbers) if isinstance(each, MovingNumber) else each for each in operands))

    if isinstance(result, float | np.float32) and conditions.is_recording:
        conditions.require(lambda numbers: type(formula(numbers)), type(result))  # it may raise, or turn complex
        return MovingNumber(result, formula, conditions)
    if hasattr(result, "__len__"):  # an array has no simple equality, so hold on to what it was made from
        for each in operands:
            if isinstance(each, MovingNumber):
                each.pinned()
    else:
        conditions.require(formula, result)
    return result


def _unary(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *options: apply(function, self, *options)


def _binary(function: Callable[..., Any], *, reflected: bool = False) -> Callable[..., Any]:
    def method(self: MovingNumber, other: Any) -> Any:
        if hasattr(other, "__torch_function__"):
            return NotImplemented
        return apply(function, other, self) if reflected else apply(function, self, other)

    return method


def _pinning(name: str) -> Callable[..., Any]:
    def method(self: MovingNumber, *args: Any) -> Any:
        member = getattr(self.pinned(), name)
        return member(*args) if callable(member) else member

    return method


def _install_methods() -> None:
    for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
        setattr(MovingNumber, f"__{name}__", _binary(getattr(operator, name)))
        setattr(MovingNumber, f"__r{name}__", _binary(getattr(operator, name), reflected=True))
    for name in ("lt", "le", "gt", "ge", "eq", "ne"):
        setattr(MovingNumber, f"__{name}__", _binary(getattr(operator, name)))
    for function in (operator.neg, operator.pos, abs, bool, int, round):
        setattr(MovingNumber, f"__{function.__name__}__", _unary(function))
    for name in ("float", "hash", "repr", "str", "format", "trunc", "floor", "ceil", "divmod", "rdivmod"):
        setattr(MovingNumber, f"__{name}__", _pinning(f"__{name}__"))
    for name in ("is_integer", "as_integer_ratio", "conjugate", "hex"):
        setattr(MovingNumber, name, _pinning(name))
    MovingNumber.real = property(_pinning("real"))  # type: ignore[assignment,method-assign]


_install_methods()
