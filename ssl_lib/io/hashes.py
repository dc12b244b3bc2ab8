"""Content hashes of files, remembered so that an unchanged file is read only once."""

import hashlib
import json
import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

from ssl_lib.errors import StorageError
from ssl_lib.io.addresses import Stamp, info, is_remote, opened, regular, stamp, stamp_of
from ssl_lib.io.digests import LENGTH, digest
from ssl_lib.io.progress import Progress, threads_for, tracked
from ssl_lib.io.storage import Folder

SAVE_SECONDS = 60.0  # the most hashing that is lost when the process is killed outright
log = logging.getLogger(__name__)


class File(Protocol):
    @property
    def path(self) -> str: ...

    @property
    def stamp(self) -> Stamp | None:
        """If listing its folder has provided that already."""


def hash_file(path: str) -> str:
    digested = hashlib.sha256()
    with opened(path) if is_remote(path) else open(regular(path), "rb") as file:
        while part := file.read(2**23):
            digested.update(part)
    return digested.hexdigest()[:LENGTH]


class Hashes:
    """What is remembered of one source's files, by path, size and times of change.

    All of it can be computed again, so failing to read or write it costs only time and a warning.
    """

    def __init__(self, folder: Folder, *source: object) -> None:
        self._folder, self._name = folder, f"{digest(*source)}.json"
        self._path = folder.path_of(self._name)
        self._stamp: Stamp | None = None  # of the file, when it was last read or written here
        self._known: dict[str, Any] = self._read_if_changed()
        self._unsaved: list[str] = []
        self._lock, self._saved_at, self._is_writable = threading.Lock(), time.monotonic(), True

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
        return self.remember(name_of(path, kind), [*(listed or stamp(path))], lambda: compute(path))

    def knows(self, path: str, listed: Stamp, kind: str = "") -> bool:
        entry = self._known.get(name_of(path, kind))
        return entry is not None and entry[0] == [*listed]

    def of_all(
        self, files: Sequence[File], compute: Callable[[str], Any] = hash_file, kind: str = ""
    ) -> list[Any]:
        """As `of`, concurrently. A file that cannot be opened has its `OSError` as its result."""
        results: list[Any] = [None] * len(files)
        due: list[tuple[int, Stamp]] = []
        for place, file in enumerate(tracked(files, "Checking", "files")):
            try:
                listed = file.stamp or stamp(file.path)
            except OSError as error:
                results[place] = of_one_file(error)
                continue
            entry = self._known.get(name_of(file.path, kind))
            if entry is not None and entry[0] == [*listed]:
                results[place] = entry[1]
            else:
                due.append((place, listed))

        def read(task: tuple[int, Stamp]) -> None:
            place, listed = task
            try:
                results[place] = self.of(files[place].path, compute, listed, kind)
            except OSError as error:
                results[place] = of_one_file(error)

        largest = max((size for _, (size, *_) in due), default=0)
        with Progress("Hashing", "files", len(due)) as progress:
            progress.run(read, due, threads_for(largest))
        return results

    def remember(self, name: str, state: Any, compute: Callable[[], Any]) -> Any:
        """A result that JSON can hold. It is computed again when `state` has changed."""
        entry = self._known.get(name)
        if entry is None or entry[0] != state:
            entry = state, compute()
            with self._lock:
                self._known[name] = entry
                self._unsaved.append(name)
                if time.monotonic() - self._saved_at >= SAVE_SECONDS:
                    self._save()
        return entry[1]

    @contextmanager
    def saving(self) -> Iterator[None]:
        """Saves afterwards, even if the work is interrupted or the data is refused."""
        try:
            yield
        finally:
            self.save()

    def save(self) -> None:
        with self._lock:
            self._save()

    def _save(self) -> None:
        if not (self._unsaved and self._is_writable):
            return
        try:
            if theirs := self._read_if_changed():  # another command has saved meanwhile
                self._known |= theirs | {name: self._known[name] for name in self._unsaved}
            self._folder.write(self._name, json.dumps(self._known, allow_nan=False).encode())
            self._stamp, self._unsaved = stamp_of(info(self._path)), []
        except OSError as error:
            log.warning("The files' hashes were not saved, so they will be read again: %s", error)
            self._is_writable = False
        self._saved_at = time.monotonic()

    def _read_if_changed(self) -> dict[str, Any]:
        try:
            if not (found := info(self._path)).is_file or stamp_of(found) == self._stamp:
                return {}
            self._stamp = stamp_of(found)
            with Progress("Reading", "the remembered hashes"):
                return entries_in(self._folder.read(self._name))
        except (OSError, ValueError) as error:
            if isinstance(error, StorageError):
                raise
            log.warning("%s cannot be read (%s), so it is being made again.", self._path, error)
            return {}


def name_of(path: str, kind: str) -> str:
    return f"{kind}:{path}" if kind else path


def entries_in(content: bytes) -> dict[str, Any]:
    entries = json.loads(content)
    if isinstance(entries, dict) and all(type(x) is list and len(x) == 2 for x in entries.values()):
        return entries
    raise ValueError("it holds something other than hashes")


def of_one_file(error: OSError) -> OSError:
    """A fault of the whole storage is raised instead."""
    if isinstance(error, StorageError):
        raise error
    return error.with_traceback(None)
