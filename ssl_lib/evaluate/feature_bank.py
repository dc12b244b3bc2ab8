"""The training images' features for the final kNN, which at ImageNet's size are 10 GB."""

import tempfile
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ssl_lib.io.addresses import storage_errors

BYTES_IN_MEMORY = 2**28


class FeatureBank:
    """Holds features in parts (N, width) that can be read repeatedly.

    A large bank is kept in an unnamed file in `folder`, so that not even a killed process leaves it
    behind.
    """

    def __init__(self, parts: Iterable[Tensor], folder: str) -> None:
        Path(folder).mkdir(parents=True, exist_ok=True)
        self._file = tempfile.SpooledTemporaryFile(BYTES_IN_MEMORY, dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._shapes: list[torch.Size] = []
        for part in parts:
            self._shapes.append(part.shape)
            with storage_errors(Path(folder)):
                self._file.write(part.cpu().contiguous().numpy().data)
                self._file.flush()

    def __iter__(self) -> Iterator[Tensor]:
        self._file.seek(0)
        for shape in self._shapes:
            part = np.empty(shape, np.float32)
            self._file.readinto(part.data)
            yield torch.from_numpy(part)

    def rows(self, places: np.ndarray) -> Tensor:
        rows = np.empty((len(places), self._shapes[0][1]), np.float32)
        for place, row in zip(places.tolist(), rows, strict=True):
            self._file.seek(place * row.nbytes)
            self._file.readinto(row.data)
        return torch.from_numpy(rows)
