"""Horizontal and vertical flips."""

import numpy as np
from torch import Tensor

from ssl_lib.augment.transforms.base import Transform, ViewSpec, per_image
from ssl_lib.config.declare import probability
from ssl_lib.device.upload import Array


class HorizontalFlip(Transform):
    class Settings(Transform.Settings):
        flip_prob: float = probability(0.5, "Probability of a horizontal flip")

    effect = "geometry"

    @staticmethod
    def draw(rng: np.random.Generator, s: Settings, view: ViewSpec) -> Array | None:
        return view.choose(rng, s.flip_prob)

    @staticmethod
    def apply(images: Tensor, chosen: Tensor) -> Tensor:
        return images.flip(3).where(per_image(chosen), images)


class VerticalFlip(Transform):
    class Settings(Transform.Settings):
        vflip_prob: float = probability(0.0, "Probability of a vertical flip")

    effect = "geometry"

    @staticmethod
    def draw(rng: np.random.Generator, s: Settings, view: ViewSpec) -> Array | None:
        return view.choose(rng, s.vflip_prob)

    @staticmethod
    def apply(images: Tensor, chosen: Tensor) -> Tensor:
        return images.flip(2).where(per_image(chosen), images)
