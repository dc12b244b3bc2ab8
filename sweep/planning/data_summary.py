"""Describes a catalog's data, for the terminal and for `summary.json`."""

from collections import Counter
from typing import Any

from ssl_lib.caches.catalog import Catalog
from ssl_lib.caches.leaks import across_splits, under_two_labels
from ssl_lib.data.splits import Splits


def summarize_data(catalog: Catalog) -> dict[str, Any]:
    splits, skipped = catalog.split()
    config, depth = catalog.config, None
    if catalog.depth:
        model = {"model": config.depth.model} if config.depth.source == "dpt" else {}
        depth = catalog.depth.shards.settings | model
    counts = Counter(item.label for item in splits.train)
    return {
        "source": config.data.source,
        "protocol": config.eval.protocol,
        "train": len(splits.train),
        "selection": len(splits.selection),
        "test": len(splits.test),
        "unlabelled": sum(not (item.label and splits.classes) for item in splits.train),
        "copies": splits.copies,
        "classes": splits.classes,
        "class_counts": {name: counts[name] for name in splits.classes},
        "tables": catalog.tables,
        "groups": summarize_groups(splits, config.data.group_column),
        "pixels": catalog.pixels.as_json(),
        "skipped": skipped,
        "under_two_labels": under_two_labels(catalog),
        "near_copies": across_splits(catalog),
        "depth": depth,
        "views": summarize_views(catalog),
    }


def summarize_groups(splits: Splits, column: str | None) -> dict[str, Any] | None:
    if not column:
        return None
    parts = {"train": splits.train, "selection": splits.selection, "test": splits.test}
    counts = {name: len({x.group for x in items if x.group}) for name, items in parts.items()}
    without = sum(not item.group for item in splits.images(with_test=True))
    return {"column": column, **counts, "images_without": without}


def summarize_views(catalog: Catalog) -> dict[str, Any] | None:
    if not catalog.views:
        return None
    views, settings = catalog.config.views, catalog.views.shards.settings
    origin = {"checkpoint": views.checkpoint} if views.has_network else {}
    origin |= {} if views.are_rendered else {"folder": views.folder}
    made_with = {name: settings[name] for name in ("planes", "revision") if name in settings}
    named = {"mode": views.mode, "synthesizer": views.synthesizer}
    return named | origin | made_with
