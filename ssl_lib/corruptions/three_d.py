"""3DCC's still corruptions: Kar et al., "3D Common Corruptions and Data Augmentation", 2022,
arXiv:2203.01441. They follow its definitions, and are not its code or its images.

Each gives (3, S, S), to be clipped to [0, 1]. Lists run over the severities.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from ssl_lib.corruptions.original import NEAREST, Original
from ssl_lib.geometry.planes import slopes
from ssl_lib.geometry.resample import gaussian_blur

Rng = np.random.Generator

FOCUS_LAYERS = 8
DEFOCUS_REACH = 1.5  # the kernel is cut off at this many σ
XY_STEP, Z_STEP = 0.014, 0.016  # each moves the nearest things by under 2 px, so they do not ghost


def near_focus(original: Original, severity: int, rng: Rng) -> Tensor:
    return refocused(original, aperture=severity + 2, sharp_layer=0)


def far_focus(original: Original, severity: int, rng: Rng) -> Tensor:
    return refocused(original, aperture=severity + 0.5, sharp_layer=-1)


def refocused(original: Original, aperture: float, sharp_layer: int) -> Tensor:
    """Layers of equal area, laid from far to near. Each one's σ is its circle of confusion."""
    distance = original.distance
    edges = distance.quantile(torch.linspace(0, 1, FOCUS_LAYERS + 1)[1:-1])
    level = torch.bucketize(distance, edges)
    masks = torch.stack([level == each for each in level.unique()]).float()
    d = (masks * distance).sum(dim=(1, 2, 3)) / masks.sum(dim=(1, 2, 3))
    sigmas = (aperture * (d - d[sharp_layer]).abs() / d).clamp(min=0.01)
    layers = torch.cat([masks * original.colour, masks], dim=1)
    view = torch.zeros_like(layers[0])
    for sharp, sigma in zip(layers.flip(0), sigmas.flip(0), strict=True):
        (layer,) = gaussian_blur(sharp[None], sigma[None], round(DEFOCUS_REACH * float(sigma)))
        view = layer + (1 - layer[3:]) * view
    return view[:3] / view[3:].clamp(min=1e-6)


def fog_3d(original: Original, severity: int, rng: Rng) -> Tensor:
    transmission = torch.exp(-4 * severity * (original.distance - NEAREST) / (1 - NEAREST))
    return original.colour.mean().lerp(original.colour, transmission)


def flash(original: Original, severity: int, rng: Rng) -> Tensor:
    """Matt surfaces under a light at the camera, the brightest of which has a shading of 1."""
    side = original.distance.shape[-1]
    z = gaussian_blur(original.distance[None], torch.tensor([2.0]), 6)[0, 0]
    rays = slopes(side, z.device)
    points = torch.stack([rays * z, rays[:, None] * z, z])
    down, across = torch.gradient(points, dim=(1, 2))
    normals = normalize(torch.linalg.cross(across, down, dim=0), dim=0)
    shading = (normals * points).sum(dim=0).abs() / points.norm(dim=0) ** 3  # cos / r²
    strength = (2.4, 1.4, 0.9, 0.6, 0.4)[severity - 1]
    return original.colour * (1 + shading / shading.max() / strength)


def xy_motion_blur(original: Original, severity: int, rng: Rng) -> Tensor:
    return original.exposure(tuple(XY_STEP * x for x in original.sideways), severity).mean(dim=0)


def z_motion_blur(original: Original, severity: int, rng: Rng) -> Tensor:
    return original.exposure((0, 0, Z_STEP), severity).mean(dim=0)


def low_light(original: Original, severity: int, rng: Rng) -> Tensor:
    low, high = original.colour.aminmax()
    stretched = (original.colour - low) / (high - low).clamp(min=1e-6)
    return sensed(stretched**2 * (0.6, 0.5, 0.4, 0.3, 0.2)[severity - 1], 120, 0.018, rng)


def iso_noise(original: Original, severity: int, rng: Rng) -> Tensor:
    return sensed(original.colour, 25, 0.7 * (0.08, 0.12, 0.18, 0.26, 0.38)[severity - 1], rng)


def sensed(light: Tensor, photons: int, read_noise: float, rng: Rng) -> Tensor:
    counted = rng.poisson(light.numpy() * photons) / photons
    return torch.from_numpy(counted + rng.normal(0, read_noise, counted.shape))


def color_quant(original: Original, severity: int, rng: Rng) -> Tensor:
    """Keeps the 6 − severity highest bits, so that one bit leaves 0 and 128."""
    dropped = 2 + severity
    return torch.tensor(original.rgb >> dropped << dropped).permute(2, 0, 1) / 255
