"""Gaussian blur, with its own σ for each image."""

import math
from typing import Annotated, NamedTuple

import numpy as np
from torch import Tensor

from ssl_lib.augment.transforms.base import Transform, ViewSpec, per_image
from ssl_lib.config.declare import OnlyWhen, probability, setting
from ssl_lib.device.upload import Array
from ssl_lib.geometry.resample import gaussian_blur

BLURS = OnlyWhen(
    "a blur probability is above 0",
    lambda config: bool(config.augment.blur_prob or config.augment.blur_prob_second),
)
Sigma = Annotated[float, BLURS]


class BlurParams(NamedTuple):
    chosen: Array
    sigmas: Array
    radius: int


class GaussianBlur(Transform):
    class Settings(Transform.Settings):
        blur_prob: float = probability(0.5, "Probability of Gaussian blur")
        blur_prob_second: float | None = probability(
            None, "Probability of blur in every second view, if that differs"
        )
        blur_sigma_min: Sigma = setting(0.1, "Smallest σ of the blur, in pixels", gt=0, le=50)
        blur_sigma_max: Sigma = setting(2.0, "Largest σ of the blur, in pixels", gt=0, le=50)

    effect = "bands"

    @staticmethod
    def draw(rng: np.random.Generator, s: Settings, view: ViewSpec) -> BlurParams | None:
        chosen = view.choose(rng, s.blur_prob, s.blur_prob_second)
        sigmas = rng.uniform(s.blur_sigma_min, s.blur_sigma_max, view.count)
        radius = math.ceil(3 * s.blur_sigma_max)
        return None if chosen is None else BlurParams(chosen, sigmas, radius)

    @staticmethod
    def apply(images: Tensor, params: BlurParams) -> Tensor:
        blurred = gaussian_blur(images, params.sigmas, params.radius)
        return blurred.where(per_image(params.chosen), images)
