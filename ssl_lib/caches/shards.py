"""A cache is a folder of Parquet shards, with one row for each image's content key."""

import logging
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ssl_lib.caches.shard_index import index_reader, is_shard
from ssl_lib.caches.spans import to_parquet
from ssl_lib.errors import LostShard, StorageError
from ssl_lib.io.digests import digest
from ssl_lib.io.storage import Folder, own_cache

FORMAT = 1
STORAGE = "SSL_SWEEP_STORAGE"  # names the folder that holds cache/ and runs/ by default
log = logging.getLogger(__name__)
named_folders: set[str] = set()  # of every cache that this process knows of; `clean` keeps them


# Every row has the content's `key`, and the `path` under which that was first seen. It may have the
# original's `height` and `width`, or an `error` that says why it is empty. A stage adds its own.
Row = dict[str, Any]


def open_cache(path: str | os.PathLike[str] | None) -> Folder:
    """The folder of this cache format, within `--cache` or its default."""
    shared = os.environ.get(STORAGE)
    path = path or (os.path.join(shared, "cache") if shared else own_cache())
    return Folder.for_writing(path, "--cache") / f"v{FORMAT}"


def arrays_folder(cache: Folder) -> Folder:
    """A bucket cannot be mapped into memory, so its arrays are unpacked on each machine."""
    return (Folder(own_cache()) / f"v{FORMAT}" if cache.is_remote else cache) / "arrays"


@dataclass(frozen=True)
class Shards:
    """The rows that one stage made with one choice of the settings that change its values."""

    cache: Folder
    stage: str
    settings: dict[str, Any]
    columns: Mapping[str, pa.DataType]  # beside those that every stage has

    def __post_init__(self) -> None:
        named_folders.add(self.folder.path)

    @property
    def identity(self) -> str:
        return digest(self.stage, self.settings)

    @property
    def folder(self) -> Folder:
        return self.cache / self.stage / self.identity

    @property
    def schema(self) -> pa.Schema:
        names = {"key": pa.string(), "path": pa.string()}
        common = {"height": pa.int32(), "width": pa.int32(), "error": pa.string()}
        return pa.schema(names | dict(self.columns) | common, metadata={"format": str(FORMAT)})

    def publish(self, rows: list[Row]) -> None:
        # The underscore keeps Parquet readers from taking this file for a shard.
        if not self.folder.has("_settings.json"):
            self.folder.write_json("_settings.json", self.settings)
        name = digest([row["key"] for row in rows])
        self.folder.write(f"{name}.parquet", to_parquet(pa.Table.from_pylist(rows, self.schema)))

    def index(self) -> dict[str, str | None]:
        """Every key that has been computed, with its error if it had one."""
        index = index_reader(self.folder).current(self.read)
        return dict.fromkeys(index.places) | index.errors

    def places(self) -> dict[str, str]:
        """The shard that holds each key. Callers share the result, so none may change it."""
        return index_reader(self.folder).current(self.read).places

    def errors(self) -> Mapping[str, str]:
        """The error of each key that had one."""
        return index_reader(self.folder).current(self.read).errors

    def rows(self, keys: Collection[str], among: Collection[str] | None = None) -> Iterator[Row]:
        """The row of each key, in the shards' order, reading one shard at a time.

        `among` names the shards to look in, if their `places` are known.
        """
        wanted = set(keys)
        for name in self._names() if among is None else filter(self._has, sorted(among)):
            if present := wanted.intersection(self._keys(name)):
                table = self.read(name, self.schema.names).filter(pc.field("key").isin(present))
                yield from table.to_pylist()
                wanted.difference_update(table["key"].to_pylist())  # none, if it was damaged
        if wanted:
            raise LostShard(
                f"{self.folder} has lost {len(wanted)} of its images. "
                "`ssl-sweep run` or `ssl-sweep cache` will compute them again."
            )

    def _has(self, name: str) -> bool:
        return bool(name) and self.folder.has(name)

    def _keys(self, name: str) -> list[str]:
        return self.read(name, ["key"])["key"].to_pylist()

    def read(self, name: str, columns: list[str]) -> pa.Table:
        """A damaged shard is set aside, so that its images count as missing."""
        try:
            return self.folder.read_table(name, columns)
        except FileNotFoundError:  # another process has just set it aside
            pass
        except (pa.ArrowInvalid, OSError) as error:
            if isinstance(error, StorageError) or getattr(error, "errno", None):
                raise  # the system's fault, not the content's
            log.warning("%s is damaged, and has been set aside.", self.folder.path_of(name))
            with suppress(FileNotFoundError):
                self.folder.rename(name, f".{name}.damaged")
        return self.schema.empty_table().select(columns)

    def _names(self) -> list[str]:
        return [*filter(is_shard, self.folder.names())]
