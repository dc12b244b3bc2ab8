"""Chooses the next trial's parameters, never the same configuration twice."""

from collections.abc import Iterator

import numpy as np
import optuna
from optuna.trial import TrialState

from ssl_lib.evaluate.metrics import Metric
from sweep.records import UNFINISHED, Record
from sweep.search.study import curve, distributions
from sweep.space.parameters import Range
from sweep.space.space import Params, Space, identity

TPE_TRIES, RANDOM_TRIES = 10, 200  # before giving up on a source that repeats itself


class Proposer:
    """Keeps an Optuna study in memory, replayed from the records."""

    def __init__(self, space: Space, metric: Metric, records: list[Record]) -> None:
        self.space, self.metric = space, metric
        self.distributions = distributions(space)
        self.random_trials = int(np.clip((space.run_cap or 40) // 4, 3, 10))
        # The constant liar keeps trials that run side by side from being proposed alike.
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=0, constant_liar=True, seed=space.strategy.seed + len(records)
        )
        self.study = optuna.create_study(sampler=sampler, direction=metric.goal)
        self.tried: set[str] = set()
        self.running: dict[str, optuna.Trial] = {}
        self.told = 0
        for record in records:
            self.started(record)
            if record.status not in UNFINISHED:
                self.finished(record)

    def propose(self) -> Params | None:
        """None when the space is exhausted."""
        fresh = (p for p in self._candidates() if identity(self.space.config(p)) not in self.tried)
        return next(fresh, None)

    def _candidates(self) -> Iterator[Params]:
        method = self.space.strategy.method
        if method == "bayes" and len(self.tried) >= self.random_trials and self.told >= 2:
            yield from (self._ask_tpe() for _ in range(TPE_TRIES))
        if method != "grid":
            rng = np.random.default_rng((self.space.strategy.seed, len(self.tried)))
            yield from (self.space.draw(rng) for _ in range(RANDOM_TRIES))
        yield from (p for name, p in (self.space.grid or {}).items() if name not in self.tried)

    def _ask_tpe(self) -> Params:
        # Withdrawn at once. If it is taken, `started` enters it with the values that really run.
        asked = self.study.ask(self.distributions)
        self.study.tell(asked, state=TrialState.FAIL)
        return {
            name: each.snap(asked.params[name]) if isinstance(each, Range) else asked.params[name]
            for name, each in self.space.parameters.items()
        }

    def started(self, record: Record) -> None:
        self.tried.add(identity(self.space.config(record.params)))
        self.study.enqueue_trial(record.params)
        self.running[record.trial] = self.study.ask(self.distributions)

    def finished(self, record: Record) -> None:
        trial = self.running.pop(record.trial)
        self.told += 1
        if record.status == "completed":
            self.study.tell(trial, record.value(self.metric))
            return
        # TPE ranks a pruned trial by how far it got. With no curve it ranks last, which steers
        # the search away from settings that diverge or fail.
        if record.status == "pruned":
            for epoch, value in curve(record, self.metric).items():
                trial.report(value, epoch)
        self.study.tell(trial, state=TrialState.PRUNED)
