"""Trial records: the truth from which the search, the tables and W&B are all derived."""

import math
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from ssl_lib.errors import InputError
from ssl_lib.evaluate.metrics.base import Metric
from ssl_lib.io.storage import Folder
from ssl_lib.train.history import Evaluation, best_evaluation

FORMAT = 1  # of the sweep's folder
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


def new_trial_id(out: Folder, records: list[Record]) -> str:
    return f"{int(records[-1].trial) + 1 if records else 0:04}"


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
