"""Arrays that are not unpacked: each row is fetched from its shard and decoded when it is read.

A row has exactly the values that unpacking would give it, and rows may be read in any order. So
streaming changes no result.
"""

import math
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from ssl_lib.caches.shard_reader import BadShard, ShardReader
from ssl_lib.caches.shards import Row
from ssl_lib.errors import StorageError
from ssl_lib.io.heartbeat import beat

FETCHERS = 24  # threads that wait for a bucket; pyarrow keeps 25 connections
DECODERS = min(8, os.cpu_count() or 1)
BATCHES_AHEAD = 2

Given = TypeVar("Given")
Made = TypeVar("Made")


class StreamedArray:
    """Stands for an array. Its fields, channels and views are taken as NumPy's are, but lazily."""

    shape: tuple[int, ...]
    dtype: np.dtype

    def read(self, indices: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, part: Any) -> "StreamedArray":
        """The same part of every row: a field, or `[:, channels]`."""
        if not (isinstance(part, str) or (isinstance(part, tuple) and part[0] == slice(None))):
            raise TypeError("The rows of a streamed array are read with `read`.")
        return DerivedArray(len(self), lambda indices: self.read(indices)[part])

    def view(self, dtype: str) -> "StreamedArray":
        return DerivedArray(len(self), lambda indices: self.read(indices).view(dtype))


class DerivedArray(StreamedArray):
    """Its rows are a function of their indices."""

    def __init__(self, count: int, rows_at: Callable[[np.ndarray], np.ndarray]) -> None:
        self._rows_at, no_rows = rows_at, rows_at(np.arange(0))
        self.shape, self.dtype = (count, *no_rows.shape[1:]), no_rows.dtype

    def read(self, indices: np.ndarray) -> np.ndarray:
        return self._rows_at(indices)


class StreamedRecords(StreamedArray):
    """Decodes a batch of rows at a time. It keeps the last, whose fields are read one by one."""

    def __init__(
        self, reader: ShardReader, dtype: np.dtype, convert: Callable[[Row], object]
    ) -> None:
        self.reader, self.convert = reader, convert
        self.shape, self.dtype = (len(reader.keys),), dtype
        self._last = np.arange(0), np.empty(0, dtype)

    def read(self, indices: np.ndarray) -> np.ndarray:
        if not np.array_equal(indices, self._last[0]):
            self._last = indices.copy(), self._read(indices)
        return self._last[1]

    def _read(self, indices: np.ndarray) -> np.ndarray:
        beat()
        records, repaired = np.empty(len(indices), self.dtype), set()
        threads = FETCHERS if self.reader.shards.cache.is_remote else DECODERS

        def fill(first: int) -> None:
            for at in range(first, len(indices), threads):
                records[at] = self.convert(self.reader.row(indices[at]))

        while True:
            try:
                with ThreadPoolExecutor(threads, "shard-reader") as pool:
                    list(pool.map(fill, range(min(threads, len(indices)))))
                return records
            except BadShard as error:
                if (name := error.args[0]) in repaired:
                    raise StorageError(
                        f"{self.reader.shards.folder.path_of(name)} can be read whole, but not in "
                        f"parts: {error.__cause__ or 'they fail their checksums'}"
                    ) from None
                repaired.add(name)
                self.reader.repair(name)


def read_ahead(
    read: Callable[[Given], Made], batches: Iterable[Given]
) -> Generator[Made, None, None]:
    """As `map`, on a thread that stays a little ahead. Closing it stops the thread."""
    reader, batches = ThreadPoolExecutor(1, "batch-reader"), iter(batches)
    try:
        coming: deque[Future[Made]] = deque(
            reader.submit(read, each) for each in islice(batches, BATCHES_AHEAD)
        )
        while coming:
            made = coming.popleft().result()
            coming.extend(reader.submit(read, each) for each in islice(batches, 1))
            yield made
    finally:
        reader.shutdown(cancel_futures=True)
