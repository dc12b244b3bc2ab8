"""Each batched augmentation against torchvision's, sample by sample."""

from itertools import permutations

import numpy as np
import pytest
import torch
import torchvision.transforms.v2.functional as tv
from torchvision.transforms import v2

from ssl_lib.augment.evaluation_views import centre_view
from ssl_lib.augment.transforms.colour_jitter import jitter
from ssl_lib.augment.transforms.crop import random_boxes
from ssl_lib.augment.transforms.flip import HorizontalFlip
from ssl_lib.augment.transforms.greyscale import Greyscale
from ssl_lib.augment.transforms.solarize import Solarize
from ssl_lib.data.inputs.base import InputLayout
from ssl_lib.geometry.resample import gaussian_blur, resized_crop
from tests.support.samples import augmenter_of

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
TV_JITTERS = (tv.adjust_brightness, tv.adjust_contrast, tv.adjust_saturation, tv.adjust_hue)
NO_COLOUR = {"jitter_prob": 0, "greyscale_prob": 0, "blur_prob": 0}


def noise(*shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0))


def close(ours, theirs, tolerance=2e-5):
    torch.testing.assert_close(ours.cpu(), theirs.cpu(), atol=tolerance, rtol=0)


@pytest.mark.parametrize("size", [7, 24, 64])
def test_crop_and_flip(size, device):
    images, rng = noise(32, 4, 48, 48), np.random.default_rng(size)
    boxes = random_boxes(rng, rng.uniform(0.3, 3, 32), 48, (0.02, 1), 4 / 3)
    flips = torch.tensor(rng.random(32) < 0.5)
    ours = resized_crop(images.to(device), torch.tensor(boxes).to(device), size)
    ours = HorizontalFlip.apply(ours, flips.to(device))
    for image, box, flip, view in zip(images, boxes.tolist(), flips, ours, strict=True):
        theirs = tv.resized_crop(image, *box, [size, size], antialias=True)
        close(view, tv.horizontal_flip(theirs) if flip else theirs)


@pytest.mark.parametrize("shape", [(300, 300), (300, 450), (500, 250), (40, 1600)])
def test_boxes_are_distributed_like_torchvisions_on_the_original_shape(shape):
    torch.manual_seed(0)
    crop, original = v2.RandomResizedCrop(8), torch.empty(3, *shape)
    drawn = [crop.make_params([original]) for _ in range(3000)]
    theirs = np.array([[p[k] for k in ("top", "left", "height", "width")] for p in drawn])
    boxes = random_boxes(
        np.random.default_rng(0), np.full(3000, shape[1] / shape[0]), 400, (0.08, 1), 4 / 3
    )
    assert (boxes >= 0).all() and (boxes[:, :2] + boxes[:, 2:] <= 400).all()
    quantiles = [0.1, 0.3, 0.5, 0.7, 0.9]
    expected = np.quantile(theirs / (*shape, *shape), quantiles, axis=0)
    np.testing.assert_allclose(np.quantile(boxes / 400, quantiles, axis=0), expected, atol=0.03)


@pytest.mark.parametrize("order", list(permutations(range(4))))
def test_colour_jitter(order):
    images = noise(9, 3, 12, 12)
    images[:, :, :4] = images[:, :, :4].round()  # black, white and pure colours
    images[:, 1:, 4] = images[:, :1, 4]  # greys
    factors, turns = torch.linspace(0, 2, 9), torch.linspace(-0.5, 0.5, 9)
    amounts = torch.stack([factors.roll(2), factors.roll(5), factors, turns], dim=1)
    ours = jitter(images, amounts, torch.tensor(order).expand(9, 4))
    for image, own, view in zip(images, amounts.tolist(), ours, strict=True):
        for index in order:
            image = TV_JITTERS[index](image, own[index])
        close(view, image)


def test_greyscale_and_solarize():
    images = noise(4, 3, 8, 8)
    every = torch.ones(4, dtype=torch.bool)
    close(Greyscale.apply(images, every), tv.rgb_to_grayscale(images, 3))
    close(Solarize.apply(images, every), tv.solarize(images, 0.5))


@pytest.mark.parametrize(("max_sigma", "kernel"), [(2.0, 13), (7.0, 31)])
def test_blur(max_sigma, kernel):
    images, sigmas = noise(5, 3, 16, 16), torch.linspace(0.1, max_sigma, 5)
    theirs = [tv.gaussian_blur(x, kernel, float(s)) for x, s in zip(images, sigmas, strict=True)]
    close(gaussian_blur(images, sigmas, int(3 * max_sigma)), torch.stack(theirs))


