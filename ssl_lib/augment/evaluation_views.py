"""The views that evaluation and the linear probe use, in which no colour is changed."""

import numpy as np
import torch
from torch import Tensor

from ssl_lib.augment.transforms.crop import random_boxes
from ssl_lib.augment.transforms.flip import HorizontalFlip
from ssl_lib.data.inputs.base import InputLayout, standardize
from ssl_lib.device.upload import upload
from ssl_lib.geometry.resample import resized_crop


def centre_view(
    images: Tensor, aspects: np.ndarray, inputs: InputLayout, size: int, fraction: float
) -> Tensor:
    """The centre of each image, with nothing changed or dropped."""
    boxes = upload(centre_boxes(aspects, images.shape[-1], fraction), images.device)
    return for_network(resized_crop(images, boxes, size), inputs)


def probe_view(
    images: Tensor, aspects: np.ndarray, inputs: InputLayout, size: int, rng: np.random.Generator
) -> Tensor:
    """What the linear probe trains on: the usual random resized crop and flip."""
    boxes = random_boxes(rng, aspects, images.shape[-1], (0.08, 1), 4 / 3)
    on_device, flipped = upload((boxes, rng.random(len(images)) < 0.5), images.device)
    return for_network(HorizontalFlip.apply(resized_crop(images, on_device, size), flipped), inputs)


def for_network(view: Tensor, inputs: InputLayout) -> Tensor:
    return standardize(view, inputs.mean, inputs.std).contiguous(memory_format=torch.channels_last)


def centre_boxes(aspects: np.ndarray, side: int, fraction: float) -> np.ndarray:
    """The centred squares of the originals that span `fraction` of their shorter sides."""
    share = fraction * np.column_stack([aspects, 1 / aspects]).clip(max=1)
    size = (side * share).round().clip(min=1).astype(int)
    return np.column_stack([(side - size) // 2, size])
