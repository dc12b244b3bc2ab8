"""Looks for what would make a score misleading: one image under two labels, and near copies."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from typing import Any, TypedDict

import numpy as np

from ssl_lib.caches.arrays import bands_in
from ssl_lib.caches.catalog import Catalog
from ssl_lib.caches.shards import Row
from ssl_lib.data.decode import Unreadable
from ssl_lib.data.items import Item
from ssl_lib.data.near_copies import SIDE, near_copies, thumbnail
from ssl_lib.data.scenes.source import GeneratedScene
from ssl_lib.errors import LostShard
from ssl_lib.io.digests import digest
from ssl_lib.io.progress import Progress

EXAMPLES = 20
# The most that is decoded only for this, when the images are not cached yet.
MAX_UNCACHED, MAX_UNCACHED_BYTES = 10_000, 3 * 10**8
AT_ONCE = 256


class Findings(TypedDict):
    count: int
    examples: list[list[str]]  # of images' paths


def under_two_labels(catalog: Catalog) -> Findings:
    labelled = [item for item in catalog.items if item.label]
    a_label = {item.content: item.label for item in labelled}
    torn = {item.content for item in labelled if item.label != a_label[item.content]}
    by_content: dict[str, dict[str | None, str]] = defaultdict(dict)
    for item in labelled:
        if item.content in torn:
            by_content[item.content].setdefault(item.label, f"{item.name} ({item.label})")
    found = sorted([*each.values()] for each in by_content.values())
    return Findings(count=len(found), examples=found[:EXAMPLES])


def across_splits(catalog: Catalog) -> Findings | None:
    """The held-out images that have a near copy in an earlier split.

    It is None if that would take long to say, because the images have not been cached yet.
    """
    splits, _ = catalog.split()
    parts = splits.train, splits.selection, splits.test
    items = splits.images(with_test=True)
    missing = catalog.images.missing(items)
    if not is_quick_to_decode(missing):
        return None

    def compute() -> Any:
        numbers = np.repeat(range(len(parts)), [*map(len, parts)])
        small = thumbnails(catalog, items, missing)
        with Progress("Comparing", f"{len(items):,} images for near copies"):
            return sorted(near_copies(small, numbers).items())

    state = digest(catalog.images.shards.identity, [[x.key for x in part] for part in parts])
    pairs = catalog.hashes.remember("near copies", state, compute)
    catalog.hashes.save()
    examples = sorted([items[index].name for index in pair] for pair in pairs)
    return Findings(count=len(pairs), examples=examples[:EXAMPLES])


def is_quick_to_decode(items: list[Item]) -> bool:
    """The built-in scenes are not, as each has to be rendered."""
    if len(items) > MAX_UNCACHED or any(isinstance(x.origin, GeneratedScene) for x in items):
        return False
    sizes = [len(item.origin.read()) for item in items[:: 1 + len(items) // 8]]
    return sum(sizes) * len(items) <= MAX_UNCACHED_BYTES * len(sizes)


def thumbnails(catalog: Catalog, items: list[Item], missing: list[Item]) -> np.ndarray:
    stage, places = catalog.images, defaultdict(list)
    for place, item in enumerate(items):
        places[item.key].append(place)
    small = np.zeros((len(items), SIDE**2), np.uint8)

    def of_row(row: Row) -> None:
        small[places[row["key"]]] = thumbnail(bands_in(row))
        progress.advance()

    def of_item(item: Item) -> None:
        with suppress(Unreadable):  # it stays blank, and caching will report it
            small[places[item.key]] = thumbnail(stage.square(item)[0])
        progress.advance()

    rows = stage.shards.rows(places.keys() - {item.key for item in missing})
    progress = Progress("Shrinking", "images, to look for near copies", len(places))
    with ThreadPoolExecutor(4) as pool, progress:
        list(pool.map(of_item, missing))
        try:
            while batch := list(islice(rows, AT_ONCE)):
                list(pool.map(of_row, batch))
        except LostShard:  # it has been set aside, and will be made again before training
            list(pool.map(of_item, [x for x in items if not small[places[x.key][0]].any()]))
    return small
