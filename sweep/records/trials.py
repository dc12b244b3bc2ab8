"""Trial records: the truth from which the search, the tables and W&B are all derived."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from ssl_lib.errors import InputError, some
from ssl_lib.evaluate.metrics.base import Metric
from ssl_lib.io.storage import Folder
from ssl_lib.train.history import Evaluation, best_evaluation

FORMAT = 1  # of the sweep's folder
RECORD = "trial.json"
UNFINISHED = ("running", "interrupted")
RANKED = ("completed", "pruned")
TOO_LARGE = re.compile("out of memory|allocate memory|MemoryError")


@dataclass
class Record:
    trial: str
    params: dict[str, Any]  # as proposed, including any that have no effect in this trial
    settings: dict[str, Any]  # all that have an effect
    started: float
    status: str = "running"  # or completed, pruned, diverged, failed, interrupted
    reason: str | None = None
    epochs: int = 0
    seconds: float = 0.0
    ran_on: dict[str, str] = field(default_factory=dict)
    history: list[Evaluation] = field(default_factory=list)
    ended: float | None = None

    @property
    def effective_params(self) -> dict[str, Any]:
        return {name: self.settings.get(name) for name in self.params}

    @property
    def shown_params(self) -> dict[str, Any]:
        """Only those that have an effect."""
        return {name: self.settings[name] for name in self.params if name in self.settings}

    @property
    def start_size(self) -> float:
        return self.settings.get("train.start_size", 1.0)

    @property
    def is_retryable(self) -> bool:
        """A full disk or a broken driver may have been mended, but too large a batch has not."""
        return self.status == "failed" and not TOO_LARGE.search(self.reason or "")

    def group(self, compared: Sequence[str]) -> dict[str, Any]:
        return {name: self.settings.get(name) for name in compared}

    def best(self, metric: Metric) -> Evaluation:
        return best_evaluation(self.history, metric) or {}

    def value(self, metric: Metric) -> float | None:
        return self.best(metric).get(metric.name)


def trial_folder(out: Folder, trial: str) -> Folder:
    return out / "trials" / trial


def write_record(folder: Folder, record: Record) -> None:
    folder.write_json(RECORD, {"format": FORMAT, **asdict(record)})


def read_record(folder: Folder) -> Record | None:
    if not folder.has(RECORD):
        return None
    try:
        return Record(**{k: v for k, v in folder.read_json(RECORD).items() if k != "format"})
    except (AttributeError, TypeError) as error:
        raise InputError(f"{folder.path_of(RECORD)} is damaged: {error}") from None


def load_records(out: Folder) -> list[Record]:
    names = sorted(filter(str.isdigit, (out / "trials").names()), key=int)
    return [record for name in names if (record := read_record(trial_folder(out, name)))]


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
    """Each group's trials that no other matches on every metric and beats on one.

    A trial stands for one encoder: that of its best evaluation by the first metric.
    """
    front = []
    for group in ranked_groups(records, metrics[0], compared):
        rows = [record.best(metrics[0]) for record in group]
        scores = np.array([[metric.score(row[metric.name]) for metric in metrics] for row in rows])
        for record, own in zip(group, scores, strict=True):
            if not ((scores >= own).all(axis=1) & (scores > own).any(axis=1)).any():
                front.append(record)
    return front
