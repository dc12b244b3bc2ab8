"""Sends all of a step's arrays to a device together, since each copy to a GPU has a fixed cost."""

import math
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import TreeSpec, tree_flatten, tree_unflatten

Tree = TypeVar("Tree")  # tuples, named tuples and lists, nested
Array = Any  # a leaf of one: a NumPy array on the host, and a tensor once it has been uploaded

ALIGNMENT = 16  # in elements; compiled kernels assume 16 bytes
ARRAYS, NOISE = range(2)  # the first two buffers


@dataclass(frozen=True)
class Noise:
    """Stands for uniform noise in [0, 1) that is too large to draw on the host."""

    shape: tuple[int, ...]
    seed: int


@dataclass(frozen=True)
class Slot:
    """Where a leaf of the tree lies."""

    buffer: int
    start: int
    shape: tuple[int, ...]
    dtype: torch.dtype

    def view(self, buffers: list[Tensor]) -> Tensor:
        flat = buffers[self.buffer].view(-1)[self.start :].view(self.dtype)
        return flat[: math.prod(self.shape)].view(self.shape)


@dataclass(frozen=True)
class Packed(Generic[Tree]):
    """A tree whose NumPy arrays share one buffer. A tensor, which is large, keeps its own."""

    buffers: list[Tensor]
    layout: tuple[TreeSpec, list[Any]]  # each leaf's slot, or the leaf itself if it is a constant
    seeds: dict[Slot, int]

    @property
    def device(self) -> torch.device:
        return self.buffers[ARRAYS].device

    def to(self, device: torch.device) -> "Packed[Tree]":
        """Uploads the buffers without waiting, and draws the noise."""
        arrays, _, *large = self.buffers
        noise = torch.empty(sum(padded(math.prod(x.shape)) for x in self.seeds), device=device)
        arrays, *large = (each.to(device, non_blocking=True) for each in (arrays, *large))
        buffers = [arrays, noise, *large]
        for slot, seed in self.seeds.items():
            slot.view(buffers).uniform_(generator=torch.Generator(device).manual_seed(seed))
        return replace(self, buffers=buffers)

    def unpack(self) -> Tree:
        """The tree again, with views of the buffers as its leaves."""
        spec, slots = self.layout
        leaves = [each.view(self.buffers) if isinstance(each, Slot) else each for each in slots]
        return tree_unflatten(leaves, spec)


def pack(tree: Tree, device: torch.device) -> Packed[Tree]:
    """Runs on the host alone. For a GPU the memory is pinned, so that the upload will not wait."""
    leaves, spec = tree_flatten(tree)
    size = sum(padded(each.nbytes) for each in leaves if isinstance(each, np.ndarray))
    arrays = torch.empty(size, dtype=torch.uint8, pin_memory=device.type == "cuda")
    buffers, slots, seeds, ends = [arrays, torch.empty(0)], [], {}, {ARRAYS: 0, NOISE: 0}
    for leaf in leaves:
        slot = leaf
        if isinstance(leaf, np.ndarray):
            values = torch.from_numpy(leaf.astype(np.float32) if leaf.dtype == float else leaf)
            slot = Slot(ARRAYS, ends[ARRAYS], leaf.shape, values.dtype)
            slot.view(buffers).copy_(values)
            ends[ARRAYS] += padded(values.nbytes)
        elif isinstance(leaf, Noise):
            slot = Slot(NOISE, ends[NOISE], leaf.shape, torch.float32)
            seeds[slot] = leaf.seed
            ends[NOISE] += padded(math.prod(leaf.shape))
        elif isinstance(leaf, Tensor):
            slot = Slot(len(buffers), 0, tuple(leaf.shape), leaf.dtype)
            buffers.append(leaf)
        slots.append(slot)
    return Packed(buffers, (spec, slots), seeds)


def upload(tree: Any, device: torch.device) -> Any:
    """The same tree with tensors on the device, whose floats are float32."""
    return pack(tree, device).to(device).unpack()


def padded(length: int) -> int:
    return length + -length % ALIGNMENT
