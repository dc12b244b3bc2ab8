"""Folders of whole files. Every cache shard, record and checkpoint is written through here.

Nothing is appended to or changed in place, so a reader sees a file complete or not at all.
"""

import json
import os
import posixpath
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from ssl_lib.errors import InputError
from ssl_lib.io.addresses import check_reachable, full_address, info, is_remote, located, opened

REQUESTS = 16  # concurrent requests, each of which mostly waits


class Damaged(InputError):
    """A file is cut short, or is not what was written."""


@dataclass(frozen=True)
class Folder:
    path: str  # absolute, or an s3:// address

    @classmethod
    def for_reading(cls, path: str | os.PathLike[str], role: str) -> "Folder":
        folder = cls(full_address(path, role))
        if folder.is_remote:
            check_reachable(folder.path, role)
        return folder

    @classmethod
    def for_writing(cls, path: str | os.PathLike[str], role: str) -> "Folder":
        """The folder at a user's path, which exists or could be made."""
        folder = cls.for_reading(path, role)
        if not folder.is_remote:
            existing = folder.nearest_existing()
            if not existing.is_dir():
                raise InputError(f"{role}: {existing} is a file, not a folder.")
            if not os.access(existing, os.W_OK):
                raise InputError(f"{role}: no permission to write in {existing}.")
        return folder

    def __truediv__(self, name: str) -> "Folder":
        return Folder(self.path_of(name))

    def __str__(self) -> str:
        return self.path

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def is_remote(self) -> bool:
        return is_remote(self.path)

    def nearest_existing(self) -> Path:
        return next(filter(os.path.exists, (Path(self.path), *Path(self.path).parents)))

    def path_of(self, name: str) -> str:
        return posixpath.join(self.path, name)

    def entries(self, recursive: bool = False) -> dict[str, fs.FileInfo]:
        """The folder's files and subfolders, by their paths within it."""
        with located(self.path) as (filesystem, path):
            found = filesystem.get_file_info(fs.FileSelector(path, True, recursive))
        return {each.path.removeprefix(path).lstrip("/"): each for each in found}

    def names(self) -> list[str]:
        """What the folder holds, without hidden or half-written files."""
        return sorted(name for name in self.entries() if not name.startswith("."))

    def has(self, name: str) -> bool:
        return info(self.path_of(name)).type != fs.FileType.NotFound

    def read(self, name: str) -> bytes:
        while True:
            with opened(self.path_of(name)) as file:
                content = file.read()
            # S3 is asked for the size and then for that many bytes. A writer may come between.
            if not self.is_remote or info(self.path_of(name)).size == len(content):
                return content

    def write(self, name: str, content: bytes | pa.Buffer) -> None:
        with located(self.path_of(name)) as (filesystem, path):
            if self.is_remote:
                # In a thread, which Ctrl-C cannot cut short: pyarrow publishes whatever it has.
                with ThreadPoolExecutor(1) as thread:
                    return thread.submit(put, filesystem, path, content).result()
            os.makedirs(self.path, exist_ok=True)
            partial = Path(self.path, f".{name}.{uuid.uuid4().hex}.partial")
            try:
                with partial.open("wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())  # or a power cut could leave the name and no content
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)

    def remove_partials(self, older_than: float = 0) -> None:
        """Removes the half-written files that killed processes have left in this folder and below
        it.
        """
        for path in () if self.is_remote else Path(self.path).rglob(".*.partial"):
            with suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime >= older_than:
                    path.unlink()

    def upload(self, local: str | os.PathLike[str]) -> None:
        """Copies in what a local folder holds."""

        def copy(file: Path) -> None:
            Folder(posixpath.join(self.path, *file.parent.relative_to(local).parts)).write(
                file.name, file.read_bytes()
            )

        with ThreadPoolExecutor(REQUESTS) as pool:
            list(pool.map(copy, filter(Path.is_file, Path(local).rglob("*"))))

    def rename(self, name: str, new_name: str) -> None:
        if not self.is_remote:
            Path(self.path, new_name).parent.mkdir(parents=True, exist_ok=True)
        with located(self.path) as (filesystem, path):
            filesystem.move(posixpath.join(path, name), posixpath.join(path, new_name))

    def delete(self, name: str) -> None:
        with located(self.path_of(name)) as (filesystem, path), suppress(FileNotFoundError):
            filesystem.delete_file(path)

    def read_json(self, name: str, advice: str = "Delete it to have it made again.") -> Any:
        try:
            return json.loads(self.read(name))
        except ValueError as error:
            raise Damaged(f"{self.path_of(name)} is damaged ({error}). {advice}") from None

    def write_json(self, name: str, value: Any) -> None:
        self.write(name, json.dumps(value, indent=1, allow_nan=False).encode())

    def read_table(self, name: str, columns: list[str] | None = None) -> pa.Table:
        with opened(self.path_of(name)) as file:
            checked = pq.ParquetFile(file, page_checksum_verification=True, pre_buffer=True)
            return checked.read(columns)

    def write_table(self, name: str, table: pa.Table) -> None:
        sink = pa.BufferOutputStream()
        pq.write_table(table, sink, write_page_checksum=True)
        self.write(name, sink.getvalue())


def own_cache() -> str:
    return platformdirs.user_cache_dir("ssl-sweep")


def put(filesystem: fs.FileSystem, path: str, content: bytes | pa.Buffer) -> None:
    with filesystem.open_output_stream(path, compression=None) as stream:
        stream.write(content)
