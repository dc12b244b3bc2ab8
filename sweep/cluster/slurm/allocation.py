"""A Ray cluster of a SLURM job's nodes, as one job step."""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress

from ssl_lib.errors import some
from sweep.cluster.slurm.scontrol import SlurmError, node_address, node_names
from sweep.cluster.slurm.signals import WARNINGS

JOIN_SECONDS, STOP_SECONDS = 300, 10
SRUN = (
    *("srun", "--ntasks-per-node=1", "--mpi=none", "--export=ALL", "--input=all"),
    *("--kill-on-bad-exit=0", "--wait=0"),  # a sweep outlives a worker
)
# The shell reports even a node that lacks this Python.
SHELL = "sh", "-c", 'trap "" USR1 TERM; "$@" || echo failed "$SLURMD_NODENAME"', "sh"


class Allocation:
    def __init__(self) -> None:
        self.warning: int | None = None  # the first signal that this process or a node has had
        for warning in WARNINGS:
            signal.signal(warning, self._warn)
        self.nodes, self.head = node_names(), os.environ["SLURMD_NODENAME"]
        self._joined: dict[str, str] = {}
        self._failed: list[str] = []
        others = [node for node in self.nodes if node != self.head]
        self._environment = os.environ | {
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1" if others else "0",  # 0 is loopback only
        }
        count, head_ip = len(self.nodes), own_address(others[0]) if others else "127.0.0.1"
        task = [sys.executable, "-P", "-m", "sweep.cluster.slurm.node", self.head, head_ip]
        self._step = subprocess.Popen(
            [*SRUN, f"--nodes={count}", f"--ntasks={count}", *SHELL, *task],
            env=self._environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        threading.Thread(target=self._listen, daemon=True).start()

    def wait_for_nodes(self) -> None:
        deadline = time.monotonic() + JOIN_SECONDS
        while not self.warning and (missing := [x for x in self.nodes if x not in self._joined]):
            if self._failed or self._step.poll() is not None:
                where = some(self._failed or missing)
                raise SlurmError(f"Ray did not start on {where}. The cause is above.")
            if time.monotonic() > deadline:
                address = self._joined.get(self.head)
                why = f" Is there a firewall between them and {address}?" if address else ""
                raise SlurmError(f"{some(missing)} did not join Ray in {JOIN_SECONDS} s.{why}")
            time.sleep(0.2)

    def driver_environment(self) -> dict[str, str]:
        # Ray runs in a private home. Trials need the real one, for Hugging Face and S3.
        job = {"runtime_env": {"env_vars": {"HOME": os.path.expanduser("~")}}}
        return self._environment | {
            "RAY_ADDRESS": self._joined[self.head],
            "RAY_JOB_CONFIG_JSON_ENV_VAR": json.dumps(job),
            "PYTHONUNBUFFERED": "1",
        }

    def close(self) -> None:
        assert self._step.stdin
        with suppress(BrokenPipeError, subprocess.TimeoutExpired):  # SLURM ends what is left
            self._step.stdin.close()
            self._step.wait(STOP_SECONDS)

    def _warn(self, number: int, *_: object) -> None:
        self.warning = self.warning or number

    def _listen(self) -> None:
        assert self._step.stdout
        for line in self._step.stdout:
            match line.split():
                case "warned", _, number:
                    self._warn(int(number))
                case "failed", node:
                    self._failed.append(node)
                case "joined", node, address:
                    self._joined[node] = address
                    if node == self.head:
                        with suppress(ValueError, BrokenPipeError):  # the job is ending already
                            print(address, file=self._step.stdin, flush=True)
                case _:
                    print(line, end="", flush=True)


def own_address(other_node: str) -> str:
    """The one by which another node reaches this one. A machine's name often gives its loopback."""
    try:
        family, *_, target = socket.getaddrinfo(node_address(other_node), 1)[0]
        with socket.socket(family, socket.SOCK_DGRAM) as route:
            route.connect(target)  # which sends nothing
            return route.getsockname()[0]
    except OSError as error:
        raise SlurmError(f"There is no route to {other_node}: {error}.") from None
