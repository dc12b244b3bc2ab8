"""`summary.json`'s answer: which encoder to take, and whether training has beaten the rest."""

from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from ssl_lib.evaluate.metrics.base import Metric
from sweep.final.intervals import paired_difference

VERDICTS = {1: "better", -1: "worse", 0: "unclear"}


@dataclass(frozen=True)
class Entry:
    """A finalist or a reference, by one figure."""

    name: str
    kind: str  # `trial`, or a reference's
    selection: list[float]  # for each seed
    right: np.ndarray  # (seeds, test images)

    @property
    def on_selection(self) -> float:
        return fmean(self.selection)


def rival_metric(searched: Metric) -> str:
    """The clean figure on which the trial meets the references. It follows from the search's."""
    return "top1" if searched.name == "linear_top1" or searched.needs_corruptions else "knn_top1"


def decide(trial: Entry | None, references: list[Entry], metric: str) -> dict[str, Any]:
    """Compares the best trial with the reference that is best on the selection split.

    With no trial, the selection split picks the best reference, and its runner-up is the rival.
    """
    ranking = sorted(references, key=lambda each: -each.on_selection)
    if trial:
        subject, rival = trial, ranking[0]
    else:
        subject = next(each for each in ranking if each.kind != "majority")
        rival = next(each for each in ranking if each is not subject)
    gain = paired_difference(subject.right, rival.right)
    # Where the test cannot tell, a download that costs nothing wins if the selection split says so.
    is_ahead = rival.kind != "untrained" and rival.on_selection >= subject.on_selection
    rival_wins = gain.sign < 0 or (gain.sign == 0 and is_ahead)
    takes_rival = trial and rival_wins and rival.kind != "majority"
    return {
        "use": rival.name if takes_rival else subject.name,
        "verdict": VERDICTS[gain.sign],
        "versus": rival.name,
        "gain": gain.mean,
        "low": gain.low,
        "high": gain.high,
        "trial": subject.name,
        "metric": metric,
    }


def current_answer(finalists: dict[str, Any], best: str | None) -> dict[str, Any] | None:
    """That of `finalists.json`, unless the `best` trial has not been tested against references."""
    answer = finalists.get("answer")
    if best is None or (answer and answer["trial"] == best):
        return answer
    unknown = dict.fromkeys(("versus", "gain", "low", "high", "metric"))
    return {"use": best, "verdict": "unclear", "trial": best} | unknown
