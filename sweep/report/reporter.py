"""Keeps the derived files in step with a running search, and writes them once more at its end."""

from typing import Any

from sweep.caches.filling import Counts
from sweep.planning.plan import Plan
from sweep.records.throttle import Throttle
from sweep.records.trials import Record
from sweep.report.results import write_summary, write_tables
from sweep.search.study import write_study


class Outputs:
    def __init__(
        self, plan: Plan, records: list[Record], data: dict[str, Any], cache: Counts
    ) -> None:
        self.plan, self.records, self.data, self.cache = plan, records, data, cache
        self.search_ended, self._throttle = False, Throttle()

    def __call__(self, record: Record) -> None:
        self._throttle.run_if_due(lambda: self.write("running"))

    def write(self, status: str) -> dict[str, Any]:
        plan = self.plan
        write_tables(plan, self.records)
        write_study(plan.out, plan.space, plan.metric, self.records)
        return write_summary(plan, self.records, status, self.data, self.cache, self.search_ended)
