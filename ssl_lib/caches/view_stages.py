"""The caches of 3D views, and of the planes from which `online` renders them."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from ssl_lib.caches.arrays import Cached, pixels
from ssl_lib.caches.shards import Row, Shards
from ssl_lib.caches.stages import (
    DeviceStage,
    Stage,
    depth_row,
    image_row,
    resize_map,
    unchanged,
)
from ssl_lib.caches.view_arrays import CachedPlanes, CachedViews, ViewSet, packed_layers
from ssl_lib.config.settings import Reach
from ssl_lib.data.decode import Unreadable, decode, to_png, unit_range
from ssl_lib.data.items import Item
from ssl_lib.digests import digest
from ssl_lib.errors import InputError

if TYPE_CHECKING:
    import torch

    from ssl_lib.geometry.planes import Planes
    from ssl_lib.geometry.synthesis import Synthesizer

PIXELS_AT_ONCE = 2**22  # of views that are held as floats


@dataclass(frozen=True, slots=True, kw_only=True)
class Subject(Item):
    """A photo, under a key that also covers what its views are made from."""

    photo: Item
    sources: tuple[Item, ...]  # its depth map, or else its imported views
    depth_shard: str = ""  # where that map is cached
    due: tuple[tuple[int, ...], ...] = ()  # the numbers of the views that each `ViewSet` lacks

    @classmethod
    def of(cls, photo: Item, sources: tuple[Item, ...]) -> "Subject":
        key = digest(photo.key, [source.key for source in sources])
        return cls(
            photo.name, photo.split, photo.label, photo.origin, key, photo=photo, sources=sources
        )


@dataclass(frozen=True)
class ViewStage(Stage):
    """A row is one view, so a smaller k reads some of a larger one's, and a larger adds to them.

    `shards` has the settings that all the `sets` share.
    """

    sets: dict[Reach, ViewSet]

    def missing(self, items: Iterable[Item]) -> list[Item]:
        subjects: dict[str, Any] = {item.key: item for item in items}
        due: dict[str, list[tuple[int, ...]]] = {key: [] for key in subjects}
        for views in self.sets.values():
            done = views.shards.index()
            for image, lacks in due.items():
                lacks.append(tuple(n for n, key in enumerate(views.keys(image)) if key not in done))
        return [replace(subjects[k], due=tuple(lacks)) for k, lacks in due.items() if any(lacks)]

    def errors(self) -> dict[str, str]:
        return {}  # a view that cannot be made is refused, and not recorded

    def cached(self, items: list[Item], with_depth: bool) -> CachedViews:
        keys = [item.key for item in items]
        return CachedViews(self.shards.settings["size"], self.sets, keys, with_depth)


@dataclass(frozen=True)
class ImportStage(ViewStage):
    def build(self, items: list[Any]) -> None:
        self.sets[()].shards.publish([row for subject in items for row in self._rows(subject)])

    def _rows(self, subject: Subject) -> Iterator[Row]:
        keys = self.sets[()].keys(subject.key)
        for number in subject.due[0]:
            view = subject.sources[number]
            try:
                picture = image_row(view, self.shards.settings["size"])
            except Unreadable as error:
                raise InputError(f"views.folder: {view.name} cannot be used: {error}.") from None
            yield {"key": keys[number], "path": subject.name, **picture}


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
        keys = [subject.sources[0].key for subject in items]
        shards = {subject.depth_shard for subject in items}
        maps = {row["key"]: row for row in self.depth.rows(keys, among=shards)}

        def rgbd(photo: Image.Image, depth: np.ndarray, height: int, width: int) -> np.ndarray:
            rgb = np.asarray(photo.resize((width, height), Image.Resampling.BICUBIC), "f4") / 255
            return np.stack([*rgb.transpose(2, 0, 1), unit_range(resize_map(depth, height, width))])

        photos = (decode(unchanged(subject.photo)) for subject in items)
        return [
            [rgbd(photo, pixels(maps[key]), *shape) for shape in self.shapes]
            for photo, key in zip(photos, keys, strict=True)
        ]

    def load(self, device: "torch.device") -> "Synthesizer":
        from ssl_lib.geometry.synthesis import Synthesizer

        return Synthesizer(self.checkpoint, self.shards.settings["planes"], device)


@dataclass(frozen=True)
class RenderStage(ViewStage, SynthesisStage):
    def finish(self, items: list[Any], inputs: list[Any], model: "Synthesizer") -> None:
        import torch

        rows: list[list[Iterator[Row]]] = [[] for _ in self.sets]
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:  # encodes while a GPU renders
            for subject, images in zip(items, inputs, strict=True):
                planes = model.planes(*images)
                for made, reach, due in zip(rows, self.sets, subject.due, strict=True):
                    made += self._rendered(subject, planes, reach, due, model, pool)
            for views, made in zip(self.sets.values(), rows, strict=True):
                if made:
                    views.shards.publish([row for some in made for row in some])

    def _rendered(
        self,
        subject: Subject,
        planes: "Planes",
        reach: Reach,
        numbers: tuple[int, ...],
        model: "Synthesizer",
        pool: ThreadPoolExecutor,
    ) -> Iterator[Iterator[Row]]:
        views = self.sets[reach]
        keys, moves = views.keys(subject.key), translations(subject.photo, reach, views.count)
        at_once = max(1, PIXELS_AT_ONCE // self.shards.settings["size"] ** 2)
        for start in range(0, len(numbers), at_once):
            some = list(numbers[start : start + at_once])
            rendered = model.views(planes, moves[some])
            names = [keys[number] for number in some], repeat(subject.name)
            yield pool.map(view_row, *names, moves[some], *rendered)


@dataclass(frozen=True)
class PlanesStage(SynthesisStage):
    def finish(self, items: list[Item], inputs: list[Any], model: "Synthesizer") -> None:
        rows: list[Row] = []
        for item, images in zip(items, inputs, strict=True):
            layers, disparity = model.compact(model.planes(*images))
            row = Row(planes=packed_layers(layers), disparity=disparity)
            row["height"], row["width"] = layers.shape[2:]
            rows.append({"key": item.key, "path": item.name, **row})
        self.shards.publish(rows)

    def cached(self, items: list[Item], with_depth: bool) -> CachedPlanes:
        rows, settings = Cached(self.shards, [item.key for item in items]), self.shards.settings
        return CachedPlanes(settings["size"], settings["planes"], rows, with_depth)


def translations(photo: Item, reach: Reach, count: int) -> np.ndarray:
    """(count, 3), uniform in ± `reach`. Every range scales the same draws, and a smaller count
    gives the first of a larger one's."""
    draws = np.random.default_rng(int(photo.key, 16)).uniform(-1, 1, (count, 3))
    return (draws * reach).astype(np.float32)


def view_row(key: str, path: str, move: np.ndarray, rgb: np.ndarray, depth: np.ndarray) -> Row:
    row = depth_row(depth)
    row["depth_png"], row["png"] = row["png"], to_png(Image.fromarray(rgb))
    return {"key": key, "path": path, "translation": move.tolist(), **row}
