"""What a sweep will cost, roughly, from counts of pixels and operations."""

import math
import shutil
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from statistics import mean
from typing import Any

from ssl_lib.caches.catalog import Catalog, Need
from ssl_lib.caches.corruption_stages import CorruptionStage
from ssl_lib.caches.stages.base import Stage
from ssl_lib.caches.view_arrays import PLANE_CHANNELS
from ssl_lib.caches.view_stages import SynthesisStage, ViewStage
from ssl_lib.config.settings import Config
from ssl_lib.errors import InputError
from ssl_lib.io.storage import Folder
from ssl_lib.train.schedule import Schedule
from ssl_lib.transfer.recipes import FcnRecipe, RcnnRecipe, Recipe
from sweep.planning.plan import Plan, Scope
from sweep.space.space import Space

FLOPS_A_PIXEL = {  # forward; AdaMPI's are for each plane
    "resnet18": 72e3,
    "resnet34": 146e3,
    "resnet50": 163e3,
    "dpt": 3.5e6,
    "adampi": 141e3,
}
PARAMETERS = {"resnet18": 11.2e6, "resnet34": 21.3e6, "resnet50": 23.5e6}
LAST_STAGE = {"resnet18": 8.4e6, "resnet34": 13.1e6, "resnet50": 15e6}  # its parameters
ASSUMED_FLOPS = {"GPU": 50e12, "core": 0.1e12}
# Rendering is bound by memory, but takes about as long as this for each pixel of each plane.
RENDER_FLOPS = 2e3
USUAL_SIDE = 160  # for the scenes' exact depth, whose settings name no size
CORRUPTED_BYTES, CORRUPTING_SECONDS = 25_000, 0.03  # of an average corrupted image; on one core
PACKED_SHARE = {"planes": 0.2, "corruptions": 1}  # of the raw size, where it is not the usual
USUAL_PACKED_SHARE = 0.6
FOR_LESS = {
    "views": " Fewer ranges, a smaller views.count or views.mode: online need less.",
    "corruptions": " A smaller eval.corrupted_images, or fewer eval.corruptions, need less.",
}


