"""MixUp (Zhang et al., arXiv:1710.09412) and CutMix (Yun et al., arXiv:1905.04899).

Each image has its own λ, and a partner in the batch that is not itself.
"""

from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from torch import Tensor

from ssl_lib.augment.boxes import paste, square_boxes
from ssl_lib.augment.transforms.base import Transform, ViewSpec, per_image
from ssl_lib.config.declare import OnlyWhen, probability, setting
from ssl_lib.device.upload import Array

KINDS = ("cutmix", "mixup")
MIXES = OnlyWhen("augment.extra is cutmix or mixup", lambda config: config.augment.extra in KINDS)


class MixParams(NamedTuple):
    partners: Array
    boxes: Array | None  # CutMix pastes the partner into these
    weights: Array  # without them, MixUp blends in this much of the partner
    shares: Array  # λ, for the loss


class Mixing(Transform):
    class Settings(Transform.Settings):
        mix_prob: Annotated[float, MIXES] = probability(1.0, "Probability that a query is mixed")
        mix_alpha: Annotated[float, MIXES] = setting(1.0, "λ is drawn from Beta(this, this)", gt=0)
        mix_target: Annotated[Literal["both", "anchor"], MIXES] = setting(
            "both",
            "A mixed query learns from both its sources, by λ and 1 − λ, or from its own alone",
        )

    effect = "mixing"

    @staticmethod
    def draw(rng: np.random.Generator, s: Any, view: ViewSpec) -> MixParams | None:
        if s.extra not in KINDS:
            return None
        (rng,) = rng.spawn(1)  # so that turning it on leaves the other draws alone
        count, side, boxes = view.count, view.size, None
        ring = rng.permutation(count)
        chosen = rng.random(count) < s.mix_prob
        shares = np.where(chosen, rng.beta(s.mix_alpha, s.mix_alpha, count), 1)
        if s.extra == "cutmix":
            boxes = square_boxes(rng, np.sqrt(1 - shares), side)
            shares = 1 - boxes[:, 2:].prod(axis=1) / side**2  # what is left after clipping
        for_loss = np.ones(count) if s.mix_target == "anchor" else shares
        return MixParams(np.roll(ring, 1)[ring.argsort()], boxes, 1 - shares, for_loss)

    @staticmethod
    def apply(images: Tensor, params: MixParams) -> Tensor:
        if params.boxes is not None:
            return paste(images, params.boxes, images[params.partners])
        return images.lerp(images[params.partners], per_image(params.weights))
