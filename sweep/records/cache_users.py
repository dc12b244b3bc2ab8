"""The commands that are using a cache, so that `clean` and they keep out of each other's way.

Each announces itself before it looks for the others, so two never miss each other.
"""

import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ssl_lib.caches.shards import named_folders
from ssl_lib.io.storage import Folder
from sweep.records.presence import forget, present, read_presence
from sweep.terminal import note

USERS = ".users"
SILENCE = 300  # seconds after which a command on another machine is taken to be dead

User = dict[str, Any]


@contextmanager
def using_cache(cache: Folder, out: Folder) -> Iterator[None]:
    def describe() -> User:
        own = (path for path in named_folders.copy() if path.startswith(cache.path_of("")))
        return {"out": out.path, "uses": sorted(x.removeprefix(cache.path_of("")) for x in own)}

    with announced(cache, describe):
        if is_being_cleaned(cache):
            note(f"Waiting for `ssl-sweep clean` to finish in {cache}.")
        while is_being_cleaned(cache):
            time.sleep(1)
        yield


@contextmanager
def cleaning(cache: Folder) -> Iterator[list[User]]:
    """Yields the running sweeps. One that starts meanwhile waits."""
    with announced(cache, lambda: {"is_cleaning": True}):
        for name, user in users_of(cache).items():
            if not user.get("is_running"):
                forget(cache / USERS, name)
        yield running_sweeps(cache)


@contextmanager
def announced(cache: Folder, describe: Callable[[], User]) -> Iterator[None]:
    name = f"{uuid.uuid4().hex}.json"
    try:
        with present(cache / USERS, name, describe):
            yield
    finally:
        with suppress(OSError):
            forget(cache / USERS, name)


def users_of(cache: Folder) -> dict[str, User]:
    return {name: read_presence(cache / USERS, name, SILENCE) for name in (cache / USERS).names()}


def running_sweeps(cache: Folder) -> list[User]:
    return [user for user in users_of(cache).values() if user.get("is_running") and "out" in user]


def is_being_cleaned(cache: Folder) -> bool:
    return any(x.get("is_running") and x.get("is_cleaning") for x in users_of(cache).values())
