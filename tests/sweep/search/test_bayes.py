"""What `bayes` tries, and its Gaussian process against scikit-learn's."""

import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

from ssl_lib.registry import METRICS
from sweep.records.trials import Record
from sweep.search.samplers import gaussian_process
from sweep.search.samplers.tpe import final_scores
from tests.support.searches import CONFIG, KNN, run_all, search_of


@pytest.mark.parametrize("seed", range(3))
def test_the_process_is_scikit_learns_and_finds_the_parameter_that_matters(seed):
    rng, owners = np.random.default_rng(seed), np.arange(3)
    seen, candidates = rng.random((30, 3)), rng.random((20, 3))
    scores = gaussian_process.z_scores(np.sin(9 * seen[:, 1]))
    scales = gaussian_process.fitted_scales(seen, scores, owners)
    assert scales[1] > 2 * max(scales[0], scales[2])

    kernel, noise = Matern(1 / scales, nu=2.5), gaussian_process.NOISE
    theirs = GaussianProcessRegressor(kernel, alpha=noise, optimizer=None).fit(seen, scores)
    ours = gaussian_process.upper_bounds(seen, scores, candidates, owners)
    np.testing.assert_allclose(ours, sum(theirs.predict(candidates, return_std=True)), atol=1e-6)


def test_the_first_trial_is_the_recipe_or_else_the_middle(tmp_path):
    text = """parameters:
      train.lr_scale: {distribution: log_uniform_values, min: 0.5, max: 100}
      train.batch_size: {values: [16, 200, 1024]}
      augment.extra: {values: [mixup, none]}
      augment.flip_prob: {min: 0.6, max: 1}"""
    first = search_of(tmp_path, text + CONFIG).start_next()
    assert [*first.params.values()] == [1, 200, "none", 0.8]


def test_listed_numbers_are_searched_in_their_order(tmp_path):
    listed = np.random.default_rng(0).permutation(101) / 100
    text = f"run_cap: 12\nparameters: {{depth.dropout: {{values: {listed.tolist()}}}}}" + CONFIG
    records = run_all(search_of(tmp_path, text), lambda x: -abs(x["depth.dropout"] - 0.87))
    assert min(abs(record.params["depth.dropout"] - 0.87) for record in records) < 0.025


def test_it_reaches_an_optimum_in_the_corner_farthest_from_the_recipe(tmp_path):
    text = """parameters:
      augment.vflip_prob: {min: 0, max: 1}
      augment.rotate90_prob: {min: 0, max: 1}"""
    records = run_all(search_of(tmp_path, text + CONFIG), lambda x: sum(x.values()))
    assert sum(records[0].params.values()) == 0
    assert max(sum(record.params.values()) for record in records) > 1.85


def test_with_several_metrics_an_early_score_is_credited_with_the_usual_gain():
    def record(trial, status, *rows):
        history = [dict(zip(("epoch", "knn_top1", "rankme"), x, strict=True)) for x in rows]
        return Record(trial, {}, {}, 0, status, history=history)

    records = [
        record("a", "completed", (1, 0.3, 90), (9, 0.7, 40)),
        record("b", "pruned", (1, 0.2, 80)),
    ]
    scores = final_scores(records, [KNN, METRICS["rankme"]])
    assert scores == {"a": [0.7, 40], "b": pytest.approx([0.6, 30])}
