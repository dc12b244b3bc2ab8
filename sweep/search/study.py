"""Trial records in Optuna's terms."""

from datetime import datetime
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import FrozenTrial, TrialState

from ssl_lib.evaluate.metrics.base import Metric
from sweep.records.trials import RANKED, Record
from sweep.space.parameters import Choice, Parameter, as_label
from sweep.space.space import Space

STATES = {
    "completed": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "running": TrialState.RUNNING,
}

optuna.logging.set_verbosity(optuna.logging.ERROR)


def distribution(parameter: Parameter) -> BaseDistribution:
    if isinstance(parameter, Choice):
        return CategoricalDistribution([*map(as_label, parameter.values)])
    low, high = parameter.corner_values
    # Rounding to a step can reach 0, which a log scale cannot hold.
    kind = IntDistribution if parameter.kind is int else FloatDistribution
    return kind(low, high, log=parameter.log and low > 0)


def distributions(space: Space) -> dict[str, BaseDistribution]:
    return {name: distribution(parameter) for name, parameter in space.parameters.items()}


def learning_curve(record: Record, metric: Metric) -> dict[int, float]:
    return {row["epoch"]: row[metric.name] for row in record.history}


def objective_values(record: Record, metrics: list[Metric]) -> list[float]:
    return [record.best(metrics[0])[metric.name] for metric in metrics]


def frozen_trial(
    record: Record, known: dict[str, BaseDistribution], metrics: list[Metric]
) -> FrozenTrial:
    state = STATES.get(record.status, TrialState.FAIL)
    params: dict[str, Any] = {
        k: as_label(v) for k, v in record.params.items() if k in record.settings
    }
    trial = optuna.trial.create_trial(
        state=state,
        values=objective_values(record, metrics) if record.status in RANKED else None,
        params=params,
        distributions={name: known[name] for name in params},
        intermediate_values=learning_curve(record, metrics[0]),
        user_attrs={"trial": record.trial, "status": record.status, "reason": record.reason},
    )
    trial.datetime_start = datetime.fromtimestamp(record.started)
    if state.is_finished():
        trial.datetime_complete = datetime.fromtimestamp(record.ended or record.started)
    return trial
