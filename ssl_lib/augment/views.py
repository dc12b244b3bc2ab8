"""Training views and evaluation crops of a batch: RGB, with depth as a fourth channel or not."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ssl_lib.augment import colour
from ssl_lib.augment.blur import gaussian_blur
from ssl_lib.augment.crop import centre_boxes, random_boxes, resized_crop
from ssl_lib.config.settings import Augment

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], dtype=np.float32).reshape(3, 1, 1)
IMAGENET_STD = np.array([0.229, 0.224, 0.225], dtype=np.float32).reshape(3, 1, 1)


@dataclass(frozen=True)
class Draw:
    """Every random choice behind one view of a batch. Each array has a row for each image."""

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


@dataclass(frozen=True)
class Augmenter:
    settings: Augment
    depth_dropout: float
    size: int

    def __call__(
        self, images: Tensor, aspects: np.ndarray, rng: np.random.Generator
    ) -> list[Tensor]:
        """Two independent views of images (N, C, S, S) in [0, 1], ready for the network."""
        draws = (self.draw(rng, aspects, images.shape[-1], second) for second in (False, True))
        return [normalize(self.apply(images, draw)) for draw in draws]

    def draw(self, rng: np.random.Generator, aspects: np.ndarray, side: int, second: bool) -> Draw:
        """Uses the same numbers whatever the settings, so trials differ only in what is swept."""
        count, s = len(aspects), self.settings

        def chosen(probability: float, for_second: float | None = None) -> np.ndarray:
            if second and for_second is not None:
                probability = for_second
            return rng.random(count) < probability

        reach = np.array([s.brightness, s.contrast, s.saturation, s.hue])
        return Draw(
            flipped=chosen(s.flip_prob),
            jittered=chosen(s.jitter_prob),
            jitter_amounts=(1, 1, 1, 0) + reach * rng.uniform(-1, 1, (count, 4)),
            jitter_order=rng.random((count, 4)).argsort(axis=1),
            grey=chosen(s.greyscale_prob),
            blurred=chosen(s.blur_prob, s.blur_prob_second),
            sigmas=rng.uniform(s.blur_sigma_min, s.blur_sigma_max, count),
            solarized=chosen(s.solarize_prob, s.solarize_prob_second),
            depth_dropped=chosen(self.depth_dropout),
            boxes=random_boxes(rng, aspects, side, s.crop_min_area),
        )

    def apply(self, images: Tensor, draw: Draw) -> Tensor:
        boxes, flips = beside(images, draw.boxes), beside(images, draw.flipped)
        view = resized_crop(images, boxes, flips, self.size)
        rgb, depth = view[:, :3], view[:, 3:]

        for position in draw.jitter_order.T:
            for index, adjust in enumerate(colour.JITTERS):
                due = draw.jittered & (position == index)
                transform_some(rgb, due, adjust, draw.jitter_amounts[:, index])
        transform_some(rgb, draw.grey, colour.greyscale)
        blur = partial(gaussian_blur, max_sigma=self.settings.blur_sigma_max)
        transform_some(rgb, draw.blurred, blur, draw.sigmas)
        transform_some(rgb, draw.solarized, colour.solarize)

        depth *= colour.each(beside(images, ~draw.depth_dropped))
        return view


def centre_view(images: Tensor, aspects: np.ndarray, size: int, fraction: float) -> Tensor:
    """What evaluation sees: the centre, with nothing changed or dropped."""
    boxes = beside(images, centre_boxes(aspects, images.shape[-1], fraction))
    flips = torch.zeros(len(images), dtype=torch.bool, device=images.device)
    return normalize(resized_crop(images, boxes, flips, size))


def normalize(view: Tensor) -> Tensor:
    """Standardises RGB in place. Depth stays in [0, 1], so that dropped depth is exactly 0."""
    view[:, :3].sub_(beside(view, IMAGENET_MEAN)).div_(beside(view, IMAGENET_STD))
    return view.contiguous(memory_format=torch.channels_last)


def transform_some(
    rgb: Tensor, chosen: np.ndarray, transform: Callable[..., Tensor], *amounts: np.ndarray
) -> None:
    if chosen.any():
        index = beside(rgb, chosen.nonzero()[0])
        theirs = (beside(rgb, each[chosen].astype(np.float32)) for each in amounts)
        rgb.index_copy_(0, index, transform(rgb.index_select(0, index), *theirs))


def beside(tensor: Tensor, values: np.ndarray) -> Tensor:
    return torch.from_numpy(values).to(tensor.device, non_blocking=True)
