"""The driver's side of the final evaluation: its caches, its jobs and their progress."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import zip_longest

from ssl_lib.caches.catalog import Need
from ssl_lib.errors import some
from ssl_lib.transfer.recipes import METRIC_NAMES
from sweep.final.candidates import Candidate, asked_trials
from sweep.final.job import FinalJob, Job
from sweep.final.jobs import FinalJobs
from sweep.final.results import write_final_results
from sweep.final.retraining import RunJobs, retrain, retrainings_of_runs, retrainings_of_trials
from sweep.final.transfers import TransferJob
from sweep.planning.plan import Plan
from sweep.records.throttle import Throttle
from sweep.records.trials import RANKED, Record, load_records
from sweep.terminal import count, say

TIMING = "the encoders' speed"

Fill = Callable[[Iterable[Need]], object]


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
        self.jobs = FinalJobs(plan, candidates)
        self.has_new_results = False
        self._failures: list[str] = []
        self._seen: dict[str, tuple[str, int]] = {}
        self._labels = {
            run.folder: f"{candidate.name}, seed {run.config.train.seed}"
            for candidate in reversed(self.candidates)
            for run in candidate.runs
        }

    def evaluate(self, fill_images: Fill, fill_features: Fill, run_jobs: RunJobs) -> None:
        jobs = self.jobs
        fill_images(jobs.image_needs())
        fill_features(jobs.feature_needs())
        retrain(self._retrainings(), run_jobs)
        runs = {name: job for name in self._wanted() if not (job := jobs.of_runs[name]).is_done}
        # Two names for one encoder share a folder, so it is scored once.
        names = {job.scoring.folder.path: name for name, job in jobs.of_references.items()}
        distinct = {name: jobs.of_references[name] for name in names.values()}
        references = {name: each for name, each in distinct.items() if not each.is_done}
        self._write()

        untrained = sum(not (r := job.record) or r.status not in RANKED for job in runs.values())
        parts = {"encoder": len(runs), "reference": len(references)}
        if due := " and ".join(count(each, noun) for noun, each in parts.items() if each):
            say("Evaluating", due + f"; {untrained} must be trained first" * bool(untrained))
        self._seen = {name: state_of(job.record) for name, job in runs.items()}
        try:
            self._run(run_jobs, {**references, **runs}, runs)
            self._run(run_jobs, {} if jobs.timing.is_done else {TIMING: jobs.timing}, {})
        finally:
            if self.has_new_results or self._failures:
                self._write()
            for job in runs.values():
                if (record := job.record) and record.status == "running":
                    self.callback(replace(record, status="interrupted"))
        if self._failures:
            raise ChildProcessError(
                f"The final evaluation failed for {some(self._failures)}. What is done is kept, "
                "and the same command tries the rest again."
            )

    def _retrainings(self) -> dict[str, Job]:
        plan, names = self.plan, [candidate.name for candidate in self.candidates]
        of_trials = retrainings_of_trials(plan, load_records(plan.out), names, self.asked)
        return of_trials | retrainings_of_runs({x: self.jobs.of_runs[x] for x in self._wanted()})

    def _run(self, run_jobs: RunJobs, due: dict[str, Job], followed: dict[str, FinalJob]) -> None:
        throttle = Throttle()
        for ended in run_jobs(due) if due else ():
            self._follow(followed)
            if ended:
                name, failure = ended
                self._announce(self._labels.get(name, name), followed.pop(name, None), failure)
                self.has_new_results |= not failure
                throttle.run_if_due(self._write)

    def _wanted(self) -> list[str]:
        """The runs to do, seed by seed, so that an interrupted evaluation still compares all
        candidates.
        """
        names = {
            n for e in self.candidates if self.only in (None, e.name) for n in (e.name, e.versus)
        }
        runs = (candidate.runs for candidate in self.candidates if candidate.name in names)
        return list(dict.fromkeys(x.folder for each in zip_longest(*runs) for x in each if x))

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
                self._follow_transfer(self._labels[name], transfer)
        for name, reference in self.jobs.of_references.items():
            for transfer in reference.transfers:
                self._follow_transfer(name, transfer)

    def _follow_transfer(self, label: str, transfer: TransferJob) -> None:
        key, state = transfer.folder.path, transfer.state
        now = state["status"], len(state["history"])
        if self._seen.setdefault(key, now) == now:
            return
        self._seen[key], who = now, f"{label}: {transfer.spec.task}"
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

    def _announce(self, label: str, job: FinalJob | None, failure: str | None) -> None:
        self._failures += [f"{label} ({failure})"] if failure else []
        if job and (record := job.record) and record.status == "diverged":
            say("Diverged", f"{label}: {record.reason}", "red")
        else:
            say("Failed" if failure else "Evaluated", label, "red" if failure else "")

    def _write(self) -> None:
        write_final_results(self.plan, self.jobs, self.asked)


def state_of(record: Record | None) -> tuple[str, int]:
    return (record.status, len(record.history)) if record else ("waiting", 0)
