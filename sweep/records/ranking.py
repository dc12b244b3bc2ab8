"""Ranks trials by their records. The first of `ranked` is the sweep's winner."""

from collections.abc import Iterable, Sequence

import numpy as np

from ssl_lib.errors import InputError, some
from ssl_lib.evaluate.metrics.base import Metric
from ssl_lib.io.storage import Folder
from sweep.records.trials import RANKED, Record, used_ids


def ranked(records: Iterable[Record], metric: Metric) -> list[Record]:
    """The trials that can win, best first. A smoothed score of a whole run beats an early one."""

    def standing(record: Record) -> tuple[bool, float]:
        return record.is_smoothed and record.status != "completed", -record.score(metric)

    finished = (x for x in records if x.status in RANKED and x.value(metric) is not None)
    return sorted(finished, key=standing)


def ranked_at(records: Iterable[Record], metric: Metric, epoch: int) -> list[Record]:
    """Those that have been evaluated at that epoch, best first. Of equals, the earlier leads."""
    there = (
        record
        for record in records
        if record.status != "diverged" and any(row["epoch"] == epoch for row in record.history)
    )
    return sorted(there, key=lambda record: (-record.score(metric, epoch), record.trial))


def finished_trial(out: Folder, records: list[Record], metric: Metric, trial: str | None) -> Record:
    """The one that `--trial` means, or else the best."""
    if not (finished := {record.trial: record for record in ranked(records, metric)}):
        raise InputError(f"{out} has no finished trial. `ssl-sweep run` carries on.")
    name = next(iter(finished)) if trial is None else trial.strip().zfill(4)
    if name not in finished:
        absent = "is deleted or lost" if name in used_ids(out, records) else "does not exist"
        status = next((f"is {x.status}" for x in records if x.trial == name), absent)
        allowed = some(list(finished))
        raise InputError(f"--trial: trial {trial} {status}. Allowed, best first: {allowed}.")
    return finished[name]


def ranked_groups(
    records: Iterable[Record], metric: Metric, compared: Sequence[str]
) -> list[list[Record]]:
    """Each group's ranking, the group of the best trial first."""
    groups: dict[str, list[Record]] = {}
    for record in ranked(records, metric):
        groups.setdefault(repr(record.group(compared)), []).append(record)
    return list(groups.values())


def pareto_front(
    records: Iterable[Record], metrics: Sequence[Metric], compared: Sequence[str]
) -> list[Record]:
    """Each group's trials that no other trial matches on every metric and beats on one.

    A trial is scored at its best evaluation by the first metric, since that is its encoder. Early
    scores are no trade-off, so pruned trials count only until one has completed.
    """
    front = []
    for group in ranked_groups(records, metrics[0], compared):
        if group[0].is_smoothed:
            group = [record for record in group if record.status == group[0].status]
        rows = [record.best(metrics[0]) for record in group]
        scores = np.array([[metric.score(row[metric.name]) for metric in metrics] for row in rows])
        for record, own in zip(group, scores, strict=True):
            if not ((scores >= own).all(axis=1) & (scores > own).any(axis=1)).any():
                front.append(record)
    return front
