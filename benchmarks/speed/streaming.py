"""Streaming under a cap of a tenth of the data, against unpacked arrays. See docs/streaming.md."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import torch

from benchmarks.speed.bench import Bench
from benchmarks.speed.contestants import Ours
from benchmarks.speed.figures import heading, ratios, show, warn
from benchmarks.speed.images import apart
from ssl_lib.caches.catalog import Catalog
from ssl_lib.caches.dataset import Dataset
from ssl_lib.caches.shard_reader import ShardReader
from ssl_lib.caches.shards import Shards, arrays_folder, open_cache
from ssl_lib.config.resolve import with_values
from ssl_lib.config.settings import Config
from ssl_lib.evaluate.metrics.base import default_metric
from ssl_lib.io.storage import Folder
from ssl_lib.train.trial import Trial

BATCH, STEPS = 64, 2
IMAGENET, SHARD = 1_281_167, 512
RESIDENT = "unpacked"
ALL_CORES = sorted(os.sched_getaffinity(0))

Setup = tuple[Config, Dataset]


def measure(bench: Bench) -> None:
    crop = bench.size or 64
    with tempfile.TemporaryDirectory() as tmp, ExitStack() as stack:
        places = {"from a disk": f"{tmp}/cache"}
        if shutil.which("weed"):
            places["from S3"] = stack.enter_context(bucket_in(Path(tmp)))
        else:
            warn("S3 is not measured, as SeaweedFS's `weed` is not on the PATH.")
        for side in sorted({crop * 5 // 4, 160}):
            sizes = {"data.image_size": side, "data.crop_size": crop, "train.batch_size": BATCH}
            setups, whole = setups_of(bench.cached(sizes), places)
            heading(f"Streaming {whole / 1e6:,.0f} MB at {side} px, for {crop} px, on one core")
            compare_training(setups, ALL_CORES[:1], bench.rounds)
        heading(f"The same on {len(ALL_CORES)} cores, which the S3 server shares")
        compare_training(setups, ALL_CORES, bench.rounds)
        heading("Reading an epoch, with no network")
        for name in places:
            rate, seconds, memory, disk = apart(read_only, *setups[name])
            show(name, [rate], "{:,.0f} images/s")
            show("  CPU time an image", [1000 * seconds], "{:.2f} ms")
            show("  the most memory that it added", [memory / 1e6], "{:,.0f} MB")
            show("  the most disk", [disk / 1e6], "{:.1f} MB", most=whole / 10 / 1e6)
    heading("Starting a trial at ImageNet's size")
    with tempfile.TemporaryDirectory() as tmp:
        seconds, peak = apart(locate, write_many(tmp))
    show(f"locating {IMAGENET:,} rows", [seconds], "{:.1f} s")
    show("  the most memory that it added", [peak / 1e6], "{:,.0f} MB")


@contextmanager
def bucket_in(folder: Path) -> Iterator[str]:
    from tests.support.s3_server import S3Server

    (folder / "s3").mkdir()
    before = dict(os.environ)
    with S3Server(folder / "s3") as server:
        os.environ.pop("AWS_ENDPOINT_URL_S3", None)
        os.environ |= server.environment | {"XDG_CACHE_HOME": str(folder / "node")}
        try:
            yield f"s3://{server.BUCKET}/cache"
        finally:
            os.environ.clear()
            os.environ |= before


def setups_of(catalog: Catalog, places: dict[str, str]) -> tuple[dict[str, Setup], int]:
    """With copies of the shards, under a cap of a tenth of the arrays, whose size it returns."""
    setups = {RESIDENT: (catalog.config, catalog.cached_dataset())}
    whole = sum(catalog.cached_dataset().files().values())
    capped = with_values(catalog.config, {"data.max_unpacked_gb": whole / 10 / 1e9})
    for name, place in places.items():
        copy = Catalog(capped, open_cache(place))
        copy.images.shards.folder.upload(catalog.images.shards.folder.path)
        setups[name] = copy.config, copy.cached_dataset()
    return setups, whole


def compare_training(setups: dict[str, Setup], cores: list[int], rounds: int) -> None:
    measured = apart(take_turns, setups, cores, rounds)
    for name, (rates, per_cpu) in measured.items():
        show(name, rates, "{:,.1f}/s")
        if name != RESIDENT:
            show("  over the unpacked rate", ratios(rates, measured[RESIDENT][0]), "{:.2f}×", 0.9)
            show("  the same by CPU time", ratios(per_cpu, measured[RESIDENT][1]), "{:.2f}×")


def take_turns(
    setups: dict[str, Setup], cores: list[int], rounds: int
) -> dict[str, tuple[list[float], list[float]]]:
    """Images a second, and a second of CPU time. The threads that read share the same cores."""
    os.sched_setaffinity(0, cores)
    turns = {name: Ours(*setup, STEPS, len(cores))() for name, setup in setups.items()}
    measured: dict[str, tuple[list[float], list[float]]] = {name: ([], []) for name in turns}
    for turn in turns.values():
        turn()
    for _, (name, turn) in product(range(rounds), turns.items()):
        started, used = time.perf_counter(), time.process_time()
        images = turn()
        measured[name][0].append(images / (time.perf_counter() - started))
        measured[name][1].append(images / (time.process_time() - used))
    return measured


def read_only(config: Config, dataset: Dataset) -> tuple[float, float, int, int]:
    """An epoch's inputs with no network: their rate, CPU time, added memory and disk."""
    with tempfile.TemporaryDirectory() as scratch:
        trial = Trial(config, dataset, Folder(scratch), default_metric(True), torch.device("cpu"))
    batches, arrays = trial.schedule.batches(1), arrays_folder(dataset.train.rgb.shards.cache)
    process, disk = psutil.Process(), 0
    before = memory = process.memory_info().rss
    started, used = time.perf_counter(), time.process_time()
    for _ in trial.loader.load(batches, 0):
        memory = max(memory, process.memory_info().rss)
        disk = max(disk, sum(each.size for each in arrays.entries().values()))
    rate = batches.size / (time.perf_counter() - started)
    return rate, (time.process_time() - used) / batches.size, memory - before, disk


def write_many(folder: str) -> Shards:
    """With values of one byte, since only the footers and the keys are read."""
    shards = Shards(open_cache(folder), "images", {}, {"png": pa.binary()})
    for start in range(0, IMAGENET, SHARD):
        shards.publish([{"key": f"{n:032x}", "png": b"."} for n in range(start, start + SHARD)])
    return shards


def locate(shards: Shards) -> tuple[float, int]:
    keys = [f"{n:032x}" for n in np.random.default_rng(0).permutation(IMAGENET)]
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak of resident memory
    before, started = psutil.Process().memory_info().rss, time.perf_counter()
    ShardReader(shards, keys, None)
    seconds, status = time.perf_counter() - started, Path("/proc/self/status").read_text()
    peak = 1024 * int(status.partition("VmHWM:")[2].split()[0])
    return seconds, peak - before
