"""Which encoders are compared, by which figure, and which one to take.

The selection split settles who meets whom. The test split then judges, with one error rate of 5%
shared among all of those comparisons.
"""

from dataclasses import replace
from functools import cached_property
from statistics import fmean
from typing import Any

from ssl_lib.evaluate.metrics.base import Metric
from ssl_lib.evaluate.predictions import BALANCED
from sweep.final.intervals import ERROR_RATE, Estimate
from sweep.final.names import BASELINE, MAJORITY_CLASS, UNTRAINED_NETWORK
from sweep.final.scores import Figure, FinalScores

VERDICTS = {1: "better", -1: "worse", 0: "unclear"}
ON_TEST = {"knn_balanced": "knn_balanced", "linear_top1": "top1", "linear_balanced": "balanced"}
DOWNLOADS = ("given", "start")  # the kinds of reference that cost nothing and know something
FIRST_SHARE = 0.8  # of the error rate, for the comparison that the answer rests on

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
        first = [*self._candidates, *sorted(encoders, key=UNTRAINED_NETWORK.__eq__)][:1]
        return (
            first[0] if first and all(map(self._has_figure, [*first, *self._references])) else None
        )

    @cached_property
    def references(self) -> list[str]:
        """The one to beat. If that is the majority class, the best encoder follows it."""
        others = (x for x in self._references if not self.are_the_same(x, str(self.subject)))
        ranking = self._ranked([*others])
        return ranking[: 1 + (ranking[:1] == [MAJORITY_CLASS])]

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
        """All that the answer compares with, the strongest on the selection split first."""
        named = [self.baseline, *self.references, self.start] if self.subject else []
        return self._ranked([*dict.fromkeys(filter(None, named))])

    @cached_property
    def pairs(self) -> list[Pair]:
        """Every comparison that gets a verdict, the answer's first."""
        trials = [name for name in self._candidates if not name.startswith(BASELINE)]
        others = [*self.rivals, *trials[1:]] if self.subject else []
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
        return self.scores.gain(name, rival, figure, self._error_rate(name, rival, figure))

    def _error_rate(self, name: str, rival: str, figure: Figure) -> float:
        """The other figures share another 5%. A sweep of version 0.1.0 keeps its intervals."""
        pairs = len(self.pairs)
        if not (self.scores.samples and pairs):
            return ERROR_RATE
        if figure != self.figure:
            return ERROR_RATE / (pairs * self.scores.count_other_figures())
        return self._error_rates.get(self._key(name, rival), self._later_share)

    @property
    def _later_share(self) -> float:
        return ERROR_RATE * (1 - FIRST_SHARE) / max(1, len(self.pairs) - 1)

    @cached_property
    def _error_rates(self) -> dict[frozenset[str], float]:
        """Wiens' fallback procedure. The first pair gets the most, and the others share the rest.

        A pair that gets a verdict passes its rate on to the next.
        """
        rates, rate = {}, ERROR_RATE * (FIRST_SHARE if len(self.pairs) > 1 else 1)
        for pair in self.pairs:
            rates[self._key(*pair)] = rate
            gain = self.scores.gain(*pair, self.figure, rate)
            rate = self._later_share + (rate if gain and gain.sign else 0)
        return rates

    def beats_majority(self, name: str) -> bool | None:
        """It only ever withdraws a claim, so it takes no share of the error rate.

        A balanced figure is vague if a class has few test images, so its plain twin will do too.
        """
        plain = replace(self.figure, metric=BALANCED.get(self.figure.metric, self.figure.metric))
        gains = [self.scores.gain(name, MAJORITY_CLASS, each) for each in (self.figure, plain)]
        return any(gain.sign > 0 for gain in gains if gain) if gains[0] else None

    def decide(self, best: str | None) -> dict[str, Any] | None:
        """`summary.json`'s answer. `best` is the search's best trial, which may be untested."""
        subject = self.subject if best in (None, self.subject) else None
        if not (subject or best):
            return None
        answer = dict.fromkeys(("versus", "gain", "low", "high", "covers", "detectable", "metric"))
        answer["beats_majority"] = self.beats_majority(subject) if subject else None
        answer = {"use": subject or best, "verdict": "unclear", "trial": subject or best} | answer
        if not (subject and self.rivals):
            return answer
        preferred = self._preferred_rivals()
        versus = [*preferred, *self.rivals][0]
        if not (gain := self.gain(subject, versus)):
            return answer
        return answer | {
            "use": [*preferred, subject][0],
            "verdict": VERDICTS[min(gain.sign, int(answer["beats_majority"] is not False))],
            "versus": versus,
            "gain": gain.mean,
            **{name: getattr(gain, name) for name in ("low", "high", "covers", "detectable")},
            "metric": self.figure.metric,
        }

    def _preferred_rivals(self) -> list[str]:
        """Those that beat the best trial, and then downloads that tie with it but lead on the
        selection split. An untrained network is the last resort.
        """
        subject, signs = str(self.subject), {}
        for rival in self.rivals if subject in self._candidates else ():
            has_weights = any(run.get("status") != "diverged" for run in self._runs[rival])
            sign = gain.sign if (gain := self.gain(subject, rival)) else 0
            is_download = self._references.get(rival, {}).get("kind") in DOWNLOADS
            leads = is_download and self._ranked([rival, subject])[0] == rival
            if has_weights and rival != MAJORITY_CLASS and (sign < 0 or (leads and not sign)):
                signs[rival] = sign
        return sorted(signs, key=lambda rival: (rival == UNTRAINED_NETWORK, signs[rival]))
