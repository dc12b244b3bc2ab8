"""Writes `summary.json` and `splits.parquet`."""

from typing import Any

import pyarrow as pa

from ssl_lib.data.splits import Splits
from ssl_lib.evaluate.metrics.base import Metric
from ssl_lib.io.storage import Folder
from sweep.caches.filling import Counts
from sweep.planning.plan import Plan
from sweep.records.folder import SPLITS
from sweep.records.lost import summarize_lost
from sweep.records.ranking import ranked, ranked_groups
from sweep.records.trials import FORMAT, UNFINISHED, Record
from sweep.report.answer import answer_of
from sweep.report.results import front_of
from sweep.report.stored import StoredSweep


def write_splits(out: Folder, splits: Splits) -> None:
    items = splits.images(with_test=True)
    columns = {
        "path": (x.name for x in items),
        "split": (name for name in ("train", "selection", "test") for _ in getattr(splits, name)),
        "label": (x.label for x in items),
        "key": (x.content for x in items),
        "group": (x.group for x in items),
    }
    out.write_table(SPLITS, pa.table({k: pa.array([*v], pa.string()) for k, v in columns.items()}))


def write_summary(
    plan: Plan, records: list[Record], status: str, data: dict[str, Any], cache: Counts, ended: bool
) -> dict[str, Any]:
    compared = plan.space.compared
    winners = [
        {"trial": best.trial, "value": best.value(plan.metric), "params": best.effective_params}
        for best, *_ in ranked_groups(records, plan.metric, compared)
    ]
    summary: dict[str, Any] = {
        "format": FORMAT,
        "name": plan.space.strategy.name,
        "status": status,
        "search_ended": ended,
        "metric": plan.metric.name,
        "best": winners[0] if winners else None,
        "answer": None,
        "compared": compared,
        "best_of_groups": winners,
        "pareto_front": front_of(plan, records),
        "lost_trials": summarize_lost(plan.out, records, plan.metric),
        "data": data,
        "cache": cache,
    }
    if (sweep := StoredSweep(plan.out, records, summary)).decision:
        answer = answer_of(sweep)
        words = {name: getattr(answer, name) for name in ("headline", "findings", "cautions")}
        summary["answer"] = sweep.decision | words
    plan.out.write_json("summary.json", summary)
    return summary


def search_status(records: list[Record], metric: Metric) -> str:
    if any(record.status in UNFINISHED for record in records):
        return "interrupted"
    return "complete" if ranked(records, metric) else "failed"
