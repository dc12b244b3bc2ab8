"""The files from which all others are derived have a second copy, in `backups/`."""

import logging
from collections.abc import Callable
from functools import cache
from typing import TypeVar

from ssl_lib.io.storage import Damaged, Folder

BACKUPS = "backups"
log = logging.getLogger(__name__)

T = TypeVar("T")


def write_with_backup(out: Folder, name: str, content: bytes) -> None:
    for folder in out, out / BACKUPS:
        folder.write(name, content)


def write_json_with_backup(out: Folder, name: str, value: object) -> None:
    for folder in out, out / BACKUPS:
        folder.write_json(name, value)


def if_whole(read: Callable[[Folder, str], T], folder: Folder, name: str) -> T | None:
    """What a file holds, or None if it is missing or damaged."""
    try:
        return read(folder, name)
    except (FileNotFoundError, NotADirectoryError, Damaged):
        return None


def read_or_backup(read: Callable[[Folder, str], T], out: Folder, name: str) -> T | None:
    if (found := if_whole(read, out, name)) is not None:
        return found
    if (found := if_whole(read, out / BACKUPS, name)) is not None:
        warn_of_stand_in(out.path_of(name), "its backup is used")
    return found


@cache  # once is enough, though a command reads these files many times
def warn_of_stand_in(path: str, instead: str) -> None:
    log.warning("%s is damaged or missing, so %s.", path, instead)
