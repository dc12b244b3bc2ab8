"""Keeps a GPU busy: a step's thousand kernels are launched as one, beside the next batch's."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import torch
from torch import Tensor, nn

from ssl_lib.batch import Batch, Mixture

WARM_UPS = 2  # in which cuDNN chooses its kernels, and anything lazy is made or compiled


class Replay:
    """Stands for `backward`, which sets the gradients and returns the loss, as a CUDA graph.

    The graph reads and writes fixed addresses. So the method must change its buffers in place, and
    the gradients must be left where they are.
    """

    def __init__(self, backward: Callable[[Batch], Tensor], method: nn.Module) -> None:
        self.backward, self.method = backward, method
        self.inputs: list[Tensor] = []

    def __call__(self, batch: Batch) -> Tensor:
        given = tensors_of(batch)
        if [each.shape for each in given] != [each.shape for each in self.inputs]:
            self._record(batch)
        for fixed, new in zip(self.inputs, given, strict=True):
            fixed.copy_(new)
        self.graph.replay()
        return self.loss.clone()

    def _record(self, example: Batch) -> None:
        batch, self.graph = copy_of(example), torch.cuda.CUDAGraph()
        main, side = torch.cuda.current_stream(), side_stream(torch.cuda.current_device())
        with leaving_no_trace(self.method), fastest_convolutions():
            side.wait_stream(main)
            with torch.cuda.stream(side):
                for _ in range(WARM_UPS):
                    self.backward(batch)
            main.wait_stream(side)
            with torch.cuda.graph(self.graph):
                self.loss = self.backward(batch)
        self.inputs = tensors_of(batch)


def made_ahead(batches: Iterator[Batch]) -> Iterator[Batch]:
    """Makes each batch on a stream of its own, while the step before it runs."""
    main, side = torch.cuda.current_stream(), side_stream(torch.cuda.current_device())
    side.wait_stream(main)
    while True:
        with torch.cuda.stream(side):
            batch = next(batches, None)  # the one before is held until now, as it is being read
        if batch is None:
            return
        main.wait_stream(side)
        side.wait_stream(main)  # or the next would be made in memory that the last step still reads
        yield batch


@cache
def side_stream(device: int) -> torch.cuda.Stream:
    """One for good, since torch keeps a pool of memory for each."""
    return torch.cuda.Stream(device)


def tensors_of(batch: Batch) -> list[Tensor]:
    """Each once, though a view may be both a key and a query."""
    mixing = [each for mixture in batch.mixtures for each in (mixture.partners, mixture.shares)]
    tensors = *batch.keys, *batch.queries, batch.labels, *mixing
    return list({id(each): each for each in tensors if each is not None}.values())


def copy_of(batch: Batch) -> Batch:
    copies = {id(each): each.clone() for each in tensors_of(batch)}
    return Batch(
        [copies[id(view)] for view in batch.keys],
        [copies[id(view)] for view in batch.queries],
        copies.get(id(batch.labels)),
        [Mixture(copies[id(each.partners)], copies[id(each.shares)]) for each in batch.mixtures],
    )


@contextmanager
def leaving_no_trace(method: nn.Module) -> Iterator[None]:
    """Warming up must move neither BN's statistics, nor a queue, nor the random numbers."""
    before = [each.clone() for each in method.buffers()]
    with torch.random.fork_rng([torch.cuda.current_device()]):
        yield
    for buffer, saved in zip(method.buffers(), before, strict=True):
        buffer.copy_(saved)


@contextmanager
def fastest_convolutions() -> Iterator[None]:
    before, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = before
