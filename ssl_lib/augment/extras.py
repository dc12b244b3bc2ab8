"""`augment.extra`, on normalised views. Every channel, depth too, is treated alike."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from ssl_lib.augment.colour import each
from ssl_lib.augment.masks import erasing_boxes, paste, square_boxes
from ssl_lib.augment.pixels import normalize
from ssl_lib.config.settings import Augment
from ssl_lib.device.upload import Array, Noise


class MaskParams(NamedTuple):
    boxes: Array
    noise: Array | None  # what fills them; without it, 0


class MixParams(NamedTuple):
    partners: Array
    boxes: Array | None  # CutMix pastes the partner into these
    weights: Array  # without them, MixUp blends in this much of the partner
    shares: Array  # λ, for the loss


def draw_mask(rng: np.random.Generator, s: Augment, shape: tuple[int, ...]) -> MaskParams:
    """CutOut fills a square with 0, and Random Erasing a rectangle with uniform noise."""
    count, side = shape[0], shape[-1]
    chosen = rng.random((count, 1)) < s.mask_prob
    if s.extra == "cutout":
        return MaskParams(square_boxes(rng, np.full(count, s.cutout_size), side) * chosen, None)
    areas = s.erasing_min_area, s.erasing_max_area
    boxes = erasing_boxes(rng, count, side, areas, (s.erasing_min_aspect, s.erasing_max_aspect))
    return MaskParams(boxes * chosen, Noise(shape, int(rng.integers(2**32))))


def mask(view: Tensor, params: MaskParams) -> Tensor:
    filling = 0.0 if params.noise is None else normalize(params.noise.clone())
    return paste(view, params.boxes, filling)


def draw_mix(rng: np.random.Generator, s: Augment, count: int, side: int) -> MixParams:
    """MixUp (Zhang et al., arXiv:1710.09412) or CutMix (Yun et al., arXiv:1905.04899).

    Each image has its own λ, and a partner in the batch that is not itself.
    """
    ring = rng.permutation(count)
    chosen = rng.random(count) < s.mix_prob
    shares = np.where(chosen, rng.beta(s.mix_alpha, s.mix_alpha, count), 1)
    boxes = None
    if s.extra == "cutmix":
        boxes = square_boxes(rng, np.sqrt(1 - shares), side)
        shares = 1 - boxes[:, 2:].prod(axis=1) / side**2  # what is left after clipping
    for_loss = np.ones(count) if s.mix_target == "anchor" else shares
    return MixParams(np.roll(ring, 1)[ring.argsort()], boxes, 1 - shares, for_loss)


def mix(view: Tensor, params: MixParams) -> Tensor:
    if params.boxes is not None:
        return paste(view, params.boxes, view[params.partners])
    return view.lerp(view[params.partners], each(params.weights))
