"""Trains an encoder again if its checkpoint is damaged. Its record stays as it is."""

from collections.abc import Callable, Collection
from contextlib import closing
from dataclasses import dataclass, replace

from ssl_lib.caches.dataset import Dataset
from ssl_lib.config.settings import Config
from ssl_lib.errors import some
from ssl_lib.io.checkpoint_header import is_cut, read_metadata
from ssl_lib.io.storage import Folder
from ssl_lib.train.history import BEST, LAST
from sweep.final.job import FinalJob, Job, TrainFunction
from sweep.final.tasks import Outcomes
from sweep.planning.plan import Plan
from sweep.records.folder import RESULT
from sweep.records.ranking import ranked_groups
from sweep.records.trials import Record, trial_folder
from sweep.search.worker import FAULTS, TrialJob
from sweep.terminal import say

RunJobs = Callable[[dict[str, Job]], Outcomes]

AGAIN = "again"  # within the encoder's folder, so that its own last checkpoint is not replaced


@dataclass(frozen=True)
class RetrainingJob(Job):
    trial: TrialJob
    dataset: Dataset
    epoch: int  # of its best evaluation

    @property
    def config(self) -> Config:  # type: ignore[override]
        return self.trial.config

    @property
    def progress(self) -> tuple[int, ...]:
        again = self.trial.folder / AGAIN
        metadata = read_metadata(again.path_of(LAST)) if again.has(LAST) else None
        return (len(metadata["history"]) if metadata else 0,)

    def train(self, train_function: TrainFunction) -> str | None:
        folder, again = self.trial.folder, self.trial.folder / AGAIN
        if self.epoch == self.config.train.epochs and folder.has(LAST):
            again.write(LAST, folder.read(LAST))  # which spares all of the training
        with closing(train_function(replace(self.trial, folder=again), self.dataset)) as updates:
            for update in updates:
                if fault := FAULTS.get(update.outcome or ""):
                    raise fault(update.reason)
                if update.history and update.history[-1]["epoch"] >= self.epoch:
                    break
                if update.outcome:
                    return update.reason or f"it ended before epoch {self.epoch}"
        folder.delete(RESULT)  # on another device, the weights differ a little
        folder.rename(f"{AGAIN}/{BEST}", BEST)
        for name in again.names():
            again.delete(name)
        return None

    def work(self, device: str) -> None:
        """Nothing follows the training."""


def lacks_encoder(folder: Folder, is_needed: bool) -> bool:
    """A checkpoint that is not needed may have been deleted to make room."""
    return is_cut(folder.path_of(BEST)) if folder.has(BEST) else is_needed


def retrainings_of_trials(
    plan: Plan, records: list[Record], finalists: Collection[str] = (), asked: Collection[str] = ()
) -> dict[str, Job]:
    """Each group's best trial is needed, and so is one that has been asked for by name."""
    space, jobs = plan.space, dict[str, Job]()
    for group in ranked_groups(records, plan.metric, space.compared):
        for record in group:
            folder = trial_folder(plan.out, record.trial)
            is_needed = record is group[0] or record.trial in asked
            if (is_needed or record.trial in finalists) and lacks_encoder(folder, is_needed):
                config = plan.weights.pinned(space.config(record.params))
                rungs = space.strategy.early_terminate.rungs(config.train.epochs)
                jobs[f"trials/{record.trial}"] = RetrainingJob(
                    TrialJob(config, folder, plan.metric, rungs),
                    plan.data.dataset(plan.data.catalog_for(config)),
                    record.best(plan.metric)["epoch"],
                )
    return jobs


def retrainings_of_runs(runs: dict[str, FinalJob]) -> dict[str, Job]:
    """A run's encoder is needed until its evaluation is done."""
    return {
        name: RetrainingJob(job.trial, job.dataset, scoring.epoch or 0)
        for name, job in runs.items()
        if (scoring := job.scoring) and lacks_encoder(job.trial.folder, not job.is_done)
    }


def retrain(jobs: dict[str, Job], run_jobs: RunJobs) -> None:
    for name in jobs:
        say("Damaged", f"{name}/{BEST} is cut or missing, so it is trained again.", "yellow")
    outcomes = filter(None, run_jobs(jobs) if jobs else ())
    if failures := [f"{name} ({failure})" for name, failure in outcomes if failure]:
        raise ChildProcessError(
            f"The encoder of {some(failures)} could not be trained again. The same command tries "
            "once more, and deleting that folder gives it up."
        )
