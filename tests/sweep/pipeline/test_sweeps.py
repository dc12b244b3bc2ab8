"""Whole sweeps on real Ray, run as a user runs them."""

import ipaddress
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import optuna
import pandas as pd
import psutil
import pytest
import torch

from ssl_lib.config.architecture import Architecture
from ssl_lib.models.backbone import make_backbone
from tests.support.downloads import write_transformers
from tests.support.samples import (
    ROOT,
    SCENES,
    TINY,
    as_options,
    encoded,
    finish,
    invoke,
    launch,
    photo,
    trial_lines,
    write,
    write_photos,
)
from tests.support.wandb_files import offline_runs

GRID = b"""
method: grid
project: trying
parameters:
  train.lr: {values: [0.05, 1e30]}
  depth.channel: {values: [true, false]}
config: {eval.finalists: 0}
"""
COMMAND_LINE = [sys.executable, "-c", "from sweep.cli import app; app()"]
ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1"}


def summary_of(out):
    return json.loads((out / "summary.json").read_text())


def wait_for(condition, process):
    for _ in range(3000):
        with suppress(FileNotFoundError):
            if result := condition():
                return result
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.1)
    raise TimeoutError


@pytest.fixture(scope="module")
def grid(tmp_path_factory, tiny_dpt):
    """`cache`, then one new photo, then `run`; one trial's checkpoint cannot be written."""
    root = tmp_path_factory.mktemp("grid")
    layout = {"train/=cat": 20, "train/dog é": 20, "val/=cat": 4, "val/dog é": 4}
    photos, out = write_photos(root / "my photos", layout), root / "out"
    write(photos / "train/=cat/empty.jpg", b"")
    arguments = [write(root / "grid.yaml", GRID), "--data", photos, "--cache", root / "cache"]
    arguments += as_options(TINY | {"depth.model": tiny_dpt, "depth.input_size": 64})

    subprocess.run([*COMMAND_LINE, "cache", *arguments, "--out", out], check=True)
    after_cache = summary_of(out)
    write(photos / "train/=cat/new.png", encoded(photo("new")))
    (out / "trials/0001/best.safetensors").mkdir(parents=True)
    seeing_a_gpu = os.environ | {"RAY_OVERRIDE_RESOURCES": '{"GPU": 1}'}  # as on a Mac
    output = finish(launch(*arguments, "--out", out, env=seeing_a_gpu))
    return SimpleNamespace(out=out, arguments=arguments, output=output, after_cache=after_cache)


def test_caches_are_computed_once(grid):
    assert grid.after_cache["cache"] == {
        k: {"computed": 48, "reused": 0} for k in ("images", "depth")
    }
    assert summary_of(grid.out)["cache"] == {
        "images": {"computed": 1, "reused": 48},
        "depth": {"computed": 1, "reused": 40},  # the search needs none for the test split
    }


def test_the_output_has_none_of_rays_noise(grid):
    assert not re.search(r"Warning|\.cc:\d+|pid=", grid.output), grid.output


def test_a_gpu_that_torch_cannot_use_is_passed_over_aloud(grid):
    assert ("finds no CUDA device" in grid.output) != torch.cuda.is_available()


def test_diverged_and_failed_trials_do_not_stop_the_sweep(grid):
    results = pd.read_parquet(grid.out / "results.parquet")
    assert list(results.status) == ["completed", "failed", "diverged", "diverged"]
    assert "best.safetensors" in results.reason[1]
    assert "Traceback" in (grid.out / "trials/0001/error.txt").read_text()
    assert list(results["train.lr"]) == [0.05, 0.05, 1e30, 1e30]
    assert list(pd.read_csv(grid.out / "results.csv").columns) == list(results.columns)


