"""Runs a search's trials on Ray Tune."""

import logging
import tempfile
from typing import Any

from ray import tune
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from ssl_lib.caches.dataset import Dataset
from sweep.records import Record
from sweep.resources import WORKER_DIED, Slots, prepare_process
from sweep.search.attempt import Update, attempt
from sweep.search.search import Search
from sweep.space.space import data_identity


def run_trials(search: Search, datasets: dict[str, Dataset], slots: Slots) -> None:
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)  # failures are in the records
    records: dict[str, Record] = {}  # by Tune's own ids
    trainable = tune.with_parameters(ssl_trial, datasets=datasets, slots=slots)
    with tempfile.TemporaryDirectory() as scratch:  # Tune's snapshots are never read
        tune.Tuner(
            tune.with_resources(trainable, {"cpu": slots.cpus, "gpu": slots.gpus}),
            tune_config=tune.TuneConfig(
                search_alg=Proposals(search, records),
                scheduler=Decisions(search, records),
                num_samples=-1,
                max_concurrent_trials=slots.count,
                reuse_actors=True,
                trial_name_creator=lambda trial: records[trial.trial_id].trial,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(name="search", storage_path=scratch, verbose=0),
        ).fit()


def ssl_trial(config: dict[str, Any], datasets: dict[str, Dataset], slots: Slots) -> None:
    prepare_process(slots)
    job = config["job"]
    for update in attempt(job, datasets[data_identity(job.config)], slots.device):
        tune.report({"update": update})
    if update.ending == "failed":
        raise RuntimeError(update.reason)  # retires the process, whose CUDA state may be broken


class Adapter:
    """Answers for a `Search` through one of Tune's interfaces."""

    def __init__(self, search: Search, records: dict[str, Record]) -> None:
        super().__init__()
        self.search, self.records = search, records

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles these for a restore that is never used


class Proposals(Adapter, Searcher):
    def suggest(self, trial_id: str) -> Any:
        record = self.search.start_next()
        if record is None:
            return Searcher.FINISHED
        self.records[trial_id] = record
        return {"job": self.search.job(record)}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        record = self.records[trial_id]
        if record.status == "running":
            self.search.report(record, Update(ending="failed", reason=WORKER_DIED))


class Decisions(Adapter, FIFOScheduler):
    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        record = self.records[trial.trial_id]
        self.search.report(record, result["update"])
        return self.STOP if record.status == "pruned" else self.CONTINUE
