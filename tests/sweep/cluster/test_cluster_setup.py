"""What `ray up` copies and runs, without any hosts."""

import fcntl
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from sweep.cluster.mounts import unreadable_mounts
from tests.support.hosts import copy_project
from tests.support.samples import ROOT, write

AWS = yaml.safe_load((ROOT / "cluster.yaml").read_text())


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """As `make install` leaves it."""
    monkeypatch.chdir(copy_project(tmp_path / "clone"))
    write(Path(".venv/installed"), b"")
    subprocess.run(["make", "--silent", "install"], check=True)
    return Path.cwd()


def test_ray_reads_a_fresh_clone_and_neither_its_venv_nor_its_runs(clone):
    from ray.autoscaler._private.util import hash_runtime_conf

    def contents():
        return hash_runtime_conf(AWS["file_mounts"], None, {}, True)[1]

    before = contents()
    write(clone / "runs/demo/last.safetensors", b"weights")
    (clone / "runs/latest-run").symlink_to("gone")
    (clone / ".venv/python").symlink_to("gone")
    assert contents() == before
    write(clone / "ssl_lib/errors.py", b"# edited")
    assert contents() != before


def test_make_keeps_the_users_cluster_env(clone):
    write(clone / "cluster.env", b"WANDB_API_KEY=k")
    subprocess.run(["make", "--silent", "install"], check=True)
    assert (clone / "cluster.env").read_bytes() == b"WANDB_API_KEY=k"


def test_what_would_crash_ray_up_is_found_before_the_launch(clone):
    assert unreadable_mounts(clone / "cluster.yaml") == []
    (clone / "sweep/.#run.py").symlink_to("me@laptop.1234")  # as Emacs locks a file
    (clone / "cluster.env").unlink()
    faults = ["sweep/.#run.py is a link to nothing", "cluster.env is missing"]
    assert unreadable_mounts(clone / "cluster.yaml") == faults


@pytest.mark.skipif(not shutil.which("apt-get"), reason="needs apt")
def test_apt_get_update_waits_for_the_lock(tmp_path):
    """The real apt, in a folder with no sources, whose lock is held as a new machine's is."""
    for folder in "var/lib/apt/lists/partial", "var/cache/apt", "etc/apt/sources.list.d":
        (tmp_path / folder).mkdir(parents=True)
    write(tmp_path / "bin/sudo", b'#!/bin/sh\nexec "$@"\n').chmod(0o755)
    environment = {
        "APT_CONFIG": write(tmp_path / "apt.conf", f'Dir "{tmp_path}";'.encode()),
        "PATH": f"{tmp_path}/bin:/usr/bin:/bin",
    }
    command = ["bash", "-c", AWS["initialization_commands"][0]]
    with (tmp_path / "var/lib/apt/lists/lock").open("w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        apt = subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)
        assert any("Could not get lock" in line for line in apt.stderr)
    apt.communicate(timeout=60)
    assert apt.returncode == 0


def set_up(home, role, **environment):
    write(home / ".ssl-sweep.env", "".join(f"{k}={v}\r\n" for k, v in environment.items()).encode())
    given = {"HOME": home, "PATH": "/usr/bin:/bin", "PIP_NO_INDEX": "1"}
    command = ["bash", ROOT / "cluster-setup.sh", role]
    return subprocess.run(command, env=given, capture_output=True, text=True)


@pytest.mark.parametrize("has_venv", [False, True])
def test_a_worker_with_another_python_says_so_before_it_installs(has_venv, tmp_path):
    ours, heads = platform.python_version(), "{}.{}.99".format(*sys.version_info)
    write(tmp_path / ".ssl-sweep-versions.txt", f"# Python {heads}\nray==2.61.0\n".encode())
    if has_venv:
        write(tmp_path / ".ssl-sweep-venv/bin/pip", b"").chmod(0o755)
        (tmp_path / ".ssl-sweep-venv/bin/python").symlink_to(os.path.realpath(sys.executable))
    ran = set_up(tmp_path, "worker", PYTHON=sys.executable)
    (line,) = ran.stderr.splitlines()
    assert ran.returncode == 1 and line.startswith("ssl-sweep: ")
    assert f"has Python {ours} " in line and f"the head has {heads}" in line
    assert (tmp_path / ".ssl-sweep-venv").exists() == has_venv


def test_a_head_without_a_suitable_python_says_so(tmp_path):
    ran = set_up(tmp_path, "head", PYTHON="/no/python")
    assert ran.returncode == 1 and "3.11 or newer is needed" in ran.stderr.splitlines()[-1]
