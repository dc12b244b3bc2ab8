"""Crop, flip and antialiased resize, as two matrix products for the whole batch.

Images are stored squashed to a square. Boxes are chosen on the original shape and then expressed
in stored pixels, so a view has the proportions that it would have if cut from the original.
"""

import numpy as np
import torch
from torch import Tensor

ATTEMPTS = 10


def random_boxes(
    rng: np.random.Generator,
    aspects: np.ndarray,
    side: int,
    areas: tuple[float, float],
    max_aspect: float,
) -> np.ndarray:
    """(N, 4): top, left, height and width, distributed as in torchvision's RandomResizedCrop."""
    count = len(aspects)
    area = rng.uniform(*areas, (count, ATTEMPTS))
    ratio = np.exp(rng.uniform(np.log(1 / max_aspect), np.log(max_aspect), (count, ATTEMPTS)))
    # The last attempt always fits: the largest box whose shape is allowed, to be centred.
    stretch = np.column_stack([ratio, aspects.clip(1 / max_aspect, max_aspect)]) / aspects[:, None]
    area = np.column_stack([area, np.minimum(stretch[:, -1], 1 / stretch[:, -1])])
    sizes = (side * np.sqrt(np.stack([area / stretch, area * stretch], axis=2))).round().clip(min=1)

    attempt = (sizes <= side).all(axis=2).argmax(axis=1)
    size = sizes[np.arange(count), attempt].astype(int)
    corner = rng.integers(0, side - size + 1)
    corner = np.where((attempt == ATTEMPTS)[:, None], (side - size) // 2, corner)
    return np.column_stack([corner, size])


def centre_boxes(aspects: np.ndarray, side: int, fraction: float) -> np.ndarray:
    """The centred squares of the originals that span `fraction` of their shorter sides."""
    share = fraction * np.column_stack([aspects, 1 / aspects]).clip(max=1)
    size = (side * share).round().clip(min=1).astype(int)
    return np.column_stack([(side - size) // 2, size])


def resized_crop(images: Tensor, boxes: Tensor, flips: Tensor, size: int) -> Tensor:
    """(N, C, H, W) → (N, C, size, size). Every channel, depth too, is moved alike."""
    top, left, height, width = boxes.float().unbind(dim=1)
    centres = (torch.arange(size, device=images.device) + 0.5) / size
    mirrored = torch.where(flips[:, None], 1 - centres, centres)
    down = resampling(top, height, centres[None], images.shape[2])  # (N, size, H)
    across = resampling(left, width, mirrored, images.shape[3])  # (N, size, W)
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
