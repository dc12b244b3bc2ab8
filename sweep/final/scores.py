"""From the rows of `final.parquet` to each seed's group means, and to estimates over the seeds."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import product
from statistics import fmean
from typing import Any

from ssl_lib.config.corruptions import FOR_TUNING, GROUPS, MEMBERS, SEVERITIES
from ssl_lib.transfer.recipes import METRIC_NAMES, TASKS
from sweep.final.intervals import Estimate, difference_of, mean_of

FINAL_METRICS = ("knn_top1", "top1", "top5")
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

    @property
    def members(self) -> tuple[str, ...]:
        return MEANS[self.benchmark].get(self.group, (self.group,)) if self.group else ()


class FinalScores:
    def __init__(self, finalists: dict[str, Any], rows: list[dict[str, Any]]) -> None:
        self.corruptions, self.severities = finalists["corruptions"], finalists["severities"]
        self._seeds: dict[str, dict[int, dict[tuple[Any, ...], float]]] = defaultdict(dict)
        self._depths: dict[str, str] = {}
        for row in rows:
            is_tuned = row["benchmark"] in TASKS  # a fine-tuning has only one kind of depth
            is_zero = row["depth"] == "zero" and not is_tuned
            key = (
                row["benchmark"],
                row["metric"],
                row.get("corruption"),
                row.get("severity"),
                is_zero,
            )
            self._seeds[row["trial"]].setdefault(row["seed"], {})[key] = row["value"]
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
                (False, True), [("clean", None), *groups], FINAL_METRICS
            )
        )
        return [figure for figure in figures if self.has(figure)] + self.of_transfer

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
        """The figure's value for each seed that has every part of it."""
        severities = [figure.severity] if figure.severity else self.severities
        sets = product(self.asked(figure), severities) if figure.group else [(None, None)]
        keys = [(figure.benchmark, figure.metric, *each, figure.without_depth) for each in sets]
        seeds = self._seeds[trial].values() if keys else ()
        return [fmean(seed[key] for key in keys) for seed in seeds if seed.keys() >= {*keys}]

    def of(self, trial: str, figure: Figure) -> Estimate | None:
        return mean_of(values) if (values := self.values(trial, figure)) else None

    def as_rival(self, trial: str, figure: Figure) -> Figure:
        """The figure to compare with.

        For an encoder with no depth channel, that is its usual one.
        """
        has_none = self.depth(trial) == "none"
        return replace(figure, without_depth=False) if has_none else figure

    def gain(self, trial: str, rival: str, figure: Figure) -> Estimate | None:
        ours, theirs = self.values(trial, figure), self.values(rival, self.as_rival(rival, figure))
        return difference_of(ours, theirs) if ours and theirs else None
