"""CUDA graphs. A small model's step is hundreds of tiny kernels, which take longer to launch than to run."""

from collections.abc import Callable

import torch
from torch import Tensor


class CudaGraph:
    """Captures `function` on the first call, and replays the graph on the inputs of each later call.

    The inputs must keep their shapes, and the function must leave its results in tensors that outlive it.
    """

    def __init__(self, function: Callable[..., None], device: torch.device) -> None:
        self.function, self.device = function, device
        self.graph = torch.cuda.CUDAGraph()
        self.inputs: list[Tensor] = []

    def __call__(self, *inputs: Tensor) -> None:
        if self.inputs:
            for static_input, new_input in zip(self.inputs, inputs, strict=True):
                static_input.copy_(new_input, non_blocking=True)
            self.graph.replay()
            return
        self.inputs = [tensor.to(self.device, copy=True) for tensor in inputs]
        # Capture executes nothing, and needs a warm-up call on a stream other than the default.
        side_stream = torch.cuda.Stream(priority=-1)
        side_stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side_stream):
            self.function(*self.inputs)
        with torch.cuda.graph(self.graph, stream=side_stream):
            self.function(*self.inputs)
