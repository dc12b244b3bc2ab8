"""Several processes that train one trial, and compute what one process would.

Only the backbone, which is nearly all of the work and the memory, is divided. Each worker makes the
whole batch, runs its own rows through the backbone, and is given everyone's features. So a method's
heads, loss, queues and mixing partners see the global batch without knowing that there is a team.
"""

import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch import distributed as dist

from ssl_lib.errors import Lost


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1

    @classmethod
    def of_process_group(cls) -> "Team":
        return cls(dist.get_rank(), dist.get_world_size())

    @property
    def leads(self) -> bool:
        """Whether this is the worker that writes."""
        return self.rank == 0

    def share(self, images: int) -> "Share":
        start, stop = (images * rank // self.size for rank in (self.rank, self.rank + 1))
        return Share(slice(start, stop), images, self.size)

    def leaders(self, answer: bool, device: str) -> bool:
        """The leader's answer, for every worker."""
        shared = torch.tensor(int(answer), device=device)
        if self.size > 1:
            with exchanging():
                dist.broadcast(shared, src=0)
        return bool(shared)

    def average_gradients(self, parameters: Iterable[nn.Parameter]) -> None:
        gradients = [each.grad for each in parameters if each.grad is not None]
        if self.size == 1 or not gradients:
            return
        together = torch.cat([each.flatten() for each in gradients]).div_(self.size)
        with exchanging():
            dist.all_reduce(together)
        parts = together.split([each.numel() for each in gradients])
        for gradient, part in zip(gradients, parts, strict=True):
            gradient.copy_(part.view(gradient.shape))


ALONE = Team()


@dataclass(frozen=True)
class Share:
    """One worker's rows of a batch."""

    rows: slice
    images: int
    workers: int

    def gather(self, own: Tensor) -> Tensor:
        """Every worker's rows, in at least float32. A sum, as the shares may differ in length."""
        dtype = torch.promote_types(own.dtype, torch.float32)
        whole = own.new_zeros(self.images, *own.shape[1:], dtype=dtype)
        whole[self.rows] = own
        with exchanging():
            dist.all_reduce(whole)
        return whole


class Gathered(torch.autograd.Function):
    """All workers have one loss, so each knows its own rows' gradient without asking.

    The backbone's gradients must be summed and the heads' averaged; scaled here, all are averaged.
    """

    @staticmethod
    def forward(ctx: Any, own: Tensor, share: Share) -> Tensor:
        ctx.share = share
        return share.gather(own).to(own.dtype)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient[ctx.share.rows] * ctx.share.workers, None


@contextmanager
def exchanging() -> Iterator[None]:
    """gloo reports a peer's death as a plain RuntimeError, which would count as the trial's own."""
    try:
        yield
    except RuntimeError as error:
        files = (frame.filename for frame in traceback.extract_tb(error.__traceback__))
        if isinstance(error, torch.OutOfMemoryError) or dist.distributed_c10d.__file__ not in files:
            raise
        raise Lost(str(error)) from None
