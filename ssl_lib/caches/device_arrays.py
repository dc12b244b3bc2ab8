"""Rows of the arrays: kept on the GPU if they fit there, and else read for each batch."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import torch
from torch import Tensor

from ssl_lib.caches.arrays import BYTES_AT_ONCE, UNLABELLED, Arrays
from ssl_lib.caches.rows import AnyArray, Rows
from ssl_lib.caches.streams import StreamedArray, read_ahead
from ssl_lib.data.inputs.base import Input, InputLayout
from ssl_lib.device.gpu import free_memory
from ssl_lib.device.upload import Array, upload

GPU_SHARE = 0.2  # of the free memory; the rest is for activations


class DeviceArray:
    """An array whose rows are needed on a device. Use it as `rows(upload(read(indices)))`."""

    def __init__(self, array: AnyArray, device: torch.device) -> None:
        self.array, self.device, self._file = array, device, Rows(array)
        self._dtype = torch.from_numpy(np.empty(0, array.dtype)).dtype
        self._resident: Tensor | None = None
        if device.type == "cuda" and array.nbytes < GPU_SHARE * free_memory(device):
            self._resident = torch.empty(array.shape, dtype=self._dtype, device=device)
            at_once = max(1, BYTES_AT_ONCE * len(array) // array.nbytes)  # never a whole copy
            for start in range(0, len(array), at_once):
                some = np.arange(start, min(start + at_once, len(array)))
                self._resident[start : start + at_once] = torch.from_numpy(self._file.read(some))

    @property
    def is_streamed(self) -> bool:
        return isinstance(self.array, StreamedArray) and self._resident is None

    def read(self, indices: np.ndarray) -> Array:
        """What must be uploaded: the rows, or only their indices if the device holds them."""
        if self._resident is not None:
            return indices
        shape, pinned = (len(indices), *self.array.shape[1:]), self.device.type == "cuda"
        rows = torch.empty(shape, dtype=self._dtype, pin_memory=pinned)
        self._file.read(indices, rows.numpy())
        return rows

    def rows(self, uploaded: Tensor) -> Tensor:
        return uploaded if self._resident is None else self._resident.index_select(0, uploaded)


class DeviceImages:
    """The same for a network's inputs, which are stacked into (N, C, S, S) in [0, 1]."""

    def __init__(self, pixels: Mapping[Input, AnyArray], device: torch.device) -> None:
        self.device, self.layout = device, InputLayout(tuple(pixels))
        self.side = next(iter(pixels.values())).shape[-1]
        # torch can do little with uint16, so it travels as the same bits in int16.
        self.arrays = {
            each: DeviceArray(array.view("i2") if array.dtype == "u2" else array, device)
            for each, array in pixels.items()
        }

    @property
    def is_streamed(self) -> bool:
        return any(array.is_streamed for array in self.arrays.values())

    def read(self, indices: np.ndarray) -> list[Array]:
        return [array.read(indices) for array in self.arrays.values()]

    def rows(self, uploaded: list[Tensor]) -> Tensor:
        shape = len(uploaded[0]), self.layout.channels, self.side, self.side
        images = torch.empty(shape, device=self.device)
        for (each, channels), sent in zip(self.layout.slices(), uploaded, strict=True):
            stored = self.arrays[each].rows(sent)
            stored = stored.int() & 0xFFFF if each.dtype == "u2" else stored
            images[:, channels].copy_(stored).div_(each.max_value)
        return images


class DeviceDataset:
    """One split's images and labels. Indexing it gives a whole batch on the device."""

    def __init__(self, arrays: Arrays, device: torch.device) -> None:
        self.device, self.aspects, self.labels = device, arrays.aspects, arrays.labels
        self.labelled = np.flatnonzero(self.labels != UNLABELLED)
        self.images = DeviceImages(arrays.pixels, device)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, indices: np.ndarray) -> tuple[Tensor, np.ndarray]:
        """The images, and their originals' aspect ratios."""
        return self._on_device(*self._read(indices))

    def batches(self, batches: Iterable[np.ndarray]) -> Iterator[tuple[Tensor, np.ndarray]]:
        """The same for one batch after another. Streamed ones are read ahead."""
        for each in (read_ahead if self.images.is_streamed else map)(self._read, batches):
            yield self._on_device(*each)

    def _read(self, indices: np.ndarray) -> tuple[list[Array], np.ndarray]:
        return self.images.read(indices), self.aspects[indices]

    def _on_device(self, read: list[Array], aspects: np.ndarray) -> tuple[Tensor, np.ndarray]:
        return self.images.rows(upload(read, self.device)), aspects
