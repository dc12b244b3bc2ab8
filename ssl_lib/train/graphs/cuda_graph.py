"""A step's augmentation, forward and backward passes, launched as one CUDA graph."""

import gc
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import torch
from torch import Tensor

from ssl_lib.train.loader import Inputs, side_stream

Backward = Callable[[Inputs], Tensor]  # sets the gradients, and returns the loss


class BrokenCapture(RuntimeError):
    """CUDA has refused a capture halfway, which leaves the process unfit to go on training."""


class CudaGraphStep:
    """Replays `backward` as a CUDA graph, on inputs that are laid out like `example`.

    The graph reads and writes fixed addresses. So buffers must be changed in place, and the
    gradients must be left where they are. The constructor runs `backward`, which moves BN's
    statistics.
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
        with capturing(self.graph):
            self.loss = backward(self.inputs)

    def fits(self, inputs: Inputs) -> bool:
        return inputs.layout == self.inputs.layout

    def __call__(self, inputs: Inputs) -> Tensor:
        for fixed, new in zip(self.inputs.buffers, inputs.buffers, strict=True):
            fixed.copy_(new)
        self.graph.replay()
        return self.loss.clone()


@contextmanager
def capturing(graph: torch.cuda.CUDAGraph) -> Iterator[None]:
    gc.collect()
    was_collecting, failure = gc.isenabled(), None
    gc.disable()  # freeing an earlier trial's graph in mid-capture would spoil this one
    try:
        # thread_local lets the reading thread go on allocating pinned memory. The outer context
        # restores the stream, which torch does not after a refusal.
        with (
            torch.cuda.stream(torch.cuda.current_stream()),
            torch.cuda.graph(graph, capture_error_mode="thread_local"),
        ):
            try:
                yield
            except Exception as error:
                failure = error
    except RuntimeError as error:
        raise BrokenCapture(
            f"CUDA could not capture the step: {failure or error}. Set train.gpu_step=plain."
        ) from error
    finally:
        if was_collecting:
            gc.enable()
    if failure:
        raise failure


@contextmanager
def refusing_waits() -> Iterator[None]:
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # that the mode is a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)
