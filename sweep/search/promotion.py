"""What a free worker does next: resume a paused trial, or start a new one.

It is a pure function of the records and of the time that is left.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from itertools import groupby

from ssl_lib.evaluate.metrics.base import Metric
from sweep.records.ranking import ranked_at
from sweep.records.trials import UNFINISHED, Record
from sweep.registry import SCHEDULERS
from sweep.space.space import Params
from sweep.space.strategy import EarlyTerminate

FOR_FINISHING = 0.2  # the share of a budget in which no new trial starts, if trials pause


@dataclass(frozen=True)
class Deadline:
    seconds_left: float
    slots: int = 1  # trials that run at once


DeadlineOf = Callable[[list[Record]], Deadline]


@dataclass(frozen=True)
class Promoter:
    settings: EarlyTerminate
    metric: Metric
    group_of: Callable[[Record], Hashable]  # a trial vies only with those of its own
    groups: int = 1

    def next_trial(
        self, records: list[Record], propose: Callable[[], Params | None], deadline: Deadline | None
    ) -> Record | Params | None:
        if self.has_time_for_new(records, deadline):
            if record := self.promotion(records, deadline, is_closing=False):
                return record
            if (params := propose()) is not None:
                return params
        return self.promotion(records, deadline, is_closing=True)

    def has_time_for_new(self, records: list[Record], deadline: Deadline | None) -> bool:
        """A new trial must leave the time to finish each group's best."""
        if not deadline or len(records) < self.groups:
            return True
        spent, epochs = (sum(getattr(x, name) for x in records) for name in ("seconds", "epochs"))
        per_epoch, length = spent / max(epochs, 1), max(map(length_of, records))
        first = [*self.settings.rungs(length), length][0]
        finishing = per_epoch * (length - first) * math.ceil(self.groups / deadline.slots)
        share = FOR_FINISHING * (spent / deadline.slots + deadline.seconds_left) * (first < length)
        return deadline.seconds_left > 0 and (
            deadline.seconds_left >= per_epoch * first + max(finishing, share)
        )

    def promotion(
        self, records: list[Record], deadline: Deadline | None, is_closing: bool
    ) -> Record | None:
        """`is_closing` says that no new trial will start."""

        def finishers(group: list[Record]) -> int:
            return sum(record.status in ("completed", *UNFINISHED) for record in group)

        for group in sorted(self._grouped(records), key=finishers):
            paused = self._paused(group)
            in_time = [x for x in paused if not deadline or to_finish(x) <= deadline.seconds_left]
            # With a budget, the long last stretch waits until all the contenders are known.
            waits = bool(deadline) and not is_closing
            earned = (x for x in self._earned(in_time, group) if not (waits and self._is_last(x)))
            if record := next(earned, None):
                return record
            if is_closing and paused and not finishers(group):
                return paused[0]
            if is_closing and in_time:
                standings = self._standings(group)
                best = min(in_time, key=lambda record: standings[record.trial])
                is_quiet = not any(record.status in UNFINISHED for record in group)
                # What is left of a budget goes to the next best. Otherwise, only a rung's best.
                if deadline or (is_quiet and not standings[best.trial]):
                    return best
        return None

    def least_promising(self, records: list[Record]) -> list[Record]:
        """The paused trials, the worst first, but not the best at any rung."""
        standings = {k: v for x in self._grouped(records) for k, v in self._standings(x).items()}
        others = [record for record in records if standings.get(record.trial)]
        return sorted(others, key=lambda record: -standings[record.trial])

    def _grouped(self, records: list[Record]) -> list[list[Record]]:
        groups = defaultdict(list)
        for record in records:
            groups[self.group_of(record)].append(record)
        return list(groups.values())

    def _paused(self, group: list[Record]) -> list[Record]:
        """The furthest first, and at each rung the best."""
        paused = (record for record in group if record.is_paused)
        return sorted(paused, key=lambda record: (-record.epochs, -record.score(self.metric)))

    def _earned(self, paused: list[Record], group: list[Record]) -> Iterator[Record]:
        """The best at each rung, if the scheduler now lets it go on."""
        should_prune = SCHEDULERS[self.settings.type or "hyperband"]
        for _, (best, *_) in groupby(paused, lambda record: record.epochs):
            if not should_prune(best, group, self.metric, self.settings):
                yield best

    def _is_last(self, record: Record) -> bool:
        return record.epochs >= self.settings.rungs(length_of(record))[-1]

    def _standings(self, group: list[Record]) -> dict[str, float]:
        """For each paused trial, the share of those that reached its rung and did better."""
        standings = {}
        for rung in {record.epochs for record in group if record.is_paused}:
            there = ranked_at(group, self.metric, rung)
            for place, record in enumerate(there):
                if record.is_paused and record.epochs == rung:
                    standings[record.trial] = place / len(there)
        return standings


def length_of(record: Record) -> int:
    return record.settings["train.epochs"]


def to_finish(record: Record) -> float:
    """In seconds, at its own rate."""
    return record.seconds / record.epochs * (length_of(record) - record.epochs)
