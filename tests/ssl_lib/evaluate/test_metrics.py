"""One suite for every metric, and a hand-worked case for each of the built-in ones."""

import math
import pickle
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from ssl_lib.caches.corruption_catalog import for_tuning
from ssl_lib.config.keys import keys_for
from ssl_lib.config.resolve import make_config
from ssl_lib.evaluate.metrics.rankme import RANKME
from ssl_lib.io.storage import Folder
from ssl_lib.registry import METHODS, METRICS
from ssl_lib.train.trial import Trial
from tests.support.samples import SCENES, cached, fill, space_of, trial_of, write_photos

SMALL = SCENES | {"data.limit": 18, "train.epochs": 1, "train.precision": "fp32"}
NEEDED = ("rankme", "embedding_std")  # by the trial itself


@pytest.fixture(params=METRICS)
def metric(request):
    return METRICS[request.param]


def trial_with_corruptions(cache, folder, device="cpu"):
    catalog = cached("scenes", cache, SMALL)
    fill(for_tuning(catalog).needs())
    dataset = replace(catalog.cached_dataset(), corrupted=tuple(for_tuning(catalog).images()))
    dataset = replace(dataset, searched_metrics=tuple(METRICS))
    return Trial(catalog.config, dataset, Folder(str(folder)), RANKME, torch.device(device))


@pytest.fixture(scope="module")
def evaluations(shared_cache, tmp_path_factory):
    """One evaluation with labels and corruptions, a repeat of it, and one with neither."""
    root = tmp_path_factory.mktemp("metrics")
    trials = [trial_with_corruptions(shared_cache, root / name) for name in ("first", "again")]
    photos = write_photos(root / "flat", {".": 30})
    trials.append(trial_of(photos, shared_cache, root / "bare", {"train.epochs": 0}))
    for trial in trials:
        list(trial.run())
    return [trial.history[0] for trial in trials]


def test_it_is_measured_and_repeats(metric, evaluations):
    first, again, _ = evaluations
    assert type(first[metric.name]) is float and math.isfinite(first[metric.name])
    assert first[metric.name] == again[metric.name]
    assert 0 <= first[metric.name] <= 1 or not metric.is_accuracy


def test_it_is_missing_exactly_when_its_needs_are_not_met(metric, evaluations):
    needs = metric.needs_labels or metric.needs_corruptions or metric.needs_training
    needs |= metric.is_costly  # and this search does not name it
    assert (evaluations[2].get(metric.name) is None) == needs


def test_a_space_can_search_on_it_and_send_it_to_a_worker(metric, tmp_path):
    space = space_of(tmp_path, f"metric: {metric.name}")
    assert pickle.loads(pickle.dumps(space.strategy.metric.metric())) == metric
    assert (metric.score(1.0) > metric.score(0.0)) == (metric.goal == "maximize")


@pytest.mark.parametrize("method", METHODS)
def test_the_keys_that_change_its_scale_exist(metric, method):
    config = make_config({"ssl.method": method})
    named = metric.scale_keys(config) if metric.scale_keys else set()
    every_methods = {"ssl.options.output_dim", "ssl.options.temperature"}
    assert named - every_methods <= keys_for(config.ssl.code).keys()


def measured(name, embeddings, views=None):
    return METRICS[name].measure(SimpleNamespace(embeddings=embeddings, view_embeddings=views))


def test_embedding_std():
    torch.manual_seed(0)
    assert measured("embedding_std", 5 * torch.randn(4000, 64)) == pytest.approx(1 / 8, rel=0.01)
    assert measured("embedding_std", torch.ones(10, 64)) == 0


def test_rankme():
    assert measured("rankme", 3 * torch.eye(8)) == pytest.approx(8)
    assert measured("rankme", torch.ones(8, 8)) == pytest.approx(1)
    # Shares of 1/2, 1/4 and 1/4 have an entropy of 1.5 bits.
    assert measured("rankme", torch.diag(torch.tensor([2.0, 1, 1, 0]))) == pytest.approx(2**1.5)


def test_invariance_and_diversity():
    east, north, west = [2.0, 0], [0, 3.0], [-1.0, 0]
    views = torch.tensor([[east, north], [north, north], [west, north]])  # 3 views of 2 images
    originals = torch.tensor([east, north, west])
    assert measured("invariance", originals, views) == pytest.approx((1 + 0 - 1 + 3) / 6)
    expected = (1 + 1 + math.e**2 + 3 * math.e**-2) / 6
    assert measured("diversity", originals, views) == pytest.approx(expected)


@pytest.mark.gpu
def test_it_is_measured_on_a_gpu(metric, shared_cache, tmp_path, monkeypatch):
    monkeypatch.setattr(METRICS, "paths", {x: METRICS.paths[x] for x in (metric.name, *NEEDED)})
    trial = trial_with_corruptions(shared_cache, tmp_path, "cuda")
    list(trial.run())
    assert math.isfinite(trial.history[0][metric.name])
