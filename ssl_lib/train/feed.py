"""Batches from memory-mapped arrays, which move to the GPU for good if they fit there."""

import numpy as np
import torch
from torch import Tensor

from ssl_lib.caches.arrays import UNLABELLED, Arrays
from ssl_lib.caches.stages import DEPTH_MAX

GPU_SHARE = 0.2  # of the free memory; the rest is for activations and for other trials


class Feed:
    def __init__(self, arrays: Arrays, device: torch.device) -> None:
        self.device, self.aspects, self.labels = device, arrays.aspects, arrays.labels
        self.labelled = np.flatnonzero(self.labels != UNLABELLED)
        # torch can do little with uint16, so depth travels as the same bits in int16.
        self._planes = [arrays.rgb] + ([] if arrays.depth is None else [arrays.depth.view("i2")])
        self._resident: list[Tensor] = []
        size = sum(planes.nbytes for planes in self._planes)
        if device.type == "cuda" and size < GPU_SHARE * torch.cuda.mem_get_info(device)[0]:
            self._resident = [torch.from_numpy(np.array(each)).to(device) for each in self._planes]

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, indices: np.ndarray) -> tuple[Tensor, np.ndarray]:
        """Images (N, C, S, S) in [0, 1], and their originals' aspect ratios."""
        if self._resident:
            index = torch.from_numpy(indices).to(self.device, non_blocking=True)
            rgb, *depth = (each[index] for each in self._resident)
        else:
            rgb, *depth = (torch.from_numpy(each[indices]).to(self.device) for each in self._planes)

        images = torch.empty(len(rgb), 3 + len(depth), *rgb.shape[2:], device=self.device)
        images[:, :3].copy_(rgb).div_(255)
        if depth:
            images[:, 3:].copy_(depth[0].int() & DEPTH_MAX).div_(DEPTH_MAX)
        return images, self.aspects[indices]
