"""Work out how to build a call's return value anew from the tape's results."""

import ast
import copy
from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any

import numpy as np
import torch

from hotloop.capture.arguments import CONSTANTS, FLOATS, CallArguments, parts_of
from hotloop.capture.guard.trace import LineTrace
from hotloop.capture.record.arrays import WatchedArray, unwatched
from hotloop.capture.record.gradients import GradientRecorder
from hotloop.capture.record.inputs import NUMPY_WORK, USE_TENSORS, InputRecorder
from hotloop.capture.record.numbers import MovingNumber
from hotloop.capture.record.operators import READS_A_VALUE, RETURN_THE_TENSOR, OperatorRecorder
from hotloop.capture.record.source import returned_expression
from hotloop.capture.refusal import CaptureRefused
from hotloop.capture.tape import Buffer, Storage, View

ResultBuilder = Callable[[Sequence[torch.Tensor], CallArguments], Any]
"""Builds a return value from the tape's results and the call's arguments. It shares no memory with the former."""

ArgumentReader = Callable[[CallArguments], torch.Tensor]


class ReturnRecorder:
    """Describes a return value. It may hold `x.item()`, if that is written in the `return` statement itself.

    Python can do anything with a number that it has read. Only in that place is it plain that it does nothing.
    """

    def __init__(
        self,
        operators: OperatorRecorder,
        inputs: InputRecorder,
        gradients: GradientRecorder,
        trace: LineTrace,
        code: CodeType,
        argument_readers: dict[Buffer, ArgumentReader],
    ) -> None:
        self.results: list[View] = []
        self.views_of_arguments: dict[int, ArgumentReader] = {}
        """By the id of each returned tensor that lies in an argument, how to take the same view of another call's."""
        self._argument_readers = argument_readers
        self._code = code
        self._operators, self._inputs, self._gradients, self._trace = operators, inputs, gradients, trace
        self._reads: list[tuple[str, View, Any]] = []
        self._expression: ast.expr | None = None

    def note_read(self, method: str, view: View, value: Any) -> None:
        frame = self._trace.current_frame()
        expression = returned_expression(frame) if frame is not None and frame.f_code is self._code else None
        if expression is None or len(self._reads) >= _count_reads(expression):
            raise CaptureRefused(READS_A_VALUE, RETURN_THE_TENSOR)
        self._expression = expression
        self._reads.append((method, view, value))

    def describe(self, value: Any) -> ResultBuilder:
        if self._expression is not None and len(self._reads) != _count_reads(self._expression):
            raise CaptureRefused(READS_A_VALUE, RETURN_THE_TENSOR)
        return self._describe(value, self._expression)

    def _describe(self, value: Any, expression: ast.expr | None) -> ResultBuilder:
        if _is_read(expression):
            return self._describe_read(value)
        if isinstance(value, torch.Tensor):
            return self._describe_tensor(value)
        if isinstance(value, WatchedArray):
            return self._describe_array(unwatched(value))
        if isinstance(value, MovingNumber):
            return lambda results, arguments: value.formula(arguments.numbers)
        if type(value) in CONSTANTS or type(value) in FLOATS or isinstance(value, torch.Size):
            return lambda results, arguments: value
        return self._describe_container(value, expression)

    def _describe_read(self, returned: Any) -> ResultBuilder:
        """The value that was read may have been converted since, as in `int(x.item())`."""
        method, view, value = self._reads.pop(0)
        convert = type(returned)
        if convert not in (float, int, bool, list) or repr(convert(value)) != repr(returned):
            raise CaptureRefused(READS_A_VALUE, RETURN_THE_TENSOR)
        read, index = getattr(torch.Tensor, method), self._add(view)
        return lambda results, arguments: convert(read(results[index]))

    def _describe_tensor(self, tensor: torch.Tensor) -> ResultBuilder:
        if self._gradients.can_backpropagate(tensor):
            way_out = "Detach it or use `torch.no_grad()`, or call `backward()` inside the function."
            raise CaptureRefused("it returns a tensor that gradients can still flow through", way_out)
        view = self._operators.view_of(tensor)
        if read := self._argument_readers.get(view.buffer):  # as in `state = torch.FloatTensor(state)`
            take_view = self.views_of_arguments[id(tensor)] = lambda arguments: view.over(read(arguments))
            return lambda results, arguments: take_view(arguments)
        index = self._add(view)
        return lambda results, arguments: results[index].clone()

    def _describe_array(self, array: np.ndarray[Any, Any]) -> ResultBuilder:
        view = self._inputs.view_of_array(array)
        if view is None:
            raise CaptureRefused(NUMPY_WORK, USE_TENSORS)
        index = self._add(view)
        return lambda results, arguments: results[index].numpy().copy()

    def _describe_container(self, value: Any, expression: ast.expr | None) -> ResultBuilder:
        children = parts_of(value)
        if children is None:
            way_out = "Return tensors, or tuples, dicts or dataclasses of them."
            raise CaptureRefused(f"it returns an object of the class `{type(value).__name__}`", way_out)
        expressions: Sequence[ast.expr | None] = _elements(expression) or [None] * len(children)
        if len(expressions) != len(children):
            raise CaptureRefused(READS_A_VALUE, RETURN_THE_TENSOR)
        builders = [self._describe(*pair) for pair in zip(children.values(), expressions, strict=True)]
        assemble = _assembler(value, list(children))
        return lambda results, arguments: assemble([build(results, arguments) for build in builders])

    def _add(self, view: View) -> int:
        if view.buffer.storage is not Storage.TEMPORARY:
            reason = "it returns memory that it did not make, such as a weight or a gradient"
            raise CaptureRefused(reason, "Return a clone.")
        self.results.append(view)
        return len(self.results) - 1


def _assembler(example: Any, keys: list[Any]) -> Callable[[list[Any]], Any]:
    """Return a function that puts a list of values in a container like the example."""
    kind = type(example)
    if kind is dict:
        return lambda values: dict(zip(keys, values, strict=True))
    if isinstance(example, tuple | list):
        return getattr(kind, "_make", kind)
    template = copy.copy(example)

    def fill(values: list[Any]) -> Any:
        instance = copy.copy(template)
        for key, value in zip(keys, values, strict=True):
            object.__setattr__(instance, key, value)
        return instance

    return fill


def _is_read(expression: ast.expr | None) -> bool:
    """Whether an expression is `x.item()`, `x.tolist()`, `float(x)` or `int(x)`, or one of them inside another."""
    match expression:
        case ast.Call(func=ast.Attribute(attr="item" | "tolist")):
            return True
        case ast.Call(func=ast.Name(id="float" | "int"), args=[argument]):
            return _is_read(argument) or not any(map(_may_read, ast.walk(argument)))
    return False


def _may_read(node: ast.AST) -> bool:
    """Whether a node names something that turns a tensor into a number."""
    if isinstance(node, ast.Attribute):
        return node.attr in ("item", "tolist")
    return isinstance(node, ast.Name) and node.id in ("float", "int", "math")


def _elements(expression: ast.expr | None) -> Sequence[ast.expr]:
    """Return the parts of a literal tuple, list or dict, unless it unpacks something."""
    if isinstance(expression, ast.Tuple | ast.List):
        return [] if any(isinstance(each, ast.Starred) for each in expression.elts) else expression.elts
    if isinstance(expression, ast.Dict) and None not in expression.keys:
        return expression.values
    return []


def _count_reads(expression: ast.expr) -> int:
    return 1 if _is_read(expression) else sum(map(_count_reads, _elements(expression)))