def test_the_summary_the_history_and_the_study_agree(grid):
    summary, history = summary_of(grid.out), pd.read_parquet(grid.out / "history.parquet")
    curve = history[history.trial == "0000"]
    params = {"train.lr": 0.05, "depth.channel": True}
    assert (summary["format"], summary["status"], list(curve.epoch)) == (1, "complete", [0, 1, 2])
    assert summary["best"] == {"trial": "0000", "value": curve.knn_top1[1:].max(), "params": params}
    data = summary["data"]
    assert (data["train"], data["selection"], data["test"]) == (37, 4, 8)
    assert data["classes"] == ["=cat", "dog é"]
    assert data["skipped"] == [{"path": "train/=cat/empty.jpg", "reason": "empty file"}]
    study = optuna.load_study(study_name="grid", storage=f"sqlite:///{grid.out}/optuna.db")
    assert (study.best_params, study.best_value) == (params, summary["best"]["value"])
    assert "--set train.lr=0.05 --set depth.channel=true" in grid.output


def test_wandb_has_a_run_for_each_trial(grid):
    runs, history = offline_runs(grid.out), pd.read_parquet(grid.out / "history.parquet")
    assert [run.name for run in runs] == [*(f"grid-000{n}" for n in range(4)), "grid-report"]
    assert len({(run.project, run.group) for run in runs}) == 1 and runs[0].project == "trying"
    assert (runs[0].config["train.lr"], runs[2].summary["status"]) == (0.05, "diverged")
    losses = history[history.trial == "0000"].loss
    assert [row.get("loss") for row in runs[0].history] == [None, *losses[1:]]


def test_evaluate_confirms_a_trial_on_corruptions_that_ray_caches(grid, tmp_path):
    out = shutil.copytree(grid.out, tmp_path / "out", ignore=shutil.ignore_patterns("wandb"))
    settings = {"eval.corruptions": "[shot_noise, h265_crf]", "eval.severities": 3, "eval.seeds": 1}
    settings |= {"eval.probe_epochs": 1, "baseline.depth.channel": False}
    subprocess.run(
        [*COMMAND_LINE, "evaluate", out, "--trial", "0", *as_options(settings)], check=True
    )

    summary, final = summary_of(out), pd.read_parquet(out / "final.parquet")
    assert [summary["cache"][x]["computed"] for x in ("corruptions", "corrupted_depth")] == [16, 16]
    assert final.groupby(["trial", "seed", "depth"]).size().to_dict() == {
        ("0000", 1, "estimated"): 12,
        ("0000", 1, "zero"): 12,
        ("baseline", 1, "none"): 12,
    }
    assert (out / "results.csv").read_bytes() == (grid.out / "results.csv").read_bytes()
    assert summary["status"] == "complete" and "h265_crf" in (out / "report.md").read_text()


HOST = """
import sys, ray
from sweep.cluster.connect import connect
with connect(None) as cluster:
    print(ray.get_runtime_context().gcs_address, cluster.token_file, flush=True)
    sys.stdin.read()
"""


RUN_SWEEP = """
import sys, sweep
out, data, cache, space = sys.argv[1:]
settings = {"run_cap": 1, "depth.channel": False, **%r}
summary = sweep.run_sweep(space, data=data, out=out, cache=cache, settings=settings)
print("returned", summary["best"]["params"], summary["cache"]["images"]["computed"])
"""


def test_run_sweep_returns_the_summary(grid, tmp_path):
    space, _, data, _, cache = grid.arguments[:5]
    command = [sys.executable, "-c", RUN_SWEEP % TINY, tmp_path, data, cache, space]
    assert "returned {'train.lr': 0.05} 0" in subprocess.check_output(command, text=True)


