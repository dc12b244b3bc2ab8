"""A multiplane image: fronto-parallel planes of colour and density, from near to far.

The conventions are AdaMPI's (Han et al., 2022, arXiv:2205.11733). Axes are x right, y down and z
forward; pixel centres have whole coordinates; plane i lies at z = 1 / disparityᵢ.
"""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ssl_lib.geometry.cameras import ADAMPI_FOCAL, FOCAL, Focal

LAST_GAP = 1000.0
OPAQUE = 12.0  # an optical thickness that lets through less than 16 bits can show


@dataclass(frozen=True)
class Planes:
    layers: Tensor  # (N, S, C, H, W): density σ, RGB, and perhaps depth as a fifth channel
    disparity: Tensor  # (N, S)
    focal: Focal = ADAMPI_FOCAL

    @classmethod
    def of_opacity(cls, layers: Tensor, disparity: Tensor, focal: Focal = ADAMPI_FOCAL) -> "Planes":
        """From layers whose first channel is `opacity`, which becomes density in place."""
        thickness = (1 - layers[:, :, :1]).clamp_(min=math.exp(-OPAQUE)).log_().neg_()
        layers[:, :, :1] = thickness.div_(source_gaps(disparity, focal, *layers.shape[-2:]))
        return cls(layers, disparity, focal)

    @property
    def colour(self) -> Tensor:
        return self.layers[:, :, 1:]

    @property
    def opacity(self) -> Tensor:
        """α = 1 − exp(−σδ), from the source camera."""
        gaps = source_gaps(self.disparity, self.focal, *self.layers.shape[-2:])
        return -torch.expm1(-self.layers[:, :, :1] * gaps)

    def blended_with(self, source: Tensor) -> "Planes":
        """Each plane takes the colour of `source` (N, C − 1, H, W) as far as it can be seen."""
        colour = self.colour.lerp(source[:, None], transmittance(self.opacity))
        return replace(self, layers=torch.cat([self.layers[:, :, :1], colour], dim=2))

    def with_depth(self) -> "Planes":
        """Each plane's own disparity, as one more channel."""
        depth = self.disparity[:, :, None, None, None].clamp(0, 1).expand_as(self.layers[:, :, :1])
        return replace(self, layers=torch.cat([self.layers, depth], dim=2))

    def merged(self, count: int) -> "Planes":
        """Merges runs of neighbouring planes into at most `count`, without changing the source
        view.
        """
        if count >= self.disparity.shape[1]:
            return self
        layers, disparities = [], []
        parts = (x.tensor_split(count, dim=1) for x in (self.opacity, self.colour, self.disparity))
        for opacity, colour, disparity in zip(*parts, strict=True):
            weight = opacity * transmittance(opacity) + 1e-12
            total, share = weight.sum(dim=1), weight.sum(dim=(2, 3, 4))
            layers.append(torch.cat([total, (weight * colour).sum(dim=1) / total], dim=1))
            disparities.append((share * disparity).sum(dim=1) / share.sum(dim=1))
        return Planes.of_opacity(torch.stack(layers, 1), torch.stack(disparities, 1), self.focal)


def transmittance(opacity: Tensor) -> Tensor:
    """Tᵢ: the share of plane i's light that passes the nearer planes."""
    passed = (1 - opacity[:, :-1]).cumprod(dim=1)
    return torch.cat([torch.ones_like(opacity[:, :1]), passed], dim=1)


def slopes(pixels: int, device: torch.device, focal: float = FOCAL) -> Tensor:
    """x / z of the ray through each column, or y / z of that through each row."""
    return (torch.arange(pixels, device=device) - pixels / 2) / (focal * pixels)


def source_gaps(disparity: Tensor, focal: Focal, height: int, width: int) -> Tensor:
    """δ (N, S, 1, H, W): the distance from each plane to the next, along the source's rays."""
    x, y = slopes(width, disparity.device, focal.x), slopes(height, disparity.device, focal.y)
    lengths = (1 + x**2 + y[:, None] ** 2).sqrt()
    steps = (1 / disparity).diff(dim=1).abs().clamp(min=1e-9)
    gaps = steps[:, :, None, None, None] * lengths
    return torch.cat([gaps, torch.full_like(gaps[:, :1], LAST_GAP)], dim=1)
