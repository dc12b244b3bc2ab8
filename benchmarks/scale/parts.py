"""The measurements. Each prints its figures beside its targets."""

import tempfile
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any

import yaml

from benchmarks.scale.command import Usage, dry_run
from benchmarks.scale.data import PHOTO, THUMBNAIL, kept, write_files, write_parquet
from benchmarks.speed.figures import heading, show

FILES, PHOTOS, ROWS = 130_000, 10_000, 1_281_167
# Small images, or the plan would be refused wherever the disk cannot hold its caches.
SIZES = {"data.image_size": 32, "data.crop_size": 32}
SEARCH = {"run_cap": 4, "parameters": {"train.lr": {"min": 0.1, "max": 1}}, "config": SIZES}
AXES = ("train.lr", "train.weight_decay", "augment.blur_prob", "augment.greyscale_prob")
GRID = {
    "method": "grid",
    "run_cap": 100,  # or the disk would have to hold 10,000 trials; the whole grid is still listed
    "parameters": {name: {"values": [n / 10 for n in range(1, 11)]} for name in AXES},
    "config": SIZES,
}


@dataclass(frozen=True)
class Bench:
    out: Path  # where the generated data is kept
    rounds: int
    fraction: float  # of the full sizes

    def files(self, count: int, side: int, pictures: int | None = None) -> Path:
        write = partial(write_files, count=count, side=side, pictures=pictures or count)
        return kept(self.out / f"{count}-files-of-{side}-px", write)

    def dry_runs(self, space: dict[str, Any], data: Path, runs: int = 2) -> list[Usage]:
        """One after another, starting with an empty cache."""
        with tempfile.TemporaryDirectory(dir=self.out) as scratch:
            (file := Path(scratch, "space.yaml")).write_text(yaml.safe_dump(space))
            return [dry_run(file, data, Path(scratch, "cache")) for _ in range(runs)]

    def target(self, value: float) -> float | None:
        return value if self.fraction == 1 else None


def show_runs(
    name: str, runs: tuple[Usage, ...], seconds: float | None = None, gigabytes: float | None = None
) -> None:
    show(name, [run.seconds for run in runs], "{:.1f} s", most=seconds)
    show("  of that, imports", [run.import_seconds for run in runs], "{:.1f} s")
    show("  CPU time", [run.cpu_seconds for run in runs], "{:.1f} s")
    show("  longest silence", [run.longest_silence for run in runs], "{:.1f} s")
    show("  peak memory", [run.peak_bytes / 1e9 for run in runs], "{:.2f} GB", most=gigabytes)


def mean_bytes(folder: Path) -> float:
    return mean(file.stat().st_size for file in folder.rglob("*.JPEG"))


def files(bench: Bench) -> None:
    data = bench.files(count := round(FILES * bench.fraction), THUMBNAIL)
    heading(f"A dry run on {count:,} JPEG files of {mean_bytes(data) / 1e3:.1f} kB")
    first, second = zip(*(bench.dry_runs(SEARCH, data) for _ in range(bench.rounds)), strict=True)
    show_runs("The first time", first, seconds=bench.target(20))
    show_runs("The second time", second, seconds=bench.target(8))


def hashing(bench: Bench) -> None:
    from ssl_lib.config.settings import Data
    from ssl_lib.data.inspection import InspectedImages
    from ssl_lib.data.sources import hashes_of, list_source
    from ssl_lib.io.storage import Folder

    data = bench.files(count := round(PHOTOS * bench.fraction), PHOTO, pictures=100)
    heading(f"Hashing {count:,} JPEG files of {(size := mean_bytes(data)) / 1e3:.0f} kB")
    settings, rates = Data(source=str(data)), []
    for _ in range(1 + bench.rounds):  # the first brings the files into memory
        with tempfile.TemporaryDirectory(dir=bench.out) as scratch:
            hashes = hashes_of(settings, cache := Folder(scratch))
            items, started = list_source(settings, cache, hashes).items, time.perf_counter()
            InspectedImages(items, hashes)
            rates.append(count / (time.perf_counter() - started))
    show("Files a second", rates[1:], "{:,.0f}")
    show("Bytes a second", [rate * size / 1e6 for rate in rates[1:]], "{:,.0f} MB")


def parquet(bench: Bench) -> None:
    rows = round(ROWS * bench.fraction)
    data = kept(bench.out / f"{rows}-rows", partial(write_parquet, rows=rows))
    heading(f"A dry run on {rows:,} training rows of Parquet, and their validation rows")
    for name, run in zip(("first", "second"), bench.dry_runs(SEARCH, data), strict=True):
        show_runs(f"The {name} time", (run,), gigabytes=bench.target(2))


def grid(bench: Bench) -> None:
    """The same space with two values of one setting is the command's own cost."""
    data = bench.files(100, THUMBNAIL)
    small = GRID | {"parameters": {AXES[0]: {"values": [0.1, 0.2]}}}
    heading("A dry run of a grid of 10,000 points, on 100 files")
    pairs = [
        [bench.dry_runs(x, data, runs=1)[0] for x in (GRID, small)] for _ in range(bench.rounds)
    ]
    large, _ = zip(*pairs, strict=True)
    show_runs("The whole command", large)
    show(
        "Without its imports",
        [run.seconds - run.import_seconds for run in large],
        "{:.1f} s",
        most=2,
    )
    show("Beyond a grid of two points", [a.seconds - b.seconds for a, b in pairs], "{:.1f} s")


PARTS = {part.__name__: part for part in (files, hashing, parquet, grid)}
