"""Each encoder's predictions of the clean test images, gathered from their folders."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ssl_lib.data.splits import Splits
from sweep.final.decision import Entry
from sweep.final.scoring import Scoring
from sweep.records.folder import PREDICTIONS

SCHEMA = pa.schema(
    {"path": pa.string(), "trial": pa.string(), "seed": pa.int64()}
    | dict.fromkeys(("label", "knn", "linear"), pa.string())
)
COLUMNS = {"knn_top1": "knn", "top1": "linear"}  # by the metric that each gives


@dataclass(frozen=True)
class Predicted:
    """Of one encoder on one seed."""

    name: str
    seed: int | None
    selection: dict[str, float]
    table: pa.Table  # as in predictions.parquet

    @classmethod
    def read(cls, name: str, seed: int | None, scoring: Scoring, splits: Splits) -> "Predicted":
        items, numbers = splits.for_final_figures, scoring.folder.read_table(PREDICTIONS)
        classes = np.array([*splits.classes, None])  # a probe that has overflowed guesses −1
        columns: dict[str, Any] = {"path": [item.name for item in items]}
        columns |= {"trial": [name] * len(items), "seed": [seed] * len(items)}
        columns |= {"label": [item.label for item in items]}
        columns |= {each: classes[numbers[each].to_numpy()] for each in COLUMNS.values()}
        return cls(name, seed, scoring.result["selection"], pa.table(columns, SCHEMA))


def entry_of(name: str, kind: str, predicted: Iterable[Predicted], metric: str) -> Entry | None:
    if not (own := [each for each in predicted if each.name == name]):
        return None
    right = [x.table[COLUMNS[metric]].to_numpy() == x.table["label"].to_numpy() for x in own]
    return Entry(name, kind, [each.selection[metric] for each in own], np.array(right))
