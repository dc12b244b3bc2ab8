"""`ssl-sweep.sbatch`. `make drill-cluster` runs it under a real SLURM."""

import json
import time
from pathlib import Path

import pytest
import yaml

from ssl_lib.io import checkpoint
from ssl_lib.io.storage import Folder
from ssl_lib.train.history import LAST
from sweep.cluster.slurm.node import allotted
from sweep.cluster.slurm.scontrol import scontrol
from sweep.records.trials import load_records
from tests.support.samples import TINY, write, write_photos
from tests.support.slurm import Slurm

# Each step is noted. While OUT.hold exists, steps are so slow that no evaluation is reached.
METHOD = b"""
import json, os, socket, time
import ray
from ssl_lib.methods.byol import Byol

class Watched(Byol):
    def after_step(self, progress):
        super().after_step(progress)
        if ray.is_initialized():
            name = os.environ["SLURM_JOB_NAME"]
            seen = {"host": socket.gethostname(), "home": os.environ["HOME"], "progress": progress}
            seen |= {"ray": ray.cluster_resources(), "head": ray.get_runtime_context().gcs_address}
            with open(f"/srv/{name}.steps", "a") as steps:
                steps.write(json.dumps(seen) + "\\n")
            time.sleep(os.path.exists(f"/srv/{name}.hold"))
"""
STEPS = 300
SPACE = {
    "parameters": {"train.lr": {"values": [0.01, 0.02]}},
    "config": TINY
    | {"ssl.method": "watched.py:Watched", "train.batch_size": 10, "train.epochs": STEPS // 4}
    | {"eval.every": STEPS, "eval.seeds": 0},
    "resources": {"gpus_per_trial": 0},
}
AWKWARD = " it's $HOME *"  # ends each sweep's name
REQUEUEING, ENDING = "ssl-sweep: Requeueing the job", "ssl-sweep: SLURM is ending the job"


@pytest.mark.parametrize(
    "memory", [{"SLURM_MEM_PER_NODE": 120}, {"SLURM_MEM_PER_CPU": 40}, {"SLURM_MEM_PER_GPU": 60}]
)
def test_ray_is_given_the_memory_however_it_was_asked_for(memory):
    options = allotted({"SLURM_CPUS_ON_NODE": 3, "SLURM_GPUS_ON_NODE": 2} | memory)
    assert options[:2] == ["--num-cpus=3", "--num-gpus=2"]
    assert sum(int(each.partition("=")[2]) for each in options[2:]) == 120 * 2**20


def test_a_job_with_all_the_memory_and_no_gpus_gets_none_of_the_nodes_gpus():
    slurm = {"SLURM_CPUS_ON_NODE": "3", "SLURM_MEM_PER_NODE": "0"}
    assert allotted(slurm) == ["--num-cpus=3", "--num-gpus=0"]


def under_slurm(test):
    return pytest.mark.cluster(pytest.mark.drill(test))


def test_a_busy_controller_is_asked_again(tmp_path, monkeypatch):
    script = (
        b'#!/bin/sh\nmkdir "$0.asked" 2>/dev/null || exec echo up\necho timed out >&2; exit 1\n'
    )
    write(tmp_path / "scontrol", script).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    assert scontrol("ping") == "up\n"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Slurm(tmp_path_factory.mktemp("slurm")) as slurm:
        layout = {"train/cat": 25, "train/dog": 25, "val/cat": 4, "val/dog": 4}
        write_photos(slurm.home / "photos", layout)
        write(slurm.home / "watched.py", METHOD)
        write(slurm.home / "space.yaml", yaml.safe_dump(SPACE).encode())
        yield slurm


@pytest.fixture
def slurm(cluster):
    yield cluster
    cluster.run("scancel --user=root")
    wait_until(lambda: not cluster.run("squeue --noheader"))
    for log in cluster.home.glob("slurm-*.out"):
        print(log.read_text())
        log.unlink()


def wait_until(condition, job=None):
    for _ in range(300):
        if condition():
            return
        assert not (job and job.has_ended) or condition(), job.output
        time.sleep(1)
    raise TimeoutError


class Sweep:
    """A trial on each node."""

    def __init__(self, slurm, name, nodes, options=""):
        self.nodes, self.out = nodes, Folder(str(slurm.home / (name + AWKWARD)))
        self.hold, self._steps = (write(slurm.home / f"{name}.{x}", b"") for x in ("hold", "steps"))
        self.job = slurm.submit(
            f"--job-name={name} --nodes={nodes} --cpus-per-task=1 --mem=3G {options}",
            *("ssl-sweep.sbatch", "run", "space.yaml", "--data", "photos"),
            *("--out", name + AWKWARD, "--set", f"run_cap={nodes}"),
        )

    @property
    def steps(self):
        return [json.loads(line) for line in self._steps.read_text().split("\n")[:-1]]

    @property
    def saved_steps(self):
        found = Path(self.out.path).rglob(LAST)
        return [checkpoint.load(Folder(str(file.parent)), LAST)[1]["step"] for file in found]

    def wait_for_training(self):
        wait_until(lambda: len({step["host"] for step in self.steps}) == self.nodes, self.job)
        assert not self.saved_steps

    def check_that_every_step_was_saved(self):
        assert len(self.saved_steps) == self.nodes, self.job.output
        assert sum(self.saved_steps) == len(self.steps)


@under_slurm
def test_a_job_saves_before_its_time_limit_and_carries_on_after_the_requeue(slurm):
    sweep = Sweep(slurm, "limit", 2, "--gpus-per-node=1")
    sweep.wait_for_training()
    seen, job = sweep.steps[0], sweep.job
    assert (seen["ray"]["CPU"], seen["ray"]["GPU"], seen["home"]) == (2, 2, "/srv")
    assert seen["ray"]["memory"] + seen["ray"]["object_store_memory"] == 2 * 3 * 2**30
    check_privacy(slurm, seen["head"])

    job.update("TimeLimit=5")  # so that SLURM's warning is due
    wait_until(lambda: job["JobState"] == "PENDING", job)
    job.update("TimeLimit=60")
    sweep.check_that_every_step_was_saved()
    sweep.hold.unlink()
    wait_until(lambda: job.has_ended)
    assert (job["JobState"], job["Restarts"]) == ("COMPLETED", "1"), job.output
    assert REQUEUEING in job.output and "Resuming" in job.output and "Traceback" not in job.output
    assert [record.status for record in load_records(sweep.out)] == ["completed"] * 2
    assert len(sweep.steps) == 2 * STEPS  # none was taken twice
    assert not [*slurm.home.glob(".ray"), *slurm.home.glob("ray_*")]
    for host in slurm.hosts:
        assert not host.run("pgrep -a 'raylet|gcs_server|ray::' || true")
        assert not [*host.disk.glob("tmp/ray-*"), *host.disk.glob("tmp/ssl-sweep-*")]


def check_privacy(slurm, head):
    """The process that would ask the cloud and send statistics is told not to."""
    pid = slurm.run("pgrep -f '[d]ashboard/dashboard.py' | head -1")
    given = dict(x.split("=", 1) for x in slurm.run(f"cat /proc/{pid}/environ").split("\0") if x)
    assert (given["RAY_USAGE_STATS_ENABLED"], given["RAY_USAGE_STATS_REPORT_URL"]) == ("0", "")
    assert "local" in slurm.run(f"cat {given['HOME']}/ray_bootstrap_config.yaml")
    assert given["RAY_AUTH_TOKEN"] not in slurm.run("ps axww")
    status = f"HOME={given['HOME']} timeout 60 ray status --address={head} 2>&1 || true"
    assert "authentication" in slurm.run(status).lower()


@under_slurm
def test_two_jobs_share_a_node_and_one_that_is_cancelled_saves_and_stays_away(slurm):
    first, second = (Sweep(slurm, name, 1, "--nodelist=two") for name in ("first", "second"))
    first.wait_for_training()
    second.wait_for_training()
    heads = {sweep.steps[0]["head"] for sweep in (first, second)}
    assert len(heads) == 2 and all(head.startswith("127.0.0.1:") for head in heads)
    assert first.steps[0]["ray"]["CPU"] == 1 and "GPU" not in first.steps[0]["ray"]

    slurm.run(f"scancel {first.job.id}")
    wait_until(lambda: first.job.has_ended)
    assert (first.job["JobState"], first.job["Restarts"]) == ("CANCELLED", "0")
    first.check_that_every_step_was_saved()
    assert ENDING in first.job.output
    second.hold.unlink()
    wait_until(lambda: second.job.has_ended)
    assert second.job["JobState"] == "COMPLETED" and len(second.steps) == STEPS


@under_slurm
@pytest.mark.parametrize("partition", ["plain", "graceful"])
def test_a_preempted_job_saves_and_is_requeued_once(partition, slurm):
    sweep = Sweep(slurm, partition, 1, f"--partition={partition} --nodelist=two")
    sweep.wait_for_training()
    slurm.submit("--partition=urgent --nodelist=two --exclusive --mem=1G", "--wrap=sleep 600")
    wait_until(lambda: sweep.job["JobState"] == "PENDING", sweep.job)
    sweep.check_that_every_step_was_saved()
    assert sweep.job["Restarts"] == "1"


@under_slurm
def test_a_command_that_fails_is_not_requeued(slurm):
    job = slurm.submit("--cpus-per-task=1 --mem=3G", "ssl-sweep.sbatch", "run", "no such.yaml")
    wait_until(lambda: job.has_ended)
    assert (job["JobState"], job["ExitCode"], job["Restarts"]) == ("FAILED", "2:0", "0")
    assert "no such.yaml" in job.output


@under_slurm
def test_a_node_on_which_ray_does_not_start_is_named_with_the_cause(slurm):
    write(slurm.hosts[1].disk / "tmp/broken/msgpack.py", b"raise ImportError('a broken library')")
    options = "--nodes=2 --cpus-per-task=1 --mem=3G --export=ALL,PYTHONPATH=/tmp/broken"
    job = slurm.submit(options, "ssl-sweep.sbatch", "run", "space.yaml")
    wait_until(lambda: job.has_ended)
    assert (job["JobState"], job["Restarts"]) == ("FAILED", "0")
    assert "Ray did not start on two" in job.output and "a broken library" in job.output
