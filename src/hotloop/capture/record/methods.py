"""Watch PyTorch's Python API for what never reaches an operator, or reaches it too late to be understood."""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from hotloop.capture.record.arrays import WatchedArray, unwatched
from hotloop.capture.record.gradients import GradientRecorder
from hotloop.capture.record.inputs import InputRecorder
from hotloop.capture.record.numbers import MovingNumber
from hotloop.capture.record.operators import READS_A_VALUE, RETURN_THE_TENSOR, OperatorRecorder
from hotloop.capture.record.returns import ReturnRecorder
from hotloop.capture.tape import Assertion, has_nested, replace_nested

_READS = {"item", "tolist", "__float__", "__int__"}
_OPAQUE_READS = {"__array__", "__dlpack__", "__repr__", "__format__", "__reduce_ex__", "__deepcopy__", "data_ptr"}
_OPAQUE_READS |= {"apply_", "map_", "map2_", "storage", "untyped_storage", "const_data_ptr"}
_CONSTRUCTORS = (torch.tensor, torch.as_tensor, torch.asarray)
_NUMPY_DTYPES: dict[type, torch.dtype] = {np.float32: torch.float32, np.float64: torch.float64}
_CLAMPS = {"clamp", "clip"}
# These give the same result for a float as for a tensor that holds it. In-place and reflected forms count too.
_TAKE_TENSORS = {"add", "sub", "mul", "div", "truediv", "lt", "le", "gt", "ge", "lerp", "clamp_min", "clamp_max"}
_TAKE_TENSORS |= {prefix + name for name in ("add", "sub", "mul", "div", "truediv") for prefix in "ri"} | _CLAMPS


