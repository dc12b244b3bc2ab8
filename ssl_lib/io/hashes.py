"""Content hashes of files, remembered so that an unchanged file is read only once."""

import hashlib
from collections.abc import Callable
from typing import Any

from ssl_lib.io.addresses import Stamp, is_remote, opened, regular, stamp
from ssl_lib.io.digests import LENGTH, digest
from ssl_lib.io.storage import Folder


def hash_file(path: str) -> str:
    digested = hashlib.sha256()
    with opened(path) if is_remote(path) else open(regular(path), "rb") as file:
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
        self,
        path: str,
        compute: Callable[[str], Any] = hash_file,
        listed: Stamp | None = None,
        kind: str = "",
    ) -> Any:
        """The file's hash, or whatever else of that `kind` is computed from it.

        `listed` is its stamp, if listing the folder has provided that already.
        """
        name = f"{kind}:{path}" if kind else path
        return self.remember(name, [*(listed or stamp(path))], lambda: compute(path))

    def remember(self, name: str, state: Any, compute: Callable[[], Any]) -> Any:
        """A result that JSON can hold. It is computed again when `state` has changed."""
        if name not in self._known or self._known[name][0] != state:
            self._known[name] = state, compute()
            self._changed = True
        return self._known[name][1]

    def save(self) -> None:
        if self._changed:
            self._folder.write_json(self._name, self._known)
            self._changed = False
