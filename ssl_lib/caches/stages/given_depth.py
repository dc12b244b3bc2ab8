"""Reads the user's own depth maps, and resizes them to `data.image_size`."""

from typing import Self

from ssl_lib.caches.shards import Row
from ssl_lib.caches.stages.base import PNG, CpuStage
from ssl_lib.caches.stages.dpt_depth import depth_row
from ssl_lib.data.decode import resize_map
from ssl_lib.data.inputs.depth import DEPTH
from ssl_lib.data.items import Item
from ssl_lib.geometry.own_maps import MapFile
from ssl_lib.io.storage import Folder


class GivenDepthStage(CpuStage):
    name = "depth"
    columns = PNG

    @classmethod
    def of(cls, cache: Folder, size: int, larger_is_nearer: bool) -> Self:
        settings = {"source": "given", "size": size, "larger_is_nearer": larger_is_nearer}
        return cls(cls.shards_in(cache, settings))

    @property
    def item_bytes(self) -> float:
        return DEPTH.bytes_per_pixel * self.shards.settings["size"] ** 2

    def row(self, item: Item) -> Row:
        assert isinstance(item.origin, MapFile)
        disparity = item.origin.disparity(self.shards.settings["larger_is_nearer"])
        return depth_row(resize_map(disparity, self.shards.settings["size"]))
