"""Rows of the unpacked arrays: kept on the GPU if they fit there, and else streamed."""

import numpy as np
import torch
from torch import Tensor

from ssl_lib.caches.arrays import BYTES_AT_ONCE, UNLABELLED, Arrays
from ssl_lib.caches.rows import Rows
from ssl_lib.caches.stages.base import DEPTH_MAX
from ssl_lib.device.gpu import free_memory
from ssl_lib.device.upload import Array, upload

GPU_SHARE = 0.2  # of the free memory; the rest is for activations


class DeviceArray:
    """An array whose rows are wanted on a device: `rows(upload(read(indices)))`."""

    def __init__(self, array: np.ndarray, device: torch.device) -> None:
        self.array, self.device, self._file = array, device, Rows(array)
        self._dtype = torch.from_numpy(np.empty(0, array.dtype)).dtype
        self._resident: Tensor | None = None
        if device.type == "cuda" and array.nbytes < GPU_SHARE * free_memory(device):
            self._resident = torch.empty(array.shape, dtype=self._dtype, device=device)
            at_once = max(1, BYTES_AT_ONCE // array[0].nbytes)  # the host holds no whole copy
            for start in range(0, len(array), at_once):
                some = np.arange(start, min(start + at_once, len(array)))
                self._resident[start : start + at_once] = torch.from_numpy(self._file.read(some))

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
    """The same for RGB with its depth, as (N, C, S, S) in [0, 1]."""

    def __init__(self, rgb: np.ndarray, depth: np.ndarray | None, device: torch.device) -> None:
        self.rgb = DeviceArray(rgb, device)
        # torch can do little with uint16, so depth travels as the same bits in int16.
        self.depth = None if depth is None else DeviceArray(depth.view("i2"), device)
        self.shape = 3 if depth is None else 4, *rgb.shape[2:]

    def read(self, indices: np.ndarray) -> list[Array]:
        return [each.read(indices) for each in (self.rgb, self.depth) if each]

    def rows(self, uploaded: list[Tensor]) -> Tensor:
        rgb = self.rgb.rows(uploaded[0])
        images = torch.empty(len(rgb), *self.shape, device=rgb.device)
        images[:, :3].copy_(rgb).div_(255)
        if self.depth:
            images[:, 3:].copy_(self.depth.rows(uploaded[1]).int() & DEPTH_MAX).div_(DEPTH_MAX)
        return images


class DeviceDataset:
    def __init__(self, arrays: Arrays, device: torch.device) -> None:
        self.device, self.aspects, self.labels = device, arrays.aspects, arrays.labels
        self.labelled = np.flatnonzero(self.labels != UNLABELLED)
        self.images = DeviceImages(arrays.rgb, arrays.depth, device)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, indices: np.ndarray) -> tuple[Tensor, np.ndarray]:
        """Pictures, and their originals' aspect ratios."""
        uploaded = upload(self.images.read(indices), self.device)
        return self.images.rows(uploaded), self.aspects[indices]
