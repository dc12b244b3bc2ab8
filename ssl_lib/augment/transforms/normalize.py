"""Standardises each channel. The transforms before it see values in [0, 1]."""

import numpy as np
from torch import Tensor

from ssl_lib.augment.transforms.base import Transform, ViewSpec
from ssl_lib.data.inputs.base import standardize

Statistics = tuple[tuple[float, ...], tuple[float, ...]]  # each channel's mean, and its deviation


class Normalize(Transform):
    effect = "values"

    @staticmethod
    def draw(rng: np.random.Generator, s: Transform.Settings, view: ViewSpec) -> Statistics:
        return view.inputs.mean, view.inputs.std

    @staticmethod
    def apply(images: Tensor, params: Statistics) -> Tensor:
        return standardize(images, *params)
