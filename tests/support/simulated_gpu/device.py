"""The simulated GPU's state. A tensor is on it if its storage bears a mark, which views share."""

from collections import Counter
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch.utils._pytree import tree_leaves

CUDA = torch.device("cuda", 0)
allocates_on_gpu = ContextVar("allocates_on_gpu", default=False)


class Gpu:
    def __init__(self):
        self.counts = Counter()
        self.graph = None  # that is being captured
        self.generator = torch.Generator().manual_seed(0)
        self.memory_fraction, self.sync_debug_mode = 1.0, 0

    def wait(self, operation):
        if self.graph is not None:
            raise RuntimeError(f"{operation}: operation not permitted when stream is capturing")
        if self.sync_debug_mode in ("error", 2):
            raise RuntimeError(f"{operation}: called a synchronizing CUDA operation")
        self.counts["waits"] += 1

    def copy_across(self, is_upload, non_blocking):
        """A download counts as a wait even if it does not block: it is of no use without one."""
        if not (is_upload and non_blocking) or self.graph is not None:
            self.wait("a copy between host and device")
        self.counts["uploads"] += is_upload

    def run(self, operation, args, kwargs):
        """Random operations draw from the device's own generator, as they do under CUDA."""
        if torch.Tag.nondeterministic_seeded not in operation.tags:
            return operation(*args, **kwargs)
        host = torch.default_generator.get_state()
        torch.default_generator.set_state(self.generator.get_state())
        try:
            return operation(*args, **kwargs)
        finally:
            self.generator.set_state(torch.default_generator.get_state())
            torch.default_generator.set_state(host)


def tensors_in(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def storage_of(tensor):
    with torch._C.DisableTorchFunction():
        return tensor.untyped_storage()


def is_on_gpu(tensor):
    return getattr(storage_of(tensor), "is_on_gpu", False)


def put_on_gpu(tree):
    for tensor in tensors_in(tree):
        storage = storage_of(tensor)
        storage.is_on_gpu = storage.device.type != "meta"
    return tree


@contextmanager
def allocating_on(gpu):
    """Says where the tensors go that are made from nothing, or moved."""
    token = allocates_on_gpu.set(gpu)
    try:
        yield
    finally:
        allocates_on_gpu.reset(token)