def test_on_a_running_cluster_a_second_sweep_computes_nothing_and_agrees(grid, tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", HOST], **pipes) as host:
        address, token = host.stdout.readline().split()
        env = os.environ | {"RAY_AUTH_TOKEN_PATH": token, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
        options = ["--out", tmp_path, "--address", address, "--set", "train.lr=0.05"]
        assert f"the cluster at {address}" in finish(launch(*grid.arguments, *options, env=env))
    assert [stage["computed"] for stage in summary_of(tmp_path)["cache"].values()] == [0, 0]
    ours, before = (pd.read_parquet(out / "history.parquet") for out in (tmp_path, grid.out))
    assert list(ours.loss[1:3]) == pytest.approx(list(before.loss[1:3]), abs=0.05)


@pytest.fixture(scope="module")
def disturbed(grid, tmp_path_factory):
    """A sweep that is inspected as it runs, loses a worker, is interrupted, and is run again."""
    root = tmp_path_factory.mktemp("disturbed")
    out, home, seen = root / "out", root / "home", SimpleNamespace()
    home.mkdir()
    settings = {
        "train.lr": 0.05,
        "train.epochs": 90,  # long enough to be caught in the middle
        "eval.every": 15,
        "resources.max_concurrent": 1,
        "resources.cpus_per_trial": 1,
    }
    seen.arguments = [*grid.arguments, *as_options(settings)]
    arguments = [*seen.arguments, "--out", out]
    # A shell's background jobs inherit an ignored Ctrl-C.
    heeding = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    environment = os.environ | {"HOME": str(home)}
    process = launch(*arguments, env=environment, process_group=0, preexec_fn=heeding)

    def has_evaluated(trial):
        return json.loads((out / "trials" / trial / "trial.json").read_text())["history"]

    try:
        line = next(line for line in process.stdout if line.startswith("Dashboard"))
        url, token = re.search(r"(http://\S+) .* in (\S+)\)", line).groups()
        wait_for(lambda: has_evaluated("0000"), process)
        seen.family = psutil.Process(process.pid).children(recursive=True)
        worker = next(each for each in seen.family if "ImplicitFunc" in " ".join(each.cmdline()))
        worker.suspend()
        seen.listening, seen.environments = [], {}
        for each in seen.family:
            with suppress(psutil.Error):
                seen.listening += [
                    c.laddr.ip for c in each.net_connections() if c.status == "LISTEN"
                ]
                seen.environments[" ".join(each.cmdline())] = each.environ()
        seen.homes_with_config = {
            env["HOME"]
            for env in seen.environments.values()
            if Path(env.get("HOME", ""), "ray_bootstrap_config.yaml").exists()
        }
        headers = {"Authorization": f"Bearer {Path(token).read_text()}"}
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        seen.jobs, seen.actors = (
            json.load(direct.open(urllib.request.Request(url + path, headers=headers)))
            for path in ("/api/jobs/", "/api/v0/actors")
        )
        worker.kill()
        wait_for(lambda: has_evaluated("0001"), process)
    finally:
        os.killpg(process.pid, signal.SIGINT)
        seen.first = finish(process, status=130)
    seen.survivors = psutil.wait_procs(seen.family, timeout=30)[1]
    seen.interrupted = shutil.copytree(out, root / "interrupted")
    seen.output, seen.out, seen.home = finish(launch(*arguments)), out, home
    return seen


def test_the_embedded_ray_listens_on_loopback_only(disturbed):
    addresses = [ipaddress.ip_address(ip.removeprefix("::ffff:")) for ip in disturbed.listening]
    assert len(addresses) > 5 and all(address.is_loopback for address in addresses), addresses


def test_the_embedded_ray_has_no_reason_to_call_out(disturbed):
    (dashboard,) = (env for name, env in disturbed.environments.items() if "/dashboard.py" in name)
    assert dashboard["HOME"] in disturbed.homes_with_config
    assert (dashboard["RAY_USAGE_STATS_ENABLED"], dashboard["RAY_USAGE_STATS_REPORT_URL"]) == (
        "0",
        "",
    )
    assert not [path for path in disturbed.home.iterdir() if "ray" in path.name]


def test_the_dashboard_shows_the_job_and_its_actors(disturbed):
    assert [job["status"] for job in disturbed.jobs] == ["RUNNING"]
    actors = disturbed.actors["data"]["result"]["result"]
    assert ("ImplicitFunc", "ALIVE") in {(each["class_name"], each["state"]) for each in actors}


def test_neither_a_lost_worker_nor_ctrl_c_loses_anything(disturbed):
    results = pd.read_parquet(disturbed.interrupted / "results.parquet")
    assert list(results.status) == ["completed", "interrupted"]
    ours = trial_lines(disturbed.first)
    assert re.search(r"0000 +interrupted: its process .* lost\nTrial 0000 +resumed", ours)
    assert summary_of(disturbed.interrupted)["status"] == "interrupted"
    assert [each for each in disturbed.survivors if each.status() != "zombie"] == []

    assert "Trial 0001 resumed" in disturbed.output and "Trial 0000 started" not in disturbed.output
    before, after = (
        pd.read_parquet(d / "history.parquet") for d in (disturbed.interrupted, disturbed.out)
    )
    pd.testing.assert_frame_equal(after[: len(before)], before)
    assert list(after.epoch) == list(range(0, 91, 15)) * 2


def test_a_killed_trial_has_exactly_the_curve_of_an_undisturbed_one(disturbed, tmp_path):
    command = [*COMMAND_LINE, "train", *map(str, disturbed.arguments), "--out", tmp_path]
    subprocess.run([*command, "--set", "depth.channel=true"], check=True, env=ONE_THREAD)
    alone, killed = (
        pd.read_parquet(out / "history.parquet").query("trial == '0000'")
        for out in (tmp_path, disturbed.out)
    )
    columns = alone.columns.drop("images_per_second")
    pd.testing.assert_frame_equal(killed[columns], alone[columns], check_exact=True)


def test_trials_that_run_side_by_side_pause_and_the_best_goes_on(tmp_path):
    space = b"""
    method: grid
    metric: loss
    early_terminate: {type: hyperband, min_iter: 4}
    parameters: {train.lr: {values: [2, 3, 1e-8, 1e-9]}}
    resources: {max_concurrent: 2, cpus_per_trial: 1}
    """
    settings = TINY | {"data.source": "scenes", "data.limit": 64, "eval.finalists": 0}
    options = as_options(settings | {"train.epochs": 8, "eval.every": 4})
    places = "--cache", tmp_path / "cache", "--out", tmp_path / "out"
    assert "2 at a time" in finish(launch(write(tmp_path / "s.yaml", space), *places, *options))
    results = pd.read_parquet(tmp_path / "out/results.parquet")
    assert "completed" in list(results.status[:2]) and list(results.status[2:]) == ["pruned"] * 2
    for trial in results.itertuples():
        kept = {x.stem for x in (tmp_path / "out/trials" / trial.trial).glob("*.safetensors")}
        assert kept == {"best", "last"} and trial.epochs == (4 if trial.status == "pruned" else 8)


def test_the_demo_beats_an_untrained_encoder(tmp_path):
    arguments = [ROOT / "search_spaces/dropout.yaml", "--demo", "--cache", tmp_path / "cache"]
    output = finish(launch(*arguments, "--out", tmp_path / "demo", "--set", "eval.seeds=0"))
    assert output.strip().endswith("report.html") and "Against the baseline" in output
    assert "\nAnswer " in output
    results = pd.read_parquet(tmp_path / "demo/results.parquet")
    assert set(results.status) <= {"completed", "pruned"} and results["depth.dropout"].is_unique

    invoke("train", *arguments, "--set", "train.epochs=0", "--out", tmp_path / "untrained")
    best, untrained = (
        summary_of(tmp_path / name)["best"]["value"] for name in ("demo", "untrained")
    )
    assert untrained < 0.35 and best > untrained + 0.1


@pytest.mark.drill
def test_adampis_views_and_planes_go_through_ray_into_trials(adampi_checkpoint, tmp_path):
    space = b"""
    method: grid
    parameters:
      views.mode: {values: [cached, online]}
      views.xy: {values: [0.1, 0.8]}
    config:
      views: {synthesizer: adampi, count: 3, planes: 2, input_height: 128, input_width: 128}
      eval: {seeds: 0, probe_epochs: 1}
    """
    settings = TINY | SCENES | {"data.source": "scenes", "data.limit": 12, "train.epochs": 1}
    settings |= {"depth.channel": False, "views.checkpoint": adampi_checkpoint.name}
    arguments = [write(tmp_path / "space.yaml", space), "--cache", tmp_path / "cache"]
    arguments += [*as_options(settings), "--out", tmp_path / "out"]
    output = finish(launch(*arguments, cwd=adampi_checkpoint.parent))

    summary = summary_of(tmp_path / "out")
    computed = {stage: counts["computed"] for stage, counts in summary["cache"].items()}
    assert computed == {"images": 36, "depth": 12, "views": 12, "planes": 12, "features": 36}
    assert len(list((tmp_path / "cache").glob("v1/views/*"))) == 2
    results, final = (pd.read_parquet(tmp_path / f"out/{x}.parquet") for x in ("results", "final"))
    assert list(results.status) == ["completed"] * 4 and results.loss.is_unique
    named = {*results["views.synthesizer"], *final.synthesizer.dropna()}
    assert named == {summary["data"]["views"]["synthesizer"]} == {"adampi"}
    assert "with adampi views" in output and set(final.depth) == {"none"}


def test_the_manuals_own_method_is_compared_with_moco_and_the_finalists_are_evaluated(tmp_path):
    """From relative paths, which mean something else in the folder where Tune runs a trial."""
    page = (ROOT / "docs/own-method.md").read_text()
    write(tmp_path / "barlow.yaml", re.search(r"```yaml\n(.*?)```", page, re.S)[1].encode())
    shutil.copy(ROOT / "docs/barlow_twins.py", tmp_path)
    torch.save(make_backbone(Architecture("tiny_resnet"), 3).state_dict(), tmp_path / "start.pt")
    settings = TINY | SCENES | {"data.limit": 24, "data.source": "scenes", "train.epochs": 1}
    settings |= {"model.init": "start.pt", "eval.probe_epochs": 2, "eval.seeds": 0, "run_cap": 3}
    output = finish(launch("barlow.yaml", "--cache", "cache", *as_options(settings), cwd=tmp_path))

    out = tmp_path / "runs/barlow"
    results = pd.read_parquet(out / "results.parquet").set_index("trial")
    assert list(results["ssl.method"].str.contains("Barlow")) == [True, False, True]
    assert list(results["ssl.options.off_diagonal"].isna()) == [False, True, False]
    assert results[["invariance", "diversity"]].notna().all(axis=None)

    summary, final = (
        summary_of(out),
        pd.read_parquet(out / "final.parquet").query("depth == 'given'"),
    )
    winners = set(results.groupby("ssl.method").knn_top1.idxmax())
    assert set(final.trial) == {each["trial"] for each in summary["best_of_groups"]} == winners
    assert list(final.metric) == ["knn_top1", "knn_balanced", "top1", "balanced", "top5"] * 2
    assert final.value.between(0, 1).all()
    kinds = final[["baseline", "seed", "benchmark", "depth", "split"]].drop_duplicates()
    assert kinds.values.tolist() == [[False, 0, "clean", "given", "test"]]
    assert summary["cache"]["depth"]["computed"] == 3 * 24 and "over 24 test images" in output


@pytest.mark.drill
def test_a_teacher_is_paid_for_once_by_all_trials_and_by_itself_as_a_reference(photos, tmp_path):
    write_transformers(tmp_path / "teacher", "dinov2")
    settings = {k: v for k, v in TINY.items() if not k.startswith(("ssl.", "model."))}
    settings |= {"ssl.method": "distill", "ssl.options.teacher": "teacher", "eval.seeds": 0}
    settings |= {"model.init": "teacher", "references": "teacher", "metric": "linear_top1"}
    write(tmp_path / "mine.yaml", b"parameters: {train.lr_scale: {values: [1, 2]}}")
    places = "--data", photos, "--cache", "cache"
    finish(launch("mine.yaml", *places, *as_options(settings), cwd=tmp_path))

    summary, out = summary_of(tmp_path / "runs/mine"), tmp_path / "runs/mine"
    assert pd.read_parquet(out / "results.parquet").linear_top1.between(0, 1).sum() == 2
    references = {"teacher", "teacher:16px", "untrained", "majority"}
    assert set(pd.read_parquet(out / "final.parquet").trial) == {
        summary["best"]["trial"],
        *(f"reference:{name}" for name in references),
    }
    assert summary["cache"]["features"] == {"computed": 3 * 48, "reused": 0}
    assert summary["answer"]["metric"] == "top1"
