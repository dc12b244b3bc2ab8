"""Brings the caches up to date with a plan's data, and counts what that took."""

from collections import defaultdict
from collections.abc import Iterable

from ssl_lib.caches.catalog import Catalog
from ssl_lib.caches.stages import Stage
from ssl_lib.data.items import Item
from sweep import terminal
from sweep.resources import Node

Counts = dict[str, dict[str, int]]  # stage → computed and reused


def fill_caches(catalogs: Iterable[Catalog], nodes: list[Node], with_test: bool) -> Counts:
    from sweep.caches.pipelines import build

    counts: Counts = defaultdict(lambda: {"computed": 0, "reused": 0})
    counted: set[tuple[str, str]] = set()

    def fill(stage: Stage, items: list[Item]) -> None:
        name, identity = stage.shards.stage, stage.shards.identity
        # Variants of the data may share a cache; an image is counted once for it.
        items = [item for item in items if (identity, item.key) not in counted]
        counted.update((identity, item.key) for item in items)
        if missing := stage.missing(items):
            terminal.follow(name, build(stage, missing, nodes), len(missing))
        computed = {item.key for item in missing}
        errors = stage.shards.index()
        for item in items:
            if not errors[item.key]:
                counts[name]["computed" if item.key in computed else "reused"] += 1

    # Every image comes first: if too many are unreadable, no depth is paid for.
    catalogs = list(catalogs)
    for catalog in catalogs:
        catalog.hashes.save()
        fill(catalog.images, catalog.items)
    for catalog, (splits, _) in [(catalog, catalog.split()) for catalog in catalogs]:
        if catalog.depth:
            photos = splits.images(with_test)
            fill(catalog.depth, catalog.depth_items(photos))
            catalog.check_maps(photos)
    return dict(counts)
