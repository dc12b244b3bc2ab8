"""Fair comparisons: baselines that are tuned alike, and frozen encoders that are scored once."""

import json

import pandas as pd
import pytest

from sweep.planning.request import Request
from sweep.space.loading import load_space
from tests.support.downloads import write_timm
from tests.support.samples import ROOT, TINY, invoke, sweep_here, write, write_photos

SETTINGS = TINY | {"train.epochs": 1, "eval.seeds": 2, "eval.shots": None}
BLURS = {"augment.blur_prob": {"values": [0.0, 1.0]}}
RATES = {"train.lr": {"values": [0.01, 0.2]}}


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "disabled")
    places = write_photos(tmp_path / "photos", {"a": 24, "b": 24}), tmp_path / "out", tmp_path / "c"

    def run(space, settings=SETTINGS):
        summary = sweep_here(Request({"method": "grid"} | space, *places, settings))
        finalists = json.loads((tmp_path / "out/finalists.json").read_text())
        return summary, {each["trial"]: each for each in finalists["entrants"]}

    return run


def test_a_compared_baseline_has_its_groups_best_settings_and_runs(run, tmp_path):
    space = {"parameters": BLURS | RATES, "baseline": {"augment.blur_prob": 0.0}}
    summary, entrants = run(space, SETTINGS | {"eval.compare_by": ["augment.blur_prob"]})
    (best,) = (x for x in summary["best_of_groups"] if not x["params"]["augment.blur_prob"])
    baseline = entrants["baseline"]
    assert (baseline["tuned_as"], baseline["params"]) == (best["trial"], best["params"])
    assert baseline["runs"] == entrants[best["trial"]]["runs"]
    assert len([*tmp_path.glob("out/confirm/*")]) == 4
    assert "favours" not in " ".join(summary["answer"]["cautions"])
    assert (
        invoke("export", tmp_path / "out", "--trial", "baseline", "--to", tmp_path / "e").exit_code
        == 0
    )
    assert "The baseline of the" in (tmp_path / "e/README.md").read_text()


def test_an_untuned_baseline_is_named_as_such(run, capsys):
    summary, _ = run({"parameters": RATES, "baseline": {"augment.blur_prob": 0.0}})
    assert "tuned over train.lr, and the baseline was not" in summary["answer"]["cautions"][0]
    assert "To tune both alike" in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize("name", ["robustness", "full"])
def test_the_shipped_searches_tune_their_baselines(name):
    space = load_space(ROOT / f"search_spaces/{name}.yaml", {})
    assert space.baselines and not space.untuned_in_baseline


@pytest.mark.parametrize("name", ["methods", "depth_and_views"])
def test_each_method_has_its_own_baseline(name):
    space = load_space(ROOT / f"search_spaces/{name}.yaml", {})
    methods = [space.config(each).ssl.method for each in space.baselines]
    assert methods == [*space.parameters["ssl.method"].values]


def test_a_frozen_encoder_is_one_trial_and_is_scored_once(run, tmp_path):
    settings = {k: v for k, v in SETTINGS.items() if k != "train.epochs"}
    settings |= {"model.init": write_timm(tmp_path / "net", "test_resnet"), "eval.finalists": "all"}
    swept = {"train.epochs": {"values": [0, 1]}, "ssl.method": {"values": ["byol", "moco"]}}
    _, entrants = run({"parameters": swept}, settings | {"model.backbone": "test_resnet"})
    (frozen,) = (name for name, each in entrants.items() if not each["params"]["train.epochs"])
    assert (
        len([*tmp_path.glob("out/trials/*")]) == 3 and len([*tmp_path.glob("out/confirm/*")]) == 4
    )
    intervals = pd.read_parquet(tmp_path / "out/intervals.parquet").set_index("trial").loc[frozen]
    assert (set(intervals.seeds), set(intervals.covers)) == ({1}, {"images"})


def test_a_plan_without_labels_promises_no_finalists(tmp_path):
    places = "--data", write_photos(tmp_path / "photos", {"": 40}), "--cache", tmp_path / "cache"
    space = write(tmp_path / "space.yaml", b"run_cap: 1")
    output = invoke("run", space, *places, "--out", tmp_path / "out", "--dry-run").output
    assert "no final evaluation" in output and "Finalists" not in output
