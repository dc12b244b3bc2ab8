"""Views of multiplane images from other cameras, for many images and cameras at once.

It follows AdaMPI's renderer: each plane's density and colour are warped, with borders replicated,
and then composited. A pose (R, t) maps the source camera's points to the new camera's, so a
positive tx moves the content right, and a negative tz moves the camera forward.
"""

from itertools import product

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, grid_sample

from ssl_lib.geometry.planes import LAST_GAP, Planes, slopes

# Planes are composited one at a time, over this many pixels: on a CPU few enough to stay in its
# caches, and on a GPU enough to keep it busy.
PIXELS_AT_ONCE = {"cpu": 2**16, "cuda": 2**24}


def render(planes: Planes, translations: Tensor, rotations: Tensor | None = None) -> Tensor:
    """K views (N, K, C − 1, H, W) of each image, from poses (N, K, 3) and (N, K, 3, 3).

    A depth channel comes back as the new camera would measure it, in [0, 1].
    """
    (count, _, channels, height, width), poses = planes.layers.shape, translations.shape[1]
    views = planes.layers.new_empty(count, poses, channels - 1, height, width)
    at_once = max(1, PIXELS_AT_ONCE[views.device.type] // (height * width))
    for images, cameras in product(runs(count, at_once // poses), runs(poses, at_once)):
        some = Planes(planes.layers[images].contiguous(), planes.disparity[images], planes.focal)
        turns = None if rotations is None else rotations[images, cameras]
        views[images, cameras] = composite(some, translations[images, cameras], turns)
    if channels == 5:
        views[:, :, 3] = depth_seen(views[:, :, 3], translations[..., 2, None, None])
    return views


def runs(count: int, length: int) -> list[slice]:
    length = max(1, length)
    return [slice(start, start + length) for start in range(0, count, length)]


def composite(planes: Planes, translations: Tensor, rotations: Tensor | None) -> Tensor:
    """From far to near, view ← α · colour + (1 − α) · view, which sums to Σ Tᵢ αᵢ cᵢ."""
    height, width = planes.layers.shape[-2:]
    x, y, in_front = trace(planes, translations, rotations)
    u, v = x * (planes.focal.x * width) + width / 2, y * (planes.focal.y * height) + height / 2
    on_cpu = planes.layers.device.type == "cpu"
    sample = (RowSampler if on_cpu and rotations is None else GridSampler)(planes.layers, u, v)

    # δ², in two parts. Without a rotation one varies along rows alone, and the other down columns.
    z = (1 / planes.disparity).T[:, :, None, None, None, None]
    across, down = (z * x).diff(dim=0) ** 2, (z * y).diff(dim=0) ** 2 + z.diff(dim=0) ** 2
    sign = -in_front.float()

    last = sample(len(z) - 1)
    view = last[:, :, 1:] * -torch.expm1(last[:, :, :1] * (LAST_GAP * sign[-1]))
    for plane in reversed(range(len(z) - 1)):
        layer = sample(plane)
        gap = (across[plane] + down[plane]).sqrt_().mul_(sign[plane])
        clear = gap.mul_(layer[:, :, :1]).clamp_(min=-80).exp_()  # clamped: denormals are slow
        view = layer[:, :, 1:].lerp_(view, clear)
    return view


def trace(
    planes: Planes, translations: Tensor, rotations: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    """Where each pixel's ray meets each plane: the source camera's slopes there, kept within its
    picture, and whether that point is in front of the new camera.

    Each broadcasts to (S, N, K, 1, H, W). Without a rotation, none has both an H and a W.
    """
    (height, width), device = planes.layers.shape[-2:], planes.layers.device
    columns = slopes(width, device, planes.focal.x)
    rows = slopes(height, device, planes.focal.y)[:, None]
    d = planes.disparity.T[:, :, None, None, None, None]
    ray: tuple[Tensor | float, ...] = columns, rows, 1.0
    if rotations is not None:  # into the source camera's axes
        translations = (translations[..., None, :] @ rotations)[..., 0, :]
        turn = rotations[..., None, None, None].unbind(dim=3)
        ray = tuple(r[:, :, 0] * columns + r[:, :, 1] * rows + r[:, :, 2] for r in turn)
    tx, ty, tz = translations[..., None, None, None].unbind(dim=2)
    reach = (1 + tz * d) / ray[2]
    x = (reach * ray[0] - tx * d).clamp(columns[0], columns[-1])
    y = (reach * ray[1] - ty * d).clamp(rows[0], rows[-1])
    if rotations is None:
        return x, y, 1 / d + tz >= 0
    ax, ay, az = rotations[:, :, 2, :, None, None, None].unbind(dim=2)
    return x, y, ax * (x / d + tx) + ay * (y / d + ty) + az * (1 / d + tz) >= 0


def depth_seen(disparity: Tensor, tz: Tensor) -> Tensor:
    """After a move along z, and min–max scaled as every depth map is."""
    moved = disparity / (1 + tz * disparity)
    low, high = moved.amin(dim=(2, 3), keepdim=True), moved.amax(dim=(2, 3), keepdim=True)
    return (moved - low) / (high - low).clamp(min=1e-3)


class GridSampler:
    """Bilinear samples (N, K, C, H, W) of a plane, at any columns u and rows v."""

    def __init__(self, layers: Tensor, u: Tensor, v: Tensor) -> None:
        height, width = layers.shape[-2:]
        self.layers, self.u, self.v = layers, (2 * u + 1) / width - 1, (2 * v + 1) / height - 1

    def __call__(self, plane: int) -> Tensor:
        grid = torch.stack(torch.broadcast_tensors(self.u[plane], self.v[plane]), dim=-1)
        stacked = grid_sample(
            self.layers[:, plane], grid.flatten(1, 3), "bilinear", "border", False
        )
        return stacked.unflatten(2, (grid.shape[1], -1)).transpose(1, 2)


class RowSampler:
    """A faster sampler on CPUs, for when u depends only on the column and v only on the row.

    It blends whole rows in one pass, as embedding bags of two, and then blends the columns.
    """

    def __init__(self, layers: Tensor, u: Tensor, v: Tensor) -> None:
        count, depth, channels, height, width = layers.shape
        self.rows, self.shape = layers.view(-1, width), (*u.shape[1:3], channels, height, -1)
        first = torch.arange(0, len(self.rows), height).view(count, depth, 1, channels, 1, 1)
        above, below, weight = neighbours(v, height)
        self.bags = (first.transpose(0, 1) + torch.cat([above, below], dim=-1)).flatten(1)
        weights = torch.cat([1 - weight, weight], dim=-1)
        self.weights = weights.expand(-1, -1, -1, channels, -1, -1).flatten(1)
        self.starts = torch.arange(0, self.bags.shape[1], 2)
        self.left, self.right, self.weight = neighbours(u, width)

    def __call__(self, plane: int) -> Tensor:
        bags, weights = self.bags[plane], self.weights[plane]
        rows = embedding_bag(bags, self.rows, self.starts, mode="sum", per_sample_weights=weights)
        rows = rows.view(self.shape)
        left, right = (rows.gather(4, x[plane].expand_as(rows)) for x in (self.left, self.right))
        return left.lerp_(right, self.weight[plane])


def neighbours(position: Tensor, pixels: int) -> tuple[Tensor, Tensor, Tensor]:
    """The pixels before and after each position, and the weight of the one after."""
    before = position.floor().clamp_(0, pixels - 1)
    return before.long(), (before + 1).clamp_(max=pixels - 1).long(), position - before
