"""Training gives the curves that the release gave, up to rounding."""

import shutil
from operator import attrgetter

import pytest

import ssl_lib

from .stored import ONE_IMAGE, RELEASE, read_json, unpack

CURVES = read_json(RELEASE / "loss_curves.json")

# Each is at least three times the largest difference seen between instruction sets, or with noise
# of 1e-7 on the pixels. Most of that comes from a ReLU whose input rounds to the other side of
# zero, which changes a gradient by far more than the rounding itself.
TOLERANCES = {
    "epoch": {"abs": 0},
    "lr": {"rel": 1e-9, "abs": 0},
    "loss": {"rel": 1e-4, "abs": 3e-5},
    "embedding_std": {"abs": 1e-5},
    "rankme": {"abs": 5e-4},
    "invariance": {"abs": 3e-5},
    "diversity": {"abs": 3e-5},
    "knn_top1": {"abs": ONE_IMAGE},
}
# The release rendered online views from cached 8-bit planes, which moves a pixel by about 3e-3.
ONLINE_TOLERANCES = TOLERANCES | {
    "loss": {"abs": 2e-3},
    "embedding_std": {"abs": 2e-4},
    "rankme": {"abs": 1e-2},
    "invariance": {"abs": 2e-4},
    "diversity": {"abs": 2e-4},
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copy(RELEASE / "barlow_twins.py", tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", CURVES)
def test_training_follows_the_release_s_curve(name, tmp_path):
    curve = CURVES[name]
    unpack(tmp_path, "cache")
    config = ssl_lib.make_config(curve["defaults"] | curve["settings"])
    history = ssl_lib.train_trial(config, "trial", cache="cache")

    tolerances = ONLINE_TOLERANCES if config.views.mode == "online" else TOLERANCES
    for metric, tolerance in tolerances.items():
        expected = [row[metric] for row in curve["history"]]
        assert [row[metric] for row in history] == pytest.approx(expected, **tolerance), metric


@pytest.mark.parametrize("name", CURVES)
def test_the_defaults_are_the_release_s(name):
    """The curves fix every setting, so only this test notices a changed default."""
    changed_on_purpose = {"train.gpu_step"}
    config = ssl_lib.make_config(CURVES[name]["settings"])
    defaults = {k: v for k, v in CURVES[name]["defaults"].items() if k not in changed_on_purpose}
    assert {key: attrgetter(key)(config) for key in defaults} == defaults
