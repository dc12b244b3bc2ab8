"""Gaussian blur with a σ for each sample, as a matrix product along each axis."""

import torch
from torch import Tensor

from ssl_lib.augment.crop import separable


def gaussian_blur(images: Tensor, sigmas: Tensor, radius: int) -> Tensor:
    """Blurs square images, mirrored at their edges, with kernels that reach `radius` pixels."""
    side = images.shape[-1]
    radius = min(radius, side - 1)
    offsets = torch.arange(-radius, radius + 1, device=images.device)
    kernels = (-0.5 * (offsets / sigmas[:, None]) ** 2).softmax(dim=1)  # (N, taps)
    kernels *= kernels > 1e-9  # subnormal numbers make a CPU's products many times slower

    reached = (torch.arange(side, device=images.device)[:, None] + offsets).abs()  # (side, taps)
    reached = torch.minimum(reached, 2 * (side - 1) - reached).expand(len(images), -1, -1)
    matrices = images.new_zeros(len(images), side, side)
    matrices.scatter_add_(2, reached, kernels[:, None].expand_as(reached))
    return separable(images, matrices, matrices)
