"""Chooses the finalists, keeps their results beside their records, and writes `final.parquet`."""

import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ssl_lib.caches.arrays import Images
from ssl_lib.caches.dataset import Dataset
from ssl_lib.config.settings import Config
from ssl_lib.errors import some
from ssl_lib.storage import Folder
from sweep.plan import Plan
from sweep.records import FORMAT, Record, ranked_groups, trial_folder
from sweep.space.space import data_identity
from sweep.terminal import count, say

RESULT = "final.json"
SCHEMA = pa.schema(
    {
        "trial": pa.string(),
        "baseline": pa.bool_(),
        "seed": pa.int64(),
        "benchmark": pa.string(),
        "corruption": pa.string(),
        "severity": pa.int64(),
        "depth": pa.string(),
        "metric": pa.string(),
        "value": pa.float64(),
        "split": pa.string(),
        "synthesizer": pa.string(),
    }
)


@dataclass(frozen=True)
class FinalJob:
    config: Config
    dataset: Dataset
    test: Images
    folder: Folder
    facts: dict[str, Any]  # stored with the figures

    def run(self, device_name: str) -> str | None:
        """Stores the result, or returns why there is none."""
        import torch

        from ssl_lib.train.final import evaluate_finalist

        try:
            device = torch.device(device_name)
            final = evaluate_finalist(self.config, self.dataset, self.test, self.folder, device)
            self.folder.write_json(RESULT, {"format": FORMAT, **self.facts, **final})
        except Exception as error:  # the other finalists go on
            return "".join(traceback.format_exception_only(error)).strip()
        return None


# Runs the jobs of these trials, and yields each trial as it ends, with what `run` returned.
Evaluator = Callable[[dict[str, FinalJob]], Iterator[tuple[str, str | None]]]


def in_this_process(jobs: dict[str, FinalJob]) -> Iterator[tuple[str, str | None]]:
    from ssl_lib.precision import default_device

    return ((trial, job.run(default_device().type)) for trial, job in jobs.items())


class Finals:
    def __init__(self, plan: Plan, records: list[Record]) -> None:
        self.plan, self.records = plan, records

    @property
    def finalists(self) -> list[Record]:
        space = self.plan.space
        groups = ranked_groups(self.records, self.plan.metric, space.compared)
        return [each for group in groups for n, each in enumerate(group) if n < space.finalists]

    def results(self) -> list[tuple[Record, dict[str, Any]]]:
        return [(record, result) for record in self.finalists if (result := self._stored(record))]

    def evaluate(self, evaluator: Evaluator) -> None:
        """Evaluates the finalists that have no result yet."""
        due = [record for record in self.finalists if not self._stored(record)]
        if not due:
            return
        say("Evaluating", count(len(due), "finalist"))
        catalogs = self.plan.catalogs.items()
        data = {name: (each.cached_dataset(), *each.cached_test()) for name, each in catalogs}
        jobs = {}
        for record in due:
            config = self.plan.space.config(record.params)
            dataset, split, test = data[data_identity(config)]
            facts = self._asked(record) | {"split": split, "images": len(test.labels)}
            folder = trial_folder(self.plan.out, record.trial)
            jobs[record.trial] = FinalJob(config, dataset, test, folder, facts)

        failures = []
        for trial, failure in evaluator(jobs):
            say(f"Trial {trial}", "not evaluated" if failure else "evaluated", "")
            failures += [f"trial {trial} ({failure})"] if failure else []
        if failures:
            raise ChildProcessError(
                f"The final evaluation failed for {some(failures)}. The trials are kept, and the "
                "same command tries it again."
            )

    def write_table(self) -> None:
        rows = [
            {
                "trial": record.trial,
                "baseline": False,
                "seed": record.settings["train.seed"],
                "benchmark": "clean",
                "depth": depth_of(record),
                "metric": metric,
                "value": value,
                "split": result["split"],
                "synthesizer": record.settings.get("views.synthesizer"),
            }
            for record, result in self.results()
            for metric, value in result["figures"].items()
        ]
        if self.plan.space.finalists:
            self.plan.out.write_table("final.parquet", pa.Table.from_pylist(rows, SCHEMA))

    def _asked(self, record: Record) -> dict[str, Any]:
        """What a stored result must have been made with."""
        settings = self.plan.space.config(record.params).eval
        return {
            "epoch": record.best(self.plan.metric)["epoch"],
            "probe_epochs": settings.probe_epochs,
            "probe_lrs": list(settings.probe_lrs),
        }

    def _stored(self, record: Record) -> dict[str, Any] | None:
        folder = trial_folder(self.plan.out, record.trial)
        result = folder.read_json(RESULT) if folder.has(RESULT) else {}
        return result if result | self._asked(record) == result else None


def depth_of(record: Record) -> str:
    if not record.settings["depth.channel"]:
        return "none"
    return "estimated" if record.settings["depth.source"] == "dpt" else "given"
