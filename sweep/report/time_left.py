"""How long a sweep has to go, from the speed of its trials so far."""

import heapq
import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import Any

from sweep.records.trials import UNFINISHED, Record
from sweep.search.promotion import length_of
from sweep.space.strategy import EarlyTerminate


def seconds_left(
    records: list[Record],
    final_runs: list[Record],
    pruning: EarlyTerminate,
    progress: Mapping[str, Any],
    has_searched: bool,
) -> float | None:
    """Of training, in the search and on the finalists' new seeds. None until an epoch is timed.

    `final_runs` are those that have begun.
    """
    if not (timed := [record for record in (*records, *final_runs) if record.epochs]):
        return None
    per_epoch = sum(record.seconds for record in timed) / sum(record.epochs for record in timed)
    pace = Pace(per_epoch, round(fmean(map(length_of, timed))), progress.get("slots", 1))
    finals = pace.whole_runs(final_runs, progress.get("final_runs", 0))
    if has_searched:
        return finals

    cap = progress.get("trials")
    search = pace.search(records, cap or 0, pruning)
    if "last_start_at" in progress:
        until = max(0, progress["last_start_at"] - progress["updated"])
        limit = max(until and until + pace.full_run, pace.whole_runs(records, 0))
        search = min(search, limit) if cap else limit
    return search + finals


@dataclass(frozen=True)
class Pace:
    per_epoch: float  # seconds
    epochs: int  # of a whole run
    slots: int

    @property
    def full_run(self) -> float:
        return self.per_epoch * self.epochs

    def whole_runs(self, begun: list[Record], planned: int) -> float:
        """Until the last of these ends, if each goes to the slot that is free first."""
        unfinished = [self._to_finish(record) for record in begun if record.status in UNFINISHED]
        ends = [0.0] * self.slots
        for seconds in unfinished + [self.full_run] * (planned - len(begun)):
            heapq.heapreplace(ends, ends[0] + seconds)
        return max(ends)

    def search(self, records: list[Record], trials: int, pruning: EarlyTerminate) -> float:
        """With pruning, one trial in `eta` is taken to pass each rung."""
        if not (rungs := pruning.rungs(self.epochs)):
            return self.whole_runs(records, trials)
        epochs, reaching = 0, float(max(trials, len(records)))
        for low, high in pairwise([0, *rungs, self.epochs]):
            going_on = [x for x in records if x.status in UNFINISHED and low <= x.epochs < high]
            ended = [x for x in records if (x.epochs > low or not low) and x not in going_on]
            to_come = max(1, math.floor(reaching)) - len(going_on) - len(ended)
            epochs += max(0, to_come) * (high - low) + sum(high - x.epochs for x in going_on)
            reaching /= pruning.eta
        # The winner's own epochs cannot be shared among the slots.
        winners = self.epochs - max((record.epochs for record in records), default=0)
        return self.per_epoch * max(epochs / self.slots, winners)

    def _to_finish(self, record: Record) -> float:
        per_epoch = record.seconds / record.epochs if record.epochs else self.per_epoch
        return per_epoch * (length_of(record) - record.epochs)
