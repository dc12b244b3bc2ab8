"""The search's decisions, with real Optuna, on curves that the tests supply."""

import time
from dataclasses import replace

import numpy as np
import optuna
import pytest

from ssl_lib import InputError
from sweep.cluster.resources import Node, Slots, choose_slots
from sweep.records.ranking import pareto_front, ranked
from sweep.records.trials import load_records
from sweep.search import study_file
from sweep.search.search import Search
from sweep.search.worker import TrialUpdate
from sweep.space.strategy import Resources
from tests.support.searches import (
    ASHA,
    CONFIG,
    DROPOUT,
    KNN,
    advance,
    run_all,
    search_of,
    write_study,
)


@pytest.mark.parametrize("goal", ["maximize", "minimize"])
def test_tpe_closes_in_on_the_optimum_and_random_does_not(goal, tmp_path):
    metric, late_error = replace(KNN, goal=goal), {}
    text = "parameters: {depth.dropout: {min: 0, max: 1}, augment.flip_prob: {min: 0, max: 1}}"

    def error(params):
        return np.hypot(params["depth.dropout"] - 0.2, params["augment.flip_prob"] - 0.8)

    for method in ("bayes", "random"):
        overrides = {"method": method, "run_cap": 60}
        search = search_of(tmp_path / method, text + CONFIG, overrides, metric)
        records = run_all(search, lambda params: metric.score(-error(params)))
        assert len(records) == 60
        assert error(ranked(records, metric)[0].params) == min(error(r.params) for r in records)
        late_error[method] = np.median([error(record.params) for record in records[30:]])
    assert late_error["bayes"] < 0.6 * late_error["random"]


@pytest.mark.parametrize(
    "spec",
    [
        "train.batch_size: {distribution: q_log_uniform_values, min: 8, max: 512, q: 8}",
        "train.weight_decay: {distribution: q_log_uniform_values, min: 1e-6, max: 0.1, q: 1e-3}",
        "train.lr: {distribution: log_uniform, min: -9, max: 0}",
        "train.seed: {min: 0, max: 4000000000}",
        "data.limit: {values: [null, 10, 20]}, train.lr: {min: 1, max: 2}",
    ],
)
def test_every_kind_of_parameter_reaches_tpe_and_the_database(spec, tmp_path):
    search = search_of(tmp_path, f"run_cap: 12\nparameters: {{{spec}}}")
    records = run_all(search, lambda params: hash(str(params)) % 7)
    write_study(search, load_records(search.out))
    study = optuna.load_study(study_name=None, storage=f"sqlite:///{search.out}/optuna.db")
    assert [trial.params for trial in study.trials] == [record.params for record in records]
    assert len(records) == 12


def test_the_first_releases_asha_on_a_hand_worked_case(tmp_path):
    new, statuses = search_of(tmp_path, ASHA + DROPOUT), []
    search = Search(replace(new.space, is_first_release=True), KNN, new.out)
    for value in (0.5, 0.4, 0.6, 0.55, 0.52, 0.55):
        record = search.start_next()
        advance(search, record, 1, value)
        statuses.append(record.status)
    # One of up to three passes, then two of up to six; the last ties for second place.
    assert statuses == ["running", "pruned", "running", "running", "pruned", "running"]
    assert not any(record.is_paused or record.is_smoothed for record in search.records)


def test_the_database_tells_pruned_and_diverged_from_complete(tmp_path):
    search = search_of(tmp_path, ASHA + DROPOUT)
    good, bad, wild = (search.start_next() for _ in range(3))
    advance(search, good, 1, 0.5)
    advance(search, bad, 1, 0.4)
    advance(search, wild, 1, 0.9)
    advance(search, good, 9, 0.7)
    search.report(good, TrialUpdate(outcome="completed"))
    search.report(wild, TrialUpdate(outcome="diverged", reason="nan"))
    assert ranked(search.records, KNN) == [good, bad]

    write_study(search, search.records)
    trials = optuna.load_study(study_name=None, storage=f"sqlite:///{search.out}/optuna.db").trials
    assert [(t.state.name, t.value, t.intermediate_values) for t in trials] == [
        ("COMPLETE", 0.7, {1: 0.5, 9: 0.7}),
        ("PRUNED", 0.4, {1: 0.4}),
        ("FAIL", None, {1: 0.9}),
    ]


def test_a_new_search_carries_on_from_the_records(tmp_path):
    first = search_of(tmp_path, ASHA + DROPOUT, {"run_cap": 3})
    paused, unfinished = first.start_next(), first.start_next()
    advance(first, paused, 1, 0.9)

    second = search_of(tmp_path, ASHA + DROPOUT, {"run_cap": 3})
    resumed = second.start_next()
    assert (resumed.trial, resumed.params) == (unfinished.trial, unfinished.params)
    advance(second, resumed, 1, 0.1)
    records = run_all(second, lambda params: 0.5)
    assert [record.status for record in records] == ["completed", "pruned", "pruned"]


