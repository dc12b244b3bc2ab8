"""Pausing and promoting trials, with and without a deadline, on curves that the tests supply."""

import time

import numpy as np
import pytest

from ssl_lib.train.history import LAST
from sweep.records.ranking import ranked
from sweep.records.trials import Record, trial_folder
from sweep.search.promotion import Deadline
from sweep.search.search import Search
from sweep.search.worker import TrialUpdate
from tests.support.searches import ASHA, DROPOUT, KNN, advance, run_all, search_of


def dropout(params):
    return params["depth.dropout"]


def test_asha_on_a_hand_worked_case(tmp_path):
    search, started = search_of(tmp_path, ASHA + DROPOUT, {"run_cap": 6}), []
    values = iter((0.5, 0.4, 0.3, 0.45, 0.2, 0.6))
    while record := search.start_next():
        started.append(int(record.trial))
        value = record.history[-1]["knn_top1"] if record.history else next(values)
        while record.status == "running" and record.epochs < 9:
            advance(search, record, max(1, 3 * record.epochs), value)
        if record.status == "running":
            search.report(record, TrialUpdate(outcome="completed"))
    # The third lets the first go on. The sixth makes room for two, and as the best never pauses.
    assert started == [0, 1, 2, 0, 3, 4, 5]
    assert [record.epochs for record in search.records] == [3, 1, 1, 1, 1, 9]
    assert [record.is_paused for record in search.records] == [True] * 5 + [False]


@pytest.mark.parametrize("at_once", [1, 2, 5])
@pytest.mark.parametrize("trials", [1, 2, 7, 27])
def test_the_best_always_finishes_and_most_do_not(trials, at_once, tmp_path):
    search = search_of(tmp_path, ASHA + DROPOUT, {"run_cap": trials, "method": "random"})
    records = run_all(search, dropout, at_once)
    best = max(records, key=lambda record: dropout(record.params))
    assert ranked(records, KNN)[0] is best and best.status == "completed"
    assert sum(record.status == "completed" for record in records) <= 1 + trials / 4
    assert search.trials_left == 0


def timed(tmp_path, text, seconds):
    """A search in which an epoch takes a second."""
    plain = search_of(tmp_path, text, {"budget.device_hours": 1})
    search = Search(
        plain.space,
        KNN,
        plain.out,
        None,
        lambda all: Deadline(seconds - sum(x.epochs for x in all)),
    )
    while record := search.start_next():
        while record.status == "running" and record.epochs < 9:
            history = [
                *record.history,
                {"epoch": record.epochs + 1, "knn_top1": dropout(record.params)},
            ]
            search.report(record, TrialUpdate(1.0, len(history), history))
        if record.status == "running":
            search.report(record, TrialUpdate(outcome="completed"))
    return search.records


@pytest.mark.parametrize("pruning", [ASHA, ""])
@pytest.mark.parametrize("seconds", [9, 20, 100])
def test_a_search_ends_within_one_run_of_its_deadline_with_its_best_finished(
    seconds, pruning, tmp_path
):
    records = timed(tmp_path, pruning + DROPOUT, seconds)
    assert seconds - 9 < sum(record.epochs for record in records) <= seconds
    assert max(records, key=lambda record: dropout(record.params)).status == "completed"


def test_one_trial_finishes_even_past_the_deadline(tmp_path):
    assert [record.status for record in timed(tmp_path, ASHA + DROPOUT, 0)] == ["completed"]


def test_a_spent_budget_retries_nothing(tmp_path):
    first = search_of(tmp_path, DROPOUT)
    for outcome in "completed", "failed":
        first.report(first.start_next(), TrialUpdate(outcome=outcome, reason="OSError"))
    again = Search(first.space, KNN, first.out, None, lambda records: Deadline(0))
    assert again.start_next() is None and again.records[1].status == "failed"


def test_after_max_hours_a_trial_that_leads_still_finishes(tmp_path, monkeypatch):
    search = search_of(tmp_path, ASHA + DROPOUT, {"run_cap": 1, "max_hours": 1})
    run_all(search, lambda params: 0.1)
    search = search_of(tmp_path, ASHA + DROPOUT, {"max_hours": 1})
    record, later = search.start_next(), time.time() + 7200
    monkeypatch.setattr(time, "time", lambda: later)
    for epoch in 1, 3:
        advance(search, record, epoch, 0.9)
    assert record.status == "running" and search.start_next() is None


def test_paused_trials_keep_to_a_quarter_of_the_disk(tmp_path, monkeypatch):
    def held():
        return [x.trial for x in search.records if trial_folder(search.out, x.trial).has(LAST)]

    search = search_of(tmp_path, "early_terminate: {min_iter: 1, eta: 9}\n" + DROPOUT)
    monkeypatch.setattr("sweep.search.paused.free_bytes", lambda out: 1200 - 100 * len(held()))
    for value in 0.3, 0.6, 0.1, 0.5, 0.2, 0.4:
        trial_folder(search.out, (record := search.start_next()).trial).write(LAST, bytes(100))
        advance(search, record, 1, value)
    assert held() == [x.trial for x in search.records if x.is_paused] == ["0001", "0003", "0005"]


def test_one_lucky_evaluation_does_not_win():
    def record(trial, values, is_smoothed):
        history = [{"epoch": n + 1, "knn_top1": x} for n, x in enumerate(values)]
        return Record(trial, {}, {}, 0, "completed", history=history, is_smoothed=is_smoothed)

    lucky, steady = [0.5] * 6 + [0.8, 0.5], [0.5] * 4 + [0.7] * 4
    for is_smoothed, winner in (True, "steady"), (False, "lucky"):
        records = [record("lucky", lucky, is_smoothed), record("steady", steady, is_smoothed)]
        assert ranked(records, KNN)[0].trial == winner
    assert record("", lucky, True).score(KNN) == pytest.approx(np.mean([0.8, 0.5]))
