"""ASHA's rule (Li et al., 2020, arXiv:1810.05934), as a pure function of the records."""

import math

from ssl_lib.evaluate.metrics.base import Metric
from sweep.records.ranking import ranked_at
from sweep.records.trials import Record
from sweep.space.strategy import EarlyTerminate


def should_prune(
    record: Record, records: list[Record], metric: Metric, settings: EarlyTerminate
) -> bool:
    """Whether the trial is outside the best 1/eta, rounded down, of those that reached its rung."""
    there = ranked_at(records, metric, record.history[-1]["epoch"])
    return not any(other is record for other in there[: int(len(there) / settings.eta)])


def should_prune_for_good(
    record: Record, records: list[Record], metric: Metric, settings: EarlyTerminate
) -> bool:
    """The rule of version 0.1.0, which never resumed a trial.

    The number that may go on is rounded up, and ties pass, so the first at a rung always goes on.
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
    return better >= math.ceil(len(scores) / settings.eta)
