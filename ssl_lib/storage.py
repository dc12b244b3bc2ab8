"""Folders of whole files. Every cache shard, record and checkpoint is written through here.

Nothing is appended to or changed in place, so a reader sees a file complete or not at all.
"""

import json
import os
import posixpath
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from ssl_lib.errors import InputError


def local_path(path: str | os.PathLike[str], role: str) -> Path:
    """The absolute form of a path that the user gave as `role`."""
    if "://" in str(path):
        raise InputError(f"{role}: {path} is an address; give a local or mounted path.")
    return Path(os.path.abspath(os.path.expanduser(path)))


@dataclass(frozen=True)
class Folder:
    path: str
    filesystem: fs.FileSystem = field(default_factory=fs.LocalFileSystem, compare=False)

    @classmethod
    def for_writing(cls, path: str | os.PathLike[str], role: str) -> "Folder":
        """The folder at a user's path, which exists or could be made."""
        absolute = local_path(path, role)
        existing = next(each for each in (absolute, *absolute.parents) if os.path.exists(each))
        if not existing.is_dir():
            raise InputError(f"{role}: {existing} is a file, not a folder.")
        if not os.access(existing, os.W_OK):
            raise InputError(f"{role}: no permission to write in {existing}.")
        return cls(absolute.as_posix())

    def __truediv__(self, name: str) -> "Folder":
        return Folder(self.path_of(name), self.filesystem)

    def __str__(self) -> str:
        return self.path

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    def path_of(self, name: str) -> str:
        return posixpath.join(self.path, name)

    def names(self) -> list[str]:
        """What the folder holds, without hidden or half-written files."""
        entries = self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True))
        return sorted(entry.base_name for entry in entries if not entry.base_name.startswith("."))

    def has(self, name: str) -> bool:
        return self.filesystem.get_file_info(self.path_of(name)).type != fs.FileType.NotFound

    def read(self, name: str) -> bytes:
        with self.filesystem.open_input_file(self.path_of(name)) as file:
            return file.read()

    def write(self, name: str, content: bytes | pa.Buffer) -> None:
        self.filesystem.create_dir(self.path)
        partial = f".{name}.{uuid.uuid4().hex}.partial"
        try:
            with self.filesystem.open_output_stream(self.path_of(partial)) as file:
                file.write(content)
            self.rename(partial, name)
        finally:
            self.delete(partial)

    def rename(self, name: str, new_name: str) -> None:
        self.filesystem.move(self.path_of(name), self.path_of(new_name))

    def delete(self, name: str) -> None:
        if self.has(name):
            self.filesystem.delete_file(self.path_of(name))

    def read_json(self, name: str) -> Any:
        try:
            return json.loads(self.read(name))
        except ValueError as error:
            raise InputError(
                f"{self.path_of(name)} is damaged ({error}). Delete it to have it made again."
            ) from None

    def write_json(self, name: str, value: Any) -> None:
        self.write(name, json.dumps(value, indent=1, allow_nan=False).encode())

    def read_table(self, name: str, columns: list[str] | None = None) -> pa.Table:
        path = self.path_of(name)
        with pq.ParquetFile(
            path, filesystem=self.filesystem, page_checksum_verification=True
        ) as file:
            return file.read(columns)

    def write_table(self, name: str, table: pa.Table) -> None:
        sink = pa.BufferOutputStream()
        pq.write_table(table, sink, write_page_checksum=True)
        self.write(name, sink.getvalue())