def test_the_database_takes_only_what_has_changed_and_follows_a_promotion(tmp_path, monkeypatch):
    def stored():
        study = optuna.load_study(study_name=None, storage=f"sqlite:///{search.out}/optuna.db")
        return [(t.state.name, t.value, t.intermediate_values) for t in study.trials]

    search = search_of(tmp_path, ASHA + DROPOUT, {"run_cap": 2})
    for value in 0.5, 0.4:
        advance(search, search.start_next(), 1, value)
    write_study(search, search.records)
    assert stored() == [("PRUNED", 0.5, {1: 0.5}), ("PRUNED", 0.4, {1: 0.4})]

    converted, convert = [], study_file.frozen_trial
    monkeypatch.setattr(
        study_file, "frozen_trial", lambda x, *more: converted.append(x.trial) or convert(x, *more)
    )
    write_study(search, run_all(search, lambda params: 0.7))
    promoted = [("COMPLETE", 0.7, {1: 0.5, 3: 0.7, 9: 0.7}), ("PRUNED", 0.4, {1: 0.4})]
    assert converted == ["0000"] and stored() == promoted
    search.out.write("optuna.db", search.out.read("optuna.db")[:5000])
    write_study(search, search.records)
    assert stored() == promoted


def test_a_failed_trial_is_tried_again_by_the_next_command_unless_memory_ran_out(tmp_path):
    first = search_of(tmp_path, DROPOUT, {"run_cap": 2})
    for reason in ("torch.OutOfMemoryError: CUDA out of memory", "OSError: No space left"):
        first.report(first.start_next(), TrialUpdate(outcome="failed", reason=reason))
    assert first.start_next() is None
    records = run_all(search_of(tmp_path, DROPOUT, {"run_cap": 2}), lambda params: 0.5)
    assert [record.status for record in records] == ["failed", "completed"]
    assert (records[1].params, records[1].reason) == (first.records[1].params, None)


def test_no_trial_starts_after_max_hours(tmp_path, monkeypatch):
    search, now = search_of(tmp_path, DROPOUT, {"max_hours": 2}), time.time()
    started = []
    for hours in (0, 1.9, 2.1):
        monkeypatch.setattr(time, "time", lambda hours=hours: now + hours * 3600)
        started.append(search.start_next() is not None)
    assert started == [True, True, False] and search.space.run_cap is None


@pytest.mark.parametrize(
    ("asked", "nodes", "trials", "expected"),
    [
        ({}, [Node(2, 0)], 24, Slots(2, 1, 0)),
        ({}, [Node(64, 0)], 24, Slots(4, 16, 0)),
        ({}, [Node(8, 0)], 1, Slots(1, 8, 0)),
        ({"max_concurrent": 1}, [Node(8, 0)], None, Slots(1, 8, 0)),
        ({}, [Node(2, 0), Node(32, 4)], 24, Slots(4, 4, 1)),
        ({"gpus_per_trial": 0.25}, [Node(2, 1)], 24, Slots(4, 0.5, 0.25)),
        ({"gpus_per_trial": 0, "cpus_per_trial": 3}, [Node(8, 1)], 24, Slots(2, 3, 0)),
        ({"workers_per_trial": 2}, [Node(2, 0)], 24, Slots(1, 2, 0, 2)),
        ({"workers_per_trial": 2}, [Node(0, 0), *[Node(8, 1)] * 5], 24, Slots(2, 8, 2, 2)),
        ({"workers_per_trial": 4, "cpus_per_trial": 2}, [Node(2, 0)] * 2, 9, Slots(2, 2, 0, 4)),
    ],
)
def test_slots(asked, nodes, trials, expected):
    assert choose_slots(Resources(**asked), nodes, trials) == expected


@pytest.mark.parametrize(
    "asked", [{"gpus_per_trial": 0.5}, {"cpus_per_trial": 3}, {"workers_per_trial": 3}]
)
def test_a_trial_that_no_node_can_hold_is_refused(asked):
    with pytest.raises(InputError, match=next(iter(asked))):
        choose_slots(Resources(**asked), [Node(2, 0)], 1)


def test_a_list_of_metrics_is_searched_toward_its_pareto_front(tmp_path):
    """Dropout trades one metric for the other, and a flip probability of 0 is best for both."""
    text = "parameters: {depth.dropout: {min: 0, max: 1}, augment.flip_prob: {min: 0, max: 1}}"
    objectives = ["knn_top1", {"name": "rankme", "goal": "minimize"}]
    search = search_of(tmp_path, text + CONFIG, {"metric": objectives, "run_cap": 50})
    while record := search.start_next():
        trade, waste = record.params.values()
        history = [{"epoch": 9, "knn_top1": trade - waste, "rankme": trade + waste}]
        search.report(record, TrialUpdate(1.0, 9, history, outcome="completed"))
    assert np.median([r.params["augment.flip_prob"] for r in search.records[25:]]) < 0.25

    write_study(search, search.records)
    study = optuna.load_study(study_name=None, storage=f"sqlite:///{search.out}/optuna.db")
    front = pareto_front(search.records, [KNN, *search.space.other_metrics], [])
    assert {r.trial for r in front} == {trial.user_attrs["trial"] for trial in study.best_trials}
    assert 3 < len(front) < 40
    with pytest.raises(InputError, match="a different metric"):
        search_of(tmp_path, text + CONFIG, {"metric": ["knn_top1", "knn_top1"]})