@dataclass
class CacheWork:
    images: Counter[str] = field(default_factory=Counter)  # by stage
    bytes: float = 0  # of the shards, and the arrays unpacked from them
    flops: float = 0
    core_seconds: float = 0  # of work that no GPU does

    def __add__(self, other: "CacheWork") -> "CacheWork":
        return CacheWork(
            *(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )


@dataclass(frozen=True)
class Cost:
    caches: CacheWork
    trials: int
    encoders: int  # in the final evaluation
    trained_again: int
    flops: dict[str, float]  # of each part of the work

    @property
    def final_flops(self) -> float:
        return sum(self.flops.values()) - self.flops["the caches"] - self.flops["the search"]


def cost_of(plan: Plan, scope: Scope, for_search: CacheWork, for_finals: CacheWork) -> Cost:
    """As if no trial or evaluation had been run yet."""
    space, (splits, _) = plan.space, plan.catalog.split()
    images, settings = len(splits.train), space.corner_configs[0].eval
    trials = (space.run_cap or 1) if scope == "run" else 0
    finalists = baselines = 0
    if scope != "cache" and plan.has_finals(scope):
        groups = len(space.groups)
        finalists = int(min(plan.finalists * groups, space.run_cap or groups)) or 1
        baselines = min(len(space.baselines), finalists)
    encoders = (finalists + baselines) * max(1, settings.seeds)
    again = encoders if settings.seeds else baselines

    tested = len(splits.for_final_figures)
    sets = len(settings.corruption_names) * len(settings.severities)
    read = images + tested + sets * min(tested, settings.corrupted_images)
    evaluating = mean(
        forward_flops(c) * (settings.probe_epochs * images + (1 + c.depth.channel) * read)
        for c in space.corner_configs
    )
    whole = mean(
        c.train.epochs * images * (step_flops(c) + online_flops(c)) for c in space.corner_configs
    )
    flops = {
        "the caches": for_search.flops,
        "the search": trials * training_flops(space, images),
        "training again": again * whole,
        "corrupted images' depth": for_finals.flops,
        "evaluating": encoders * evaluating,
        "fine-tuning": encoders
        and encoders
        * mean(
            sum(finetuning_flops(each.recipe, c.model.backbone) for each in plan.transfer_specs)
            for c in space.corner_configs
        ),
    }
    return Cost(for_search + for_finals, trials, encoders, again, flops)


def cache_work(needs: Iterable[Need], catalogs: Collection[Catalog]) -> CacheWork:
    """What is still to be computed."""
    work, changed = CacheWork(), set()
    for stage, items in needs:
        name, settings = stage.shards.stage, stage.shards.settings
        missing: list[Any] = stage.missing(items)
        rows = len(missing)
        if isinstance(stage, ViewStage):
            rows = sum(len(numbers) for subject in missing for numbers in subject.due.values())
            work.flops += rows * render_flops(settings.get("planes", 0), settings["size"])
        work.images[name] += len(missing)
        work.bytes += rows * row_bytes(stage) * PACKED_SHARE.get(name, USUAL_PACKED_SHARE)
        work.core_seconds += rows * CORRUPTING_SECONDS * isinstance(stage, CorruptionStage)
        work.flops += len(missing) * network_flops(settings)
        changed |= {stage.shards.identity} if missing else set()

    arrays: dict[Path, int] = {}
    for catalog in catalogs:
        if changed & {each.shards.identity for each in (catalog.images, catalog.depth) if each}:
            pixel = 5 if catalog.config.depth.channel else 3  # any change means all new arrays
            work.bytes += len(catalog.items) * catalog.config.data.image_size**2 * pixel
        if catalog.views and (views := catalog.views_of(catalog.split()[0].train)):
            arrays |= views.files()
    work.bytes += sum(size for path, size in arrays.items() if not path.exists())
    return work


def row_bytes(stage: Stage) -> int:
    """Before compression."""
    name, settings = stage.shards.stage, stage.shards.settings
    if name == "corruptions":
        return CORRUPTED_BYTES
    side = settings.get("size") or settings.get("input_size") or USUAL_SIDE
    pixel = {
        "images": 3,
        "depth": 2,
        "corrupted_depth": 2,
        "views": 5,
        "planes": PLANE_CHANNELS * settings.get("planes", 0),
    }
    return side**2 * pixel[name]


def raw_bytes(stage: Stage) -> int:
    """Of all the rows of one image, and of any floats that they are made from."""
    rows = sum(each.count for each in stage.sets.values()) if isinstance(stage, ViewStage) else 1
    shapes = stage.shapes if isinstance(stage, SynthesisStage) else []
    return rows * row_bytes(stage) + sum(4 * 4 * math.prod(shape) for shape in shapes)


def network_flops(settings: dict[str, Any]) -> float:
    """For one image of a stage with these settings."""
    if settings.get("source") == "dpt":
        return FLOPS_A_PIXEL["dpt"] * settings["input_size"] ** 2
    if settings.get("synthesizer") == "adampi":
        return (
            FLOPS_A_PIXEL["adampi"] * settings["checkpoint_planes"] * math.prod(settings["input"])
        )
    return 0


def render_flops(planes: int, size: int) -> float:
    return RENDER_FLOPS * planes * size**2


def full_size_views(config: Config) -> float:
    """Of one image, with each small crop counted by its area."""
    return config.ssl.num_views + config.augment.small_crops * config.augment.small_crop_size**2


def step_flops(config: Config) -> float:
    """Of the network, for one image at an average step."""
    full = config.data.crop_size
    area = mean((size / full) ** 2 for size in Schedule(config.train, 1).crop_sizes(full))
    passes = full_size_views(config) * config.ssl.code.load()._passes
    return passes * area * forward_flops(config)


def online_flops(config: Config) -> float:
    """Of rendering, for one image at one step. Making or unpacking its planes counts as views."""
    if config.views.mode != "online":
        return 0
    views = config.ssl.num_views + config.augment.small_crops
    views += 4 if config.views.synthesizer == "layered" else 1
    return views * render_flops(config.views.planes, config.data.image_size)


def training_flops(space: Space, images: int) -> float:
    """Of an average trial, if one in `eta` passes each rung."""
    stopping = space.strategy.early_terminate

    def flops(config: Config) -> float:
        stops = pairwise([0, *stopping.rungs(config.train.epochs), config.train.epochs])
        epochs = sum((end - start) / stopping.eta**n for n, (start, end) in enumerate(stops))
        return epochs * images * (step_flops(config) + online_flops(config))

    return mean(map(flops, space.corner_configs))


def forward_flops(config: Config) -> float:
    return FLOPS_A_PIXEL[config.model.backbone] * config.data.crop_size**2


def finetuning_flops(recipe: Recipe, backbone: str) -> float:
    """Of fine-tuning, where the last stage sees each region, or is dilated 16-fold."""
    a_place = 2 * LAST_STAGE[backbone]
    if isinstance(recipe, RcnnRecipe):
        pixels, places = 4 / 3 * recipe.size**2, recipe.regions * (recipe.pooled / 2) ** 2
    else:
        assert isinstance(recipe, FcnRecipe)
        pixels = (recipe.crop * recipe.size) ** 2
        places = 1.5 * pixels / 8**2  # with the stage before, and the head
    forward = pixels * FLOPS_A_PIXEL[backbone] + places * a_place
    return 3 * recipe.steps * recipe.batch_size * forward


def checkpoint_bytes(space: Space) -> float:
    """Of a trial that is not pruned: online, target and velocity, and the best encoder."""
    return mean(
        4 * (4 * PARAMETERS[config.model.backbone] + 12e6) for config in space.corner_configs
    )


def standard_error(images: int) -> float:
    """Of an accuracy measured on this many images, at its largest."""
    return 0.5 / math.sqrt(images)


def free_bytes(folder: Folder) -> float:
    return math.inf if folder.is_remote else shutil.disk_usage(folder.nearest_existing()).free


def check_disk(cache: Folder, work: CacheWork) -> None:
    if work.bytes > free_bytes(cache):
        advice = "".join(text for stage, text in FOR_LESS.items() if work.images[stage])
        raise InputError(
            f"--cache: the caches need about {work.bytes / 1e9:.1f} GB more, and {cache} has "
            f"{free_bytes(cache) / 1e9:.1f} GB free.{advice}"
        )
