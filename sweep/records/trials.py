"""Trial records: the truth from which the search, the tables and W&B are all derived."""

import math
import posixpath
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import numpy as np

from ssl_lib.evaluate.metrics.base import Metric
from ssl_lib.io.storage import REQUESTS, Damaged, Folder
from ssl_lib.train.history import Evaluation, best_evaluation
from sweep.records.backups import BACKUPS, if_whole, warn_of_stand_in
from sweep.records.folder import FORMAT as FORMAT
from sweep.records.tables import rebuilt_trial

RECORD = "trial.json"
UNFINISHED = ("running", "interrupted")
RANKED = ("completed", "pruned")
SMOOTHING = 4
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
    initial: Evaluation | None = None  # of the weights before training; nothing is chosen by it
    is_paused: bool = False  # pruned, but with the checkpoint from which it could be promoted
    is_smoothed: bool = False  # whether its score is a moving average

    @property
    def curve(self) -> list[Evaluation]:
        return [self.initial, *self.history] if self.initial else self.history

    @property
    def effective_params(self) -> dict[str, Any]:
        return {name: self.settings.get(name) for name in self.params}

    @property
    def shown_params(self) -> dict[str, Any]:
        """The swept parameters that have an effect in this trial."""
        return {name: self.settings[name] for name in self.params if name in self.settings}

    @property
    def start_size(self) -> float:
        return self.settings.get("train.start_size", 1.0)

    @property
    def is_retryable(self) -> bool:
        """Whether a failure may have been mended, as a full disk can be and too large a batch
        cannot.
        """
        return self.status == "failed" and not TOO_LARGE.search(self.reason or "")

    def group(self, compared: Sequence[str]) -> dict[str, Any]:
        return {name: self.settings.get(name) for name in compared}

    def best(self, metric: Metric) -> Evaluation:
        return best_evaluation(self.history, metric) or {}

    def value(self, metric: Metric) -> float | None:
        return self.best(metric).get(metric.name)

    def score(self, metric: Metric, epoch: float = math.inf) -> float:
        """What it is ranked by, up to that epoch. Larger is better.

        The best of many noisy evaluations is mostly luck. So a smoothed score is the best mean of
        a quarter of them in a row.
        """
        values = [row[metric.name] for row in self.history if row["epoch"] <= epoch]
        scores = [metric.score(value) for value in values if value is not None]
        if not self.is_smoothed or (window := len(scores) // SMOOTHING) < 2:
            return max(scores, default=-math.inf)
        return float(np.convolve(scores, np.ones(window), "valid").max()) / window


def trial_folder(out: Folder, trial: str) -> Folder:
    return out / "trials" / trial


def backup_of(folder: Folder) -> tuple[Folder, str]:
    """Where the record of `trials/ID` or `confirm/NAME` has its copy, which outlasts the folder."""
    out, part = posixpath.split(posixpath.dirname(folder.path))
    return Folder(out) / BACKUPS / part, f"{folder.name}.json"


def has_files(folder: Folder) -> bool:
    """Moving a trial, or deleting it in a bucket, can leave its empty folders behind."""
    entries = folder.entries(recursive=True).values()
    return any(each.is_file and not each.base_name.startswith(".") for each in entries)


def used_ids(out: Folder, records: list[Record]) -> set[str]:
    """Those of the trials that the sweep has, and of those that it has had."""
    used = {name.partition(".")[0] for name in (out / BACKUPS / "trials").names()}
    used |= {record.trial for record in records}
    others = {*(out / "trials").names()} - used
    used |= {name for name in others if name.isdecimal() and has_files(trial_folder(out, name))}
    return {*filter(str.isdecimal, used)}


def new_trial_id(out: Folder, records: list[Record]) -> str:
    """No id is used twice, since W&B's runs and the user's own notes outlast a deleted trial."""
    return f"{max(map(int, used_ids(out, records)), default=-1) + 1:04}"


def write_record(folder: Folder, record: Record) -> None:
    """The backup leaves out only the progress between two evaluations."""
    store_record(folder, RECORD, record)
    evaluated = record.history[-1]["epoch"] if record.history else 0
    if record.status != "running" or record.epochs <= evaluated:
        store_record(*backup_of(folder), record)


def store_record(folder: Folder, name: str, record: Record) -> None:
    folder.write_json(name, {"format": FORMAT, **asdict(record)})


def parse_record(folder: Folder, name: str) -> Record:
    try:
        return Record(**{k: v for k, v in folder.read_json(name).items() if k != "format"})
    except (AttributeError, TypeError) as error:
        raise Damaged(f"{folder.path_of(name)} is damaged: {error}") from None


def read_record(folder: Folder) -> Record | None:
    """A damaged record's backup stands in for it, unless the whole folder has been deleted."""
    if record := if_whole(parse_record, folder, RECORD):
        return record
    if (record := if_whole(parse_record, *backup_of(folder))) and has_files(folder):
        if written := if_whole(parse_record, folder, RECORD):  # by a running sweep, just now
            return written
        warn_of_stand_in(folder.path_of(RECORD), "its backup is used")
        return record
    return None


def load_record(out: Folder, trial: str) -> Record | None:
    if record := read_record(folder := trial_folder(out, trial)):
        return record
    if has_files(folder) and (fields := rebuilt_trial(out, trial)):
        warn_of_stand_in(folder.path_of(RECORD), "it is rebuilt from the tables and its checkpoint")
        return Record(**fields)
    return None


def load_records(out: Folder) -> list[Record]:
    """It writes nothing, so it needs no lock. `lost_trials` names any that it cannot return."""
    names = sorted(filter(str.isdecimal, (out / "trials").names()), key=int)
    with ThreadPoolExecutor(REQUESTS if out.is_remote else 1) as pool:
        return [*filter(None, pool.map(partial(load_record, out), names))]
