"""Time and memory, as the images grow tenfold: caching them, and streaming an epoch's batches."""

import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import psutil
import torch

from benchmarks.speed.bench import Bench, filled
from benchmarks.speed.figures import heading, ratios, show
from ssl_lib import make_config
from ssl_lib.caches.catalog import Catalog
from ssl_lib.caches.dataset import Dataset
from ssl_lib.caches.shards import open_cache
from ssl_lib.config.settings import Config
from ssl_lib.evaluate.metrics.base import default_metric
from ssl_lib.io.storage import Folder
from ssl_lib.train.trial import Trial

FEW, MANY = 800, 8000
SETTINGS = {"data.crop_size": 32, "train.batch_size": 40}


def measure(bench: Bench) -> None:
    heading("Ten times the images")
    results = []
    for count in FEW, MANY:
        with tempfile.TemporaryDirectory() as tmp:
            write_copies(bench.photos[0], Path(tmp, "photos"), count)
            config = make_config(SETTINGS | {"data.source": Path(tmp, "photos")})
            started = time.perf_counter()
            dataset = filled(Catalog(config, open_cache(Path(tmp, "cache")))).cached_dataset()
            dataset.unpack()
            caching = [time.perf_counter() - started]
            epochs, memory = zip(*apart(stream, config, dataset, bench.rounds), strict=True)
        show(f"caching {count:,}", caching, "{:.1f} s")
        show("  an epoch's batches", epochs, "{:.2f} s")
        show("  the most resident memory", [each / 1e6 for each in memory], "{:,.0f} MB")
        results.append((caching, epochs, memory))
    names = "time to cache", "time for an epoch's batches", "memory"
    for name, few, many, most in zip(names, *results, (10, 10, 1.1), strict=True):
        show(name, ratios(many, few), "{:.2f}×", most=most)


def write_copies(photos: Path, root: Path, count: int) -> None:
    """Bytes after a JPEG's end make it another image to the cache, and change no pixel."""
    root.mkdir()
    for number, path in enumerate(islice(cycle(photos.glob("train/*/*")), count)):
        (root / f"{number}.jpg").write_bytes(path.read_bytes() + str(number).encode())


def apart(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def stream(config: Config, dataset: Dataset, epochs: int) -> list[tuple[float, int]]:
    """The network is left out, as its step does not depend on how many images there are."""
    with tempfile.TemporaryDirectory() as scratch:
        trial = Trial(config, dataset, Folder(scratch), default_metric(False), torch.device("cpu"))
    process, results = psutil.Process(), []
    for epoch in range(epochs + 1):
        started, most = time.perf_counter(), 0
        for step, indices in enumerate(trial.schedule.batches(epoch)):
            trial.loader.batch(trial.loader.read(indices, step).to(trial.loader.device))
            most = max(most, process.memory_info().rss)
        results.append((time.perf_counter() - started, most))
    return results[1:]
