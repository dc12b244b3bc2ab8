"""Caches a network's planes, from which `views.mode: online` renders new views at every step."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import pyarrow as pa

from ssl_lib.caches.arrays import CachedRows
from ssl_lib.caches.shards import Row
from ssl_lib.caches.stages.base import StageCost
from ssl_lib.caches.stages.view_base import SynthesisStage
from ssl_lib.caches.view_arrays import PLANE_CHANNELS, CachedPlanes, packed_layers
from ssl_lib.data.items import Item
from ssl_lib.geometry.cameras import ADAMPI_FOCAL, mine_focal

if TYPE_CHECKING:
    from ssl_lib.geometry.synthesis import Synthesizer

STORED_RATIO = 0.8  # the stored planes' size over their pixels', as found with synthetic weights


@dataclass(frozen=True)
class PlanesStage(SynthesisStage):
    name = "planes"
    columns: ClassVar = {"planes": pa.binary(), "disparity": pa.list_(pa.float32())}

    @property
    def plane_bytes(self) -> int:
        """Of all the planes of one image."""
        return PLANE_CHANNELS * self.shards.settings["planes"] * self.shards.settings["size"] ** 2

    @property
    def item_bytes(self) -> float:
        return self.plane_bytes + self.input_bytes

    def cost(self, missing: list[Item]) -> StageCost:
        count = len(missing)
        return StageCost(count * self.plane_bytes * STORED_RATIO, count * self.network_flops)

    def compute(self, items: list[Item], inputs: list[Any], model: "Synthesizer") -> list[Any]:
        return [model.compact(model.planes(*images)) for images in inputs]

    def publish(self, items: list[Item], outputs: list[Any]) -> None:
        rows: list[Row] = []
        for item, (layers, disparity) in zip(items, outputs, strict=True):
            row = {"planes": packed_layers(layers), "disparity": disparity}
            row["height"], row["width"] = layers.shape[2:]
            rows.append({"key": item.key, "path": item.name, **row})
        self.shards.publish(rows)

    def cached(self, items: list[Item], with_depth: bool) -> CachedPlanes:
        rows, settings = CachedRows(self.shards, [item.key for item in items]), self.shards.settings
        is_mine = settings["synthesizer"] == "mine"
        focal = mine_focal(*settings["input"]) if is_mine else ADAMPI_FOCAL
        return CachedPlanes(settings["size"], settings["planes"], rows, with_depth, focal)
