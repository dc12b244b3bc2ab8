"""What the parts share: the options, the machine, the photos and their caches."""

import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import cycle, islice, product
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from ssl_lib import make_config
from ssl_lib.caches.arrays import CachedRows, Images
from ssl_lib.caches.catalog import Catalog
from ssl_lib.caches.dataset import Dataset
from ssl_lib.caches.needs import needs
from ssl_lib.caches.shards import open_cache
from ssl_lib.caches.view_arrays import CachedViews
from ssl_lib.data.scenes.scene import SHAPES, Scene
from ssl_lib.device.precision import choose_precision, default_device

SIDE, OF_A_CLASS = 160, {"train": 43, "val": 4}  # enough for a batch of 256
RECIPE = {"eval.protocol": "paper"}
IMAGENETTE = 9469  # its training images
SHARD = 256
CORES = len(os.sched_getaffinity(0))


@dataclass
class Bench:
    data: Path | None
    maps: Path | None
    out: Path
    rounds: int
    size: int | None

    @property
    def on_gpu(self) -> bool:
        return default_device().type == "cuda"

    @property
    def machine(self) -> str:
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        cpu = next((x.partition(": ")[2] for x in lines if x.startswith("model name")), "a CPU")
        gpu = f"{torch.cuda.get_device_name()} and " if self.on_gpu else ""
        precision = choose_precision("auto", default_device())
        return f"{gpu}{CORES} cores of {cpu}, in {precision}, with torch {torch.__version__}."

    @property
    def cache(self) -> Path:
        return self.out / "cache"

    @cached_property
    def photos(self) -> tuple[Path, Path | None]:
        """And their maps."""
        if self.data:
            return self.data, self.maps
        root = self.out / "scenes"
        wanted = [(s, *each) for s, n in OF_A_CLASS.items() for each in product(SHAPES, range(n))]
        if len([*root.glob("maps/*/*/*.npy")]) < len(wanted):
            with ProcessPoolExecutor(CORES, get_context("fork")) as pool:
                list(pool.map(partial(write_scene, root), wanted, range(len(wanted))))
        return root / "photos", root / "maps"

    def cached(self, settings: dict[str, Any]) -> Catalog:
        """The `imagenette` recipe on the photos, with its caches made in this process."""
        photos, maps = self.photos
        given = {"data.source": photos, "depth.source": maps or "dpt"} | RECIPE
        return filled(Catalog(make_config(given | settings), open_cache(self.cache)), CORES)


def filled(catalog: Catalog, threads: int = 1) -> Catalog:
    for stage, items in needs([catalog], with_test=False):
        missing = stage.missing(items)
        shards = [missing[start : start + SHARD] for start in range(0, len(missing), SHARD)]
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(stage.build, shards))
    return catalog


def enlarged(dataset: Dataset, count: int = IMAGENETTE) -> Dataset:
    """With its training images and their views repeated, so that it fills what a real one would."""
    views = dataset.views
    if isinstance(views, CachedViews):
        views = replace(views, keys=cycled(views.keys, count))
    elif views:
        views = replace(views, rows=more_rows(views.rows, count))
    dataset = replace(dataset, train=repeated(dataset.train, count), views=views)
    dataset.unpack()
    return dataset


def repeated(images: Images, count: int) -> Images:
    rgb, depth = (each and more_rows(each, count) for each in (images.rgb, images.depth))
    return replace(images, rgb=rgb, depth=depth, labels=cycled(images.labels, count))


def more_rows(rows: CachedRows, count: int) -> CachedRows:
    return replace(rows, keys=cycled(rows.keys, count))


def cycled(values: list[Any], count: int) -> list[Any]:
    return list(islice(cycle(values), count))


def write_scene(root: Path, name: tuple[str, str, int], number: int) -> None:
    split, shape, index = name
    picture = Scene(shape, 0, number).draw(SIDE)
    photo, disparity = (root / kind / split / shape / str(index) for kind in ("photos", "maps"))
    for path in photo, disparity:
        path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray((picture.rgb * 255).round().astype(np.uint8)).save(f"{photo}.jpg")
    np.save(disparity, 1 / picture.depth)
