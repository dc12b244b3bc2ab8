"""The caches of 3D views, and of the planes from which `online` renders them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from ssl_lib.caches.arrays import CachedRows, pixels
from ssl_lib.caches.shards import Row, Shards
from ssl_lib.caches.stages.base import (
    DeviceStage,
    Stage,
    depth_row,
    image_row,
    read_verified,
    resize_map,
)
from ssl_lib.caches.view_arrays import CachedPlanes, CachedViews, ViewSet, packed_layers
from ssl_lib.config.settings import NO_RANGE, CameraRange
from ssl_lib.data.decode import Unreadable, decode, to_png, unit_range
from ssl_lib.data.items import Item
from ssl_lib.errors import InputError, some

if TYPE_CHECKING:
    import torch

    from ssl_lib.geometry.planes import Planes
    from ssl_lib.geometry.synthesis import Synthesizer

PIXELS_AT_ONCE = 2**22  # of views that are held as floats

Rendered = dict[CameraRange, list[tuple[Any, ...]]]  # the arguments of `view_row`, for each view


@dataclass(frozen=True, slots=True, kw_only=True)
class ViewItem(Item):
    """A photo, under a key that also covers what its views are made from."""

    photo: Item
    sources: tuple[Item, ...]  # its depth map, or else its imported views
    depth_shard: str = ""  # where that map is cached
    due: dict[CameraRange, list[int]] = field(
        default_factory=dict
    )  # the views that each range lacks

    @classmethod
    def of(cls, photo: Item, key: str, sources: tuple[Item, ...]) -> "ViewItem":
        return cls(
            photo.name, photo.split, photo.label, photo.origin, key, photo=photo, sources=sources
        )


@dataclass(frozen=True)
class ViewStage(Stage):
    """A row is one view, so a smaller k reads some of a larger one's, and a larger adds to them.

    `shards` has the settings that all the `sets` share.
    """

    sets: dict[CameraRange, ViewSet]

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
class ImportStage(ViewStage):
    def build(self, items: list[Any]) -> None:
        self.sets[NO_RANGE].shards.publish(
            [row for view_item in items for row in self._rows(view_item)]
        )

    def _rows(self, view_item: ViewItem) -> Iterator[Row]:
        keys = self.sets[NO_RANGE].keys(view_item.key)
        for number in view_item.due[NO_RANGE]:
            view = view_item.sources[number]
            try:
                picture = image_row(view, self.shards.settings["size"])
            except Unreadable as error:
                raise InputError(f"views.folder: {view.name} cannot be used: {error}.") from None
            yield {"key": keys[number], "path": view_item.name, **picture}


@dataclass(frozen=True)
class SynthesisStage(DeviceStage):
    """Turns each photo and its cached depth into planes."""

    depth: Shards
    checkpoint: Path | None

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """The cache's, and then any network's."""
        size, network = self.shards.settings["size"], self.shards.settings.get("input")
        return [(size, size), *([tuple(network)] if network else [])]

    def inputs(self, items: list[Any]) -> list[list[np.ndarray]]:
        """Each image as RGB and depth (4, H, W) in [0, 1], in each of the `shapes`."""
        keys = [view_item.sources[0].key for view_item in items]
        shards = {view_item.depth_shard for view_item in items}
        maps = {row["key"]: row for row in self.depth.rows(keys, among=shards)}

        def rgbd(photo: Image.Image, depth: np.ndarray, height: int, width: int) -> np.ndarray:
            rgb = np.asarray(photo.resize((width, height), Image.Resampling.BICUBIC), "f4") / 255
            return np.stack([*rgb.transpose(2, 0, 1), unit_range(resize_map(depth, height, width))])

        photos = (decode(read_verified(view_item.photo)) for view_item in items)
        return [
            [rgbd(photo, pixels(maps[key]), *shape) for shape in self.shapes]
            for photo, key in zip(photos, keys, strict=True)
        ]

    def load(self, device: "torch.device") -> "Synthesizer":
        from ssl_lib.geometry.adampi.loading import load_adampi
        from ssl_lib.geometry.synthesis import Synthesizer

        settings = self.shards.settings
        network = load_adampi(self.checkpoint, settings["revision"]) if self.checkpoint else None
        return Synthesizer(network, settings["planes"], device)


@dataclass(frozen=True)
class RenderStage(ViewStage, SynthesisStage):
    def compute(self, items: list[Any], inputs: list[Any], model: "Synthesizer") -> Rendered:
        rendered: Rendered = defaultdict(list)
        for view_item, images in zip(items, inputs, strict=True):
            planes = model.planes(*images)
            for camera_range in view_item.due:
                views = self._rendered(view_item, camera_range, planes, model)
                rendered[camera_range] += [(view_item.name, *view) for view in views]
        return rendered

    def publish(self, items: list[Item], outputs: Rendered) -> None:
        for camera_range, views in outputs.items():
            self.sets[camera_range].shards.publish([view_row(*view) for view in views])

    def _rendered(
        self, view_item: ViewItem, camera_range: CameraRange, planes: "Planes", model: "Synthesizer"
    ) -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray]]:
        """The key, translation, RGB and depth of each view that is due."""
        views, numbers = self.sets[camera_range], view_item.due[camera_range]
        keys, moves = (
            views.keys(view_item.key),
            translations(view_item.photo, camera_range, views.count),
        )
        at_once = max(1, PIXELS_AT_ONCE // self.shards.settings["size"] ** 2)
        for start in range(0, len(numbers), at_once):
            run = numbers[start : start + at_once]
            for number, rgb, depth in zip(run, *model.views(planes, moves[run]), strict=True):
                yield keys[number], moves[number], rgb, depth


@dataclass(frozen=True)
class PlanesStage(SynthesisStage):
    def compute(self, items: list[Item], inputs: list[Any], model: "Synthesizer") -> list[Any]:
        return [model.compact(model.planes(*images)) for images in inputs]

    def publish(self, items: list[Item], outputs: list[Any]) -> None:
        rows: list[Row] = []
        for item, (layers, disparity) in zip(items, outputs, strict=True):
            row = Row(planes=packed_layers(layers), disparity=disparity)
            row["height"], row["width"] = layers.shape[2:]
            rows.append({"key": item.key, "path": item.name, **row})
        self.shards.publish(rows)

    def cached(self, items: list[Item], with_depth: bool) -> CachedPlanes:
        rows, settings = CachedRows(self.shards, [item.key for item in items]), self.shards.settings
        return CachedPlanes(settings["size"], settings["planes"], rows, with_depth)


def translations(photo: Item, camera_range: CameraRange, count: int) -> np.ndarray:
    """(count, 3), uniform in ± `reach`. Every range scales the same draws, and a smaller count
    gives the first of a larger one's."""
    draws = np.random.default_rng(int(photo.key, 16)).uniform(-1, 1, (count, 3))
    return (draws * camera_range).astype(np.float32)


def view_row(path: str, key: str, move: np.ndarray, rgb: np.ndarray, depth: np.ndarray) -> Row:
    row = depth_row(depth)
    row["depth_png"], row["png"] = row["png"], to_png(Image.fromarray(rgb))
    return {"key": key, "path": path, "translation": move.tolist(), **row}
