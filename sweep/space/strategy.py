"""The top level of a search space: how to search, rather than what to train."""

from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field

from ssl_lib.config.declare import ONE_OR_MORE, Allowed, Section, setting
from ssl_lib.config.keys import keys_of
from ssl_lib.config.recipes import DEFAULT_RECIPE, RECIPES
from ssl_lib.errors import InputError
from ssl_lib.evaluate.metrics.base import Metric
from ssl_lib.registry import METRICS
from sweep.registry import SAMPLERS, SCHEDULERS

# Made from the tables, so that each name is listed in one place.
RecipeName = Literal[tuple(RECIPES)]  # type: ignore[valid-type]
MetricName = Literal[tuple(METRICS)]  # type: ignore[valid-type]
SamplerName = Literal[tuple(SAMPLERS)]  # type: ignore[valid-type]
SchedulerName = Literal[tuple(SCHEDULERS)]  # type: ignore[valid-type]
MAX_REFERENCES = MAX_PRIOR_RUNS = 100
Encoders = Annotated[
    Annotated[tuple[str, ...], ONE_OR_MORE, Field(max_length=MAX_REFERENCES)] | None,
    Allowed(f"a list of up to {MAX_REFERENCES} encoders"),
]
Sweeps = Annotated[
    Annotated[tuple[str, ...], ONE_OR_MORE, Field(max_length=MAX_PRIOR_RUNS)] | None,
    Allowed(f"a list of up to {MAX_PRIOR_RUNS} sweeps' folders"),
]
UNTRAINED, MAJORITY = "untrained", "majority"  # the references that every sweep has


class Objective(Section):
    name: MetricName | None = setting(None, "What to optimise")  # type: ignore[valid-type]
    goal: Literal["maximize", "minimize"] | None = setting(None, "Default: the metric's own")

    def metric(self, default: str = "knn_top1") -> Metric:
        metric = METRICS[self.name or default]
        return replace(metric, goal=self.goal or metric.goal)


class EarlyTerminate(Section):
    type: SchedulerName | None = setting(None, "`hyperband` runs as ASHA")  # type: ignore[valid-type]
    min_iter: int | None = setting(None, "The epoch of the first rung", ge=1)
    max_iter: int | None = setting(None, "The epoch that `s` counts down from", ge=1, le=10**9)
    s: int | None = setting(None, "How many rungs lie below `max_iter`", ge=1, le=100)
    eta: float = setting(3, "One trial in this many passes a rung", ge=1.1, le=100)

    def check(self) -> None:
        given = (bool(self.min_iter), bool(self.max_iter), bool(self.s))
        if self.model_fields_set and given not in ((True, False, False), (False, True, True)):
            raise InputError("early_terminate needs either min_iter, or max_iter with s.")

    def rungs(self, epochs: int) -> list[int]:
        """The epochs after which a trial of this length may be stopped."""
        rungs = set()
        if self.max_iter and self.s:
            rungs = {int(self.max_iter / self.eta**step) for step in range(1, self.s + 1)}
        elif self.min_iter:
            rung = float(self.min_iter)
            while rung < epochs:
                rungs.add(int(rung))
                rung *= self.eta
        return sorted(rung for rung in rungs if 0 < rung < epochs)


class Budget(Section):
    device_hours: float | None = setting(None, "Of GPUs, or else of cores, for everything", gt=0)


class Resources(Section):
    cpus_per_trial: float | None = setting(None, "CPUs that a trial reserves and uses", ge=0.01)
    gpus_per_trial: float | None = setting(None, "GPUs of a trial, or its share of one", ge=0)
    workers_per_trial: int = setting(1, "Processes that divide a trial's batches", ge=1, le=1024)
    max_concurrent: int | None = setting(None, "At most this many trials at once", ge=1)
    wait_minutes: float = setting(60, "Give up if no node can run anything for this long", gt=0)

    @property
    def wants_gpus(self) -> bool:
        return self.gpus_per_trial != 0

    def check(self) -> None:
        gpus, workers = self.gpus_per_trial, self.workers_per_trial
        if gpus and gpus != workers and max(gpus, workers) > 1:
            raise InputError(
                f"resources.gpus_per_trial is {gpus:g} and resources.workers_per_trial is "
                f"{workers}. Where either is above 1, each worker has one GPU, so make them equal."
            )


class Strategy(Section):
    name: str = setting("sweep", "Names the sweep's folder and W&B group")
    description: str | None = setting(None, "Your own note")
    method: SamplerName = setting("bayes", "How trials are chosen")  # type: ignore[valid-type]
    metric: Objective = Objective()
    run_cap: int | None = setting(None, "At most this many trials", ge=1, le=100_000)
    max_hours: float | None = setting(None, "Start no trial after this long", gt=0)
    budget: Budget = Budget()
    prior_runs: Sweeps = setting(None, "Earlier sweeps' folders that the search learns from")
    seed: int = setting(0, "Seeds the choice of trials", ge=0, le=2**31 - 1)
    early_terminate: EarlyTerminate = EarlyTerminate()
    recipe: RecipeName = setting(DEFAULT_RECIPE, "Named defaults")  # type: ignore[valid-type]
    references: Encoders = setting(None, "Encoders to score as they are, beside the finalists")
    resources: Resources = Resources()
    project: str = setting("ssl-sweep", "The W&B project")
    entity: str | None = setting(None, "The W&B user or team")


STRATEGY_KEYS = keys_of(Strategy)
