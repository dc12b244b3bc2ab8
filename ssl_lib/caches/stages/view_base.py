"""What the stages that make 3D views and planes have in common."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from PIL import Image

from ssl_lib.caches.arrays import pixels
from ssl_lib.caches.shards import Shards
from ssl_lib.caches.stages.base import PNG, PNG_RATIO, DeviceStage, Stage, StageCost, read_image
from ssl_lib.caches.view_arrays import CachedViews, ViewSet
from ssl_lib.config.settings import CameraRange
from ssl_lib.data.decode import resize_map, unit_range
from ssl_lib.data.inputs.depth import DEPTH
from ssl_lib.data.inputs.rgb import RGB
from ssl_lib.data.items import Item
from ssl_lib.errors import InputError, some

if TYPE_CHECKING:
    import torch

    from ssl_lib.geometry.synthesis import Synthesizer

NETWORK_FLOPS = {"adampi": 141e3, "mine": 35e3}  # for each pixel of each plane
# Rendering is bound by memory, but takes about as long as this for each pixel of each plane.
RENDER_FLOPS = 2e3


@dataclass(frozen=True, slots=True, kw_only=True)
class ViewItem(Item):
    """A photo, under a key that also covers what its views are made from."""

    photo: Item
    sources: tuple[Item, ...]  # its depth map, if it needs one, or else its imported views
    depth_shard: str = ""  # where that map is cached
    # The views that each camera range lacks.
    due: dict[CameraRange, list[int]] = field(default_factory=dict)

    @classmethod
    def of(cls, photo: Item, key: str, sources: tuple[Item, ...]) -> "ViewItem":
        return cls(
            photo.name, photo.split, photo.label, photo.origin, key, photo=photo, sources=sources
        )


@dataclass(frozen=True)
class ViewStage(Stage):
    """Each row is one view, so a smaller k reuses a larger one's rows, and a larger k adds to them.

    `shards` has the settings that all the `sets` share.
    """

    name = "views"
    columns = PNG | {"depth_png": pa.binary(), "translation": pa.list_(pa.float32())}
    how_to_shrink = "Fewer ranges, a smaller views.count or views.mode: online need less."

    sets: dict[CameraRange, ViewSet]

    @property
    def view_bytes(self) -> int:
        return (RGB.bytes_per_pixel + DEPTH.bytes_per_pixel) * self.shards.settings["size"] ** 2

    @property
    def item_bytes(self) -> float:
        return sum(each.count for each in self.sets.values()) * self.view_bytes

    def cost(self, missing: list[ViewItem]) -> StageCost:
        return StageCost(views_due(missing) * self.view_bytes * PNG_RATIO)

    def missing(self, items: Iterable[Item]) -> list[Item]:
        view_items: dict[str, Any] = {item.key: item for item in items}
        due: dict[str, dict[CameraRange, list[int]]] = defaultdict(dict)
        for camera_range, views in self.sets.items():
            done = views.shards.index()
            for image in view_items:
                if numbers := [n for n, key in enumerate(views.keys(image)) if key not in done]:
                    due[image][camera_range] = numbers
        return [replace(view_items[image], due=lacks) for image, lacks in due.items()]

    def require(self, items: Iterable[Item]) -> None:
        try:
            super().require(items)
        except InputError as error:
            wanted = [
                f"{x.count} within x, y, z = {camera_range}"
                for camera_range, x in self.sets.items()
                if camera_range
            ]
            hint = f" Wanted: {some(wanted)}. Of a swept range or count, --set a cached value."
            raise InputError(f"{error}{hint if wanted else ''}") from None

    def errors(self) -> dict[str, str]:
        return {}  # a view that cannot be made is refused, and not recorded

    def cached(self, items: list[Item], with_depth: bool) -> CachedViews:
        keys = [item.key for item in items]
        return CachedViews(self.shards.settings["size"], self.sets, keys, with_depth)


@dataclass(frozen=True)
class SynthesisStage(DeviceStage):
    """Turns each photo and its cached depth into planes."""

    actor_name = "ViewActor"

    depth: Shards | None  # MINE can do without
    checkpoint: str | None  # its address

    @property
    def has_network(self) -> bool:
        return self.checkpoint is not None

    @property
    def input_bytes(self) -> int:
        """Of one item: four channels of float32, in each of the `shapes`."""
        return sum(4 * 4 * math.prod(shape) for shape in self.shapes)

    @property
    def network_flops(self) -> float:
        """For one item."""
        if not self.has_network:
            return 0
        settings = self.shards.settings
        plane_pixels = settings["checkpoint_planes"] * math.prod(settings["input"])
        return NETWORK_FLOPS[settings["synthesizer"]] * plane_pixels

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """The height and width of the cached images, and then of the network's input, if any."""
        size, network = self.shards.settings["size"], self.shards.settings.get("input")
        return [(size, size), *([tuple(network)] if network else [])]

    def inputs(self, items: list[Any]) -> list[list[np.ndarray]]:
        """Each image as RGB and any depth (C, H, W) in [0, 1], in each of the `shapes`."""
        keys = [source.key for view_item in items for source in view_item.sources]
        shards = {view_item.depth_shard for view_item in items}
        found = self.depth.rows(keys, among=shards) if self.depth else ()
        maps = {row["key"]: pixels(row) for row in found}

        def rgbd(view_item: ViewItem, photo: Image.Image, height: int, width: int) -> np.ndarray:
            rgb = np.asarray(photo.resize((width, height), Image.Resampling.BICUBIC), "f4") / 255
            depth = (resize_map(maps[source.key], height, width) for source in view_item.sources)
            return np.stack([*rgb.transpose(2, 0, 1), *map(unit_range, depth)])

        photos = ((view_item, read_image(view_item.photo)) for view_item in items)
        return [[rgbd(*each, *shape) for shape in self.shapes] for each in photos]

    def load(self, device: "torch.device") -> "Synthesizer":
        from ssl_lib.geometry.synthesis import Synthesizer, load_network

        settings, network = self.shards.settings, None
        if self.checkpoint:
            network = load_network(settings["synthesizer"], self.checkpoint, settings["revision"])
            network.planes = settings["checkpoint_planes"]  # MINE's are not covered by the revision
        return Synthesizer(network, settings["planes"], device)


def views_due(items: list[ViewItem]) -> int:
    return sum(len(numbers) for item in items for numbers in item.due.values())


def render_flops(planes: int, size: int) -> float:
    """For one view."""
    return RENDER_FLOPS * planes * size**2
