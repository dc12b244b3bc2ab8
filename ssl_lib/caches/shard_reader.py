"""Reads single rows of a cache straight from its shards, on a disk or in a bucket."""

import logging
import zlib
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ssl_lib.caches.shard_index import is_shard
from ssl_lib.caches.shards import Row, Shards
from ssl_lib.caches.spans import FLOATS, SPAN, read_spans, to_parquet, value_columns
from ssl_lib.errors import LostShard, StorageError
from ssl_lib.io.addresses import is_remote, located, opened
from ssl_lib.io.heartbeat import beat
from ssl_lib.io.storage import REQUESTS

COPIES = "_streamed"  # the underscore keeps Parquet readers out of it
COPIED_AT_ONCE = 2  # each is held in memory several times over
SMALL_COLUMNS = ["key", "height", "width"]

log = logging.getLogger(__name__)


class BadShard(Exception):
    """A shard is not what it was when it was listed. The argument is its name."""


@dataclass
class ShardFile:
    name: str
    size: int
    address: str  # its own, or its copy's
    _remote: pa.NativeFile | None = None  # kept, because opening it costs a request

    def read(self, start: int, size: int, crc: int) -> bytes:
        try:
            content = self._read(start, size)
        except (OSError, pa.ArrowInvalid) as error:
            raise BadShard(self.name) from error
        if zlib.crc32(content) != crc:
            raise BadShard(self.name)
        return content

    def _read(self, start: int, size: int) -> bytes:
        if not is_remote(self.address):  # a process may not keep thousands of files open
            with open(self.address, "rb", buffering=0) as file:
                file.seek(start)
                return file.read(size)
        if self._remote is None:
            with located(self.address) as (filesystem, path):
                self._remote = filesystem.open_input_file(path)
        return self._remote.read_at(size, start)


@dataclass(frozen=True)
class Listing:
    file: ShardFile
    table: pa.Table  # of the small columns
    spans: dict[str, np.ndarray]  # by column; empty if the footer does not give them

    def spans_of(self, column: str) -> np.ndarray:
        return self.spans[column] if self.spans else np.zeros(len(self.table), SPAN)


class LazyRow(dict[str, Any]):
    """A row whose large values are fetched only if they are asked for."""

    def __init__(self, small: Row, fetch: Callable[[str], Any]) -> None:
        super().__init__(small)
        self._fetch = fetch

    def __missing__(self, column: str) -> Any:
        return self._fetch(column)


class ShardReader:
    """Knows where the row of each of some keys lies. Making one reads every shard's footer."""

    def __init__(self, shards: Shards, keys: list[str], among: Collection[str] | None) -> None:
        self.shards, self.keys, self.among = shards, pa.array(keys, pa.string()), among
        self._columns, self._copies = value_columns(shards.schema), shards.folder / COPIES
        self._floats = {field.name for field in shards.schema if field.type == FLOATS}
        self._locate()

    def row(self, place: int) -> Row:
        """That of `keys[place]`. Any thread may call this. Reading a value may raise `BadShard`."""

        def fetch(column: str) -> Any:
            content = self._files[self._file_of[place]].read(*self._spans[column][place].tolist())
            return np.frombuffer(content, "<f4") if column in self._floats else content

        height, width = self.shapes[place].tolist()
        return LazyRow({"height": height, "width": width}, fetch)

    def repair(self, name: str) -> None:
        """Checks a bad shard in full, and raises `LostShard` if its rows are gone.

        If it is sound, the fault lay in its spans or its copy, and it is given a new copy.
        """
        if name in (sizes := self._sizes()):
            self._copy(name, sizes[name])
        self._locate()

    def _locate(self) -> None:
        listings = self._listings()
        tables = [each.table for each in listings]
        table = pa.concat_tables([self.shards.schema.empty_table().select(SMALL_COLUMNS), *tables])
        # Of a key that is in several shards this gives the first, as `Shards.rows` does.
        found = pc.index_in(self.keys, table["key"])
        if found.null_count:
            raise LostShard(
                f"{self.shards.folder} has lost {found.null_count} of its images. "
                "`ssl-sweep run` or `ssl-sweep cache` will compute them again."
            )
        rows = found.to_numpy()
        self._files = [each.file for each in listings]
        self._file_of = np.repeat(np.arange(len(tables), dtype="i4"), [*map(len, tables)])[rows]
        if old := [listings[n].file for n in np.unique(self._file_of) if not listings[n].spans]:
            self._copy_all(old)
            return self._locate()
        self._spans = {
            column: np.concatenate([each.spans_of(column) for each in listings])[rows]
            for column in self._columns
        }
        sides = [table[side].fill_null(0).to_numpy()[rows] for side in ("height", "width")]
        self.shapes = np.stack(sides, axis=1)  # (N, 2)

    def _listings(self) -> list[Listing]:
        sizes, copies = self._sizes(), set(self._copies.names())

        def listed(name: str, size: int) -> Listing | None:
            has_copy = (copy := copy_name(name, size)) in copies
            address = self._copies.path_of(copy) if has_copy else self.shards.folder.path_of(name)
            try:
                return self._listing(ShardFile(name, size, address))
            except StorageError:
                raise
            except (OSError, pa.ArrowInvalid):  # reading it in full will tell what is wrong
                file = self._copy(name, size)
                return self._listing(file) if file else None

        with ThreadPoolExecutor(REQUESTS if self.shards.cache.is_remote else 1) as pool:
            return [*filter(None, pool.map(listed, sizes, sizes.values()))]

    def _sizes(self) -> dict[str, int]:
        """Of the shards to look in, by their names in order."""
        return {
            name: file.size
            for name, file in sorted(self.shards.folder.entries().items())
            if is_shard(name) and (self.among is None or name in self.among)
        }

    def _listing(self, file: ShardFile) -> Listing:
        with opened(file.address) as content:
            shard = pq.ParquetFile(content, page_checksum_verification=True, pre_buffer=True)
            spans = read_spans(shard.metadata, self._columns)
            return Listing(file, shard.read(SMALL_COLUMNS), spans)

    def _copy_all(self, files: list[ShardFile]) -> None:
        log.warning(
            "%s has shards from an earlier release, which cannot be streamed as they are. They "
            "are being copied once, which takes %.1f GB more.",
            *(self.shards.folder, sum(file.size for file in files) / 1e9),
        )
        with ThreadPoolExecutor(COPIED_AT_ONCE) as pool:
            list(pool.map(lambda file: self._copy(file.name, file.size), files))

    def _copy(self, name: str, size: int) -> ShardFile | None:
        """A shard is never rewritten, as others may be reading it. A damaged one is set aside."""
        beat()
        if not len(table := self.shards.read(name, self.shards.schema.names)):
            return None
        self._copies.write(copy := copy_name(name, size), to_parquet(table))
        return ShardFile(name, size, self._copies.path_of(copy))


def copy_name(name: str, size: int) -> str:
    """With the size, so that a shard that has been computed again does not get an old copy."""
    return f"{size}-{name}"


def bytes_to_copy(shards: Shards) -> int:
    """What streaming would add to the folder. Its oldest shard is taken to stand for all."""
    copies, found = set((shards.folder / COPIES).names()), shards.folder.entries().items()
    own = {k: x for k, x in found if is_shard(k) and copy_name(k, x.size) not in copies}
    if not own:
        return 0
    oldest = min(own, key=lambda name: own[name].mtime_ns)
    with suppress(pa.ArrowInvalid), opened(shards.folder.path_of(oldest)) as file:
        if not read_spans(pq.read_metadata(file), value_columns(shards.schema)):
            return sum(each.size for each in own.values())
    return 0
