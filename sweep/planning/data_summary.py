"""Describes a catalog's data, for the terminal and for `summary.json`."""

from typing import Any

from ssl_lib.caches.catalog import Catalog


def summarize_data(catalog: Catalog) -> dict[str, Any]:
    splits, skipped = catalog.split()
    config, depth = catalog.config, None
    if catalog.depth:
        model = {"model": config.depth.model} if config.depth.source == "dpt" else {}
        depth = catalog.depth.shards.settings | model
    return {
        "source": config.data.source,
        "protocol": config.eval.protocol,
        "train": len(splits.train),
        "selection": len(splits.selection),
        "test": len(splits.test),
        "unlabelled": sum(not (item.label and splits.classes) for item in splits.train),
        "copies": splits.copies,
        "classes": splits.classes,
        "skipped": skipped,
        "depth": depth,
        "views": summarize_views(catalog),
    }


def summarize_views(catalog: Catalog) -> dict[str, Any] | None:
    if not catalog.views:
        return None
    views, settings = catalog.config.views, catalog.views.shards.settings
    origin = {"adampi": {"checkpoint": views.checkpoint}, "imported": {"folder": views.folder}}
    made_with = {name: settings[name] for name in ("planes", "revision") if name in settings}
    named = {"mode": views.mode, "synthesizer": views.synthesizer}
    return named | origin.get(views.synthesizer, {}) | made_with
