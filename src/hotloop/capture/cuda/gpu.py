"""What the CUDA back end needs from a device. The tests put a simulated one in its place."""

from collections.abc import Callable, Sequence

import torch

from hotloop.capture.tape import Buffer


class Gpu:
    """One CUDA device."""

    def __init__(self, device: torch.device) -> None:
        self.device = device

    @property
    def default_generator(self) -> torch.Generator:
        return torch.cuda.default_generators[self.device.index]

    def holds(self, buffer: Buffer) -> bool:
        return buffer.device == self.device

    def upload(self, target: torch.Tensor, source: torch.Tensor) -> None:
        """Copy to the device without waiting. PyTorch keeps the pinned copy aside until the GPU has read it."""
        target.copy_(source.pin_memory(), non_blocking=True)

    def warm_up(self, work: Callable[[], None]) -> None:
        """Run once on a side stream, so that the libraries set themselves up before the graph is captured."""
        current, side = torch.cuda.current_stream(self.device), torch.cuda.Stream(self.device)  # type: ignore[no-untyped-call]
        side.wait_stream(current)
        with torch.cuda.stream(side):
            work()
        current.wait_stream(side)

    def capture(self, work: Callable[[], None], generators: Sequence[torch.Generator]) -> Callable[[], None]:
        """Return a function that launches all of the work's kernels at once. None of them has run yet."""
        graph = torch.cuda.CUDAGraph()
        for generator in generators:
            if generator.device.type == "cuda":
                graph.register_generator_state(generator)
        with torch.cuda.device(self.device):
            stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
            # After a failed capture, `torch.cuda.graph` by itself would leave its stream as the current one.
            with torch.cuda.stream(stream), torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                work()
        return graph.replay
