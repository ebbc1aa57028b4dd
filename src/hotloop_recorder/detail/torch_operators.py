"""Every torch operator with its line, shapes and arithmetic, through a dispatch mode.

The mode slows the script several times over, so its times serve only to compare operators with one another.
"""

from __future__ import annotations

import functools
import importlib
import math
import sys
from time import perf_counter
from typing import Any

from hotloop_recorder.detail.tally import Tally
from hotloop_recorder.detail.targets import zeroes_untaken_actions
from hotloop_recorder.detail.torch_timing import ScriptProfiler
from hotloop_recorder.inspection import dtype_name
from hotloop_recorder.patching import Function, TemporaryPatches
from hotloop_recorder.recorder import Recorder
from hotloop_recorder.stacks import ROOT

_COLUMNS = ("node", "stage", "name", "shapes", "output", "dtype", "roles", "calls", "seconds", "flops")
_MATRIX_PRODUCTS = {"mm", "addmm", "bmm", "baddbmm", "mv", "addmv", "dot", "matmul"}
_READS = {"_local_scalar_dense", "item", "is_nonzero", "nonzero", "masked_select", "equal"}
_NO_WORK = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided", "_unsafe_view", "_reshape_alias"}
_REGRESSION_LOSSES = {"mse_loss", "smooth_l1_loss", "huber_loss"}
_HOST_READS = ("numpy", "tolist")  # on a CPU these reach no operator, but on a GPU each needs a copy and a wait


