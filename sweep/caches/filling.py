"""Brings the caches up to date with a plan's data, and counts what that took."""

from collections import defaultdict
from collections.abc import Collection

from ssl_lib.caches.catalog import Catalog
from ssl_lib.caches.needs import needs
from sweep import terminal
from sweep.resources import Node

Counts = dict[str, dict[str, int]]  # stage → computed and reused


def fill_caches(catalogs: Collection[Catalog], nodes: list[Node], with_test: bool) -> Counts:
    from sweep.caches.pipelines import build

    for catalog in catalogs:
        catalog.hashes.save()
    counts: Counts = defaultdict(lambda: {"computed": 0, "reused": 0})
    for stage, items in needs(catalogs, with_test):
        name = stage.shards.stage
        if missing := stage.missing(items):
            terminal.follow(name, build(stage, missing, nodes), len(missing))
        computed, errors = {item.key for item in missing}, stage.errors()
        for item in items:
            if item.key not in errors:
                counts[name]["computed" if item.key in computed else "reused"] += 1
    return dict(counts)
