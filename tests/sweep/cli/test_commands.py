"""The commands that start no Ray."""

import csv
import io
import json
import socket
import subprocess
import sys

import filelock
import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

from sweep.report.results import as_csv
from tests.support.samples import (
    TINY,
    as_options,
    cached,
    encoded,
    invoke,
    photo,
    write,
    write_photos,
)


@pytest.fixture
def options(photos, tmp_path):
    folders = ["--data", photos, "--cache", tmp_path / "cache", "--out", tmp_path / "out"]
    return [*folders, *as_options(TINY | {"depth.channel": "false"})]


def imported_by(*arguments):
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-c",
        "from sweep.cli import app; app()",
    ]
    result = subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-2000:]
    return result.stdout, {line.split("|")[-1].strip() for line in result.stderr.splitlines()}


def test_help_imports_nothing_heavy():
    output, modules = imported_by("--help")
    assert "preview" in output and "typer" in modules
    assert not modules & {"torch", "ray", "optuna", "wandb", "transformers"}


def test_a_dry_run_prints_the_plan_and_starts_nothing(tmp_path):
    folders = ["--out", tmp_path / "out", "--cache", tmp_path / "cache"]
    output, modules = imported_by("run", "dropout", "--demo", "--dry-run", *folders)
    for part in ("6 trials", "depth maps to compute", "GB", "GPU hours", "at a time", "2.2 points"):
        assert part in output
    assert "ray" not in modules
    assert list(tmp_path.iterdir()) == []  # the scenes have no hashes to keep


def test_a_dry_run_counts_a_shared_cache_once(tmp_path):
    space = write(tmp_path / "s.yaml", b"parameters: {depth.channel: {values: [true, false]}}")
    result = invoke("run", space, "--demo", "--dry-run", "--cache", tmp_path / "cache")
    assert "1,536 images and 1,536 depth maps" in result.output


