"""One driver at a time. A file system has locks; in a bucket, drivers announce themselves."""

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

BEAT, SILENCE = 3.0, 20.0  # seconds; a driver that has been silent this long is taken to be dead
PAUSE = 0.5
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

    def beat() -> None:
        while not ended.wait(BEAT):
            with suppress(StorageError):  # the sweep meets that itself
                if not drivers.has(name):
                    log.error("Another ssl-sweep has taken over %s, so this one stops.", out)
                    os._exit(1)  # at once: tidying up would overwrite its successor's records
                drivers.write(name, os.urandom(8))

    heart = threading.Thread(target=beat, name="lease", daemon=True)
    heart.start()
    try:
        wait_for_other_drivers(out, drivers, [other for other in drivers.names() if other != name])
        yield
    finally:
        ended.set()
        heart.join()
        drivers.delete(name)


def wait_for_other_drivers(out: Folder, drivers: Folder, others: list[str]) -> None:
    """A file that changes has a live driver. No two machines' clocks are compared."""

    def beats() -> dict[str, bytes]:
        found = {}
        for other in others:
            with suppress(FileNotFoundError):
                found[other] = drivers.read(other)
        return found

    if first := beats():
        note(f"Waiting up to {SILENCE:.0f} s to see whether the last driver of {out} still runs.")
    for _ in range(round(SILENCE / PAUSE)):  # counted, so that an outage is not taken for silence
        if not (now := beats()):
            break
        if not now.items() <= first.items():
            raise in_use(out)
        time.sleep(PAUSE)
    for other in others:
        drivers.delete(other)
