"""The base of a stage that computes an array for each training image, for a method to learn from.

A method names such a stage in `cached_stages`, and finds its rows in `Batch.cached`.
"""

import math
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from ssl_lib.caches.arrays import CachedRows, MethodRows
from ssl_lib.caches.stages.base import DeviceStage, StageCost, read_squares
from ssl_lib.config.keys import find_key, keys_for
from ssl_lib.config.settings import Config
from ssl_lib.data.inputs.rgb import RGB
from ssl_lib.data.items import Item
from ssl_lib.errors import InputError
from ssl_lib.io.storage import Folder
from ssl_lib.registry import STAGES

if TYPE_CHECKING:
    import torch


class MethodStage(DeviceStage):
    """A subclass gives `name`, `shape` and `compute`, and `load` if it has a model."""

    shape: tuple[int, ...]  # of one image's float32 array
    depends_on: ClassVar[tuple[str, ...]] = ()  # the settings that change it, by their dotted names
    version: ClassVar[int] = 1  # raise it with any other change, so that old caches are not read
    flops_per_image: float = 0

    columns: ClassVar = {"values": pa.list_(pa.float32())}
    actor_name = "MethodStageActor"

    @classmethod
    def of(cls, cache: Folder, config: Config) -> Self:
        return cls(cls.shards_in(cache, cls.settings_for(config)))

    @classmethod
    def settings_for(cls, config: Config) -> dict[str, Any]:
        keys = keys_for(config.ssl.code)
        chosen = {name: find_key(name, keys).value_in(config) for name in cls.depends_on}
        return {"version": cls.version, "size": config.data.image_size, **chosen}

    @property
    def item_bytes(self) -> float:
        return RGB.bytes_per_pixel * self.shards.settings["size"] ** 2 + 4 * math.prod(self.shape)

    def cost(self, missing: list[Item]) -> StageCost:
        count = len(missing)
        return StageCost(count * 4 * math.prod(self.shape), count * self.flops_per_image)

    def inputs(self, items: list[Item]) -> np.ndarray:
        """(N, S, S, 3) uint8, where S is `data.image_size`."""
        return read_squares(items, self.shards.settings["size"])

    def load(self, device: "torch.device") -> Any:
        return device

    def publish(self, items: list[Item], outputs: np.ndarray) -> None:
        if outputs.shape != (expected := (len(items), *self.shape)):
            raise InputError(f"The {self.name} stage gave {outputs.shape}, and not {expected}.")
        pairs = zip(items, outputs.astype(np.float32), strict=True)
        self.shards.publish([{"key": x.key, "path": x.name, "values": y.ravel()} for x, y in pairs])

    def rows_of(self, photos: list[Item]) -> MethodRows:
        rows = CachedRows(self.shards, [photo.key for photo in photos])
        return MethodRows(self.name, rows, self.shape)


def method_stages(config: Config) -> list[type[MethodStage]]:
    """The stages that the config's method asks for."""
    stages = []
    for name in config.ssl.code.load().stages_for(config.ssl.options):
        if name not in STAGES or not issubclass(stage := STAGES[name], MethodStage):
            raise InputError(
                f"ssl.method: the cached_stages of {config.ssl.method} name {name!r}, which is not "
                "a MethodStage in ssl_lib/registry.py."
            )
        stages.append(stage)
    return stages
