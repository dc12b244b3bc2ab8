"""One sweep, killed again and again at random moments, against one that is left in peace."""

import json
import os
import random
import time
import uuid
from contextlib import contextmanager, suppress

import pandas as pd
import psutil
import pytest
import torch

from ssl_lib.io import checkpoint
from ssl_lib.io.storage import Folder
from sweep.planning.request import Request
from tests.support.samples import SCENES, TINY, as_options, finish, launch, sweep_here, write

WORKER, DRIVER = "a worker", "the driver"
SPACE = "parameters: {depth.dropout: {values: %s}}"
SETTINGS = TINY | SCENES | {"data.source": "scenes", "data.limit": 128, "train.batch_size": 32}
SETTINGS |= {"views.mode": "cached", "views.count": 4, "views.planes": 4}
SETTINGS |= {"eval.seeds": 1, "eval.probe_epochs": 1, "method": "grid"}
SETTINGS |= {"resources.cpus_per_trial": 1}
PROMOTING = {"method": "bayes", "run_cap": 7, "early_terminate.min_iter": 4}
PROMOTING |= {"resources.max_concurrent": 1}
STREAMING = {"data.max_unpacked_gb": 0}
SHORT, LONG = ([WORKER, WORKER, DRIVER], [0.1, 0.3]), ([WORKER, DRIVER] * 10, [0.1, 0.3, 0.5, 0.7])
DRILL, TENTHS = pytest.mark.drill, [n / 10 for n in range(10)]


@contextmanager
def one_thread():
    """As a trial has on Ray, so that its rounding is the same."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def processes_with(mark):
    def is_ours(process):
        with suppress(psutil.Error):
            return process.environ().get("DRILL") == mark and process.status() != "zombie"

    return [each for each in psutil.process_iter() if is_ours(each)]


def busy_workers(driver):
    """Ray names a worker after its work, and so overwrites its environment."""
    found = []
    for each in psutil.Process(driver.pid).children(recursive=True):
        with suppress(psutil.Error):
            name = " ".join(each.cmdline())
            if any(work in name for work in ("::Map", "::ImplicitFunc", "::final_evaluation")):
                found.append(each)
    return found


def work_done(root):
    return {
        (path, path.stat().st_mtime_ns)
        for pattern in ("cache/v1/*/*/*.parquet", "out/*/*/last.safetensors")
        for path in root.glob(pattern)
    }


def read_everything(root):
    readers = {
        ".json": lambda path: json.loads(path.read_bytes()),
        ".parquet": lambda path: Folder(str(path.parent)).read_table(path.name),
        ".safetensors": lambda path: checkpoint.load(Folder(str(path.parent)), path.name),
    }
    for path in root.rglob("[!.]*"):
        if path.suffix in readers and "wandb" not in path.parts:
            readers[path.suffix](path)


@pytest.mark.parametrize(
    ("victims", "dropouts", "more"),
    [
        pytest.param(*SHORT, STREAMING, marks=DRILL, id="short-streaming"),
        pytest.param(*LONG, STREAMING, marks=DRILL, id="long-streaming"),
        pytest.param(*LONG, {}, marks=DRILL, id="long"),
        pytest.param([WORKER] + [DRIVER] * 4, TENTHS, PROMOTING, marks=DRILL, id="promoting"),
    ],
)
def test_kills_change_nothing(victims, dropouts, more, tmp_path):
    """The first kill comes while it is caching, and those from the third on while it trains.

    The sweep that is left in peace never streams.
    """
    settings = SETTINGS | {"train.epochs": 8 * len(victims), "eval.every": 4} | more
    space = write(tmp_path / "space.yaml", (SPACE % dropouts).encode())
    rng, mark, root = random.Random(0), uuid.uuid4().hex, tmp_path / "killed"

    def start(root):
        places = "--cache", root / "cache", "--out", root / "out"
        return launch(space, *places, *as_options(settings), env=os.environ | {"DRILL": mark})

    driver, finished, while_caching = start(root), {}, 0
    for kill, victim in enumerate(victims):
        before = work_done(root)

        def is_time(kill=kill, before=before):
            if kill == 2:
                return any(root.glob("out/trials/*/last.safetensors"))
            return kill % 4 == 0 or not work_done(root) <= before

        while not ((workers := busy_workers(driver)) and is_time()):
            assert driver.poll() is None, f"it ended after {kill} kills: {driver.stdout.read()}"
            time.sleep(0.1)
        time.sleep(rng.uniform(0, 1.5))
        while_caching += (caching := not (root / "out/trials").exists())
        print(f"kill {kill + 1}: {victim}{', while caching' * caching}", flush=True)
        if victim == WORKER:
            with suppress(psutil.NoSuchProcess):
                rng.choice(busy_workers(driver) or workers).kill()
            continue
        family = psutil.Process(driver.pid).children(recursive=True)
        driver.kill()
        driver.wait()
        alive = psutil.wait_procs(family + processes_with(mark), timeout=90)[1]
        assert [each for each in alive if each.status() != "zombie"] == []
        read_everything(root)
        for path in root.glob("out/trials/*/trial.json"):
            if json.loads(content := path.read_bytes())["status"] == "completed":
                finished.setdefault(path, content)
        driver = start(root)
    finish(driver)

    assert any(root.glob("cache/v1/arrays/*.npy")) == (more is not STREAMING)
    settings.pop("data.max_unpacked_gb", None)
    peace = Request(space, None, tmp_path / "peace/out", tmp_path / "peace/cache", settings)
    with one_thread():
        sweep_here(peace)
    read_everything(root)
    assert 1 <= while_caching <= 2 and not processes_with(mark)
    assert finished == {path: path.read_bytes() for path in finished}
    assert not list(root.glob("out/**/*.partial"))
    for name, timed in ("history", ["images_per_second"]), ("results", ["seconds"]), ("final", []):
        ours, theirs = (
            pd.read_parquet(each / f"out/{name}.parquet").drop(columns=timed)
            for each in (root, tmp_path / "peace")
        )
        pd.testing.assert_frame_equal(ours, theirs, check_exact=True)
