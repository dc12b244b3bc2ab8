"""What a budget buys, from the sweep's counts of operations and one measured rate.

A sweep is charged for every device that its trials can use, for as long as it runs, busy or not.
"""

import math
from dataclasses import dataclass
from statistics import fmean

from ssl_lib.errors import InputError
from sweep.planning.cost import Cost
from sweep.space.space import Space
from sweep.terminal import count

# In seconds, what no count of operations shows.
STARTING, REPORTING = 30, 10  # Ray and its first workers; the timings and the report
SCORING = 10  # one encoder's process, probes and few-shot tests
DECODING = 0.01  # one image, on one core
MARGIN = 1.2  # on the least budget, since the step is timed anew by the next command


@dataclass(frozen=True)
class BudgetPlan:
    """Its times are seconds on the clock."""

    space: Space
    cost: Cost
    slots: int  # trials that run at once
    devices: float  # that those reserve together
    device: str  # GPU or core
    seconds_per_flop: float  # in one slot
    spent: float  # by earlier commands

    @property
    def total(self) -> float:
        return 3600 * (self.space.device_hours or 0) / self.devices

    @property
    def full_run(self) -> float:
        return self.cost.run_flops * self.seconds_per_flop

    @property
    def caches(self) -> float:
        work = self.cost.caches
        on_cores = work.core_seconds + DECODING * work.images.total()
        return STARTING + (work.flops * self.seconds_per_flop + on_cores) / self.slots

    def finals(self, full_runs: list[float]) -> float:
        """The final evaluation's time, given that of each group's finalist's training."""
        cost, full_run = self.cost, fmean(full_runs)
        if not cost.encoders:
            return REPORTING
        rate = full_run / cost.run_flops if cost.run_flops else self.seconds_per_flop
        testing = rate * (cost.flops["evaluating"] + cost.flops["fine-tuning"]) / cost.encoders
        scored = cost.encoders + len(self.space.strategy.references or ()) + 1
        training = max(self._turns(cost.trained_again) * full_run, *full_runs)
        testing = self._turns(cost.encoders) * testing + self._turns(scored) * SCORING
        return training * bool(cost.trained_again) + testing + REPORTING

    def _turns(self, jobs: int) -> int:
        return math.ceil(jobs / self.slots)

    def hours(self, seconds: float) -> str:
        return f"{seconds * self.devices / 3600:.3g} {self.device} hours"

    def check(self) -> None:
        groups, finals = len(self.space.groups), self.finals([self.full_run])
        if (least := self.caches + self._turns(groups) * self.full_run + finals) <= self.total:
            return
        raise InputError(
            f"budget.device_hours is {self.space.device_hours:g}, which is too little for one trial"
            f"{' of each group' * (groups > 1)} on {count(round(self.devices), self.device)}. The "
            f"least that would do is {self.hours(MARGIN * least)}, of which the caches take "
            f"{self.hours(self.caches)} and the final evaluation {self.hours(finals)}. Fewer "
            "train.epochs, eval.seeds or resources.max_concurrent need less."
        )

    def describe(self) -> list[str]:
        finals = self.finals([self.full_run])
        search = max(0, self.total - self.spent - self.caches - finals)
        lines = [
            f"{self.hours(self.total)}, which last {self.total / 60:,.0f} min on "
            f"{count(round(self.devices), self.device)}",
            f"about {self.caches / self.total:.0%} for the caches, {search / self.total:.0%} for "
            f"the search and {finals / self.total:.0%} for the final evaluation",
        ]
        lines += [f"{self.hours(self.spent)} have been spent already"] * bool(self.spent)
        if not self.full_run:
            return lines
        runs = search * self.slots / self.full_run
        trials = runs * self.cost.run_flops * self.cost.trials / self.cost.flops["the search"]
        trials = min(round(trials), self.space.run_cap or math.inf)
        return [
            *lines,
            f"by a measured step, a full run takes about {self.full_run / 60:,.1f} min, so the "
            f"search has {runs:,.1f} of those, for roughly {count(int(trials), 'trial')}",
        ]
