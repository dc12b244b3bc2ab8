"""torchvision's RandomResizedCrop, for images that are stored squashed to a square.

Boxes are chosen on the original shape and then expressed in stored pixels, so a view has the
proportions that it would have if it were cut from the original.
"""

from typing import Annotated

import numpy as np
from torch import Tensor

from ssl_lib.augment.transforms.base import Transform, ViewSpec
from ssl_lib.config.declare import fraction, setting
from ssl_lib.config.settings import SMALL_CROPS
from ssl_lib.device.upload import Array
from ssl_lib.geometry.resample import resized_crop

ATTEMPTS = 10


class RandomResizedCrop(Transform):
    class Settings(Transform.Settings):
        crop_min_area: float = fraction(0.08, "Smallest fraction of the image in a crop")
        crop_max_area: float = fraction(1.0, "Largest fraction of the image in a crop")
        crop_max_aspect: float = setting(4 / 3, "Largest ratio of a crop's sides", ge=1, le=10)
        small_crop_min_area: Annotated[float, SMALL_CROPS] = fraction(
            0.05, "Smallest fraction of the image in a small crop"
        )
        small_crop_max_area: Annotated[float, SMALL_CROPS] = fraction(
            0.14, "Largest fraction of the image in a small crop"
        )

    effect = "geometry"

    @staticmethod
    def draw(rng: np.random.Generator, s: Settings, view: ViewSpec) -> tuple[Array, int]:
        areas = s.crop_min_area, s.crop_max_area
        if view.is_small_crop:
            areas = s.small_crop_min_area, s.small_crop_max_area
        boxes = random_boxes(rng, view.aspects, view.source_size, areas, s.crop_max_aspect)
        return boxes, view.size

    @staticmethod
    def apply(images: Tensor, params: tuple[Tensor, int]) -> Tensor:
        return resized_crop(images, *params)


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
