"""The images that a config names, and the cache rows that they need."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from ssl_lib.caches.arrays import UNLABELLED, CachedRows, Images
from ssl_lib.caches.dataset import Dataset
from ssl_lib.caches.depth_catalog import DepthMaps
from ssl_lib.caches.pixel_formats import check_pixels
from ssl_lib.caches.source_images import SourceImages
from ssl_lib.caches.source_images import describe_skipped as describe_skipped
from ssl_lib.caches.source_images import downloads_folder as downloads_folder
from ssl_lib.caches.stages.base import Stage
from ssl_lib.caches.stages.method_stage import method_stages
from ssl_lib.caches.view_arrays import Views3d
from ssl_lib.caches.view_catalog import ImportedViews, RenderedViews, ViewCounts
from ssl_lib.config.resolve import effective_settings
from ssl_lib.config.settings import NO_RANGE, Config
from ssl_lib.data.items import HELD_OUT, Item, Skipped
from ssl_lib.data.splits import Splits
from ssl_lib.io.digests import digest_of_rows
from ssl_lib.io.progress import Progress
from ssl_lib.io.storage import Folder

MAX_SELECTION = 10_000
# These say where data is kept. What is kept there is compared by fingerprint instead.
LOCATIONS = (
    *("data.source", "data.unlabelled", "data.labels", "depth.source", "depth.model"),
    *("views.checkpoint", "views.folder", "model.init"),
)
RANGE_KEYS = ("views.x", "views.y", "views.z", "views.xy")
# Trials that differ in these share a catalog, which has the views of every range and count.
SAME_DATA_KEYS = (
    *("data.crop_size", "depth.dropout", "views.count", "views.base_prob", "views.base_on"),
    *RANGE_KEYS,
)

Need = tuple[Stage, list[Item]]  # a stage, and the items that it must hold


def affects_data(key: str) -> bool:
    """Whether trials that differ in this setting need different data."""
    of_data = key.startswith(("data.", "depth.", "views.")) or key == "eval.protocol"
    return of_data and key not in SAME_DATA_KEYS


def data_settings(config: Config) -> dict[str, Any]:
    """Trials that agree on these share a catalog."""
    settings = {k: value for k, value in effective_settings(config).items() if affects_data(k)}
    return settings | {stage.name: stage.settings_for(config) for stage in method_stages(config)}


class Catalog:
    """The constructor lists and hashes the images, and checks the other sources.

    It caches nothing but the hashes.
    """

    def __init__(
        self,
        config: Config,
        cache: Folder,
        view_counts: ViewCounts | None = None,
        source: SourceImages | None = None,
    ) -> None:
        """`view_counts` says which cached views are wanted. By default they are the config's own.

        `source` is the config's images, if another catalog has listed them already.
        """
        self.cache = cache
        self._source = source = source or SourceImages(config, cache)
        self.items, self.headers, self.pixels = source.items, source.headers, source.pixels
        self.tables, self.unused_tables = source.tables, source.unused_tables
        self.images, self.hashes, self.notes = source.stage, source.hashes, [*source.notes]
        self.config = config = config.with_pixels(self.pixels)
        check_pixels(config)

        self.method_stages = [stage.of(cache, config) for stage in method_stages(config)]
        with self.hashes.saving():
            self._find_depth_and_views(view_counts)

    def _find_depth_and_views(self, view_counts: ViewCounts | None) -> None:
        config, cache, data = self.config, self.cache, self.config.data
        self.maps: DepthMaps | None = None
        if config.needs_depth:
            photos = [x for x in self.items if config.depth.channel or x.split not in HELD_OUT]
            self.maps = DepthMaps(config.depth, data.image_size, cache, self.hashes, photos)
            self.notes += self.maps.notes
        self.depth = self.maps.stage if self.maps else None

        self.views: RenderedViews | ImportedViews | None = None
        counts = view_counts or {config.views.camera_range: config.views.count}
        if config.views.are_rendered:
            self.views = RenderedViews(config, cache, self.hashes, self.depth, counts)
        elif config.views.mode != "none":
            self.views = ImportedViews(config, cache, self.hashes, self.items, counts[NO_RANGE])

    @cached_property
    def fingerprint(self) -> str:
        """Changes with any image, label, group, map, view, model or stage, but not their paths."""
        views = [self.views.fingerprint] if self.views else []
        of_method = [stage.shards.identity for stage in self.method_stages]
        with Progress("Hashing", "the whole data set's fingerprint"):
            pairs = zip(self.items, self.depth_items(self.items), strict=True)
            contents = sorted((item.split, item.label or "", item.key, m.key) for item, m in pairs)
            groups = sorted((item.key, item.group) for item in self.items if item.group)
            more = *views, *of_method, *([groups] if groups else [])
            return digest_of_rows(contents, self.depth and self.depth.shards.identity, *more)

    def later_needs(self, splits: Splits, with_test: bool) -> Iterator[Need]:
        """The stages that come after the image stage. Fill each one before asking for the next."""
        if self.maps:
            photos = splits.images(with_test) if self.config.depth.channel else splits.train
            yield self.maps.stage, self.maps.items(photos)
            self.maps.check(photos)
        if self.views and self.views.stage:
            yield self.views.stage, self.view_items(splits.train)
        for stage in self.method_stages:
            yield stage, splits.train

    def depth_items(self, photos: list[Item]) -> list[Item]:
        return self.maps.items(photos) if self.maps else photos

    def view_items(self, photos: list[Item]) -> list[Item]:
        return self.views.view_items(photos, self.depth_items(photos)) if self.views else []

    def split(self) -> tuple[Splits, list[Skipped]]:
        """Splits the images, leaving out those that the image cache has found to be unreadable."""
        return self._source.split()

    def images_of(self, photos: list[Item], classes: list[str]) -> Images:
        """A small description from which any process can load these cached photos."""
        number = {name: index for index, name in enumerate(classes)}
        depth = self.depth if self.config.depth.channel else None
        depth_keys = [item.key for item in self.depth_items(photos)] if depth else []
        return Images(
            size=self.config.data.image_size,
            rgb=CachedRows(self.images.shards, [photo.key for photo in photos]),
            depth=CachedRows(depth.shards, depth_keys) if depth else None,
            labels=[number.get(photo.label or "", UNLABELLED) for photo in photos],
            pixels=self.pixels,
        )

    def views_of(self, photos: list[Item]) -> Views3d | None:
        """As `images_of`, for their 3D views."""
        channel = self.config.depth.channel
        return self.views.arrays(self.view_items(photos), channel) if self.views else None

    def cached_dataset(self) -> Dataset:
        """What a trial trains on, provided that the caches hold all of it."""
        splits = self._cached_splits(with_test=False)
        return Dataset(
            self.images_of(splits.train, splits.classes),
            self.images_of(splits.selection[:MAX_SELECTION], splits.classes),
            self.fingerprint,
            self.views_of(splits.train),
            selection_is_final=not splits.test,
            method_rows=tuple(stage.rows_of(splits.train) for stage in self.method_stages),
        )

    def cached_test(self) -> Images:
        splits = self._cached_splits(with_test=True)
        return self.images_of(splits.for_final_figures, splits.classes)

    def _cached_splits(self, with_test: bool) -> Splits:
        self.images.require(self.items)
        splits, _ = self.split()
        for stage, items in self.later_needs(splits, with_test):
            stage.require(items)
        return splits
