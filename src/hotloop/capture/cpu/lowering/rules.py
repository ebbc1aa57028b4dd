"""The table of rules, and what a rule writes its statements with."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from math import prod
from typing import Any, TypeVar

import torch

from hotloop.capture.cpu.expression import NATIVE_DTYPES, Expression, Load, NotNative
from hotloop.capture.cpu.statements import Assignment, LoweredStep
from hotloop.capture.tape import CPU, Assertion, Buffer, Operator, Storage, View

Rule = TypeVar("Rule", bound=Callable[..., None])
RULES: dict[str, Callable[..., None]] = {}
"""By an operator's name. A rule takes a `Lowering` and the operator's own arguments."""

_FOREACH = "_foreach_"
_MOST_SUMMED = 1 << 20  # values: in longer running sums, float32 loses more than PyTorch's own way of adding does


def rule(*names: str) -> Callable[[Rule], Rule]:
    """Register a rule for these operators, and for their in-place and `_foreach_` forms."""

    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


class Lowering:
    """The statements that stand for one operator, as its rule writes them."""

    def __init__(self, targets: Sequence[View]) -> None:
        self.targets = targets
        self.steps: list[LoweredStep] = []

    @property
    def target(self) -> View:
        return self.targets[0]

    def assign(self, target: View, value: Expression) -> None:
        self.steps.append(Assignment(target, value))

    def finish(self, value: Expression) -> None:
        """Assign the operator's result."""
        self.assign(self.target, value)

    def store(self, value: Expression, shape: Sequence[int]) -> View:
        """Return a temporary that holds a value, so that it is computed only once."""
        temporary = View.of_new_buffer(shape, value.dtype, CPU)
        self.assign(temporary, value)
        return temporary

    def reduce_into(self, target: View, reduction: str, value: Expression, shape: Sequence[int]) -> None:
        """Take the "sum", "max" or "min" over each axis along which the target is broadcast."""
        if prod(shape) > _MOST_SUMMED * target.numel:
            raise NotNative
        self.steps.append(Assignment(target, value, shape, reduction))

    def reduce(self, reduction: str, value: Expression, shape: Sequence[int], axes: Sequence[int]) -> View:
        """Return a temporary with the reduction over some axes, which it keeps with a size of 1."""
        kept = [1 if axis in axes else size for axis, size in enumerate(shape)]
        temporary = View.of_new_buffer(kept, value.dtype, CPU)
        self.reduce_into(temporary, reduction, value, shape)
        return temporary

    def require(self, condition: Expression, shape: Sequence[int], error: type[Exception], message: str) -> None:
        """Raise an error unless a condition holds at every index."""
        self.steps.append(Assertion(self.reduce("min", condition, shape, range(len(shape))), error, message))


def positions(shape: Sequence[int], axis: int) -> Load:
    """Return each element's index along one axis."""
    buffer = Buffer(shape[axis], torch.int64, CPU, Storage.FIXED, torch.arange(shape[axis], device=CPU))
    return Load(View(buffer, 0, tuple(shape), tuple(int(each == axis) for each in range(len(shape)))))


def axis_of(dim: int, view: View) -> int:
    """Return an operator's `dim`, which may count from the end, as an axis of a view that has some."""
    if not view.shape:
        raise NotNative
    return dim % len(view.shape)


def lower(steps: Sequence[Operator | Assertion]) -> list[LoweredStep]:
    """Replace each operator that has a native form by its statements."""
    lowered: list[LoweredStep] = []
    for step in steps:
        try:
            lowered += [step] if isinstance(step, Assertion) else _lower_operator(step)
        except NotNative:
            lowered.append(step)
    return lowered


def _lower_operator(operator: Operator) -> list[LoweredStep]:
    function = RULES.get(operator.name.removeprefix(_FOREACH).removesuffix("_"))
    views = (*operator.reads, *operator.writes)
    if function is None or any(view.dtype not in NATIVE_DTYPES or not view.numel for view in views):
        raise NotNative
    steps = []
    for targets, args in _single_calls(operator):
        lowering = Lowering(targets)
        try:
            inspect.signature(function).bind(lowering, *args, **operator.kwargs)
        except TypeError:  # an overload that the rule does not know, such as one with `out=`
            raise NotNative from None
        function(lowering, *args, **operator.kwargs)
        steps += lowering.steps
    return steps


def _single_calls(operator: Operator) -> Iterator[tuple[list[View], Sequence[Any]]]:
    """Yield the targets and the arguments of an operator, or of each call that a `_foreach_` one stands for."""
    if not operator.name.startswith(_FOREACH):
        yield operator.writes, operator.args
        return
    for index, target in enumerate(operator.writes):
        yield [target], [each[index] if isinstance(each, list) else each for each in operator.args]
