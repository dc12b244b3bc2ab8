"""`status`, on a sweep that runs, is killed and finishes, and its estimate of the time left."""

import json
import random
import shutil
import subprocess
import sys
from importlib.metadata import version

import pytest

from ssl_lib.io import preemption
from sweep.planning.request import Request
from sweep.records.trials import Record
from sweep.report.status import duration
from sweep.report.time_left import seconds_left
from sweep.search.search import Search
from sweep.space.strategy import EarlyTerminate
from tests.support.samples import TINY, invoke, sweep_here
from tests.support.searches import ASHA, DROPOUT, run_all, search_of

SPACE = {"name": "[red]rates", "method": "grid", "parameters": {"train.lr": {"values": [0.1, 0.2]}}}
SETTINGS = TINY | {"data.source": "scenes", "data.limit": 16, "eval.seeds": 1}
WITHOUT_TORCH = """
import sys
sys.modules["torch"] = sys.modules["ray"] = None
from sweep.cli import app
app()
"""
HOLD = """
import sys
from ssl_lib.io.storage import Folder
from sweep.records.progress import showing_progress
with showing_progress(Folder(sys.argv[1])):
    print(flush=True)
    sys.stdin.read()
"""


def status_of(out):
    return json.loads(invoke("status", out, "--json").output)


def test_status_follows_a_sweep_to_its_end(tmp_path, monkeypatch):
    out, report, seen = tmp_path / "out", Search.report, []
    request = Request(SPACE, None, out, tmp_path / "cache", SETTINGS)

    def look_then_interrupt(search, record, update):
        report(search, record, update)
        if (record.trial, record.epochs) == ("0001", 1):
            command = [sys.executable, "-c", WITHOUT_TORCH, "status", out]
            seen.extend([status_of(out), subprocess.check_output(command, text=True)])
            raise KeyboardInterrupt

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr("sweep.records.presence.PERIOD", 0.01)
        patched.setattr(Search, "report", look_then_interrupt)
        sweep_here(request)
    running, printed = seen
    assert (running["state"], running["phase"], running["best"]) == ("running", "searching", "0000")
    assert [(x["status"], x["epoch"]) for x in running["trials"]] == [
        ("completed", 2),
        ("running", 1),
    ]
    assert "[red]rates: searching" in printed and "0001 running at epoch 1 of 2" in printed
    assert running["seconds_left"] > 0 and "Time left  about" in printed

    interrupted = status_of(out)
    assert (interrupted["state"], interrupted["trials"][1]["status"]) == ("interrupted",) * 2
    assert interrupted["seconds_left"] == running["seconds_left"]

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLD, out], **pipes) as command:
        command.stdout.readline()
        assert (status_of(out)["state"], status_of(out)["pid"]) == ("running", command.pid)
        command.kill()
    assert status_of(out)["state"] == "stopped" and "killed" in invoke("status", out).output

    summary, complete = sweep_here(request), status_of(out)
    assert (complete["state"], complete["seconds_left"]) == ("complete", 0)
    assert complete["best"] == summary["best"]["trial"]
    assert complete["answer"] == summary["answer"]["headline"]
    assert [run["status"] for run in complete["final_runs"]] == ["completed"]

    (out / "progress.json").write_text('{"host": ')  # an earlier release has none
    assert status_of(out)["state"] == "complete"
    shutil.rmtree(out / "trials" / complete["best"])
    assert "had been the best" in invoke("status", out).output


def test_status_refuses_another_folder(tmp_path):
    result = invoke("status", tmp_path)
    assert result.exit_code == 2 and "is not a sweep's folder" in result.output


def record(status, epochs, seconds):
    return Record("0", {}, {"train.epochs": 100}, 0, status, epochs=epochs, seconds=seconds)


def test_the_time_left_of_a_grid_by_hand():
    records = [record("completed", 100, 200), record("running", 50, 100), record("running", 0, 0)]
    progress = {"trials": 4, "slots": 2, "final_runs": 3}
    # At 2 s an epoch, one slot has 100 s and then the last trial's 200; the seeds take two turns.
    assert seconds_left(records, [], EarlyTerminate(), progress, False) == 300 + 400
    assert seconds_left(records[:1], records[1:2], EarlyTerminate(), progress, True) == 300
    assert seconds_left(records[2:], [], EarlyTerminate(), progress, False) is None


@pytest.mark.parametrize("seed", range(3))
def test_the_time_left_with_pruning_is_near_what_the_search_then_takes(seed, tmp_path):
    rng, estimates = random.Random(seed), []
    search = search_of(tmp_path, DROPOUT + ASHA, {"method": "random", "run_cap": 27})

    def estimate(changed):
        changed.seconds = float(changed.epochs)
        pruning = search.space.strategy.early_terminate
        left = seconds_left(search.records, [], pruning, {"trials": 27}, False)
        estimates.append((sum(each.epochs for each in search.records), left))

    search.callbacks.append(estimate)
    scores = {}
    records = run_all(search, lambda params: scores.setdefault(repr(params), rng.random()))
    total = sum(each.epochs for each in records)
    assert all(abs(done + left - total) < 0.35 * total for done, left in estimates if done)


def test_durations():
    seconds = 0.4, 89, 150 * 60, 59.8 * 60, 50 * 3600
    assert [*map(duration, seconds)] == ["0 s", "89 s", "2 h 30 min", "1 h 0 min", "2 days 2 h"]


def test_the_version_is_the_packages():
    assert invoke("--version").output == f"ssl-sweep {version('ssl-sweep')}\n"


def test_max_hours_runs_on_after_a_preemption_and_the_begun_trial_finishes(tmp_path, monkeypatch):
    settings = SETTINGS | {"max_hours": 1, "eval.finalists": 0}
    request = Request(SPACE, None, out := tmp_path / "out", tmp_path / "cache", settings)
    with monkeypatch.context() as patched, pytest.raises(preemption.Preempted):
        patched.setattr(Search, "report", lambda *_: preemption.warn())
        sweep_here(request)
    preemption.warned.clear()
    stored = json.loads((out / "progress.json").read_text())
    stored["search_began"] -= 3601
    (out / "progress.json").write_text(json.dumps(stored))

    assert sweep_here(request)["status"] == "complete"
    assert [trial["status"] for trial in status_of(out)["trials"]] == ["completed"]
