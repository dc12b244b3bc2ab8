"""Which mode W&B gets, with the real client, each case in a process of its own."""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.wandb_files import offline_runs

ONE_TRIAL = """
import sys
from ssl_lib.registry import METRICS
from ssl_lib.io.storage import Folder
from sweep.report import wandb_tracker
from sweep.records.trials import Record
from sweep.space.strategy import Strategy

wandb_tracker.CONNECT_SECONDS = 3
tracker = wandb_tracker.WandbTracker(Strategy(), METRICS["rankme"], Folder(sys.argv[1]), "abc")
print("before:", tracker)
tracker(Record("0000", {}, {"train.lr": 1}, 0, "completed", history=[{"epoch": 2, "rankme": 7}]))
tracker.close()
print("after:", tracker)
"""


class Unavailable(BaseHTTPRequestHandler):
    def do_POST(self):
        self.send_error(503)

    do_GET = do_POST


@pytest.fixture
def track(tmp_path):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Unavailable)
    threading.Thread(target=server.serve_forever, daemon=True).start()

    def run(**variables):
        env = {k: v for k, v in os.environ.items() if not k.startswith(("WANDB_", "NETRC", "XDG_"))}
        env |= {"HOME": str(tmp_path), "WANDB_BASE_URL": f"http://127.0.0.1:{server.server_port}"}
        command = [sys.executable, "-c", ONE_TRIAL, tmp_path]
        return subprocess.check_output(command, env=env | variables, text=True, timeout=200)

    yield run
    server.shutdown()
    server.server_close()


def test_offline_when_not_logged_in(track, tmp_path):
    assert "before: offline (not logged in" in track()
    (run,) = offline_runs(tmp_path)
    assert (run.group, run.config["train.lr"], run.history[0]["rankme"]) == ("sweep-abc", 1, 7)


def test_online_when_logged_in_and_nothing_is_lost_if_wandb_is_down(track, tmp_path):
    output = track(WANDB_API_KEY="0" * 40)
    assert "before: online" in output and "after: offline (it could not be reached)" in output
    assert offline_runs(tmp_path)[0].summary["best_rankme"] == 7
