"""A CUDA graph as a list of operations on fixed memory."""

import weakref
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

from tests.support.simulated_gpu.device import is_on_gpu, storage_of, tensors_in


class Address:
    """Where a tensor lay. Like a real graph, it does not keep that memory from being freed."""

    def __init__(self, tensor):
        self.storage = weakref.ref(storage_of(tensor))
        self.dtype, self.place = (
            tensor.dtype,
            (tensor.storage_offset(), tensor.shape, tensor.stride()),
        )

    def tensor(self):
        if (storage := self.storage()) is None:
            raise RuntimeError(
                f"The graph uses a {tuple(self.place[1])} tensor that has been freed since it was "
                "captured. A real GPU would go on in silence."
            )
        return torch.empty(0, dtype=self.dtype).set_(storage, *self.place)


class Graph:
    gpu = None  # each simulated GPU has a subclass of its own

    def __init__(self):
        self.operations = []
        self.pool = {}  # the memory that was allocated during capture
        self.before = {}  # the rest, with what it held

    def will_use(self, tensors):
        for storage in map(storage_of, filter(is_on_gpu, tensors)):
            if id(storage) not in self.pool and id(storage) not in self.before:
                self.before[id(storage)] = storage, storage.clone()

    def add(self, operation, args, kwargs, result):
        for storage in map(storage_of, tensors_in(result)):
            if id(storage) not in self.before:
                self.pool[id(storage)] = storage
        if operation:
            fixed = tree_map_only(Tensor, address_or_value, (args, kwargs, result))
            self.operations.append((operation, fixed))

    def replay(self):
        self.gpu.counts["launches"] += 1
        with bare():
            for operation, fixed in self.operations:
                args, kwargs, results = tree_map_only(Address, Address.tensor, fixed)
                computed = self.gpu.run(operation, args, kwargs)
                for result, values in zip(tree_leaves(results), tree_leaves(computed), strict=True):
                    if result is not None and result.data_ptr() != values.data_ptr():
                        result.copy_(values)


def address_or_value(tensor):
    return Address(tensor) if is_on_gpu(tensor) else tensor.clone()


@contextmanager
def capturing(graph):
    """Capture computes nothing, so what the operations did while they were listed is undone."""
    gpu = graph.gpu
    gpu.graph, drawn = graph, gpu.generator.get_state()
    try:
        yield
    finally:
        gpu.graph = None
        gpu.generator.set_state(drawn)
        with bare():
            for storage, content in graph.before.values():
                storage.copy_(content)
        graph.before.clear()


@contextmanager
def bare():
    no_autocast = torch.autocast("cpu", enabled=False)
    with torch._C.DisableTorchFunction(), _disable_current_modes(), torch.no_grad(), no_autocast:
        yield
