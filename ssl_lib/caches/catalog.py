"""The images that a config names, and the cache rows that they need."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypedDict

from ssl_lib.caches import stages
from ssl_lib.caches.arrays import UNLABELLED, Cached, Dataset, Images
from ssl_lib.config.resolve import effective_settings
from ssl_lib.config.settings import Config
from ssl_lib.data.classes import of_classes
from ssl_lib.data.hashes import Hashes
from ssl_lib.data.items import Item
from ssl_lib.data.sources import list_source
from ssl_lib.data.splits import Splits, limited, make_splits
from ssl_lib.digests import digest
from ssl_lib.errors import InputError, some
from ssl_lib.geometry.dpt_weights import find_weights
from ssl_lib.geometry.own_maps import find_maps
from ssl_lib.storage import Folder, local_path

MAX_SELECTION = 10_000
GOOD_DPT_SIZE = 256
# These say where data is kept. What is kept there is compared by fingerprint instead.
LOCATIONS = ("data.source", "data.unlabelled", "depth.source", "depth.model", "model.init")


class Skipped(TypedDict):
    path: str
    reason: str


def shapes_data(key: str) -> bool:
    """Whether trials that differ in this setting need different data."""
    of_data = key.startswith(("data.", "depth.")) or key == "eval.protocol"
    return of_data and key not in ("data.crop_size", "depth.dropout")


def data_settings(config: Config) -> dict[str, Any]:
    return {key: value for key, value in effective_settings(config).items() if shapes_data(key)}


def downloads_folder(cache: Folder) -> Path:
    return Path(cache.path_of("downloads"))


class Catalog:
    """Making one lists and hashes the images and checks the depth source. It caches nothing."""

    def __init__(self, config: Config, cache: Folder) -> None:
        self.config, self.cache = config, cache
        data = config.data
        listing = list_source(data, downloads_folder(cache))
        self.notes = listing.notes
        source = local_path(data.source, "data.source")
        self.hashes = Hashes(cache / "hashes", str(source), data.unlabelled, data.image_column)

        self.items: list[Item] = []
        self._unopened: list[Skipped] = []
        listed = listing.items if data.classes is None else of_classes(listing.items, data.classes)
        for item in limited(listed, data.limit, data.seed):
            try:
                self.items.append(replace(item, key=item.origin.key(self.hashes)))
            except OSError as error:
                self._unopened.append({"path": item.name, "reason": error.strerror or str(error)})

        self.images = stages.image_stage(cache, data.image_size)
        self._maps: dict[Item, Item] = {}
        self.depth = self._depth_stage() if config.depth.channel else None

    def _depth_stage(self) -> stages.Stage:
        depth = self.config.depth
        if depth.source == "scenes":
            return stages.exact_depth_stage(self.cache)
        if depth.source == "dpt":
            if depth.input_size < GOOD_DPT_SIZE:
                self.notes.append(
                    f"depth.input_size is {depth.input_size}. Below {GOOD_DPT_SIZE}, DPT's depth "
                    "departs quickly from what it gives at 384."
                )
            weights = find_weights(depth.model, self.hashes)
            return stages.dpt_stage(self.cache, weights, depth.input_size)

        for file in find_maps(local_path(depth.source, "depth.source"), self.items):
            try:
                key = digest(file.photo.key, file.key(self.hashes))
            except OSError as error:
                raise InputError(f"depth.source: {file.path}: {error.strerror}.") from None
            self._maps[file.photo] = replace(file.photo, origin=file, key=key)
        return stages.own_maps_stage(
            self.cache, self.config.data.image_size, depth.larger_is_nearer
        )

    @cached_property
    def fingerprint(self) -> str:
        """Changes with any image, label, map or depth model, but not with where they are kept."""
        pairs = zip(self.items, self.depth_items(self.items), strict=True)
        contents = sorted((item.split, item.label or "", item.key, m.key) for item, m in pairs)
        return digest(contents, self.depth and self.depth.shards.identity)

    def depth_items(self, photos: list[Item]) -> list[Item]:
        """What the depth stage reads for each of these photos: its map, or else itself."""
        return [self._maps.get(photo, photo) for photo in photos]

    def split(self) -> tuple[Splits, list[Skipped]]:
        """Splits the images that the image cache does not know to be unreadable."""
        errors = self.images.shards.index()
        skipped = self._unopened + [
            Skipped(path=item.name, reason=reason)
            for item in self.items
            if (reason := errors.get(item.key))
        ]
        data, total = self.config.data, len(self.items) + len(self._unopened)
        if len(skipped) > data.max_skipped * total:
            raise InputError(
                f"{len(skipped)} of {total} images cannot be read, and data.max_skipped allows "
                f"{data.max_skipped:.0%}: {describe(skipped)}."
            )
        readable = [item for item in self.items if not errors.get(item.key)]
        return make_splits(readable, self.config.eval.protocol, data.seed), skipped

    def check_maps(self, photos: list[Item]) -> None:
        errors = self.depth.shards.index() if self.depth else {}
        bad = [
            Skipped(path=item.name, reason=reason)
            for item in self.depth_items(photos)
            if (reason := errors.get(item.key))
        ]
        if bad:
            raise InputError(f"depth.source: the maps of these are unusable: {describe(bad)}.")

    def images_of(self, photos: list[Item], classes: list[str]) -> Images:
        """A small description from which any process can load these cached photos."""
        number = {name: index for index, name in enumerate(classes)}
        depth_keys = [item.key for item in self.depth_items(photos)]
        return Images(
            size=self.config.data.image_size,
            rgb=Cached(self.images.shards, [photo.key for photo in photos]),
            depth=Cached(self.depth.shards, depth_keys) if self.depth else None,
            labels=[number.get(photo.label or "", UNLABELLED) for photo in photos],
        )

    def cached_dataset(self) -> Dataset:
        """What a trial trains on, provided that the caches hold all of it."""
        splits = self._cached_splits(with_test=False)
        return Dataset(
            self.images_of(splits.train, splits.classes),
            self.images_of(splits.selection[:MAX_SELECTION], splits.classes),
            self.fingerprint,
        )

    def cached_test(self) -> tuple[str, Images]:
        """The split for final figures, by name. The paper protocol may leave no test split."""
        splits = self._cached_splits(with_test=True)
        name = "test" if splits.test else "selection"
        return name, self.images_of(getattr(splits, name), splits.classes)

    def _cached_splits(self, with_test: bool) -> Splits:
        missing = self.images.missing(self.items)
        if not missing:
            splits, _ = self.split()
            if self.depth:
                missing = self.depth.missing(self.depth_items(splits.images(with_test)))
        if missing:
            raise InputError(
                f"The caches in {self.cache} lack {len(missing)} of these images. "
                "Build them with `ssl-sweep cache` and the same options."
            )
        self.check_maps(splits.images(with_test))
        return splits


def describe(skipped: list[Skipped]) -> str:
    return some([f"{each['path']} ({each['reason']})" for each in skipped])
