"""Rough counts of the operations in training, evaluating and fine-tuning."""

from itertools import pairwise
from statistics import mean
from typing import Any

from ssl_lib.caches.stages.view_base import render_flops
from ssl_lib.config.settings import Config
from ssl_lib.registry import BACKBONES
from ssl_lib.train.schedule import Schedule
from ssl_lib.transfer.recipes import FcnRecipe, RcnnRecipe, Recipe
from sweep.space.space import Space


def full_size_views(config: Config) -> float:
    """The views of one image, with each small crop counted by its area."""
    return config.ssl.num_views + config.augment.small_crops * config.augment.small_crop_size**2


def step_flops(config: Config) -> float:
    """The network's operations for one image, at an average step."""
    full = config.data.crop_size
    area = mean((size / full) ** 2 for size in Schedule(config.train, 1).crop_sizes(full))
    passes = full_size_views(config) * config.ssl.code.load().passes_per_view
    return passes * area * forward_flops(config)


def online_flops(config: Config) -> float:
    """Rendering's operations for one image at one step.

    Making its planes counts as further views.
    """
    if config.views.mode != "online":
        return 0
    views = config.ssl.num_views + config.augment.small_crops
    views += 4 if config.views.synthesizer == "layered" else 1
    return views * render_flops(config.views.planes, config.view_size)


def training_flops(space: Space, images: int) -> float:
    """The operations of an average trial, if one in `eta` passes each rung."""
    stopping = space.strategy.early_terminate

    def flops(config: Config) -> float:
        stops = pairwise([0, *stopping.rungs(config.train.epochs), config.train.epochs])
        epochs = sum((end - start) / stopping.eta**n for n, (start, end) in enumerate(stops))
        return epochs * images * (step_flops(config) + online_flops(config))

    return mean(map(flops, space.corner_configs))


def forward_flops(config: Config) -> float:
    return config.model.architecture.load().cost.flops_per_pixel * config.data.crop_size**2


def finetuning_flops(recipe: Recipe, backbone: str) -> float:
    """The operations of fine-tuning, whose last stage sees each region or is dilated 16-fold."""
    resnet: Any = BACKBONES[backbone]
    per_place = 2 * resnet.last_stage_parameters
    if isinstance(recipe, RcnnRecipe):
        pixels, places = 4 / 3 * recipe.size**2, recipe.regions * (recipe.pooled / 2) ** 2
    else:
        assert isinstance(recipe, FcnRecipe)
        pixels = (recipe.crop * recipe.size) ** 2
        places = 1.5 * pixels / 8**2  # with the stage before, and the head
    forward = pixels * resnet.cost.flops_per_pixel + places * per_place
    return 3 * recipe.steps * recipe.batch_size * forward
