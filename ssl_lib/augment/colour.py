"""Colour transforms of RGB batches (N, 3, H, W) in [0, 1], with an amount (N,) for each sample.

They compute what torchvision's functions of the same names do.
"""

import torch
from torch import Tensor

BRIGHTNESS, CONTRAST, SATURATION, HUE = range(4)


def each(amounts: Tensor) -> Tensor:
    return amounts.view(-1, 1, 1, 1)


def luminance(rgb: Tensor) -> Tensor:
    red, green, blue = rgb.split(1, dim=1)
    return (red * 0.2989).add_(green, alpha=0.587).add_(blue, alpha=0.114)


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
    grey, kinds, rest = luminance(rgb), each(kinds), 1 - each(factors)
    mean = grey.mean(dim=(2, 3), keepdim=True) * rest * (kinds == CONTRAST)
    other = torch.addcmul(mean, grey, rest * (kinds == SATURATION))
    return torch.addcmul(other, rgb, each(factors)).clamp_(0, 1)


def adjust_hue(rgb: Tensor, turns: Tensor) -> Tensor:
    """Turns each pixel around HSV's hexagon, keeping its greatest and least channels."""
    red, green, blue = rgb.split(1, dim=1)
    value = rgb.amax(dim=1, keepdim=True)
    chroma = value - rgb.amin(dim=1, keepdim=True)
    # Hue in sixths of a turn: its distance from red, positive toward green.
    from_red = torch.where(
        red == value, (green - blue).abs_(), 2 * chroma + green.minimum(blue) - red
    )
    hue = from_red.div_(chroma.clamp(min=1e-12)).copysign_(green - blue).add_(6 * each(turns))
    primaries = torch.arange(3, device=rgb.device).view(1, 3, 1, 1) * 2
    from_opposite = (hue - primaries).remainder_(6).sub_(3).abs_()
    return from_opposite.sub_(2).clamp_(-1, 0).mul_(chroma).add_(value)


def greyscale(rgb: Tensor) -> Tensor:
    return luminance(rgb).expand_as(rgb)


def solarize(rgb: Tensor) -> Tensor:
    return torch.minimum(rgb, 1 - rgb)
