"""Estimates each image's depth with DPT.

The maps are kept at DPT's own size, so they serve every `data.image_size`.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from PIL import Image

from ssl_lib.caches.shards import Row
from ssl_lib.caches.stages.base import PNG, DeviceStage, StageCost, read_squares
from ssl_lib.data.decode import to_png, unit_range
from ssl_lib.data.inputs.depth import DEPTH
from ssl_lib.data.items import Item
from ssl_lib.geometry.dpt_weights import DptWeights
from ssl_lib.io.storage import Folder

if TYPE_CHECKING:
    import torch

FLOPS_PER_PIXEL = 3.5e6  # of DPT-Large


@dataclass(frozen=True)
class DptStage(DeviceStage):
    name = "depth"
    columns = PNG
    actor_name = "DptActor"

    weights: DptWeights
    input_size: int

    @classmethod
    def of(cls, cache: Folder, weights: DptWeights, input_size: int) -> Self:
        settings = {"source": "dpt", "revision": weights.revision, "input_size": input_size}
        return cls(cls.shards_in(cache, settings), weights, input_size)

    @property
    def item_bytes(self) -> float:
        return DEPTH.bytes_per_pixel * self.shards.settings.get("size", self.input_size) ** 2

    def cost(self, missing: list[Item]) -> StageCost:
        flops = len(missing) * FLOPS_PER_PIXEL * self.input_size**2
        return replace(super().cost(missing), flops=flops)

    def inputs(self, items: list[Item]) -> np.ndarray:
        return read_squares(items, self.input_size)

    def load(self, device: "torch.device") -> Any:
        from ssl_lib.geometry.dpt import Dpt

        return Dpt(self.weights, device)

    def compute(self, items: list[Item], inputs: np.ndarray, model: Any) -> np.ndarray:
        return model(inputs)

    def publish(self, items: list[Item], outputs: np.ndarray) -> None:
        self.shards.publish(
            [
                {"key": item.key, "path": item.name, **self.row(disparity)}
                for item, disparity in zip(items, outputs, strict=True)
            ]
        )

    def row(self, disparity: np.ndarray) -> Row:
        return depth_row(unit_range(disparity))


def depth_row(disparity: np.ndarray) -> Row:
    levels = (disparity.clip(0, 1) * DEPTH.max_value).round().astype(DEPTH.dtype)
    height, width = levels.shape
    return {"png": to_png(Image.fromarray(levels)), "height": height, "width": width}
