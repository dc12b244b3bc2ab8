"""The corrupted images that a search or a final evaluation reads, and the rows that they need."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import product

from ssl_lib.caches.arrays import CachedRows
from ssl_lib.caches.catalog import Catalog, Need
from ssl_lib.caches.corruption_arrays import CorruptedImages
from ssl_lib.caches.depth_catalog import DepthMaps
from ssl_lib.caches.file_keys import keys_of
from ssl_lib.caches.pixel_formats import check_can_be_corrupted
from ssl_lib.caches.shards import Shards
from ssl_lib.caches.stages.base import Stage
from ssl_lib.caches.stages.corrupted_depth import CachedCopy, CorruptedDepthStage
from ssl_lib.caches.stages.corruption_archive import ArchiveStage
from ssl_lib.caches.stages.corruptions import CorruptedItem, CorruptionStage
from ssl_lib.caches.stages.dpt_depth import DptStage
from ssl_lib.config.corruptions import (
    BENCHMARK_OF,
    CROP_FRACTION,
    FOR_TUNING,
    NEED_DEPTH,
    SEVERITIES,
    SIDE,
)
from ssl_lib.config.settings import Depth
from ssl_lib.corruptions.archive import Archive, photo_id
from ssl_lib.data.files import ImageFile
from ssl_lib.data.items import Item
from ssl_lib.data.splits import stratified
from ssl_lib.errors import InputError, some
from ssl_lib.io.digests import digest
from ssl_lib.io.hashes import Hashes
from ssl_lib.io.storage import Folder

# So that old rows are not read, raise VERSION with a change to all the corruptions, and otherwise
# the revision of each one that changes.
VERSION = 1
REVISIONS = dict.fromkeys(("near_focus", "far_focus", "color_quant", "h265_crf", "h265_abr"), 2)
# Selection images; with four corruptions each, that is as many as a clean evaluation reads.
MAX_TUNING = 2500

SetName = tuple[str, int | None]  # a corruption and its severity


@dataclass
class CorruptionSets:
    """Sets of corrupted copies of the same photos, all from one stage."""

    catalog: Catalog
    stage: Stage
    sets: dict[SetName, list[Item]]
    # They carry the labels; an archive's own files stand in for unknown originals.
    originals: list[Item]
    geometry: DepthMaps | None = None
    notes: list[str] = field(default_factory=list)

    def needs(self) -> Iterator[Need]:
        """The stages that these sets need. Fill each one before asking for the next."""
        by_photo = [copy for copies in zip(*self.sets.values(), strict=True) for copy in copies]
        if self.geometry:
            yield self.geometry.stage, self.geometry.items(self.originals)
            self.geometry.check(self.originals)
            places = self.geometry.stage.shards.places()
            by_photo = [with_place(copy, places) for copy in by_photo]
        yield self.stage, by_photo
        if depth := self._depth_stage:
            yield depth, self.as_cached(by_photo)

    def as_cached(self, copies: list[Item]) -> list[Item]:
        """The copies as a later stage reads them, which is from this stage's rows."""
        shards, places = self.stage.shards, self.stage.shards.places()
        origins = (CachedCopy(shards, places.get(x.key, ""), x.key) for x in copies)
        pairs = zip(copies, origins, strict=True)
        return [Item(x.name, x.split, x.label, origin, x.key) for x, origin in pairs]

    def images(self) -> list[CorruptedImages]:
        """Small descriptions, from which any process can load each set."""
        clean = self.catalog.images_of(self.originals, self.catalog.split()[0].classes)
        depth = self._depth_stage
        rgb_of, depth_of = ShardLocator(self.stage.shards), depth and ShardLocator(depth.shards)
        return [
            CorruptedImages(
                *name,
                size=self._size,
                rgb=rgb_of(copies),
                labels=clean.labels,
                depth=depth_of(copies) if depth_of else None,
                originals=clean if clean.depth and not depth else None,
            )
            for name, copies in self.sets.items()
        ]

    @property
    def _size(self) -> int:
        """The side that the centre of a clean image has in the image cache."""
        return min(SIDE, round(CROP_FRACTION * self.catalog.config.data.image_size))

    @property
    def _depth_stage(self) -> Stage | None:
        """The stage that estimates the corrupted images' depth, if DPT fills a depth channel."""
        clean = self.catalog.depth
        if not (self.catalog.config.depth.channel and isinstance(clean, DptStage)):
            return None
        settings = clean.shards.settings | {"size": self._size, "of": self.stage.shards.settings}
        shards = CorruptedDepthStage.shards_in(self.catalog.cache, settings)
        return CorruptedDepthStage(shards, clean.weights, clean.input_size)


class ShardLocator:
    """Tells readers which of a stage's many shards to look in."""

    def __init__(self, shards: Shards) -> None:
        self.shards, self.places = shards, shards.places()

    def __call__(self, items: list[Item]) -> CachedRows:
        keys = [item.key for item in items]
        return CachedRows(self.shards, keys, frozenset(self.places.get(key, "") for key in keys))


def with_place(copy: Item, places: dict[str, str]) -> Item:
    assert isinstance(copy, CorruptedItem)
    return replace(copy, depth_shard=places.get(copy.depth_key, "")) if copy.depth_key else copy


