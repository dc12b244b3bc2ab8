"""Keeps the derived files in step with a running search, and writes them once more at its end."""

import time
from typing import Any

from sweep.caches.filling import Counts
from sweep.plan import Plan
from sweep.records import Record
from sweep.search.study import write_study
from sweep.tables import write_summary, write_tables

MIN_PAUSE = 30.0  # seconds between rewrites
DUTY = 0.02  # the most of the driver's time that they may take


class Outputs:
    def __init__(
        self, plan: Plan, records: list[Record], data: dict[str, Any], cache: Counts
    ) -> None:
        self.plan, self.records, self.data, self.cache = plan, records, data, cache
        self._due = 0.0

    def __call__(self, record: Record) -> None:
        started = time.monotonic()
        if started >= self._due:
            self.write("running")
            self._due = started + max(MIN_PAUSE, (time.monotonic() - started) / DUTY)

    def write(self, status: str) -> dict[str, Any]:
        plan = self.plan
        write_tables(plan, self.records)
        write_study(plan.out, plan.space, plan.metric, self.records)
        return write_summary(plan, self.records, status, self.data, self.cache)
