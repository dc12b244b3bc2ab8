"""One suite for every scheduler."""

import copy
from dataclasses import replace

import numpy as np
import pytest

from sweep.records.trials import Record
from sweep.registry import SCHEDULERS
from sweep.space.strategy import EarlyTerminate
from tests.support.searches import DROPOUT, KNN, run_all, search_of


@pytest.fixture(params=SCHEDULERS)
def name(request):
    return request.param


def decisions(name, scores, metric=KNN):
    """For each of some trials that have all reached the first rung, whether it is pruned."""
    records = [
        Record(f"{n:04}", {}, {}, 0, epochs=1, history=[{"epoch": 1, metric.name: score}])
        for n, score in enumerate(scores)
    ]
    before, settings = copy.deepcopy(records), EarlyTerminate(type=name, min_iter=1)
    pruned = [SCHEDULERS[name](record, records, metric, settings) for record in records]
    assert records == before
    return pruned


@pytest.mark.parametrize("seed", range(5))
def test_it_keeps_the_best_and_never_prunes_a_better_trial_than_one_that_it_keeps(name, seed):
    scores = np.random.default_rng(seed).random(9)
    pruned = np.array(decisions(name, scores))
    assert pruned.any() and scores[pruned].max() < scores[~pruned].min()


def test_it_follows_the_metrics_goal_and_not_the_records_order(name):
    scores, minimized = np.random.default_rng(0).random(9), replace(KNN, goal="minimize")
    assert decisions(name, -scores, minimized) == decisions(name, scores)
    assert decisions(name, scores[::-1])[::-1] == decisions(name, scores)


def test_of_equals_some_go_on(name):
    assert not all(decisions(name, [0.5] * 4))


def test_a_space_that_names_it_is_pruned_by_it(name, tmp_path):
    search = search_of(tmp_path, f"early_terminate: {{type: {name}, min_iter: 1}}\n" + DROPOUT)
    records = run_all(search, lambda params: params["depth.dropout"])
    assert {record.status for record in records} == {"completed", "pruned"}
