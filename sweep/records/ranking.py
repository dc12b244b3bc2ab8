"""Ranks trials by their records. The first of `ranked` is the sweep's winner."""

from collections.abc import Iterable, Sequence

import numpy as np

from ssl_lib.errors import InputError, some
from ssl_lib.evaluate.metrics.base import Metric
from ssl_lib.io.storage import Folder
from sweep.records.trials import RANKED, Record


def ranked(records: Iterable[Record], metric: Metric) -> list[Record]:
    """The trials that can win, best first."""
    scores = [(r.value(metric), r) for r in records if r.status in RANKED]
    scored = [(metric.score(value), record) for value, record in scores if value is not None]
    return [record for _, record in sorted(scored, key=lambda pair: -pair[0])]


def finished_trial(out: Folder, records: list[Record], metric: Metric, trial: str | None) -> Record:
    """The one that `--trial` means, or else the best."""
    if not (finished := {record.trial: record for record in ranked(records, metric)}):
        raise InputError(f"{out} has no finished trial. `ssl-sweep run` carries on.")
    name = next(iter(finished)) if trial is None else trial.strip().zfill(4)
    if name not in finished:
        status = next((f"is {x.status}" for x in records if x.trial == name), "does not exist")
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

    A trial is scored at its best evaluation by the first metric, since that is its encoder.
    """
    front = []
    for group in ranked_groups(records, metrics[0], compared):
        rows = [record.best(metrics[0]) for record in group]
        scores = np.array([[metric.score(row[metric.name]) for metric in metrics] for row in rows])
        for record, own in zip(group, scores, strict=True):
            if not ((scores >= own).all(axis=1) & (scores > own).any(axis=1)).any():
                front.append(record)
    return front
