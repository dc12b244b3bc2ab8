"""What the fine-tuning loop needs of a task's network."""

from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor, nn

from ssl_lib.device.precision import autocast
from ssl_lib.transfer.data.benchmark import Photo


class Network(nn.Module):
    def example(self, photo: Photo, rng: np.random.Generator) -> Any:
        """An augmented photo with its targets, on the CPU. Loader threads call it."""
        raise NotImplementedError

    def loss(self, examples: list[Any]) -> Tensor:
        raise NotImplementedError

    def decay(self, progress: float) -> float:
        """The factor by which the learning rate has decayed at this progress."""
        raise NotImplementedError

    def predict(self, image: Image.Image) -> Any:
        """The image's objects, or its map of classes, at the image's own size."""
        raise NotImplementedError


class InPrecision(nn.Sequential):
    """Layers in mixed precision, amid float32.

    Under plain autocast, torchvision's anchors and boxes would take the features' type, and bf16
    cannot tell pixel 512 from 514.
    """

    def __init__(self, precision: str, *layers: nn.Module) -> None:
        super().__init__(*layers)
        self.precision = precision

    def forward(self, input: Tensor) -> Tensor:
        with autocast(input.device, self.precision):
            return super().forward(input).float()
