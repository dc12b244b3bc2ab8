"""What a sweep will cost, roughly, from counts of pixels and operations."""

import math
import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import mean

from ssl_lib.caches.catalog import Catalog
from ssl_lib.caches.stages import DptStage, Stage
from ssl_lib.config.settings import Config
from ssl_lib.data.items import Item
from ssl_lib.errors import InputError
from ssl_lib.storage import Folder
from sweep.space.space import Space

FLOPS_A_PIXEL = {"resnet18": 72e3, "resnet34": 146e3, "resnet50": 163e3, "dpt": 3.5e6}  # forward
PARAMETERS = {"resnet18": 11.2e6, "resnet34": 21.3e6, "resnet50": 23.5e6}
ASSUMED_FLOPS = {"GPU": 50e12, "core": 0.1e12}
PNG_SHARE = 0.6  # of the raw size


@dataclass
class CacheWork:
    images: int = 0
    maps: int = 0
    bytes: float = 0  # of the shards, and the arrays unpacked from them
    flops: float = 0


def cache_work(catalogs: Iterable[Catalog], with_test: bool) -> CacheWork:
    """What is still to be computed."""
    work = CacheWork()
    counted: set[tuple[str, str]] = set()  # catalogs may share a cache

    def count_missing(stage: Stage, items: list[Item]) -> int:
        identity, before = stage.shards.identity, len(counted)
        counted.update((identity, item.key) for item in stage.missing(items))
        return len(counted) - before

    for catalog in catalogs:
        pixels = map_pixels = catalog.config.data.image_size**2
        images = count_missing(catalog.images, catalog.items)
        work.images += images
        work.bytes += images * 3 * pixels * PNG_SHARE
        maps = 0
        if catalog.depth:
            photos = catalog.split()[0].images(with_test)
            maps = count_missing(catalog.depth, catalog.depth_items(photos))
            if isinstance(catalog.depth, DptStage):
                map_pixels = catalog.depth.input_size**2
                work.flops += maps * map_pixels * FLOPS_A_PIXEL["dpt"]
            work.maps += maps
            work.bytes += maps * 2 * map_pixels * PNG_SHARE
        if images or maps:  # any change means new arrays of all the images
            work.bytes += len(catalog.items) * pixels * (5 if catalog.depth else 3)
    return work


def training_flops(space: Space, images: int) -> float:
    """Of an average trial, if one in `eta` passes each rung."""
    stopping = space.strategy.early_terminate

    def flops(config: Config) -> float:
        stops = pairwise([0, *stopping.rungs(config.train.epochs), config.train.epochs])
        epochs = sum((end - start) / stopping.eta**n for n, (start, end) in enumerate(stops))
        small = config.augment.small_crops * config.augment.small_crop_size**2
        passes = (config.ssl.num_views + small) * config.ssl.code.load()._passes
        return epochs * images * passes * forward_flops(config)

    return mean(map(flops, space.probes))


def final_flops(space: Space, images: int) -> float:
    """Of all the finalists' linear probes."""
    finalists = min(space.finalists * len(space.groups), space.run_cap or len(space.groups))
    return finalists * images * mean(c.eval.probe_epochs * forward_flops(c) for c in space.probes)


def forward_flops(config: Config) -> float:
    return FLOPS_A_PIXEL[config.model.backbone] * config.data.crop_size**2


def checkpoint_bytes(space: Space) -> float:
    """Of a trial that is not pruned: online, target and velocity, and the best encoder."""
    return mean(4 * (4 * PARAMETERS[config.model.backbone] + 12e6) for config in space.probes)


def standard_error(images: int) -> float:
    """Of an accuracy measured on this many images, at its largest."""
    return 0.5 / math.sqrt(images)


def free_bytes(folder: Folder) -> int:
    path = Path(folder.path)
    return shutil.disk_usage(next(p for p in (path, *path.parents) if os.path.exists(p))).free


def check_disk(cache: Folder, needed: float) -> None:
    if needed > free_bytes(cache):
        raise InputError(
            f"--cache: the caches need about {needed / 1e9:.1f} GB more, and {cache} has "
            f"{free_bytes(cache) / 1e9:.1f} GB free."
        )
