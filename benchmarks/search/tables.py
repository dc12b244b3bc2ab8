"""Reads a folder of learning curves. docs/search.md gives its format."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ssl_lib.errors import InputError

CONFIGS, CURVES = "_configs.csv", "_curves.csv"
KEYS = ["task", "config_id"]
NOT_SETTINGS = {*KEYS, "n_epochs", "source_id"}
# The column that a search sees, with the one that judges its pick. The first that is there is used.
METRICS = {"val_top1": "test_top1", "val_loss": "test_loss"}
METRICS |= {"test_top1": "test_top1", "test_loss": "test_loss"}
FEWEST_ROWS = 20


@dataclass(frozen=True)
class Task:
    table: str
    name: str
    rows: list[dict[str, Any]]  # each configuration's settings
    curves: np.ndarray  # (rows, epochs + 1): higher is better, and NaN is a run that has diverged
    truth: (
        np.ndarray
    )  # (rows,): at the last epoch, on the test column or other seeds if there are any

    @property
    def epochs(self) -> int:
        return self.curves.shape[1] - 1

    @cached_property
    def regrets(self) -> np.ndarray:
        """0 for the best row, and 1 for the median one or any that is worse."""
        truth = np.nan_to_num(self.truth, nan=-np.inf)
        best, median = truth.max(), np.median(truth[np.isfinite(truth)])
        return np.minimum((best - truth) / max(best - median, 1e-12), 1)


def read_tasks(folder: Path) -> list[Task]:
    tasks = []
    for file in sorted(folder.glob(f"*{CONFIGS}*")):
        table, twin = file.name.partition(CONFIGS)[0], file.name.replace(CONFIGS, CURVES)
        if not (folder / twin).exists():
            raise InputError(f"--curves: {file} has no {twin} beside it.")
        configs, curves = (pd.read_csv(x, dtype={"task": str}) for x in (file, folder / twin))
        if lacking := {*KEYS} - {*configs} or {*KEYS, "epoch"} - {*curves}:
            raise InputError(f"--curves: the table {table} has no column {min(lacking)}.")
        if not METRICS.keys() & {*curves}:
            raise InputError(f"--curves: {twin} has none of the columns {', '.join(METRICS)}.")
        tasks += tasks_of(table, configs, curves)
    if not tasks:
        raise InputError(f"--curves: {folder} has no NAME{CONFIGS}.gz with a task to search.")
    return tasks


def tasks_of(table: str, configs: pd.DataFrame, curves: pd.DataFrame) -> Iterator[Task]:
    """Only whole runs count, since a table does not say why the others end early."""
    seen = next(name for name in METRICS if name in curves)
    judged, sign = METRICS[seen] if METRICS[seen] in curves else seen, -1 if "loss" in seen else 1
    curves = curves if "seed" in curves else curves.assign(seed=0)
    for name, own in curves.groupby("task"):
        last, is_searched = own[own.epoch == own.epoch.max()], own.seed == own.seed.mode()[0]
        searched, others = last[is_searched[last.index]], last[~is_searched[last.index]]
        if len(searched) < FEWEST_ROWS:
            print(f"{table}: {name} is left out, as only {len(searched)} of its runs are whole.")
            continue
        truth = searched.set_index("config_id")[judged].sort_index()
        truth.update(others.groupby("config_id")[judged].mean())
        grid = own[is_searched].pivot(index="config_id", columns="epoch", values=seen)
        grid = grid.reindex(index=truth.index, columns=range(own.epoch.max() + 1))
        settings = configs[configs.task == name].set_index("config_id").loc[truth.index]
        settings = settings[[key for key in settings if key not in NOT_SETTINGS]]
        rows = settings.loc[:, settings.nunique(dropna=False) > 1].fillna(-1).to_dict("records")
        values = (sign * x.replace([np.inf, -np.inf], np.nan).to_numpy() for x in (grid, truth))
        yield Task(table, str(name), rows, *values)
