"""Brings host draws to a batch's device, and pixels to the scale that the network sees."""

import numpy as np
import torch
from torch import Tensor

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], dtype=np.float32).reshape(3, 1, 1)
IMAGENET_STD = np.array([0.229, 0.224, 0.225], dtype=np.float32).reshape(3, 1, 1)


def beside(tensor: Tensor, values: np.ndarray) -> Tensor:
    return torch.from_numpy(values).to(tensor.device, non_blocking=True)


def normalize(view: Tensor) -> Tensor:
    """Standardises RGB in place. Depth stays in [0, 1], so that dropped depth is exactly 0."""
    view[:, :3].sub_(beside(view, IMAGENET_MEAN)).div_(beside(view, IMAGENET_STD))
    return view
