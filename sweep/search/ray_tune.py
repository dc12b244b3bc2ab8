"""Runs a search's trials on Ray Tune."""

import logging
import signal
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from ssl_lib.caches.dataset import Dataset
from sweep.cluster.gpu_sharing import slots_for, with_share
from sweep.cluster.resources import Node, Slots
from sweep.cluster.retries import exceeded_gpu_share
from sweep.records.progress import progress
from sweep.records.trials import Record, read_record
from sweep.search.ray_train import run_trial_on
from sweep.search.search import Search
from sweep.space.space import data_identity
from sweep.terminal import say

# A multi-GPU trial's driver only waits for its workers, but Tune wants it to reserve something.
NEXT_TO_NOTHING = {"memory": 2**20}


def run_trials(search: Search, datasets: dict[str, Dataset], nodes: list[Node]) -> None:
    """A trial that its share of a GPU cannot hold waits for the others to end, and runs alone."""
    asked = search.space.strategy.resources
    slots = slots_for(asked, search.space.all_configs, nodes, search.trials_left)
    say("Running", str(slots))
    progress["slots"] = slots.count
    run_tuner(search, datasets, slots)
    while search.needs_whole_gpu and not search.fault:
        alone = with_share(asked, 1, nodes, len(search.needs_whole_gpu))
        with search.retrying_on_whole_gpus():
            run_tuner(search, datasets, alone)
        if search.trials_left != 0:
            run_tuner(search, datasets, slots)


def run_tuner(search: Search, datasets: dict[str, Dataset], slots: Slots) -> None:
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)  # failures are in the records
    trainable = tune.with_parameters(ssl_trial, datasets=datasets, slots=slots)
    resources = {"cpu": slots.cpus, "gpu": slots.gpus} if slots.workers == 1 else NEXT_TO_NOTHING
    records: dict[str, Record] = {}  # by Tune's own ids
    with tempfile.TemporaryDirectory() as scratch:  # Tune's snapshots are never read
        tune.Tuner(
            tune.with_resources(trainable, resources),
            tune_config=tune.TuneConfig(
                search_alg=RecordSearcher(search, records, slots),
                scheduler=RecordScheduler(search, records, slots),
                num_samples=-1,
                max_concurrent_trials=slots.count,
                reuse_actors=slots.workers == 1,  # Ray Train's workers end with their driver
                trial_name_creator=lambda trial: records[trial.trial_id].trial,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="search", storage_path=scratch, verbose=0, callbacks=[KeepSignalHandler()]
            ),
        ).fit()


def ssl_trial(config: dict[str, Any], datasets: dict[str, Dataset], slots: Slots) -> None:
    job = config["job"]
    dataset = datasets[data_identity(job.config)]
    with closing(run_trial_on(slots, job.folder.name, job, dataset)) as updates:
        for update in updates:
            tune.report({"update": update})
            if slots.workers > 1 and (own := read_record(job.folder)) and own.status == "pruned":
                return
    if update.outcome == "failed":
        raise RuntimeError(update.reason)  # retires the process, whose CUDA state may be broken


class KeepSignalHandler(tune.Callback):
    """Tune takes over SIGUSR1, and would end the search at once as if it were finished."""

    def __init__(self) -> None:
        self.handler = signal.getsignal(signal.SIGUSR1)

    def setup(self, **_: Any) -> None:
        signal.signal(signal.SIGUSR1, self.handler)

    def __getstate__(self) -> dict[str, Any]:
        return {}


class SearchAdapter:
    """Answers for a `Search` through one of Tune's interfaces."""

    def __init__(self, search: Search, records: dict[str, Record], slots: Slots) -> None:
        super().__init__()
        self.search, self.records, self.slots = search, records, slots

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles these for a restore that is never used

    @contextmanager
    def stopping_on_os_error(self) -> Iterator[None]:
        """Tune would bury the driver's own error, such as a full disk."""
        try:
            yield
        except OSError as error:
            self.search.fault = self.search.fault or error


class RecordSearcher(SearchAdapter, Searcher):
    def __init__(self, search: Search, records: dict[str, Record], slots: Slots) -> None:
        super().__init__(search, records, slots)
        self._live: set[str] = set()  # Tune's ids
        self._is_idle = False  # there was nothing to start, and no trial has reported since
        search.callbacks.append(self._wake)

    def suggest(self, trial_id: str) -> Any:
        """None makes Tune ask again. A trial that is pausing must have left its workers first."""
        is_pausing = any(self.records[each].status == "pruned" for each in self._live)
        with self.stopping_on_os_error():
            if not (self._is_idle or is_pausing):
                if record := self.search.start_next():
                    self.records[trial_id] = record
                    self._live.add(trial_id)
                    return {"job": self.search.job(record)}
                self._is_idle = True
        return None if self._live else Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        self._live.discard(trial_id)  # the scheduler has been told more

    def _wake(self, record: Record) -> None:
        self._is_idle = False


class RecordScheduler(SearchAdapter, FIFOScheduler):
    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        record = self.records[trial.trial_id]
        if record.status == "pruned":  # and it has not noticed
            return self.STOP
        with self.stopping_on_os_error():
            update = result["update"]
            if update.outcome == "failed" and exceeded_gpu_share(self.slots, update.reason):
                self.search.defer_to_whole_gpu(record, update)
            else:
                self.search.report(record, update)
        # A multi-GPU trial stops itself, since Tune would not wait for it to free its workers.
        is_pruned = record.status == "pruned" and "workers" not in record.ran_on
        return self.STOP if is_pruned or self.search.fault else self.CONTINUE

    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        if (record := self.records[trial.trial_id]).status == "running":
            with self.stopping_on_os_error():
                self.search.lost(record, Path(trial.error_file).read_text(errors="replace"))
