"""A CUDA device for machines without one: tensors stay on the CPU, and CUDA's rules are enforced.

docs/gpu.md says what it catches, and what it cannot show.
"""

import threading
from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from unittest.mock import patch

import torch
import torch._dynamo  # before anything is patched, as importing it asks about devices
from torch.nn.utils import clip_grad

from ssl_lib.device.compile import compiled
from ssl_lib.train.loader import side_stream
from tests.support.simulated_gpu import batch_norm
from tests.support.simulated_gpu.device import Gpu, allocating_on
from tests.support.simulated_gpu.graphs import Graph, capturing
from tests.support.simulated_gpu.modes import Operations, Placement

MEMORY = 80 * 2**30


class Stream:
    """Stands for events too. Work is done as it is launched, so there is nothing to wait for."""

    def __init__(self, *_):
        pass

    def wait_stream(self, other):
        pass

    def record_event(self):
        return self

    def synchronize(self):
        pass


@contextmanager
def simulated_gpu():
    """Yields the device, whose `counts` has its launches, uploads and waits."""
    gpu = Gpu()
    start_thread = threading.Thread._bootstrap_inner

    def start_with_modes(thread):  # torch keeps modes for each thread
        with Placement(gpu), Operations(gpu):
            start_thread(thread)

    with ExitStack() as stack:
        for each in (
            patch.multiple(torch.cuda, **cuda_functions(gpu)),
            patch.multiple(torch, Generator=Generator, **batch_norm.KERNELS),
            patch.object(torch, "compile", lambda function, **_: function),
            patch.object(torch.accelerator, "current_accelerator", lambda *_, **__: None),
            patch.object(threading.Thread, "_bootstrap_inner", start_with_modes),
            patch.object(clip_grad, "_group_tensors_by_device_and_dtype", grouped_on_one_device),
            *mixed_precision(),
            Placement(gpu),
            Operations(gpu),
        ):
            stack.enter_context(each)
        for cache in compiled, side_stream:  # neither device may be given what the other made
            cache.cache_clear()
            stack.callback(cache.cache_clear)
        yield gpu


def grouped_on_one_device(lists):
    """torch's own grouping is in C++, and so would see that the tensors are really on the CPU."""
    return {(lists[0][0].device, lists[0][0].dtype): (lists, [])}


def cuda_functions(gpu):
    def constant(value):
        return lambda *_, **__: value

    def setter(name):
        return lambda value, *_: setattr(gpu, name, value)

    return {
        "is_available": constant(True),
        "device_count": constant(1),
        "current_device": constant(0),
        "get_device_name": constant("simulated GPU"),
        "get_device_capability": constant((9, 0)),
        "get_device_properties": constant(SimpleNamespace(total_memory=MEMORY)),
        "is_bf16_supported": constant(True),
        "mem_get_info": constant((MEMORY, MEMORY)),
        "memory_reserved": constant(0),
        "set_per_process_memory_fraction": setter("memory_fraction"),
        "get_per_process_memory_fraction": lambda *_: gpu.memory_fraction,
        "set_sync_debug_mode": setter("sync_debug_mode"),
        "get_sync_debug_mode": lambda: gpu.sync_debug_mode,
        "synchronize": lambda *_: gpu.wait("synchronize"),
        "manual_seed": gpu.generator.manual_seed,
        "manual_seed_all": gpu.generator.manual_seed,
        "get_rng_state": lambda *_: gpu.generator.get_state(),
        "set_rng_state": lambda state, *_: gpu.generator.set_state(state),
        "Stream": Stream,
        "current_stream": Stream,
        "stream": lambda _: nullcontext(),
        "CUDAGraph": type("CUDAGraph", (Graph,), {"gpu": gpu}),
        "graph": lambda graph, **_: capturing(graph),
        "is_current_stream_capturing": lambda: gpu.graph is not None,
    }


class Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        generator.is_cuda = torch.device(device).type == "cuda"
        return generator


def mixed_precision():
    """Autocast and the loss scaler are the CPU's."""
    autocast, scaler = torch.autocast.__init__, torch.amp.GradScaler.__init__

    def among_device_tensors(method):
        def call(self, *args, **kwargs):
            if not self.is_enabled():
                return method(self, *args, **kwargs)
            with torch._C.DisableTorchFunction(), allocating_on(self.is_cuda):
                return method(self, *args, **kwargs)

        return call

    def make_scaler(self, device="cuda", *args, **kwargs):
        scaler(self, "cpu", *args, **kwargs)
        self.is_cuda = device == "cuda"

    def make_autocast(self, device_type, *args, **kwargs):
        autocast(self, "cpu", *args, **kwargs)

    methods = {
        name: getattr(torch.amp.GradScaler, name)
        for name in ("scale", "unscale_", "step", "update")
    }
    methods = {name: among_device_tensors(method) for name, method in methods.items()}
    yield patch.object(torch.autocast, "__init__", make_autocast)
    yield patch.multiple(torch.amp.GradScaler, __init__=make_scaler, **methods)
