"""Colour transforms of RGB batches (N, 3, H, W) in [0, 1], with an amount (N,) for each sample.

They compute what torchvision's functions of the same names do.
"""

import torch
from torch import Tensor


def each(amounts: Tensor) -> Tensor:
    return amounts.view(-1, 1, 1, 1)


def luminance(rgb: Tensor) -> Tensor:
    red, green, blue = rgb.split(1, dim=1)
    return (red * 0.2989).add_(green, alpha=0.587).add_(blue, alpha=0.114)


def adjust_brightness(rgb: Tensor, factors: Tensor) -> Tensor:
    return (rgb * each(factors)).clamp_(0, 1)


def adjust_contrast(rgb: Tensor, factors: Tensor) -> Tensor:
    mean = luminance(rgb).mean(dim=(2, 3), keepdim=True)
    return (rgb - mean).mul_(each(factors)).add_(mean).clamp_(0, 1)


def adjust_saturation(rgb: Tensor, factors: Tensor) -> Tensor:
    grey = luminance(rgb)
    return (rgb - grey).mul_(each(factors)).add_(grey).clamp_(0, 1)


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


JITTERS = (adjust_brightness, adjust_contrast, adjust_saturation, adjust_hue)
