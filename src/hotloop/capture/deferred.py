"""Put off the gradients that the function leaves behind but never uses, until somebody looks at them.

In an actor's step, the backward pass also adds to the gradients of the critic's weights. The next update clears them
unread, so that work is wasted. It cannot simply be dropped, because `.grad` may be read after the call. So `.grad`
becomes a stand-in, which does the work when it is first touched.
"""

import weakref
from collections.abc import Callable
from typing import Any

import torch

from hotloop.capture.interpreter import TapeMemory
from hotloop.capture.tape import Assertion, Buffer, Operator, Storage, Tape, View, replace_nested, views_of

_PRODUCTS = {"mm", "addmm", "bmm", "convolution_backward"}


def split_unused_gradients(tape: Tape, gradients: set[Buffer]) -> tuple[Tape, Tape | None]:
    """Return the steps that must run now, and those that only write to these gradients, if they are worth putting off.

    The second tape's per-call tensors are the gradients that it writes. Its `results` are the temporaries that it
    reads, which the first tape returns after its own results.
    """
    needed = {view.buffer for view in tape.results}
    written_later: set[Buffer] = set()
    now: list[Operator | Assertion] = []
    later: list[Operator | Assertion] = []

    def is_private(view: View) -> bool:
        return view.buffer.storage is Storage.TEMPORARY or view.buffer in gradients

    for step in reversed(tape.steps):
        can_wait = not step.has_effect and all(is_private(view) and view.buffer not in needed for view in step.writes)
        if can_wait and all(is_private(view) and view.buffer not in written_later for view in step.reads):
            later.insert(0, step)
        else:
            now.insert(0, step)
            needed.update(view.buffer for view in step.reads)
            written_later.update(view.buffer for view in step.writes)
    if not any(isinstance(step, Operator) and step.name in _PRODUCTS for step in later):
        return tape, None
    used = dict.fromkeys(view.buffer for view in views_of(later))
    inputs = [
        View.of_whole(buffer) for buffer in used if buffer.storage is Storage.TEMPORARY and buffer in written_later
    ]
    put_off = Tape(later, [view for view in tape.per_call if view.buffer in used], inputs)
    return Tape(now, tape.per_call, [*tape.results, *inputs]), put_off


class PendingWork:
    """The steps that were put off, over one set of gradient tensors."""

    def __init__(self, tape: Tape, gradients: list[torch.Tensor], parameters: list[torch.Tensor]) -> None:
        self.inputs: list[torch.Tensor] | None = None
        """The temporaries of the last replay, for as long as the work is still to be done."""
        self._tape, self._gradients = tape, gradients
        self._parameters = [weakref.ref(each) for each in parameters]  # `.grad` is a link that the collector cannot see

    def finish(self) -> None:
        """Do the work, and give each parameter its real gradient in place of the stand-in."""
        inputs, self.inputs = self.inputs, None
        if inputs is None:
            return
        with torch._C.DisableTorchFunction(), torch._C._DisableAutocast(), torch.no_grad():
            places = {view.buffer: tensor for view, tensor in zip(self._tape.results, inputs, strict=True)}
            memory = TapeMemory(self._tape, places)
            memory.per_call = self._gradients
            for step in self._tape.steps:
                assert isinstance(step, Operator)
                memory.action_for(step, ())()
            for parameter in (reference() for reference in self._parameters):
                if parameter is not None and type(parameter.grad) is DeferredGradient and parameter.grad.work is self:
                    parameter.grad = parameter.grad.real_gradient


class DeferredGradient(torch.Tensor):
    """Stands in for a gradient. Any use of it finishes the pending work, and then goes to the real tensor."""

    real_gradient: torch.Tensor
    work: PendingWork

    def __new__(cls, real: torch.Tensor, work: PendingWork) -> "DeferredGradient":
        options: dict[str, Any] = {"strides": real.stride(), "dtype": real.dtype, "device": real.device}
        stand_in = torch.Tensor._make_wrapper_subclass(cls, real.shape, **options)
        stand_in.real_gradient, stand_in.work = real, work
        return stand_in

    def finished(self) -> torch.Tensor:
        self.work.finish()
        return self.real_gradient

    @classmethod
    def __torch_function__(cls, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = replace_nested((tuple(args), kwargs or {}), DeferredGradient, DeferredGradient.finished)
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **kwargs)

    __torch_dispatch__ = __torch_function__  # type: ignore[assignment]


def real_gradient_of(parameter: torch.Tensor) -> torch.Tensor | None:
    """Return a parameter's gradient, after putting the real one in place of any stand-in."""
    if type(parameter.grad) is DeferredGradient:
        parameter.grad = parameter.grad.finished()
    return parameter.grad
