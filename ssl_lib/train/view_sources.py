"""What each view is cut from: the photo, a cached 3D view, or a freshly rendered one.

Each source works in two halves. `read` runs on the host, and may read from disk. `images` takes
what that returned, once it has been uploaded, and runs on the device alone.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from ssl_lib.caches.device_arrays import DeviceArray, DeviceImages
from ssl_lib.caches.view_arrays import CachedPlanes, CachedViews, LayeredDepth, Views3d
from ssl_lib.config.settings import Views
from ssl_lib.data.inputs.rgb import RGB
from ssl_lib.device.compile import compilable
from ssl_lib.geometry.cameras import Focal
from ssl_lib.geometry.layered import layered
from ssl_lib.geometry.planes import Planes
from ssl_lib.geometry.render import render

# The most pixels of planes that are held as floats at once, at about 100 bytes each.
PIXELS_AT_ONCE = {"cpu": 2**21, "cuda": 2**25}


class ViewSource(Protocol):
    is_streamed: bool

    def read(self, indices: np.ndarray, count: int, rng: np.random.Generator) -> Any:
        """What the device needs to make `count` pictures of each of these images."""

    def images(self, uploaded: Any, count: int) -> list[Tensor]:
        """`count` batches (N, C, S, S) in [0, 1]."""


def view_source(
    settings: Views, views: Views3d | None, photos: DeviceImages, cap: float
) -> ViewSource:
    if isinstance(views, CachedViews):
        return SampledViews(views, settings, photos.device, cap)
    if isinstance(views, CachedPlanes):
        layers, disparity = (DeviceArray(each, photos.device) for each in views.unpack(cap))
        renderer = partial(render_planes, focal=views.focal)
        return OnlineViews(renderer, (layers, disparity), views, settings)
    if isinstance(views, LayeredDepth):
        depth = DeviceArray(views.unpack(cap), photos.device)
        renderer = partial(render_layered, planes=views.count, with_depth=views.with_depth)
        return OnlineViews(renderer, (photos.arrays[RGB], depth), views, settings)
    return Photos(photos)


class Photos:
    def __init__(self, pictures: DeviceImages) -> None:
        self.pictures, self.is_streamed = pictures, pictures.is_streamed

    def read(self, indices: np.ndarray, count: int, rng: np.random.Generator) -> Any:
        return self.pictures.read(indices)

    def images(self, uploaded: Any, count: int) -> list[Tensor]:
        return [self.pictures.rows(uploaded)] * count


class SampledViews:
    """Picks one of each image's first k cached views, independently each time."""

    def __init__(
        self, views: CachedViews, settings: Views, device: torch.device, cap: float
    ) -> None:
        self.pictures = DeviceImages(views.load(settings.camera_range, cap), device)
        self.is_streamed = self.pictures.is_streamed
        self.stored, self.k = views.sets[settings.camera_range].count, settings.count

    def read(self, indices: np.ndarray, count: int, rng: np.random.Generator) -> Any:
        numbers = rng.integers(self.k, size=(count, len(indices)))
        return self.pictures.read((indices * self.stored + numbers).ravel())

    def images(self, uploaded: Any, count: int) -> list[Tensor]:
        return list(self.pictures.rows(uploaded).chunk(count))


class OnlineViews:
    """A view from a new camera each time, which `renderer` draws from the rows of two arrays."""

    def __init__(
        self,
        renderer: Callable[..., Tensor],
        arrays: tuple[DeviceArray, DeviceArray],
        views: CachedPlanes | LayeredDepth,
        settings: Views,
    ) -> None:
        self.renderer, self.arrays, self.camera_range = renderer, arrays, settings.camera_range
        self.is_streamed = any(array.is_streamed for array in arrays)
        pixels = PIXELS_AT_ONCE[arrays[0].device.type]
        self.at_once = max(1, pixels // (views.count * views.size**2))

    def read(self, indices: np.ndarray, count: int, rng: np.random.Generator) -> Any:
        moves = rng.uniform(-1, 1, (len(indices), count, 3)) * self.camera_range
        return [array.read(indices) for array in self.arrays], moves

    def images(self, uploaded: Any, count: int) -> list[Tensor]:
        read, moves = uploaded
        rows = [array.rows(each) for array, each in zip(self.arrays, read, strict=True)]
        parts = (each.chunk(math.ceil(len(moves) / self.at_once)) for each in (*rows, moves))
        views = [self.renderer(*part).transpose(0, 1) for part in zip(*parts, strict=True)]
        return list(torch.cat(views, dim=1))


@compilable
def render_planes(layers: Tensor, disparity: Tensor, moves: Tensor, focal: Focal) -> Tensor:
    return render(Planes.of_opacity(layers / 255, disparity, focal), moves)


@compilable
def render_layered(
    rgb: Tensor, depth: Tensor, moves: Tensor, planes: int, with_depth: bool
) -> Tensor:
    rgbd = torch.cat([resized(rgb / RGB.max_value, depth.shape[-1]), depth], dim=1)
    return render(layered(rgbd, planes, with_depth), moves)


def resized(images: Tensor, side: int) -> Tensor:
    if images.shape[-1] == side:
        return images
    return interpolate(images, side, mode="bilinear", antialias=side < images.shape[-1])
