"""Unpacks a cache's Parquet shards, once, into the memory-mapped arrays that training reads."""

import io
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal

import numpy as np
from filelock import FileLock
from PIL import Image

from ssl_lib.caches.rows import Rows
from ssl_lib.caches.shards import Row, Shards, arrays_folder
from ssl_lib.config.pixel_format import PHOTOS, PixelFormat
from ssl_lib.data.decode import resize_map
from ssl_lib.data.inputs.base import Input, InputLayout, image_inputs
from ssl_lib.data.inputs.depth import DEPTH
from ssl_lib.io.addresses import storage_errors
from ssl_lib.io.digests import digest

UNLABELLED = -1
BYTES_AT_ONCE = 2**25
NPY_HEADER = 256  # bytes, at most


@dataclass(frozen=True)
class CachedRows:
    shards: Shards
    keys: list[str]
    among: frozenset[str] | None = None  # the shards that hold them, if known

    def path(self, dtype: np.dtype) -> Path:
        name = digest(self.shards.identity, self.keys, str(dtype))
        return Path(arrays_folder(self.shards.cache).path, f"{name}.npy")

    def file(self, dtype: np.dtype) -> dict[Path, int]:
        """The path and the size that the unpacked array will have."""
        return {self.path(dtype): NPY_HEADER + len(self.keys) * dtype.itemsize}

    def unpack(self, dtype: np.dtype, convert: Callable[[Row], object]) -> np.ndarray:
        """A record for each key, in a file that every process on this machine shares."""
        path = self.path(dtype)
        with storage_errors(path), FileLock(path.with_suffix(".lock")):
            if not is_whole(path):
                partial = path.with_name(f".{path.name}.partial")
                try:
                    self._write(partial, dtype, convert)
                    partial.rename(path)
                finally:
                    partial.unlink(missing_ok=True)
        return np.load(path, mmap_mode="r")

    def read(self, dtype: np.dtype, convert: Callable[[Row], object]) -> np.ndarray:
        """The same records, in this process's memory."""
        records = np.empty(len(self.keys), dtype)
        for place, record in self._records(dtype, convert):
            records[place] = record
        return records

    def _write(self, path: Path, dtype: np.dtype, convert: Callable[[Row], object]) -> None:
        start = np.lib.format.open_memmap(path, "w+", dtype, (len(self.keys),)).offset
        # Write to the file and not to its memory map, through which a full disk would kill the
        # process.
        with path.open("r+b") as file:
            for place, record in self._records(dtype, convert):
                file.seek(start + place * dtype.itemsize)
                file.write(record.tobytes())
            file.flush()
            os.fsync(file.fileno())

    def _records(
        self, dtype: np.dtype, convert: Callable[[Row], object]
    ) -> Iterator[tuple[int, np.ndarray]]:
        places = defaultdict(list)
        for place, key in enumerate(self.keys):
            places[key].append(place)
        rows = self.shards.rows(places, self.among)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            while batch := list(islice(rows, max(1, BYTES_AT_ONCE // dtype.itemsize))):
                for row, record in zip(batch, pool.map(convert, batch), strict=True):
                    yield from ((place, np.array(record, dtype)) for place in places[row["key"]])


@dataclass(frozen=True)
class Arrays:
    pixels: dict[Input, np.ndarray]  # (N, C, S, S) each, with every image squashed to the square
    aspects: np.ndarray  # (N,): the originals' width / height
    labels: np.ndarray  # (N,)


@dataclass(frozen=True)
class MethodRows:
    """An array for each of some images, such as a teacher's or a reference's features."""

    stage: str
    rows: CachedRows
    shape: tuple[int, ...]

    def unpack(self) -> np.ndarray:
        return self.rows.unpack(self._record, self._convert)["values"]

    def read(self) -> np.ndarray:
        return self.rows.read(self._record, self._convert)["values"]

    @property
    def _record(self) -> np.dtype:
        return np.dtype([("values", "f4", self.shape)])

    def _convert(self, row: Row) -> object:
        return (np.reshape(row["values"], self.shape),)


@dataclass(frozen=True)
class Images:
    """Cached images in a fixed order."""

    size: int
    rgb: CachedRows
    depth: CachedRows | None
    labels: list[int]
    pixels: PixelFormat = PHOTOS

    @property
    def identity(self) -> str:
        return digest(contents_of(self.rgb, self.depth), self.labels)

    def load(self) -> Arrays:
        def photo(row: Row) -> object:
            return bands_in(row), (row["height"], row["width"])

        def disparity(row: Row) -> object:
            return (resize_map(pixels(row), self.size).round()[None],)

        layout = InputLayout(image_inputs(self.pixels))
        shape = self.pixels.cached_bands, self.size, self.size  # grey becomes RGB on the device
        record = np.dtype([("rgb", layout.inputs[0].dtype, shape), ("shape", "i4", 2)])
        photos = self.rgb.unpack(record, photo)
        inputs = {each: photos["rgb"][:, channels] for each, channels in layout.slices()}
        if self.depth:
            record = np.dtype([("map", *DEPTH.field(self.size))])
            inputs[DEPTH] = self.depth.unpack(record, disparity)["map"]
        heights, widths = Rows(photos["shape"]).read(np.arange(len(photos))).T
        return Arrays(inputs, widths / heights, np.array(self.labels))


def is_whole(path: Path) -> bool:
    try:
        np.load(path, mmap_mode="r")
    except (FileNotFoundError, EOFError, ValueError):
        return False
    return True


def contents_of(*caches: CachedRows | None) -> list[tuple[str, list[str]]]:
    return [(each.shards.identity, each.keys) for each in caches if each]


def bands_in(row: Row) -> np.ndarray:
    """(bands, S, S), from a row of the image cache."""
    values = pixels(row)
    side = values.shape[1]
    return values.transpose(2, 0, 1) if values.ndim == 3 else values.reshape(-1, side, side)


def pixels(row: Row, column: Literal["png", "depth_png"] = "png") -> np.ndarray:
    return np.asarray(Image.open(io.BytesIO(row[column])))
