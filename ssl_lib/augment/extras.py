"""`augment.extra`, on normalised views. Every channel, depth too, is treated alike."""

import numpy as np
import torch
from torch import Tensor

from ssl_lib.augment.colour import each
from ssl_lib.augment.masks import erasing_boxes, paste, square_boxes
from ssl_lib.augment.pixels import beside, normalize
from ssl_lib.batch import Mixture
from ssl_lib.config.settings import Augment


def mask(view: Tensor, s: Augment, rng: np.random.Generator) -> Tensor:
    """CutOut fills a square with 0, and Random Erasing a rectangle with uniform noise."""
    count, side = len(view), view.shape[-1]
    chosen = rng.random((count, 1)) < s.mask_prob
    if s.extra == "cutout":
        boxes = square_boxes(rng, np.full(count, s.cutout_size), side)
        return paste(view, beside(view, boxes * chosen), 0.0)

    areas = s.erasing_min_area, s.erasing_max_area
    boxes = erasing_boxes(rng, count, side, areas, (s.erasing_min_aspect, s.erasing_max_aspect))
    generator = torch.Generator(view.device).manual_seed(int(rng.integers(2**32)))
    noise = torch.empty_like(view).uniform_(generator=generator)  # too much to draw on the host
    return paste(view, beside(view, boxes * chosen), normalize(noise))


def mix(view: Tensor, s: Augment, rng: np.random.Generator) -> tuple[Tensor, Mixture]:
    """MixUp (Zhang et al., arXiv:1710.09412) or CutMix (Yun et al., arXiv:1905.04899).

    Each image has its own λ, and a partner in the batch that is not itself.
    """
    count, side = len(view), view.shape[-1]
    ring = rng.permutation(count)
    partners = beside(view, np.roll(ring, 1)[ring.argsort()])
    chosen = rng.random(count) < s.mix_prob
    shares = np.where(chosen, rng.beta(s.mix_alpha, s.mix_alpha, count), 1)
    if s.extra == "cutmix":
        boxes = square_boxes(rng, np.sqrt(1 - shares), side)
        shares = 1 - boxes[:, 2:].prod(axis=1) / side**2  # what is left after clipping
        mixed = paste(view, beside(view, boxes), view[partners])
    else:
        mixed = view.lerp(view[partners], each(beside(view, (1 - shares).astype(np.float32))))
    if s.mix_target == "anchor":
        shares = np.ones(count)
    return mixed, Mixture(partners, beside(view, shares.astype(np.float32)))
