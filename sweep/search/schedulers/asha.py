"""ASHA's rule (Li et al., 2020, arXiv:1810.05934), as a pure function of the records."""

import math
from collections.abc import Iterable

from ssl_lib.evaluate.metrics.base import Metric
from sweep.records.trials import Record


def should_prune(record: Record, records: Iterable[Record], metric: Metric, eta: float) -> bool:
    """Whether the trial's latest score is outside the best 1/eta of all scores at that epoch.

    `records` are those of its group, its own included. The share is rounded up and ties pass, so
    the first trial at a rung always goes on.
    """
    latest = record.history[-1]
    scores = [
        metric.score(row[metric.name])
        for other in records
        if other.status != "diverged"
        for row in other.history
        if row["epoch"] == latest["epoch"]
    ]
    better = sum(score > metric.score(latest[metric.name]) for score in scores)
    return better >= math.ceil(len(scores) / eta)
