"""The heartbeats that Ray's workers send to the driver's watchdog, and how it ends a hung one.

They go through the key-value store of Ray's head, so they cost no process and no file.
"""

import faulthandler
import fcntl
import json
import os
import signal
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from ssl_lib.io import heartbeat, preemption
from sweep.records.presence import is_locked

PERIOD = 1.0  # seconds
BEAT, WARNING = "beat/", "warning"  # keys
KILLING_SECONDS = 120
LEAST_MINUTES = (
    10  # for work other than training, in which loading a library or a model is one step
)

# On the driver: what is known of each piece of work that has timed out, until its loss is handled.
timeouts: dict[str, "Timeout"] = {}


@dataclass(frozen=True)
class Heartbeat:
    work: str  # a trial's id, a job's name or a cache's
    timeout_minutes: float
    node: str
    address: str  # the node's
    pid: int
    stack_file: str  # on its node; it writes its threads' stacks there at SIGUSR2
    sent: float = 0.0  # by its own clock; it stands still if the process has died or frozen
    beats: int = 0
    is_training: bool = False  # so it has something to save

    @property
    def allowed_minutes(self) -> float:
        return (
            self.timeout_minutes if self.is_training else max(self.timeout_minutes, LEAST_MINUTES)
        )


@dataclass(frozen=True)
class Timeout:
    reason: str
    stacks: str


def store() -> tuple[Any, bytes]:
    """The store, and this job's namespace in it."""
    import ray
    from ray.experimental.internal_kv import internal_kv_get_gcs_client

    job = ray.get_runtime_context().get_job_id()
    return internal_kv_get_gcs_client(), f"ssl-sweep-{job}".encode()


@contextmanager
def sending(work: str, timeout_minutes: float) -> Iterator[None]:
    """On a worker, around its work. A trial that has been preempted waits here to be ended."""
    import ray

    (client, namespace), ended = store(), threading.Event()
    key, node = f"{BEAT}{uuid.uuid4().hex}".encode(), ray.get_runtime_context().get_node_id()
    address = ray.util.get_node_ip_address()

    def send(first: Heartbeat) -> None:
        is_training = preemption.deferrals > 0
        state = replace(first, sent=time.time(), beats=heartbeat.beats, is_training=is_training)
        with suppress(ray.exceptions.RayError):  # if the head is gone, Ray ends this process
            client.internal_kv_put(key, json.dumps(asdict(state)).encode(), True, namespace)
            if client.internal_kv_exists(WARNING.encode(), namespace):
                preemption.warned.set()

    def keep_sending(first: Heartbeat) -> None:
        while not ended.wait(PERIOD):
            send(first)

    try:
        with tempfile.NamedTemporaryFile(prefix="ssl-sweep-stacks-") as stacks:
            fcntl.flock(stacks, fcntl.LOCK_EX)
            faulthandler.register(signal.SIGUSR2, stacks)
            send(first := Heartbeat(work, timeout_minutes, node, address, os.getpid(), stacks.name))
            (thread := threading.Thread(target=keep_sending, args=[first], daemon=True)).start()
            try:
                yield
            finally:
                ended.set()
                thread.join()
                faulthandler.unregister(signal.SIGUSR2)
                client.internal_kv_del(key, False, namespace)
    except preemption.Preempted:
        threading.Event().wait()  # had it returned, its place would be given to another trial


def read_all() -> dict[str, Heartbeat]:
    client, namespace = store()
    keys = client.internal_kv_keys(BEAT.encode(), namespace)
    found = client.internal_kv_multi_get(keys, namespace) if keys else {}
    return {key.decode(): Heartbeat(**json.loads(value)) for key, value in found.items()}


def warn_workers() -> None:
    client, namespace = store()
    client.internal_kv_put(WARNING.encode(), b"", True, namespace)


def time_out(key: str, hung: Heartbeat) -> None:
    """Kills the process, once its stacks have been taken and the reason is on record."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    def on_its_node(function: Any) -> Any:
        there = NodeAffinitySchedulingStrategy(hung.node, soft=False)
        task = ray.remote(num_cpus=0, scheduling_strategy=there)(function)
        return ray.get(task.remote(hung), timeout=KILLING_SECONDS)

    errors = ray.exceptions
    with suppress(errors.RayTaskError, errors.TaskUnschedulableError, errors.NodeDiedError):  # gone
        stacks = on_its_node(take_stacks)
        reason = f"it made no progress for {hung.allowed_minutes:g} min"
        reason += " (train.timeout_minutes)" * hung.is_training
        timeouts.setdefault(hung.work, Timeout(reason, stacks))
        on_its_node(kill)
    client, namespace = store()
    client.internal_kv_del(key.encode(), False, namespace)


def take_stacks(hung: Heartbeat) -> str:
    """Raises unless the process is still at that work, since its id may have gone to another."""
    if not is_locked(hung.stack_file):
        raise ProcessLookupError(hung.pid)
    os.kill(hung.pid, signal.SIGUSR2)
    time.sleep(PERIOD)
    return Path(hung.stack_file).read_text(errors="backslashreplace")


def kill(hung: Heartbeat) -> None:
    os.kill(hung.pid, signal.SIGKILL)
    os.unlink(hung.stack_file)
