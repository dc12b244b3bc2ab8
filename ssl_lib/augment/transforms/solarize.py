"""Solarising, which inverts every value above one half."""

import numpy as np
import torch
from torch import Tensor

from ssl_lib.augment.transforms.base import Transform, ViewSpec, per_image
from ssl_lib.config.declare import probability
from ssl_lib.device.upload import Array


class Solarize(Transform):
    class Settings(Transform.Settings):
        solarize_prob: float = probability(0.0, "Probability of solarising")
        solarize_prob_second: float | None = probability(
            None, "Probability of solarising every second view, if that differs"
        )

    effect = "colour"

    @staticmethod
    def draw(rng: np.random.Generator, s: Settings, view: ViewSpec) -> Array | None:
        return view.choose(rng, s.solarize_prob, s.solarize_prob_second)

    @staticmethod
    def apply(rgb: Tensor, chosen: Tensor) -> Tensor:
        return torch.minimum(rgb, 1 - rgb).where(per_image(chosen), rgb)
