"""The driver's side of the final evaluation: its caches, its jobs and their progress."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from ssl_lib.caches.catalog import Catalog, Need
from ssl_lib.caches.dataset import Dataset
from ssl_lib.errors import some
from ssl_lib.transfer.recipes import METRIC_NAMES
from sweep.final.candidates import Candidate, Run, asked_trials
from sweep.final.job import FinalJob, TestSets
from sweep.final.results import write_final_results
from sweep.final.tasks import Evaluator
from sweep.final.transfers import TransferJob
from sweep.planning.plan import Plan
from sweep.records.folder import FIGURES, FINALISTS
from sweep.records.throttle import Throttle
from sweep.records.trials import RANKED, Record
from sweep.search.worker import TrialJob
from sweep.terminal import count, say


class FinalEvaluation:
    def __init__(
        self,
        plan: Plan,
        candidates: list[Candidate],
        callback: Callable[[Record], None],
        only: str | None = None,
    ) -> None:
        """`callback` follows the fresh runs. `only` is one trial to evaluate, with its baseline."""
        self.plan, self.candidates, self.callback, self.only = plan, candidates, callback, only
        self.asked = sorted({*asked_trials(plan.out), *([only] if only else [])})
        self.jobs: dict[str, FinalJob] = {}  # by their folders
        self.has_new_results = False
        self._data: dict[Catalog, tuple[Dataset, TestSets]] = {}
        self._seen: dict[str, tuple[str, int]] = {}
        self._labels = {
            run.folder: f"{candidate.name}, seed {run.config.train.seed}"
            for candidate in reversed(self.candidates)
            for run in candidate.runs
        }

    def evaluate(self, fill: Callable[[Iterable[Need]], object], evaluator: Evaluator) -> None:
        if not self.candidates:
            return
        runs = {run.folder: run for candidate in self.candidates for run in candidate.runs}
        fill(self.plan.data.final_needs([run.config for run in runs.values()]))
        self.jobs = {folder: self._job(run) for folder, run in runs.items()}
        due = {name: self.jobs[name] for name in self._wanted() if not self.jobs[name].is_done}
        if self.plan.out.has(FINALISTS) or not self.plan.out.has(FIGURES):
            self._write()  # unless that would overwrite a table whose list of finalists is missing
        if not due:
            return

        untrained = sum(not (r := job.record) or r.status not in RANKED for job in due.values())
        first = f"; {untrained} must be trained first" if untrained else ""
        say("Evaluating", f"{count(len(due), 'encoder')}{first}")
        self._seen = {name: state_of(job.record) for name, job in due.items()}
        failures, throttle = [], Throttle()
        try:
            for ended in evaluator(dict(due)):
                self._follow(due)
                if ended:
                    name, failure = ended
                    del due[name]
                    self._announce(name, failure)
                    failures += [f"{self._labels[name]} ({failure})"] if failure else []
                    self.has_new_results |= not failure
                    throttle.run_if_due(self._write)
        finally:
            if self.has_new_results or failures:
                self._write()
            for job in due.values():
                if (record := job.record) and record.status == "running":
                    self.callback(replace(record, status="interrupted"))
        if failures:
            raise ChildProcessError(
                f"The final evaluation failed for {some(failures)}. The trials are kept, and the "
                "same command tries it again."
            )

    def _wanted(self) -> list[str]:
        """The runs to do, seed by seed, so that an interrupted evaluation still compares all
        candidates.
        """
        names = {
            n for e in self.candidates if self.only in (None, e.name) for n in (e.name, e.versus)
        }
        runs = (candidate.runs for candidate in self.candidates if candidate.name in names)
        return list(dict.fromkeys(run.folder for each in zip(*runs, strict=True) for run in each))

    def _job(self, run: Run) -> FinalJob:
        plan, catalog = self.plan, self.plan.data.catalog_for(run.config)
        if catalog not in self._data:
            corrupted = [each for part in plan.data.corrupted(catalog) for each in part.images()]
            clean = catalog.cached_test()
            sets: TestSets = {clean.identity: clean}
            sets |= {images.identity: images for images in corrupted}
            self._data[catalog] = plan.data.dataset(catalog), sets
        # With the search's own rungs, so that it picks its best among the same evaluations.
        rungs = plan.space.strategy.early_terminate.rungs(run.config.train.epochs)
        trial = TrialJob(run.config, plan.out / run.folder, plan.metric, rungs)
        transfers = [TransferJob(spec, trial) for spec in plan.transfer_specs]
        return FinalJob(trial, run.is_fresh, *self._data[catalog], transfers)

    def _follow(self, jobs: dict[str, FinalJob]) -> None:
        metric = self.plan.metric
        for name, job in jobs.items():
            if (record := job.record) and state_of(record) != self._seen[name]:
                if len(record.history) > self._seen[name][1]:
                    row = record.history[-1]
                    figure = f"{metric.name} {metric.show(row[metric.name])}"
                    say("Retraining", f"{self._labels[name]}: epoch {row['epoch']}, {figure}", "")
                self._seen[name] = state_of(record)
                self.callback(record)
            for transfer in job.transfers if record and record.status in RANKED else ():
                self._follow_transfer(name, transfer)

    def _follow_transfer(self, name: str, transfer: TransferJob) -> None:
        key, state = transfer.folder.path, transfer.state
        now = state["status"], len(state["history"])
        if self._seen.setdefault(key, now) == now:
            return
        self._seen[key], who = now, f"{self._labels[name]}: {transfer.spec.task}"
        if state["status"] == "diverged":
            say("Diverged", f"{who}: {state['reason']}", "red")
        elif state["status"] == "completed":
            first = [f"{METRIC_NAMES[k]} {100 * v:.1f}" for k, v in state["figures"].items()][:1]
            say("Transfer", ", ".join([who, *first]), "")
        elif state["history"]:
            say(
                "Transfer",
                "{}, step {step:,}, loss {loss:.3f}".format(who, **state["history"][-1]),
                "",
            )

    def _announce(self, name: str, failure: str | None) -> None:
        record = self.jobs[name].record
        if record and record.status == "diverged":
            say("Diverged", f"{self._labels[name]}: {record.reason}", "red")
        else:
            say("Failed" if failure else "Evaluated", self._labels[name], "red" if failure else "")

    def _write(self) -> None:
        write_final_results(self.plan, self.candidates, self.jobs, self.asked)


def state_of(record: Record | None) -> tuple[str, int]:
    return (record.status, len(record.history)) if record else ("waiting", 0)
