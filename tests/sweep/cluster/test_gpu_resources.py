"""Sharing a GPU, and refusing one that torch cannot use."""

import os
import subprocess
import sys

import pytest
import torch
import yaml

from ssl_lib import make_config
from ssl_lib.errors import DriverError
from ssl_lib.io.storage import Folder
from ssl_lib.registry import METRICS
from sweep.cluster.gpu_sharing import slots_for
from sweep.cluster.resources import Node, Slots
from sweep.records.trials import load_records
from sweep.search.search import Search
from sweep.search.worker import NO_GPU, TrialUpdate
from sweep.space.strategy import Resources
from tests.support.samples import (
    ROOT,
    TINY,
    as_options,
    finish,
    launch,
    space_of,
    write,
)

H100, SMALL = Node(16, 1, gpu_memory=80e9), {"data.crop_size": 64}
RATES = "{method: grid, parameters: {train.lr: {values: [0.01, 0.02, 0.03, 0.04]}}}"


@pytest.mark.parametrize(
    ("settings", "asked", "nodes", "trials", "expected"),
    [
        (SMALL, {}, [H100], 24, Slots(4, 4, 0.25)),
        ({}, {}, [H100], 24, Slots(1, 4, 1)),  # 128 px fills it
        (SMALL | {"train.batch_size": 1024}, {}, [H100], 24, Slots(1, 4, 1)),
        (SMALL, {}, [H100], 3, Slots(3, 4, 0.33)),
        (SMALL, {}, [H100] * 4, 7, Slots(4, 4, 1)),  # or Ray would leave a GPU idle
        (SMALL, {}, [Node(4, 1, gpu_memory=24e9)], 24, Slots(2, 2, 0.5)),
        (SMALL, {}, [Node(16, 1, gpu_memory=8e9)], 24, Slots(1, 4, 1)),
        (SMALL, {}, [Node(0, 0), Node(16, 1)], None, Slots(3, 4, 0.33)),  # yet to start
        (SMALL, {"gpus_per_trial": 1}, [H100], 24, Slots(1, 4, 1)),
        (SMALL, {"max_concurrent": 2}, [H100], 24, Slots(2, 4, 0.5)),
        (SMALL, {"workers_per_trial": 2}, [H100] * 2, 24, Slots(1, 8, 2, 2)),
        (SMALL, {}, [Node(2, 0)], 24, Slots(2, 1, 0)),
    ],
)
def test_small_trials_share_a_gpu(settings, asked, nodes, trials, expected):
    assert slots_for(Resources(**asked), [make_config(settings)], nodes, trials) == expected


def test_deferred_trials_run_again_before_any_other_however_late_it_is(tmp_path, monkeypatch):
    search = Search(
        space_of(tmp_path, RATES, {"max_hours": 1}), METRICS["rankme"], Folder(tmp_path)
    )
    first, second = search.start_next(), search.start_next()
    search.defer_to_whole_gpu(first, TrialUpdate(outcome="failed", reason="CUDA out of memory"))
    assert (first.status, search.start_next()) == ("interrupted", None)
    with monkeypatch.context() as late, search.retrying_on_whole_gpus():
        late.setattr("time.time", lambda: 1e12)
        assert (search.start_next(), search.start_next()) == (first, None)
    assert search.start_next().trial == "0002"

    search.report(second, TrialUpdate(outcome=NO_GPU, reason="The node"))
    assert (second.status, search.start_next()) == ("interrupted", None)
    assert isinstance(search.fault, DriverError)


HUNGRY = f"""
import atexit, sys, torch
from contextlib import ExitStack
from ssl_lib.methods.simsiam import SimSiam

# The driver and each worker run this file, and so they all get a GPU.
sys.path.append({str(ROOT)!r})
from tests.support.simulated_gpu import simulated_gpu
for_good = ExitStack()
for_good.enter_context(simulated_gpu())
atexit.register(for_good.close)

class Hungry(SimSiam):
    class Options(SimSiam.Options):
        is_large: bool = False

    def __init__(self, backbone, width, options):
        super().__init__(backbone, width, options)
        self.is_large, self.calls = options.is_large, 0

    def forward(self, batch):
        if self.is_large and torch.cuda.get_per_process_memory_fraction() < 0.5:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 50 GiB.")
        self.calls += 1
        return super().forward(batch)
"""


