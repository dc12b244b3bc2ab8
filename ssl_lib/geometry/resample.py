"""Cropping, resizing and blurring a whole batch, each as a matrix product along either axis."""

import torch
from torch import Tensor


def resized_crop(images: Tensor, boxes: Tensor, size: int) -> Tensor:
    """(N, C, H, W) → (N, C, size, size). Boxes are (N, 4): top, left, height and width."""
    top, left, height, width = boxes.float().unbind(dim=1)
    centres = (torch.arange(size, device=images.device)[None] + 0.5) / size
    down = resampling(top, height, centres, images.shape[2])  # (N, size, H)
    across = resampling(left, width, centres, images.shape[3])  # (N, size, W)
    return separable(images, down, across)


def resampling(start: Tensor, length: Tensor, centres: Tensor, pixels: int) -> Tensor:
    """Bilinear weights over a span of pixels, widened when shrinking so that nothing aliases."""
    start, length = start.view(-1, 1, 1), length.view(-1, 1, 1)
    source = torch.arange(pixels, device=start.device) + 0.5 - start  # (N, 1, pixels)
    radius = (length / centres.shape[1]).clamp(min=1)
    source = source.masked_fill((source < 0) | (source > length), torch.inf)  # outside the crop
    distance = (source - centres[:, :, None] * length).abs_()
    weights = torch.sub(radius, distance, out=distance).clamp_(min=0)
    return weights.div_(weights.sum(dim=2, keepdim=True))


def separable(images: Tensor, down: Tensor, across: Tensor) -> Tensor:
    """`down @ image @ acrossᵀ` for each channel of each image."""
    count, channels, height, width = images.shape
    narrowed = images.reshape(count, channels * height, width) @ across.mT
    return down[:, None] @ narrowed.view(count, channels, height, -1)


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
