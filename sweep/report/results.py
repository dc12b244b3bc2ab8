"""Writes the tables of trials: `results.csv`, `results.parquet` and `history.parquet`."""

import csv
import io
from typing import Any

import pyarrow as pa

from ssl_lib.registry import METRICS
from sweep.planning.plan import Plan
from sweep.records import folder
from sweep.records.ranking import pareto_front
from sweep.records.trials import Record
from sweep.search.study_file import version_of
from sweep.space.parameters import as_label

TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64()}
HISTORY_COLUMNS = dict.fromkeys(["loss", "lr", "images_per_second", *METRICS], pa.float64())
HISTORY = pa.schema({"trial": pa.string(), "epoch": pa.int64(), **HISTORY_COLUMNS})
# These are named in the results, even where they are not swept.
SYNTHESIZER, START_SIZE = "views.synthesizer", "train.start_size"
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class ResultTables:
    """Each file is written whole, but only if a trial has changed, and only its rows are remade."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._versions: dict[str, tuple[str, int]] | None = None
        self._curves: dict[str, pa.RecordBatch] = {}

    def write(self, records: list[Record]) -> None:
        versions = {record.trial: (version_of(record), record.epochs) for record in records}
        if versions == (before := self._versions):
            return
        for record in records:
            if versions[record.trial] != (before or {}).get(record.trial):
                rows = [{"trial": record.trial, **row} for row in record.curve]
                self._curves[record.trial] = pa.RecordBatch.from_pylist(rows, HISTORY)
        out, results = self.plan.out, results_table(self.plan, records)
        out.write_table(folder.HISTORY, pa.Table.from_batches(self._curves.values(), HISTORY))
        out.write_table(folder.RESULTS, results)
        out.write("results.csv", as_csv(results))
        self._versions = versions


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
        "score": pa.float64(),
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
        rows[-1]["score"] = plan.metric.score(record.score(plan.metric)) if best else None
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
