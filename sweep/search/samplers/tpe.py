"""Optuna's TPE (Bergstra et al., 2011), which sees listed numbers in their order."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, IntDistribution
from optuna.samplers import BaseSampler, TPESampler
from optuna.trial import TrialState

from ssl_lib.evaluate.metrics.base import Metric
from sweep.records.trials import UNFINISHED, Record
from sweep.search.samplers.base import SearchState
from sweep.search.study import distribution
from sweep.space.parameters import Choice, Parameter, as_label
from sweep.space.space import Params

ASKS = 10  # before it is taken to be repeating itself


def suggestions(state: SearchState) -> Iterator[Params]:
    parameters, metrics = state.space.parameters, state.metrics
    known = {name: as_distribution(each) for name, each in parameters.items()}
    sampler = tpe_sampler(state.space.strategy.seed + len(state.tried))
    study = optuna.create_study(sampler=sampler, directions=["maximize"] * len(metrics))
    scores = final_scores(state.records, metrics)
    for record in state.records:
        params = {name: as_code(each, record.params[name]) for name, each in parameters.items()}
        values = scores.get(record.trial)
        # A pruned trial with no curve ranks last, which steers TPE away from what diverges.
        lacking = TrialState.RUNNING if record.status in UNFINISHED else TrialState.PRUNED
        outcome: dict[str, Any] = {"values": values} if values else {"state": lacking}
        study.add_trial(optuna.trial.create_trial(params=params, distributions=known, **outcome))
    for _ in range(ASKS):
        asked = study.ask(known)
        study.tell(asked, state=TrialState.FAIL)  # so that it does not count as running
        values_of = {name: as_value(each, asked.params[name]) for name, each in parameters.items()}
        yield state.space.nearest(values_of)


def tpe_sampler(seed: int) -> BaseSampler:
    # The constant liar keeps trials that run side by side from being proposed alike.
    return TPESampler(n_startup_trials=0, constant_liar=True, seed=seed)


def final_scores(records: list[Record], metrics: list[Metric]) -> dict[str, list[float]]:
    """With several metrics, an early score would pass for a trade-off. So a trial that has not
    completed is credited with what the completed ones went on to gain from its epoch.
    """
    scored = [x for x in records if x.history and x.status not in ("diverged", "failed")]
    if len(metrics) == 1:
        return {record.trial: [record.score(metrics[0])] for record in scored}

    def scores_at(row: dict[str, Any]) -> list[float]:
        return [metric.score(row[metric.name]) for metric in metrics]

    gains: dict[tuple[int, int], list[float]] = defaultdict(list)  # by epoch and metric
    final = {x.trial: scores_at(x.best(metrics[0])) for x in scored if x.status == "completed"}
    for record in scored:
        for row in record.history if record.trial in final else ():
            for n, score in enumerate(scores_at(row)):
                gains[row["epoch"], n].append(final[record.trial][n] - score)
    for record in scored:
        latest = record.history[-1]
        early = enumerate(scores_at(latest))
        final.setdefault(
            record.trial, [x + fmean(gains[latest["epoch"], n] or [0]) for n, x in early]
        )
    return final


def as_distribution(parameter: Parameter) -> BaseDistribution:
    if isinstance(parameter, Choice) and parameter.is_ordered:
        return IntDistribution(0, len(parameter.values) - 1)
    return distribution(parameter)


def as_code(parameter: Parameter, value: Any) -> Any:
    if isinstance(parameter, Choice) and parameter.is_ordered:
        return parameter.places[value]
    return as_label(value)


def as_value(parameter: Parameter, code: Any) -> Any:
    if not isinstance(parameter, Choice):
        return code
    return next(value for value in parameter.values if as_code(parameter, value) == code)
