"""One suite for every sampler."""

import copy

import pytest

from sweep.registry import SAMPLERS
from sweep.search.proposer import Proposer
from tests.support.searches import CONFIG, KNN, run_all, search_of

SPACE = """
run_cap: 14
early_terminate: {type: hyperband, min_iter: 1}
parameters:
  depth.dropout: {distribution: q_uniform, min: 0, max: 1, q: 0.05}
  augment.extra: {values: [none, cutout, mixup]}
  train.lr: {distribution: q_log_uniform_values, min: 0.1, max: 1, q: 0.1}
"""


@pytest.fixture(params=SAMPLERS)
def method(request):
    return {"method": request.param}


def score(params):
    return 1 - abs(params["depth.dropout"] - 0.3) - params["train.lr"] / 10


@pytest.mark.parametrize("at_once", [1, 3])
def test_a_small_space_is_exhausted_without_repeats(method, at_once, tmp_path):
    text = """
        run_cap: 100
        parameters:
          depth.channel: {values: [false, true]}
          depth.dropout: {distribution: q_uniform, min: 0, max: 0.4, q: 0.1}
          train.batch_size: {values: [8, 16]}
        """
    records = run_all(search_of(tmp_path, text, method), lambda params: 0.5, at_once)
    assert len(records) == len({str(record.effective_params) for record in records}) == 12
    assert sum(record.effective_params["depth.dropout"] is None for record in records) == 2


def test_it_suggests_only_the_spaces_own_values(method, tmp_path):
    search = search_of(tmp_path, SPACE + CONFIG, method)
    for record in run_all(search, score, at_once=2):
        assert all(record.params[k] in each.values for k, each in search.space.parameters.items())
    assert len(search.records) == 14


@pytest.mark.parametrize("stops", [(3,), (5, 6, 11)])
def test_a_resumed_search_tries_exactly_what_an_undisturbed_one_does(method, stops, tmp_path):
    whole = run_all(search_of(tmp_path / "whole", SPACE + CONFIG, method), score)
    for stop in (*stops, 14):
        search = search_of(tmp_path / "parts", SPACE + CONFIG, method)
        start_next = search.start_next
        search.start_next = lambda s=search, n=stop, f=start_next: len(s.records) < n and f()
        parts = run_all(search, score)
    assert [(x.params, x.status) for x in parts] == [(x.params, x.status) for x in whole]


def test_it_leaves_the_records_as_they_were(method, tmp_path):
    search = search_of(tmp_path, SPACE + CONFIG, method)
    before = copy.deepcopy(records := run_all(search, score))
    first, again = (Proposer(search.space, KNN).propose(records) for _ in range(2))
    assert first == again is not None and records == before
