"""Corrupts the centre of each image, as ImageNet-C and 3DCC do, and keeps it as a JPEG."""

import io
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image

from ssl_lib.caches.arrays import pixels
from ssl_lib.caches.corruption_arrays import centre, centre_of_map
from ssl_lib.caches.shards import Row, Shards
from ssl_lib.caches.stages.base import Stage, StageCost, read_image
from ssl_lib.config.corruptions import SIDE
from ssl_lib.data.decode import unit_range
from ssl_lib.data.items import Item

JPEG_QUALITY = 85  # ImageNet-C's own
JPEG = {"image": pa.binary()}
JPEG_BYTES, CORE_SECONDS = 25_000, 0.03  # for an average corrupted image


@dataclass(frozen=True, slots=True, kw_only=True)
class CorruptedItem(Item):
    """A corrupted image that is still to be made."""

    photo: Item
    corruption: str
    severity: int
    depth_key: str = ""  # of the photo's map, if the corruption needs one
    depth_shard: str = ""  # where that map is cached


class CorruptedImageStage(Stage):
    name = "corruptions"
    columns = JPEG
    how_to_shrink = "A smaller eval.corrupted_images, or fewer eval.corruptions, need less."

    @property
    def item_bytes(self) -> float:
        return JPEG_BYTES

    def cost(self, missing: list[Item]) -> StageCost:
        return StageCost(len(missing) * JPEG_BYTES)


@dataclass(frozen=True)
class CorruptionStage(CorruptedImageStage):
    """Makes all of a photo's copies together, and writes a shard for each corruption, as they are
    read.
    """

    max_shard_items = 4096  # a few minutes of work

    depth: Shards | None

    def cost(self, missing: list[Item]) -> StageCost:
        return replace(super().cost(missing), core_seconds=len(missing) * CORE_SECONDS)

    def build(self, items: list[Any]) -> None:
        from ssl_lib.corruptions.corrupt import corrupt
        from ssl_lib.corruptions.original import Original

        places = {copy.depth_key: copy.depth_shard for copy in items if copy.depth_key}
        found = self.depth.rows(places, {*places.values()}) if self.depth and places else ()
        maps = {row["key"]: row for row in found}
        rows: dict[str, list[Row]] = defaultdict(list)
        for photo, group in groupby(items, lambda copy: copy.photo):
            copies, image = list(group), read_image(photo)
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


def copy_row(item: Item, content: bytes, width: int, height: int) -> Row:
    return {"key": item.key, "path": item.name, "image": content, "height": height, "width": width}


def to_jpeg(rgb: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(rgb).save(buffer, "JPEG", quality=JPEG_QUALITY)
    return buffer.getvalue()
