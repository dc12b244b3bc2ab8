"""Unpacks a cache's Parquet shards, once, into the memory-mapped arrays that training reads.

Each takes a `cap`: the bytes that all of this machine's arrays may fill. What does not fit streams.
"""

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
from PIL import Image

from ssl_lib.caches.disk_cap import NPY_HEADER, UNCAPPED, partial_of, reserve, unpacking
from ssl_lib.caches.rows import AnyArray, Rows
from ssl_lib.caches.shard_reader import ShardReader
from ssl_lib.caches.shards import Row, Shards, arrays_folder
from ssl_lib.caches.streams import StreamedRecords
from ssl_lib.config.pixel_format import PHOTOS, PixelFormat
from ssl_lib.data.decode import resize_map
from ssl_lib.data.inputs.base import Input, InputLayout, image_inputs
from ssl_lib.data.inputs.depth import DEPTH
from ssl_lib.io.addresses import storage_errors
from ssl_lib.io.digests import digest
from ssl_lib.io.heartbeat import beat

UNLABELLED = -1
BYTES_AT_ONCE = 2**25

Files = dict[Path, int]  # the path and the size that each array has once it is unpacked


@dataclass(frozen=True)
class CachedRows:
    shards: Shards
    keys: list[str]
    among: frozenset[str] | None = None  # the shards that hold them, if known

    def path(self, dtype: np.dtype) -> Path:
        name = digest(self.shards.identity, self.keys, str(dtype))
        return Path(arrays_folder(self.shards.cache).path, f"{name}.npy")

    def file(self, dtype: np.dtype) -> Files:
        return {self.path(dtype): NPY_HEADER + len(self.keys) * dtype.itemsize}

    def unpack(self, dtype: np.dtype, convert: Callable[[Row], object], cap: float) -> AnyArray:
        """A record for each key, in a file that every process on this machine shares if it fits."""
        path = self.path(dtype)
        with storage_errors(path), unpacking(path):
            if is_whole(path):
                return np.load(path, mmap_mode="r")
            try:
                if (start := reserve(path, dtype, len(self.keys), cap)) is not None:
                    self._write(partial_of(path), start, dtype, convert)
                    return np.load(partial_of(path).rename(path), mmap_mode="r")
            finally:
                partial_of(path).unlink(missing_ok=True)
        return self.stream(dtype, convert)

    def stream(self, dtype: np.dtype, convert: Callable[[Row], object]) -> StreamedRecords:
        """The same records, which are read from the shards whenever they are wanted."""
        return StreamedRecords(ShardReader(self.shards, self.keys, self.among), dtype, convert)

    def read(self, dtype: np.dtype, convert: Callable[[Row], object]) -> np.ndarray:
        """The same records, in this process's memory."""
        records = np.empty(len(self.keys), dtype)
        for place, record in self._records(dtype, convert):
            records[place] = record
        return records

    def _write(
        self, path: Path, start: int, dtype: np.dtype, convert: Callable[[Row], object]
    ) -> None:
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
                beat()
                for row, record in zip(batch, pool.map(convert, batch), strict=True):
                    yield from ((place, np.array(record, dtype)) for place in places[row["key"]])


@dataclass(frozen=True)
class Arrays:
    pixels: dict[Input, AnyArray]  # (N, C, S, S) each, with every image squashed to the square
    aspects: np.ndarray  # (N,): the originals' width / height
    labels: np.ndarray  # (N,)


@dataclass(frozen=True)
class MethodRows:
    """An array for each of some images, such as a teacher's or a reference's features."""

    stage: str
    rows: CachedRows
    shape: tuple[int, ...]

    def unpack(self, cap: float = UNCAPPED) -> AnyArray:
        return self.rows.unpack(self._record, self._convert, cap)["values"]

    def files(self) -> Files:
        return self.rows.file(self._record)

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

    def load(self, cap: float = UNCAPPED) -> Arrays:
        def photo(row: Row) -> object:
            return bands_in(row), (row["height"], row["width"])

        def disparity(row: Row) -> object:
            return (resize_map(pixels(row), self.size).round()[None],)

        photos, layout = self.rgb.unpack(self._photo, photo, cap), image_inputs(self.pixels)
        inputs = {each: photos["rgb"][:, part] for each, part in InputLayout(layout).slices()}
        if self.depth:
            inputs[DEPTH] = self.depth.unpack(self._map, disparity, cap)["map"]
        if isinstance(photos, StreamedRecords):
            heights, widths = photos.reader.shapes.T
        else:
            heights, widths = Rows(photos["shape"]).read(np.arange(len(photos))).T
        return Arrays(inputs, widths / heights, np.array(self.labels))

    def files(self) -> Files:
        return self.rgb.file(self._photo) | (self.depth.file(self._map) if self.depth else {})

    @property
    def _photo(self) -> np.dtype:
        shape = self.pixels.cached_bands, self.size, self.size  # grey becomes RGB on the device
        return np.dtype([("rgb", image_inputs(self.pixels)[0].dtype, shape), ("shape", "i4", 2)])

    @property
    def _map(self) -> np.dtype:
        return np.dtype([("map", *DEPTH.field(self.size))])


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
