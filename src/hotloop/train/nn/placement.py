"""Choose the device, the learner and the cores from the size of the work."""

from dataclasses import dataclass
from importlib.util import find_spec
from typing import Literal

from hotloop import machine
from hotloop.errors import UsageError
from hotloop.train.packages import require
from hotloop.train.settings.common import CommonSettings

# What the fused learner does while PyTorch launches an update's kernels: see benchmarks/train_devices.py.
_GPU_WORTHY_FLOPS, _GRAPH_WORTHY_FLOPS = 300e6, 100e6
_THREAD_WORTHY_FLOPS = 100e6
_MAX_AUTO_CORES = 8


@dataclass(frozen=True)
class DevicePlacement:
    """Where a run's updates are made, by which learner, and why."""

    learner: Literal["fused", "torch"]
    device: str
    reason: str = "as asked"
    cores: int = 1
    torch_threads: int = 1


def cores_for(settings: CommonSettings) -> int:
    return settings.threads or min(machine.cores(), _MAX_AUTO_CORES)


def place(settings: CommonSettings, update_flops: float, *, can_fuse: bool = True) -> DevicePlacement:
    """Decide where updates of this size are made. `can_fuse` says whether the algorithm has a fused learner."""
    if settings.learner == "fused" and not can_fuse:
        raise UsageError("The fused learner takes only Discrete actions, with no normalisation. Set learner=auto.")
    device, reason = _choose_device(settings, update_flops)
    is_fused = can_fuse and device == "cpu" and settings.learner != "torch" and settings.network is None
    if not is_fused:
        require(["torch"], purpose="The torch learner" if can_fuse else f"This {settings.algorithm} agent")
    cores = cores_for(settings)
    torch_threads = cores if settings.threads or (device == "cpu" and update_flops >= _THREAD_WORTHY_FLOPS) else 1
    return DevicePlacement("fused" if is_fused else "torch", device, reason, cores, torch_threads)


def _choose_device(settings: CommonSettings, update_flops: float) -> tuple[str, str]:
    if settings.device != "auto" or settings.learner == "fused":
        return "cpu" if settings.device == "auto" else settings.device, "as asked"
    size = f"an update is {update_flops / 1e6:,.{1 if update_flops < 1e8 else 0}f} MFLOP"
    is_one_launch = settings.algorithm == "dqn" and settings.uses_cuda_graph  # the others have not been timed so
    if update_flops < (_GRAPH_WORTHY_FLOPS if is_one_launch else _GPU_WORTHY_FLOPS):
        return "cpu", f"{size}, which a CPU finishes before a GPU has been told what to do"
    if not _has_cuda():
        return "cpu", f"{size}, which would suit a GPU, but PyTorch finds none"
    return "cuda", f"{size}, enough to repay a GPU's launches"


def _has_cuda() -> bool:
    """Asks the driver first, as importing PyTorch takes seconds and 200 MB."""
    import pynvml

    try:
        pynvml.nvmlInit()
        pynvml.nvmlShutdown()
    except pynvml.NVMLError:
        return False
    if find_spec("torch") is None:
        return False
    import torch

    return torch.cuda.is_available()
