"""Keeps the terminal, W&B and the derived files in step with a sweep, and reports its end."""

from contextlib import closing
from types import TracebackType
from typing import Any, Self

from ssl_lib.errors import DriverError, StorageError
from sweep.caches.filling import Counts
from sweep.final.evaluation import FinalEvaluation
from sweep.planning.data_briefing import print_data
from sweep.planning.data_summary import summarize_data
from sweep.planning.plan import Plan
from sweep.records.throttle import Throttle
from sweep.records.trials import Record
from sweep.report.conclusion import print_conclusion
from sweep.report.page import Report
from sweep.report.pictures import write_samples
from sweep.report.results import ResultTables
from sweep.report.summary import search_status, write_splits, write_summary
from sweep.report.trial_table import TrialTable
from sweep.report.wandb_tracker import WandbTracker
from sweep.search.study_file import StudyFile
from sweep.terminal import console, say

INTERRUPTIONS = (KeyboardInterrupt, StorageError, DriverError)  # the same command carries on


class Reporter:
    """Used in a `with` statement, whose end writes the report, however the sweep has ended."""

    def __init__(self, plan: Plan, sweep_id: str, records: list[Record], counts: Counts) -> None:
        """`records` and `counts` are the live ones, which change as the sweep goes on."""
        self.plan, self.records, self.counts = plan, records, counts
        self.data = summarize_data(plan.data.catalog)
        print_data(self.data)
        write_splits(plan.out, plan.data.catalog.split()[0])
        self.table = TrialTable(plan.space, plan.metric, records)
        self.tracker = WandbTracker(plan.space.strategy, plan.metric, plan.out, sweep_id)
        say("W&B", str(self.tracker))
        self.summary: dict[str, Any] = {}
        self.final: FinalEvaluation | None = None
        self._epochs_before, self._throttle = self._epochs(), Throttle()
        self._search_ran_out = self._search_ended = False
        self._tables, self._study = ResultTables(plan), StudyFile(plan.out, plan.space, plan.metric)

    def on_trial(self, record: Record) -> None:
        self.table(record)
        self.tracker(record)
        self._throttle.run_if_due(lambda: self._write("running"))

    def after_search(self, ran_out: bool) -> None:
        """`ran_out` says whether this command, or an earlier one, left it no trial to start."""
        self._search_ran_out = ran_out
        self._search_ended = self._status() != "interrupted"
        self._write("running")
        write_samples(self.plan, self.records)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, _: TracebackType | None) -> None:
        status = "interrupted" if isinstance(error, INTERRUPTIONS) else "failed"
        status = status if error else self._status()
        with closing(self.tracker), closing(self._study):
            self._write(status)
            report = Report(self.plan.out)
            report.write()
            searched = len(self.records) > 1 and self._epochs() > self._epochs_before
            if (self.final and self.final.has_new_results) or (searched and status == "complete"):
                self.tracker.publish(report)
        console.print(self.table.table())
        print_conclusion(report)

    def _status(self) -> str:
        metric = self.plan.metric
        return search_status(self.records, metric) if self._search_ran_out else "interrupted"

    def _epochs(self) -> int:
        return sum(record.epochs for record in self.records)

    def _write(self, status: str) -> None:
        plan, records = self.plan, self.records
        self._tables.write(records)
        self._study.write(records)
        self.summary = write_summary(
            plan, records, status, self.data, self.counts, self._search_ended
        )
