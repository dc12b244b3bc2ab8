"""The studies' recipes against the pipelines that they copy, by the statistics of their views."""

from functools import cache

import numpy as np
import pytest
import torch
from lightly import transforms as lightly
from PIL import Image, ImageFilter
from scipy.stats import ks_2samp
from torchvision import transforms

from ssl_lib import make_config
from ssl_lib.augment.augmenter import Augmenter
from ssl_lib.augment.evaluation_views import centre_view
from ssl_lib.data.decode import square
from ssl_lib.data.inputs.rgb import RGB
from ssl_lib.device.upload import upload

COUNT, AT_ONCE = 96, 8
IMAGENETTE, IMAGENET = (213, 160), (500, 375)  # a usual photo of each
MEAN, STD = (torch.tensor(each).view(3, 1, 1) for each in (RGB.mean, RGB.std))
PLAIN = {"normalize": None}


@cache
def photo(size):
    """Like a real one, it has as much detail in each octave."""
    rng, (width, height) = np.random.default_rng(0), size
    octaves = (
        rng.integers(0, 256, (height // n + 1, width // n + 1, 3), dtype=np.uint8)
        for n in (1, 2, 4, 8, 16, 32, 64)
    )
    mean = np.mean([Image.fromarray(x).resize(size, Image.Resampling.BICUBIC) for x in octaves], 0)
    return Image.fromarray((128 + 2.5 * (mean - 128)).clip(0, 255).astype(np.uint8))


def blur_of_2022(view):
    """lightly's, until its commit 324669d7: half of a kernel that is a tenth of the view."""
    kernel = 0.1 * view.width
    drawn = np.clip(np.random.normal(kernel, 0.2 * kernel), 0.8 * kernel, 1.2 * kernel)
    return view.filter(ImageFilter.GaussianBlur(int(drawn / 2)))


def simclr(size, **options):
    return lightly.SimCLRTransform(size, cj_strength=0.5, **options, **PLAIN).transforms[0]


def lightly_of_2022():
    blur = transforms.RandomApply([transforms.ToPILImage(), blur_of_2022, transforms.ToTensor()])
    return transforms.Compose([simclr(128, gaussian_blur=0), blur])


def swav(number):
    return lightly.SwaVTransform((128, 64), gaussian_blur=0, **PLAIN).transforms[number]


NETTE, HUNDRED = "depth-study-imagenette", "depth-study-imagenet100"
SIMSIAM, SWAV, MOCO = ({"ssl.method": name} for name in ("simsiam", "swav", "moco"))
# Ours as a recipe, settings and a view's number; the photo; and theirs. solo-learn's views for
# BYOL and SimSiam are those of the two papers, as lightly's are.
PIPELINES = {
    "lightly in 2022": ((NETTE, {}, 0), IMAGENETTE, lightly_of_2022),
    "lightly since": (
        (NETTE, {"augment.blur_strength": "weak"}, 0),
        IMAGENETTE,
        lambda: simclr(128, sigmas=(0.2, 2)),
    ),
    "SwAV": ((NETTE, SWAV, 0), IMAGENETTE, lambda: swav(0)),
    "SwAV's small crops": ((NETTE, SWAV, 2), IMAGENETTE, lambda: swav(2)),
    "BYOL's first": ((HUNDRED, {}, 0), IMAGENET, lambda: lightly.BYOLView1Transform(**PLAIN)),
    "BYOL's second": ((HUNDRED, {}, 1), IMAGENET, lambda: lightly.BYOLView2Transform(**PLAIN)),
    "SimSiam": (
        (HUNDRED, SIMSIAM, 1),
        IMAGENET,
        lambda: lightly.SimSiamTransform(min_scale=0.08, **PLAIN).transforms[1],
    ),
    "MoCo v2": (
        ("augmentation-study", MOCO, 0),
        IMAGENET,
        lambda: lightly.MoCoV2Transform(**PLAIN).transforms[0],
    ),
}


def statistics(views):
    """(N, 5): brightness, contrast, saturation, and detail down and across, away from the edges."""
    views = (views[:, :, 8:-8, 8:-8] * 255).round()  # as PIL has them
    grey = views.mean(dim=1)
    contrast = grey.std(dim=(1, 2))
    saturation = (views.amax(dim=1) - views.amin(dim=1)).mean(dim=(1, 2))
    details = (grey.diff(2, dim=axis).std(dim=(1, 2)) / contrast for axis in (1, 2))
    return torch.stack([grey.mean(dim=(1, 2)), contrast, saturation, *details], dim=1)


def as_cached(size, config):
    pixels = transforms.functional.to_tensor(square(photo(size), config.data.image_size))
    return pixels[None], size[0] / size[1]


def ours(recipe, settings, number, size):
    config = make_config(settings, recipe=recipe)
    augmenter, (image, aspect) = Augmenter.of(config), as_cached(size, config)
    rng, parts = np.random.default_rng(0), []
    images, aspects = image.repeat(AT_ONCE, 1, 1, 1), np.full(AT_ONCE, aspect)
    for _ in range(COUNT // AT_ONCE):
        drawn = upload([augmenter.draw(rng, aspects, images.shape[-1], number)], images.device)
        parts.append(statistics(augmenter.apply([images], drawn).queries[0] * STD + MEAN))
    return torch.cat(parts)


@cache
def theirs(name):
    torch.manual_seed(0)
    np.random.seed(0)
    _, size, make = PIPELINES[name]
    transform = make()
    return torch.cat([statistics(transform(photo(size))[None]) for _ in range(COUNT)])


def least_p_value(name, recipe=None):
    (own, settings, number), size, _ = PIPELINES[name]
    return ks_2samp(ours(recipe or own, settings, number, size), theirs(name)).pvalue.min()


@pytest.mark.parametrize("name", PIPELINES)
def test_a_studys_views_cannot_be_told_from_those_that_it_copies(name):
    assert least_p_value(name) > 1e-3


@pytest.mark.parametrize(
    ("name", "recipe"),
    [
        ("lightly in 2022", "imagenette"),
        ("BYOL's second", "imagenet100"),
        ("MoCo v2", "moco-imagenet"),
    ],
)
def test_those_of_the_usual_recipes_can(name, recipe):
    assert least_p_value(name, recipe) < 1e-4


def test_the_strong_blur_has_lightlys_odds_and_scales_with_the_view():
    kernels = np.random.default_rng(0).normal(12.8, 2.56, 10**5).clip(10.24, 15.36)
    expected = np.bincount((kernels / 2).astype(int))[5:] / len(kernels)
    for side in 128, 32:
        augmenter = Augmenter.of(make_config({"data.crop_size": side}, recipe=NETTE))
        drawn = augmenter.draw(np.random.default_rng(0), np.ones(20_000), 160, 0)["blur"]
        sigmas, counts = np.unique(drawn.sigmas * 128 / side, return_counts=True)
        assert sigmas.tolist() == [5, 6, 7] and counts / 20_000 == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("recipe", "size", "shorter_side"), [(NETTE, IMAGENETTE, 128), (HUNDRED, IMAGENET, 256)]
)
def test_evaluation_sees_what_it_saw_in_the_study(recipe, size, shorter_side):
    config = make_config({}, recipe=recipe)
    (image, aspect), side = as_cached(size, config), config.data.crop_size
    inputs = Augmenter.of(config).inputs
    view = centre_view(image, np.array([aspect]), inputs, side, config.eval.crop_fraction)
    steps = transforms.Resize(shorter_side), transforms.CenterCrop(side), transforms.ToTensor()
    expected = transforms.Compose(steps)(photo(size))
    assert np.corrcoef((view[0] * STD + MEAN).flatten(), expected.flatten())[0, 1] > 0.95
