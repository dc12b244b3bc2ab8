"""AdaMPI's renderer, step by step as it is specified: the tests' oracle, and the speed baseline."""

import torch
from torch import Tensor
from torch.nn.functional import grid_sample


def render_directly(rgb: Tensor, sigma: Tensor, disparity: Tensor, R: Tensor, t: Tensor) -> Tensor:
    """One view of blended planes (S, 3, H, W) and (S, 1, H, W), from the pose P' = R P + t."""
    planes, _, height, width = rgb.shape
    new = {"dtype": rgb.dtype, "device": rgb.device}
    K = torch.tensor(
        [[0.58 * width, 0, width / 2], [0, 0.58 * height, height / 2], [0, 0, 1]], **new
    )
    v, u = torch.meshgrid(torch.arange(height, **new), torch.arange(width, **new), indexing="ij")
    pixels = torch.stack([u, v, torch.ones_like(u)]).view(3, -1)
    d = disparity.view(-1, 1, 1)
    points = R @ (K.inverse() @ pixels / d) + t[:, None]

    homographies = K @ (R + d * torch.outer(t, torch.tensor([0, 0, 1], **new))) @ K.inverse()
    source = homographies.inverse() @ pixels
    u, v = (source[:, :2] / source[:, 2:]).view(planes, 2, height, width).unbind(dim=1)
    u, v = u.clamp(0, width - 1), v.clamp(0, height - 1)
    grid = torch.stack([(2 * u + 1) / width - 1, (2 * v + 1) / height - 1], dim=-1)
    layers = torch.cat([rgb, sigma, points.view(planes, 3, height, width)], dim=1)
    warped = grid_sample(layers, grid, padding_mode="border", align_corners=False)
    rgb, sigma, points = warped.split([3, 1, 3], dim=1)

    sigma = torch.where(points[:, 2:] < 0, 0, sigma)
    gaps = points.diff(dim=0).square().sum(dim=1, keepdim=True).sqrt()
    alpha = 1 - torch.exp(-sigma * torch.cat([gaps, torch.full_like(gaps[:1], 1000)]))
    passed = torch.cat([torch.ones_like(alpha[:1]), (1 - alpha + 1e-6).cumprod(dim=0)[:-1]])
    return (passed * alpha * rgb).sum(dim=0)
