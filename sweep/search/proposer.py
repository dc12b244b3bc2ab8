"""Chooses the next trial's parameters, never the same configuration twice."""

from collections.abc import Iterator

import numpy as np
import optuna
from optuna.trial import TrialState

from ssl_lib.evaluate.metrics.base import Metric
from sweep.records.trials import UNFINISHED, Record
from sweep.search.study import curve, distributions, values
from sweep.space.parameters import Range, as_label
from sweep.space.space import Params, Space, identity

TPE_TRIES, RANDOM_TRIES = 10, 200  # before giving up on a source that repeats itself


class Proposer:
    """Gives each compared group an equal share of the trials, and a search of its own."""

    def __init__(self, space: Space, metric: Metric, records: list[Record]) -> None:
        self.space, groups = space, space.groups
        tried: set[str] = set()
        share, seed = (
            (space.run_cap or 40 * len(groups)) // len(groups),
            space.strategy.seed + len(records),
        )
        self.searches = {
            self._label(group): GroupSearch(space.within(group), metric, tried, share, seed)
            for group in groups
        }
        self._open = list(groups)
        for record in records:
            self.started(record)
            if record.status not in UNFINISHED:
                self.finished(record)

    def propose(self) -> Params | None:
        """For the group that has had the fewest trials; None when all are exhausted."""
        while self._open:
            group = min(self._open, key=lambda each: self.searches[self._label(each)].trials)
            if (params := self.searches[self._label(group)].propose()) is not None:
                return {name: (group | params)[name] for name in self.space.parameters}
            self._open.remove(group)
        return None

    def started(self, record: Record) -> None:
        self.searches[self._label(record.params)].started(record)

    def finished(self, record: Record) -> None:
        self.searches[self._label(record.params)].finished(record)

    def _label(self, params: Params) -> tuple[object, ...]:
        return tuple(as_label(params[name]) for name in self.space.compared)


class GroupSearch:
    """Keeps an Optuna study in memory, replayed from the records."""

    def __init__(
        self, space: Space, metric: Metric, tried: set[str], share: int, seed: int
    ) -> None:
        self.space, self.metric, self.tried = space, metric, tried
        self.distributions = distributions(space)
        self.random_trials = int(np.clip(share // 4, 3, 10))
        # The constant liar keeps trials that run side by side from being proposed alike.
        sampler = optuna.samplers.TPESampler(n_startup_trials=0, constant_liar=True, seed=seed)
        self.metrics = [metric, *space.other_metrics]
        self.study = optuna.create_study(sampler=sampler, directions=[m.goal for m in self.metrics])
        self.running: dict[str, optuna.Trial] = {}
        self.trials = self.told = 0

    def propose(self) -> Params | None:
        """None when the space is exhausted."""
        fresh = (p for p in self._candidates() if identity(self.space.config(p)) not in self.tried)
        return next(fresh, None)

    def _candidates(self) -> Iterator[Params]:
        method = self.space.strategy.method
        if method == "bayes" and self.trials >= self.random_trials and self.told >= 2:
            yield from (self._ask_tpe() for _ in range(TPE_TRIES))
        if method != "grid":
            # Every group draws the same values, so that none is luckier than another.
            rng = np.random.default_rng((self.space.strategy.seed, self.trials))
            yield from (self.space.draw(rng) for _ in range(RANDOM_TRIES))
        yield from (p for name, p in (self.space.grid or {}).items() if name not in self.tried)

    def _ask_tpe(self) -> Params:
        # Withdrawn at once. If it is taken, `started` enters it with the values that really run.
        asked = self.study.ask(self.distributions)
        self.study.tell(asked, state=TrialState.FAIL)
        params = {}
        for name, each in self.space.parameters.items():
            value = asked.params[name]
            if isinstance(each, Range):
                params[name] = each.snap(value)
            else:
                params[name] = next(choice for choice in each.values if as_label(choice) == value)
        return params

    def started(self, record: Record) -> None:
        self.tried.add(identity(self.space.config(record.params)))
        self.trials += 1
        self.study.enqueue_trial({name: as_label(value) for name, value in record.params.items()})
        self.running[record.trial] = self.study.ask(self.distributions)

    def finished(self, record: Record) -> None:
        trial = self.running.pop(record.trial)
        self.told += 1
        # With several metrics Optuna takes no curve, so a pruned trial enters with what it reached.
        if record.status == "completed" or (record.status == "pruned" and len(self.metrics) > 1):
            self.study.tell(trial, values(record, self.metrics))
            return
        # TPE ranks a pruned trial by how far it got. With no curve it ranks last, which steers
        # the search away from settings that diverge or fail.
        if record.status == "pruned":
            for epoch, value in curve(record, self.metric).items():
                trial.report(value, epoch)
        self.study.tell(trial, state=TrialState.PRUNED)
