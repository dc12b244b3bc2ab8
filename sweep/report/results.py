"""The files that are derived from the trial records."""

import csv
import io
from typing import Any

import pyarrow as pa

from ssl_lib.caches.catalog import Catalog
from ssl_lib.evaluate.metrics.base import METRICS
from ssl_lib.io.storage import Folder
from sweep.caches.filling import Counts
from sweep.planning.plan import Plan
from sweep.records.trials import FORMAT, Record, pareto_front, ranked_groups
from sweep.space.parameters import as_label

TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64()}
FIGURES = dict.fromkeys(["loss", "lr", "images_per_second", *METRICS], pa.float64())
HISTORY = pa.schema({"trial": pa.string(), "epoch": pa.int64(), **FIGURES})
# These are named in the results, even where they are not swept.
SYNTHESIZER, START_SIZE = "views.synthesizer", "train.start_size"
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
SPLITS = "splits.parquet"


def write_tables(plan: Plan, records: list[Record]) -> None:
    history = [{"trial": record.trial, **row} for record in records for row in record.history]
    plan.out.write_table("history.parquet", pa.Table.from_pylist(history, HISTORY))
    results = results_table(plan, records)
    plan.out.write_table("results.parquet", results)
    plan.out.write("results.csv", as_csv(results))


def results_table(plan: Plan, records: list[Record]) -> pa.Table:
    schema = {
        "trial": pa.string(),
        "status": pa.string(),
        "epochs": pa.int64(),
        "seconds": pa.float64(),
        **{
            name: TYPES.get(plan.space.keys[name].kind, pa.string())
            for name in plan.space.parameters
        },
        **({SYNTHESIZER: pa.string()} if plan.space.has_views else {}),
        **({START_SIZE: pa.float64()} if plan.space.is_progressive else {}),
        **dict.fromkeys(METRICS, pa.float64()),
        "best_epoch": pa.int64(),
        **({"pareto": pa.bool_()} if plan.space.other_objectives else {}),
        "reason": pa.string(),
    }
    rows, front = [], {*(front_of(plan, records) or ())}
    for record in records:
        best = record.best(plan.metric)
        params = {name: as_label(value) for name, value in record.effective_params.items()}
        params |= {name: record.settings.get(name) for name in (SYNTHESIZER, START_SIZE)}
        rows.append(vars(record) | params | best | {"best_epoch": best.get("epoch")})
        rows[-1]["pareto"] = record.trial in front
    return pa.Table.from_pylist(rows, pa.schema(schema))


def front_of(plan: Plan, records: list[Record]) -> list[str] | None:
    if not plan.space.other_objectives:
        return None
    return [record.trial for record in pareto_front(records, plan.metrics, plan.space.compared)]


def as_csv(table: pa.Table) -> bytes:
    def cell(value: Any) -> Any:  # a spreadsheet would run these as formulas
        return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value

    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(table.column_names)
    writer.writerows(map(cell, row.values()) for row in table.to_pylist())
    return text.getvalue().encode()


def describe_data(catalog: Catalog) -> dict[str, Any]:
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
        "views": describe_views(catalog),
    }


def describe_views(catalog: Catalog) -> dict[str, Any] | None:
    if not catalog.views:
        return None
    views, settings = catalog.config.views, catalog.views.shards.settings
    origin = {"adampi": {"checkpoint": views.checkpoint}, "imported": {"folder": views.folder}}
    made_with = {name: settings[name] for name in ("planes", "revision") if name in settings}
    named = {"mode": views.mode, "synthesizer": views.synthesizer}
    return named | origin.get(views.synthesizer, {}) | made_with


def write_splits(plan: Plan) -> None:
    splits, _ = plan.catalog.split()
    rows = [
        {"path": item.name, "split": split, "label": item.label, "key": item.key}
        for split in ("train", "selection", "test")
        for item in getattr(splits, split)
    ]
    schema = pa.schema(dict.fromkeys(rows[0], pa.string()))
    plan.out.write_table(SPLITS, pa.Table.from_pylist(rows, schema))


def search_has_ended(out: Folder) -> bool:
    """Whether an earlier command took the search to its end, whatever came after that."""
    summary = out.read_json("summary.json") if out.has("summary.json") else {}
    return summary.get("search_ended", summary.get("status") == "complete" and out.has("trials"))


def write_summary(
    plan: Plan, records: list[Record], status: str, data: dict[str, Any], cache: Counts, ended: bool
) -> dict[str, Any]:
    compared = plan.space.compared
    winners = [
        {"trial": best.trial, "value": best.value(plan.metric), "params": best.effective_params}
        for best, *_ in ranked_groups(records, plan.metric, compared)
    ]
    summary = {
        "format": FORMAT,
        "name": plan.space.strategy.name,
        "status": status,
        "search_ended": ended,
        "metric": plan.metric.name,
        "best": winners[0] if winners else None,
        "compared": compared,
        "best_of_groups": winners,
        "pareto_front": front_of(plan, records),
        "data": data,
        "cache": cache,
    }
    plan.out.write_json("summary.json", summary)
    return summary
