"""Finalists and baselines on fresh seeds, with real training but without Ray."""

import json
import shlex
import shutil
from dataclasses import replace
from types import SimpleNamespace

import pandas as pd
import pytest
from safetensors.numpy import load_file
from scipy import stats

from ssl_lib import InputError
from ssl_lib.config.resolve import effective_settings
from sweep.planning.request import Request
from sweep.space.loading import load_space
from tests.support.samples import (
    TINY,
    encoded,
    invoke,
    photo,
    space_of,
    sweep_here,
    write,
    write_photos,
)
from tests.support.wandb_files import offline_runs

SPACE = b"""
method: grid
metric: [knn_top1, robust_knn_top1]
parameters:
  depth.dropout: {values: [0.1, 0.9]}
config:
  depth: {channel: true}
  train: {epochs: 1}
  eval: {seeds: 2, corruptions: [spatter, fog, fog_3d], severities: [2, 4]}
baseline: {depth.channel: false}
"""


def write_data(root):
    layout = {f"{split}/{label}": 8 for split in ("train", "val", "test") for label in "abc"}
    for path in write_photos(root / "photos", layout).rglob("*.png"):
        name = path.relative_to(root / "photos")
        write(root / "maps" / name, encoded(photo(f"map/{name}").convert("L")))


@pytest.fixture(scope="module")
def confirmed(tmp_path_factory):
    root = tmp_path_factory.mktemp("confirmed")
    write_data(root)
    settings = {k: v for k, v in TINY.items() if k not in ("eval.corruptions", "train.epochs")}
    settings["depth.source"] = str(root / "maps")
    request = Request(
        write(root / "s.yaml", SPACE), root / "photos", root / "out", root / "cache", settings
    )
    return SimpleNamespace(
        root=root, out=root / "out", request=request, summary=sweep_here(request)
    )


@pytest.fixture
def again(confirmed, tmp_path, monkeypatch):
    """Runs a copy of that sweep again, with more settings."""
    monkeypatch.setenv("WANDB_MODE", "disabled")
    out = shutil.copytree(
        confirmed.out, tmp_path / "out", ignore=shutil.ignore_patterns("wandb", "last.*")
    )

    def run(settings, **more):
        request = confirmed.request
        sweep_here(replace(request, **{"out": out, "settings": request.settings | settings} | more))
        return pd.read_parquet(more.get("out", out) / "final.parquet")

    return run


def test_the_best_and_the_baseline_have_every_figure_on_fresh_seeds(confirmed):
    final, best = (
        pd.read_parquet(confirmed.out / "final.parquet"),
        confirmed.summary["best"]["trial"],
    )
    counts = final.groupby(["trial", "baseline", "seed", "depth"]).size().to_dict()
    assert counts == {
        (trial, trial == "baseline", seed, depth): 4 * (1 + 3 * 2)
        for trial, depth in ((best, "given"), (best, "zero"), ("baseline", "none"))
        for seed in (1, 2)
    }
    assert set(final[final.tuned_on].corruption) == {"spatter"} and set(final.split) == {"test"}
    assert final.groupby("corruption").benchmark.first().to_dict() == {
        "fog": "c",
        "fog_3d": "3dcc",
        "spatter": "c",
    }
    records = [json.loads(path.read_text()) for path in confirmed.out.glob("confirm/*/trial.json")]
    assert len({record["history"][0]["loss"] for record in records}) == 4
    assert not list(confirmed.out.glob("confirm/*/last.*"))


@pytest.mark.filterwarnings("ignore:Precision loss")  # two seeds may score alike
def test_an_interval_is_wider_than_that_over_the_seeds_alone(confirmed):
    final, intervals = (
        pd.read_parquet(confirmed.out / f"{x}.parquet") for x in ("final", "intervals")
    )
    chosen = "benchmark == 'c' and metric == 'top1' and depth != 'zero'"
    seeds = final.query(chosen).groupby(["baseline", "seed"]).value.mean()
    (row,) = intervals.query(f"{chosen} and group == 'all' and versus == 'baseline'").itertuples()
    assert (row.mean, row.seeds, row.complete) == (pytest.approx(seeds[False].mean()), 2, False)
    welch = stats.ttest_ind(seeds[False], seeds[True], equal_var=False)
    assert row.gain == pytest.approx(seeds[False].mean() - seeds[True].mean())
    assert row.gain_low < welch.confidence_interval().low < row.gain < row.gain_high
    assert row.covers == row.gain_covers == "seeds and images" and row.gain_level > 0.95


