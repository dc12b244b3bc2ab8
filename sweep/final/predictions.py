"""`predictions.parquet`: each encoder's predictions of the clean test images."""

from typing import Any

import numpy as np
import pyarrow as pa

from ssl_lib.data.splits import Splits
from sweep.final.scoring import Scoring
from sweep.records.folder import PREDICTIONS

SCHEMA = pa.schema(
    {"path": pa.string(), "trial": pa.string(), "seed": pa.int64()}
    | dict.fromkeys(("label", "knn", "linear", "group"), pa.string())
)


def classifier_of(metric: str) -> str:
    """The column that gives a figure."""
    return "knn" if metric.startswith("knn") else "linear"


def predictions_table(name: str, seed: int | None, scoring: Scoring, splits: Splits) -> pa.Table:
    items, numbers = splits.for_final_figures, scoring.folder.read_table(PREDICTIONS)
    classes = np.array([*splits.classes, None])  # a probe that has overflowed guesses −1
    columns: dict[str, Any] = {"path": [item.name for item in items]}
    columns |= {"trial": [name] * len(items), "seed": [seed] * len(items)}
    columns |= {"label": [item.label for item in items], "group": [item.group for item in items]}
    columns |= {each: classes[numbers[each].to_numpy()] for each in ("knn", "linear")}
    return pa.table(columns, SCHEMA)
