"""Which keys a folder of shards holds. A process reads each shard's keys only once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

import pyarrow as pa

from ssl_lib.io.addresses import Stamp, stamp_of
from ssl_lib.io.progress import concurrently
from ssl_lib.io.storage import REQUESTS, Folder

FOLDERS_REMEMBERED = 16


@dataclass(frozen=True)
class ShardIndex:
    stamps: dict[str, Stamp] = field(default_factory=dict)  # of the shards, when they were read
    places: dict[str, str] = field(default_factory=dict)  # the shard that holds each key
    errors: dict[str, str] = field(default_factory=dict)  # of the keys that had one

    def extended(self, stamps: dict[str, Stamp], tables: Mapping[str, pa.Table]) -> "ShardIndex":
        places, errors = dict(self.places), dict(self.errors)
        for name, table in tables.items():
            keys = table["key"].to_pylist()
            places |= dict.fromkeys(keys, name)
            if table["error"].null_count < len(keys):
                errors |= {k: v for k, v in zip(keys, table["error"].to_pylist(), strict=True) if v}
        return ShardIndex(stamps, places, errors)


class IndexReader:
    """Shards never change, so listing the folder shows whether the last index still holds."""

    def __init__(self, folder: Folder) -> None:
        self.folder, self.last = folder, ShardIndex()

    def current(self, read: Callable[[str, list[str]], pa.Table]) -> ShardIndex:
        """`read` gives some of a shard's columns."""
        files = sorted(self.folder.entries().items())
        stamps = {name: stamp_of(file) for name, file in files if is_shard(name)}
        index = self.last
        if not index.stamps.items() <= stamps.items():  # one has been lost or replaced
            index = ShardIndex()
        if new := [name for name in stamps if name not in index.stamps]:
            threads = REQUESTS if self.folder.is_remote else 1
            tables = concurrently(
                lambda name: read(name, ["key", "error"]), new, "Indexing", "cached shards", threads
            )
            index = index.extended(stamps, dict(zip(new, tables, strict=True)))
        self.last = index
        return index


@lru_cache(FOLDERS_REMEMBERED)
def index_reader(folder: Folder) -> IndexReader:
    """It is kept here, and not with the `Shards`, since those are sent to every worker."""
    return IndexReader(folder)


def is_shard(name: str) -> bool:
    return name.endswith(".parquet") and not name.startswith(".")
