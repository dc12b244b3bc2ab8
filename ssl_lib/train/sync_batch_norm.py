"""Batch norm (BN) over a batch that is divided among workers, where torch's own does not apply.

torch's SyncBatchNorm refuses CPUs, and cannot normalise the parts that MoCo splits a batch into.
"""

from typing import Any

import torch
from torch import Tensor, nn

from ssl_lib.augment.batch import in_full_precision
from ssl_lib.models.batch_norm import SplitBatchNorm
from ssl_lib.train.distributed import BatchShard

PIXELS = (2, 3)


class SyncBatchNorm(torch.autograd.Function):
    """Workers exchange two numbers for each image and channel, forward and again backward."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, layer: nn.BatchNorm2d, shard: BatchShard
    ) -> Tensor:
        is_split, precise = isinstance(layer, SplitBatchNorm), in_full_precision(x)
        parts = layer.parts(shard.images) if isinstance(layer, SplitBatchNorm) else [shard.images]
        own = torch.stack(torch.var_mean(precise, PIXELS, correction=0), dim=1)
        within, means = shard.gather(own).unbind(dim=1)  # (N, C) each
        mean = mean_of_part(means, parts)
        variance = mean_of_part(within + (means - mean) ** 2, parts)
        update_running_statistics(
            layer, mean.split(parts), variance.split(parts), pixels=x[0, 0].numel()
        )
        if layer.num_batches_tracked is not None and not is_split:
            layer.num_batches_tracked += 1

        mean, inverse_std = mean[shard.rows], (variance[shard.rows] + layer.eps).rsqrt()
        ctx.save_for_backward(x, weight, mean, inverse_std)
        ctx.shard, ctx.parts = shard, parts
        centred = precise - per_pixel(mean)
        return centred.mul_(per_pixel(inverse_std * weight)).add_(per_pixel(bias)).to(x.dtype)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        """Section 3 of Ioffe and Szegedy, arXiv:1502.03167."""
        x, weight, mean, inverse_std = ctx.saved_tensors
        dy, normal = in_full_precision(dy), (x - per_pixel(mean)).mul_(per_pixel(inverse_std))
        sums = torch.stack([dy.sum(PIXELS), (dy * normal).sum(PIXELS)], dim=1)  # (n, 2, C)
        means = mean_of_part(ctx.shard.gather(sums), ctx.parts)[ctx.shard.rows] / x[0, 0].numel()
        dx = (dy - per_pixel(means[:, 0]) - normal * per_pixel(means[:, 1])) * per_pixel(
            inverse_std * weight
        )
        d_bias, d_weight = sums.sum(dim=0)
        return dx.to(x.dtype), d_weight, d_bias, None, None


def mean_of_part(values: Tensor, parts: list[int]) -> Tensor:
    """For each image, the mean over the images that it is normalised with."""
    return torch.cat([part.mean(dim=0).expand_as(part) for part in values.split(parts)])


def update_running_statistics(
    layer: nn.BatchNorm2d, means: list[Tensor], variances: list[Tensor], pixels: int
) -> None:
    """Moves the running statistics once for each part, as the undivided layer does."""
    assert layer.running_mean is not None and layer.running_var is not None and layer.momentum
    for mean, variance in zip(means, variances, strict=True):
        count = len(mean) * pixels
        layer.running_mean.lerp_(mean[0], layer.momentum)
        layer.running_var.lerp_(variance[0] * count / (count - 1), layer.momentum)


def per_pixel(values: Tensor) -> Tensor:
    """From a value for each channel to one for each of its pixels."""
    return values[..., None, None]
