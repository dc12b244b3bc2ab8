"""The workers that train one trial together, and what they exchange."""

import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch import distributed as dist

from ssl_lib.errors import WorkerLost


@dataclass(frozen=True)
class DistributedContext:
    rank: int = 0
    world_size: int = 1

    @classmethod
    def of_process_group(cls) -> "DistributedContext":
        return cls(dist.get_rank(), dist.get_world_size())

    @property
    def is_main(self) -> bool:
        """Whether this is rank 0, which alone writes files."""
        return self.rank == 0

    def shard(self, images: int) -> "BatchShard":
        start, stop = (images * rank // self.world_size for rank in (self.rank, self.rank + 1))
        return BatchShard(slice(start, stop), images, self.world_size)

    def broadcast(self, answer: bool, device: str) -> bool:
        """Gives every worker the answer of rank 0."""
        shared = torch.tensor(int(answer), device=device)
        if self.world_size > 1:
            with detecting_lost_workers():
                dist.broadcast(shared, src=0)
        return bool(shared)

    def average_gradients(self, parameters: Iterable[nn.Parameter]) -> None:
        gradients = [each.grad for each in parameters if each.grad is not None]
        if self.world_size == 1 or not gradients:
            return
        together = torch.cat([each.flatten() for each in gradients]).div_(self.world_size)
        with detecting_lost_workers():
            dist.all_reduce(together)
        parts = together.split([each.numel() for each in gradients])
        for gradient, part in zip(gradients, parts, strict=True):
            gradient.copy_(part.view(gradient.shape))


SINGLE_PROCESS = DistributedContext()


@dataclass(frozen=True)
class BatchShard:
    """One worker's rows of a batch."""

    rows: slice
    images: int
    workers: int

    def gather(self, own: Tensor) -> Tensor:
        """Every worker's rows, in at least float32. It sums, as shards may differ in length."""
        dtype = torch.promote_types(own.dtype, torch.float32)
        whole = own.new_zeros(self.images, *own.shape[1:], dtype=dtype)
        whole[self.rows] = own
        with detecting_lost_workers():
            dist.all_reduce(whole)
        return whole


class AllGather(torch.autograd.Function):
    """All workers compute the same loss, so the backward pass needs no communication.

    The backbone's gradients must be summed over the workers, and the heads' averaged. Multiplying
    by the number of workers here lets one average serve for both.
    """

    @staticmethod
    def forward(ctx: Any, own: Tensor, shard: BatchShard) -> Tensor:
        ctx.shard = shard
        return shard.gather(own).to(own.dtype)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient[ctx.shard.rows] * ctx.shard.workers, None


@contextmanager
def detecting_lost_workers() -> Iterator[None]:
    """gloo reports a peer's death as a plain RuntimeError, which would count as the trial's own."""
    try:
        yield
    except RuntimeError as error:
        files = (frame.filename for frame in traceback.extract_tb(error.__traceback__))
        if isinstance(error, torch.OutOfMemoryError) or dist.distributed_c10d.__file__ not in files:
            raise
        raise WorkerLost(str(error)) from None
