"""What training makes its 3D views from, as arrays."""

import zlib
from collections import ChainMap
from dataclasses import dataclass

import numpy as np

from ssl_lib.caches.arrays import CachedRows, Files, pixels
from ssl_lib.caches.disk_cap import UNCAPPED
from ssl_lib.caches.rows import AnyArray
from ssl_lib.caches.shards import Row, Shards
from ssl_lib.config.settings import CameraRange
from ssl_lib.data.decode import resize_map, unit_range
from ssl_lib.data.inputs.base import Input
from ssl_lib.data.inputs.depth import DEPTH
from ssl_lib.data.inputs.rgb import RGB
from ssl_lib.geometry.cameras import Focal

PLANE_CHANNELS = 5  # opacity, RGB and depth


@dataclass(frozen=True)
class ViewSet:
    """The first `count` views of each image within one range of cameras."""

    shards: Shards
    count: int

    def keys(self, image_key: str) -> list[str]:
        return [f"{image_key}-{number}" for number in range(self.count)]


class ImportedSet(ViewSet):
    """Each view is keyed by its own content, and an image's key lists the keys of its views."""

    def keys(self, image_key: str) -> list[str]:
        return image_key.split()[: self.count]


@dataclass(frozen=True)
class CachedViews:
    size: int
    sets: dict[CameraRange, ViewSet]
    keys: list[str]  # of the images
    with_depth: bool

    def load(self, camera_range: CameraRange, cap: float = UNCAPPED) -> dict[Input, AnyArray]:
        """(N · k, C, S, S) for each input, with an image's k views next to each other."""

        def view(row: Row) -> object:
            depth = [pixels(row, "depth_png")[None]] if self.with_depth else []
            return pixels(row).transpose(2, 0, 1), *depth

        records = self._rows(camera_range).unpack(self._record, view, cap)
        return {each: records[each.name] for each in self._inputs}

    def unpack(self, cap: float = UNCAPPED) -> None:
        for camera_range in self.sets:
            self.load(camera_range, cap)

    def files(self) -> Files:
        return dict(
            ChainMap(*(self._rows(camera_range).file(self._record) for camera_range in self.sets))
        )

    @property
    def _inputs(self) -> list[Input]:
        return [RGB, DEPTH] if self.with_depth else [RGB]

    @property
    def _record(self) -> np.dtype:
        return np.dtype([(each.name, *each.field(self.size)) for each in self._inputs], align=True)

    def _rows(self, camera_range: CameraRange) -> CachedRows:
        views = self.sets[camera_range]
        return CachedRows(views.shards, [key for image in self.keys for key in views.keys(image)])


@dataclass(frozen=True)
class CachedPlanes:
    size: int
    count: int
    rows: CachedRows
    with_depth: bool
    focal: Focal

    def unpack(self, cap: float = UNCAPPED) -> tuple[AnyArray, AnyArray]:
        """Layers (N, planes, 4 or 5, S, S) uint8, opacity first, and disparities (N, planes)."""

        def planes(row: Row) -> object:
            layers = unpacked_layers(row)
            return layers if self.with_depth else layers[:, :-1], row["disparity"]

        records = self.rows.unpack(self._record, planes, cap)
        return records["layers"], records["disparity"]

    def files(self) -> Files:
        return self.rows.file(self._record)

    @property
    def _record(self) -> np.dtype:
        shape = self.count, PLANE_CHANNELS - (not self.with_depth), self.size, self.size
        return np.dtype([("layers", "u1", shape), ("disparity", "f4", self.count)], align=True)


@dataclass(frozen=True)
class LayeredDepth:
    """The maps from which `layered` makes `count` planes at each step, so that none is stored."""

    size: int
    count: int
    rows: CachedRows
    with_depth: bool

    def unpack(self, cap: float = UNCAPPED) -> AnyArray:
        """(N, 1, S, S) float32: exactly what the cached views are made from."""

        def disparity(row: Row) -> object:
            return (unit_range(resize_map(pixels(row), self.size))[None],)

        return self.rows.unpack(self._record, disparity, cap)["disparity"]

    def files(self) -> Files:
        return self.rows.file(self._record)

    @property
    def _record(self) -> np.dtype:
        return np.dtype([("disparity", "f4", (1, self.size, self.size))])


Views3d = CachedViews | CachedPlanes | LayeredDepth


def packed_layers(layers: np.ndarray) -> bytes:
    """Each plane as its difference from the one before, modulo 256, which is mostly 0."""
    return zlib.compress(np.diff(layers, axis=0, prepend=np.uint8(0)).tobytes(), 1)


def unpacked_layers(row: Row) -> np.ndarray:
    differences = np.frombuffer(zlib.decompress(row["planes"]), np.uint8)
    shape = -1, PLANE_CHANNELS, row["height"], row["width"]
    return differences.reshape(shape).cumsum(axis=0, dtype=np.uint8)