class TorchOperators:
    """An `Instrument` that counts operators, and traces each backward one to the forward line that caused it."""

    name = "TorchOperators"

    def __init__(self, torch: Any, recorder: Recorder, script_profiler: ScriptProfiler) -> None:
        self._torch = torch
        self._recorder = recorder
        self._script_profiler = script_profiler
        self._tally = Tally()
        self._origins: dict[int, int] = {}  # autograd's sequence number -> the forward operator's stack
        self._numbers_its_graph = hasattr(torch.autograd, "_get_sequence_nr")  # from torch 2.1
        self._losses: dict[int, list[tuple[Any, Any]]] = {}
        self._mode: Any = None
        self._on_gpu = False
        self.most_in_a_cycle = 0  # or in a window, where that is only part of a cycle
        self._in_this_cycle = self._cycle = 0
        self._patches = TemporaryPatches()
        recorder.instruments.closing.append(self._judge_targets)

    def open(self) -> bool:
        torch = self._torch
        if self._script_profiler.is_on() and self._recorder.settings.full:
            return False  # our mode would show up in the script's own table
        if self._recorder.has_captures and self._recorder.settings.full:
            return False  # under a mode a captured function runs plain, which may round differently
        if not hasattr(torch._C, "_current_autograd_node"):
            return False  # torch is too old
        base = importlib.import_module("torch.utils._python_dispatch").TorchDispatchMode
        members = {
            "__torch_dispatch__": lambda _mode, operator, _types, args=(), kwargs=None: self._run(
                operator, args, kwargs
            ),
            "supports_higher_order_operators": True,  # or `torch.cond` would raise
            "ignore_compile_internals": classmethod(lambda _cls: True),  # or `torch.compile` would give up for good
            "_should_skip_dynamo": classmethod(lambda _cls: False),
        }
        self._on_gpu = torch.cuda.is_initialized()
        self._in_this_cycle = 0
        self._mode = type("Watching", (base,), members)()
        self._mode.__enter__()
        if not self._on_gpu:
            for name in _HOST_READS:
                self._patches.wrap(torch.Tensor, name, functools.partial(self._counting_read, name))
        return True

    def pause(self) -> None:
        self._patches.undo()
        self._mode.__exit__(None, None, None)

    def mark(self, interval: str) -> None:
        self._tally.mark(interval)
        self.most_in_a_cycle = max(self.most_in_a_cycle, self._in_this_cycle)
        if self._cycle != self._recorder.meter.cycles or not self._cycle:
            self._in_this_cycle, self._cycle = 0, self._recorder.meter.cycles

    def results(self) -> dict[str, dict[str, Any]]:
        return {interval: {"operators": rows} for interval, rows in self._tally.tables(*_COLUMNS)}

    def _counting_read(self, name: str, original: Function) -> Function:
        def wrapper(tensor: Any, *args: Any, **kwargs: Any) -> Any:
            caller = sys._getframe(1)
            if not caller.f_code.co_filename.endswith("_device.py"):  # a default device's hook calls us again
                node = self._recorder.stacks.node(caller)
                self._tally.add((node, "", name, (), (), "", ("transfer", "sync")), 1, 0.0, 0)
            return original(tensor, *args, **kwargs)

        return wrapper

    def _run(self, operator: Any, args: Any, kwargs: Any) -> Any:
        start = perf_counter()
        result = operator(*args, **(kwargs or {}))
        seconds = perf_counter() - start
        with self._recorder.shielded(), self._torch._C.DisableTorchFunction():
            self._count(operator, args, result, seconds)
        return result

    def _count(self, operator: Any, args: Any, result: Any, seconds: float) -> None:
        torch = self._torch
        if not hasattr(operator, "_schema"):  # a higher-order one
            return
        namespace, _, name = operator._schema.name.partition("::")
        if namespace == "profiler":
            return
        self._in_this_cycle += 1
        inputs = [arg for arg in args if isinstance(arg, torch.Tensor)]
        output = result[0] if isinstance(result, (tuple, list)) and result else result
        if not isinstance(output, torch.Tensor):
            output = None
        shapes = tuple(tuple(tensor.shape) for tensor in inputs)
        output_shape = () if output is None else tuple(output.shape)

        backward_node = torch._C._current_autograd_node()
        if backward_node is None:
            node, stage = self._recorder.stacks.node(sys._getframe()), self._recorder.meter.inside()
            if self._numbers_its_graph:
                self._origins.setdefault(torch.autograd._get_sequence_nr() - 1, node)
        else:
            node = self._origins.get(backward_node._sequence_nr(), ROOT) if self._numbers_its_graph else ROOT
            stage = "backward"
        dtype = "" if output is None else dtype_name(output)
        key = (node, stage, name, shapes, output_shape, dtype, self._roles(operator, name, inputs, output))
        self._tally.add(key, 1, seconds, _flops(name, args, shapes, output_shape))
        if name in _REGRESSION_LOSSES and len(shapes[0]) == 2 and len(self._losses.setdefault(node, [])) < 40:
            self._losses[node].append((inputs[0].detach(), inputs[1].detach()))

    def _roles(self, operator: Any, name: str, inputs: list[Any], output: Any) -> tuple[str, ...]:
        """What the operator costs a GPU, or would: a launch, a transfer, a synchronisation."""
        places = {tensor.is_cuda for tensor in (*inputs, output) if tensor is not None}
        if name == "lift_fresh":
            return ("transfer",) if not self._on_gpu or True in places else ()
        if self._on_gpu and True not in places:
            return ()
        if len(places) == 2 and name in ("_to_copy", "copy_", "to"):
            return ("transfer", "sync")
        if name in _READS:
            return ("sync",)
        return () if name in _NO_WORK or getattr(operator, "is_view", False) else ("launch",)

    def _judge_targets(self) -> None:
        """Left until the end, because reading values waits for the GPU."""
        for node, pairs in self._losses.items():
            first, second = ([row for pair in pairs for row in pair[side][:64].tolist()] for side in (0, 1))
            if zeroes_untaken_actions(first, second) or zeroes_untaken_actions(second, first):
                self._recorder.write("one_hot_targets", node=node, rows=len(first), actions=len(first[0]))


def _flops(name: str, args: Any, shapes: Any, output: tuple[int, ...]) -> int:
    if name in _MATRIX_PRODUCTS:
        return 2 * math.prod(output) * int(shapes[-2][-1])
    if name == "linear":
        return 2 * math.prod(output) * int(shapes[0][-1])
    if name in ("convolution", "conv1d", "conv2d"):
        return 2 * math.prod(output) * int(math.prod(shapes[1][1:]))
    if name == "convolution_backward":
        return 2 * int(math.prod(shapes[0]) * math.prod(shapes[2][1:]) * sum(args[-1][:2]))
    return 0
