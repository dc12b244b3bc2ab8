"""Stops two commands from writing to one sweep.

On a file system that takes a lock. In a bucket, each command keeps rewriting a file of its own.
"""

import logging
import os
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

import filelock

from ssl_lib.errors import InputError, StorageError
from ssl_lib.io.storage import Folder
from sweep.terminal import note

HEARTBEAT_SECONDS = 3.0
TIMEOUT_SECONDS = 20.0  # a driver that has been silent this long is taken to be dead
POLL_SECONDS = 0.5
log = logging.getLogger(__name__)


def exclusive_lock(out: Folder) -> AbstractContextManager[None]:
    return leased(out) if out.is_remote else locked(out)


def in_use(out: Folder) -> InputError:
    return InputError(f"--out: another ssl-sweep is using {out}.")


@contextmanager
def locked(out: Folder) -> Iterator[None]:
    lock = filelock.FileLock(out.path_of(".lock"))
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise in_use(out) from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def leased(out: Folder) -> Iterator[None]:
    """Each driver writes its own file before it looks for others', so two never both go on."""
    drivers, name, ended = out / ".drivers", uuid.uuid4().hex, threading.Event()
    drivers.write(name, os.urandom(8))

    def send_heartbeats() -> None:
        while not ended.wait(HEARTBEAT_SECONDS):
            with suppress(StorageError):  # the sweep's own writes will report that
                if not drivers.has(name):
                    log.error("Another ssl-sweep has taken over %s, so this one stops.", out)
                    os._exit(1)  # at once: tidying up would overwrite its successor's records
                drivers.write(name, os.urandom(8))

    thread = threading.Thread(target=send_heartbeats, name="heartbeat", daemon=True)
    thread.start()
    try:
        wait_for_other_drivers(out, drivers, [other for other in drivers.names() if other != name])
        yield
    finally:
        ended.set()
        thread.join()
        drivers.delete(name)


def wait_for_other_drivers(out: Folder, drivers: Folder, others: list[str]) -> None:
    """Refuses if another driver's file changes, and else deletes it.

    It compares no machines' clocks.
    """

    def heartbeats() -> dict[str, bytes]:
        found = {}
        for other in others:
            with suppress(FileNotFoundError):
                found[other] = drivers.read(other)
        return found

    if first := heartbeats():
        seconds = round(TIMEOUT_SECONDS)
        note(f"Waiting up to {seconds} s to see whether the last driver of {out} still runs.")
    for _ in range(
        round(TIMEOUT_SECONDS / POLL_SECONDS)
    ):  # counted, so that an outage is not taken for silence
        if not (now := heartbeats()):
            break
        if not now.items() <= first.items():
            raise in_use(out)
        time.sleep(POLL_SECONDS)
    for other in others:
        drivers.delete(other)
