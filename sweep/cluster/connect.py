"""Joins the running Ray cluster, or starts a private one that talks only to this machine."""

import logging
import os
import secrets
import signal
import site
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

from ssl_lib.device.heap import ONE_ARENA
from ssl_lib.errors import InputError
from sweep.cluster.autoscaler import with_remedy
from sweep.cluster.gpu_nodes import check_own_gpu, checked_machine, checked_nodes
from sweep.cluster.nodes import largest_cluster
from sweep.cluster.resources import Node

FOR_ANY_CLUSTER = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Otherwise Ray still sends one report, saying that statistics are off.
    "RAY_USAGE_STATS_REPORT_URL": "",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # the trial records are the log
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # with it, an interrupted search looks finished
    "TUNE_FUNCTION_THREAD_TIMEOUT_S": "60",  # a slow clean-up would fail the next trial
}
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cluster:
    description: str
    dashboard: str | None
    token_file: str | None
    nodes: list[Node]


def running_cluster(address: str | None) -> str | None:
    """The address of the cluster to join, or None for an embedded one.

    Ray's own `auto` is avoided, because it may join another sweep's embedded Ray.
    """
    address = address or os.environ.get("RAY_ADDRESS")
    if address == "local":
        return None
    if address and address != "auto":
        if "://" in address or not answers(address):
            raise InputError(f"--address: no Ray head answers at {address}. Give its HOST:PORT.")
        return address
    linux_tmp = os.environ.get("TMPDIR") if sys.platform == "linux" else None
    note = Path(os.environ.get("RAY_TMPDIR") or linux_tmp or "/tmp", "ray", "ray_current_cluster")
    started = note.read_text().strip() if note.exists() else None  # by `ray start` or `ray up`
    if started and answers(started):
        return started
    if address == "auto":
        raise InputError("--address: auto found no running Ray cluster.")
    if started:
        log.warning("The Ray cluster last started here, at %s, is not running.", started)
    return None


def answers(address: str) -> bool:
    try:
        parts = urlsplit(f"//{address}")
        socket.create_connection((parts.hostname, parts.port or 0), timeout=5).close()
    except (OSError, ValueError):
        return False
    return True


@contextmanager
def environment(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@cache
def private_home() -> tempfile.TemporaryDirectory[str]:
    """A temporary home folder for the embedded Ray. Ray keeps its token, so a process has only one.

    Unless it finds this file there, Ray asks three cloud metadata addresses where it is running,
    and no setting prevents that.
    """
    home = tempfile.TemporaryDirectory(prefix="ssl-sweep-")
    Path(home.name, "ray_bootstrap_config.yaml").write_text("provider:\n  type: local\n")
    Path(home.name, "token").write_text(secrets.token_hex(32))
    return home


@contextmanager
def connect(
    address: str | None, wants_gpus: bool = True, waits_for_workers: bool = True
) -> Iterator[Cluster]:
    address = running_cluster(address)
    check_own_gpu(wants_gpus and address is None)
    settings = dict(FOR_ANY_CLUSTER)
    if address is None:
        settings["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # listen on loopback only
        settings["RAY_AUTH_TOKEN_PATH"] = os.path.join(private_home().name, "token")

    on_sigterm = signal.getsignal(signal.SIGTERM)
    with environment(settings):
        import ray

        if ray.is_initialized():
            raise InputError("This process is connected to Ray already; call ray.shutdown() first.")
        try:
            dashboard = join(address) if address else start_embedded()
            signal.signal(signal.SIGTERM, signal.default_int_handler)  # Ray has just set its own
            nodes = largest_cluster(address is None, waits_for_workers)
            if address is None:
                nodes = [checked_machine(nodes[0])]
            elif wants_gpus:
                nodes = checked_nodes(nodes)
            yield Cluster(
                f"the cluster at {address}" if address else "embedded, on loopback only",
                dashboard and f"http://{dashboard}",
                settings.get("RAY_AUTH_TOKEN_PATH"),
                nodes,
            )
        finally:
            ray.shutdown()
            signal.signal(signal.SIGTERM, on_sigterm)


def join(address: str) -> str | None:
    import ray

    try:
        return ray.init(address, logging_level=logging.ERROR, log_to_driver=False).dashboard_url
    except RuntimeError as error:
        if "Version mismatch" not in str(error):
            raise
        cause = with_remedy(" ".join(str(error).split()))
        raise InputError(f"--address: could not join {address}: {cause}") from None
    except (ConnectionError, ray.exceptions.AuthenticationError) as error:
        raise InputError(f"--address: could not join {address}: {error}") from None


def start_embedded() -> str | None:
    import ray

    # Ray reads the loopback setting as it is imported, which the calling program may have done.
    ray._private.ray_constants.ENABLE_RAY_CLUSTER = False
    loopback = socket.if_indextoname(1)
    for_workers = {
        "HOME": os.path.expanduser("~"),  # the real one, for Hugging Face's cache and S3's keys
        # A trial's workers talk among themselves without Ray's token.
        "GLOO_SOCKET_IFNAME": loopback,
        "NCCL_SOCKET_IFNAME": loopback,
        # Use sockets beside shared memory and NVLink, and not InfiniBand or a plugin.
        "NCCL_NET": "Socket",
        **ONE_ARENA,
    }
    with environment({"HOME": private_home().name, "PYTHONUSERBASE": site.getuserbase()}):
        return ray.init(
            "local",
            dashboard_host="127.0.0.1",
            runtime_env={"env_vars": for_workers},
            logging_level=logging.ERROR,
            log_to_driver=False,
        ).dashboard_url
