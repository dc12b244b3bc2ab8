"""Keeps a sweep to its budget: times a step, counts what is spent, and sets the deadline."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from statistics import fmean

from ssl_lib.config.settings import Config
from ssl_lib.io.storage import Folder
from sweep.cluster.resources import Slots
from sweep.final.job import Job
from sweep.planning.budget import BudgetPlan
from sweep.planning.cost import Cost
from sweep.planning.flops import forward_flops
from sweep.planning.plan import Plan
from sweep.records.folder import SPENT, STEP_TIME
from sweep.records.trials import Record, load_records
from sweep.search.promotion import Deadline, length_of
from sweep.terminal import say

MOST_TIMED = 4  # backbones
PASSES = 3  # a step's operations, in forward passes
SAVING = 10  # seconds between saves of what has been spent


@dataclass(frozen=True)
class StepTimingJob(Job):
    configs: list[Config]
    out: Folder

    @classmethod
    def of(cls, plan: Plan) -> "StepTimingJob":
        distinct = {config.model.architecture: config for config in plan.space.corner_configs}
        return cls([*map(plan.data.with_pixels, distinct.values())][:MOST_TIMED], plan.out)

    @property
    def config(self) -> Config:  # type: ignore[override]
        return self.configs[0]

    def seconds_per_flop(self, device: str) -> float:
        import torch

        from ssl_lib.train.step_timing import seconds_per_view

        on = torch.device(device)
        return fmean(seconds_per_view(x, on) / (PASSES * forward_flops(x)) for x in self.configs)

    def work(self, device: str) -> None:
        self.out.write_json(STEP_TIME, {"seconds_per_flop": self.seconds_per_flop(device)})


def plan_budget(plan: Plan, cost: Cost, slots: Slots, seconds_per_flop: float) -> BudgetPlan:
    """Says what it buys, and refuses one that is too small to begin with."""
    devices, device = slots.count * (slots.gpus or slots.cpus), "GPU" if slots.gpus else "core"
    rate = seconds_per_flop / slots.workers
    stored = plan.out.read_json(SPENT)["device_hours"] if plan.out.has(SPENT) else 0
    records = load_records(plan.out)
    # A sweep that had no budget has still paid for its trials.
    spent = max(3600 * stored / devices, sum(record.seconds for record in records) / slots.count)
    budget = BudgetPlan(plan.space, cost, slots.count, devices, device, rate, spent)
    if not records:
        budget.check()
    for number, line in enumerate(budget.describe()):
        say("Budget" * (not number), line)
    return budget


class Spending:
    """What all of a sweep's commands have spent. `spent.json` carries it from one to the next."""

    def __init__(self, plan: Plan, budget: BudgetPlan, started: float) -> None:
        """`started` is when this command began, by `time.monotonic`."""
        self.out, self.metric, self.budget, self._started = plan.out, plan.metric, budget, started

    @property
    def seconds(self) -> float:
        return self.budget.spent + time.monotonic() - self._started

    def deadline(self, records: list[Record]) -> Deadline:
        left = self.budget.total - self.seconds - self.budget.finals(self._full_runs(records))
        return Deadline(left, self.budget.slots)

    def _full_runs(self, records: list[Record]) -> list[float]:
        """The time of each group's finalist: that of its best trial or its furthest, if longer."""
        groups = defaultdict(list)
        for record in records:
            if record.epochs and record.history and record.status != "diverged":
                groups[repr(record.group(self.budget.space.compared))].append(record)

        def longer(group: list[Record]) -> float:
            group = sorted(group, key=lambda record: -record.score(self.metric))
            leaders = group[0], max(group, key=lambda record: record.epochs)
            return max(each.seconds / each.epochs * length_of(each) for each in leaders)

        return [*map(longer, groups.values())] or [self.budget.full_run]

    @contextmanager
    def counting(self) -> Iterator[None]:
        """Saves from a thread, so that a killed command has paid for all but its last seconds."""
        ended = threading.Event()

        def keep_saving() -> None:
            while not ended.wait(SAVING):
                with suppress(OSError):  # the sweep's own writes report a broken disk
                    self._save()

        (thread := threading.Thread(target=keep_saving, daemon=True)).start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
            self._save()
        say("Spent", f"{self.budget.hours(self.seconds)}, of {self.budget.space.device_hours:g}")

    def _save(self) -> None:
        self.out.write_json(SPENT, {"device_hours": self.seconds * self.budget.devices / 3600})