def test_the_whole_pipeline(device):
    images, aspects = noise(48, 4, 32, 32), np.linspace(0.5, 2, 48)
    augment = augmenter_of({"solarize_prob": 0.3}, 0.5, 20)
    ours = augment(images.to(device), aspects, np.random.default_rng(1)).keys[0]
    assert ours.is_contiguous(memory_format=torch.channels_last)

    draw = augment.draw(np.random.default_rng(1), aspects, 32, 0)
    (boxes, _), colours, blur = draw["crop"], draw["colour_jitter"], draw["blur"]
    for i, image in enumerate(images):
        view = tv.resized_crop(image, *boxes[i].tolist(), [20, 20])
        rgb, depth = (tv.horizontal_flip(view) if draw["flip"][i] else view).split(3)
        for index in colours.order[i] if colours.chosen[i] else ():
            rgb = TV_JITTERS[index](rgb, colours.amounts[i, index])
        rgb = tv.rgb_to_grayscale(rgb, 3) if draw["greyscale"][i] else rgb
        rgb = tv.gaussian_blur(rgb, 13, blur.sigmas[i]) if blur.chosen[i] else rgb
        rgb = tv.solarize(rgb, 0.5) if draw["solarize"][i] else rgb
        close(ours[i, :3], tv.normalize(rgb, MEAN, STD), 2e-4)
        close(ours[i, 3:], depth * (not draw["depth_dropout"][0][i]))


def test_each_transform_has_its_own_rate_in_each_view():
    settings = {"blur_prob": 1, "blur_prob_second": 0.1, "solarize_prob_second": 0.2}
    augment, rng = augmenter_of(settings), np.random.default_rng(0)
    for view, blurred, solarized in ((0, 1, 0), (1, 0.1, 0.2), (2, 1, 0)):
        draw = augment.draw(rng, np.ones(20_000), 16, view)
        colours = draw["colour_jitter"]
        rates = [
            draw["flip"],
            colours.chosen,
            draw["greyscale"],
            draw["blur"].chosen,
            draw.get("solarize"),
        ]
        rates = [0 if each is None else each.mean() for each in rates]
        assert rates == pytest.approx([0.5, 0.8, 0.2, blurred, solarized], abs=0.015)
        assert colours.amounts.min(0) == pytest.approx([0.6, 0.6, 0.6, -0.1], abs=0.01)
        assert colours.amounts.max(0) == pytest.approx([1.4, 1.4, 1.4, 0.1], abs=0.01)
        assert len(np.unique(colours.order, axis=0)) == 24


def test_depth_stays_aligned_with_its_view():
    images = noise(64, 4, 32, 32)
    images[:, 3] = images[:, 0]
    augment = augmenter_of(NO_COLOUR)
    for view in augment(images, np.linspace(0.5, 2, 64), np.random.default_rng(0)).keys:
        close(view[:, 0] * STD[0] + MEAN[0], view[:, 3])


@pytest.mark.parametrize("p", [0, 0.2, 0.5, 1])
def test_depth_is_dropped_at_rate_p_independently_for_each_view(p):
    images = torch.full((6000, 4, 4, 4), 0.75)
    views = augmenter_of({}, p, 4)(images, np.ones(6000), np.random.default_rng(0)).keys
    first, second = ((view[:, 3] == 0).flatten(1).all(1) for view in views)
    assert [first.float().mean(), second.float().mean()] == pytest.approx([p, p], abs=0.02)
    assert (first & second).float().mean() == pytest.approx(p * p, abs=0.02)
    kept = views[0][~first, 3]
    close(kept, torch.full_like(kept, 0.75))  # not rescaled


def test_evaluation_takes_the_centre_square_of_the_original():
    original = tv.resize(noise(4, 5, 10), [64, 128])
    stored = tv.resize(original, [64, 64])
    ours = centre_view(stored[None], np.array([2.0]), InputLayout.with_channels(4), 28, 0.875)[0]
    theirs = tv.center_crop(tv.resize(original, 32), 28)
    close(ours[3], theirs[3], 0.03)
    close(ours[:3], tv.normalize(theirs[:3], MEAN, STD), 0.13)
