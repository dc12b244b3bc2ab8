"""Content hashes of files, remembered so that an unchanged file is read only once."""

import hashlib
import os
from collections.abc import Callable
from typing import Any

from ssl_lib.digests import LENGTH, digest
from ssl_lib.storage import Folder


def hash_file(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:LENGTH]


class Hashes:
    """What is remembered of one source's files, by path, size and times of change."""

    def __init__(self, folder: Folder, *source: object) -> None:
        self._folder, self._name = folder, f"{digest(*source)}.json"
        self._known = folder.read_json(self._name) if folder.has(self._name) else {}
        self._changed = False

    def of(self, path: str, compute: Callable[[str], Any] = hash_file) -> Any:
        stat = os.stat(path)
        # ctime too, because `cp -p` and `rsync -t` put the modification time back.
        stamp = [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
        if path not in self._known or self._known[path][0] != stamp:
            self._known[path] = stamp, compute(path)
            self._changed = True
        return self._known[path][1]

    def save(self) -> None:
        if self._changed:
            self._folder.write_json(self._name, self._known)
            self._changed = False