def test_a_dry_run_downloads_no_data(tmp_path):
    result = invoke("run", "dropout", "--dry-run", "--cache", tmp_path)
    assert result.exit_code == 0 and "would be downloaded" in result.output
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            ["nowhere.yaml"],
            "nowhere.yaml is not a file, nor one of the shipped spaces: adapt",
        ),
        (["dropout", "--set", "train.epochs"], "Write KEY=VALUE"),
        (["dropout", "--set", "train.epoch=3"], "Did you mean train.epochs?"),
        (["dropout", "--set", "train.lr=[1"], "--set train.lr=[1: This is not valid YAML"),
        (["dropout", "--set", "depth.dropout=2"], "--set: depth.dropout: 2 is not allowed"),
        (["dropout", "--set", "depth.channel=false"], "has no effect"),
        (["dropout", "--data", "[red]nothing"], "[red]nothing does not exist"),
        (["dropout", "--data", "gs://bucket/photos"], "Give a path, or s3://BUCKET/FOLDER"),
        (["dropout", "--demo", "--out", __file__], "is a file, not a folder"),
        (["dropout", "--data", "."], "where its files would be taken for data"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = invoke("run", *arguments, "--cache", tmp_path / ".cache")
    assert (result.exit_code, message in result.stderr) == (2, True), result.stderr
    assert list(tmp_path.iterdir()) == []


def test_without_labels_the_metric_is_rankme_within_one_backbone(options, tmp_path):
    options = [*options, "--data", write_photos(tmp_path / "flat", {".": 30}), "--dry-run"]
    at = options.index("model.backbone=tiny_resnet")
    del options[at - 1 : at + 1]  # so that it can be swept

    def result(text):
        return invoke("run", write(tmp_path / "s.yaml", text.encode()), *options)

    assert "searching on rankme" in result("run_cap: 1").output
    assert "--set metric=rankme" in result("metric: {name: knn_top1}").stderr
    across = result("parameters: {model.backbone: {values: [resnet18, resnet34]}}")
    assert "without labels" in result("parameters: {eval.knn_k: {values: [1, 2]}}").stderr
    assert across.exit_code == 2 and "rankme cannot rank" in across.stderr


def test_train_is_a_sweep_of_one_trial(options, photos, cache, tmp_path):
    assert "ssl-sweep cache" in invoke("train", "dropout", *options).stderr
    cached(photos, cache)
    result = invoke("train", "dropout", *options)
    assert result.exit_code == 0 and "W&B        offline" in result.output, result.output
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert (summary["status"], summary["best"]["params"]) == ("complete", {})
    (row,) = csv.DictReader((tmp_path / "out/results.csv").open())
    assert (row["epochs"], float(row["knn_top1"])) == ("2", summary["best"]["value"])

    record = (tmp_path / "out/trials/0000/trial.json").read_bytes()
    assert "Resuming" in invoke("train", tmp_path / "out/space.yaml", *options).output
    assert invoke("train", "dropout", *options, "--set", "data.max_skipped=0.2").exit_code == 0
    changed = invoke("train", "dropout", *options, "--set", "train.lr=1")
    assert changed.exit_code == 2 and "train.lr was 0.06 and is 1.0" in changed.stderr
    with filelock.FileLock(tmp_path / "out/.lock"):
        assert "another ssl-sweep is using" in invoke("train", "dropout", *options).stderr
    write(photos / "train/cat/0.png", encoded(photo("edited")))
    cached(photos, cache)
    assert (
        "images have changed (1 edited: train/cat/0.png)"
        in invoke("train", "dropout", *options).stderr
    )
    assert (tmp_path / "out/trials/0000/trial.json").read_bytes() == record


def test_a_trial_that_has_lost_its_checkpoint_starts_again(
    options, photos, cache, tmp_path, caplog
):
    cached(photos, cache)
    invoke("train", "dropout", *options)
    record = tmp_path / "out/trials/0000/trial.json"
    record.write_text(record.read_text().replace("completed", "interrupted"))
    record.with_name("last.safetensors").unlink()
    assert "Trial 0000 completed" in invoke("train", "dropout", *options).output
    assert "starts again" in caplog.text


def test_a_dry_run_checks_the_wandb_mode_and_the_address(options, monkeypatch):
    with socket.socket() as ours:  # bound, but not listening
        ours.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{ours.getsockname()[1]}"
        result = invoke(
            "run", "dropout", "--demo", "--dry-run", *options[2:6], "--address", address
        )
    assert result.exit_code == 2 and "no Ray head answers" in result.stderr
    monkeypatch.setenv("WANDB_MODE", "dryrun")
    result = invoke("run", "dropout", "--demo", "--dry-run", *options[2:6])
    assert result.exit_code == 2 and "WANDB_MODE is 'dryrun'" in result.stderr


def test_no_finished_trial_exits_1(options, photos, cache, tmp_path):
    cached(photos, cache)
    result = invoke("train", "dropout", *options, "--set", "train.lr=1e30")
    assert result.exit_code == 1 and "diverged" in result.output
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert (summary["status"], summary["best"]) == ("failed", None)


@pytest.mark.parametrize("name", ["space.yaml", "results.csv"])
def test_a_strangers_files_are_not_overwritten(name, options, photos, cache, tmp_path):
    cached(photos, cache)
    theirs = write(tmp_path / "out" / name, b"run_cap: 3")
    assert "would be overwritten" in invoke("train", "dropout", *options).stderr
    assert list(theirs.parent.iterdir()) == [theirs] and theirs.read_bytes() == b"run_cap: 3"


def test_preview_shows_depth_kept_or_dropped(tmp_path):
    def depth_columns(p):
        folders = ["--out", tmp_path, "--cache", tmp_path / "cache"]
        result = invoke("preview", "dropout", "--demo", *folders, "--set", f"depth.dropout={p}")
        assert result.exit_code == 0, result.output
        sheet = np.asarray(Image.open(tmp_path / "preview.png"))[22:, 168:]  # without its captions
        tiles = sheet.reshape(8, 132, 12, 132, 3)
        return tiles[:, :128, 1::2, :128].any(axis=(0, 1, 3, 4)).tolist()

    assert depth_columns(0) == [True] * 6
    assert depth_columns(1) == [True, True] + [False] * 4  # the photo's and evaluation's stay


def test_text_stays_text_in_a_spreadsheet():
    table = pa.table({"source": ["=1+1", 'a,"é"\nb', "@x"], "loss": [-0.5, None, 1.0]})
    rows = list(csv.reader(io.StringIO(as_csv(table).decode())))
    assert rows[1:] == [["'=1+1", "-0.5"], ['a,"é"\nb', ""], ["'@x", "1.0"]]
