"""W&B's real client, against a stand-in for its service."""

import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import replace

import pytest
import wandb

from ssl_lib.io.storage import Folder
from ssl_lib.registry import METRICS
from sweep.planning.request import Request
from sweep.records.trials import Record
from sweep.report import wandb_runs, wandb_tracker
from sweep.report.wandb_tracker import WandbTracker
from sweep.space.strategy import Strategy
from tests.support.samples import TINY, sweep_here
from tests.support.wandb_files import offline_runs
from tests.support.wandb_server import WandbServer

CURVE = [{"epoch": 1, "rankme": 5}, {"epoch": 2, "rankme": 7}]


@pytest.fixture
def server(tmp_path, monkeypatch):
    """The client starts afresh, logged in, and with a home of its own."""
    wandb.teardown()
    with WandbServer() as server, monkeypatch.context() as patch:
        for name in [x for x in os.environ if x.startswith(("WANDB_", "NETRC", "XDG_"))]:
            patch.delenv(name)
        variables = {"BASE_URL": server.address, "API_KEY": "0" * 40, "ERROR_REPORTING": "false"}
        for name, value in (variables | {"SILENT": "true"}).items():
            patch.setenv(f"WANDB_{name}", value)
        (tmp_path / "home").mkdir()
        patch.setenv("HOME", str(tmp_path / "home"))
        yield server
        wandb.teardown()


@pytest.fixture
def impatient(monkeypatch):
    for name in "CONNECT_SECONDS", "FINISH_SECONDS":
        monkeypatch.setattr(wandb_runs, name, 2)


def tracker_of(out):
    return WandbTracker(Strategy(), METRICS["rankme"], Folder(str(out)), "abc")


def record_of(trial, status="completed"):
    history = CURVE[:1] if status == "running" else CURVE
    return Record(trial, {}, {"train.lr": 1}, 0, status, history=history)


def start(tracker, server, *trials):
    for trial in trials:
        tracker(record_of(trial, "running"))
    for _ in range(600):
        if all(f"abc-{trial}" in server.opened for trial in trials):
            return time.sleep(0.2)  # for the answer to arrive
        time.sleep(0.1)
    pytest.fail("the runs were not opened")


def sync(folder):
    command = [sys.executable, "-m", "wandb", "sync", folder]
    env = {name: value for name, value in os.environ.items() if name != "WANDB_SERVICE"}
    subprocess.run(command, env=env, cwd=folder.parent, check=True, timeout=100)


def curves_on(server):
    curves = {run: [row["rankme"] for row in server.history(run)] for run in [*server.runs]}
    return {run: curve for run, curve in curves.items() if curve}


def test_offline_when_not_logged_in(server, tmp_path):
    del os.environ["WANDB_API_KEY"]
    tracker = tracker_of(tmp_path)
    assert str(tracker).startswith("offline (not logged in")
    tracker(record_of("0000"))
    tracker.close()
    (run,) = offline_runs(tmp_path)
    assert (run.group, run.config["train.lr"], run.history[1]["rankme"]) == ("sweep-abc", 1, 7)


def test_a_promoted_trial_carries_on_in_its_own_run(server, tmp_path):
    tracker = tracker_of(tmp_path)
    tracker(replace(record_of("0000", "running"), status="pruned"))
    tracker(record_of("0000"))
    tracker.close()
    assert curves_on(server) == {"abc-0000": [5, 7]} and not offline_runs(tmp_path)
    assert server.summary("abc-0000")["status"] == "completed"


@pytest.mark.slow
@pytest.mark.parametrize("state", ["silent", 503])
def test_nothing_is_lost_if_wandb_is_down_from_the_start(state, server, impatient, tmp_path):
    server.state = state
    tracker = tracker_of(tmp_path)
    assert str(tracker).startswith("online")
    tracker(record_of("0000"))
    tracker.close()
    assert str(tracker) == "offline (it could not be reached)"
    assert offline_runs(tmp_path)[0].summary["best_rankme"] == 7


@pytest.mark.parametrize("state", [pytest.param("silent", marks=pytest.mark.slow), 401])
def test_after_an_outage_a_copy_of_the_folder_syncs_every_run(
    state, server, impatient, tmp_path, capsys
):
    start(tracker := tracker_of(out := tmp_path / "out"), server, "0000", "0001", "0002")
    server.state = state
    ends = {"0000": "interrupted", "0001": "completed", "0002": "pruned", "0003": "completed"}
    for trial, status in ends.items():
        tracker(record_of(trial, status))
    tracker.close()
    assert f"wandb sync {out}/wandb" in capsys.readouterr().out

    server.state = "up"
    sync(shutil.move(out, tmp_path / "elsewhere") / "wandb")
    assert curves_on(server) == {f"abc-{trial}": [5, 7] for trial in ends}
    assert {trial: server.summary(f"abc-{trial}")["status"] for trial in ends} == ends


def test_what_a_slow_service_has_not_taken_by_the_end_goes_offline(server, tmp_path, monkeypatch):
    for name in "QUIET_SECONDS", "ONLINE_SECONDS":
        monkeypatch.setattr(wandb_tracker, name, 0)
    tracker, trials = tracker_of(tmp_path), [f"{number:04}" for number in range(5)]
    for trial in trials:
        tracker(record_of(trial))
    tracker.close()
    offline = [run.name.removeprefix("sweep-") for run in offline_runs(tmp_path)]
    assert offline and [run.removeprefix("abc-") for run in curves_on(server)] + offline == trials


@pytest.mark.slow
def test_a_deleted_run_gets_a_new_id_and_the_sweep_stays_online(server, impatient, tmp_path):
    start(tracker := tracker_of(tmp_path), server, "0000")
    server.deleted |= {"abc-0000", "abc-0001"}  # one while it is open, and one before
    for trial in "0000", "0001", "0002":
        tracker(record_of(trial))
    tracker.close()
    kept = {run: curve for run, curve in curves_on(server).items() if run not in server.deleted}
    assert kept == {"abc-0000-2": [5, 7], "abc-0001-2": [5, 7], "abc-0002": [5, 7]}
    assert str(tracker).startswith("online") and not offline_runs(tmp_path)


@pytest.mark.slow
def test_the_report_s_tables_sync_from_a_copy_on_another_machine(server, photos, tmp_path):
    os.environ["WANDB_MODE"] = "offline"
    config = TINY | {"eval.finalists": 1, "eval.seeds": 0, "eval.shots": None}
    sweep_here(Request({"config": config}, photos, tmp_path / "out", tmp_path / "cache"))
    wandb.teardown()
    del os.environ["WANDB_MODE"]
    assert not [*(tmp_path / "home").rglob("staging/*")]

    shutil.rmtree(tmp_path / "home")
    (tmp_path / "home").mkdir()
    sync(shutil.move(tmp_path / "out", tmp_path / "elsewhere") / "wandb")
    (report,) = (run for run in server.runs if run.endswith("report"))
    (row,), files = server.history(report), server.runs[report].files
    media = {name: each["path"] for name, each in row.items() if isinstance(each, dict)}
    assert {name.partition("/")[0] for name in media} == {"tables", "charts", "pictures"}
    assert {*media.values()} <= files.keys()
    table = json.loads(files[media["tables/intervals"]])
    assert table["columns"][0] == "trial" and table["data"][0][0] == "0000"
