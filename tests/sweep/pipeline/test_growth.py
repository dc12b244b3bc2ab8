"""Sweeps that grow, that learn from earlier ones, and that keep to a budget. None needs Ray."""

import json
import re
import shutil

import pandas as pd
import pytest

from ssl_lib import InputError, load_encoder
from sweep.planning.request import Request
from tests.support.samples import TINY, as_options, invoke, sweep_here, write, write_photos

SETTINGS = TINY | {"eval.finalists": 0, "train.epochs": 1}
FLIPS = {"augment.flip_prob": {"min": 0.2, "max": 0.8}}


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "disabled")
    photos = write_photos(tmp_path / "photos", {"a": 24, "b": 24})

    def run(parameters, settings=None, out="out", **top):
        given = {k: v for k, v in (SETTINGS | (settings or {})).items() if k not in parameters}
        places = photos, tmp_path / out, tmp_path / "cache"
        sweep_here(Request({"parameters": parameters} | top, *places, given))
        return pd.read_parquet(tmp_path / out / "results.parquet")

    return run


@pytest.mark.parametrize(
    ("key", "before", "after"),
    [
        ("augment.flip_prob", [0.1, 0.2], [0.3, 0.2, 0.1]),
        ("ssl.method", ["byol", "moco"], ["byol", "moco", "simsiam"]),
        ("data.image_size", [20, 24], [20, 24, 28]),
        ("augment.flip_prob", [0.1], [0.1, 0.2, 0.3]),
    ],
)
def test_more_values_keep_every_trial(key, before, after, run, capsys):
    old, new = (run({key: {"values": values}}, method="grid") for values in (before, after))
    assert f"grown in {key}, and keeps its {len(before)} trial" in capsys.readouterr().out
    pd.testing.assert_frame_equal(new[: len(old)][old.columns], old)
    assert sorted(new[key]) == sorted(after)


def test_so_does_a_wider_range(run):
    old = run(FLIPS, run_cap=2)
    new = run({"augment.flip_prob": {"min": 0, "max": 1}}, run_cap=4)
    assert len(new) == 4 and new[:2].equals(old)


def test_any_other_change_is_refused_by_its_key(run):
    pruning = {"early_terminate": {"min_iter": 1}}
    run(FLIPS, {"train.epochs": 2}, run_cap=1, **pruning)
    changes = [
        ({"augment.flip_prob": {"min": 0.3, "max": 1}}, {}, "augment.flip_prob was swept with"),
        (FLIPS | {"augment.hue": {"min": 0.3, "max": 0.4}}, {}, "augment.hue was"),
        (FLIPS, {"early_terminate.min_iter": 2}, "early_terminate.min_iter was 1 and is 2"),
        (FLIPS, {"metric": "rankme"}, "metric was unset and is rankme"),
        (FLIPS, {"train.epochs": 1}, "train.epochs was 2 and is 1"),
        (FLIPS, {"train.epochs": 3, "seed": 4}, "seed was 0 and is 4"),
    ]
    for parameters, settings, message in changes:
        with pytest.raises(InputError, match=re.escape(message)) as caught:
            run(parameters, {"train.epochs": 2} | settings, **pruning)
        assert "{" not in str(caught.value)


def test_more_epochs_start_from_the_best_settings_and_keep_the_old_sweep(run, tmp_path, capsys):
    old = run(FLIPS, run_cap=3)
    features = load_encoder(tmp_path / "out").embed(photos := [*tmp_path.glob("photos/a/1*")])
    new = run(FLIPS, {"train.epochs": 2}, run_cap=3)
    assert "The 3 trials of 1 epoch cannot be continued" in capsys.readouterr().out
    assert set(new.epochs) == {2}
    assert old["augment.flip_prob"][old.score.idxmax()] in [*new["augment.flip_prob"][:2]]

    earlier = tmp_path / "out/earlier/1-epochs"
    assert pd.read_parquet(earlier / "results.parquet").equals(old)
    assert load_encoder(earlier).embed(photos).equal(features)
    assert invoke("report", earlier).exit_code == 0


def test_prior_runs_are_tried_early_and_their_scores_stay_out(run, tmp_path):
    run({"augment.flip_prob": {"values": [0.7, 0.23]}}, out="prior", method="grid")
    for trial, value in ("0000", 0.1), ("0001", 0.99):
        record = json.loads((file := tmp_path / f"prior/trials/{trial}/trial.json").read_text())
        record["history"][0]["knn_top1"] = value
        file.write_text(json.dumps(record))
    priors = {"prior_runs": [tmp_path / "prior"]}
    first = run(FLIPS, run_cap=2, **priors)
    assert [*first["augment.flip_prob"]] == [0.5, 0.23] and 0.99 not in [*first.knn_top1]

    shutil.rmtree(tmp_path / "prior")
    assert len(run(FLIPS, run_cap=3, **priors)) == 3
    with pytest.raises(InputError, match=r"prior_runs: .*photos is not a sweep's folder"):
        run(FLIPS, out="other", prior_runs=[tmp_path / "photos"])
    with pytest.raises(InputError, match="prior_runs needs method: bayes"):
        run(FLIPS, out="other", method="random", **priors)


def test_too_small_a_budget_is_refused_with_one_that_gives_an_answer(run, tmp_path, capsys):
    finals = {"eval.finalists": 1, "eval.seeds": 1}
    with pytest.raises(InputError, match="too little for one trial") as caught:
        run(FLIPS, finals, budget={"device_hours": 0.001})
    assert not (tmp_path / "out/trials").exists()
    least = float(re.search(r"would do is ([\d.]+) core hours", str(caught.value))[1])
    assert len(run(FLIPS, finals, budget={"device_hours": least}, run_cap=2)) == 2
    assert "by a measured step" in capsys.readouterr().out
    assert json.loads((tmp_path / "out/summary.json").read_text())["answer"]["versus"]

    spent = tmp_path / "out/spent.json"
    assert json.loads(spent.read_text())["device_hours"] > 0
    spent.write_text(json.dumps({"device_hours": 5}))
    assert len(run(FLIPS, finals, budget={"device_hours": 5})) == 2
    assert json.loads(spent.read_text())["device_hours"] > 5


def test_a_dry_run_says_what_a_budget_buys(tmp_path):
    space = write(tmp_path / "space.yaml", json.dumps({"parameters": FLIPS}).encode())
    places = "--data", "scenes", "--cache", tmp_path / "cache", "--out", tmp_path / "out"
    options = *places, *as_options(TINY | {"data.limit": 48}), "--dry-run"
    output = invoke("run", space, *options, "--set", "budget.device_hours=3").output
    assert re.search(r"3 core hours, which last(?s:.*)for roughly [\d,]+ trials", output)
    assert invoke("run", space, *options, "--set", "budget.device_hours=1e-4").exit_code == 2
    assert not (tmp_path / "out").exists()
