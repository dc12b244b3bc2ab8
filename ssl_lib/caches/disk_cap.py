"""Keeps a machine's unpacked arrays within its disk, and within `data.max_unpacked_gb`."""

import math
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from ssl_lib.errors import StorageError
from ssl_lib.io.heartbeat import beat

UNCAPPED = math.inf
NPY_HEADER = 256  # bytes, at most
POLL_SECONDS = 1
HOW_TO_STREAM = (
    "With --set data.max_unpacked_gb=N, arrays that do not fit in N GB are streamed from the "
    "shards instead."
)


def partial_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.partial")


def lock_of(path: Path) -> FileLock:
    return FileLock(path.with_suffix(".lock"))


@contextmanager
def unpacking(path: Path) -> Iterator[None]:
    """Holds an array's lock. While another process has it, that one's progress counts as ours."""
    lock, written = lock_of(path), None
    while not lock.is_locked:
        try:
            lock.acquire(timeout=POLL_SECONDS)
        except Timeout:
            before = written
            written = [each.st_mtime_ns for each in stats_of(path.parent, partial_of(path).name)]
            if written != before:
                beat()
    try:
        yield
    finally:
        lock.release()


def reserve(path: Path, dtype: np.dtype, count: int, cap: float) -> int | None:
    """Makes an array's partial file at its full size, and returns where its records start.

    If there is no room, it returns None under a cap, and raises `StorageError` without one. The
    caller holds the array's lock.
    """
    folder, size = path.parent, NPY_HEADER + count * dtype.itemsize
    with FileLock(folder / "_reserving.lock"):
        for each in path, partial_of(path):  # neither is whole
            each.unlink(missing_ok=True)
        remove_abandoned(folder)
        free = free_for_arrays(folder)
        if size <= min(free, cap - held_by_arrays(folder)):
            return np.lib.format.open_memmap(partial_of(path), "w+", dtype, (count,)).offset
    if cap == UNCAPPED:
        raise StorageError(
            f"The disk is full: an array of {size / 1e9:.1f} GB is to be unpacked in {folder} on "
            f"{os.uname().nodename}, which has {free / 1e9:.1f} GB free. {HOW_TO_STREAM}"
        )
    return None


def remove_abandoned(folder: Path) -> None:
    """The partial files of killed processes, whose locks died with them."""
    for partial in folder.glob(".*.npy.partial"):
        with suppress(Timeout), lock_of(folder / partial.stem[1:]).acquire(blocking=False):
            partial.unlink(missing_ok=True)


def held_by_arrays(folder: Path) -> int:
    """Partial files come first, so that one that is finished meanwhile is not missed."""
    stats = [*stats_of(folder, ".*.npy.partial"), *stats_of(folder, "*.npy")]
    return sum({each.st_ino: each.st_size for each in stats}.values())


def free_for_arrays(folder: Path) -> int:
    """Less what the arrays that are being unpacked have yet to write."""
    promised = (max(0, x.st_size - 512 * x.st_blocks) for x in stats_of(folder, ".*.npy.partial"))
    existing = next(filter(Path.exists, (folder, *folder.parents)))
    return shutil.disk_usage(existing).free - sum(promised)


def stats_of(folder: Path, pattern: str) -> list[os.stat_result]:
    found = []
    for path in folder.glob(pattern):
        with suppress(FileNotFoundError):
            found.append(path.stat())
    return found
