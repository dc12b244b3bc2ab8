"""The cluster files. `make test-cluster` launches the lab's on test hosts."""

import os
import re
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from ssl_lib.io.storage import Folder
from sweep.cluster.nodes import HEAD, nodes_to_come
from sweep.cluster.resources import Node, Slots, choose_slots
from sweep.records.trials import load_records
from sweep.space.strategy import Resources
from tests.support.hosts import LAPTOP, Host, copy_project, make_key, make_network
from tests.support.s3_server import S3Server
from tests.support.samples import ROOT, TINY, write

AWS, LAB = (yaml.safe_load((ROOT / x).read_text()) for x in ("cluster.yaml", "cluster-lab.yaml"))


def test_the_aws_file_passes_rays_validation_and_sets_up_as_the_tested_one_does():
    from ray.autoscaler._private.util import prepare_config, validate_config

    validate_config(prepared := prepare_config(AWS))
    shared = LAB.keys() - {"cluster_name", "provider", "auth", "head_setup_commands"}
    assert {key: AWS[key] for key in shared} == {key: LAB[key] for key in shared}
    assert prepared["head_setup_commands"][:1] == LAB["head_setup_commands"]
    assert "worker_setup_commands" in shared and "security_group" not in prepared["provider"]
    assert "--dashboard-host=127.0.0.1" in prepared["head_start_ray_commands"][-1]


def test_trials_are_planned_for_the_workers_that_the_autoscaler_may_start():
    kinds = {"head": {"resources": {"CPU": 0}, "max_workers": 0}}
    kinds["gpu"] = AWS["available_node_types"]["gpu"] | {"resources": {"CPU": 8, "GPU": 1}}
    launched = AWS | {"available_node_types": kinds, "max_workers": 6}
    head = {"Resources": {HEAD: 1}}
    worker = {"Resources": {"CPU": 8, "GPU": 1}}
    assert nodes_to_come(launched, [worker, head]) == [Node(8, 1)] * 5
    assert choose_slots(Resources(), nodes_to_come(launched, [head]), 24) == Slots(6, 4, 1)


