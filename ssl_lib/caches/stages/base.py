"""What a stage declares: where its rows are kept, how they are computed, and what that costs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pyarrow as pa
from PIL import Image

from ssl_lib.caches.shards import Row, Shards
from ssl_lib.data.decode import Unreadable, decode, square
from ssl_lib.data.items import Item
from ssl_lib.data.pixels import read_rgb
from ssl_lib.data.scenes.source import GeneratedScene
from ssl_lib.errors import InputError
from ssl_lib.io.digests import digest_bytes
from ssl_lib.io.storage import Folder

if TYPE_CHECKING:
    import torch


PNG = {"png": pa.binary()}
PNG_RATIO = 0.6  # a PNG's usual size, over that of its pixels


@dataclass(frozen=True)
class StageCost:
    """Rough figures, for `--dry-run` and for the size of a shard."""

    stored_bytes: float
    flops: float = 0
    core_seconds: float = 0  # of work that no GPU can do


@dataclass(frozen=True)
class Stage:
    """Computes a row for each item that it is given, into a cache whose key is its settings."""

    name: ClassVar[str]  # of the cache's folder; stages that make the same kind of row share it
    columns: ClassVar[Mapping[str, pa.DataType]]
    max_shard_items: ClassVar[int] = 512  # the most that one task takes on
    how_to_shrink: ClassVar[str] = ""  # advice for when the disk is too small
    is_thread_safe: ClassVar[bool] = False  # whether one process may build several shards at once

    shards: Shards

    @classmethod
    def shards_in(cls, cache: Folder, settings: dict[str, Any]) -> Shards:
        """`settings` must hold everything, apart from the item, that changes a row's values."""
        return Shards(cache, cls.name, settings, cls.columns)

    @property
    def item_bytes(self) -> float:
        """The memory that one item takes while it is computed."""
        raise NotImplementedError

    def cost(self, missing: list[Any]) -> StageCost:
        return StageCost(len(missing) * self.item_bytes * PNG_RATIO)

    def missing(self, items: Iterable[Item]) -> list[Item]:
        """The items that are not in the cache yet, with one item for each distinct content."""
        done = self.shards.places()
        return list({item.key: item for item in items if item.key not in done}.values())

    def require(self, items: Iterable[Item]) -> None:
        if missing := self.missing(items):
            raise InputError(
                f"The {self.shards.stage} cache in {self.shards.cache} lacks {len(missing)} of "
                "these images. Build it with `ssl-sweep cache` and the same options."
            )

    def errors(self) -> Mapping[str, str]:
        """The reason for each key whose item has been found unusable."""
        return self.shards.errors()

    def build(self, items: list[Item]) -> None:
        """Computes one shard in this process."""
        raise NotImplementedError


@dataclass(frozen=True)
class CpuStage(Stage):
    """A stage that needs no model, and computes each row from its item alone."""

    def row(self, item: Item) -> Row:
        """Raises `Unreadable` for an item that cannot be used, which is then recorded as such."""
        raise NotImplementedError

    def build(self, items: list[Item]) -> None:
        self.shards.publish([self._row_or_error(item) for item in items])

    def _row_or_error(self, item: Item) -> Row:
        try:
            return {"key": item.key, "path": item.name, **self.row(item)}
        except Unreadable as error:
            return {"key": item.key, "path": item.name, "error": str(error)}
        except Exception as error:
            error.add_note(f"This happened while caching {item.name}.")
            raise


@dataclass(frozen=True)
class DeviceStage(Stage):
    """A stage in three steps, so that CPUs can decode and encode while a GPU computes."""

    actor_name: ClassVar[str]  # as Ray's dashboard shows it
    # The most images in a shard if it has a network. They take from seconds to a few minutes.
    network_shard: ClassVar[Mapping[str, int]] = {"cpu": 16, "cuda": 128}

    @property
    def has_network(self) -> bool:
        """If it has, its actor is given several cores and small shards."""
        return True

    def build(self, items: list[Item]) -> None:
        from ssl_lib.device.precision import default_device

        model = self.load(default_device())
        self.publish(items, self.run(items, self.inputs(items), model))

    def run(self, items: list[Item], inputs: Any, model: Any) -> Any:
        import torch

        with torch.no_grad():
            return self.compute(items, inputs, model)

    def inputs(self, items: list[Item]) -> Any:
        """Reads and decodes one shard's items."""
        raise NotImplementedError

    def load(self, device: "torch.device") -> Any:
        """The model, which serves every shard that a process computes."""
        raise NotImplementedError

    def compute(self, items: list[Item], inputs: Any, model: Any) -> Any:
        """The model's outputs for one shard, as plain arrays."""
        raise NotImplementedError

    def publish(self, items: list[Item], outputs: Any) -> None:
        """Encodes them, and writes the shard."""
        raise NotImplementedError


def read_verified(item: Item) -> bytes:
    """The item's bytes, checked so that no content is ever cached under another's key."""
    content = item.origin.read()
    if not isinstance(item.origin, GeneratedScene) and digest_bytes(content) != item.content:
        raise OSError(f"{item.name} changed while it was being cached; run the command again.")
    return content


def read_image(item: Item) -> Image.Image:
    """In 8-bit RGB, at its full size."""
    content = read_verified(item)
    return read_rgb(content, item.pixels) if item.pixels else decode(content)


def read_squares(items: list[Item], side: int) -> np.ndarray:
    """(N, side, side, 3) uint8, from the originals, since the image cache may be smaller."""
    return np.stack([np.asarray(square(read_image(item), side)) for item in items])