def test_the_test_split_influences_no_choice(confirmed, again, tmp_path):
    """With other test images, every score, winner, checkpoint and probe is the same."""
    photos = shutil.copytree(confirmed.root / "photos", tmp_path / "photos")
    for path in photos.glob("test/*/*.png"):
        write(path, encoded(photo(f"another {path.parent.name} {path.name}")))
    other = again({"eval.seeds": 1}, data=photos, out=tmp_path / "other").query("seed == 1")
    final = pd.read_parquet(confirmed.out / "final.parquet").query("seed == 1")
    assert list(other.trial) == list(final.trial) and list(other.value) != list(final.value)

    def choices(out):
        history = pd.read_parquet(out / "history.parquet").drop(columns="images_per_second")
        corner_configs = sorted(
            load_file(path)["weight"].tobytes()
            for path in out.glob("confirm/*-seed1/probe.safetensors")
        )
        return (
            history.to_csv(),
            json.loads((out / "summary.json").read_text())["best"],
            corner_configs,
        )

    assert choices(tmp_path / "other") == choices(confirmed.out)
    assert pd.read_parquet(confirmed.out / "history.parquet").robust_knn_top1.notna().all()


def test_only_what_is_missing_is_done(confirmed, again, tmp_path, capsys):
    before = pd.read_parquet(confirmed.out / "final.parquet")
    stamps = {
        path: path.stat().st_mtime_ns for path in tmp_path.glob("out/confirm/*/*.safetensors")
    }
    pd.testing.assert_frame_equal(again({}), before)
    assert "Evaluating" not in capsys.readouterr().out

    more = again({"eval.severities": [2, 4, 5]})
    pd.testing.assert_frame_equal(more[more.severity != 5].reset_index(drop=True), before)
    assert len(more[more.severity == 5]) == 4 * 3 * (3 * 2 + 2)  # the runs, and two references
    assert len(stamps) == 8 and stamps == {path: path.stat().st_mtime_ns for path in stamps}


def test_without_seeds_the_searchs_own_encoders_serve_as_baseline_too(again, tmp_path):
    settings = {"eval.seeds": 0, "eval.finalists": "all", "eval.corruptions": "none"}
    final = again(settings | {"baseline": {"depth.dropout": 0.9}}).groupby("trial").value.agg(list)
    assert final["baseline"] == final["0001"] and len(list(tmp_path.glob("out/confirm/*"))) == 4
    assert "That is one training run" in (tmp_path / "out/report.html").read_text().split("<h2>")[0]


def test_a_baseline_that_diverges_is_reported_and_a_failure_is_tried_again(again, tmp_path):
    final = again({"baseline.train.lr": 1e30})
    assert not final.baseline.any()
    for report in tmp_path.glob("out/report.*"):
        assert "2 seeds of the baseline, 2 have diverged" in report.read_text()

    encoders = {path: path.read_bytes() for path in tmp_path.glob("out/confirm/*/best.safetensors")}
    for path, content in encoders.items():  # a cut one would be trained again
        path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    with pytest.raises(ChildProcessError, match=r"baseline, seed 1 .*not a whole checkpoint"):
        again({"eval.severities": 1})
    assert json.loads((tmp_path / "out/summary.json").read_text())["search_ended"]
    for path, content in encoders.items():
        path.write_bytes(content)
    assert again({"eval.severities": 1}).baseline.any()


