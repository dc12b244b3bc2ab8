"""Batches from the unpacked arrays: kept on the GPU if they fit there, and else streamed."""

import numpy as np
import torch
from torch import Tensor

from ssl_lib.augment.pixels import beside
from ssl_lib.caches.arrays import BYTES_AT_ONCE, UNLABELLED, Arrays
from ssl_lib.caches.rows import Rows
from ssl_lib.caches.stages import DEPTH_MAX

GPU_SHARE = 0.2  # of the free memory; the rest is for activations and for other trials


class Stored:
    """An array whose rows are wanted on a device."""

    def __init__(self, array: np.ndarray, device: torch.device) -> None:
        self.array, self.rows, self.device = array, Rows(array), device
        self._dtype = torch.from_numpy(np.empty(0, array.dtype)).dtype
        self._resident: Tensor | None = None
        if device.type == "cuda" and array.nbytes < GPU_SHARE * torch.cuda.mem_get_info(device)[0]:
            self._resident = torch.empty(array.shape, dtype=self._dtype, device=device)
            at_once = max(1, BYTES_AT_ONCE // array[0].nbytes)  # the host holds no whole copy
            for start in range(0, len(array), at_once):
                some = np.arange(start, min(start + at_once, len(array)))
                self._resident[start : start + at_once] = torch.from_numpy(self.rows.read(some))

    def __getitem__(self, indices: np.ndarray) -> Tensor:
        if self._resident is not None:
            return self._resident[beside(self._resident, indices)]
        # From pinned memory the copy does not wait, so the host reads while the GPU computes.
        shape, pinned = (len(indices), *self.array.shape[1:]), self.device.type == "cuda"
        rows = torch.empty(shape, dtype=self._dtype, pin_memory=pinned)
        self.rows.read(indices, rows.numpy())
        return rows.to(self.device, non_blocking=True)


class Pictures:
    def __init__(self, rgb: np.ndarray, depth: np.ndarray | None, device: torch.device) -> None:
        self.rgb = Stored(rgb, device)
        # torch can do little with uint16, so depth travels as the same bits in int16.
        self.depth = None if depth is None else Stored(depth.view("i2"), device)

    def __getitem__(self, indices: np.ndarray) -> Tensor:
        """(N, C, S, S) in [0, 1]."""
        rgb, channels = self.rgb[indices], 3 if self.depth is None else 4
        images = torch.empty(len(rgb), channels, *rgb.shape[2:], device=rgb.device)
        images[:, :3].copy_(rgb).div_(255)
        if self.depth is not None:
            images[:, 3:].copy_(self.depth[indices].int() & DEPTH_MAX).div_(DEPTH_MAX)
        return images


class Feed:
    def __init__(self, arrays: Arrays, device: torch.device) -> None:
        self.device, self.aspects, self.labels = device, arrays.aspects, arrays.labels
        self.labelled = np.flatnonzero(self.labels != UNLABELLED)
        self.pictures = Pictures(arrays.rgb, arrays.depth, device)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, indices: np.ndarray) -> tuple[Tensor, np.ndarray]:
        """Pictures, and their originals' aspect ratios."""
        return self.pictures[indices], self.aspects[indices]
