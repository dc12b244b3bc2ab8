"""Conversion to grey, as torchvision's `rgb_to_grayscale` does it."""

import numpy as np
from torch import Tensor

from ssl_lib.augment.transforms.base import Transform, ViewSpec, per_image
from ssl_lib.config.declare import probability
from ssl_lib.device.upload import Array


class Greyscale(Transform):
    class Settings(Transform.Settings):
        greyscale_prob: float = probability(0.2, "Probability of greyscale")

    effect = "colour"

    @staticmethod
    def draw(rng: np.random.Generator, s: Settings, view: ViewSpec) -> Array | None:
        return view.choose(rng, s.greyscale_prob)

    @staticmethod
    def apply(rgb: Tensor, chosen: Tensor) -> Tensor:
        return luminance(rgb).where(per_image(chosen), rgb)


def luminance(rgb: Tensor) -> Tensor:
    red, green, blue = rgb.split(1, dim=1)
    return (red * 0.2989).add_(green, alpha=0.587).add_(blue, alpha=0.114)
