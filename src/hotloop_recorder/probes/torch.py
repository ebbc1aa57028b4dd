"""PyTorch: backward passes, optimizers, and the script's own profiler.

Forward passes get no probe. One on `Module.__call__` would cost a small network several percent, and samples find them.
"""

from __future__ import annotations

import functools
import sys
import weakref
from types import FunctionType, MethodType
from typing import Any

from hotloop_recorder.detail.torch_device_hook import DeviceHook
from hotloop_recorder.detail.torch_networks import TorchNetworks
from hotloop_recorder.detail.torch_operators import TorchOperators
from hotloop_recorder.detail.torch_timing import ScriptProfiler, TorchTiming
from hotloop_recorder.detail.torch_trials import TorchTrials, default_device
from hotloop_recorder.frameworks import weights_of
from hotloop_recorder.patching import Function, defines, each_subclass, hide_frame, replace
from hotloop_recorder.recorder import Recorder
from hotloop_recorder.stacks import ROOT

_PLAIN_CALLABLES = (FunctionType, MethodType, functools.partial)  # a custom `step` may be given a model instead


def attach(torch: Any, recorder: Recorder) -> None:
    script_profiler = ScriptProfiler(torch, recorder)
    networks = TorchNetworks(torch, recorder)
    instruments = recorder.instruments
    operators = TorchOperators(torch, recorder, script_profiler)
    instruments.timers.append(TorchTiming(torch, recorder.settings, script_profiler, lambda: operators.most_in_a_cycle))
    instruments.inspectors += [operators, networks]
    instruments.call_watchers.setdefault("forward", []).append(networks.watch_call)
    hook = DeviceHook(recorder)
    instruments.inspectors.append(hook)
    instruments.call_watchers["__torch_function__"] = [hook.watch_call]
    trials = TorchTrials(torch, recorder, networks)
    instruments.switches["one-thread"] = trials.use_one_thread
    instruments.trials.append(trials.run)
    instruments.closing.append(
        lambda: recorder.write("torch_state", threads=torch.get_num_threads(), anomaly=torch.is_anomaly_enabled())
    )
    _Learning(torch, recorder, networks)


class _Learning:
    def __init__(self, torch: Any, recorder: Recorder, networks: TorchNetworks) -> None:
        self._recorder = recorder
        self._networks = networks
        self._first_weights: dict[int, Any] = {}
        meter = recorder.meter
        # On the tensor's method as well, because a default device's hook runs between the two.
        replace(torch.Tensor, "backward", meter.timed("backward", self._after_backward))
        replace(torch.autograd, "backward", meter.timed("backward", self._after_backward))
        replace(torch.optim.Optimizer, "__init__", self._noting_construction)
        each_subclass(torch.optim.Optimizer, self._probe_step)
        replace(torch, "set_default_device", self._noting("default_device", lambda device: {"device": str(device)}))
        for name in ("set_detect_anomaly", "detect_anomaly"):
            replace(getattr(torch.autograd, name), "__init__", self._noting("anomaly_detection", lambda *_, **__: {}))
        replace(torch.cuda, "_lazy_init", self._noting_cuda(torch))
        self._note_what_exists(torch)

    def _note_what_exists(self, torch: Any) -> None:
        """A block comes after its set-up. No stack says where that was."""
        for optimizer in self._recorder.existing(torch.optim.Optimizer):
            self._recorder.has_learner = True
            if hasattr(optimizer, "param_groups"):  # not one whose construction failed
                self._recorder.write(
                    "optimizer_built", node=ROOT, **self._describe(optimizer) | {"same_weights": False}
                )
        if device := default_device(torch):
            self._recorder.write("default_device", node=ROOT, device=str(device))
        if torch.cuda.is_initialized():
            torch.cuda._lazy_init()

    def _probe_step(self, cls: Any) -> None:
        if defines(cls, "step"):
            replace(cls, "step", self._timing_step)

    def _timing_step(self, step: Function) -> Function:
        meter = self._recorder.meter
        timed = meter.timed("optimizer", self._after_step)(step)

        def wrapper(optimizer: Any, *args: Any, **kwargs: Any) -> Any:
            if (args or kwargs) and meter.inside() != "optimizer":
                if callable(kwargs.get("closure")):
                    kwargs["closure"] = meter.outside_optimizer(kwargs["closure"])
                elif args and type(args[0]) in _PLAIN_CALLABLES:
                    args = (meter.outside_optimizer(args[0]), *args[1:])
            try:
                return timed(optimizer, *args, **kwargs)
            except BaseException as error:
                hide_frame(error)
                raise

        return wrapper

    def _after_step(self, args: Any, _kwargs: Any, _result: Any) -> None:
        self._recorder.has_learner = True  # an optimizer that was unpickled has not been constructed
        self._networks.after_step(args[0])
        self._recorder.meter.count_update()

    def _after_backward(self, _args: Any, _kwargs: Any, _result: Any) -> None:
        self._networks.forget_stepped()
        if not self._recorder.has_learner:  # the script moves its weights by hand
            self._recorder.meter.count_update()

    def _noting_construction(self, function: Function) -> Function:
        def wrapper(optimizer: Any, *args: Any, **kwargs: Any) -> None:
            self._recorder.has_learner = True
            try:
                function(optimizer, *args, **kwargs)
            except BaseException as error:
                hide_frame(error)
                raise
            with self._recorder.shielded():
                self._recorder.note("optimizer_built", **self._describe(optimizer))

        return wrapper

    def _describe(self, optimizer: Any) -> dict[str, Any]:
        weights = next(iter(weights_of(optimizer)), None)
        known = self._first_weights.get(id(weights))
        if weights is not None:
            self._first_weights[id(weights)] = weakref.ref(weights)
        settings = dict(optimizer.defaults)
        if isinstance(settings.get("betas"), (tuple, list)):
            settings.update(zip(("beta1", "beta2"), settings["betas"]))
        return {
            "name": type(optimizer).__name__,
            "settings": {name: float(value) for name, value in settings.items() if isinstance(value, (int, float))},
            "same_weights": known is not None and known() is weights,
        }

    def _noting(self, event: str, fields: Any) -> Any:
        def wrap(function: Function) -> Function:
            def wrapper(*args: Any, **kwargs: Any) -> Any:
                result = function(*args, **kwargs)
                if self._recorder.user_code.has_file(sys._getframe(1).f_code.co_filename):
                    self._recorder.note(event, **fields(*args, **kwargs))
                return result

            return wrapper

        return wrap

    def _noting_cuda(self, torch: Any) -> Any:
        noted: list[bool] = []

        def wrap(function: Function) -> Function:
            def wrapper() -> None:
                function()
                if not noted and torch.cuda.is_initialized():
                    noted.append(True)
                    with self._recorder.shielded():
                        card = torch.cuda.get_device_properties(torch.cuda.current_device())
                        self._recorder.note("gpu_used", name=card.name, uuid=str(getattr(card, "uuid", "")))

            return wrapper

        return wrap
