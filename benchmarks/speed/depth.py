"""The depth cache through Ray Data, beside DPT alone on a batch that is ready."""

import tempfile
import time
from itertools import pairwise
from pathlib import Path
from statistics import median

import torch

from benchmarks.speed.bench import CORES, Bench
from benchmarks.speed.dpt import bare_rates
from benchmarks.speed.figures import heading, show
from benchmarks.speed.images import apart, write_copies
from ssl_lib import make_config
from ssl_lib.caches.catalog import Catalog
from ssl_lib.caches.shards import open_cache
from ssl_lib.caches.stages.dpt_depth import DptStage
from ssl_lib.device.precision import default_device
from sweep.caches.pipelines import THREADS_PER_NETWORK, build
from sweep.cluster.connect import connect
from sweep.cluster.resources import Node

IMAGES, INPUT_SIZE = {"cpu": 96, "cuda": 20_000}, {"cpu": 256, "cuda": 384}
THREADS = min(CORES, THREADS_PER_NETWORK)


def measure(bench: Bench) -> None:
    device = default_device().type
    count, size = IMAGES[device], INPUT_SIZE[device]
    heading(f"The depth cache, of {count:,} images at {size} px")
    with tempfile.TemporaryDirectory() as tmp:
        write_copies(bench.photos[0], Path(tmp, "photos"), count)
        settings = {"data.source": Path(tmp, "photos"), "depth.input_size": size}
        catalog = Catalog(
            make_config(settings | {"depth.channel": True}), open_cache(Path(tmp, "c"))
        )
        bare = apart(alone, catalog.depth, bench.rounds)
        with connect("local"):
            one_actor = [Node(THREADS, bench.on_gpu)]
            started = time.perf_counter()
            shards = [
                (time.perf_counter(), n) for n in build(catalog.depth, catalog.items, one_actor)
            ]
        bare += apart(alone, catalog.depth, bench.rounds)

    steady = [images / (end - start) for (start, _), (end, images) in pairwise(shards)]
    later = sum(images for _, images in shards[1:]) / (shards[-1][0] - shards[0][0])
    show("the bare model, before and after", bare, "{:,.2f}/s")
    show("each shard after the first", steady, "{:,.2f}/s")
    show("all after the first / the bare model", [later / median(bare)], "{:.0%}", least=0.9)
    whole = shards[-1][0] - started
    show("with loading / the bare model", [count / whole / median(bare)], "{:.0%}")
    show("loading", [whole - count / later], "{:.0f} s")


def alone(stage: DptStage, rounds: int) -> list[float]:
    torch.set_num_threads(THREADS)
    return bare_rates(stage.load(default_device()), stage.input_size, rounds)
