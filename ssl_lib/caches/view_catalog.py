"""The 3D views that a config names: their stage, and the inputs of each photo's views."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ssl_lib.caches.arrays import CachedRows
from ssl_lib.caches.file_keys import keys_of
from ssl_lib.caches.stages.base import Stage
from ssl_lib.caches.stages.imported_views import ImportedViewStage
from ssl_lib.caches.stages.planes import PlanesStage
from ssl_lib.caches.stages.rendered_views import RenderedViewStage
from ssl_lib.caches.stages.view_base import ViewItem
from ssl_lib.caches.view_arrays import ImportedSet, LayeredDepth, Views3d, ViewSet
from ssl_lib.config.settings import NO_RANGE, CameraRange, Config
from ssl_lib.data.files import ImageFile
from ssl_lib.data.items import Item
from ssl_lib.errors import InputError, some
from ssl_lib.geometry.own_maps import is_readable
from ssl_lib.geometry.own_views import find_views
from ssl_lib.io.addresses import is_file
from ssl_lib.io.digests import digest
from ssl_lib.io.hashes import Hashes
from ssl_lib.io.storage import Folder

VERSION = 1  # raise it with any change to what is rendered, so that old caches are not read

ViewCounts = Mapping[CameraRange, int]  # how many views of each image are wanted within each range


class RenderedViews:
    """Views that are rendered from planes. The constructor checks a network's checkpoint."""

    def __init__(
        self, config: Config, cache: Folder, hashes: Hashes, depth: Stage | None, counts: ViewCounts
    ) -> None:
        views, checkpoint, self.depth = config.views, None, depth.shards if depth else None
        settings: dict[str, Any] = {
            "synthesizer": views.synthesizer,
            "version": VERSION,
            "size": config.view_size,
            "planes": views.planes,
            "depth": depth and depth.shards.settings,
        }
        if views.has_network:
            from ssl_lib.geometry.synthesis import load_network

            checkpoint = Folder.for_reading(views.checkpoint or "", "views.checkpoint").path
            if not is_file(checkpoint):
                raise InputError(f"views.checkpoint: {checkpoint} is not a file.")
            planes = load_network(views.synthesizer, checkpoint).planes
            settings |= {
                "revision": hashes.of(checkpoint),
                "input": [views.input_height, views.input_width],
                "checkpoint_planes": planes,
                "planes": min(planes, views.planes) if views.mode == "online" else planes,
            }

        kind = PlanesStage if views.mode == "online" else RenderedViewStage
        self.shards = kind.shards_in(cache, settings)
        self.stage: RenderedViewStage | PlanesStage | None = (
            None  # online, `layered` caches nothing
        )
        if views.mode == "online" and checkpoint:
            self.stage = PlanesStage(self.shards, self.depth, checkpoint)
        elif views.mode == "cached":
            sets = {
                camera_range: ViewSet(
                    kind.shards_in(cache, settings | {"range": camera_range}), count
                )
                for camera_range, count in counts.items()
            }
            self.stage = RenderedViewStage(self.shards, self.depth, checkpoint, sets)

    @property
    def fingerprint(self) -> str:
        return self.shards.identity

    def arrays(self, view_items: list[Any], with_depth: bool) -> Views3d:
        if self.stage:
            return self.stage.cached(view_items, with_depth)
        assert self.depth
        maps = CachedRows(self.depth, [view_item.sources[0].key for view_item in view_items])
        settings = self.shards.settings
        return LayeredDepth(settings["size"], settings["planes"], maps, with_depth)

    def view_items(self, photos: list[Item], maps: list[Item]) -> list[Item]:
        if not self.depth:
            return [ViewItem.of(photo, photo.key, ()) for photo in photos]
        places = self.depth.places()
        view_items: list[Item] = []
        for photo, its_map in zip(photos, maps, strict=True):
            view_item = ViewItem.of(photo, digest(photo.key, [its_map.key]), (its_map,))
            view_items.append(replace(view_item, depth_shard=places.get(its_map.key, "")))
        return view_items


class ImportedViews:
    """Views that were made elsewhere. The constructor lists and hashes them."""

    def __init__(
        self, config: Config, cache: Folder, hashes: Hashes, photos: list[Item], count: int
    ) -> None:
        self.root = Folder.for_reading(config.views.folder or "", "views.folder").path
        self.count = count
        settings = {"synthesizer": "imported", "size": config.view_size}
        self.shards = ImportedViewStage.shards_in(cache, settings)
        self.stage = ImportedViewStage(self.shards, {NO_RANGE: ImportedSet(self.shards, count)})
        files = (photo.origin.path for photo in photos if isinstance(photo.origin, ImageFile))
        if any(file.startswith(f"{self.root}/") for file in files):
            raise InputError(
                f"views.folder: {self.root} is inside the data, where its views would be taken for "
                "photos. Move it elsewhere."
            )

        found = {photo: own[:count] for photo, own in find_views(self.root, photos).items()}
        keys = keys_of([file for own in found.values() for file in own], hashes, "views.folder")
        self._view_items = {}
        for photo, own in found.items():
            views = tuple(Item(x.path, photo.split, photo.label, x, keys[x.path]) for x in own)
            self._view_items[photo] = ViewItem.of(
                photo, " ".join(each.key for each in views), views
            )

    @property
    def fingerprint(self) -> str:
        return digest(
            sorted((photo.key, view_item.key) for photo, view_item in self._view_items.items())
        )

    def arrays(self, view_items: list[Any], with_depth: bool) -> Views3d:
        return self.stage.cached(view_items, with_depth)

    def view_items(self, photos: list[Item], maps: list[Item]) -> list[Item]:
        view_items = [self._view_items[photo] for photo in photos]
        short = [each for each in view_items if len(each.sources) < self.count]
        if not any(is_readable(each.photo) for each in short):  # a damaged photo needs no views
            return list(view_items)
        names = some([f"{each.name} has {len(each.sources)}" for each in short])
        fewest = min(len(each.sources) for each in short)
        remedy = (
            f"Add views, or --set views.count={fewest}."
            if fewest
            else "The views of train/cat/1.jpg belong in train/cat/1/."
        )
        raise InputError(
            f"views.folder: {self.root} has fewer views than views.count ({self.count}) for "
            f"{len(short)} of {len(photos)} training images: {names}. {remedy}"
        )
