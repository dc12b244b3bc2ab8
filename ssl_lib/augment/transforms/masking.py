"""Random Erasing (Zhong et al., arXiv:1708.04896) and CutOut (DeVries and Taylor, 1708.04552).

Random Erasing fills a rectangle with uniform noise, and CutOut fills a square with 0.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np
from torch import Tensor

from ssl_lib.augment.boxes import paste, square_boxes
from ssl_lib.augment.transforms.base import Transform, ViewSpec
from ssl_lib.augment.transforms.normalize import Statistics
from ssl_lib.config.declare import OnlyWhen, fraction, probability, setting
from ssl_lib.data.inputs.base import standardize
from ssl_lib.device.upload import Array, Noise

ATTEMPTS = 10
KINDS = ("random_erasing", "cutout")
MASKS = OnlyWhen("augment.extra is random_erasing or cutout", lambda c: c.augment.extra in KINDS)
ERASING = OnlyWhen("augment.extra is random_erasing", lambda c: c.augment.extra == "random_erasing")
CUTOUT = OnlyWhen("augment.extra is cutout", lambda config: config.augment.extra == "cutout")


class MaskParams(NamedTuple):
    boxes: Array
    noise: Array | None  # in [0, 1]; without it, the boxes are filled with 0
    statistics: Statistics  # to standardise the noise as the view has been


class Masking(Transform):
    class Settings(Transform.Settings):
        mask_prob: Annotated[float, MASKS] = probability(0.5, "Probability that a view is masked")
        erasing_min_area: Annotated[float, ERASING] = fraction(
            0.02, "Smallest fraction of a view to erase"
        )
        erasing_max_area: Annotated[float, ERASING] = fraction(
            0.33, "Largest fraction of a view to erase"
        )
        erasing_min_aspect: Annotated[float, ERASING] = setting(
            0.3, "Smallest height / width of the erased box", gt=0
        )
        erasing_max_aspect: Annotated[float, ERASING] = setting(
            3.3, "Largest height / width of the erased box", gt=0
        )
        cutout_size: Annotated[float, CUTOUT] = fraction(
            0.5, "Side of the square, as a fraction of a view's"
        )

    effect = "values"

    @staticmethod
    def draw(rng: np.random.Generator, s: Any, view: ViewSpec) -> MaskParams | None:
        if s.extra not in KINDS:
            return None
        (rng,) = rng.spawn(1)  # so that turning it on leaves the other draws alone
        count, side, noise = view.count, view.size, None
        chosen = rng.random((count, 1)) < s.mask_prob
        if s.extra == "cutout":
            boxes = square_boxes(rng, np.full(count, s.cutout_size), side)
        else:
            areas = s.erasing_min_area, s.erasing_max_area
            aspects = s.erasing_min_aspect, s.erasing_max_aspect
            boxes = erasing_boxes(rng, count, side, areas, aspects)
            noise = Noise((count, view.inputs.channels, side, side), int(rng.integers(2**32)))
        return MaskParams(boxes * chosen, noise, (view.inputs.mean, view.inputs.std))

    @staticmethod
    def apply(images: Tensor, params: MaskParams) -> Tensor:
        if params.noise is None:
            return paste(images, params.boxes, 0.0)
        return paste(images, params.boxes, standardize(params.noise.clone(), *params.statistics))


def erasing_boxes(
    rng: np.random.Generator,
    count: int,
    side: int,
    areas: tuple[float, float],
    aspects: tuple[float, float],
) -> np.ndarray:
    """Distributed as in torchvision's RandomErasing: inside the image, or empty if none fits."""
    area = rng.uniform(*areas, (count, ATTEMPTS))
    ratio = np.exp(rng.uniform(np.log(aspects[0]), np.log(aspects[1]), (count, ATTEMPTS)))
    sizes = (side * np.sqrt(np.stack([area * ratio, area / ratio], axis=2))).round().astype(int)
    fits = (sizes < side).all(axis=2)
    size = sizes[np.arange(count), fits.argmax(axis=1)] * np.max(fits, axis=1)[:, None]
    return np.column_stack([rng.integers(0, side - size + 1), size])
