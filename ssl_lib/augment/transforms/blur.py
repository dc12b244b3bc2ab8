"""Gaussian blur, with its own σ for each image."""

import math
from typing import Annotated, Literal, NamedTuple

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
OWN_SIGMAS = OnlyWhen("augment.blur_strength is unset", lambda c: not c.augment.blur_strength)
Sigma = Annotated[float, BLURS, OWN_SIGMAS]

# The two blurs that lightly's Imagenette benchmark has had, in pixels of its views. In 2022 it
# drew a kernel from N(12.8, 2.56²), within a fifth of that mean, and took half of it as σ, rounded
# down. The later one's σ is uniform.
LIGHTLY_SIDE = 128
STRONG_SIGMAS, STRONG_ODDS = (5.0, 6.0, 7.0), (0.377, 0.303, 0.320)
WEAK_RANGE = (0.2, 2.0)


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
        blur_strength: Annotated[Literal["strong", "weak"] | None, BLURS] = setting(
            None,
            "At 128 px, `strong` is a σ of 5 to 7, as in the depth study, and `weak` of 0.2 to 2; "
            "both scale with the view",
        )
        blur_sigma_min: Sigma = setting(0.1, "Smallest σ of the blur, in pixels", gt=0, le=50)
        blur_sigma_max: Sigma = setting(2.0, "Largest σ of the blur, in pixels", gt=0, le=50)

    effect = "bands"

    @staticmethod
    def draw(rng: np.random.Generator, s: Settings, view: ViewSpec) -> BlurParams | None:
        chosen = view.choose(rng, s.blur_prob, s.blur_prob_second)
        if s.blur_strength == "strong":
            sigmas, most = rng.choice(STRONG_SIGMAS, view.count, p=STRONG_ODDS), STRONG_SIGMAS[-1]
        else:
            least, most = WEAK_RANGE if s.blur_strength else (s.blur_sigma_min, s.blur_sigma_max)
            sigmas = rng.uniform(least, most, view.count)
        scale = view.size / LIGHTLY_SIDE if s.blur_strength else 1
        radius = math.ceil(3 * scale * most)
        return None if chosen is None else BlurParams(chosen, scale * sigmas, radius)

    @staticmethod
    def apply(images: Tensor, params: BlurParams) -> Tensor:
        blurred = gaussian_blur(images, params.sigmas, params.radius)
        return blurred.where(per_image(params.chosen), images)