@pytest.mark.skipif(torch.cuda.is_available(), reason="it gives Ray's workers the simulated GPU")
@pytest.mark.drill
def test_a_sweep_shares_its_gpu_and_retries_alone_what_a_share_cannot_hold(tmp_path):
    method = f"{write(tmp_path / 'hungry.py', HUNGRY.encode())}:Hungry"
    space = {"method": "grid", "parameters": {"ssl.options.is_large": {"values": [False, True]}}}
    settings = TINY | {"ssl.method": method, "data.limit": 24, "train.gpu_step": "graphed"}
    settings |= {"train.precision": "fp32", "train.epochs": 1, "eval.probe_epochs": 1}
    settings |= {"eval.finalists": "all", "eval.seeds": 1}
    arguments = [write(tmp_path / "space.yaml", yaml.safe_dump(space).encode()), "--data", "scenes"]
    arguments += [*as_options(settings), "--out", tmp_path / "out", "--cache", tmp_path / "cache"]
    machine = os.environ | {"RAY_OVERRIDE_RESOURCES": '{"CPU": 4, "GPU": 1}'}
    output = finish(launch(*arguments, env=machine))

    assert "2 at a time, each with 2 CPU and 0.5 GPU" in output
    assert output.count("tried again with a whole GPU") == 2  # in the search, and on a fresh seed
    assert "Trial 0000: The trial uses a plain step instead of a graphed one" in output
    records = load_records(Folder(tmp_path / "out"))
    assert [(x.status, x.ran_on["gpu_step"]) for x in records] == [("completed", "plain")] * 2
    assert len(list((tmp_path / "out").glob("confirm/**/final.json"))) == 2
    assert "changes self.calls" in (tmp_path / "out/report.html").read_text()


@pytest.fixture
def driver(tmp_path):
    """The environment of a machine whose libcuda starts with this status, and is for CUDA 11.4."""
    if torch.version.cuda is None or torch.cuda.is_available():
        pytest.skip("it needs a CUDA build of torch, and no GPU")

    def install(status):
        source = f"int cuInit(int flags) {{ return {status}; }}"
        source += "int cuDriverGetVersion(int *version) { *version = 11040; return 0; }"
        command = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libcuda.so.1"]
        subprocess.run(command, input=source, text=True, check=True)
        return os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}

    return install


def run_python(script, env):
    return subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)


def test_a_driver_that_is_too_old_stops_a_sweep(driver, tmp_path):
    folders = "--out", tmp_path / "out", "--cache", tmp_path / "cache"
    output = finish(launch("dropout", "--demo", *folders, env=driver(0)), status=2)
    for fact in torch.__version__, "CUDA up to 11.4", "Update the driver", "CUDA_VISIBLE_DEVICES":
        assert fact in output
    assert not (tmp_path / "out/trials").exists()


@pytest.mark.parametrize(
    ("status", "variables", "warning"),
    [(100, {}, ""), (0, {"CUDA_VISIBLE_DEVICES": ""}, ""), (0, {}, "Using the CPUs. torch")],
    ids=["no GPU", "hidden", "too old"],
)
def test_outside_a_sweep_an_old_driver_gets_a_warning(status, variables, warning, driver):
    script = "from ssl_lib.device.precision import default_device; print(default_device())"
    ended = run_python(script, driver(status) | variables)
    assert ended.stdout == "cpu\n" and warning in ended.stderr
    assert ("Update the driver" in ended.stderr) == bool(warning)


def test_each_node_of_a_cluster_is_asked_about_its_driver(driver):
    script = """
import os, ray
from sweep.cluster.connect import connect
from sweep.cluster.gpu_nodes import checked_nodes
from sweep.cluster.nodes import largest_cluster

with connect("local", wants_gpus=False):
    print(ray.get(ray.remote(lambda: os.environ["NCCL_SOCKET_IFNAME"]).remote()))
    checked_nodes(largest_cluster(is_embedded=True))
"""
    ended = run_python(script, driver(0) | {"RAY_OVERRIDE_RESOURCES": '{"GPU": 1}'})
    assert ended.stdout == "lo\n"
    assert "DriverError: The node 127.0.0.1: torch" in ended.stderr and "too old" in ended.stderr
