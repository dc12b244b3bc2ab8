"""A file by which a running command shows others that it is there, and what it is doing."""

import fcntl
import json
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from ssl_lib.io.storage import Folder

PERIOD = 5.0  # seconds between rewrites


@contextmanager
def present(folder: Folder, name: str, describe: Callable[[], dict[str, Any]]) -> Iterator[None]:
    """Keeps rewriting the file from a thread, and marks it as ended afterwards."""
    who, ended = {"host": socket.gethostname(), "pid": os.getpid()}, threading.Event()

    def write() -> None:
        state = {"updated": time.time(), "has_ended": ended.is_set()}
        folder.write_json(name, who | state | describe())

    def keep_writing() -> None:
        while not ended.wait(PERIOD):
            with suppress(OSError):  # the command's own writes report a broken disk
                write()

    with ExitStack() as stack:
        if not folder.is_remote:
            os.makedirs(folder.path, exist_ok=True)
            fcntl.flock(stack.enter_context(open(lock_of(folder, name), "wb")), fcntl.LOCK_EX)
        write()
        (thread := threading.Thread(target=keep_writing, name="presence", daemon=True)).start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
            with suppress(OSError):
                write()


def read_presence(folder: Folder, name: str, silence: float) -> dict[str, Any]:
    """The file's content with `is_running`, or nothing if it is missing or damaged.

    A command on this machine is running if it holds its lock. One elsewhere, or in a bucket, is
    running until it has been silent for that many seconds.
    """
    try:
        found = json.loads(folder.read(name))
    except (FileNotFoundError, ValueError):
        return {}
    if not folder.is_remote and found["host"] == socket.gethostname():
        is_alive = is_locked(lock_of(folder, name))
    else:
        is_alive = time.time() - found["updated"] < silence
    return found | {"is_running": is_alive and not found["has_ended"]}


def lock_of(folder: Folder, name: str) -> str:
    return folder.path_of(f".{name}.lock")


def is_locked(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def forget(folder: Folder, name: str) -> None:
    folder.delete(name)
    if not folder.is_remote:
        Path(lock_of(folder, name)).unlink(missing_ok=True)