def for_tuning(catalog: Catalog) -> CorruptionSets:
    """The selection images under each tuning corruption.

    An image's content hash picks its severity.
    """
    check_can_be_corrupted(catalog.pixels, "metric")
    photos = catalog.split()[0].selection[:MAX_TUNING]
    sets: dict[SetName, list[Item]] = {
        (name, None): [copy_of(x, name, SEVERITIES[(int(x.key, 16) + turn) % 5]) for x in photos]
        for turn, name in enumerate(FOR_TUNING)
    }
    return CorruptionSets(catalog, generating(catalog, "tuning", None), sets, photos)


def for_test(catalog: Catalog, geometry: Depth) -> list[CorruptionSets]:
    """The corrupted test images.

    The 3D corruptions use the depth in `geometry` for every encoder.
    """
    settings, found = catalog.config.eval, []
    for benchmark, (setting, folder) in settings.archives.items():
        if names := [name for name in settings.corruption_names if BENCHMARK_OF[name] == benchmark]:
            archive = Archive(setting, Folder.for_reading(folder, setting))
            found.append(official(catalog, archive, names))
    if settings.generated:
        found.append(generated(catalog, geometry))
    return found


def generated(catalog: Catalog, geometry: Depth) -> CorruptionSets:
    config = catalog.config
    settings, maps = config.eval, None
    photos = catalog.split()[0].for_final_figures[: settings.corrupted_images]
    depth_keys = [""] * len(photos)
    if settings.needs_geometry:
        maps = DepthMaps(geometry, config.data.image_size, catalog.cache, catalog.hashes, photos)
        depth_keys = [item.key for item in maps.items(photos)]
    source = maps.stage.shards.identity if maps else ""
    flat = [(photo, photo.key, "") for photo in photos]
    solid = [
        (x, digest(x.key, source, key), key) for x, key in zip(photos, depth_keys, strict=True)
    ]
    sets: dict[SetName, list[Item]] = {
        (name, severity): [
            copy_of(photo, name, severity, *keys)
            for photo, *keys in (solid if name in NEED_DEPTH else flat)
        ]
        for name, severity in product(settings.generated, settings.severities)
    }
    stage = generating(catalog, "test", maps)
    return CorruptionSets(catalog, stage, sets, photos, maps, maps.notes if maps else [])


def generating(catalog: Catalog, use: str, maps: DepthMaps | None) -> Stage:
    """Tuning and testing have separate caches, so that a search need not list the much larger test
    one.
    """
    settings = {"source": "generated", "version": VERSION, "for": use}
    return CorruptionStage(
        CorruptionStage.shards_in(catalog.cache, settings), maps.stage.shards if maps else None
    )


def copy_of(
    photo: Item, name: str, severity: int, key: str = "", depth_key: str = ""
) -> CorruptedItem:
    revision = f"-revision{REVISIONS[name]}" if name in REVISIONS else ""
    return CorruptedItem(
        *(f"{name}/{severity}/{photo.name}", photo.split, photo.label, photo.origin),
        key=f"{key or photo.key}-{name}-{severity}{revision}",
        photo=photo,
        corruption=name,
        severity=severity,
        depth_key=depth_key,
    )


def hashed(items: list[Item], hashes: Hashes, setting: str) -> list[Item]:
    files = [item.origin for item in items if isinstance(item.origin, ImageFile)]
    keys = keys_of(files, hashes, setting)
    return [replace(item, key=keys[file.path]) for item, file in zip(items, files, strict=True)]


def official(catalog: Catalog, archive: Archive, names: list[str]) -> CorruptionSets:
    config, (splits, _) = catalog.config, catalog.split()
    classes = set(splits.classes)
    labelled = [item for item in catalog.items if item.label in classes]
    listed = archive.sets(names, config.eval.severities, labelled)
    first = next(iter(listed.values()))

    # By content too: a copy of a training photo may be in the source under a second name.
    seen = {item.key for item in splits.train + (splits.selection if splits.test else [])}
    seen_ids = {photo_id(item) for item in catalog.items if item.key in seen}
    ids = {item: photo_id(item) for item in first.values()}
    unseen = [
        x for x, (label, stem) in ids.items() if seen_ids.isdisjoint({(label, stem), (None, stem)})
    ]
    if not unseen:
        raise InputError(
            f"{archive.setting}: every image of {archive.root} has the name of one that is trained "
            "or selected on, so none is left to test on."
        )
    kept = stratified(unseen, lambda item: digest(config.data.seed, ids[item]))
    kept = kept[: config.eval.corrupted_images]

    held_out = {photo_id(item): item for item in splits.for_final_figures}
    needs_originals = config.depth.channel and not isinstance(catalog.depth, DptStage)
    if needs_originals and (unknown := [x.name for x in kept if ids[x] not in held_out]):
        raise InputError(
            f"{archive.setting}: with your own depth maps, an image gets its original's, but the "
            f"held-out images lack the originals of {some(unknown, 3)}. Use depth.source: dpt."
        )

    inside = [item.name.split("/", 2)[2] for item in kept]
    sets: dict[SetName, list[Item]] = {
        name: hashed([images[each] for each in inside], catalog.hashes, archive.setting)
        for name, images in listed.items()
    }
    originals = [replace(x, group=held_out.get(ids[x], x).group) for x in kept]
    if needs_originals:
        originals = [replace(held_out[ids[x]], label=x.label) for x in kept]
    note = (
        f"{archive.setting}: {len(first) - len(unseen):,} of its {len(first):,} images of these "
        "classes are left out, as their originals are trained or selected on."
    )
    stage = ArchiveStage(ArchiveStage.shards_in(catalog.cache, {"source": "official"}))
    return CorruptionSets(catalog, stage, sets, originals, notes=[note])
