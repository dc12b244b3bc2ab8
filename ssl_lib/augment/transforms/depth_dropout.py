"""Sets the depth of some views to 0, with the probability `depth.dropout`."""

import numpy as np
from torch import Tensor

from ssl_lib.augment.transforms.base import Transform, ViewSpec, per_image
from ssl_lib.data.inputs.depth import DEPTH
from ssl_lib.device.upload import Array


class DepthDropout(Transform):
    effect = "values"

    @staticmethod
    def draw(
        rng: np.random.Generator, s: Transform.Settings, view: ViewSpec
    ) -> tuple[Array, int, int] | None:
        dropped, depth = view.choose(rng, view.depth_dropout), view.inputs.slice_of(DEPTH)
        return None if dropped is None or not depth.stop else (dropped, depth.start, depth.stop)

    @staticmethod
    def apply(images: Tensor, params: tuple[Tensor, int, int]) -> Tensor:
        dropped, start, stop = params
        images[:, start:stop].mul_(per_image(~dropped))
        return images
