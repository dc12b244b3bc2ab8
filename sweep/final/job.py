"""Trains and tests one encoder of the final evaluation, on its worker. Each step is stored."""

import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from ssl_lib.caches.arrays import Images
from ssl_lib.caches.corruption_arrays import CorruptedImages
from ssl_lib.caches.dataset import Dataset
from ssl_lib.config.resolve import effective_settings
from ssl_lib.errors import StorageError
from ssl_lib.train.history import LAST
from sweep.final.transfers import TransferJob
from sweep.records.trials import FORMAT, RANKED, Record, read_record, write_record
from sweep.search.worker import ERROR, FAULTS, TrialJob, TrialUpdates, run_trial

RESULT = "final.json"

TestSets = dict[str, Images | CorruptedImages]  # by their identities
TrainFunction = Callable[[TrialJob, Dataset], TrialUpdates]


@dataclass(frozen=True)
class FinalJob:
    trial: TrialJob
    is_fresh: bool  # whether the trial is this job's to train
    dataset: Dataset
    sets: TestSets
    transfers: list[TransferJob]

    @property
    def record(self) -> Record | None:
        return read_record(self.trial.folder)

    @property
    def result(self) -> dict[str, Any]:
        """The stored result, if it is of this encoder and of the probe settings that are asked for
        now.
        """
        folder, record = self.trial.folder, self.record
        if not (record and record.status in RANKED and folder.has(RESULT)):
            return {}
        result = folder.read_json(RESULT)
        is_current = all(result.get(name) == value for name, value in self._asked(record).items())
        return result if is_current and "sets" in result else {}

    @property
    def is_done(self) -> bool:
        diverged = (record := self.record) and record.status == "diverged"
        return diverged or (self.is_evaluated and all(each.is_done for each in self.transfers))

    @property
    def is_evaluated(self) -> bool:
        return self.sets.keys() <= self.result.get("sets", {}).keys()

    @property
    def progress(self) -> tuple[int, ...]:
        """How many evaluations, scored test sets and fine-tuning checkpoints it has stored."""
        trained = len(record.history) if (record := self.record) else 0
        tuned = (len(each.state["history"]) for each in self.transfers)
        return trained, len(self.result.get("sets", ())), *tuned

    def run(self, device: str) -> str | None:
        """Trains and evaluates it, and returns the reason if that fails."""
        return self.train(partial(run_trial, device_name=device)) or self.evaluate(device)

    def train(self, train_function: TrainFunction) -> str | None:
        record = self._trained(train_function)
        return record.reason if record.status == "failed" else None

    def evaluate(self, device: str) -> str | None:
        try:
            if (record := self.record) and record.status in RANKED:
                if not self.is_evaluated:
                    self._evaluate(record, device)
                for transfer in self.transfers:
                    if not transfer.is_done:
                        transfer.run(device)
        except StorageError:
            raise
        except Exception as error:  # the other jobs go on
            return "".join(traceback.format_exception_only(error)).strip()
        return None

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

    def _evaluate(self, record: Record, device: str) -> None:
        import torch

        from ssl_lib.encoders.final_evaluator import PROBE, FinalEvaluator

        folder, started = self.trial.folder, time.monotonic()
        evaluator = FinalEvaluator(self.trial.config, self.dataset, folder, torch.device(device))
        result = self.result if folder.has(PROBE) else {}
        before = result.get("seconds", 0)

        def store() -> None:
            folder.write_json(RESULT, result | {"seconds": before + time.monotonic() - started})

        if not result:
            folder.delete(RESULT)  # first, or a crash could leave it beside another's probe
            result = {
                "format": FORMAT,
                **self._asked(record),
                **evaluator.train_probe(),
                "sets": {},
            }
            store()
        for identity, images in self.sets.items():
            if identity not in result["sets"]:
                result["sets"][identity] = evaluator.score(images)
                store()

    def _asked(self, record: Record) -> dict[str, Any]:
        settings = self.trial.config.eval
        return {
            "epoch": record.best(self.trial.metric)["epoch"],
            "probe_epochs": settings.probe_epochs,
            "probe_lrs": list(settings.probe_lrs),
        }
