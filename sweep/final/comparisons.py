"""Which encoders are compared, by which figure, and which one to take.

The selection split settles who meets whom. The test split then judges, with one error rate of 5%
shared among all of those comparisons.
"""

from functools import cached_property
from statistics import fmean
from typing import Any

from ssl_lib.evaluate.metrics.base import Metric
from sweep.final.intervals import ERROR_RATE, Estimate
from sweep.final.names import BASELINE, MAJORITY_CLASS
from sweep.final.scores import Figure, FinalScores

VERDICTS = {1: "better", -1: "worse", 0: "unclear"}
ON_TEST = {"knn_balanced": "knn_balanced", "linear_top1": "top1", "linear_balanced": "balanced"}
DOWNLOADS = ("given", "start")  # the kinds of reference that cost nothing and know something

Pair = tuple[str, str]


def headline_figure(searched: Metric, scores: FinalScores) -> Figure:
    """It follows from the search's metric, so it is fixed before any test image is read."""
    untuned = Figure("top1", "c", "usual")
    if searched.needs_corruptions and scores.has(untuned):
        return untuned
    return Figure(ON_TEST.get(searched.name, "knn_top1"))


class Comparisons:
    def __init__(self, finalists: dict[str, Any], scores: FinalScores, searched: Metric) -> None:
        """`finalists` is the content of finalists.json."""
        self.scores, self.figure = scores, headline_figure(searched, scores)
        self._candidates = {each["trial"]: each for each in finalists["entrants"]}
        self._references = {each["trial"]: each for each in finalists.get("references", ())}
        self._runs = {name: each["runs"] for name, each in self._candidates.items()}
        self._runs |= {name: [each] for name, each in self._references.items()}

    def on_selection(self, name: str) -> float | None:
        """A seed that has diverged counts as it does on the test split."""
        runs, metric = self._runs.get(name, ()), self.figure.metric
        values = [run["selection"][metric] for run in runs if run.get("selection")]
        if lost := sum(run.get("status") == "diverged" for run in runs):
            floor = self.on_selection(MAJORITY_CLASS)
            values += [] if floor is None else [min([floor, *values])] * lost
        return fmean(values) if values else None

    def _ranked(self, names: list[str]) -> list[str]:
        return sorted(names, key=lambda name: -(self.on_selection(name) or 0))

    def _has_figure(self, name: str) -> bool:
        return bool(self.scores.values(name, self.figure))

    def are_the_same(self, name: str, other: str) -> bool:
        ours, theirs = ([run["folder"] for run in self._runs[each]] for each in (name, other))
        return ours == theirs

    @cached_property
    def subject(self) -> str | None:
        """The best trial or, without trials, the best reference; None until it can be judged."""
        encoders = self._ranked([name for name in self._references if name != MAJORITY_CLASS])
        first = [*self._candidates, *encoders][:1]
        return (
            first[0] if first and all(map(self._has_figure, [*first, *self._references])) else None
        )

    @cached_property
    def reference(self) -> str | None:
        """The one to beat."""
        others = (x for x in self._references if not self.are_the_same(x, str(self.subject)))
        return next(iter(self._ranked([*others])), None)

    def _of_subject(self, key: str) -> str | None:
        name = self._candidates.get(str(self.subject), {}).get(key)
        is_other = name in self._runs and not self.are_the_same(name, str(self.subject))
        return name if is_other and self._has_figure(name) else None

    @property
    def baseline(self) -> str | None:
        return self._of_subject("versus")

    @property
    def start(self) -> str | None:
        """The reference that is the best trial before its training."""
        return self._of_subject("start")

    @property
    def rivals(self) -> list[str]:
        """The reference to beat and the baseline, the stronger on the selection split first."""
        return (
            self._ranked([*filter(None, [self.baseline, self.reference])]) if self.subject else []
        )

    @cached_property
    def pairs(self) -> list[Pair]:
        """Every comparison that gets a verdict, the answer's first."""
        trials = [name for name in self._candidates if not name.startswith(BASELINE)]
        others = [*self.rivals, self.start, *trials[1:]] if self.subject else []
        named = [(self.subject, other) for other in others]
        named += [(name, self._candidates[name]["versus"]) for name in trials]
        distinct: dict[frozenset[str], Pair] = {}
        for name, rival in named:
            if name and rival and not self.are_the_same(name, rival):
                distinct.setdefault(self._key(name, rival), (name, rival))
        return list(distinct.values())

    def _key(self, *names: str) -> frozenset[str]:
        return frozenset(self._runs[name][0]["folder"] for name in names)

    def gain(self, name: str, rival: str, figure: Figure | None = None) -> Estimate | None:
        figure = figure or self.figure
        return self.scores.gain(name, rival, figure, ERROR_RATE / self._shares(name, rival, figure))

    def _shares(self, name: str, rival: str, figure: Figure) -> int:
        """Bonferroni's divisor. The answer's comparison gets half of the error rate.

        The other figures share another 5%. A sweep of version 0.1.0 keeps its intervals.
        """
        pairs = len(self.pairs)
        if not (self.scores.samples and pairs):
            return 1
        if figure != self.figure:
            return pairs * self.scores.count_other_figures()
        is_first = self._key(name, rival) == self._key(*self.pairs[0])
        return min(pairs, 2) if is_first else max(1, 2 * (pairs - 1))

    def beats_majority(self, name: str) -> bool | None:
        """It only ever withdraws a claim, so it takes no share of the error rate."""
        gain = self.scores.gain(name, MAJORITY_CLASS, self.figure)
        return gain.sign > 0 if gain else None

    def decide(self, best: str | None) -> dict[str, Any] | None:
        """`summary.json`'s answer. `best` is the search's best trial, which may be untested."""
        subject = self.subject if best in (None, self.subject) else None
        if not (subject or best):
            return None
        answer = dict.fromkeys(("versus", "gain", "low", "high", "covers", "detectable", "metric"))
        answer = {"use": subject or best, "verdict": "unclear", "trial": subject or best} | answer
        if not (subject and self.rivals and (gain := self.gain(subject, self.rivals[0]))):
            return answer
        return answer | {
            "use": next(filter(self._is_preferred, self.rivals), subject),
            "verdict": VERDICTS[gain.sign],
            "versus": self.rivals[0],
            "gain": gain.mean,
            **{name: getattr(gain, name) for name in ("low", "high", "covers", "detectable")},
            "metric": self.figure.metric,
        }

    def _is_preferred(self, rival: str) -> bool:
        """Where the test cannot tell, a download wins if the selection split says so."""
        subject = str(self.subject)
        if subject in self._references or rival == MAJORITY_CLASS:
            return False
        sign = gain.sign if (gain := self.gain(subject, rival)) else 0
        is_download = self._references.get(rival, {}).get("kind") in DOWNLOADS
        return sign < 0 or (not sign and is_download and self._ranked([rival, subject])[0] == rival)
