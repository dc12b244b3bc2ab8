"""Reads an unpacked array's rows from its file, in any order.

Indexing the mapping would read far more than was asked for, one fault at a time, and would keep it
all in the process. Read this way, a set may be much larger than memory.
"""

import fcntl
import os
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ssl_lib.caches.streams import StreamedArray
from ssl_lib.errors import StorageError

READERS, BYTES_PER_READER = 8, 2**20  # an SSD is at its fastest with several requests in flight

AnyArray = np.ndarray | StreamedArray


class Rows:
    """Reads rows of an array in memory, a streamed one, or a field of a mapped file of records."""

    def __init__(self, array: AnyArray) -> None:
        self.array, self._file = array, None
        if isinstance(array, StreamedArray):
            return
        whole, self._stride = array, array.strides[0]
        while isinstance(whole.base, np.memmap):
            whole = whole.base
        if isinstance(whole, np.memmap) and whole.filename:
            self._path, self._file = whole.filename, os.open(whole.filename, os.O_RDONLY)
            fcntl.flock(self._file, fcntl.LOCK_SH)  # so that `clean` leaves it
            self._start = whole.offset + array.ctypes.data - whole.ctypes.data
            weakref.finalize(self, os.close, self._file)

    def read(self, indices: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        if out is None:
            out = np.empty((len(indices), *self.array.shape[1:]), self.array.dtype)
        if isinstance(self.array, StreamedArray):
            out[:] = self.array.read(indices)
            return out
        if self._file is None:
            return np.take(self.array, indices, axis=0, out=out)
        if (readers := min(READERS, out.nbytes // BYTES_PER_READER)) < 2:
            self._fill(indices, out)
            return out
        with ThreadPoolExecutor(readers) as pool:
            list(pool.map(self._fill, *(np.array_split(each, readers) for each in (indices, out))))
        return out

    def _fill(self, indices: np.ndarray, out: np.ndarray) -> None:
        assert self._file is not None
        for index, row in zip(indices.tolist(), out, strict=True):
            place = self._start + index * self._stride
            if os.preadv(self._file, [row], place) != row.nbytes:
                raise StorageError(f"{self._path} has been cut short; run the command again.")
