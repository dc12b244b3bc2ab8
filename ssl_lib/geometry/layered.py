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


def layered(rgbd: Tensor, count: int) -> Planes:
    """`count` planes, with depth as a channel, of one image (1, 4, H, W) in [0, 1]."""
    reach = max(1, round(EDGE_WIDTH * max(rgbd.shape[2:])))
    disparity = sharpened(rgbd[:, 3:], reach)
    level = ((1 - disparity) * count).floor().clamp(0, count - 1)  # each pixel's plane
    plane = torch.arange(count, device=rgbd.device).view(-1, 1, 1, 1)
    own, hidden = (level == plane).float(), level < plane  # (S, 1, H, W)

    # What lies beside a nearer thing's outline is tinged by it, so no fill starts from there.
    beside_nearer = -spread(-level, 1) < plane - EDGE * count
    known = ~hidden & ~beside_nearer
    known |= ~hidden & ~known.any(dim=(2, 3), keepdim=True)
    guess = filled(torch.cat([rgbd.expand(count, -1, -1, -1), own], dim=1), known.float())
    # A slice goes on where it is most of what is near, and a little way under its neighbours.
    continues = hidden & ((guess[:, 4:] > 0.5) | (spread(own, 1) > 0))

    opacity = own.maximum(continues | (plane >= level.max()))  # the farthest slice has no end
    # The guess also lines each continuation, as sampling between pixels mixes that in.
    colour = torch.where(hidden & (spread(opacity, 1) > 0), guess[:, :4], rgbd)
    return Planes.of_opacity(torch.cat([opacity, colour], 1)[None], placed(disparity, own)[None])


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
    """Each plane stands at its pixels' mean disparity, but clear of its neighbours."""
    count = len(own)
    centres = 1 - (torch.arange(count, device=own.device) + 0.5) / count
    offsets = (own * (disparity - centres.view(-1, 1, 1, 1))).sum(dim=(1, 2, 3))
    offsets /= own.sum(dim=(1, 2, 3)).clamp(min=1)
    return FARTHEST + (1 - FARTHEST) * (centres + offsets.clamp(-0.45 / count, 0.45 / count))


def filled(values: Tensor, weight: Tensor) -> Tensor:
    """Push–pull (Gortler et al., 1996): where `weight` is 0, a mean of the nearest known values."""
    if max(values.shape[2:]) == 1:
        return values
    sums = avg_pool2d(torch.cat([values * weight, weight], dim=1), 2, ceil_mode=True)
    coarse = filled(sums[:, :-1] / sums[:, -1:].clamp(min=1e-6), (4 * sums[:, -1:]).clamp(max=1))
    return interpolate(coarse, values.shape[2:], mode="bilinear").lerp(values, weight)


def spread(values: Tensor, reach: int) -> Tensor:
    """The greatest value within `reach` pixels."""
    for axis in 2, 3:  # several times faster on a CPU than max_pool2d
        size = values.shape[axis]
        padded = pad(
            values, (reach, reach, 0, 0) if axis == 3 else (0, 0, reach, reach), "replicate"
        )
        values = reduce(torch.maximum, (padded.narrow(axis, n, size) for n in range(2 * reach + 1)))
    return values
