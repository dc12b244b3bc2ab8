"""A set of cached corrupted images, as arrays. They are centre crops already."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image

from ssl_lib.caches.arrays import Arrays, CachedRows, Files, Images, contents_of, pixels
from ssl_lib.caches.disk_cap import UNCAPPED
from ssl_lib.caches.rows import AnyArray, Rows
from ssl_lib.caches.shards import Row
from ssl_lib.caches.streams import DerivedArray
from ssl_lib.config.corruptions import CROP_FRACTION
from ssl_lib.data.decode import decode, square
from ssl_lib.data.inputs.depth import DEPTH
from ssl_lib.data.inputs.rgb import RGB
from ssl_lib.io.digests import digest


@dataclass(frozen=True)
class CorruptedImages:
    corruption: str
    severity: int | None  # None where each image has its own
    size: int
    rgb: CachedRows
    labels: list[int]
    depth: CachedRows | None = None  # estimated from the corrupted images
    originals: Images | None = None  # if depth is not estimated, the clean images' maps are used

    @property
    def identity(self) -> str:
        contents = contents_of(self.rgb, self.originals.depth if self.originals else self.depth)
        return digest(self.corruption, self.severity, contents, self.labels)

    @property
    def is_official(self) -> bool:
        return self.rgb.shards.settings["source"] == "official"

    def load(self, cap: float = UNCAPPED, shared: bool = False) -> Arrays:
        """With `shared`, they are unpacked into files, which is worthwhile only if they are read
        often. Otherwise they are held in memory, or under a cap they are streamed.
        """

        def load(rows: CachedRows, dtype: np.dtype, convert: Callable[[Row], object]) -> AnyArray:
            if shared:
                return rows.unpack(dtype, convert, cap)
            return rows.read(dtype, convert) if cap == UNCAPPED else rows.stream(dtype, convert)

        def picture(row: Row) -> object:
            return (np.asarray(square(decode(row["image"]), self.size)).transpose(2, 0, 1),)

        inputs = {RGB: load(self.rgb, self._picture, picture)["rgb"]}
        if self.depth:
            inputs[DEPTH] = load(self.depth, self._map, lambda row: (pixels(row)[None],))["map"]
        elif self.originals:
            maps = centres_of_maps(self.originals.load(cap), self.size)
            inputs[DEPTH] = maps.read(np.arange(len(maps))) if cap == UNCAPPED else maps
        return Arrays(inputs, np.ones(len(self.labels)), np.array(self.labels))

    def files(self) -> Files:
        """Those that `shared` makes."""
        of_depth = self.depth.file(self._map) if self.depth else {}
        of_originals = self.originals.files() if self.originals else {}
        return self.rgb.file(self._picture) | of_depth | of_originals

    @property
    def _picture(self) -> np.dtype:
        return np.dtype([("rgb", *RGB.field(self.size))])

    @property
    def _map(self) -> np.dtype:
        return np.dtype([("map", *DEPTH.field(self.size))])


def centres_of_maps(clean: Arrays, side: int) -> DerivedArray:
    maps = Rows(clean.pixels[DEPTH])

    def centres(indices: np.ndarray) -> np.ndarray:
        pairs = zip(maps.read(indices), clean.aspects[indices], strict=True)
        cut = [centre_of_map(each[0], aspect, side).round() for each, aspect in pairs]
        return np.array(cut, DEPTH.dtype).reshape(-1, 1, side, side)

    return DerivedArray(len(clean.aspects), centres)


def centre(width: float, height: float) -> tuple[float, float, float, float]:
    """The square that is corrupted: left, top, right and bottom."""
    half = CROP_FRACTION * min(width, height) / 2
    return width / 2 - half, height / 2 - half, width / 2 + half, height / 2 + half


def centre_of_map(values: np.ndarray, aspect: float, side: int) -> np.ndarray:
    """Cuts that square out of a depth map that has been squashed from this width / height."""
    image, (left, top, right, bottom) = Image.fromarray(values.astype("f4")), centre(aspect, 1)
    across, down = image.width / aspect, image.height
    box = left * across, top * down, right * across, bottom * down
    return np.asarray(image.resize((side, side), Image.Resampling.BILINEAR, box))
