"""Trains and tests one encoder of the final evaluation, on its worker. Each step is stored."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ssl_lib.caches.dataset import Dataset
from ssl_lib.config.resolve import effective_settings
from ssl_lib.config.settings import Config
from ssl_lib.errors import StorageError, describe_error
from ssl_lib.train.history import LAST, saved_step
from sweep.final.scoring import Scoring
from sweep.final.transfers import TransferJob
from sweep.records.trials import RANKED, Record, read_record, write_record
from sweep.search.worker import ERROR, FAULTS, TrialJob, TrialUpdates, run_trial

TrainFunction = Callable[[TrialJob, Dataset], TrialUpdates]


class Job:
    """A part of the final evaluation that one worker does, with a trial's resources."""

    config: Config

    @property
    def is_done(self) -> bool:
        raise NotImplementedError

    @property
    def progress(self) -> tuple[int, ...]:
        """Counts of what it has stored, which show whether a lost process had got anywhere."""
        return ()

    def run(self, device: str) -> str | None:
        """Trains and evaluates it, and returns the reason if that fails."""
        return self.train(partial(run_trial, device_name=device)) or self.evaluate(device)

    def train(self, train_function: TrainFunction) -> str | None:
        return None

    def evaluate(self, device: str) -> str | None:
        try:
            self.work(device)
        except StorageError:
            raise
        except (Exception, SystemExit) as error:  # the other jobs go on
            return describe_error(error)
        return None

    def work(self, device: str) -> None:
        """All that follows any training."""
        raise NotImplementedError


@dataclass(frozen=True)
class FinalJob(Job):
    trial: TrialJob
    is_fresh: bool  # whether the trial is this job's to train
    dataset: Dataset
    tests: Scoring  # which still lacks its epoch
    transfers: list[TransferJob]

    @property
    def config(self) -> Config:  # type: ignore[override]
        return self.trial.config

    @property
    def record(self) -> Record | None:
        return read_record(self.trial.folder)

    @property
    def scoring(self) -> Scoring | None:
        """None until it has been trained."""
        if not ((record := self.record) and record.status in RANKED):
            return None
        return replace(self.tests, epoch=record.best(self.trial.metric)["epoch"])

    @property
    def result(self) -> dict[str, Any]:
        return scoring.result if (scoring := self.scoring) else {}

    @property
    def is_done(self) -> bool:
        if (record := self.record) and record.status == "diverged":
            return True
        is_scored = bool((scoring := self.scoring) and scoring.is_done)
        return is_scored and all(each.is_done for each in self.transfers)

    @property
    def progress(self) -> tuple[int, ...]:
        trained = len(record.history) if (record := self.record) else 0
        tuned = (len(each.state["history"]) for each in self.transfers)
        return trained, saved_step(self.trial.folder), len(self.result.get("sets", ())), *tuned

    def train(self, train_function: TrainFunction) -> str | None:
        record = self._trained(train_function)
        return record.reason if record.status == "failed" else None

    def work(self, device: str) -> None:
        import torch

        from ssl_lib.encoders.final_evaluator import FinalEvaluator

        if not (scoring := self.scoring):
            return
        if not scoring.is_done:
            on = torch.device(device)
            scoring.run(FinalEvaluator(self.config, self.dataset, self.trial.folder, on))
        for transfer in self.transfers:
            if not transfer.is_done:
                transfer.run(device)

    def _trained(self, train_function: TrainFunction) -> Record:
        folder, settings = self.trial.folder, effective_settings(self.trial.config)
        record = self.record or Record(folder.name, {}, settings, time.time())
        if not self.is_fresh or record.status in ("completed", "diverged"):
            return record
        folder.delete(ERROR)
        for update in train_function(self.trial, self.dataset):
            update.apply_to(record)
            fault = FAULTS.get(update.outcome or "")
            record.status = "interrupted" if fault else update.outcome or "running"
            record.reason = update.outcome and update.reason
            record.ended = time.time() if update.outcome else None
            write_record(folder, record)
            if fault:
                raise fault(update.reason)
        if record.status in ("completed", "diverged"):
            folder.delete(LAST)
        return record
