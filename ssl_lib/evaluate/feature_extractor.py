"""A backbone as evaluation uses it: without gradient, and giving float32 features."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from ssl_lib.augment.evaluation_views import centre_view
from ssl_lib.caches.device_arrays import DeviceDataset
from ssl_lib.config.settings import Config
from ssl_lib.data.inputs.base import InputLayout
from ssl_lib.data.inputs.depth import DEPTH
from ssl_lib.device.precision import autocast
from ssl_lib.io.heartbeat import beat
from ssl_lib.models.backbone import input_layout

BATCH_SIZE = {"cpu": 128, "cuda": 256}
IMAGES_PER_PART = 16384  # their features take 134 MB with ResNet-50


@dataclass(frozen=True)
class FeatureExtractor:
    backbone: nn.Module  # in evaluation mode
    inputs: InputLayout
    precision: str
    crop_size: int
    crop_fraction: float
    zeroes_depth: bool = False

    @classmethod
    def of(cls, backbone: nn.Module, config: Config, precision: str) -> "FeatureExtractor":
        crop = config.data.crop_size, config.eval.crop_fraction
        return cls(backbone, input_layout(config), precision, *crop)

    @torch.no_grad()
    def __call__(self, view: Tensor) -> Tensor:
        beat()
        if self.zeroes_depth:
            view[:, self.inputs.slice_of(DEPTH)] = 0
        with autocast(view.device, self.precision):
            return self.backbone(view).float()

    def of_centres(self, split: DeviceDataset, indices: np.ndarray | None = None) -> Tensor:
        """The features of these images' centre crops, or by default of all the images."""
        features, indices = [], np.arange(len(split)) if indices is None else indices
        with autocast(split.device, self.precision):  # held open, so that weights are cast once
            for images in split.batches(chunks(indices, split.device)):
                with autocast(split.device, "fp32"):
                    view = centre_view(*images, self.inputs, self.crop_size, self.crop_fraction)
                features.append(self(view))
        return torch.cat(features)

    def in_parts(
        self, split: DeviceDataset, indices: np.ndarray
    ) -> Iterator[tuple[np.ndarray, Tensor]]:
        """As `of_centres` in bounded memory.

        It yields each part of the indices with its features.
        """
        for start in range(0, len(indices), IMAGES_PER_PART):
            part = indices[start : start + IMAGES_PER_PART]
            yield part, self.of_centres(split, part)


def chunks(indices: np.ndarray, device: torch.device) -> list[np.ndarray]:
    size = BATCH_SIZE[device.type]
    return [indices[start : start + size] for start in range(0, len(indices), size)]
