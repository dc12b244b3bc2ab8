"""Training views and evaluation crops of a batch: RGB, with depth as a fourth channel or not.

The host draws every choice, and the device applies them. It runs the same operations on the same
shapes whatever was drawn, so augmentation can be compiled and captured in a CUDA graph.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ssl_lib.augment import colour, extras
from ssl_lib.augment.batch import Batch, Mixture
from ssl_lib.augment.blur import gaussian_blur
from ssl_lib.augment.colour import each
from ssl_lib.augment.crop import centre_boxes, random_boxes, resized_crop
from ssl_lib.augment.pixels import normalize
from ssl_lib.config.settings import Augment, Config
from ssl_lib.device.compile import compilable
from ssl_lib.device.upload import Array, upload


class AugmentParams(NamedTuple):
    """Every choice behind one view. Each array has a row for each image.

    A transform's choice of images is None if its probability is 0, and it is then not computed.
    """

    size: int
    boxes: Array
    flipped: Array
    jittered: Array | None
    jitter_amounts: Array  # (N, 4): brightness, contrast, saturation and hue
    jitter_order: Array  # (N, 4): a permutation of those
    grey: Array | None
    blurred: Array | None
    sigmas: Array
    blur_radius: int
    solarized: Array | None
    depth_dropped: Array
    mask: extras.MaskParams | None
    mix: extras.MixParams | None


@dataclass(frozen=True)
class Augmenter:
    settings: Augment
    depth_dropout: float
    size: int
    views: int = 2  # of full size; any small crops follow them

    @classmethod
    def of(cls, config: Config) -> "Augmenter":
        return cls(
            config.augment, config.depth.dropout, config.data.crop_size, config.ssl.num_views
        )

    @property
    def crops(self) -> int:
        return self.views + self.settings.small_crops

    def __call__(self, images: Tensor, aspects: np.ndarray, rng: np.random.Generator) -> Batch:
        """Independent views of images (N, C, S, S) in [0, 1], ready for the network."""
        params = [self.draw(rng, aspects, images.shape[1:], view) for view in range(self.crops)]
        return self.apply(repeat(images, self.crops), upload(params, images.device))

    def draw(
        self,
        rng: np.random.Generator,
        aspects: np.ndarray,
        shape: Sequence[int],
        view: int,
        recoloured: np.ndarray | bool = True,
    ) -> AugmentParams:
        """Uses the same numbers whatever the settings, so trials differ only in what is swept.

        `shape` is an image's. Those that are not `recoloured` keep their colours and sharpness.
        """
        count, s = len(aspects), self.settings

        def chosen(probability: float, for_second: float | None = None) -> np.ndarray | None:
            if view % 2 and for_second is not None:
                probability = for_second
            drawn = rng.random(count) < probability
            return drawn & recoloured if probability else None

        size, areas = self.size, (s.crop_min_area, s.crop_max_area)
        if view >= self.views:
            size = max(1, round(self.size * s.small_crop_size))
            areas = s.small_crop_min_area, s.small_crop_max_area
        reach = np.array([s.brightness, s.contrast, s.saturation, s.hue])
        view_shape = count, shape[0], size, size
        return AugmentParams(
            size=size,
            flipped=rng.random(count) < s.flip_prob,
            jittered=chosen(s.jitter_prob),
            jitter_amounts=(1, 1, 1, 0) + reach * rng.uniform(-1, 1, (count, 4)),
            jitter_order=rng.random((count, 4)).argsort(axis=1),
            grey=chosen(s.greyscale_prob),
            blurred=chosen(s.blur_prob, s.blur_prob_second),
            sigmas=rng.uniform(s.blur_sigma_min, s.blur_sigma_max, count),
            blur_radius=math.ceil(3 * s.blur_sigma_max),
            solarized=chosen(s.solarize_prob, s.solarize_prob_second),
            depth_dropped=rng.random(count) < self.depth_dropout,
            boxes=random_boxes(rng, aspects, shape[-1], areas, s.crop_max_aspect),
            # The extras have streams of their own, so that they leave the base draws as they are.
            mask=extras.draw_mask(rng.spawn(1)[0], s, view_shape) if s.masks else None,
            mix=extras.draw_mix(rng.spawn(1)[0], s, count, size) if s.mixes else None,
        )

    def apply(
        self, sources: Iterable[Tensor], params: list[AugmentParams], labels: Tensor | None = None
    ) -> Batch:
        """Cuts each view from images of its own, as its uploaded `params` say."""
        views = [augment(images, own) for images, own in zip(sources, params, strict=True)]
        mixtures = [Mixture(own.mix.partners, own.mix.shares) for own in params if own.mix]
        keys, queries = map(list, zip(*views, strict=True))
        return Batch(keys[: self.views], queries, labels, mixtures)


@compilable
def augment(images: Tensor, p: AugmentParams) -> tuple[Tensor, Tensor]:
    """One view as a key, and as a query. They are one tensor unless the query is mixed."""
    view = resized_crop(images, p.boxes, p.flipped, p.size)
    rgb = view[:, :3]
    if p.jittered is not None:
        rgb = colour.jitter(rgb, p.jitter_amounts, p.jitter_order).where(each(p.jittered), rgb)
    if p.grey is not None:
        rgb = colour.greyscale(rgb).where(each(p.grey), rgb)
    if p.blurred is not None:
        rgb = gaussian_blur(rgb, p.sigmas, p.blur_radius).where(each(p.blurred), rgb)
    if p.solarized is not None:
        rgb = colour.solarize(rgb).where(each(p.solarized), rgb)
    view = normalize(torch.cat([rgb, view[:, 3:]], dim=1))
    if p.mask is not None:
        view = extras.mask(view, p.mask)
    mixed = None if p.mix is None else extras.mix(view, p.mix)
    key = for_network(drop_depth(view, p.depth_dropped))
    return key, key if mixed is None else for_network(drop_depth(mixed, p.depth_dropped))


def drop_depth(view: Tensor, dropped: Tensor) -> Tensor:
    """In place. It comes last, so that neither noise nor a partner brings dropped depth back."""
    view[:, 3:].mul_(each(~dropped))
    return view


def centre_view(images: Tensor, aspects: np.ndarray, size: int, fraction: float) -> Tensor:
    """What evaluation sees: the centre, with nothing changed or dropped."""
    boxes = centre_boxes(aspects, images.shape[-1], fraction)
    return plain_view(images, boxes, np.zeros(len(images), bool), size)


def probe_view(images: Tensor, aspects: np.ndarray, size: int, rng: np.random.Generator) -> Tensor:
    """What the linear probe trains on: the usual random resized crop and flip, and no more."""
    boxes = random_boxes(rng, aspects, images.shape[-1], (0.08, 1), 4 / 3)
    return plain_view(images, boxes, rng.random(len(images)) < 0.5, size)


def plain_view(images: Tensor, boxes: np.ndarray, flips: np.ndarray, size: int) -> Tensor:
    on_device = upload((boxes, flips), images.device)
    view = resized_crop(images, on_device[0], on_device[1], size)
    return for_network(normalize(view))


def for_network(view: Tensor) -> Tensor:
    return view.contiguous(memory_format=torch.channels_last)
