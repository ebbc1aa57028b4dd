"""Write each ATen operator of a call on the tape, those of the backward passes included."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from hotloop.capture.guard.trace import LineTrace
from hotloop.capture.refusal import PASS_IT_IN, CaptureRefused, as_refusal
from hotloop.capture.tape import (
    Assertion,
    Buffer,
    Operator,
    Storage,
    View,
    as_sequence,
    find_nested,
    has_mask,
    replace_nested,
)

aten = torch.ops.aten
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
READS_A_VALUE = "it reads a tensor's value into Python"
RETURN_THE_TENSOR = "Return the tensor and read it outside, or choose with `torch.where`."
# These update their running statistics without declaring it.
_BATCH_NORMS = {"native_batch_norm", "cudnn_batch_norm", "miopen_batch_norm"}


class OperatorRecorder(TorchDispatchMode):
    """Sees each operator as it runs. It never disturbs the call: what it cannot record, it notes in `refusal`."""

    def __init__(self, trace: LineTrace) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.steps: list[Operator | Assertion] = []
        self.refusal: CaptureRefused | None = None
        self.is_paused = False
        self.skips_writes = False
        self.on_new_tensor: Any = None
        """Called with each tensor that is made from Python or NumPy data, to give it a place on the tape."""
        self.read_only: set[Buffer] = set()
        self._trace = trace
        self._alive: list[Any] = []  # so that no address is used twice during the call
        # Arguments may be slices of one storage, so a storage can hold several buffers, each with its first element.
        self._buffers: dict[int, list[tuple[Buffer, int]]] = defaultdict(list)
        self._known: dict[tuple[int, int], tuple[Buffer, int]] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first operator would import Dynamo, which takes seconds

    def refuse(self, reason: str, way_out: str = "") -> None:
        if self.refusal is None:
            self.refusal = CaptureRefused(reason, way_out, self._trace.current_place())

    @contextmanager
    def noting_refusals(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            refusal = as_refusal(error)
            self.refuse(refusal.reason, refusal.way_out)

    @contextmanager
    def paused(self) -> Iterator[None]:
        was_paused, self.is_paused = self.is_paused, True
        try:
            yield
        finally:
            self.is_paused = was_paused

    def add_storage(self, tensor: torch.Tensor, storage: Storage = Storage.TEMPORARY) -> View:
        """Make a buffer of all the memory behind a tensor."""
        memory = tensor.untyped_storage()
        if storage is Storage.FIXED and self._buffers[memory._cdata]:
            self._known[_key(tensor)] = self._buffers[memory._cdata][0]
            return self.view_of(tensor)
        buffer = Buffer(memory.nbytes() // tensor.element_size(), tensor.dtype, tensor.device, storage)
        if storage is Storage.FIXED:
            with self.paused():
                buffer.memory = torch.empty(0, dtype=tensor.dtype, device=tensor.device).set_(memory)
        return self._register(tensor, buffer, 0)

    def add_per_call(self, tensor: torch.Tensor) -> View:
        """Make a buffer that starts at a tensor's first element, wherever a later call's tensor may lie."""
        if _key(tensor) in self._known:
            reason = "one tensor reaches it in two ways, such as twice among the arguments"
            raise CaptureRefused(reason, "Pass a clone for one of the two.")
        _require_plain(tensor)
        buffer = Buffer(0, tensor.dtype, tensor.device, Storage.PER_CALL)
        buffer.size = View(buffer, 0, tuple(tensor.shape), tensor.stride()).span
        return self._register(tensor, buffer, int(tensor.storage_offset()))

    def add_alias(self, tensor: torch.Tensor, buffer: Buffer, offset: int) -> View:
        """Note that a tensor with a storage of its own lies in a known buffer, as one made from a NumPy view does."""
        return self._register(tensor, buffer, int(tensor.storage_offset()) - offset)

    def view_of(self, tensor: torch.Tensor) -> View:
        _require_plain(tensor)
        buffer, start = self._locate(tensor)
        view = View(buffer, int(tensor.storage_offset()) - start, tuple(tensor.shape), tensor.stride())
        if tensor.dtype != buffer.dtype or (view.numel and not 0 <= view.offset <= buffer.size - view.span):
            raise CaptureRefused("it resizes a tensor, or reads its memory as another type")
        return view

    def _register(self, tensor: torch.Tensor, buffer: Buffer, start: int) -> View:
        memory = tensor.untyped_storage()
        self._alive.append(memory)
        self._buffers[memory._cdata].append((buffer, start))
        self._known[_key(tensor)] = buffer, start
        return self.view_of(tensor)

    def _locate(self, tensor: torch.Tensor) -> tuple[Buffer, int]:
        candidates = self._buffers[tensor.untyped_storage()._cdata]
        if len(candidates) == 1:
            return candidates[0]
        if _key(tensor) in self._known:
            return self._known[_key(tensor)]
        raise CaptureRefused("it uses a tensor whose source cannot be traced", PASS_IT_IN)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if self.is_paused or func.namespace == "profiler":
            return func(*args, **kwargs)
        with torch._C.DisableTorchFunction():
            if torch.is_inference_mode_enabled() and _is_composite(func):  # autograd would have split it up
                with self:
                    return func._op_dk(_COMPOSITE, *args, **kwargs)
            mutated = _mutated_tensors(func, args, kwargs)
            if self.skips_writes and mutated:
                returned = args[0] if func._schema.returns else None
            else:
                returned = func(*args, **kwargs)
            if self.refusal is None:
                with self.noting_refusals():
                    self._record(func, args, kwargs, mutated, returned)
        return returned

    def _record(self, func: Any, args: Any, kwargs: Any, mutated: list[torch.Tensor], returned: Any) -> None:
        if func is aten.lift_fresh.default:
            self.on_new_tensor(returned)
            return
        _require_replayable(func, args, returned)
        inputs = list(find_nested((args, kwargs), torch.Tensor))
        view_args, view_kwargs = replace_nested((args, kwargs), torch.Tensor, self.view_of)
        if torch.Tag.inplace_view in func.tags:
            is_temporary = view_args[0].buffer.storage is Storage.TEMPORARY
            if not is_temporary or func.overloadpacket in (aten.set_, aten.resize_, aten.resize_as_):
                raise CaptureRefused(f"it reshapes a tensor in place, with `{func.overloadpacket.__name__}`")
            return
        results = tuple(self._add_result(each, inputs) for each in as_sequence(returned))
        is_view = returned is not None and not mutated and not any(results)
        if not is_view:
            mutated_views = tuple(map(self.view_of, mutated))
            if any(view.buffer in self.read_only for view in mutated_views):
                raise CaptureRefused("it changes an argument in place", "Write `x = x - y` in place of `x -= y`.")
            self.steps.append(Operator(func, view_args, view_kwargs, results, mutated_views, torch.is_grad_enabled()))

    def _add_result(self, result: torch.Tensor | None, inputs: list[torch.Tensor]) -> View | None:
        """Give a new tensor a buffer. A view of an input gets none, since `view_of` works out its place when needed."""
        if result is None:
            return None
        _require_plain(result)
        for tensor in inputs:
            if tensor.untyped_storage()._cdata == result.untyped_storage()._cdata:
                self._known[_key(result)] = self._locate(tensor)
                return None
        return self.add_storage(result)


def _is_composite(func: Any) -> bool:
    return torch._C._dispatch_has_kernel_for_dispatch_key(func.name(), _COMPOSITE)


def _key(tensor: torch.Tensor) -> tuple[int, int]:
    return tensor._cdata, tensor.untyped_storage()._cdata


def _require_plain(tensor: torch.Tensor) -> None:
    is_dense = tensor.layout == torch.strided and not tensor.is_nested and not tensor.is_quantized
    if not is_dense or tensor.is_complex() or tensor.is_neg() or tensor._is_zerotensor():
        raise CaptureRefused("it uses a sparse, nested, quantized or complex tensor")
    if tensor.device.type not in ("cpu", "cuda"):
        raise CaptureRefused(f"it uses the device {tensor.device.type}, and only cpu and cuda are supported")


def _require_replayable(func: Any, args: Any, returned: Any) -> None:
    if func.namespace != "aten":
        raise CaptureRefused(f"it calls the operator `{func}`, which is not one of PyTorch's own")
    if not all(each is None or isinstance(each, torch.Tensor) for each in as_sequence(returned)):
        raise CaptureRefused(READS_A_VALUE, RETURN_THE_TENSOR)
    if func is aten.index.Tensor:
        shape_moves = has_mask(args[1])
    else:
        shape_moves = torch.Tag.dynamic_output_shape in func.tags or func is aten._pack_padded_sequence.default
    if shape_moves:
        way_out = "Keep every row, and multiply by the mask or use `torch.where`."
        raise CaptureRefused("a tensor's shape depends on the data, as when a mask picks rows", way_out)


def _mutated_tensors(func: Any, args: Any, kwargs: Any) -> list[torch.Tensor]:
    is_batch_norm = func.overloadpacket.__name__ in _BATCH_NORMS
    mutated: list[torch.Tensor] = []
    if func._schema.is_mutable or is_batch_norm:
        for position, formal in enumerate(func._schema.arguments):
            is_declared = formal.alias_info is not None and formal.alias_info.is_write
            if is_declared or (is_batch_norm and formal.name.startswith("running_")):
                given = args[position] if position < len(args) else kwargs.get(formal.name)
                mutated += find_nested(given, torch.Tensor)
    return mutated
