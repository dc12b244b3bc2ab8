"""A set of cached corrupted images, as arrays. They are centre crops already."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from ssl_lib.caches.arrays import Arrays, CachedRows, Images, contents_of, pixels
from ssl_lib.caches.shards import Row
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

    def load(self, shared: bool = False) -> Arrays:
        """With `shared`, they are unpacked into files, which is worthwhile only if they are read
        often.
        """
        unpack, side = CachedRows.unpack if shared else CachedRows.read, self.size

        def picture(row: Row) -> object:
            return (np.asarray(square(decode(row["image"]), side)).transpose(2, 0, 1),)

        inputs = {RGB: unpack(self.rgb, np.dtype([("rgb", *RGB.field(side))]), picture)["rgb"]}
        if self.depth:
            record = np.dtype([("map", *DEPTH.field(side))])
            inputs[DEPTH] = unpack(self.depth, record, lambda row: (pixels(row)[None],))["map"]
        elif self.originals:
            clean = self.originals.load()
            pairs = zip(clean.pixels[DEPTH], clean.aspects, strict=True)
            maps = [centre_of_map(each[0], aspect, side).round() for each, aspect in pairs]
            inputs[DEPTH] = np.array(maps, DEPTH.dtype)[:, None]
        return Arrays(inputs, np.ones(len(self.labels)), np.array(self.labels))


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
