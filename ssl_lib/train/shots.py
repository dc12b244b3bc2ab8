"""Where each view's picture comes from: the photo, a cached 3D view, or a freshly rendered one."""

import math
from collections.abc import Callable, Iterator
from itertools import repeat

import numpy as np
import torch
from torch import Tensor

from ssl_lib.augment.pixels import beside
from ssl_lib.augment.views import Shot
from ssl_lib.caches.view_arrays import CachedPlanes, CachedViews
from ssl_lib.config.settings import Views
from ssl_lib.geometry.planes import Planes
from ssl_lib.geometry.render import render
from ssl_lib.train.feed import Feed, Pictures, Stored
from ssl_lib.train.launching import compiled

# Of planes that are held as floats, at about 50 bytes each, beside the batch's finished views.
PIXELS_AT_ONCE = {"cpu": 2**20, "cuda": 2**25}

# (indices, how many pictures of each image, random numbers) → each (N, C, S, S) in [0, 1]
Camera = Callable[[np.ndarray, int, np.random.Generator], Iterator[Tensor]]


class Shots:
    def __init__(
        self,
        settings: Views,
        views: CachedViews | CachedPlanes | None,
        photos: Feed,
        compiles: bool = False,
    ) -> None:
        self.settings, self.photos = settings, photos
        self.camera: Camera | None = None
        if isinstance(views, CachedViews):
            self.camera = Sampler(views, settings, photos.device)
        elif views:
            self.camera = Renderer(views, settings, photos.device, compiles)

    def __call__(self, indices: np.ndarray, count: int, rng: np.random.Generator) -> Iterator[Shot]:
        """A shot of these images for each of `count` views."""
        if self.camera is None:
            return repeat(Shot(self.photos.pictures[indices]), count)
        augmented = rng.random((count, len(indices))) < self.settings.base_prob
        return map(Shot, self.camera(indices, count, rng), augmented)


class Sampler:
    """Any of an image's first k cached views, independently each time."""

    def __init__(self, views: CachedViews, settings: Views, device: torch.device) -> None:
        self.pictures = Pictures(*views.load(settings.reach), device)
        self.stored, self.k = views.sets[settings.reach].count, settings.count

    def __call__(
        self, indices: np.ndarray, count: int, rng: np.random.Generator
    ) -> Iterator[Tensor]:
        numbers = rng.integers(self.k, size=(count, len(indices)))
        return (self.pictures[rows] for rows in indices * self.stored + numbers)


class Renderer:
    """A view from a new camera each time."""

    def __init__(
        self, planes: CachedPlanes, settings: Views, device: torch.device, compiles: bool
    ) -> None:
        self.render = compiled(render_stored) if compiles else render_stored
        self.layers, self.disparity = (Stored(each, device) for each in planes.unpack())
        self.reach = settings.reach
        self.at_once = max(1, PIXELS_AT_ONCE[device.type] // (planes.count * planes.size**2))

    def __call__(
        self, indices: np.ndarray, count: int, rng: np.random.Generator
    ) -> Iterator[Tensor]:
        moves = (rng.uniform(-1, 1, (len(indices), count, 3)) * self.reach).astype(np.float32)
        channels, *square = self.layers.array.shape[2:]
        views = torch.empty(count, len(indices), channels - 1, *square, device=self.layers.device)
        at_once = math.ceil(len(indices) / math.ceil(len(indices) / self.at_once))  # evenly
        for start in range(0, len(indices), at_once):
            some = slice(start, start + at_once)
            planes = self.layers[indices[some]], self.disparity[indices[some]]
            views[:, some] = self.render(*planes, beside(views, moves[some])).transpose(0, 1)
        return iter(views)


def render_stored(layers: Tensor, disparity: Tensor, moves: Tensor) -> Tensor:
    return render(Planes.of_opacity(layers.float().div_(255), disparity), moves)
