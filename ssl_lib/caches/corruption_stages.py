"""The caches of corrupted images, made here or read from an archive, and of their own depth."""

import io
from collections import defaultdict
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
from PIL import Image

from ssl_lib.caches.arrays import pixels
from ssl_lib.caches.corruption_arrays import centre, centre_of_map
from ssl_lib.caches.shards import Row, Shards
from ssl_lib.caches.stages.base import DptStage, Stage, depth_row, read_verified, resize_map
from ssl_lib.config.corruptions import SIDE
from ssl_lib.data.decode import Unreadable, decode, square, unit_range
from ssl_lib.data.items import Item
from ssl_lib.errors import InputError
from ssl_lib.io.hashes import Hashes

JPEG_QUALITY = 85  # ImageNet-C's own


@dataclass(frozen=True, slots=True, kw_only=True)
class CorruptedItem(Item):
    """A corrupted image that is still to be made."""

    photo: Item
    corruption: str
    severity: int
    depth_key: str = ""  # of the photo's map, if the corruption needs one
    depth_shard: str = ""  # where that map is cached


@dataclass(frozen=True)
class CorruptionStage(Stage):
    """A photo's copies are made together, but each corruption's get a shard of their own, as that
    is how they are read."""

    depth: Shards | None

    def build(self, items: list[Any]) -> None:
        from ssl_lib.corruptions.corrupt import corrupt
        from ssl_lib.corruptions.original import Original

        places = {copy.depth_key: copy.depth_shard for copy in items if copy.depth_key}
        found = self.depth.rows(places, {*places.values()}) if self.depth and places else ()
        maps = {row["key"]: row for row in found}
        rows: dict[str, list[Row]] = defaultdict(list)
        for photo, group in groupby(items, lambda copy: copy.photo):
            copies, image = list(group), decode(read_verified(photo))
            key, disparity = max(copy.depth_key for copy in copies), None
            if key:
                shown = centre_of_map(pixels(maps[key]), image.width / image.height, SIDE)
                disparity = unit_range(shown)
            rgb = image.resize((SIDE, SIDE), Image.Resampling.BICUBIC, centre(*image.size))
            original = Original(np.asarray(rgb), disparity, int(photo.key, 16))
            for copy in copies:
                content = to_jpeg(corrupt(original, copy.corruption, copy.severity))
                rows[copy.corruption].append(copy_row(copy, content, SIDE, SIDE))
        for of_one_corruption in rows.values():
            self.shards.publish(of_one_corruption)


@dataclass(frozen=True)
class ArchiveStage(Stage):
    """Keeps the official files' own bytes."""

    def build(self, items: list[Item]) -> None:
        self.shards.publish([self._row(item) for item in items])

    def _row(self, item: Item) -> Row:
        content = read_verified(item)
        try:
            return copy_row(item, content, *decode(content).size)
        except Unreadable as error:
            raise InputError(f"The archive's {item.name} cannot be used: {error}.") from None


@dataclass(frozen=True, slots=True)
class CachedCopy:
    """As an item's origin: a row of the corruptions' cache."""

    shards: Shards
    shard: str
    row: str

    def read(self) -> bytes:
        return next(self.shards.rows([self.row], [self.shard]))["image"]

    def key(self, hashes: Hashes) -> str:
        return self.row

    def neighbourhood(self) -> str:
        return self.shard


@dataclass(frozen=True)
class CorruptedDepthStage(DptStage):
    """There are so many of these maps that they are kept at the size at which they are used."""

    def inputs(self, items: list[Any]) -> np.ndarray:
        contents: dict[str, bytes] = {}
        for _, group in groupby((item.origin for item in items), lambda origin: origin.shard):
            first, *_ = origins = list(group)
            rows = first.shards.rows([each.row for each in origins], [first.shard])
            contents |= {row["key"]: row["image"] for row in rows}
        images = (square(decode(contents[item.origin.row]), self.input_size) for item in items)
        return np.stack([np.asarray(image) for image in images])

    def row(self, disparity: np.ndarray) -> Row:
        return depth_row(resize_map(unit_range(disparity), self.shards.settings["size"]))


def copy_row(item: Item, content: bytes, width: int, height: int) -> Row:
    return {"key": item.key, "path": item.name, "image": content, "height": height, "width": width}


def to_jpeg(rgb: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(rgb).save(buffer, "JPEG", quality=JPEG_QUALITY)
    return buffer.getvalue()