def test_the_reports_command_trains_the_best_again(confirmed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WANDB_MODE", "disabled")
    command = (confirmed.out / "report.html").read_text().split('id="command">')[1].split("<")[0]
    assert invoke(*shlex.split(command)[1:]).exit_code == 0
    (history,) = map(pd.read_parquet, tmp_path.glob("runs/*/history.parquet"))
    best = pd.read_parquet(confirmed.out / "history.parquet").set_index("trial")
    assert history.loss[1] == best.loss[confirmed.summary["best"]["trial"]].iloc[1]


def test_wandb_has_the_fresh_runs_and_the_final_figures_and_pictures(confirmed):
    runs = {run.name: run for run in offline_runs(confirmed.out)}
    assert sum("-seed" in name for name in runs) == 4
    final = pd.read_parquet(confirmed.out / "final.parquet")
    clean = final.query("depth == 'given' and benchmark == 'clean' and metric == 'top1'")
    assert runs["s-report"].summary["clean/top1"] == pytest.approx(clean.value.mean())
    logged = " ".join(runs["s-report"].history[0])
    for name in "pictures/sample_views", "pictures/the_corruptions", "charts/learning_curves":
        assert name in logged


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--trial", "7"], "trial 7 does not exist. Allowed, best first: 000"),
        (["--set", "eval.finalists=0"], "nothing to evaluate"),
        (["--set", "eval.corruptions=fogg"], "Did you mean fog?"),
        (["--set", "train.epochs=5"], "train.epochs was 1 and is 5"),
        (["--set", "eval.imagenet_c=nowhere"], "nowhere is not a folder"),
        (["--set", "baseline.depth.channel=maybe"], "--set: depth.channel"),
        (["--set", "baseline.eval.seeds=1"], "belongs under config"),
    ],
)
def test_evaluate_refuses_bad_input(arguments, message, confirmed):
    result = invoke("evaluate", confirmed.out, *arguments)
    assert (result.exit_code, message in result.stderr) == (2, True), result.output


def test_a_dry_run_states_the_cost_of_the_corrupted_images_depth(confirmed, tiny_dpt, tmp_path):
    places = ["--data", confirmed.root / "photos", "--cache", tmp_path, "--out", tmp_path / "out"]
    output = invoke(
        "run", "dropout", *places, "--set", f"depth.model={tiny_dpt}", "--dry-run"
    ).output
    assert f"{155 * 24:,} corrupted images, and {155 * 24:,} depth maps of those" in output
    assert (
        "6 encoders will be tested, and 6 must be trained" in output
        and "corrupted images' depth" in output
    )
    output = invoke("evaluate", confirmed.out, "--set", "eval.severities=[2,3]", "--dry-run").output
    assert f"{3 * 24} corrupted images, and 0 depth maps" in output


def test_a_stored_space_gives_another_method_its_own_defaults(confirmed):
    other = {"baseline.ssl.method": "swav"}
    request = replace(confirmed.request, settings=confirmed.request.settings | other)
    spaces = request.load_space(), load_space(confirmed.out / "space.yaml", other)
    original, stored = (effective_settings(each.config(each.baselines[0])) for each in spaces)
    assert stored == original and (stored["train.optimizer"], stored["train.batch_size"]) == (
        "adam",
        16,
    )


def test_each_group_has_its_own_baseline_and_seeds_follow_the_searchs(tmp_path):
    text = """
        parameters: {ssl.method: {values: [byol, moco]}, train.seed: {values: [4, 7]}}
        config: {depth.channel: true}
        baseline: {depth.channel: false}
        """
    space = space_of(tmp_path, text)
    assert [each["ssl.method"] for each in space.baselines] == ["byol", "moco"]
    assert space.fresh_seeds == [8, 9, 10]
    assert len(space_of(tmp_path, text, {"baseline.ssl.method": "swav"}).baselines) == 1
    assert space_of(tmp_path, text, {"baseline": None}).baselines == []
    with pytest.raises(InputError, match=r"baseline: ssl\.label_fraction is 1, but byol"):
        space_of(tmp_path, text, {"baseline": {"ssl.label_fraction": 1}})
