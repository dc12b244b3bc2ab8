"""Data parallelism, applied from outside to a method that was written for one device.

Only the backbone, which is nearly all of the work and the memory, is divided. Each worker makes the
whole batch, runs its own rows through the backbone, and is given everyone's features. So a method's
heads, loss, queues and mixing partners see the global batch, as they would in one process.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from ssl_lib.device.seeding import seeded
from ssl_lib.models.backbone import ENTRY_POINTS, Backbone, backbones_in
from ssl_lib.models.batch_norm import SplitBatchNorm, activated, batch_norm_layers
from ssl_lib.train.distributed import AllGather, BatchShard, DistributedContext
from ssl_lib.train.sync_batch_norm import SyncBatchNorm

Function = Callable[[Tensor], Tensor]
SEVERAL_WORKERS = "A trial on several workers"


def parallelize(method: nn.Module, distributed: DistributedContext) -> None:
    """Changes the method's backbone, and every copy of it, in place."""
    if distributed.world_size > 1:
        for number, backbone in enumerate(backbones_in(method)):
            DataParallel(backbone, distributed, number)


class DataParallel:
    """Takes over a backbone's entry points, and its batch norm (BN) layers."""

    def __init__(self, backbone: Backbone, distributed: DistributedContext, number: int) -> None:
        """`number` tells the copies of one backbone apart."""
        self.distributed, self.number = distributed, number
        self._shared_seed, self._passes = -1, 0
        self.shard: BatchShard | None = None  # set during a pass
        for name in ENTRY_POINTS:
            setattr(backbone, name, partial(self.run_sharded, getattr(backbone, name)))
        for layer in batch_norm_layers(backbone, SEVERAL_WORKERS):
            synchronized = self.synchronized(layer)
            layer.forward = partial(self.normalize, layer, synchronized)  # type: ignore[method-assign]

    def run_sharded(self, function: Callable[..., Tensor], *batch: Tensor) -> Tensor:
        """`batch` is the images, and anything else that has a row for each."""
        images = batch[0]
        # The batch may be a shard already, or be too small to divide.
        if self.shard or len(images) < self.distributed.world_size:
            return function(*batch)
        self.shard = shard = self.distributed.shard(len(images))
        try:
            with seeded(self.next_seed(), images.device):
                return AllGather.apply(function(*(each[shard.rows] for each in batch)), shard)
        finally:
            self.shard = None

    def next_seed(self) -> int:
        """A seed for one pass on this worker, for draws such as dropout's.

        They must differ between workers. They must also leave torch's generator alone, since the
        method's own draws from that have to be the same on every worker.
        """
        if (shared := torch.initial_seed()) != self._shared_seed:  # the trial sets it each epoch
            self._shared_seed, self._passes = shared, 0
        self._passes += 1
        entropy = shared, self.number, self.distributed.rank, self._passes
        return int(np.random.default_rng(entropy).integers(2**32))

    def normalize(self, layer: nn.BatchNorm2d, synchronized: Function, x: Tensor) -> Tensor:
        if layer.training and self.shard:
            return activated(layer, synchronized(x))
        return type(layer).forward(layer, x)

    def synchronized(self, layer: nn.BatchNorm2d) -> Function:
        if layer.weight.is_cuda and not isinstance(layer, SplitBatchNorm):
            # It shares the layer's parameters and statistics, so checkpoints keep their keys.
            return nn.SyncBatchNorm.convert_sync_batchnorm(layer).train()
        return lambda x: SyncBatchNorm.apply(x, layer.weight, layer.bias, layer, self.shard)
