"""`layered`: planes without a network. The photo is sliced by its depth, and each slice is
continued behind the nearer ones, so that moving the camera uncovers no hole."""

from functools import reduce

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, pad

from ssl_lib.geometry.planes import Planes

FARTHEST = 0.001  # the disparity of a depth map's 0, as in AdaMPI
EDGE = 0.1  # a step in disparity that is a thing's outline, not a slope
EDGE_WIDTH = 1 / 80  # how far a depth map smears an outline each way, as a share of its side


def layered(rgbd: Tensor, count: int, with_depth: bool = True) -> Planes:
    """`count` planes, perhaps with depth as a channel, of each image (N, 4, H, W) in [0, 1]."""
    reach = max(1, round(EDGE_WIDTH * max(rgbd.shape[2:])))
    disparity = sharpened(rgbd[:, None, 3:], reach)
    level = ((1 - disparity) * count).floor().clamp(0, count - 1)  # each pixel's plane
    plane = torch.arange(count, device=rgbd.device).view(-1, 1, 1, 1)
    own, hidden = level == plane, level < plane  # (N, S, 1, H, W)

    # What lies beside a nearer thing's outline is tinged by it, so no fill starts from there.
    beside_nearer = -spread(-level, 1) < plane - EDGE * count
    known = ~hidden & ~beside_nearer
    known = known | (~hidden & ~known.any(dim=(3, 4), keepdim=True))
    source, weight = rgbd[:, None, : 3 + with_depth], known.float()
    values = torch.cat([halved((own & known).float()), halved(source * weight)], dim=2)
    guess = enlarged(filled(values, halved(weight)), rgbd.shape[2:])
    # A slice is continued where it dominates the neighbourhood, and slightly under its neighbours.
    continues = hidden & ((guess[:, :, :1] > 0.5) | spread(own, 1))

    is_last = plane >= level.amax(dim=(3, 4), keepdim=True)  # the farthest slice has no end
    opacity = own | continues | is_last
    # The guessed colour also borders each continuation, since bilinear sampling mixes the border
    # in.
    colour = torch.where(hidden & spread(opacity, 1), guess[:, :, 1:], source)
    return Planes.of_opacity(torch.cat([opacity, colour], dim=2), placed(disparity, own))


def sharpened(disparity: Tensor, reach: int) -> Tensor:
    """Outlines as steps, with the near side grown a little so that it keeps all its colour.

    The ramp that a depth map has there would be drawn out like rubber.
    """
    near, far = spread(disparity, reach), -spread(-disparity, reach)
    stepped = torch.where(disparity - far > near - disparity, near, far)
    at_outline = near - far > EDGE
    return torch.where(
        at_outline, spread(torch.where(at_outline, stepped, disparity), 1), disparity
    )


def placed(disparity: Tensor, own: Tensor) -> Tensor:
    """(N, S): each plane stands at its pixels' mean disparity, but clear of its neighbours."""
    count, pixels = own.shape[1], (2, 3, 4)
    centres = 1 - (torch.arange(count, device=own.device) + 0.5) / count
    offsets = (disparity - centres.view(-1, 1, 1, 1)).where(own, 0).sum(dim=pixels)
    offsets /= own.sum(dim=pixels).clamp(min=1)
    return FARTHEST + (1 - FARTHEST) * (centres + offsets.clamp(-0.45 / count, 0.45 / count))


def filled(sums: Tensor, weight: Tensor) -> Tensor:
    """Push–pull (Gortler et al., 1996): where `weight` is 0, a mean of the nearest known values.

    Both have been halved already, and `sums` has the known values times their weights.
    """
    values, weight = sums / weight.clamp(min=1e-6), (4 * weight).clamp(max=1)
    if max(values.shape[3:]) == 1:
        return values
    coarse = filled(halved(values * weight), halved(weight))
    return enlarged(coarse, values.shape[3:]).lerp(values, weight)


def halved(planes: Tensor) -> Tensor:
    if planes.shape[3] % 2 or planes.shape[4] % 2:
        return avg_pool2d(planes.flatten(1, 2), 2, ceil_mode=True).unflatten(1, planes.shape[1:3])
    rows = planes[..., ::2, :] + planes[..., 1::2, :]  # the same, and several times faster
    return (rows[..., ::2] + rows[..., 1::2]).div_(4)


def enlarged(planes: Tensor, size: torch.Size) -> Tensor:
    """Upsamples in channels-last layout, since torch's other kernel does one channel at a time."""
    stacked = planes.flatten(1, 2).contiguous(memory_format=torch.channels_last)
    return interpolate(stacked, size, mode="bilinear").unflatten(1, planes.shape[1:3])


def spread(values: Tensor, reach: int) -> Tensor:
    """The greatest value within `reach` pixels."""
    if values.dtype == torch.bool:  # torch.compile cannot pad those on every device
        return spread(values.byte(), reach).bool()
    least = -torch.inf if values.is_floating_point() else 0
    for axis in -2, -1:  # several times faster on a CPU than max_pool2d
        size = values.shape[axis]
        padded = pad(values, (reach, reach) if axis == -1 else (0, 0, reach, reach), value=least)
        values = reduce(torch.maximum, (padded.narrow(axis, n, size) for n in range(2 * reach + 1)))
    return values
