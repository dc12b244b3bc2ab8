"""Draws the exact depth of the built-in `scenes`."""

from typing import Self

import numpy as np

from ssl_lib.caches.shards import Row
from ssl_lib.caches.stages.base import PNG, CpuStage
from ssl_lib.caches.stages.dpt_depth import depth_row
from ssl_lib.data.decode import resize_map, unit_range
from ssl_lib.data.inputs.depth import DEPTH
from ssl_lib.data.items import Item
from ssl_lib.data.scenes.source import GeneratedScene
from ssl_lib.io.storage import Folder

USUAL_SIDE = 160  # for the cost, as each scene has its own size, which the settings do not name


class SceneDepthStage(CpuStage):
    name = "depth"
    columns = PNG

    @classmethod
    def of(cls, cache: Folder) -> Self:
        return cls(cls.shards_in(cache, {"source": "scenes"}))

    @property
    def item_bytes(self) -> float:
        return DEPTH.bytes_per_pixel * USUAL_SIDE**2

    def row(self, item: Item) -> Row:
        return depth_row(exact_disparity(item))


def exact_disparity(item: Item) -> np.ndarray:
    assert isinstance(item.origin, GeneratedScene)
    size = item.origin.size
    return unit_range(resize_map(1 / item.origin.scene.draw(2 * size).depth, size))
