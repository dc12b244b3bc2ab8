"""A step's augmentation, forward and backward passes, launched as one CUDA graph."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import torch
from torch import Tensor

from ssl_lib.train.loader import Inputs, side_stream

Backward = Callable[[Inputs], Tensor]  # sets the gradients, and returns the loss


class CudaGraphStep:
    """Stands for `backward`, on inputs that are laid out like `example`.

    The graph reads and writes fixed addresses. So buffers must be changed in place, and the
    gradients must be left where they are. Making one runs `backward`, which moves BN's statistics.
    """

    def __init__(self, backward: Backward, example: Inputs) -> None:
        self.inputs = replace(example, buffers=[each.clone() for each in example.buffers])
        main, side = torch.cuda.current_stream(), side_stream(torch.cuda.current_device())
        side.wait_stream(main)
        try:
            with torch.cuda.stream(side):
                backward(self.inputs)  # cuDNN chooses its kernels, and anything lazy is compiled
                with refusing_waits():  # a wait during capture would leave CUDA's state broken
                    backward(self.inputs)
        finally:
            main.wait_stream(side)
        self.graph = torch.cuda.CUDAGraph()
        # thread_local lets the reading thread go on allocating pinned memory.
        with torch.cuda.graph(self.graph, capture_error_mode="thread_local"):
            self.loss = backward(self.inputs)

    def fits(self, inputs: Inputs) -> bool:
        return inputs.layout == self.inputs.layout

    def __call__(self, inputs: Inputs) -> Tensor:
        for fixed, new in zip(self.inputs.buffers, inputs.buffers, strict=True):
            fixed.copy_(new)
        self.graph.replay()
        return self.loss.clone()


@contextmanager
def refusing_waits() -> Iterator[None]:
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # that the mode is a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)
