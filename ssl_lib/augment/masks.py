"""Random Erasing (Zhong et al., arXiv:1708.04896) and CutOut (DeVries and Taylor, 1708.04552).

Boxes are (N, 4): top, left, height and width, in pixels. An empty one changes nothing.
"""

import numpy as np
import torch
from torch import Tensor

ATTEMPTS = 10


def erasing_boxes(
    rng: np.random.Generator,
    count: int,
    side: int,
    areas: tuple[float, float],
    aspects: tuple[float, float],
) -> np.ndarray:
    """Distributed as in torchvision's RandomErasing: inside the image, or empty if none fits."""
    area = rng.uniform(*areas, (count, ATTEMPTS))
    ratio = np.exp(rng.uniform(np.log(aspects[0]), np.log(aspects[1]), (count, ATTEMPTS)))
    sizes = (side * np.sqrt(np.stack([area * ratio, area / ratio], axis=2))).round().astype(int)
    fits = (sizes < side).all(axis=2)
    size = sizes[np.arange(count), fits.argmax(axis=1)] * np.max(fits, axis=1)[:, None]
    return np.column_stack([rng.integers(0, side - size + 1), size])


def square_boxes(rng: np.random.Generator, fractions: np.ndarray, side: int) -> np.ndarray:
    """Squares that span these fractions of the side, centred anywhere and then clipped."""
    length = (fractions[:, None] * side).round().astype(int)
    start = rng.integers(0, side, (len(fractions), 2)) - length // 2
    corner, end = start.clip(0, side), (start + length).clip(0, side)
    return np.column_stack([corner, end - corner])


def paste(images: Tensor, boxes: Tensor, filling: Tensor | float) -> Tensor:
    """The images, with `filling` inside their boxes in every channel."""
    pixels = torch.arange(images.shape[-1], device=images.device)
    start, length = boxes[:, :2, None], boxes[:, 2:, None]
    rows, columns = ((pixels >= start) & (pixels < start + length)).unbind(dim=1)  # (N, S) each
    return torch.where(rows[:, None, :, None] & columns[:, None, None, :], filling, images)
