"""`bayes` in a sweep that began with version 0.1.0: TPE, after a few random trials."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial, TrialState

from ssl_lib.evaluate.metrics.base import Metric
from sweep.records.trials import UNFINISHED, Record
from sweep.search.samplers.base import SearchState
from sweep.search.samplers.random import sample_random
from sweep.search.samplers.tpe import ASKS
from sweep.search.study import distributions, learning_curve, objective_values
from sweep.space.parameters import Parameter, Range, as_label
from sweep.space.space import Params, Space


def sample_as_released(state: SearchState, sampler: BaseSampler) -> Iterator[Params]:
    random_trials = np.clip(state.expected_trials // 4, 3, 10)
    finished = sum(record.status not in UNFINISHED for record in state.records)
    if len(state.records) >= random_trials and finished >= 2:
        known = distributions(state.space)
        study = optuna.create_study(sampler=sampler, directions=[x.goal for x in state.metrics])
        study.add_trials(as_observation(record, known, state.metrics) for record in state.records)
        for _ in range(ASKS):
            asked = study.ask(known)
            study.tell(asked, state=TrialState.FAIL)  # so that it does not count as running
            yield from_optuna(asked.params, state.space)
    yield from sample_random(state)


def as_observation(
    record: Record, known: dict[str, BaseDistribution], metrics: list[Metric]
) -> FrozenTrial:
    params = {name: as_label(record.params[name]) for name in known}
    trial = partial(optuna.trial.create_trial, params=params, distributions=known)
    if record.status in UNFINISHED:
        return trial(state=TrialState.RUNNING)
    # With several metrics Optuna takes no curve, so a pruned trial enters with what it reached.
    if record.status == "completed" or (record.status == "pruned" and len(metrics) > 1):
        return trial(values=objective_values(record, metrics))
    # TPE ranks a pruned trial by how far it got. One with no curve ranks last, which steers the
    # search away from settings that diverge or fail.
    reached = learning_curve(record, metrics[0]) if record.status == "pruned" else {}
    return trial(state=TrialState.PRUNED, intermediate_values=reached)


def from_optuna(labels: dict[str, Any], space: Space) -> Params:
    def value(parameter: Parameter, label: Any) -> Any:
        if isinstance(parameter, Range):
            return parameter.snap(label)
        return next(choice for choice in parameter.values if as_label(choice) == label)

    return {name: value(parameter, labels[name]) for name, parameter in space.parameters.items()}