class MethodRecorder(TorchFunctionMode):
    """Sees each call of a torch function, a tensor's method or a tensor's property."""

    def __init__(
        self, operators: OperatorRecorder, inputs: InputRecorder, gradients: GradientRecorder, returns: ReturnRecorder
    ) -> None:
        super().__init__()
        self._operators, self._inputs, self._gradients, self._returns = operators, inputs, gradients, returns

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = getattr(func, "__name__", "")
        if self._operators.is_paused or self._operators.refusal is not None:
            return func(*args, **kwargs)
        if name in _READS or name in _OPAQUE_READS or name in ("__bool__", "numpy"):
            with self._operators.paused():
                value = func(*args, **kwargs)
            with self._operators.noting_refusals():
                return self._on_read(name, args[0], value)
            return value
        if getattr(func, "__self__", None) is torch._C.TensorBase.grad:
            self._gradients.note_use(args[0])
        elif name == "backward" or func is torch.autograd.grad:
            self._gradients.note_backward(args[0], keeps_graph=kwargs.get("retain_graph") or kwargs.get("create_graph"))
        elif func is torch.nn.functional.one_hot:
            func = _one_hot
        elif func in _CONSTRUCTORS and args and isinstance(args[0], WatchedArray | MovingNumber):
            return self._convert(func, *args, **kwargs)
        return self._call(func, name, args, kwargs)

    def _call(self, func: Any, name: str, args: Any, kwargs: Any) -> Any:
        if name in ("__getitem__", "__setitem__") and has_nested(args[1], WatchedArray):
            self._inputs.on_indexing()
            args = args[0], replace_nested(args[1], WatchedArray, self._tensor_of_array), *args[2:]
        if name == "tensor_split" and has_nested((args[1:], kwargs), torch.Tensor):  # it reads them without an operator
            self._operators.refuse(READS_A_VALUE, "Give the places to split at as integers.")
        if has_nested((args, kwargs), WatchedArray):
            self._inputs.on_numpy_work()
        if has_nested((args, kwargs), MovingNumber):
            args, kwargs = self._resolve_numbers(name.strip("_"), args, kwargs)
        is_indexing = name in ("__getitem__", "__setitem__") and type(args[1]) is tuple
        self._inputs.current_arguments = [*args[1], *args[2:]] if is_indexing else [*args, *kwargs.values()]
        try:
            return func(*args, **kwargs)
        finally:
            self._inputs.current_arguments = None

    def _on_read(self, name: str, tensor: torch.Tensor, value: Any) -> Any:
        if name == "numpy":
            return self._inputs.array_of(value, self._operators.view_of(tensor))
        if name in _READS:
            self._returns.note_read(name, self._operators.view_of(tensor.clone()), value)
        elif name == "__bool__" and (message := _validation_message(sys._getframe(1))) is not None:
            self._operators.steps.append(Assertion(self._operators.view_of(tensor), ValueError, message))
        else:
            self._operators.refuse(READS_A_VALUE, RETURN_THE_TENSOR)
        return value

    def _convert(self, constructor: Any, data: Any, dtype: Any = None, device: Any = None, **options: Any) -> Any:
        """Make a tensor of an argument with operators that can be recorded, which the constructor's own are not."""
        if any(options.values()):
            return self._call(constructor, "tensor", (data,), {"dtype": dtype, "device": device, **options})
        device = device or torch.get_default_device()
        if isinstance(data, MovingNumber):
            dtype = dtype or _NUMPY_DTYPES.get(type(data.value), torch.get_default_dtype())
            return self._tensor_of_number(data).to(device, dtype, copy=True)
        return self._tensor_of_array(data).to(device, dtype, copy=constructor is torch.tensor)

    def _tensor_of_array(self, array: WatchedArray) -> torch.Tensor:
        return torch.from_numpy(unwatched(array))

    def _tensor_of_number(self, number: float) -> torch.Tensor:
        if isinstance(number, MovingNumber):
            return self._inputs.number_tensor(number.value, number.formula)
        return torch.scalar_tensor(number, dtype=torch.float64, device="cpu")

    def _resolve_numbers(self, name: str, args: Any, kwargs: Any) -> Any:
        """Turn moving numbers into tensors where the function takes either. Elsewhere they must keep their values."""
        first: Any = args[0] if args else None
        takes_tensors = name in _TAKE_TENSORS and isinstance(first, torch.Tensor)
        if not takes_tensors or first.dtype not in (torch.float32, torch.float64):
            return replace_nested((args, kwargs), MovingNumber, MovingNumber.pinned)

        def tensor_of(number: float) -> torch.Tensor:
            return self._tensor_of_number(number).to(first.device, first.dtype)

        if isinstance(kwargs.get("alpha"), MovingNumber) and len(args) == 2:
            others = {key: value for key, value in kwargs.items() if key != "alpha"}
            other = replace_nested(args[1], MovingNumber, tensor_of)
            return (first, other * tensor_of(kwargs["alpha"])), others
        converted: Any = int | float if name in _CLAMPS else MovingNumber  # both bounds must be of one kind
        return replace_nested((args, kwargs), converted, tensor_of)


def _one_hot(tensor: torch.Tensor, num_classes: int = -1) -> torch.Tensor:
    """PyTorch's own reads the largest index into Python, to check it. `scatter_` makes the same check by itself."""
    if num_classes < 1 or tensor.dtype != torch.int64:
        one_hot: Callable[..., torch.Tensor] = torch.nn.functional.one_hot
        return one_hot(tensor, num_classes)
    return tensor.new_zeros((*tensor.shape, num_classes)).scatter_(-1, tensor.unsqueeze(-1), 1)


def _validation_message(frame: FrameType | None) -> str | None:
    """If a distribution is testing its parameters or a sample, return the error that it would raise."""
    while frame is not None and frame.f_globals["__name__"] in (__name__, "torch.overrides", "torch._tensor"):
        frame = frame.f_back
    if frame is None or frame.f_globals["__name__"] != "torch.distributions.distribution":
        return None
    names = frame.f_locals
    distribution = type(names["self"]).__name__
    if frame.f_code.co_name == "__init__":
        expected = f"parameter {names['param']} of distribution {distribution} to satisfy the constraint"
        return f"Expected {expected} {names['constraint']!r}, but found invalid values"
    return (
        f"Expected value argument to be within the support of the distribution {distribution}, but found invalid values"
    )
