"""Content hashes of files, remembered so that an unchanged file is read only once."""

import hashlib
from collections.abc import Callable
from typing import Any

from ssl_lib.io.addresses import Stamp, is_remote, opened, stamp
from ssl_lib.io.digests import LENGTH, digest
from ssl_lib.io.storage import Folder


def hash_file(path: str) -> str:
    digested = hashlib.sha256()
    with opened(path) if is_remote(path) else open(path, "rb") as file:
        while part := file.read(2**23):
            digested.update(part)
    return digested.hexdigest()[:LENGTH]


class Hashes:
    """What is remembered of one source's files, by path, size and times of change."""

    def __init__(self, folder: Folder, *source: object) -> None:
        self._folder, self._name = folder, f"{digest(*source)}.json"
        self._known = folder.read_json(self._name) if folder.has(self._name) else {}
        self._changed = False

    def of(
        self, path: str, compute: Callable[[str], Any] = hash_file, listed: Stamp | None = None
    ) -> Any:
        """The file's hash.

        `listed` is its stamp, if listing the folder has provided that already.
        """
        now = [*(listed or stamp(path))]
        if path not in self._known or self._known[path][0] != now:
            self._known[path] = now, compute(path)
            self._changed = True
        return self._known[path][1]

    def save(self) -> None:
        if self._changed:
            self._folder.write_json(self._name, self._known)
            self._changed = False