class Lab:
    """A laptop with a copy of the project, and two machines."""

    def __init__(self, root, environment, shared_home=None):
        self.project, key = copy_project(root / "project"), make_key(root / "key")
        self.head = Host("head", LAB["provider"]["head_ip"], root, key, shared_home)
        self.worker = Host("worker", LAB["provider"]["worker_ips"][0], root, key, shared_home)
        write(self.project / "runs/demo/report.html", b"")
        (self.project / "runs/latest").symlink_to("gone")
        auth = {"ssh_user": "root", "ssh_private_key": str(key)}
        write(self.project / "cluster-lab.yaml", yaml.safe_dump(LAB | {"auth": auth}).encode())
        lines = "".join(f"{name}={value}\r\n" for name, value in environment.items())
        write(self.project / "cluster.env", lines.encode())
        home = write(root / "home/ray_bootstrap_config.yaml", b"provider: {type: local}").parent
        self.environment = os.environ | {"HOME": str(home), "TMPDIR": str(home)}

    def __enter__(self):
        self.head.boot()
        self.worker.boot()
        return self

    def __exit__(self, *_):
        self.head.kill()
        self.worker.kill()

    def start(self, verb, *arguments):
        return subprocess.Popen(
            [Path(sys.executable).with_name("ray"), verb, "cluster-lab.yaml", *arguments],
            cwd=self.project,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def ray(self, *arguments):
        return ended(self.start(*arguments))


def ended(process):
    output = process.communicate(timeout=900)[0]
    print(output)
    return output


def wait_until(condition, process=None):
    for _ in range(1200):
        if condition():
            return
        assert not process or process.poll() is None, ended(process)
        time.sleep(0.5)
    raise TimeoutError


@pytest.mark.cluster
def test_a_sweep_outlives_its_worker_and_then_its_head(tmp_path, photos, monkeypatch):
    make_network()
    (tmp_path / "s3").mkdir()
    with S3Server(tmp_path / "s3", LAPTOP) as s3, ExitStack() as stack:
        for name, value in s3.environment.items():
            monkeypatch.setenv(name, value)
        storage = Folder(f"s3://{s3.BUCKET}/ssl-sweep")
        (storage / "photos").upload(photos)
        lab = Lab(tmp_path, s3.environment | {"SSL_SWEEP_STORAGE": storage, "WANDB_API_KEY": "k"})
        space = {
            "parameters": {"train.lr": {"values": [0.1, 0.2, 0.3]}},
            "run_cap": 2,
            "config": TINY | {"train.epochs": 180, "eval.every": 30, "eval.seeds": 0},
            "resources": {"cpus_per_trial": 0.75 * os.cpu_count()},  # one trial a node
        }
        space["config"]["eval.probe_epochs"] = 1
        write(lab.project / "search_spaces/lr.yaml", yaml.safe_dump(space).encode())
        run = f"cd ssl-sweep && python sweep/run.py search_spaces/lr.yaml --data {storage}/photos"
        out = storage / "runs/lr"

        def evaluations():
            return [len(record.history) for record in load_records(out)]

        stack.enter_context(lab)
        assert "Ray runtime started" in lab.ray("up", "--yes")
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection((lab.head.address, 8265))
        refusal = lab.ray("exec", f"{run} --out ~/only-here")
        assert f"--out: the node {lab.worker.address} cannot see /srv/only-here" in refusal

        sweep = lab.start("exec", run)
        wait_until(lambda: len(now := evaluations()) == 2 and all(now), sweep)
        lab.worker.kill()
        output = ended(sweep)
        assert sweep.returncode == 0 and re.search(r"interrupted: .* lost", output)
        assert evaluations() == [6, 6] and out.has("report.html") and out.has("final.parquet")
        # Training and selection images; on the head also the test images, the report's samples
        # and the untrained network's features.
        for host, arrays in (lab.worker, 2), (lab.head, 5):
            assert "ray==" in (host.home / ".ssl-sweep-versions.txt").read_text()
            assert len(list(host.home.glob(".cache/ssl-sweep/v1/arrays/*.npy"))) == arrays

        lab.worker.boot()  # the autoscaler starts Ray on it again
        before, longer = load_records(out), f"{run} --set run_cap=3"
        sweep = lab.start("exec", longer)
        wait_until(lambda: len(now := evaluations()) == 3 and all(now), sweep)
        lab.head.kill()
        sweep.kill()
        lab.head.boot()
        assert "Ray runtime started" in lab.ray("up", "--yes")
        assert "Resuming" in lab.ray("exec", longer)
        assert load_records(out)[:2] == before and evaluations() == [6, 6, 6]
        assert out.read_json("summary.json")["status"] == "complete"

        down = lab.start("down", "--yes")
        assert "No nodes remaining" in ended(down) and down.returncode == 0


@pytest.mark.cluster
@pytest.mark.drill
def test_nodes_that_share_a_home_install_once_and_run_a_sweep_in_it(tmp_path, photos):
    make_network()
    home, log = tmp_path / "nfs", "/srv/pip-$HOSTNAME.log"
    with Lab(tmp_path, {"PIP_LOG": log}, shared_home=home) as lab:
        space = {
            "parameters": {"train.lr": {"values": [0.1, 0.2]}},
            "config": TINY | {"train.epochs": 60, "eval.every": 30, "eval.seeds": 0},
            "resources": {"cpus_per_trial": 0.75 * os.cpu_count()},  # one trial a node
        }
        write(lab.project / "search_spaces/lr.yaml", yaml.safe_dump(space).encode())
        photos.rename(home / "photos")
        assert "cluster.env sets no SSL_SWEEP_STORAGE" in lab.ray("up", "--yes")
        files = [*home.glob(".ssl-sweep*[!v]"), *home.glob("ray_*"), home / ".ray/auth_token"]
        before = [(file.stat().st_ino, file.stat().st_mtime_ns) for file in files]

        output = lab.ray("exec", "ssl-sweep run ssl-sweep/search_spaces/lr.yaml --data photos")
        assert "2 at a time" in output
        assert [record.status for record in load_records(Folder(str(home / "runs/lr")))] == [
            "completed"
        ] * 2
        # The worker has changed nothing under the head's feet.
        assert [(file.stat().st_ino, file.stat().st_mtime_ns) for file in files] == before
        assert [file.name for file in home.glob("pip-*.log")] == ["pip-head.log"]
        assert (home / ".bashrc").read_text().count(".ssl-sweep.sh") == 1
        assert not (home / "ssl-sweep/runs").exists()
