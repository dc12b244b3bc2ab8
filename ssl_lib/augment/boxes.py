"""Drawing and filling boxes, which are (N, 4): top, left, height and width, in pixels.

An empty box changes nothing.
"""

import numpy as np
import torch
from torch import Tensor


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
