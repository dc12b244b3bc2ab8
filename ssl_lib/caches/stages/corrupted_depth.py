"""Estimates the depth of corrupted images, for encoders that have a depth channel."""

from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from ssl_lib.caches.shards import Row, Shards
from ssl_lib.caches.stages.dpt_depth import DptStage, depth_row
from ssl_lib.data.decode import decode, resize_map, square, unit_range
from ssl_lib.data.items import Inspection
from ssl_lib.io.hashes import Hashes


@dataclass(frozen=True, slots=True)
class CachedCopy:
    """The origin of an item whose bytes are a row of the corruptions' cache."""

    shards: Shards
    shard: str
    row: str

    def read(self) -> bytes:
        return next(self.shards.rows([self.row], [self.shard]))["image"]

    def inspect(self, hashes: Hashes) -> Inspection:
        return Inspection(self.row)

    def neighbourhood(self) -> str:
        return self.shard


def read_copies(items: list[Any]) -> list[bytes]:
    """The bytes of items whose origins are `CachedCopy`, reading each shard once for a run."""
    contents: dict[str, bytes] = {}
    for _, group in groupby((item.origin for item in items), lambda origin: origin.shard):
        first, *_ = origins = list(group)
        rows = first.shards.rows([each.row for each in origins], [first.shard])
        contents |= {row["key"]: row["image"] for row in rows}
    return [contents[item.origin.row] for item in items]


@dataclass(frozen=True)
class CorruptedDepthStage(DptStage):
    """There are so many of these maps that they are kept at the size at which they are used."""

    name = "corrupted_depth"

    def inputs(self, items: list[Any]) -> np.ndarray:
        images = (square(decode(content), self.input_size) for content in read_copies(items))
        return np.stack([np.asarray(image) for image in images])

    def row(self, disparity: np.ndarray) -> Row:
        return depth_row(resize_map(unit_range(disparity), self.shards.settings["size"]))
