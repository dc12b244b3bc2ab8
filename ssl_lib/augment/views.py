"""Training views and evaluation crops of a batch: RGB, with depth as a fourth channel or not."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ssl_lib.augment import colour, extras
from ssl_lib.augment.blur import gaussian_blur
from ssl_lib.augment.crop import centre_boxes, random_boxes, resized_crop
from ssl_lib.augment.pixels import beside, normalize
from ssl_lib.batch import Batch
from ssl_lib.config.settings import Augment, Config


@dataclass(frozen=True)
class Shot:
    """The pictures that one view is cut from."""

    images: Tensor  # (N, C, S, S) in [0, 1]
    augmented: np.ndarray | bool = True  # the others get only their crop and flip


@dataclass(frozen=True)
class Draw:
    """Every choice behind one view's base augmentation. Each array has a row for each image."""

    size: int
    boxes: np.ndarray
    flipped: np.ndarray
    jittered: np.ndarray
    jitter_amounts: np.ndarray  # (N, 4), as in `colour.JITTERS`
    jitter_order: np.ndarray  # (N, 4): a permutation of those
    grey: np.ndarray
    blurred: np.ndarray
    sigmas: np.ndarray
    solarized: np.ndarray
    depth_dropped: np.ndarray

    def only_for(self, augmented: np.ndarray | bool) -> "Draw":
        """The other images keep their colours."""
        changes = "jittered", "grey", "blurred", "solarized"
        return replace(self, **{name: getattr(self, name) & augmented for name in changes})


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
    def shots(self) -> int:
        return self.views + self.settings.small_crops

    def __call__(self, images: Tensor, aspects: np.ndarray, rng: np.random.Generator) -> Batch:
        """Independent views of images (N, C, S, S) in [0, 1], ready for the network."""
        return self.of_shots([Shot(images)] * self.shots, aspects, rng)

    def of_shots(
        self,
        shots: Iterable[Shot],
        aspects: np.ndarray,
        rng: np.random.Generator,
        labels: np.ndarray | None = None,
    ) -> Batch:
        """The same, with each view cut from pictures of its own."""
        s, keys, queries, mixtures = self.settings, [], [], []
        for index, shot in enumerate(shots):
            draw = self.draw(rng, aspects, shot.images.shape[-1], index).only_for(shot.augmented)
            view = self.apply(shot.images, draw)
            # The extras have streams of their own, so that they leave the base draws as they are.
            if s.masks:
                view = extras.mask(view, s, *rng.spawn(1))
            query = view
            if s.mixes:
                query, mixture = extras.mix(view, s, *rng.spawn(1))
                mixtures.append(mixture)
            queries.append(for_network(drop_depth(query, draw.depth_dropped)))
            if index < self.views:
                keys.append(
                    for_network(drop_depth(view, draw.depth_dropped)) if s.mixes else queries[-1]
                )
        return Batch(keys, queries, None if labels is None else beside(view, labels), mixtures)

    def draw(self, rng: np.random.Generator, aspects: np.ndarray, side: int, view: int) -> Draw:
        """Uses the same numbers whatever the settings, so trials differ only in what is swept."""
        count, s = len(aspects), self.settings

        def chosen(probability: float, for_second: float | None = None) -> np.ndarray:
            if view % 2 and for_second is not None:
                probability = for_second
            return rng.random(count) < probability

        size, areas = self.size, (s.crop_min_area, s.crop_max_area)
        if view >= self.views:
            size = max(1, round(self.size * s.small_crop_size))
            areas = s.small_crop_min_area, s.small_crop_max_area
        reach = np.array([s.brightness, s.contrast, s.saturation, s.hue])
        return Draw(
            size=size,
            flipped=chosen(s.flip_prob),
            jittered=chosen(s.jitter_prob),
            jitter_amounts=(1, 1, 1, 0) + reach * rng.uniform(-1, 1, (count, 4)),
            jitter_order=rng.random((count, 4)).argsort(axis=1),
            grey=chosen(s.greyscale_prob),
            blurred=chosen(s.blur_prob, s.blur_prob_second),
            sigmas=rng.uniform(s.blur_sigma_min, s.blur_sigma_max, count),
            solarized=chosen(s.solarize_prob, s.solarize_prob_second),
            depth_dropped=chosen(self.depth_dropout),
            boxes=random_boxes(rng, aspects, side, areas, s.crop_max_aspect),
        )

    def apply(self, images: Tensor, draw: Draw) -> Tensor:
        """The base augmentation, normalised."""
        boxes, flips = beside(images, draw.boxes), beside(images, draw.flipped)
        view = resized_crop(images, boxes, flips, draw.size)
        rgb = view[:, :3]

        for position in draw.jitter_order.T:
            for index, adjust in enumerate(colour.JITTERS):
                due = draw.jittered & (position == index)
                transform_some(rgb, due, adjust, draw.jitter_amounts[:, index])
        transform_some(rgb, draw.grey, colour.greyscale)
        blur = partial(gaussian_blur, max_sigma=self.settings.blur_sigma_max)
        transform_some(rgb, draw.blurred, blur, draw.sigmas)
        transform_some(rgb, draw.solarized, colour.solarize)
        return normalize(view)


def drop_depth(view: Tensor, dropped: np.ndarray) -> Tensor:
    """In place. It comes last, so that neither noise nor a partner brings dropped depth back."""
    view[:, 3:].mul_(colour.each(beside(view, ~dropped)))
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
    view = resized_crop(images, beside(images, boxes), beside(images, flips), size)
    return for_network(normalize(view))


def for_network(view: Tensor) -> Tensor:
    return view.contiguous(memory_format=torch.channels_last)


def transform_some(
    rgb: Tensor, chosen: np.ndarray, transform: Callable[..., Tensor], *amounts: np.ndarray
) -> None:
    if chosen.any():
        index = beside(rgb, chosen.nonzero()[0])
        theirs = (beside(rgb, each[chosen].astype(np.float32)) for each in amounts)
        rgb.index_copy_(0, index, transform(rgb.index_select(0, index), *theirs))
