"""torchvision's ColorJitter, with its own amounts and order for each image."""

from typing import Annotated, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ssl_lib.augment.transforms.base import Transform, ViewSpec, per_image
from ssl_lib.augment.transforms.greyscale import luminance
from ssl_lib.config.declare import OnlyWhen, probability, setting
from ssl_lib.device.upload import Array

BRIGHTNESS, CONTRAST, SATURATION, HUE = range(4)
JITTERS = OnlyWhen("augment.jitter_prob is above 0", lambda config: config.augment.jitter_prob > 0)
Strength = Annotated[float, JITTERS]


class JitterParams(NamedTuple):
    chosen: Array
    amounts: Array  # (N, 4): brightness, contrast, saturation and hue
    order: Array  # (N, 4): a permutation of those


class ColourJitter(Transform):
    class Settings(Transform.Settings):
        jitter_prob: float = probability(0.8, "Probability of colour jitter")
        brightness: Strength = setting(0.4, "Brightness is multiplied by 1 ± this", ge=0, le=1)
        contrast: Strength = setting(0.4, "Contrast is multiplied by 1 ± this", ge=0, le=1)
        saturation: Strength = setting(0.4, "Saturation is multiplied by 1 ± this", ge=0, le=1)
        hue: Strength = setting(0.1, "Hue is shifted by ± this many turns", ge=0, le=0.5)

    effect = "colour"

    @staticmethod
    def draw(rng: np.random.Generator, s: Settings, view: ViewSpec) -> JitterParams | None:
        chosen = view.choose(rng, s.jitter_prob)
        strengths = np.array([s.brightness, s.contrast, s.saturation, s.hue])
        amounts = (1, 1, 1, 0) + strengths * rng.uniform(-1, 1, (view.count, 4))
        order = rng.random((view.count, 4)).argsort(axis=1)
        return None if chosen is None else JitterParams(chosen, amounts, order)

    @staticmethod
    def apply(rgb: Tensor, params: JitterParams) -> Tensor:
        return jitter(rgb, params.amounts, params.order).where(per_image(params.chosen), rgb)


def jitter(rgb: Tensor, amounts: Tensor, order: Tensor) -> Tensor:
    """Changes brightness, contrast, saturation and hue by `amounts`, in `order`. Both are (N, 4).

    Every image goes through the same operations, as a CUDA graph needs: three blends, the hue, and
    three more blends. Each of its own blends takes the place that its order gives it, and the
    other places change nothing.
    """
    factors, hue_is_done = amounts.gather(1, order), (order == HUE).cumsum(dim=1) > 0
    before = factors.masked_fill(hue_is_done, 1)
    after = factors.masked_fill(~hue_is_done | (order == HUE), 1)
    for place in 0, 1, 2:
        rgb = blend(rgb, order[:, place], before[:, place])
    rgb = adjust_hue(rgb, amounts[:, HUE])
    for place in 1, 2, 3:
        rgb = blend(rgb, order[:, place], after[:, place])
    return rgb


def blend(rgb: Tensor, kinds: Tensor, factors: Tensor) -> Tensor:
    """factor · rgb + (1 − factor) · another image.

    That is black for brightness, the mean grey for contrast, and each pixel's grey for saturation.
    """
    grey, kinds, rest = luminance(rgb), per_image(kinds), 1 - per_image(factors)
    mean = grey.mean(dim=(2, 3), keepdim=True) * rest * (kinds == CONTRAST)
    other = torch.addcmul(mean, grey, rest * (kinds == SATURATION))
    return torch.addcmul(other, rgb, per_image(factors)).clamp_(0, 1)


def adjust_hue(rgb: Tensor, turns: Tensor) -> Tensor:
    """Turns each pixel around HSV's hexagon, keeping its greatest and least channels."""
    red, green, blue = rgb.split(1, dim=1)
    value = rgb.amax(dim=1, keepdim=True)
    chroma = value - rgb.amin(dim=1, keepdim=True)
    # Hue in sixths of a turn: its distance from red, positive toward green.
    from_red = torch.where(
        red == value, (green - blue).abs_(), 2 * chroma + green.minimum(blue) - red
    )
    hue = from_red.div_(chroma.clamp(min=1e-12)).copysign_(green - blue).add_(6 * per_image(turns))
    primaries = torch.arange(3, device=rgb.device).view(1, 3, 1, 1) * 2
    from_opposite = (hue - primaries).remainder_(6).sub_(3).abs_()
    return from_opposite.sub_(2).clamp_(-1, 0).mul_(chroma).add_(value)
