"""From the rows of `final.parquet` to each seed's means over sets, and on to estimates."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import product
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from ssl_lib.config.corruptions import FOR_TUNING, GROUPS, MEMBERS, SEVERITIES
from ssl_lib.evaluate.predictions import BALANCED, FINAL_METRICS
from ssl_lib.evaluate.shots import DRAWS
from ssl_lib.transfer.recipes import METRIC_NAMES, TASKS
from sweep.final.hits import Row, unpack
from sweep.final.intervals import ERROR_RATE, Estimate, Sample, Scores, difference_of, mean_of
from sweep.final.names import MAJORITY_CLASS

SHOTS = "shots"  # the benchmark of the few-shot figures
USUAL = tuple(name for name in MEMBERS["c"] if name not in FOR_TUNING)
MEANS = {  # benchmark → group → its corruptions
    "c": {"all": MEMBERS["c"], "usual": USUAL, "tuning": FOR_TUNING, **GROUPS["c"]},
    "3dcc": {"all": MEMBERS["3dcc"], **GROUPS["3dcc"]},
}


@dataclass(frozen=True)
class Figure:
    metric: str = "top1"
    benchmark: str = "clean"
    group: str | None = None  # of `MEANS`, or one corruption
    severity: int | None = None  # by default, the mean of all
    without_depth: bool = False
    shots: int | None = None

    @property
    def members(self) -> tuple[str, ...]:
        return MEANS[self.benchmark].get(self.group, (self.group,)) if self.group else ()


class Seed(NamedTuple):
    """One run's figure, with the rows that it is the mean of."""

    value: float
    rows: list[Row]

    @property
    def sample(self) -> str | None:
        names = {row.get("sample") if row.get("hits") else None for row in self.rows}
        return names.pop() if len(names) == 1 else None


