"""A stand-in for a CUDA device, made of CPU tensors, with the two rules that make CUDA graphs go wrong.

A graph repeats its operators on the very memory that it was captured with, and it cannot read the CPU's memory.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from hotloop.capture.tape import Operator, Storage


class SimulatedGpu:
    """Decides from a CPU tape which buffers a GPU would hold.

    Adam's step counts, staged numbers and arrays are on the CPU, as they are with a real GPU. `.to(copy=True)` and a
    change of dtype move a tensor to the other side, unless the new dtype is float64.
    """

    device = torch.device("cpu")
    default_generator = torch.default_generator

    def __init__(self, tape):
        self.launches = self.uploads = 0
        fixed = {view.buffer for step in tape.steps for view in step.reads if view.buffer.storage is Storage.FIXED}
        self._on_cpu = {each for each in fixed if each.size == 1 or not each.memory.untyped_storage().resizable()}
        self._held = {view.buffer for view in tape.per_call} | (fixed - self._on_cpu)
        for step in (each for each in tape.steps if isinstance(each, Operator)):
            is_on_gpu = not step.reads or any(view.buffer in self._held for view in step.reads)
            if step.name == "_to_copy" and step.results[0].dtype != torch.float64:
                is_on_gpu = not is_on_gpu
            if is_on_gpu:
                self._held.update(view.buffer for view in step.results if view is not None)
        self._cpu_addresses = {each.memory.data_ptr() for each in self._on_cpu}

    def holds(self, buffer):
        return buffer in self._held

    def upload(self, target, source):
        self.uploads += 1
        self._cpu_addresses.add(source.data_ptr())
        target.copy_(source)

    def warm_up(self, work):
        work()

    def capture(self, work, generators):
        kernels = []
        with torch.random.fork_rng(), _Capturing(kernels):
            work()
        touched = [each for kernel in kernels for each in tree_leaves(kernel) if isinstance(each, torch.Tensor)]
        assert not {each.untyped_storage().data_ptr() for each in touched} & self._cpu_addresses

        def launch():
            self.launches += 1
            for operator, args, kwargs, outputs in kernels:
                results = operator(*args, **kwargs)
                for output, result in zip(tree_leaves(outputs), tree_leaves(results), strict=False):
                    if isinstance(output, torch.Tensor):
                        output.copy_(result)

        return launch


def _waits_inside(func, args):
    """Whether an operator reads a tensor's value in its own native code, where no dispatch mode sees it."""
    name = func.overloadpacket.__name__
    if name in ("index_put", "index_put_"):
        return any(index is not None and index.dtype == torch.bool for index in args[1])
    if name in ("normal", "masked_fill", "masked_fill_"):
        return torch.is_tensor(args[-1])
    return name == "_linalg_check_errors"


class _Capturing(TorchDispatchMode):
    """Notes each operator without changing any memory, and fills new tensors with rubbish."""

    def __init__(self, kernels):
        super().__init__()
        self._kernels = kernels

    @classmethod
    def _should_skip_dynamo(cls):
        return False

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        assert func is not torch.ops.aten._local_scalar_dense.default, "a graph cannot wait for a value"
        assert not _waits_inside(func, args), f"{func} reads a value on the CPU, which a graph cannot wait for"
        if func._schema.is_mutable:
            self._kernels.append((func, args, kwargs, ()))
            return args[0] if func._schema.returns else None
        outputs = func(*args, **kwargs)
        if not func.is_view:
            self._kernels.append((func, args, kwargs, outputs))
            for output in tree_leaves(outputs):
                output.fill_(1)
        return outputs
