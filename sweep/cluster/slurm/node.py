"""Runs Ray on one node of a SLURM job, until its standard input closes.

The job reads a line from it for each event: `joined NODE ADDRESS`, or `warned NODE SIGNAL`. The
workers read the head's address from their input.
"""

import os
import resource
import select
import shutil
import signal
import site
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from sweep.cluster.connect import FOR_ANY_CLUSTER, private_home
from sweep.cluster.slurm.signals import WARNINGS, block

# Other jobs on this node may hold Ray's usual ports.
FREE_PORTS = "--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"
FOR_THE_HEAD = "--head", "--port=0", "--dashboard-host=127.0.0.1", "--dashboard-port=0"
OBJECT_STORE_SHARE = 0.3  # of the memory, as Ray has it
LONGEST_TMPDIR = 24  # Ray's sockets are below it, and their paths may have 107 bytes
LOG_LINES = 15


def allotted(slurm: Mapping[str, str]) -> list[str]:
    """As options of `ray start`, which would otherwise count the whole machine."""
    cpus, gpus = int(slurm["SLURM_CPUS_ON_NODE"]), int(slurm.get("SLURM_GPUS_ON_NODE", 0))
    options = [f"--num-cpus={cpus}", f"--num-gpus={gpus}"]
    units = {"SLURM_MEM_PER_NODE": 1, "SLURM_MEM_PER_CPU": cpus, "SLURM_MEM_PER_GPU": gpus}
    if memory := max(int(slurm.get(name, 0)) * count for name, count in units.items()) * 2**20:
        store = int(min(OBJECT_STORE_SHARE * memory, 0.9 * shutil.disk_usage("/dev/shm").free))
        options += [f"--memory={memory - store}", f"--object-store-memory={store}"]
    return options


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("", 0))
        return probe.getsockname()[1]


def tell(event: str, detail: object) -> None:
    os.write(1, f"{event} {os.environ['SLURMD_NODENAME']} {detail}\n".encode())


def start_ray(role: list[str], folder: Path) -> subprocess.Popen[bytes]:
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    command = [sys.executable, "-P", "-m", "ray.scripts.scripts", "start", "--block", *role]
    home = {"HOME": private_home().name, "PYTHONUSERBASE": site.getuserbase()}
    with (folder / "start.log").open("wb") as log:
        return subprocess.Popen(
            [*command, f"--temp-dir={folder}", *FREE_PORTS, *allotted(os.environ)],
            env=os.environ | FOR_ANY_CLUSTER | home,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            process_group=0,
            preexec_fn=lambda: block(*WARNINGS),
        )


def serve(ray: subprocess.Popen[bytes], folder: Path) -> int:
    note, address = folder / "ray_current_cluster", ""
    while ray.poll() is None:
        if not address and note.exists() and (address := note.read_text()):
            tell("joined", address)
        if select.select([0], [], [], 0.2)[0] and not os.read(0, 1024):
            return 0
    log = (folder / "start.log").read_text(errors="replace").splitlines()[-LOG_LINES:]
    what = f"Ray {'has died' if address else 'did not start'} on {os.environ['SLURMD_NODENAME']}"
    print(f"ssl-sweep: {what}. Its last lines were:", *log, sep="\n    ", file=sys.stderr)
    return 1


def main(head: str, head_ip: str) -> int:
    for warning in WARNINGS:
        signal.signal(warning, lambda number, _: tell("warned", number))
    if os.environ["SLURMD_NODENAME"] == head:
        role = [*FOR_THE_HEAD, f"--node-ip-address={head_ip}"]
        role.append(f"--ray-client-server-port={free_port()}")  # it takes no 0, and cannot be off
    elif address := sys.stdin.readline().strip():
        role = [f"--address={address}"]
    else:
        return 0
    parent = None if len(os.fsencode(tempfile.gettempdir())) <= LONGEST_TMPDIR else "/tmp"
    with tempfile.TemporaryDirectory("", "ray-", parent, ignore_cleanup_errors=True) as folder:
        ray = start_ray(role, Path(folder))
        try:
            return serve(ray, Path(folder))
        finally:
            with suppress(ProcessLookupError):
                os.killpg(ray.pid, signal.SIGKILL)
            ray.wait()
            time.sleep(1)  # for its workers to notice, and close their logs


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