class FinalScores:
    def __init__(
        self, finalists: dict[str, Any], rows: list[Row], samples: dict[str, Sample] | None = None
    ) -> None:
        """`samples` are the test images by name. A sweep of version 0.1.0 has none."""
        self.corruptions, self.severities = finalists["corruptions"], finalists["severities"]
        self.samples = samples or {}
        self.metrics = [x for x in FINAL_METRICS if any(row["metric"] == x for row in rows)]
        self.shots = sorted({row["shots"] for row in rows if row.get("shots")})
        self._runs = {each["trial"]: each["runs"] for each in finalists.get("entrants", ())}
        self._runs |= {each["trial"]: [each] for each in finalists.get("references", ())}
        self._seeds: dict[str, dict[int, dict[tuple[Any, ...], Row]]] = defaultdict(dict)
        self._scores: dict[tuple[str, Figure], Scores | None] = {}
        self._depths: dict[str, str] = {}
        self._has_zero_depth = False
        for row in rows:
            is_tuned = row["benchmark"] in TASKS  # a fine-tuning has only one kind of depth
            is_zero = row["depth"] == "zero" and not is_tuned
            parts = (SHOTS, "draw") if row["benchmark"] == SHOTS else ("corruption", "severity")
            key = row["benchmark"], row["metric"], *map(row.get, parts), is_zero
            self._seeds[row["trial"]].setdefault(row["seed"], {})[key] = row
            self._has_zero_depth |= is_zero
            if not (is_zero or is_tuned):
                self._depths[row["trial"]] = row["depth"]
        measured = {(row["benchmark"], row["metric"]) for row in rows}
        self.of_transfer = [
            Figure(metric, task)
            for task, metric in product(TASKS, METRIC_NAMES)
            if (task, metric) in measured
        ]

    @property
    def figures(self) -> list[Figure]:
        """The clean figures, those of each corruption group that was at least partly run, and
        transfer's.
        """
        groups = [(benchmark, group) for benchmark in MEANS for group in MEANS[benchmark]]
        figures = (
            Figure(metric, benchmark, group, without_depth=zero)
            for zero, (benchmark, group), metric in product(
                (False, True), [("clean", None), *groups], self.metrics
            )
        )
        return [figure for figure in figures if self.has(figure)] + self.of_transfer

    def count_other_figures(self) -> int:
        """Those beside the headline figure that the report gives verdicts on."""
        groups = [("c", "all"), ("c", "usual"), ("3dcc", "all")]
        corrupted = sum(self.has(Figure("top1", *each)) for each in groups)
        tasks = len({figure.benchmark for figure in self.of_transfer})
        return max(1, len(self.metrics) - 1 + corrupted + tasks + self._has_zero_depth)

    def has(self, figure: Figure) -> bool:
        return not figure.group or bool(self.asked(figure))

    def asked(self, figure: Figure) -> list[str]:
        return [name for name in figure.members if name in self.corruptions]

    def is_complete(self, figure: Figure) -> bool:
        every_severity = not figure.group or len(self.severities) == len(SEVERITIES)
        return every_severity and len(self.asked(figure)) == len(figure.members)

    def depth(self, trial: str, figure: Figure | None = None) -> str | None:
        own = self._depths.get(trial)
        is_dropped = figure in self.of_transfer and own != "none"
        return "zero" if is_dropped or (figure and figure.without_depth) else own

    def values(self, trial: str, figure: Figure) -> list[float]:
        """The figure's value for each seed that has every part of it, or has diverged."""
        return [seed.value for seed in self._with_diverged(trial, figure)]

    def _measured(self, trial: str, figure: Figure) -> list[Seed]:
        severities = [figure.severity] if figure.severity else self.severities
        sets: Any = product(self.asked(figure), severities) if figure.group else [(None, None)]
        sets = product([figure.shots], range(DRAWS)) if figure.shots else sets
        keys = [(figure.benchmark, figure.metric, *each, figure.without_depth) for each in sets]
        whole = (seed for seed in self._seeds[trial].values() if keys and seed.keys() >= {*keys})
        return [
            Seed(fmean(seed[key]["value"] for key in keys), [seed[key] for key in keys])
            for seed in whole
        ]

    def _with_diverged(self, trial: str, figure: Figure) -> list[Seed]:
        """A seed that has diverged scores as the majority class, or as the worst other if lower.

        After fine-tuning it scores 0.
        """
        seeds, runs = self._measured(trial, figure), self._runs.get(trial, ())
        tuned = (run.get("transfer", {}).get(figure.benchmark, {}) for run in runs)
        lost = sum(each.get("status") == "diverged" for each in (*runs, *tuned))
        if not (lost and self.samples) or (figure.without_depth and not seeds):
            return seeds
        if figure.benchmark in TASKS:
            return seeds + [Seed(0, [])] * lost
        guessing = self._measured(MAJORITY_CLASS, replace(figure, without_depth=False))
        alike = [x for x in guessing if all(x.sample == seed.sample for seed in seeds)]
        return seeds + sorted(seeds + alike, key=lambda seed: seed.value)[:1] * lost

    def _scores_of(self, trial: str, figure: Figure) -> Scores | None:
        if (key := (trial, figure)) not in self._scores:
            seeds = self._with_diverged(trial, figure)
            self._scores[key] = self._gathered(seeds, figure) if seeds else None
        return self._scores[key]

    def _gathered(self, seeds: list[Seed], figure: Figure) -> Scores:
        values, (name, *others) = [seed.value for seed in seeds], {seed.sample for seed in seeds}
        if others or not name:
            return Scores(values)
        sample = self.samples[name]
        hits = [unpack(row["hits"], len(sample.labels)) for seed in seeds for row in seed.rows]
        return Scores(values, sample, np.mean(hits, axis=0), figure.metric in BALANCED)

    def of(self, trial: str, figure: Figure) -> Estimate | None:
        if not (scores := self._scores_of(trial, figure)):
            return None
        return Estimate(scores.seeds[0]) if trial == MAJORITY_CLASS else mean_of(scores)

    def as_rival(self, trial: str, figure: Figure) -> Figure:
        """The figure to compare with. For an encoder with no depth channel, its usual one."""
        has_none = self.depth(trial) in ("none", None)
        return replace(figure, without_depth=False) if has_none else figure

    def gain(
        self, trial: str, rival: str, figure: Figure, error_rate: float = ERROR_RATE
    ) -> Estimate | None:
        ours = self._scores_of(trial, figure)
        theirs = self._scores_of(rival, self.as_rival(rival, figure))
        return difference_of(ours, theirs, error_rate) if ours and theirs else None
