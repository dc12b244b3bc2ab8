"""What each cache holds, and how one of its rows is computed."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from ssl_lib.caches.shards import Row, Shards
from ssl_lib.data.decode import Unreadable, decode, square, to_png, unit_range
from ssl_lib.data.items import Item
from ssl_lib.data.scenes.source import GeneratedScene
from ssl_lib.errors import InputError
from ssl_lib.geometry.dpt_weights import DptWeights
from ssl_lib.geometry.own_maps import MapFile
from ssl_lib.io.digests import digest_bytes
from ssl_lib.io.storage import Folder

if TYPE_CHECKING:
    import torch

DEPTH_MAX = 2**16 - 1


@dataclass(frozen=True)
class Stage:
    shards: Shards

    def missing(self, items: Iterable[Item]) -> list[Item]:
        """One item for each content that is not in the cache yet."""
        done = self.shards.index()
        return list({item.key: item for item in items if item.key not in done}.values())

    def require(self, items: Iterable[Item]) -> None:
        if missing := self.missing(items):
            raise InputError(
                f"The {self.shards.stage} cache in {self.shards.cache} lacks {len(missing)} of "
                "these images. Build it with `ssl-sweep cache` and the same options."
            )

    def errors(self) -> dict[str, str]:
        """Why each content that has been found unusable is so."""
        return {key: error for key, error in self.shards.index().items() if error}

    def build(self, items: list[Item]) -> None:
        """Computes one shard in this process."""
        raise NotImplementedError


@dataclass(frozen=True)
class CpuStage(Stage):
    """A stage that needs no model."""

    convert: Callable[[Item], Row]

    def build(self, items: list[Item]) -> None:
        self.shards.publish([self._row(item) for item in items])

    def _row(self, item: Item) -> Row:
        try:
            return {"key": item.key, "path": item.name, **self.convert(item)}
        except Unreadable as error:
            return {"key": item.key, "path": item.name, "error": str(error)}
        except Exception as error:
            error.add_note(f"This happened while caching {item.name}.")
            raise


@dataclass(frozen=True)
class DeviceStage(Stage):
    """A stage in three steps, so that CPUs can decode and encode while a GPU computes."""

    def build(self, items: list[Item]) -> None:
        from ssl_lib.device.precision import default_device

        model = self.load(default_device())
        self.publish(items, self.compute(items, self.inputs(items), model))

    def inputs(self, items: list[Item]) -> Any:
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


@dataclass(frozen=True)
class DptStage(DeviceStage):
    """Maps are kept at DPT's own size, so they serve every `data.image_size`."""

    weights: DptWeights
    input_size: int

    def inputs(self, items: list[Item]) -> np.ndarray:
        # From the originals: the image cache is smaller than what DPT needs.
        images = (square(decode(read_verified(item)), self.input_size) for item in items)
        return np.stack([np.asarray(image) for image in images])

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


def image_stage(cache: Folder, size: int) -> Stage:
    return CpuStage(Shards(cache, "images", {"size": size}), partial(image_row, size=size))


def dpt_stage(cache: Folder, weights: DptWeights, input_size: int) -> Stage:
    settings = {"source": "dpt", "revision": weights.revision, "input_size": input_size}
    return DptStage(Shards(cache, "depth", settings), weights, input_size)


def own_maps_stage(cache: Folder, size: int, larger_is_nearer: bool) -> Stage:
    settings = {"source": "given", "size": size, "larger_is_nearer": larger_is_nearer}
    convert = partial(own_map_row, size=size, larger_is_nearer=larger_is_nearer)
    return CpuStage(Shards(cache, "depth", settings), convert)


def exact_depth_stage(cache: Folder) -> Stage:
    return CpuStage(Shards(cache, "depth", {"source": "scenes"}), exact_depth_row)


def read_verified(item: Item) -> bytes:
    """The item's bytes, checked so that no content is ever cached under another's key."""
    content = item.origin.read()
    if not isinstance(item.origin, GeneratedScene) and digest_bytes(content) != item.key:
        raise OSError(f"{item.name} changed while it was being cached; run the command again.")
    return content


def image_row(item: Item, size: int) -> Row:
    image = decode(read_verified(item))
    return {"png": to_png(square(image, size)), "height": image.height, "width": image.width}


def own_map_row(item: Item, size: int, larger_is_nearer: bool) -> Row:
    assert isinstance(item.origin, MapFile)
    return depth_row(resize_map(item.origin.disparity(larger_is_nearer), size))


def exact_depth_row(item: Item) -> Row:
    return depth_row(exact_disparity(item))


def exact_disparity(item: Item) -> np.ndarray:
    assert isinstance(item.origin, GeneratedScene)
    size = item.origin.size
    return unit_range(resize_map(1 / item.origin.scene.draw(2 * size).depth, size))


def depth_row(disparity: np.ndarray) -> Row:
    levels = (disparity.clip(0, 1) * DEPTH_MAX).round().astype(np.uint16)
    height, width = levels.shape
    return {"png": to_png(Image.fromarray(levels)), "height": height, "width": width}


def resize_map(values: np.ndarray, height: int, width: int | None = None) -> np.ndarray:
    """Bilinear, because bicubic overshoots at the edges of near things."""
    image = Image.fromarray(values.astype(np.float32))
    return np.asarray(image.resize((width or height, height), Image.Resampling.BILINEAR))
